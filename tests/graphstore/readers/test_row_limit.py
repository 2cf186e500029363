"""The limit on the rows of a table."""

import gzip
import os

import pandas as pd
import pytest

from graphstore.errors import InputError
from graphstore.manifest import load_manifest
from graphstore.manifest.source import Source
from graphstore.readers.rows.row_limit import ROWS_PER_ITEM, check_file_length, get_max_row_count
from graphstore.readers.rows.table import read_table
from graphstore.tables import build_tables


def format_orders(row_count):
    return "user_id,item_id\n" + "".join(f"u{user},a\n" for user in range(row_count))


def test_default_limit_is_proportional_to_memory(monkeypatch):
    monkeypatch.delenv("TAILGRAPH_MAX_ROWS", raising=False)
    monkeypatch.setattr(os, "sysconf", {"SC_PHYS_PAGES": 11_800_000, "SC_PAGE_SIZE": 1000}.get)
    assert get_max_row_count() == 18_000_000


@pytest.mark.parametrize("text", ["0", "-1", "1e6", "many"])
def test_invalid_limit_is_rejected(monkeypatch, text):
    monkeypatch.setenv("TAILGRAPH_MAX_ROWS", text)
    with pytest.raises(InputError, match="TAILGRAPH_MAX_ROWS must be a positive integer"):
        get_max_row_count()


@pytest.mark.parametrize("name", ["orders.csv", "orders.csv.gz", "orders.parquet"])
def test_long_file_is_rejected_without_parsing(tmp_path, monkeypatch, name):
    orders, source = pd.DataFrame({"user_id": range(20)}), Source(path=tmp_path / name)
    (orders.to_parquet if name.endswith("parquet") else orders.to_csv)(source.path, index=False)
    monkeypatch.setenv("TAILGRAPH_MAX_ROWS", "20")
    assert len(read_table(source, ["user_id"])) == 20
    monkeypatch.setenv("TAILGRAPH_MAX_ROWS", "19")
    with pytest.raises(InputError, match=f"{name}: exceeds the limit of 19 "):
        check_file_length(source)


def test_small_compressed_file_is_rejected_after_parsing(tmp_path, monkeypatch):
    (path := tmp_path / "orders.csv.gz").write_bytes(gzip.compress(b"user_id\n" + b"u\n" * 1001))
    monkeypatch.setenv("TAILGRAPH_MAX_ROWS", "1000")
    with pytest.raises(InputError, match="exceeds the limit of 1,000 rows"):
        read_table(Source(path=path), ["user_id"])


@pytest.mark.parametrize(
    ("item_ids", "order_count", "unit"), [("a", 6, "rows in all interaction files"), ("ab", 1, "items and variants")]
)
def test_dataset_limits_count_all_interaction_files_and_items(tmp_path, monkeypatch, item_ids, order_count, unit):
    (tmp_path / "items.csv").write_text("item_id,title\n" + "".join(f"{item},Film\n" for item in item_ids))
    for name in ("old.csv", "new.csv"):
        (tmp_path / name).write_text(format_orders(order_count))
    (tmp_path / "dataset.toml").write_text('name = "shop"\nitems = "items.csv"\ninteractions = ["old.csv", "new.csv"]')
    monkeypatch.setenv("TAILGRAPH_MAX_ROWS", str(ROWS_PER_ITEM))
    with pytest.raises(InputError, match=rf"exceeds the limit of \d+ {unit}"):
        build_tables(load_manifest(str(tmp_path)))
