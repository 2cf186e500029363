"""Posted items and feedback, which count in the next request."""

import copy
import random
from dataclasses import replace

import numpy as np
import pytest

from graphstore.events import EventLog
from graphstore.snapshot.changes import ItemChange
from graphstore.workspace import Workspace
from models.advisor.live_data import LiveData
from models.advisor.posted_items import apply_attributes, merge_changes
from models.explanation.catalogue import Catalogue

NEW_FILM = {
    "item_id": "new",
    "title": "Xenomorph Nest (2030)",
    "genres": "science fiction|horror|biopunk",
    "description": "A cargo crew in deep space finds a deadly alien aboard their ship.",
    "facts": {"director": "Ridley Scott", "studio": "Weyland"},
    "skus": ["new-dvd"],
    "price": 20,
}


@pytest.fixture
def log(tmp_path):
    return EventLog(Workspace.at(tmp_path), "sample")


@pytest.fixture
def live_advisor(advisor, log):
    """Return a copy of `advisor` that reads `log`, without loading the run again."""
    live_advisor = copy.copy(advisor)
    live_advisor._live_data = LiveData(advisor._adapter, log, None)
    return live_advisor


def get_ids(ranking):
    return [item.item_id for item in ranking]


def test_posted_item_is_ranked_by_its_content(live_advisor, log, genres_by_item):
    romance_ids = [item_id for item_id, genres in genres_by_item.items() if "romance" in genres][:3]
    expected = live_advisor.recommend("I liked Blade Runner, but nothing with Tom Hanks", k=200, tail=0)
    log.add_items([NEW_FILM, {"item_id": "blank"}])
    fan_list, other_list = (live_advisor.recommend(items=ids, k=200, tail=0) for ids in (["1", "2", "3"], romance_ids))
    assert get_ids(fan_list).index("new") < 10 < 30 < get_ids(other_list).index("new")
    assert get_ids(fan_list).index("blank") > 30
    assert "Ridley Scott, like Alien (1979)" in fan_list[get_ids(fan_list).index("new")].reasons[0]
    actual = live_advisor.recommend(
        "I liked Blade Runner, but nothing with Tom Hanks", k=200, tail=0, exclude=["new", "blank"]
    )
    assert get_ids(actual) == get_ids(expected)
    assert [item.reasons for item in actual[:5]] == [item.reasons for item in expected[:5]]


def test_posted_item_is_known_to_every_method(live_advisor, log):
    log.add_items([NEW_FILM])
    assert get_ids(live_advisor.search("xenomorph", 1)) == ["new"]
    for conditions in ({"genre": "biopunk"}, {"studio": "weyland"}, {"price": {"lte": 50}}):
        assert get_ids(live_advisor.recommend(filter=conditions)) == ["new"]
    assert get_ids(live_advisor.similar_items("new-dvd", 1)) == ["1"]
    assert "Ridley Scott" in {member.name for edge in live_advisor.hyperedges("new") for member in edge.members}
    item_ids, vectors = live_advisor.get_item_vectors()
    cosines = vectors[:-1] @ vectors[-1] / np.linalg.norm(vectors[:-1], axis=1)
    assert item_ids[-1] == "new" and item_ids[cosines.argmax()] in ("1", "2")
    for arguments in ({"items": "new-dvd"}, {"said": "I loved Xenomorph Nest"}):
        ranking = live_advisor.recommend(k=200, tail=0, **arguments)
        assert "1" in get_ids(ranking[:3]) and "new" not in get_ids(ranking)
        assert not any("like Alien (1979)" in reason for item in ranking for reason in item.reasons)
    assert "new" not in get_ids(live_advisor.recommend("I hated Xenomorph Nest, no zombies", k=200))


def test_change_replaces_only_its_fields(live_advisor, log):
    expected = get_ids(live_advisor.recommend(user="u12", tail=0))
    log.add_items([{"item_id": item_id, "in_stock": True} for item_id in expected])
    assert get_ids(live_advisor.recommend(user="u12", tail=0, filter={"in_stock": True})) == expected
    log.add_items([{"item_id": expected[0], "in_stock": False}, {"item_id": "1", "genres": ["biopunk"]}])
    assert get_ids(live_advisor.recommend(user="u12", tail=0, filter={"in_stock": True})) == expected[1:]
    (item,) = live_advisor.recommend(filter={"genre": "biopunk", "director": "Ridley Scott"})
    assert item.title == "Alien (1979)"
    assert "1" not in get_ids(live_advisor.recommend(k=200, filter={"genre": "horror"}))


def test_posted_feedback_extends_history(live_advisor, log):
    first_id, second_id = get_ids(live_advisor.recommend(user="u12", k=2))
    log.add_feedback(
        [
            {"user_id": "newcomer", "item_id": "1"},
            {"user_id": "newcomer", "item_id": "absent"},
            {"user_id": "u12", "item_id": first_id},
            {"user_id": "u12", "item_id": second_id, "kind": "dislike"},
        ]
    )
    ranking = live_advisor.recommend(user="newcomer")
    assert (ranking, ranking.unknown_ids) == (live_advisor.recommend(items="1"), [])
    assert {first_id, second_id}.isdisjoint(get_ids(live_advisor.recommend(user="u12", k=200)))
    repeat_ids = get_ids(live_advisor.recommend(user="u12", k=200, allow_repeats=True))
    assert first_id in repeat_ids and second_id not in repeat_ids
    users = ["u12", "newcomer", "u13"]
    expected = [get_ids(live_advisor.recommend(user=user)) for user in users]
    assert list(map(get_ids, live_advisor.recommend_to(users))) == expected
    assert live_advisor.list_user_ids()[-1] == "newcomer"


def test_deleted_user_is_unknown(live_advisor, log):
    log.erase_user("u12")
    ranking = live_advisor.recommend(user="u12")
    assert (ranking, ranking.unknown_ids) == (live_advisor.recommend(), ["u12"])
    assert "u12" not in live_advisor.list_user_ids()


def test_change_for_sku_applies_to_its_variant(awing_advisor):
    graph = replace(awing_advisor.ranker.graph, item_id_by_sku={"1-S": "1", "1-L": "1"})
    other_cells = [""] * (graph.items - 1)
    attributes = {"sku": ["1-S\n1-L", *other_cells], "in_stock": ["true", *other_cells]}
    graph = replace(graph, item_attributes=attributes)
    changes = merge_changes([ItemChange(1, "1-L", attributes={"in_stock": "false"})], Catalogue(graph, None), graph)
    assert apply_attributes(graph, changes).item_attributes["in_stock"] == ["true\nfalse", *other_cells]
    assert attributes["in_stock"][0] == "true"


def test_random_changes_give_same_catalogue_singly_and_at_once(awing_advisor, log):
    generator, adapter = random.Random(0), awing_advisor._adapter
    values_by_field = {
        "title": ["Alien", "The", "雨", "{x} (1999)"],
        "description": ["", "deep space crew", "zyzzyva"],
        "genres": [[], ["Horror"], ["biopunk", "war"]],
        "facts": [{"director": "ridley scott"}, {"director": []}, {"maker": ["Acme", "new1"]}],
        "price": [1, 2.5, None],
    }
    incremental_data = LiveData(adapter, log, None)
    for _ in range(30):
        fields = {
            name: generator.choice(values) for name, values in values_by_field.items() if generator.random() < 0.4
        }
        log.add_items([{"item_id": generator.choice(["1", "2", "new1", "new2", "new3"]), "colour": "red", **fields}])
        incremental_data.read_view()

    def describe_items(view):
        graph, facts = view.graph, view.content.facts
        return {
            item_id: (
                graph.titles[row],
                {
                    (facts.predicates[relation], facts.get_entity_name(node))
                    for relation, node in facts.get_item_facts(row)
                },
                {name: cells[row] for name, cells in graph.item_attributes.items()},
            )
            for row, item_id in enumerate(graph.item_ids)
        }

    assert describe_items(incremental_data.read_view()) == describe_items(LiveData(adapter, log, None).read_view())
    assert incremental_data.read_view().graph.items == adapter.ranker.graph.items + 3
