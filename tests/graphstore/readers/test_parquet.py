"""Tests of the Parquet reader's path for columns of scalars."""

from datetime import date
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from graphstore.manifest.source import Source
from graphstore.readers.rows.nested import build_nested_table
from graphstore.readers.rows.parquet import find_parquet_tables, read_parquet_records
from graphstore.readers.rows.table import read_table
from graphstore.readers.rows.timestamps import parse_timestamps


def test_scalar_columns_equal_those_read_as_records(tmp_path):
    columns = {
        "User ID": [2**60, None, -1],
        "text": ["007", None, "é"],
        "number": [1.0, 1e-7, None],
        "flag": [True, False, None],
        "day": [date(2024, 1, 31), None, None],
        "price": [Decimal("1.50"), None, Decimal(2)],
        "category": pa.array(["a", None, "a"]).dictionary_encode(),
        "nothing": [None] * 3,
        "unread": [[{"id": 1}], [], None],
    }
    pq.write_table(pa.table(columns), path := tmp_path / "rows.parquet", row_group_size=2)
    names = ["userid", "absent", "text", "number", "flag", "day", "price", "category", "nothing", "text"]
    expected = build_nested_table(lambda: read_parquet_records(path), read_parquet_records(path)).read_columns(names)
    pd.testing.assert_frame_equal(find_parquet_tables(Source(path=path))[0].read_columns(names), expected)


@pytest.mark.parametrize("selected_names", [["Size", "price", "in stock", "stock", "added", "nothing"], []])
def test_scalar_attributes_equal_those_read_as_records(tmp_path, selected_names):
    columns = {
        "item_id": ["a", "b", "c"],
        "Size": [" M  L", None, " M  L"],
        "price": pa.array([49.9, None, 50], pa.float32()),
        "in stock": [True, True, None],
        "stock": [None, 0, 3],
        "added": pd.to_datetime(["2024-01-31 00:00", None, "2024-02-01 10:30"]),
        "nothing": [None] * 3,
    }
    pq.write_table(pa.table(columns), path := tmp_path / "rows.parquet", row_group_size=2)
    records_table = build_nested_table(lambda: read_parquet_records(path), read_parquet_records(path))
    frames, expected_frames = (
        table.read_with_fields(["itemid", "absent"], selected_names.__contains__)
        for table in (find_parquet_tables(Source(path=path))[0], records_table)
    )
    assert [frame.to_dict("list") for frame in frames] == [frame.to_dict("list") for frame in expected_frames]
    assert len(frames[1]) == 3


def test_timestamps_of_any_time_zone_give_unix_time(tmp_path):
    times = pd.to_datetime([1_700_000_000.75, None], unit="s", utc=True).tz_convert("Asia/Tokyo")
    pd.DataFrame({"timestamp": times}).to_parquet(path := tmp_path / "rows.parquet")
    source = Source(path=path)
    assert parse_timestamps(source, read_table(source, [], ["timestamp"])["timestamp"]).tolist() == [1_700_000_000, 0]
