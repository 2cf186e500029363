"""`tailgraph add` and `tailgraph remove user`, and the event log in `status` and `remove`."""

import json

import pandas as pd
import pytest

from graphstore.events import EventLog
from graphstore.events.record_files import infer_source, read_feedback_records, read_item_records
from graphstore.workspace import Workspace
from tests.tailgraph.cli.maintenance.cli_helpers import get_cli_error, get_cli_json, get_cli_output


def dump_records(records):
    return [record.model_dump(exclude_defaults=True) for record in records]


@pytest.mark.parametrize("extension", ["csv", "jsonl", "parquet"])
def test_an_item_file_sets_only_its_non_empty_cells(tmp_path, extension):
    path = tmp_path / f"changes.{extension}"
    frame = pd.DataFrame({"id": [1, 2], "genres": ["a|b", None], "In stock": [True, False]})
    frame["facts.directedBy"] = ["Ann Lee", None]
    if extension == "jsonl":
        frame.to_json(path, orient="records", lines=True)
    else:
        getattr(frame, f"to_{extension}")(path, index=False)
    first, second = read_item_records(infer_source(path, "items"))
    assert (first.item_id, first.title, first.genres, first.facts) == (
        "1",
        None,
        ("a", "b"),
        {"directedBy": ("Ann Lee",)},
    )
    assert (second.genres, second.facts, second.attributes["in_stock"].lower()) == (None, {}, "false")


@pytest.mark.parametrize(
    ("skus", "expected"),
    [
        (("m-1", "m-2"), [("m-1", None, {"size": "S"}), ("m-2", None, {"size": "L"})]),
        (("m-1", ""), [(None, ("m-1",), {"size": "S\nL"})]),
    ],
)
def test_the_variants_in_an_item_file_keep_their_own_values(tmp_path, skus, expected):
    (path := tmp_path / "products.csv").write_text(
        "Handle,Title,Variant SKU,size\nmug,Mug,{},S\nmug,,{},L\n".format(*skus)
    )
    records = read_item_records(infer_source(path, "items"))
    assert {(record.item_id, record.title) for record in records} == {("mug", "Mug")}
    assert [(record.sku, record.skus, record.attributes) for record in records] == expected


@pytest.mark.parametrize(
    ("file_name", "text", "expected"),
    [
        (
            "orders.csv",
            "Order ID,Customer ID,SKU,Qty,Status,Date\n1,ann,a,2,refunded,13/01/2020\n2,ann,a,1,failed,13/01/2020\n",
            {"kind": "return", "quantity": 2, "order_id": "1", "timestamp": 1578873600},
        ),
        ("new.csv", "user_id,item_id,rating,event_id\nann,a,4/5,e1\n", {"kind": "view", "rating": 4, "event_id": "e1"}),
        ("new.csv", "user_id,item_id,liked\nann,a,0\n", {"kind": "dislike"}),
        ("new.csv", "user_id,item_id,plays\nann,a,3\nann,b,0\n", {"kind": "view", "quantity": 3}),
        ("new.jsonl", json.dumps({"user_id": "ann", "item_id": "a", "kind": "negative"}), {"kind": "dislike"}),
    ],
)
def test_a_feedback_file_is_classified_like_a_source_of_interactions(tmp_path, file_name, text, expected):
    (tmp_path / file_name).write_text(text)
    assert dump_records(read_feedback_records(infer_source(tmp_path / file_name, "interactions"))) == [
        {"user_id": "ann", "item_id": "a"} | expected
    ]


def test_added_changes_are_listed_and_outlive_their_dataset(home, tmp_path):
    (items := tmp_path / "items.csv").write_text("item_id,title\nnew,Mug\n")
    (feedback := tmp_path / "feedback.csv").write_text("user_id,item_id,timestamp\nann,new,5\nann,new,2200-01-01\n")
    arguments = "add", "shop", "--items", items, "--feedback", feedback
    assert "feedback.csv, line 3: `timestamp`" in get_cli_error(*arguments)
    assert "no dataset 'shpo'" in get_cli_error("add", "shpo", "--items", items)
    assert "no column `user_id`" in get_cli_error("add", "shop", "--feedback", items)
    assert not (home / "events").exists()
    feedback.write_text("user_id,item_id\nann,new\n")
    assert get_cli_json(*arguments) == {"dataset": "shop", "items": 1, "feedback": 1, "repeats": 0}
    assert "Skipped 2 repeats" in get_cli_output(*arguments)

    assert "`tailgraph remove events shop`" in get_cli_output("remove", "dataset", "shop", "--yes")
    [entry] = get_cli_json("status")["event_logs"]
    assert (entry["name"], entry["items"], entry["feedback"], entry["pending"]) == ("shop", 1, 1, 2)
    (baseline_path := home / "baselines" / "shop.parquet").parent.mkdir()
    baseline_path.touch()
    assert "only lasting copy" in get_cli_output("remove", "events", "shop", "--yes")
    assert list((home / "events").iterdir()) == [] and not baseline_path.exists()


def test_remove_user_needs_a_dataset_and_confirmation(home):
    log = EventLog(Workspace.at(), "shop")
    log.add_feedback([{"user_id": "zoe", "item_id": "1"}])
    assert "one of sample, shop" in get_cli_error("remove", "user", "zoe", "--yes")
    arguments = "remove", "user", "zoe", "--dataset", "shop"
    assert "needs a terminal" in get_cli_error(*arguments)
    assert get_cli_json(*arguments, "--dry-run") == {"removed": False, "users": []}
    assert log.list_user_ids(0) == ["zoe"]
    assert "Removed zoe, with 1 posted events. The store has no such user." in get_cli_output(*arguments, "--yes")
    assert log.list_user_ids(0) == []
    [[user_id]] = (row.values() for row in get_cli_json("query", "MATCH (u:User) RETURN min(u.id)"))
    [deletion] = get_cli_json("remove", "user", user_id, "--dataset", "shop", "--yes")["users"]
    assert deletion["store"] == "deleted"
