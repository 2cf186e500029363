"""Posted changes and user deletion on their way through the store to a snapshot, on both engines."""

from graphstore import steps
from graphstore.events import EventLog
from graphstore.schema import Edge
from graphstore.snapshot import Snapshot
from graphstore.snapshot.types import TRAIN
from graphstore.steps import user_deletion
from graphstore.steps.user_deletion import delete_user

INTERACTED = Edge("User", "INTERACTED", "Item")


def test_posted_changes_enter_the_graph_once_and_a_deleted_user_leaves_it(
    workspace, write_dataset, shop, read_store_contents
):
    manifest, log = write_dataset(shop), EventLog(workspace, "shop")
    facts = {"Director": "ridley scott", "studio": "Fox"}
    log.add_items(
        [
            {
                "id": "new",
                "title": "Prometheus",
                "description": "A monster",
                "genres": "horror",
                "skus": "p-1",
                "facts": facts,
                "price": 9,
            }
        ]
    )
    log.add_items([{"id": "NA", "facts": {"director": "Ridley Scott"}}])
    log.add_feedback([{"user_id": user, "item_id": "p-1", "quantity": 2} for user in ("ann", "dan")])
    steps.ingest(workspace, manifest)
    log.add_feedback([{"user_id": "eve", "item_id": "3"}])
    graph = Snapshot.load(steps.export(workspace, manifest)).graph
    row, contents = graph.item_ids.index("new"), read_store_contents(workspace)
    assert (graph.event_sequence, graph.item_id_by_sku["p-1"]) == (log.read_last_sequence(), "new")
    assert graph.item_attributes["price"][row] == "9"
    assert "monster" in [graph.vocabulary[word] for word in graph.item_words[row]]
    names = {key: name for key, _, name, _ in contents["Entity"]}
    assert {
        (names[head], predicate, names[tail])
        for head, tail, predicate in contents[Edge("Entity", "RELATED", "Entity")]
        if head.endswith((":new", ":NA")) and predicate != "genre"
    } == {
        ("Prometheus", "director", "Ridley Scott"),
        ("Prometheus", "studio", "Fox"),
        ("The Thing (1982)", "director", "Ridley Scott"),
    }
    assert list(names.values()).count("Ridley Scott") == 1
    assert [pair[2] for pair in contents[INTERACTED] if pair[1].endswith(":new")] == [2, 2]

    assert delete_user(workspace, "shop", "ann") == ("shop", "ann", 1, "deleted", None)
    contents = read_store_contents(workspace)
    assert [node[1] for node in contents["Dialogue"]] == ["d2", "d4"]
    assert "User:ann" not in str(contents) and "I loved Alien" not in str(contents)
    assert delete_user(workspace, "shop", "ann").store == "absent"
    assert steps.find_snapshot(workspace, manifest) is None

    log.add_feedback([{"user_id": "ann", "item_id": "4"}])
    directory = steps.build_dataset(workspace, manifest)
    contents = read_store_contents(workspace)
    assert [pair[1] for pair in contents[INTERACTED] if pair[0].endswith(":ann")] == ["shop:Item:4"]
    assert Snapshot.load(directory).dialogues.ids == ["d2", "d4"]
    steps.delete_dataset(workspace, "shop")
    workspace.remove_directory(directory)
    assert steps.build_dataset(workspace, manifest) == directory


def test_feedback_adds_to_the_pairs_that_dialogues_give(log, write_dataset, shop):
    manifest = write_dataset({role: shop[role] for role in ("items", "dialogues")})
    log.add_feedback([{"user_id": "zoe", "item_id": "3"}, {"user_id": "bob", "item_id": "4", "kind": "dislike"}])
    snapshot = Snapshot.load(steps.build_dataset(log.workspace, manifest))

    def list_pairs(pairs):
        rows = zip(pairs.user, pairs.item, strict=True)
        return [(pairs.user_ids[user], snapshot.graph.item_ids[item]) for user, item in rows]

    all_pairs, posted_pairs = list_pairs(snapshot.interactions), snapshot.interactions.drop_derived_pairs()
    assert [pair for pair in all_pairs if pair[0] in ("bob", "zoe")] == [("bob", "007"), ("zoe", "3")]
    assert (list_pairs(posted_pairs), posted_pairs.split.tolist()) == ([("zoe", "3")], [TRAIN])
    assert posted_pairs.has_source and not snapshot.interactions.has_source


def test_a_deletion_during_an_etl_is_recorded_and_left_to_the_next_one(log, monkeypatch):
    monkeypatch.setattr(user_deletion, "_LOCK_TIMEOUT_SECONDS", 0.01)
    assert delete_user(log.workspace, "shop", "bob").store == "absent"
    with log.workspace.acquire_lock("dataset shop"):
        deletion = delete_user(log.workspace, "shop", 7)
    assert deletion.store == "pending" and "dataset shop lock" in deletion.problem
    assert log.read_user_changes(["7"], 0)["7"].is_deleted
