"""The log as a source of the graph's tables. No test here opens a store."""

import json
import os
import time

import pytest

from graphstore.events.posted_changes import PostedChanges
from graphstore.ingest.provenance import compute_source_hashes
from graphstore.manifest import load_manifest
from graphstore.schema import Edge
from graphstore.schema.split_records import FOLD_BY_SPLIT, get_split_method
from graphstore.snapshot.types import TRAIN
from graphstore.tables import build_tables

ITEMS = "item_id,title,in_stock\na,Mug,true\nb,Cup,false\n"
INTERACTED = Edge("User", "INTERACTED", "Item")


def run_build(log, manifest):
    posted = PostedChanges(manifest, log, compute_source_hashes(manifest, log))
    tables = build_tables(manifest, posted)
    posted.save_baselines()
    return tables


def get_pair_values(tables, column="weight"):
    rows = tables.edges[INTERACTED][["source", "target", column]].to_numpy()
    return {(source.removeprefix("shop:User:"), target.split(":")[-1]): value for source, target, value in rows}


def test_serving_and_etl_give_each_pair_the_same_sign(log, write_dataset):
    manifest = write_dataset({"items": ITEMS, "interactions": "user_id,item_id,rating\nx,a,10\nx,b,9\ny,a,8\ny,b,1\n"})
    like, dislike, purchase = {"kind": "like"}, {"kind": "dislike"}, {"order_id": 1, "quantity": 2}
    cases = {
        "liked again": ([like, dislike, like], 1),
        "viewed": ([dislike, {"kind": "view"}], -1),
        "withdrawn": ([like, {"kind": "neutral"}], None),
        "low rating": ([{"rating": 4}], -1),
        "high rating": ([{"rating": 7}], 7),
        "returned": ([purchase, {"kind": "return"}, {"kind": "view"}], -1),
        "returned one": ([purchase, {"kind": "return", "quantity": 1}], 1),
        "cancelled": ([purchase, {"kind": "cancel", "order_id": 1}], None),
        "y": ([like], 1),  # the file has an undated dislike
    }
    log.add_feedback({"user_id": user, "item_id": "b"} | event for user, case in cases.items() for event in case[0])
    weights, changes = get_pair_values(run_build(log, manifest)), log.read_user_changes(cases, 0)
    assert {user: weights.get((user, "b")) for user in cases} == {user: case[1] for user, case in cases.items()}
    signs = {user: change.feedback[-1].is_positive for user, change in changes.items() if change.feedback}
    assert signs == {user: case[1] > 0 for user, case in cases.items() if case[1]}


def test_an_order_that_the_export_also_lists_counts_once(log, write_dataset):
    orders = (
        "order_id,user_id,item_id,quantity,timestamp,status\n1,ann,a,2,2020-01-09,paid\n2,bob,a,1,2020-01-01,paid\n"
        "3,cyd,a,1,2020-01-01,cancelled\n4,dan,a,1,2020-01-01,refunded\n5,,a,1,2020-01-01,paid\n"
        "6,fay,a,1,2020-01-01,paid\n"
    )
    manifest = write_dataset({"items": ITEMS, "interactions": orders}, overrides={"split.method": "folds"})
    order_ids = {"ann": 1, "bob": None, "cyd": 3, "dan": 4, "eve": 5, "fay": 7}
    log.add_feedback(
        {"user_id": user, "item_id": "a", "order_id": order_id, "timestamp": "2020-01-01T15:00"}
        for user, order_id in order_ids.items()
    )
    weights = {user: weight for (user, _), weight in get_pair_values(run_build(log, manifest)).items()}
    assert weights == {"ann": 2, "bob": 1, "dan": -1, "eve": 1, "fay": 2}


def test_feedback_is_training_data_and_waits_for_its_item(log, write_dataset):
    interactions = "user_id,item_id,split\nann,a,train\nann,b,test\nbob,a,valid\nbob,b,test\n"
    manifest = write_dataset({"items": ITEMS, "interactions": interactions})
    log.add_feedback([{"user_id": "ann", "item_id": "b"}, {"user_id": "cyd", "item_id": "sku-1"}])
    assert len(get_pair_values(run_build(log, manifest))) == 4
    log.add_items([{"id": "c", "skus": "sku-1"}])
    folds = get_pair_values(run_build(log, manifest), "fold")
    assert folds["ann", "b"] == folds["cyd", "c"] == FOLD_BY_SPLIT[TRAIN]


@pytest.mark.parametrize(("kind", "expected"), [("skip", None), ("dislike", -1), ("purchase", 1)])
def test_a_dataset_without_an_interactions_file_takes_feedback(log, write_dataset, shop, kind, expected):
    manifest = write_dataset({role: shop[role] for role in ("items", "dialogues")}, overrides={"split.core": 5})
    log.add_feedback([{"user_id": "cyd", "item_id": "3", "kind": kind}])
    assert get_pair_values(run_build(log, manifest)).get(("cyd", "3")) == expected


def test_the_times_of_posts_do_not_change_how_undated_files_are_split(log, write_dataset):
    manifest = write_dataset({"items": ITEMS, "interactions": "user_id,item_id\nann,a\nann,b\n"})
    folds = get_pair_values(run_build(log, manifest), "fold")
    log.add_feedback({"user_id": index, "item_id": "a", "timestamp": index} for index in range(1, 9))
    tables = run_build(log, manifest)
    assert get_split_method(tables.diagnostics.counts) == "folds"
    assert folds.items() <= get_pair_values(tables, "fold").items()


def test_a_build_has_the_feedback_of_its_fingerprint_and_no_later_feedback(log, write_dataset):
    manifest = write_dataset({"items": ITEMS, "interactions": "user_id,item_id\nann,a\n"})
    assert compute_source_hashes(manifest, log) == compute_source_hashes(manifest)
    log.add_feedback([{"user_id": "bob", "item_id": "a"}])
    source_hashes = compute_source_hashes(manifest, log)
    log.add_feedback([{"user_id": "cyd", "item_id": "a"}])
    tables = build_tables(manifest, PostedChanges(manifest, log, source_hashes))
    assert tables.nodes["User"]["id"].tolist() == ["ann", "bob"]
    assert compute_source_hashes(manifest, log) != source_hashes


def test_a_posted_field_holds_until_the_files_value_changes(log, write_dataset):
    directory = write_dataset({"items": ITEMS, "interactions": "user_id,item_id\nann,a\n"}).base_directory
    manifest = load_manifest(directory)

    def write_items(text):
        (directory / "items.csv").write_text(text)
        os.utime(directory / "items.csv", ns=(time.time_ns(),) * 2)  # the file system's own clock is coarse

    def read_items():
        rows = run_build(log, manifest).nodes["Item"][["id", "name", "attributes"]].to_numpy()
        return {item_id: (title, json.loads(attributes).get("in_stock")) for item_id, title, attributes in rows}

    read_items()
    log.add_items([{"id": "a", "title": "Big mug", "in_stock": False}, {"id": "b", "price": 3}])
    assert read_items() == {"a": ("Big mug", "false"), "b": ("Cup", "false")}
    first_hashes = compute_source_hashes(manifest, log)
    write_items("item_id,title,in_stock\na,Mug,false\n")
    assert read_items() == {"a": ("Big mug", "false")}
    write_items(ITEMS)
    assert compute_source_hashes(manifest, log) != first_hashes
    assert read_items()["a"] == ("Big mug", "true")

    assert log.add_items([{"id": "a", "in_stock": False}]) == 1
    write_items(ITEMS.replace("Mug,true", "Tall mug,soon"))
    assert log.add_items([{"id": "a", "in_stock": False}]) == 0  # a repeat that is newer than the file
    assert read_items()["a"] == ("Tall mug", "false")


def test_a_post_changes_only_its_variant_until_the_file_changes_that_variant(log, write_dataset):
    items = "item_id,title,sku,stock,brand\na,Mug,a-s,1,Acme\na,Mug,a-l,2,Acme\nb,Cup,b-s,3,Acme\n"
    sources = {"items": items, "interactions": "user_id,item_id\nann,a\n"}

    def read_items(text):
        manifest = write_dataset(sources | {"items": text})
        os.utime(manifest.base_directory / "items.csv", ns=(time.time_ns(),) * 2)
        rows = run_build(log, manifest).nodes["Item"][["id", "skus", "attributes"]].to_numpy()
        return {item_id: (skus.split(), json.loads(attributes)) for item_id, skus, attributes in rows}

    read_items(items)
    log.add_items([{"id": "a", "sku": "a-l", "stock": 0}, {"id": "a", "sku": "a-xl", "stock": 7}])
    log.add_items([{"id": "b", "sku": "b-l"}, {"id": "a-xl", "stock": 8}])
    cells = {"sku": "a-s\na-l\na-xl", "stock": "5\n0\n8", "brand": "Acme"}
    items = items.replace("a-s,1", "a-s,5").replace("b,Cup,b-s,3,Acme\n", "")
    assert read_items(items) == {"a": (["a-s", "a-l", "a-xl"], cells)}
    assert read_items(items.replace("a-l,2", "a-l,9"))["a"][1]["stock"] == "5\n9\n8"
