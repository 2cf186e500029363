"""Tests of `tailgraph.Model` and `tailgraph.load`."""

import numpy as np
import pandas as pd
import pytest

import tailgraph
from graphstore.filesystem.format_versions import NewerFormatError
from tailgraph import InputError
from tests.tailgraph.api.shop_frames import list_unbought_items, make_orders, make_products
from tests.tailgraph.cli.maintenance.cli_helpers import update_json_file


def test_lists_have_given_id_types_and_order(shop_model):
    lists = shop_model.recommend(users=np.array([11, 0, 999]), k=2, exclude=["gone"])
    assert lists.dtypes.astype(str).to_dict() == {
        "user_id": "Int64",
        "rank": "int64",
        "item_id": "int32",
        "title": "str",
        "score": "float64",
        "reasons": "object",
    }
    assert lists[["user_id", "rank"]].values.tolist() == [[11, 1], [11, 2], [0, 1], [0, 2], [999, 1], [999, 2]]
    assert sorted(lists["item_id"][:2]) == list_unbought_items(11)
    assert sorted(lists["item_id"][2:4]) == list_unbought_items(0)
    assert lists["reasons"].map(len).all() and set(lists.attrs["unknown_ids"]) == {999, "gone"}
    pd.testing.assert_series_equal(shop_model.recommend(users=[]).dtypes, lists.dtypes)


def test_list_options_are_hard_limits(shop_model):
    conditions = {"in_stock": True, "price": {"lte": 80}, "genres": "Toys"}
    assert sorted(shop_model.recommend(0, filter=conditions)["item_id"]) == [6, 8]
    assert shop_model.recommend(0, include=[7.0, 9], exclude=9)["item_id"].tolist() == [7]
    assert shop_model.recommend(0, include=[]).empty


def test_history_without_users_gives_one_anonymous_list(shop_model):
    lists = shop_model.recommend(items=[6, 7, 8, 9], k=2)
    assert sorted(lists["item_id"]) == [10, 11] and lists["user_id"].isna().all()


def test_similar_items_and_vectors_follow_product_lines(shop_model):
    similar_items = shop_model.similar_items(7, k=5)
    assert list(similar_items) == ["rank", "item_id", "title", "score", "reasons"]
    assert sorted(similar_items["item_id"]) == [6, 8, 9, 10, 11]
    vectors = shop_model.get_item_vectors()
    pd.testing.assert_index_equal(vectors.index, pd.Index(make_products()["productId"], name="item_id"))
    assert vectors.loc[7] @ vectors.loc[8] > vectors.loc[7] @ vectors.loc[1]
    with pytest.raises(InputError, match="99"):
        shop_model.similar_items(99)


def test_evaluation_counts_trained_pairs_and_unknown_ids(shop_model, caplog):
    top_item, trained_item = shop_model.recommend(0, k=1)["item_id"][0], make_orders()["product_id"][0]
    rows = [(0, top_item, 5), (0, 404, 4), (0, trained_item, 5), (0, 7, 1), (999, 404, 5)]
    metrics = shop_model.evaluate(pd.DataFrame(rows, columns=["userId", "itemId", "rating"]), k=[1, 100])
    expected_counts = {"users": 2, "targets": 3, "trained_pairs": 1, "unknown_users": 1, "unknown_items": 1}
    expected_metrics = expected_counts | {"recall@1": 0.25, "recall@100": 0.25, "mrr@1": 0.5, "ndcg@1": 0.5}
    assert {name: metrics[name] for name in expected_metrics} == expected_metrics
    assert 0 < metrics["coverage@10"] <= 1 and "already learned 1 of 4 test pairs" in caplog.text


def test_evaluation_on_training_data_is_rejected(shop_model):
    with pytest.raises(InputError, match="already learned all 120 positive pairs"):
        shop_model.evaluate(make_orders())


def test_posted_frames_count_in_next_call_and_in_other_instances(shop_home):
    model, other_model = tailgraph.load(), tailgraph.load()
    new_items = {"productId": [50, 7], "name": ["Kite", None], "genres": [["Toys"], None], "price": [3.5, 4]}
    assert (model.add_items(new_items | {"facts": [{"brand": "Acme"}, None]}), model.add_items(new_items)) == (2, 0)
    lists = other_model.recommend(0, filter={"price": {"gt": 3, "lt": 5}, "genres": "Toys"})
    assert dict(zip(lists["item_id"], lists["title"], strict=True)) == {50: "Kite", 7: "Product H"}
    assert other_model.recommend(0, filter={"brand": "Acme"})["item_id"].tolist() == [50]

    orders = {"customer_id": [500] * 3, "product_id": [6, 7, 8], "status": ["paid", "paid", "refunded"]}
    assert (model.add_feedback(orders), model.add_feedback(orders)) == (3, 0)
    model.add_feedback([{"user_id": 500, "item_id": 9, "liked": False}, {"user_id": 500, "item_id": 10, "liked": True}])
    model.add_feedback([{"user_id": 500, "item_id": 11, "kind": "dislike"}])
    model.add_feedback({"user_id": [500], "item_id": [0], "rating": [2]})
    assert model.add_feedback(make_orders()[:0]) == model.add_items([]) == 0
    lists = other_model.recommend(500, k=20, allow_repeats=True)
    assert set(lists["item_id"]) == {*range(1, 8), 10, 50} and lists.attrs["unknown_ids"] == []
    assert other_model.advisor.get_histories([500]) == [["6", "7", "10"]]

    model.delete_user(500)
    assert other_model.recommend(500).attrs["unknown_ids"] == [500]


def test_posted_variants_keep_their_own_values(shop_home):
    model = tailgraph.load()

    def list_sizes_in_stock():
        lists = {size: model.recommend(0, filter={"size": size, "in_stock": True}) for size in ("S", "L", "XL")}
        return [size for size, frame in lists.items() if frame["item_id"].tolist() == [50]]

    model.add_items({"item_id": [50, 50], "sku": ["k-s", "k-l"], "size": ["S", "L"], "in_stock": [True, False]})
    assert list_sizes_in_stock() == ["S"]
    model.add_items({"item_id": [50], "sku": ["k-xl"], "size": ["XL"], "in_stock": [True]})
    assert list_sizes_in_stock() == ["S", "XL"]
    model.add_items({"sku": ["k-s", "k-l"], "in_stock": [False, True]})
    assert list_sizes_in_stock() == ["L", "XL"]
    assert model.add_feedback({"user_id": [500] * 3, "sku": ["k-xl"] * 3, "event_id": [1, 2, 1]}) == 2
    assert tailgraph.load().advisor.get_histories([500]) == [["50"]]


def test_unread_flag_is_reported(shop_model, caplog):
    shop_model.evaluate({"user_id": [0], "item_id": [7], "enjoyed": [False]})
    assert "interactions: `enjoyed` is not read" in caplog.text


def test_load_takes_id_or_directory_and_uses_enclosing_workspace(shop_model, shop_home):
    tailgraph.load(shop_model.run_directory.name).add_items({"item_id": [50]})
    assert "13 items" in repr(tailgraph.load("latest"))
    model = tailgraph.load(shop_model.run_directory)
    assert "12 items" in repr(model) and model.metrics["model"] == "item-knn"
    pd.testing.assert_frame_equal(model.recommend(k=2), shop_model.recommend(k=2))
    with pytest.raises(InputError, match="No run 'absent'"):
        tailgraph.load("absent")


def test_run_without_frame_schema_has_text_item_ids(shop_home):
    (schema_path,) = shop_home.glob("runs/*/frames.json")
    update_json_file(schema_path, format=2)
    with pytest.raises(NewerFormatError):
        tailgraph.load()
    schema_path.unlink()
    assert tailgraph.load().recommend([0], include=[7])[["user_id", "item_id"]].values.tolist() == [[0, "7"]]
