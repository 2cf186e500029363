"""Parse timestamps from Unix time, spreadsheet serial dates and date strings."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from graphstore.manifest.source import Source
from graphstore.readers.rows.invalid_rows import get_row_location, reject_rows

_YEAR_LAST_PATTERN = r"^(\d{1,2})[./-](\d{1,2})[./-](\d{4}|\d{2})\b"
_NAMED_MONTH_PATTERN = r"^([A-Za-z]{3}-\d\d?-|\d\d?-[A-Za-z]{3}-)([0-6]\d)\b"  # Jan-21-24 or 21-Jan-24
_COMPACT_DATE_PATTERN = r"(?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d"  # YYYYMMDD
_NUMBER_PATTERN = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
_CLOCK_PATTERN = (  # the prefix ends with the hour, and the suffix may have AM, PM or a time zone
    r"^(?P<prefix>[^:]*[ T]\d\d?):(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d(?:\.\d+)?))?(?P<suffix>[^\d:.,].*|)$"
)
_SERIAL_DATE_RANGE = (25_000, 75_000)  # spreadsheet day numbers; as Unix time, all would fall on 1970-01-01
_UNIX_EPOCH_SERIAL_DATE = 25_569
_SAMPLE_SIZE = 100
_MAX_UNIX_SECONDS = 1e11  # the year 5138; a larger number is in a finer unit


def parse_timestamps(source: Source, texts: pd.Series[str]) -> pd.Series[int]:
    """Convert `texts`, which are numbers or dates, to Unix time in seconds. An empty cell gives 0."""
    if (iso_seconds := _parse_iso_dates(texts)) is not None:
        return iso_seconds
    numbers = pa.array(texts.where(texts.str.fullmatch(_NUMBER_PATTERN)), pa.large_string()).cast(pa.float64())
    seconds = pd.Series(numbers.to_numpy(zero_copy_only=False), texts.index).mask(texts == "", 0)
    if seconds[texts != ""].between(*_SERIAL_DATE_RANGE).all():
        seconds = ((seconds - _UNIX_EPOCH_SERIAL_DATE) * 86400).round().where(texts != "", 0)
    for _ in ("milliseconds", "microseconds", "nanoseconds"):
        if (is_finer := seconds >= _MAX_UNIX_SECONDS).any():
            seconds = seconds.mask(is_finer, seconds // 1000)
    if not (seconds >= 1e8).any() and (texts.str.fullmatch(_COMPACT_DATE_PATTERN) | (texts == "")).all():
        seconds = seconds.where(texts == "")
    if (is_date := seconds.isna()).any():
        seconds[is_date] = _parse_dates_by_hour(source, texts[is_date])
    is_valid = reject_rows(source, texts, ~seconds.abs().lt(2**62), "the timestamp {} is neither a date nor Unix time")
    return seconds.where(is_valid, 0).astype("int64")


def _parse_iso_dates(texts: pd.Series[str]) -> pd.Series[int] | None:
    """Return the result of `parse_timestamps`, 100 times as fast, if all `texts` are empty or in ISO 8601."""
    dates = pa.array(texts.mask(texts == ""), pa.large_string())
    for zone in (None, "UTC"):  # Arrow requires an offset in either no value or every value
        with suppress(pa.ArrowInvalid):
            dates[:_SAMPLE_SIZE].cast(pa.timestamp("us", zone))  # a failing cast still visits every value
            microseconds = dates.cast(pa.timestamp("us", zone)).cast(pa.int64()).fill_null(0).to_numpy()
            return pd.Series(np.sign(microseconds) * (np.abs(microseconds) // 10**6), texts.index)
    return None


def _parse_dates_by_hour(source: Source, dates: pd.Series[str]) -> NDArray[np.float64]:
    """Return the result of `_parse_dates`, which it calls for one of all `dates` that differ only within their hour."""
    texts = pa.array(dates, pa.large_string())
    prefixes, minutes, seconds, suffixes = pc.extract_regex(texts, _CLOCK_PATTERN).flatten()  # null without a match
    keys = pc.coalesce(pc.binary_join_element_wise(prefixes, suffixes, pa.scalar("\0", pa.large_string())), texts)
    offsets = np.zeros(len(dates))
    for digits, unit_seconds in ((minutes, 60), (seconds, 1)):
        offsets += unit_seconds * pc.utf8_lpad(digits, 1, "0").cast(pa.float64()).fill_null(0).to_numpy()
    codes = keys.to_pandas().factorize()[0]
    first_rows = pd.Series(codes).drop_duplicates().index.to_numpy()
    hours: NDArray[np.float64] = np.round(_parse_dates(source, dates.iloc[first_rows]) - offsets[first_rows], 6)
    return np.asarray(hours[codes] + offsets, np.float64)


def _parse_dates(source: Source, dates: pd.Series[str]) -> NDArray[np.float64]:
    """Return the Unix time of each of `dates`, or NaN. Some formats take 0.1 ms per value."""
    dates = _reorder_year_first(source, dates).str.replace(_NAMED_MONTH_PATTERN, r"\g<1>20\2", regex=True)
    dates = dates.where(dates.str.contains(r"\d{4}"))  # a value without a year, like "today", depends on the clock
    datetimes = pd.to_datetime(dates, format="mixed", utc=True, errors="coerce")
    return np.asarray((datetimes - pd.Timestamp(0, unit="s", tz="UTC")).dt.total_seconds(), np.float64)


def _reorder_year_first(source: Source, dates: pd.Series[str]) -> pd.Series[str]:
    """Rewrite dates such as 03/04/2020 as year-month-day.

    The order of day and month comes from `source.day_first`, or else from a value above 12 anywhere in `dates`.
    """
    if (year_last_dates := dates[dates.str.match(_YEAR_LAST_PATTERN)]).empty:
        return dates
    parts = year_last_dates.str.extract(_YEAR_LAST_PATTERN).astype("int64")
    if (day_first := source.day_first) is None:
        day_first = bool((parts[0] > 12).any())
        if day_first == (parts[1] > 12).any() and (parts[0] != parts[1]).any():
            ambiguous_dates = year_last_dates[parts[0] != parts[1]]
            hint = "Set day_first = true or false on this source, or write dates as YYYY-MM-DD"
            get_row_location(source, ambiguous_dates).report_error(
                f"the order of day and month in {ambiguous_dates.iloc[0]!r} is ambiguous. {hint}."
            )
    # Two-digit years map to 1970-2069.
    dates = dates.str.replace(r"^(\d{1,2}[./-]\d{1,2}[./-])([0-6]\d)\b", r"\g<1>20\2", regex=True)
    dates = dates.str.replace(r"^(\d{1,2}[./-]\d{1,2}[./-])(\d\d)\b", r"\g<1>19\2", regex=True)
    return dates.str.replace(_YEAR_LAST_PATTERN, r"\3-\2-\1" if day_first else r"\3-\1-\2", regex=True)
