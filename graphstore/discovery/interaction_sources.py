"""Select the files that record interactions, and the order and customer tables to join with them."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from graphstore.discovery.file_types import DetectedSource
from graphstore.discovery.given_splits import set_interaction_splits
from graphstore.discovery.id_columns import sample_columns
from graphstore.discovery.name_hints import are_user_ids, get_base_name, infer_role_from_name
from graphstore.discovery.rating_scales import add_rating_scales
from graphstore.discovery.value_columns import map_unnamed_columns, prefer_address_to_name
from graphstore.readers.catalogue.vocabulary import VOCABULARY, Kind, has_file_name_word, infer_file_kind
from graphstore.readers.diagnostics import SourceLocation
from graphstore.readers.rows.columns import find_column, infer_columns, infer_event_columns, matches_alias

type SourcesByRole = Mapping[str, list[DetectedSource]]

_UNCLASSIFIED_REASON = (
    "neither its name nor its columns show that its users bought or liked these items. To use it, add it to "
    '`interactions` with kind = "purchase", "like", "view", "dislike" or "return".'
)


def is_named_catalogue(source: DetectedSource) -> bool:
    """Return whether the file is named as a catalogue, so that a user column in it is a seller or an editor."""
    return get_base_name(source.path) in VOCABULARY["file_name_words"]["catalogue"] and "order_id" not in source.columns


def select_interaction_sources(sources_by_role: SourcesByRole) -> list[DetectedSource]:
    """Return every file of purchases, returns or opinions, followed by the order and customer tables they need."""
    line_sources = _select_line_sources(sources_by_role)
    if not line_sources:
        return []
    sources = [*line_sources, *_select_order_sources(sources_by_role, line_sources)]
    for source in sources:
        if source.columns.get("user_alias") == source.columns.get("user_id"):
            source.columns.pop("user_alias", None)
        if _infer_kind(source) == Kind.RETURN and (name := find_column(source.header, "{returned_date}")):
            source.columns["timestamp"] = name
        if "text" in source.columns and "user_id" in source.columns:  # reviews may be anonymous
            source.options.setdefault("unknown_users", "skip")
    order_sources = [source for source in sources if _infer_kind(source) <= Kind.PURCHASE]
    if not any("user_id" in source.columns for source in order_sources):
        _find_user_columns(order_sources)
    for source in sources:
        map_unnamed_columns(source)
        prefer_address_to_name(source)
    set_interaction_splits(sources)
    add_rating_scales(sources)
    return _link_customers(sources, sources_by_role)


def _find_user_columns(sources: list[DetectedSource]) -> None:
    """Map `user_id` to a column of e-mail addresses or ids such as `u17`, or note that the orders have no customer."""
    for source in sources:
        columns = zip(source.header, sample_columns(source.build_source(), source.header), strict=False)
        names = [name.strip() for name, values in columns if values and are_user_ids(values)]
        if len(names) == 1 and names[0] not in source.columns.values():
            source.columns["user_id"] = names[0]
    if sources and not any("user_id" in source.columns for source in sources):
        SourceLocation(sources[0].path).report_note(
            'no column names the customer, so each order is a user. If one does, set columns = { user_id = "name" }.'
        )


def _infer_kind(source: DetectedSource) -> Kind:
    return Kind[source.options["kind"].upper()] if "kind" in source.options else infer_file_kind(source.path.name)


def _apply_directory_kinds(sources: list[DetectedSource]) -> None:
    """Set `kind` for a file such as returns/2024.csv. The directories that all `sources` share are ignored."""
    root = Path(os.path.commonpath([source.path.parent for source in sources]))
    for source in sources:
        kind = infer_file_kind(" ".join(source.path.parent.relative_to(root).parts))
        if kind > Kind.VIEW and infer_file_kind(source.path.name) == Kind.UNKNOWN:
            source.options["kind"] = kind.name.lower()


def _select_line_sources(sources_by_role: SourcesByRole) -> list[DetectedSource]:
    """Return the files whose rows name an item, except tables such as wish lists and unrated reviews."""
    source_by_key = {
        (source.path, source.columns["item_id"]): source
        for role in ("order_lines", "interactions")
        for source in sources_by_role[role]
    }
    candidates = [source for _, source in sorted(source_by_key.items())]
    candidates = [source for source in candidates if not is_named_catalogue(source)] or candidates
    if not candidates:
        return []
    _apply_directory_kinds([*candidates, *sources_by_role["order_details"]])
    eligible = [
        source
        for source in candidates
        if "rating" in source.columns
        or _infer_kind(source) == Kind.RETURN
        or not (
            has_file_name_word(source.path.name, "other_tables")
            or find_column(source.header, "tag", "tagid")
            or ("text" in source.columns and _infer_kind(source) in (Kind.UNKNOWN, Kind.VIEW))
        )
    ]
    selected = [source for source in eligible if _shows_interactions(source)]
    if all(_infer_kind(source) >= Kind.DISLIKE or "rating" in source.columns for source in selected):
        # Nothing else lists what users did, so the largest plain file and those with its columns do.
        plain_sources = [source for source in eligible if source not in selected] or ([] if selected else candidates)
        if largest := max(plain_sources, key=lambda source: source.path.stat().st_size, default=None):
            selected += [source for source in plain_sources if source.columns == largest.columns]
    series = [(_get_series_name(source), source.columns) for source in selected]
    selected = [
        source
        for source in candidates
        if source in selected or (source in eligible and (_get_series_name(source), source.columns) in series)
    ]
    for source in candidates:
        source.skip_reason = _UNCLASSIFIED_REASON
    return selected


def _get_series_name(source: DetectedSource) -> tuple[Path, str]:
    """Return a key that is equal for the parts of one export, such as log_1.csv and log_2.csv."""
    return source.path.parent, re.sub(VOCABULARY["series_pattern"], "", get_base_name(source.path))


def _shows_interactions(source: DetectedSource) -> bool:
    event_columns = infer_event_columns(source.header, source.columns["item_id"]).keys() - {"status", "type", "amount"}
    return bool(
        source.layout
        or source.columns.keys() & {"rating", "order_id"}
        or event_columns
        or _infer_kind(source)
        or infer_file_kind(source.path.parent.name)
    )


def _select_order_sources(sources_by_role: SourcesByRole, line_sources: list[DetectedSource]) -> list[DetectedSource]:
    """Return the tables of orders, and those of refunds, cancellations or ratings of whole orders."""
    source_by_path = {source.path: source for role in ("order_details", "orders") for source in sources_by_role[role]}
    line_paths = {source.path for source in line_sources}
    candidates = [
        source
        for path, source in sorted(source_by_path.items())
        if "item_id" not in source.columns and path not in line_paths
    ]
    for source in candidates:
        source.skip_reason = "it names orders but no items, and is no list of orders, refunds or ratings."
    if not any("order_id" in source.columns for source in line_sources):
        for source in candidates:
            source.skip_reason = "it names only orders, and no file of order lines has an `order_id` to join it by."
        return []
    order_sources, event_sources = [], []
    for source in candidates:
        if _infer_kind(source) >= Kind.DISLIKE or "rating" in source.columns:
            if find_column(source.header, "{line_id}") and not _map_line_ids(source, line_sources):
                source.skip_reason = "it names order lines by ids that no other file has. Add a column `item_id`."
                continue
            # `id` identifies the refund or the review.
            source.columns["order_id"] = infer_columns(source.header).get("order_id", source.columns["order_id"])
            source.role = "orders"
            event_sources.append(source)
        elif not has_file_name_word(source.path.name, "other_tables") and (
            "user_id" in source.columns or infer_role_from_name(source.path) == "interactions"
        ):
            source.role = "orders"
            order_sources.append(source)
    named_sources = [source for source in order_sources if _infer_kind(source) == Kind.PURCHASE]
    needs_users = any("user_id" not in source.columns for source in line_sources)
    return [*(named_sources or (order_sources if needs_users else [])), *event_sources]


def _map_line_ids(source: DetectedSource, line_sources: list[DetectedSource]) -> bool:
    """Map `line_id` in `source` and in those of `line_sources` that have one. Return whether any of them has."""
    for line_source in line_sources:
        if name := find_column(line_source.header, "{line_id}", "id"):
            line_source.columns["line_id"] = name
            source.columns["line_id"] = str(find_column(source.header, "{line_id}"))
    return "line_id" in source.columns


def _link_customers(sources: list[DetectedSource], sources_by_role: SourcesByRole) -> list[DetectedSource]:
    """Return `sources` and, if they identify customers in different ways, the customer tables that link those ids.

    If the chat logs use e-mail addresses, the address becomes `user_id` wherever a file has both.
    """

    def uses_email(source: DetectedSource) -> bool:
        return matches_alias(source.columns["user_id"], "{email}", "*email")

    dialogue_styles = {uses_email(source) for source in sources_by_role["dialogues"] if "user_id" in source.columns}
    styles = dialogue_styles | {uses_email(source) for source in sources if "user_id" in source.columns}
    for source in sources_by_role["customers"]:
        columns = source.columns
        if not columns.keys().isdisjoint({"item_id", "order_id", "text"}):
            continue
        source.skip_reason = "it lists customers, whose details are not used."
        user_column = columns.get("id") if uses_email(source) else columns["user_id"]
        if user_column and (len(styles) > 1 or not matches_alias(columns["user_alias"], "{email}")):
            source.columns = {"user_id": user_column, "user_alias": columns["user_alias"]}
            sources.append(source)
    if len(styles) > 1 and not any("user_alias" in source.columns for source in sources):
        SourceLocation().report_note(
            "Some files name customers by e-mail address and others by id, so one person may be two users. Add a "
            'table of both to `interactions`, with columns = { user_id = "id", user_alias = "email" }.'
        )
    if dialogue_styles == {True}:
        for columns in (source.columns for source in sources):
            if matches_alias(columns.get("user_alias", ""), "{email}"):
                columns["user_id"], columns["user_alias"] = columns["user_alias"], columns["user_id"]
    return sources
