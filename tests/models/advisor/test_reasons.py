"""Properties of the reasons of trained models, over seeded samples of users and several styles of graph."""

import copy
import random
import re
from dataclasses import replace

import pytest

from benchmarks.reason_faults import RAW_TEXT_PATTERN, classify_reason, find_faults
from benchmarks.reasons import replace_graph
from graphstore.snapshot.types import TRAIN, USER
from models.advisor.adapters import make_adapter
from models.advisor.live_data import LiveData
from models.metadata.plan import make_plan
from models.metrics.bias import compute_head_mask
from models.runs.run import make_ranker

# For each style: the names of the sample's five predicates, and the format of an entity's and an item's missing name.
GRAPH_STYLES = {
    "freebase": (
        [
            "http://rdf.freebase.com/ns/film.film.directed_by",
            "film.film.genre",
            "/film/film/music_by",
            "film.film.starring..film.performance.actor",
            "film.film.story_by",
        ],
        "m.0{}d3",
        "m.0{}x_y",
    ),
    "wikidata": (["wdt:P57", "P136", "p31", "http://www.wikidata.org/prop/direct/P9999", "P58"], "Q{}", "Q9{}"),
    "numbered": (["0", "1", "relation_2", "3", "r4"], "{}", None),  # an item's id is its title
}


def serve_ranker(advisor, ranker):
    advisor = copy.copy(advisor)
    advisor.ranker, advisor._adapter = ranker, make_adapter(ranker)
    advisor._live_data = LiveData(advisor._adapter, None, None)
    return advisor


def obscure_names(graph, style):
    """Return `graph` with the predicates of `style`, and with ids as the names of every other item and entity."""
    predicates, entity_format, title_format = GRAPH_STYLES[style]
    titles, names = list(graph.titles), list(graph.entity_names)
    names[::2] = map(entity_format.format, range(0, len(names), 2))
    titles[1::2] = map(title_format.format, graph.item_ids[1::2]) if title_format else graph.item_ids[1::2]
    for title, entity in zip(titles, graph.item_entity, strict=True):
        names[entity - graph.items] = title
    assert len(predicates) == len(graph.facts.predicates)
    return replace(graph, titles=titles, entity_names=names, facts=replace(graph.facts, predicates=predicates))


@pytest.fixture(scope="module")
def ease_advisor(hycorec_advisor, sample):
    ranker = make_ranker(sample, make_plan("ease"))
    ranker.fit_baselines((TRAIN,))
    return serve_ranker(hycorec_advisor, ranker)


@pytest.fixture(params=["hycorec", "awing", "ease"])
def any_advisor(request):
    return request.getfixturevalue(f"{request.param}_advisor")


@pytest.fixture(scope="module")
def mentions_by_user(sample):
    """Return each user's `(item id, role, polarity)` mentions in the stored dialogues, oldest first."""
    dialogues, mentions = sample.dialogues, {user_id: [] for user_id in sample.dialogues.user_ids}
    messages = dialogues.mentions.row_indices
    columns = dialogues.user[dialogues.dialogue_by_message[messages]], dialogues.role[messages], dialogues.polarity
    for node, user, role, polarity in zip(dialogues.mentions.values, *columns, strict=True):
        if user >= 0 and node < sample.graph.items:
            mentions[dialogues.user_ids[user]].append((sample.graph.item_ids[node], role, polarity))
    return mentions


@pytest.mark.parametrize("style", [None, *GRAPH_STYLES])
def test_no_card_has_a_fault(any_advisor, mentions_by_user, style):
    ranker, generator = any_advisor.ranker, random.Random(style or "")
    advisor = (
        serve_ranker(any_advisor, replace_graph(ranker, obscure_names(ranker.graph, style))) if style else any_advisor
    )
    graph, kinds = advisor.ranker.graph, set()
    user_ids = generator.sample(sorted(mentions_by_user), 10)
    cases = [*zip(advisor.recommend_to(user_ids, k=15), map(mentions_by_user.get, user_ids), strict=True)]
    item_ids, message = generator.sample(graph.item_ids, 3), f"I loved {generator.choice(graph.titles[::2])}"
    cases += [
        (
            advisor.recommend([message, "the same director?"], user_ids[0], items=item_ids),
            mentions_by_user[user_ids[0]],
        ),
        (advisor.recommend(items=item_ids[:1], allow_repeats=True, k=30), []),
        (advisor.similar_items(item_ids[0]), []),
    ]
    for ranking, mentions in cases:
        for item in ranking:
            assert not find_faults(item, {item_id for item_id, _, _ in mentions}), item
            kinds.update(map(classify_reason, item.reasons, item.paths, strict=True))
    assert {"shared fact", "co-occurrence"} <= kinds
    explainer = advisor._live_data.read_view().content.explainer
    phrases = [phrase for item in range(graph.items) for phrase in explainer.describe_item(item)]
    assert not [
        phrase for phrase in phrases if RAW_TEXT_PATTERN.search(phrase) or re.search(r"(by|,|and) \d+$", phrase)
    ]
    members = [
        member for edge in advisor.hyperedges(graph.item_ids[0]) for member in edge.members if not member.item_id
    ]
    assert members and not [
        member for member in members if RAW_TEXT_PATTERN.search(member.name) or member.name.isdigit()
    ]


def test_repeats_bring_back_only_liked_items_of_dialogues(advisor, mentions_by_user):
    repeat_count = 0
    for user_id in random.Random(0).sample(sorted(mentions_by_user), 2):
        mentions, (chosen_ids,) = mentions_by_user[user_id], advisor.get_histories(user_id)
        polarity_by_id = {item_id: polarity for item_id, role, polarity in mentions if role == USER}
        dialogue_ids = {item_id for item_id, _, _ in mentions} - {*chosen_ids}
        for item in advisor.recommend(user=user_id, k=200, allow_repeats=True):
            is_repeat = item.item_id in dialogue_ids
            assert is_repeat == (item.reasons == ["you named it in an earlier dialogue"])
            assert not is_repeat or polarity_by_id.get(item.item_id, 0) > 0
            repeat_count += is_repeat
    assert repeat_count


def test_rejected_item_of_history_is_not_cited(hycorec_advisor, mentions_by_user):
    adapter, item_ids = hycorec_advisor._adapter, hycorec_advisor.list_item_ids()
    rejected_by_user = {
        user_id: {item_ids[item] for item in items}
        for user_id in mentions_by_user
        if (items := adapter.get_disliked_items(adapter.index_by_user_id[user_id]))
    }
    user_ids = list(rejected_by_user)[:10]
    assert user_ids
    for user_id, ranking in zip(user_ids, hycorec_advisor.recommend_to(user_ids, k=20), strict=True):
        cited_ids = {node.item_id for item in ranking for path in item.paths for node in path.nodes}
        assert cited_ids.isdisjoint(rejected_by_user[user_id])


def test_every_interface_calls_the_same_items_popular(advisor):
    graph = advisor.ranker.graph
    is_head_by_id = dict(zip(graph.item_ids, compute_head_mask(graph.popularity).tolist(), strict=True))
    assert {item.item_id: item.is_popular for item in advisor.recommend(k=200)} == is_head_by_id
    assert all(item.is_popular == is_head_by_id[item.item_id] for item in advisor.search("the", 50))
    for text, expected in (("something obscure", False), ("something popular", True)):
        ranking = advisor.recommend(text, k=200, tail=0)
        assert [item.is_popular for item in ranking] == sorted(is_head_by_id.values(), reverse=expected)
        assert ranking[0].reasons[0].startswith("popular" if expected else "from the long tail")
