"""Tests of `tailgraph.fit`."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest

import tailgraph
from graphstore import steps
from graphstore.manifest import load_manifest
from graphstore.workspace import Workspace
from models.metadata.results import read_plan
from tailgraph import InputError
from tests.engines import embedded_store_only
from tests.tailgraph.api.shop_frames import FAST_OPTIONS, make_orders, make_products
from tests.tiny_shop import write_shop


def test_import_loads_no_other_package():
    code = "import sys; before = set(sys.modules); import tailgraph; print(*set(sys.modules) - before)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.split() == ["tailgraph"]


def test_frames_are_unchanged_and_other_frames_share_no_posted_changes(shop_home):
    first_model = tailgraph.load()
    first_model.add_feedback({"user_id": [777], "item_id": [1]})
    (abandoned_directory := shop_home / "frames" / "killed").mkdir()
    orders = make_orders(user_count=10).set_index("customer_id").astype({"product_id": float})
    orders = orders.rename(columns={"ordered_at": "when"})
    original_orders = orders.copy()
    second_model = tailgraph.fit(interactions=orders, **FAST_OPTIONS)
    pd.testing.assert_frame_equal(orders, original_orders)
    assert second_model.advisor.ranker.interactions.timestamp.min() == orders["when"].min().timestamp()
    lists = second_model.recommend(k=1)
    assert sorted(lists["user_id"]) == list(range(10)) and lists["item_id"].dtype == float
    assert 777 in first_model.recommend(k=1)["user_id"].tolist()
    assert tailgraph.load().run_directory == second_model.run_directory
    assert not list(abandoned_directory.parent.iterdir())


@embedded_store_only
def test_named_dataset_may_shrink_and_keeps_posted_changes(workspace):
    first_model = tailgraph.fit(make_orders(), make_products(), name="store", **FAST_OPTIONS)
    first_model.add_feedback({"user_id": [777], "item_id": [1]})
    first_model.delete_user(3)
    second_model = tailgraph.fit(make_orders(user_count=10, seed=1), make_products(), name="store", **FAST_OPTIONS)
    assert sorted(map(int, second_model.advisor.ranker.interactions.user_ids)) == [0, 1, 2, *range(4, 10), 777]


def test_name_of_another_dataset_is_rejected(tmp_path):
    steps.ingest(Workspace.at(tmp_path / "home"), load_manifest(write_shop(tmp_path / "files", name="store")))
    for name in ("store", "sample"):
        with pytest.raises(InputError, match=f"name: '{name}' is the dataset of .*dataset.toml"):
            tailgraph.fit(make_orders(), name=name, home=tmp_path / "home")


def test_polars_frames_with_named_columns_facts_and_options(tmp_path, caplog):
    orders = pl.from_pandas(make_orders()).select(buyer=pl.format("00{}", "customer_id"), ware="product_id")
    products = pl.from_pandas(make_products()).rename({"productId": "ware"}).head(11)
    model = tailgraph.fit(
        orders,
        products,
        facts=pl.DataFrame({"subject": [1.0, 7.0], "predicate": ["brand"] * 2, "object": ["Acme"] * 2}),
        reviews={"ware": [1], "text": ["A sturdy bucket"]},
        columns={"item_id": "ware", "interactions": {"user_id": "buyer"}},
        home=tmp_path,
        tail=0,
        epochs=np.int64(1),
        graph={"hops": 1},
        overrides={"members": 1, "refit": False, "blend": False, "least_steps": 2},
    )
    plan = read_plan(model.run_directory)["plan"]
    assert (plan["model"], plan["config"]["epochs"], plan["config"]["members"]) == ("awing", 1, 1)
    assert f"interactions, row {orders['ware'].index_of(11)}: the item '11' is not in the catalogue" in caplog.text
    lists = model.recommend(pl.Series(["000"]), filter={"brand": "Acme"}, allow_repeats=True)
    assert sorted(lists["item_id"]) == [1, 7] and set(lists["user_id"]) == {"000"}
    assert model.add_feedback(orders.head(1).with_columns(buyer=pl.lit("new"))) == 1


@pytest.mark.parametrize("is_nested", [False, True])
def test_dialogues_are_rows_or_records(is_nested, tmp_path):
    records = [
        {
            "id": index,
            "user_id": index,
            "messages": [
                {"role": "user", "text": "I like this one", "items": [index % 6]},
                {"role": "assistant", "text": "Try that one", "items": [index % 6 + 6]},
            ],
        }
        for index in range(30)
    ]
    rows = pd.json_normalize(records, "messages", ["id", "user_id"]).rename(columns={"id": "conversation_id"})
    options = FAST_OPTIONS | {"model": "ease"}
    model = tailgraph.fit(items=make_products(), dialogues=records if is_nested else rows, home=tmp_path, **options)
    assert model.recommend(messages="I loved Product C", k=1)[["user_id", "item_id"]].values.tolist() == [[None, 8]]
    assert model.recommend(5, k=1)["user_id"].tolist() == [5]


ORDERS = {"user_id": [1, 2, 3], "item_id": [1, 2, 3]}


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ({"items": ORDERS}, "Pass interactions, or both dialogues and items"),
        ({"interactions": "orders.csv"}, "interactions must be a DataFrame"),
        ({"interactions": pl.Series([1])}, "interactions must be a DataFrame"),
        ({"interactions": pd.DataFrame(ORDERS)[:0]}, "interactions has no rows"),
        ({"interactions": ORDERS | {"rating": [5]}}, "The columns of interactions differ in length: 1 to 3"),
        ({"interactions": {"user_id": 1, "item_id": 2}}, r"interactions\['user_id'\] must be a column"),
        ({"interactions": pd.DataFrame(ORDERS)[["user_id", "user_id"]]}, "more than one column named 'user_id'"),
        ({"interactions": ORDERS | {"userId": [4, 5, 6]}}, "the columns user_id and userId, which are one name"),
        ({"interactions": ORDERS | {"note": ["\ud800"] * 3}}, r"interactions\['note'\] contains .* lone surrogate"),
        ({"interactions": {"who": [1], "item_id": [1]}}, "interactions has no column for `user_id`. It has who, item_"),
        ({"interactions": ORDERS, "columns": {"user_id": "who"}}, "no frame has a column 'who'"),
        ({"interactions": ORDERS, "columns": {"items": {"item_id": "code"}}}, "columns has the key 'items'"),
        ({"interactions": ORDERS, "facts": {"a": [1], "b": [2], "c": [3]}}, "facts has no column for `head`"),
        ({"interactions": ORDERS, "items": {"item_id": [1, None]}}, "^items, row 1: `item_id` is empty"),
        ({"interactions": ORDERS | {"date": ["2024-01-01", "soon", ""]}}, "^interactions, row 1: the timestamp 'soon'"),
        ({"interactions": ORDERS | {"user_id": [1, 2, None]}}, r'^interactions, row 2: .* in reader_options\["inter'),
        ({"interactions": ORDERS, "reader_options": {"interactions": {"kin": "view"}}}, "unknown option 'kin'"),
        ({"interactions": ORDERS, "epoch": 2}, "^overrides: unknown option 'epoch'. Try: epochs"),
        ({"interactions": ORDERS, "seed": -1}, "^seed must be an integer from 0"),
        ({"interactions": ORDERS, "name": "../shop"}, "^name must be up to 64 letters"),
    ],
)
def test_error_names_argument_and_row(arguments, expected_message, shop_home):
    with pytest.raises(InputError, match=expected_message) as error:
        tailgraph.fit(**arguments)
    assert str(shop_home) not in str(error.value)
    assert not list((shop_home / "frames").iterdir())
