"""Normalize the text cells of a table: whitespace, Unicode, null markers and lists."""

import re
from collections.abc import Callable

import pandas as pd

from graphstore.readers.rows.table_candidate import ELEMENT_TERMINATOR

ID_NULL_MARKERS = ("NULL", r"\N", "n/a", "N/A", "#N/A")  # as written by databases and spreadsheets
VALUE_NULL_MARKERS = (*ID_NULL_MARKERS, "NA", "NaN", "nan", "NaT", "<NA>", "None", "null", "-")  # these may be ids
_QUOTED_LIST_PATTERN = re.compile(r"""\[*['"](.*)['"]\]*""", re.DOTALL)  # the repr of a Python list
_QUOTED_SEPARATOR_PATTERN = re.compile(r"""['"]\]*\s*[,;|\s]\s*\[*['"]""")
_TOKEN_PATTERN = re.compile(r"\([^()]*\)|\S+")  # MovieLens's `(no genres listed)` is one token


def normalize_text(cells: pd.Series[str], element_separator: str) -> pd.Series[str]:
    """Return `cells` stripped and in NFC, with `element_separator` after each element of a JSON or Parquet list."""
    if cells.str.endswith(ELEMENT_TERMINATOR).any():
        cells = cells.str.replace(ELEMENT_TERMINATOR, element_separator, regex=False)
    cells = cells.str.strip()
    if (is_non_ascii := ~cells.str.isascii().to_numpy(bool)).any():
        cells.loc[is_non_ascii] = cells[is_non_ascii].str.normalize("NFC").to_numpy()
    return cells


def normalize_lists(
    cells: pd.Series[str], is_space_separated: bool, normalize_element: Callable[[str], str] = str.strip
) -> pd.Series[str]:
    """Rewrite each cell as `a|b`.

    One separator is chosen for the entire column, so `Health, Mind & Body` is not split if other cells use `|`.
    """
    separator = next((separator for separator in "|;," if cells.str.contains(separator, regex=False).any()), None)

    def normalize_cell(cell: str) -> str:
        if quoted_list := _QUOTED_LIST_PATTERN.fullmatch(cell):
            elements = _QUOTED_SEPARATOR_PATTERN.split(quoted_list[1])
        elif re.fullmatch(r"\[[^\[\]]*\]", cell):
            elements = cell[1:-1].split(",")
        elif is_space_separated and not separator:
            elements = _TOKEN_PATTERN.findall(cell)
        else:
            elements = cell.split(separator or "|")
        return "|".join(filter(None, map(normalize_element, elements)))

    return cells.map({cell: normalize_cell(cell) for cell in cells.unique()}).astype("str")


def join_flag_names(flags: pd.DataFrame) -> pd.Series[str]:
    """Return for each row the names of the columns of the boolean `flags` that are true, as `a|b`."""
    lists = pd.Series("", flags.index, "str")
    for name, is_set in flags.items():
        lists = lists.mask(is_set.to_numpy(), lists + f"|{name}")
    return lists.str.removeprefix("|")
