"""Normalize ids, so that different programs' spellings of one id are equal."""

import re
import unicodedata

lazy import pandas as pd  # the event log needs only `normalize_id`

_WHOLE_FLOAT_PATTERN = r"-?(?:0|[1-9][0-9]*)\.0"  # pandas writes 7 as 7.0 in a column that has missing values


def normalize_id(value: str) -> str:
    """Return `value` stripped and in NFC, with `7.0` as `7`. Ids such as `007` and `1.10` are unchanged."""
    value = unicodedata.normalize("NFC", value.strip())
    return value[:-2] if value.endswith(".0") and re.fullmatch(_WHOLE_FLOAT_PATTERN, value) else value


def remove_float_suffixes(ids: pd.Series[str]) -> pd.Series[str]:
    """Rewrite `7.0` as `7`, unless `ids` has other decimals: `1.0` beside `1.1` is an id as written."""
    if ids.str.contains(".00", regex=False).any() and ids.str.fullmatch(r"([0-9]+\.0+)?").all():  # a DECIMAL column
        return ids.str.replace(r"\.0+$", "", regex=True)
    has_suffix = ids.str.endswith(".0")
    if not has_suffix.any() or ids[~has_suffix].str.fullmatch(r"[0-9]+\.[0-9]+").any():
        return ids
    return ids.mask(ids.str.fullmatch(_WHOLE_FLOAT_PATTERN), ids.str.removesuffix(".0"))
