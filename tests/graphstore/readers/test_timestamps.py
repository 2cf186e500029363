"""Dates that are parsed once per hour equal those that are parsed one by one."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from graphstore.errors import InputError
from graphstore.manifest.source import Source
from graphstore.readers.rows.timestamps import parse_timestamps


def parse_texts(texts):
    cells = pd.Series(texts, pd.RangeIndex(2, len(texts) + 2, name="line"), "str")
    return parse_timestamps(Source(path=Path("orders.csv"), day_first=False), cells).tolist()


@pytest.mark.parametrize(
    "date_format",
    [
        "%m/%d/%Y %I:%M:%S %p",
        "%m/%d/%Y %I:%M%p",
        "%Y-%m-%d %H:%M:%S -0530",
        "%Y/%m/%d %H:%M:%S.%f +01:00",
        "%Y-%m-%dT%H:%M:%S,%f",
        "%a %b %d %H:%M:%S %Y",
        "%H:%M %d %B %Y",
    ],
)
def test_dates_equal_those_parsed_one_by_one(date_format):
    seconds = 1_700_000_000 + np.random.default_rng(0).uniform(0, 15 * 3600, 60)
    texts = pd.to_datetime(seconds, unit="s").strftime(date_format).tolist()
    assert parse_texts(texts) == [int(pd.to_datetime(text, format="mixed", utc=True).timestamp()) for text in texts]


@pytest.mark.parametrize("clock", ["10:61", "10:305", "10:30:615", "25:30"])
def test_invalid_clock_is_rejected_beside_valid_one(clock):
    with pytest.raises(InputError, match=r"line 3: .* neither a date nor Unix time"):
        parse_texts(["1/2/2024 10:30", f"1/2/2024 {clock}"])


def test_numbers_may_have_sign_fraction_and_exponent():
    assert parse_texts(["+1700000000", "1700000000.75", "1.7e9", "-86400", ""]) == [*[1_700_000_000] * 3, -86400, 0]
