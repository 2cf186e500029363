"""The catalogue's other columns and its SKUs, as `read_items` returns them."""

import json
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from graphstore.manifest import load_manifest
from graphstore.manifest.source import Source
from graphstore.readers.catalogue.item_changes import apply_item_changes
from graphstore.readers.catalogue.items import read_items
from graphstore.readers.diagnostics import Diagnostics, collect_diagnostics
from graphstore.snapshot.changes import ItemChange
from graphstore.text.attributes import decode_attributes, format_attribute

RECORDS = [
    {"item_id": 1, "title": "Tent", "inStock": True, "Price": 49.9, "colours": ["red", "blue"], "note": None},
    {"item_id": 2, "title": "Stove", "inStock": False, "Price": 50.0, "colours": [], "note": None},
]
EXPECTED_CELLS = {
    "1": {"in_stock": "true", "price": "49.9", "colours": "red|blue", "note": ""},
    "2": {"in_stock": "false", "price": "50"},
}
VARIANTS_CSV = "item_id,title,SKU,in_stock\n1,Tent,T-S,yes\n1,Tent,T-L,yes\n2,Stove,S-1,no\n"


@pytest.fixture
def write_source(tmp_path):
    def write_file(text, name="items.csv", **options):
        (tmp_path / name).write_text(text)
        return Source(path=tmp_path / name, **options)

    return write_file


def read_cells(*sources):
    return read_items(sources)["attributes"].map(decode_attributes).to_dict()


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (np.True_, "true"),
        (1e-7, "0.0000001"),
        (Decimal("1200.50"), "1200.5"),
        (2**63, "9223372036854775808"),
        (pd.Timestamp("2024-01-31"), "2024-01-31"),
        (datetime(2024, 1, 31, 8, tzinfo=UTC), "2024-01-31T08:00:00+00:00"),
        ([date(2024, 1, 31), None, {"name": "Sale"}, [1.0]], "2024-01-31|Sale|1"),
        (" two\r\nlines ", "two lines"),
        (float("nan"), ""),
        (pd.NaT, ""),
    ],
)
def test_value_has_one_text_form(value, expected):
    assert format_attribute(value) == expected


def test_table_formats_give_the_same_cells(write_source, tmp_path):
    table = pa.Table.from_pylist(RECORDS)
    pq.write_table(table.set_column(3, "Price", table["Price"].cast(pa.float32())), tmp_path / "items.parquet")
    recbole_header = "item_id:token\ttitle:token_seq\tinStock:token\tPrice:float\tcolours:token_seq\tnote:token"
    sources = [
        Source(path=tmp_path / "items.parquet"),
        write_source(json.dumps(RECORDS), "items.json"),
        write_source(
            ",item_id,title,In stock?,Price,colours,note\n0,1,Tent,true,49.9,red|blue,\n1,2,Stove,false,50,,NULL\n"
        ),
        write_source(f"{recbole_header}\n1\tTent\ttrue\t49.9\tred blue\t\n2\tStove\tfalse\t50\t\t\n", "shop.item"),
    ]
    for source in sources:
        assert read_cells(source) == EXPECTED_CELLS, source.path.name


def test_json_gives_nested_variants_and_late_fields(write_source):
    variants = [{"sku": "T-S", "price": 90}, {"sku": "T-L", "price": 120}]
    records = [
        {"item_id": 0, "title": "Tent", "variants": variants, "box": {"kg": 2}, "images": [{"src": "a"}, {"src": "b"}]}
    ]
    records += [{"item_id": index, "title": "Peg"} for index in range(1, 1001)] + [
        {"item_id": "x", "title": "Pan", "new": 1}
    ]
    cells = read_cells(write_source("\n".join(map(json.dumps, records)), "items.jsonl"))
    assert cells["0"] == {"variants.sku": "T-S\nT-L", "variants.price": "90\n120", "box.kg": "2", "images": ""}
    assert cells["x"] == {"new": "1"}


def test_json_variants_need_no_sku(write_source):
    text = json.dumps([{"item_id": 1, "title": "Tent", "variants": [{"price": 90}, {"price": 120}]}])
    assert read_cells(write_source(text, "items.json")) == {"1": {"variants.price": "90\n120"}}


def test_shopify_variants_inherit_product_columns(write_source):
    text = (
        "Handle,Title,Vendor,Type,Option1 Name,Option1 Value,Variant SKU,Variant Compare At Price,Image Src\n"
        "tent,Tent,Acme,Camping,Size,S,T-S,99,\ntent,,,,,L,T-L,,\ntent,,,,,,,,back.png\n"
    )
    cells = read_cells(write_source(text, columns={"item_id": "Handle", "sku": "Variant SKU", "genres": "Type"}))
    expected = {"vendor": "Acme", "type": "Camping", "size": "S\nL", "variant_compare_at_price": "99\n"}
    assert cells["tent"].items() >= expected.items()


def test_woocommerce_variations_replace_their_parent(write_source):
    text = "ID,Name,SKU,Parent,In stock?,Tags\n1,Tent,T,,1,sale\n2,Tent - S,T-S,T,0,\n3,Tent - L,,id:1,0,\n"
    source = write_source(text, columns={"item_id": "ID", "title": "Name", "sku": "SKU", "parent_id": "Parent"})
    assert read_cells(source) == {"1": {"in_stock": "0", "tags": "sale", "sku": "T-S\n", "variant_id": "2\n3"}}


def test_unmapped_skus_name_their_item_unless_ambiguous(write_source):
    with collect_diagnostics(Diagnostics()) as diagnostics:
        items = read_items([write_source(f"{VARIANTS_CSV}3,Pan,S-1,no\n4,Pot,1,no\n5,Cup,'007,no\n")])
    assert items["sku"].to_dict() == {"1": "T-S\nT-L", "2": "", "3": "", "4": "", "5": "007"}
    assert "2 SKUs, such as 'S-1'" in str(diagnostics.notes)


def test_later_sources_fill_variants_by_sku_or_item(write_source):
    cells = read_cells(
        write_source(VARIANTS_CSV, attributes=["*", "!SKU"]),
        write_source("item_id,stock,in_stock\nT-L,0,no\nT-S,4,no\n", "stock.csv"),
        write_source("item_id,tag\n1,sale\n1,new\nS-1,old\n", "tags.csv"),
        write_source("item_id,title,stock\n3,Pan,7\n", "more.csv", unknown_items="add"),
    )
    assert cells == {
        "1": {"in_stock": "yes", "stock": "4\n0", "tag": "sale|new"},
        "2": {"in_stock": "no", "tag": "old"},
        "3": {"stock": "7"},
    }


def test_long_and_duplicate_columns_are_omitted_with_notes(write_source):
    text = f"item_id,title,body,x,X,Price,Price ($)\n1,Tent,{'a' * 501},1,2,3,4\n"
    with collect_diagnostics(Diagnostics()) as diagnostics:
        assert read_cells(write_source(text)) == {"1": {"price": "3", "price_2": "4"}}
    assert [note.message.split()[0] for note in diagnostics.notes] == ["`x`", "`body`"]
    assert list(read_cells(write_source(text, attributes=["body"]))["1"]) == ["body"]


@pytest.mark.parametrize(
    ("name", "user_column", "is_interaction_source", "expected_names"),
    [
        ("orders.csv", "customer_id", False, ["brand"]),
        ("items.csv", "order_id", False, ["brand"]),
        ("items.csv", "Kunde", True, ["brand"]),
        ("products.csv", "order", False, ["address", "brand", "order"]),
    ],
)
def test_customer_columns_are_not_attributes(
    write_source, tmp_path, name, user_column, is_interaction_source, expected_names
):
    write_source(f"item_id,title,{user_column},address,brand\n1,Tent,7,1 High St,Acme\n", name)
    interactions = f'interactions = "{name}"' if is_interaction_source else 'interactions = "other.csv"'
    manifest = load_manifest(write_source(f'name = "shop"\nitems = "{name}"\n{interactions}', "dataset.toml").path)
    assert list(read_cells(*manifest.iter_sources("items"))["1"]) == expected_names


def test_changes_update_items_variants_and_new_items(write_source):
    items = read_items([write_source(VARIANTS_CSV)])
    changes = [
        ItemChange(1, "T-L", attributes={"in_stock": "false", "price": "120"}),
        ItemChange(2, "0", description="<b>Light</b>", genres=("Home > Kitchen",), skus=("P-1",)),
        ItemChange(3, "P-1", attributes={"in_stock": "true"}),
        ItemChange(4, "2", title="Gas stove", attributes={"in_stock": ""}),
    ]
    changed_items = apply_item_changes(items, changes)
    assert changed_items.dtypes.equals(items.dtypes)
    assert changed_items[["title", "genres", "description", "sku"]].to_numpy().tolist() == [
        ["0", "Home|Kitchen", "Light", "P-1"],
        ["Tent", "", "", "T-S\nT-L"],
        ["Gas stove", "", "", "S-1"],
    ]
    assert changed_items["attributes"].map(decode_attributes).tolist() == [
        {"in_stock": "true"},
        {"in_stock": "yes\nfalse", "price": "\n120", "sku": "T-S\nT-L"},
        {"in_stock": "", "sku": "S-1"},
    ]
