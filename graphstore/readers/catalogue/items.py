"""Read the item catalogue."""

import html
import re
from collections.abc import Iterable
from typing import NamedTuple, Self

import pandas as pd

from graphstore.errors import InputError
from graphstore.filesystem.compression import get_extension
from graphstore.manifest.source import ORDER_LINE_ATTRIBUTES, Source
from graphstore.readers.catalogue.headers import read_header
from graphstore.readers.catalogue.order_lines import list_interacted_items
from graphstore.readers.catalogue.variant_attributes import (
    build_variant_table,
    encode_variant_table,
    merge_variant_tables,
)
from graphstore.readers.catalogue.variants import drop_ambiguous_skus, merge_item_rows, merge_variants
from graphstore.readers.catalogue.vocabulary import VOCABULARY, get_words, normalize_word
from graphstore.readers.diagnostics import SourceLocation, capture_file_errors, get_diagnostics
from graphstore.readers.rows.attributes import list_attribute_columns
from graphstore.readers.rows.columns import infer_columns, normalize_column_name
from graphstore.readers.rows.ids import normalize_id, remove_float_suffixes
from graphstore.readers.rows.invalid_rows import reject_rows, skip_or_reject_rows
from graphstore.readers.rows.row_limit import ROWS_PER_ITEM, check_row_count
from graphstore.readers.rows.table import read_table
from graphstore.readers.triples.terms import canonicalize_iri, get_local_name
from graphstore.text.markup import strip_description_markup, strip_markup
from graphstore.text.title_parser import split_title

DETAIL_COLUMNS = ("uri", "genres", "description")
OPT_IN_COLUMNS = ("year", "sku", "parent_id")  # read only if `Source.columns` lists them
_OWN_FIELD_PATTERN = re.compile(r"(?:varia\w*\.)?[^.]+", re.IGNORECASE)
_ENTITY_PATTERN = re.compile(r"&#?\w+;")  # without the semicolon, the `&not` of `R&notes` would be an entity


class Catalogue(NamedTuple):
    """The item lookups that the other readers use."""

    titles: dict[str, str]  # item id -> title
    item_by_alias: dict[str, str]  # item id or SKU -> item id

    @classmethod
    def from_items(cls, items: pd.DataFrame) -> Self:
        """Build the lookups from the result of `read_items`."""
        item_ids = items.index.tolist()
        item_by_sku = {
            sku: item_id for item_id, skus in zip(item_ids, items["sku"], strict=True) for sku in skus.splitlines()
        }
        item_by_integer = {normalize_id(item_id): item_id for item_id in item_ids if item_id.endswith(".0")}
        return cls(
            dict(zip(item_ids, items["title"].tolist(), strict=True)),
            item_by_integer | item_by_sku | dict(zip(item_ids, item_ids, strict=True)),
        )

    def fill_item_ids(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return `table` with `item_id` taken from a known `sku`, or else from `title` if the id itself is unknown.

        A title has to be unique in the catalogue, and may be followed by a variant, as in `Trail Jacket - M`.
        """
        item_ids = table["item_id"]
        if "sku" in table:
            item_ids = table["sku"].str.removeprefix("'").map(self.item_by_alias).astype("str").fillna(item_ids)
        if "title" in table and (is_unknown := item_ids.map(self.item_by_alias).isna().to_numpy()).any():
            titles = pd.Series(self.titles, dtype="str").str.casefold().drop_duplicates(keep=False)
            item_by_title = dict(zip(titles, titles.index, strict=True))

            def find_item(line_title: str) -> str | None:
                parts = _clean_title(line_title).casefold().split(" - ")
                prefixes = (" - ".join(parts[:length]) for length in range(len(parts), 0, -1))
                return next((item_by_title[prefix] for prefix in prefixes if prefix in item_by_title), None)

            matches = table["title"].map({title: find_item(title) for title in table["title"][is_unknown].unique()})
            item_ids = item_ids.mask(is_unknown & matches.notna(), matches.astype("str"))
        return table.assign(item_id=item_ids)

    def filter_known_items(self, source: Source, table: pd.DataFrame) -> pd.DataFrame:
        """Return the rows of `table` whose `item_id` is in the catalogue, with SKUs replaced by item ids.

        `source.unknown_items` decides whether the other rows are errors or are skipped.
        """
        codes, aliases = table["item_id"].factorize()
        distinct_ids = pd.Series(aliases).map(self.item_by_alias).astype("str")
        item_ids = distinct_ids.take(codes).set_axis(table.index)
        message_template = "the item {} is not in the catalogue"
        is_known = skip_or_reject_rows(source, "unknown_items", table["item_id"], item_ids.isna(), message_template)
        return table.assign(item_id=item_ids)[is_known]


def read_items(sources: Iterable[Source]) -> pd.DataFrame:
    """Return title, uri, genres, description, sku (newline-separated) and attributes (JSON), indexed by item_id.

    The first source defines the items. Later sources fill its empty cells, and add items if `unknown_items` is "add".
    """
    source_iterator = iter(sources)
    if (primary_source := next(source_iterator, None)) is None:
        raise InputError("None of the manifest's `items` files exists.")
    items, variants = _read_defining_source(primary_source)
    if items.empty:
        raise InputError(f"{primary_source.path}: contains no items.")
    for source in source_iterator:
        with capture_file_errors(source.path):
            if source.unknown_items == "add":
                details, detail_variants = _read_defining_source(source)
                items = pd.concat([items, details[~details.index.isin(items.index)]])
            else:
                details, detail_variants = _read_details(source, Catalogue.from_items(items))
            variants = merge_variant_tables(variants, detail_variants)
            is_empty = (items == "").assign(title=(items["title"] == "") | (items["title"] == items.index))
            details = details.reindex(items.index, fill_value="")[items.columns]
            items = items.mask(is_empty & (details != ""), details)
    if len(untitled_ids := items.index[items["title"] == ""]):
        SourceLocation(primary_source.path).report_note(
            f"{len(untitled_ids):,} items have no title, such as {untitled_ids[0]!r}. Their ids are their titles."
        )
    get_diagnostics().record_counts["items"] = len(items)
    items = clean_item_texts(items).sort_index()
    return items.assign(attributes=pd.array(encode_variant_table(variants, items.index), "str"))


def clean_item_texts(items: pd.DataFrame) -> pd.DataFrame:
    """Return `items` without markup and placeholder genres, and with the id in place of a missing title."""
    titles = zip(items.index.tolist(), items["title"].tolist(), strict=True)
    return items.assign(
        title=[_clean_title(title) or item_id for item_id, title in titles],
        genres=_clean_genres(items["genres"]),
        description=items["description"].map(strip_description_markup),
    )


def _clean_title(title: str) -> str:
    if "</span>" in title:  # left by a scraper; other markup in a title is text
        title = strip_markup(title)
    elif "&" in title:
        title = _ENTITY_PATTERN.sub(lambda match: html.unescape(match[0]), title)
    return " ".join(title.split())


def _clean_genres(cells: pd.Series[str]) -> pd.Series[str]:
    """Split category paths such as `Clothing > Jackets`, and remove placeholders such as `Uncategorized`."""
    cells = cells.str.normalize("NFC").str.replace(r"\s+>\s+", "|", regex=True)
    genres_by_cell = {cell: cell.split("|") for cell in cells.unique()}
    placeholder_words = get_words("genre_placeholders")
    names = {genre: _clean_title(genre) for genre in set().union(*genres_by_cell.values())}
    names = {genre: name for genre, name in names.items() if normalize_word(name) not in placeholder_words}
    cleaned_cells = {
        cell: "|".join(names[genre] for genre in genres if genre in names) for cell, genres in genres_by_cell.items()
    }
    return cells.map(cleaned_cells).astype("str")


def _read_item_rows(source: Source, required: list[str], optional: list[str]) -> tuple[pd.DataFrame, bool]:
    """Return the rows of `source` with their attributes, and whether it is an interaction file, which repeats items."""
    header_columns = infer_columns(read_header(source))
    is_interaction_file = not header_columns.keys().isdisjoint({"user_id", "order_id"})
    sku_name = header_columns.get("sku", "")
    if "title" in required and _is_unmapped_sku(source, sku_name) and not _has_user_data(source, header_columns):
        source = source.model_copy(update={"columns": source.columns | {"unmapped_sku": sku_name}})
        optional = [*optional, "unmapped_sku"]
    if source.attributes is None:
        patterns = ORDER_LINE_ATTRIBUTES if _has_user_data(source, header_columns) else ("*",)
        source = source.model_copy(update={"attributes": patterns})
    if not is_interaction_file:
        return read_table(source, required, optional, allow_empty=["title"]), False
    table = read_table(source, required, optional, allow_empty=required)
    return list_interacted_items(SourceLocation(source.path), table, "order_id" in header_columns), True


def _has_user_data(source: Source, header_columns: dict[str, str]) -> bool:
    """Return whether the file's other columns may describe customers.

    In a file that is named as a catalogue, a user is a seller or an editor, and `order` is the sort order.
    """
    if source.attributes == ORDER_LINE_ATTRIBUTES:
        return True
    names = [normalize_column_name(header_columns[key]) for key in ("user_id", "order_id") if key in header_columns]
    is_named_catalogue = source.path.name.partition(".")[0].lower() in VOCABULARY["file_name_words"]["catalogue"]
    return bool(names) and not (is_named_catalogue and ("order_id" not in header_columns or names == ["order"]))


def _is_unmapped_sku(source: Source, header_name: str) -> bool:
    """Return whether `header_name` has the items' own SKUs, unlike `accessories.sku`, and `source` does not map it."""
    is_own_sku = bool(_OWN_FIELD_PATTERN.fullmatch(header_name))
    mapped_names = set(map(normalize_column_name, source.columns.values()))
    return is_own_sku and "sku" not in source.columns and normalize_column_name(header_name) not in mapped_names


def _read_defining_source(source: Source) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the items and their variant table. A missing title comes from `uri`, and `year` is appended to titles."""
    is_recbole = get_extension(source.path) == "item"
    extra_columns = [
        column for column in OPT_IN_COLUMNS if column in source.columns or (is_recbole and column == "year")
    ]
    table, is_interaction_file = _read_item_rows(source, ["item_id", "title"], [*DETAIL_COLUMNS, *extra_columns])
    check_row_count(source.path, len(table), "items and variants", ROWS_PER_ITEM)
    has_variants = not {"sku", "unmapped_sku", "parent_id"}.isdisjoint(table.columns)
    is_sku_mapped = "unmapped_sku" not in table
    skus = (
        table.get("sku", pd.Series("", table.index, "str"))
        if is_sku_mapped
        else remove_float_suffixes(table.pop("unmapped_sku"))
    )
    table["sku"] = skus.str.removeprefix("'").array  # Excel's prefix for a number stored as text
    table = table if is_sku_mapped else drop_ambiguous_skus(source, table)
    variants = build_variant_table(merge_item_rows(table) if is_interaction_file else table)
    table = table.drop(columns=list_attribute_columns(table))
    if has_variants:
        table = merge_variants(source, table)
    elif is_interaction_file:
        table = merge_item_rows(table)
    is_script = table["title"].str.match(VOCABULARY["script_title_pattern"])
    is_untitled = (table["title"] == "") | (table["title"] == table["uri"]) | is_script
    table.loc[is_untitled, "title"] = [
        get_local_name(canonicalize_iri(uri)).replace("_", " ") for uri in table["uri"][is_untitled]
    ]
    if "year" in extra_columns:
        years = table.pop("year").str.extract(r"\b([12]\d{3})\b", expand=False)
        needs_year = years.notna() & table["title"].map(lambda title: title and not split_title(title)[1]).astype(bool)
        table["title"] = table["title"].mask(needs_year, table["title"] + " (" + years + ")")
    return _index_by_item_id(source, table), variants


def _read_details(source: Source, catalogue: Catalogue) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the standard columns and the variant table of a file whose `item_id` may be a variant's SKU."""
    table, is_interaction_file = _read_item_rows(source, ["item_id"], ["title", *DETAIL_COLUMNS])
    table = catalogue.filter_known_items(source, table.assign(sku=table["item_id"]))
    table = merge_item_rows(table).assign(sku="") if is_interaction_file else table
    details = table.drop(columns=list_attribute_columns(table)).assign(sku="")
    return _index_by_item_id(source, details), build_variant_table(table.drop(columns="title"))


def _index_by_item_id(source: Source, table: pd.DataFrame) -> pd.DataFrame:
    table = table.drop_duplicates()
    item_ids = table["item_id"]
    is_first = reject_rows(
        source, item_ids, item_ids.duplicated(), "the item {} occurs on an earlier line with different values"
    )
    return table[is_first].set_index("item_id")
