"""Recognize the rows that spreadsheets and reports add to a table, and that are not records."""

import re
from collections.abc import Sequence

_FOOTER_LABEL_PATTERN = re.compile(r"(?i)(?:grand |sub)?totals?:?|sum:?|```")  # the last closes a Markdown code block
_AMOUNT_PATTERN = re.compile(r"\W*\d[\W\d]*")


def is_footer_row(cells: Sequence[str]) -> bool:
    """Return whether the non-empty `cells` are a label such as `Total`, followed only by amounts."""
    label, *amounts = list(filter(None, map(str.strip, cells))) or [""]
    return bool(_FOOTER_LABEL_PATTERN.fullmatch(label)) and all(map(_AMOUNT_PATTERN.fullmatch, amounts))


def is_unit_row(cells: Sequence[str], next_cells: Sequence[str]) -> bool:
    """Return whether `cells` have only words above the amounts of `next_cells`, and no key in the first column."""
    pairs = [(cell.strip(), next_cell) for cell, next_cell in zip(cells, next_cells, strict=True) if cell.strip()]
    return cells[0].strip()[:1] in ("", "(", "[") and all(
        not re.search(r"\d", cell) and _AMOUNT_PATTERN.fullmatch(next_cell) for cell, next_cell in pairs
    )
