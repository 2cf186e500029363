"""Tests of the conversion of ids, from a frame's column to a source file and back."""

import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from graphstore.manifest.source import Source
from graphstore.readers.rows.table import read_table
from tailgraph import InputError
from tailgraph.api.frame_schema import FrameSchema
from tailgraph.api.ids import IdType, encode_ids
from tailgraph.api.sources import write_frame

CATEGORY_LISTS = pl.Series([["x"], []], dtype=pl.List(pl.Categorical))


def round_trip_ids(frame, directory):
    """Return the text that a reader gets for the column `item_id`, and the ids that a saved schema restores."""
    frame_source = write_frame(frame, directory, "items", "items", {}, {})
    FrameSchema(item_id=frame_source.id_types["item_id"]).save(directory)
    source = Source(path=frame_source.source.path, columns={"item_id": frame_source.source.columns["item_id"]})
    text_ids = read_table(source, ["item_id"])["item_id"].tolist()
    return text_ids, FrameSchema.load(directory).item_id.restore_ids(text_ids)


@pytest.mark.parametrize(
    "dtype", ["int64", "uint8", "Int32", "float64", "float32", "Float64", "category", "object", "int64[pyarrow]"]
)
def test_integer_ids_keep_values_and_dtype(dtype, tmp_path):
    ids = pd.Series([7, 100, 0]).astype(dtype)
    text_ids, restored_ids = round_trip_ids(pd.DataFrame({"item_id": ids}), tmp_path)
    assert text_ids == ["7", "100", "0"] == list(encode_ids(ids, "items"))
    pd.testing.assert_series_equal(restored_ids, ids)


@pytest.mark.parametrize("dtype", ["str", "string", "object", "category", "large_string[pyarrow]"])
def test_numeric_text_stays_text(dtype, tmp_path):
    ids = pd.Series(["007", "7", "1.10"]).astype(dtype)
    pd.testing.assert_series_equal(round_trip_ids(pd.DataFrame({"item_id": ids}), tmp_path)[1], ids)


@pytest.mark.parametrize(
    ("frame", "expected_ids"),
    [
        (pl.DataFrame({"item_id": pl.Series([2**63 + 1, 3], dtype=pl.UInt64)}), [2**63 + 1, 3]),
        (
            pl.DataFrame({"item_id": pl.Series(["b", "007"], dtype=pl.Categorical), "tags": CATEGORY_LISTS}),
            ["b", "007"],
        ),
        ({"item_id": pl.Series(["b", "a"])}, ["b", "a"]),
        (pa.table({"item_id": [5, 3]}).to_reader(), [5, 3]),
        (pa.record_batch({"item_id": [5, 3]}), [5, 3]),
        ({"movieId": np.array([5, 3]), "price": [1.5, "unknown"]}, [5, 3]),
        ([{"id": 5}, {"id": 3, "title": "Drill"}], [5, 3]),
        ({"item_id": [Decimal(5), Decimal(3)], "facts": [{}, {}]}, [5, 3]),
        ({"item_id": [b"p7"], "image": [b"\xff"]}, ["p7"]),
        (pd.DataFrame({"item_id": [5, "x"]}), ["5", "x"]),
        (pd.DataFrame({"item_id": [uuid.UUID(int=1)]}), [str(uuid.UUID(int=1))]),
        (pd.DataFrame({"title": ["Anvil", "Drill"]}, pd.Index([0, 1], name="item_id:token")), [0, 1]),
        (pd.DataFrame({"title": ["Anvil", "Drill"]}, [5, 3]), [5, 3]),
        (pd.DataFrame({"item_id": [8, 9]}, [5, 3]), [8, 9]),
    ],
)
def test_ids_are_found_in_any_frame(frame, expected_ids, tmp_path):
    assert round_trip_ids(frame, tmp_path)[1].tolist() == expected_ids


@pytest.mark.parametrize(
    ("dtype", "value"), [("float64", 1.5), ("float64", 2.0**53), ("float32", 2**24), (None, np.inf)]
)
def test_inexact_float_id_is_rejected(dtype, value, tmp_path):
    with pytest.raises(InputError, match=r"items, row 1: `item_id` is \S+, which is not an exact integer"):
        round_trip_ids({"item_id": np.array([1, value], dtype)}, tmp_path)


@pytest.mark.parametrize(
    ("dtype", "text_id", "expected_id"),
    [("int8", "300", 300), ("int64", "p7", "p7"), ("int64", "007", "007"), ("float32", "16777217", 16777217)],
)
def test_posted_id_outside_dtype_is_unchanged(dtype, text_id, expected_id):
    assert IdType(True, dtype).restore_ids(["1", text_id]).tolist() == [1, expected_id]
