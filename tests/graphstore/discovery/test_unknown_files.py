"""`tailgraph init` reads files of no known layout if their content is unambiguous, and otherwise stops."""

import gzip
import json
import tomllib

import pandas as pd
import pytest
from typer.testing import CliRunner

from graphstore.discovery import IncompleteScanError, scan_directory
from graphstore.errors import InputError
from graphstore.manifest import load_manifest
from graphstore.tables import build_tables
from tailgraph.cli import app
from tests.graphstore.inferred_tables import build_inferred_tables, get_edge_endpoints

ITEMS = {"items.csv": "item_id,title\nk1,Kettle\nk2,Café Carafe\n"}
ORDERS = {"orders.csv": "user_id,item_id\nann,k1\nbob,k2\n"}


@pytest.fixture(autouse=True)
def isolate_workspace(tmp_path, monkeypatch):
    monkeypatch.setenv("TAILGRAPH_HOME", str(tmp_path / "home"))


@pytest.mark.parametrize(
    ("files", "error_pattern"),
    [
        (ORDERS | {"a.csv": ITEMS["items.csv"].encode("cp1252")}, r"a\.csv: not UTF-8.*`encoding`"),
        (ORDERS | {"items.csv": "item_id,title\nk1,Kettle\n".encode("utf-16-le")}, "`encoding`"),
        (ORDERS | {"a.csv": "Nr,Bezeichnung\nk1,Kettle\nk2,Carafe\n"}, r'items = \{ path = "a\.csv", columns'),
        (ORDERS | {"products.csv": "k1,Kettle,9\nk2,Carafe,7\n"}, r'items = \{ path = "products\.csv", header'),
        (ORDERS | {"Artikel.xlsx": ""}, r"Artikel\.xlsx: .*Save it as CSV"),
        (ITEMS | ORDERS | {"ratings_2024.xml": "<a/>"}, r"ratings_2024\.xml: .*Export its tables"),
        (ITEMS | ORDERS | {"b.csv": "Kunde,product_id\nann,k2\n"}, r'user_id = "\.\.\.", item_id = "product_id"'),
        (ITEMS | ORDERS | {"b.csv.gz": gzip.compress(b"user_id,item_id\nann,k2\n")[:-9]}, r"b\.csv\.gz: cannot be"),
        (ITEMS | ORDERS | {"reviews.jsonl": "{'item_id': 'k1'}\n"}, r"reviews\.jsonl: line 1: not valid JSON"),
        ({"clicks.csv": "1,2,5\n2,1,3\n"}, r"which column is the user.*header = "),
        ({"train.txt": "1 2 5\n1 3 4\n", "test.txt": "1 4 5\n"}, r"test\.txt: .*header = .*train\.txt: .*header = "),
        (ITEMS | ORDERS | {"a.tsv": ("k1\tby\tx\n" * 2000 + "k2\tby\tÉté\n").encode("cp1252")}, "`encoding`"),
    ],
)
def test_scan_stops_for_unreadable_file_that_matters(write_directory, files, error_pattern):
    with pytest.raises(IncompleteScanError, match=error_pattern) as error:
        scan_directory(write_directory(files))
    assert tomllib.loads(error.value.scan.render_manifest())["language"] == "en"


def test_scan_lists_unused_files_and_columns_without_stopping(write_directory):
    files = {
        "items.csv": "item_id,title,price\n1,Kettle,2\n2,Carafe,1\n",
        "orders.csv": "user_id,item_id,order_id,channel\n1,1,1,web\n2,2,2,web\n",
        "orders.xlsx": "",
        "order_payments.csv": "order_id,instalments\n1,1\n2,1\n",
        "inventory.csv": "product_id,in_stock\n1,2\n2,2\n",
        "customers.csv": "customer_id,city\n1,Málaga\n".encode("cp1252"),
        "README.txt": "Café data, 2024\n".encode("cp1252"),
    }
    scan = scan_directory(write_directory(files))
    assert scan.skipped_files.keys() == files.keys() - {"items.csv", "orders.csv"}
    assert scan.unused_columns == {"items.csv": ["price"], "orders.csv": ["channel"]}


def test_draft_manifest_works_after_setting_encoding(write_directory):
    directory = write_directory(ORDERS | {"items.csv": ITEMS["items.csv"].encode("cp1252")})
    assert "dataset.draft.toml" in str(CliRunner().invoke(app, ["init", str(directory)]).exception)
    assert not (directory / "dataset.toml").exists()
    (directory / "dataset.toml").write_text(draft := (directory / "dataset.draft.toml").read_text())
    with pytest.raises(InputError, match="`encoding`"):
        build_tables(load_manifest(directory))
    (directory / "dataset.toml").write_text(draft.replace('encoding = "utf-8"', 'encoding = "cp1252"'))
    assert build_tables(load_manifest(directory)).nodes["Item"]["name"].tolist() == ["Kettle", "Café Carafe"]


@pytest.mark.parametrize(
    "files",
    [
        ITEMS | {"ratings.tsv": "u1\tk1\t5\t\nu2\tk2\t4\t\n"},
        ITEMS | {"a.dat": "k1;u1;4,5;2024-03-14\nk2;u2;5;2024-03-15\n"},
        {"purchases.csv": "k1,u1\nk2,u2\n"},
        {"a.txt": "u1 k1 5 978300760\nu2 k2 4 978300761\n"},
        {"orders.jsonl": '{"user_id":"u1","item_id":"k1"}\n{"user_id":"u2","item_id":"k2"}\n'},
        {"orders.parquet": pd.DataFrame({"user_id": ["u1", "u2"], "item_id": ["k1", "k2"]}).to_parquet()},
        {"orders.json": '{"may":[{"user_id":"u1","item_id":"k1"}],"june":[{"user_id":"u2","item_id":"k2"}]}'},
        ITEMS | {"a.dat": "user::item\nu1::k1\nu2::k2\n"},
    ],
)
def test_id_columns_are_identified_by_their_values(write_directory, files):
    tables = build_inferred_tables(write_directory(files))
    assert get_edge_endpoints(tables, "User", "INTERACTED", "Item") == {("u1", "k1"), ("u2", "k2")}


@pytest.mark.parametrize(
    "files",
    [
        {"ratings.txt": "1 2 4.5\n1 3 5\n"},
        {"Ratings.csv": "User-ID;ISBN;Rating\n1;2;0\n1;3;9\n1;4;9\n", "Books.csv": "ISBN;Title\n2;A\n3;B\n"},
        {"train.txt": "1 2 3\n", "test.txt": "1 2\n1 3\n", "kg.csv": "2,0,4\n"},
        {"a.dat": "1::2::4\n1::3::5\n"},
        {"train.tsv": "1\t2\t1\n", "test.tsv": "1\t3\t1\n"},
        {"purchases.csv": "1,2\n1,3\n", "books.dat": "1::Ebb\n2::Tide, The\n3::1984\n4::Reef\n5::Salt\n"},
        {"yelp_train.txt": "1 2\n", "yelp_test.txt": "1 3\n", "yelp_kg.txt": "2 0 4\n"},
        {"listening_events.tsv": "1\t2\t8\t9\t1385212958\n1\t3\t8\t9\t1385212959\n", "artists.tsv": "2\tA\n3\tB\n"},
    ],
    ids=" ".join,
)
def test_renamed_public_files_are_read(write_directory, files):
    tables = build_inferred_tables(directory := write_directory(files))
    assert get_edge_endpoints(tables, "User", "INTERACTED", "Item") == {("1", "2"), ("1", "3")}
    assert not scan_directory(directory).skipped_files


def test_catalogue_overrides_conventional_column_order(write_directory):
    ratings = {"ratings.csv": "1,7,5,978300760\n2,8,4,978300761\n"}
    report = json.loads(CliRunner().invoke(app, ["init", str(write_directory(ratings, "a")), "--json"]).stdout)
    assert report["sources"]["interactions"][0]["header"][:2] == ["user_id", "item_id"]
    assert any("edit `header`" in note for note in report["notes"])
    scan = scan_directory(write_directory(ratings | {"items.csv": "item_id,title\n1,Kettle\n2,Carafe\n"}, "b"))
    assert scan.sources["interactions"][0]["header"][:2] == ["item_id", "user_id"]


@pytest.mark.parametrize(
    ("text", "expected_titles"),
    [
        ('item_id\ttitle\nk1\t"Ebb\nk2\tSingle 7"\n', ['"Ebb', 'Single 7"']),
        ('item_id\ttitle\nk1\t"Ebb\nTide"\nk2\t"7"""\n', ["Ebb Tide", '7"']),
        ('item_id,title\nk1,"A \\"B\\", C"\nk2,D\\E\n', ['A "B", C', "D\\E"]),
        ('item_id:token\ttitle:token\nk1\t"A ""B"""\nk2\tC\n', ['A "B"', "C"]),
        ('item_id:token\ttitle:token\nk1\t"A"\nk2\tC\n', ['"A"', "C"]),
        ('item_id,title\nk1,"A, B\\"\nk2,C\n', ["A, B\\", "C"]),
    ],
)
def test_quoting_is_inferred(write_directory, text, expected_titles):
    tables = build_inferred_tables(write_directory(ORDERS | {"items.txt": text}))
    assert tables.nodes["Item"]["name"].tolist() == expected_titles
