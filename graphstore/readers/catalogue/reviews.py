"""Read item reviews."""

from collections.abc import Iterable

import pandas as pd

from graphstore.errors import InputError
from graphstore.manifest.source import Source
from graphstore.readers.catalogue.items import Catalogue
from graphstore.readers.diagnostics import capture_file_errors, get_diagnostics
from graphstore.readers.frames import build_frame
from graphstore.readers.rows.table import read_table
from graphstore.text.markup import html_to_text

_COLUMN_TYPES = {"item_id": str, "text": str}


def read_reviews(sources: Iterable[Source], catalogue: Catalogue) -> pd.DataFrame:
    """Return the distinct non-empty reviews as the columns item_id and text, with HTML converted to plain text."""
    tables = [build_frame((), _COLUMN_TYPES)]
    for source in sources:
        with capture_file_errors(source.path):
            table = catalogue.filter_known_items(source, read_table(source, ["item_id"], ["text"]))
            if len(table) and (table["text"] == "").all():
                raise InputError(f"{source.path}: no review has a `text`. Rename the column, or map it in `columns`.")
            texts = map(html_to_text, table["text"])
            tables.append(build_frame(zip(table["item_id"].tolist(), texts, strict=True), _COLUMN_TYPES))
    reviews = pd.concat(tables).query("text != ''").drop_duplicates(ignore_index=True)
    get_diagnostics().record_counts["reviews"] = len(reviews)
    return reviews
