"""The text of reasons, with and without counts, on a planted graph."""

from dataclasses import replace

import numpy as np
import pytest

from graphstore.snapshot import Ragged
from models.explanation.baskets import Baskets
from models.explanation.paths import ListToExplain
from models.interfaces.attribution import Attribution, PathKind, ScoreTerm
from models.parsing.types import Topic, TopicKind
from tests.models.planted_graph import build_baskets, build_explainer, build_graph

TITLES = ["Alien", "Aliens", "Gladiator", "Prometheus", "Heat", "Fargo", "Casino"]
TRIPLES = [
    *((title, "film.film.directed_by", "Ridley Scott") for title in ("Alien", "Gladiator", "Prometheus")),
    *((title, "film.film.actor", "m.0h96g") for title in ("Alien", "Aliens")),
]


@pytest.fixture(scope="module")
def explainer():
    baskets = [build_baskets([[0, 1]] * 6 + [[0, 2]] + [[0, 3]] * 2), build_baskets([[0, 4]] * 2, "dialogue")]
    graph = replace(build_graph(TITLES, TRIPLES), popularity=np.array([11, 6, 1, 2, 2, 0, 0]))
    return build_explainer(graph, baskets)


def make_attribution(lift, aspect, path_kind, sources=(), predicate="", **fields):
    return Attribution([ScoreTerm(aspect, path_kind, predicate)], np.float32([[lift]]), sources, **fields)


def explain_items(explainer, *arguments, **options):
    return explainer.explain_lists([ListToExplain(*arguments, **options)])[0]


def list_reasons(explainer, item, *attributions, **options):
    return [reason.text for reason in explain_items(explainer, [item], attributions, **options)[0]]


@pytest.mark.parametrize(
    ("item", "path_kind", "sources", "text_with_counts", "text_without_counts"),
    [
        (1, PathKind.COOCCURRENCE, (0,), "chosen by 6 users who also chose Alien", "often chosen with Alien"),
        (3, PathKind.COOCCURRENCE, (0,), "chosen by 2 users who also chose Alien", "also chosen with Alien"),
        (2, PathKind.COOCCURRENCE, (0,), "new or yet to be discovered", "new or yet to be discovered"),  # one user
        (4, PathKind.COOCCURRENCE, (0,), "named together with Alien in 2 dialogues", "also named together with Alien"),
        (0, PathKind.POPULARITY, (), "popular: chosen by 9 users and named in 2 dialogues", "popular"),
        (4, PathKind.POPULARITY, (), "from the long tail: named in 2 dialogues", "less known"),
        (
            3,
            PathKind.SHARED_FACT,
            (0, 2),
            "directed by Ridley Scott, like Alien and 1 more of yours",
            "directed by Ridley Scott, like Alien and more of yours",
        ),
        (1, PathKind.SHARED_FACT, (0,), "from the long tail: chosen by 6 users", "less known"),  # the name is an id
        (6, PathKind.COOCCURRENCE, (0,), "new or yet to be discovered", "new or yet to be discovered"),
        (0, PathKind.COOCCURRENCE, (6, 1), "chosen by 6 users who also chose Aliens", "often chosen with Aliens"),
        (1, PathKind.REPEAT, (1,), "you chose it before", "you chose it before"),
    ],
)
def test_reason_text(explainer, item, path_kind, sources, text_with_counts, text_without_counts):
    attributions = [make_attribution(1, "term", path_kind, sources)]
    ((with_counts,),) = explain_items(explainer, [item], attributions)
    ((without_counts,),) = explain_items(explainer, [item], attributions, show_counts=False)
    assert (with_counts.text, without_counts.text) == (text_with_counts, text_without_counts)
    assert with_counts.path == without_counts.path


def test_requested_popularity_and_description_hide_counts(explainer):
    topic = Topic(TopicKind.POPULARITY, "obscure", bounds=(0, 0.8))
    assert explain_items(explainer, [1], [], [topic])[0][0].text == "from the long tail: chosen by 6 users"
    assert explain_items(explainer, [1], [], [topic], show_counts=False)[0][0].text == "less known"
    assert explainer.describe_item(4) == ["from the long tail: named in 2 dialogues"]
    assert explainer.describe_item(4, show_counts=False) == ["less known"]


def test_fact_comes_first_and_popularity_only_without_another_reason(explainer):
    popularity, cooccurrence = (
        make_attribution(9, "a", PathKind.POPULARITY),
        make_attribution(5, "b", PathKind.COOCCURRENCE, (0,)),
    )
    fact = make_attribution(0.1, "film.film.directed_by", PathKind.SHARED_FACT, (0,), "film.film.directed_by")
    cooccurrence_text = "chosen by 2 users who also chose Alien"
    assert list_reasons(explainer, 3, popularity, cooccurrence, fact) == [
        "directed by Ridley Scott, like Alien",
        cooccurrence_text,
    ]
    assert list_reasons(explainer, 3, popularity, cooccurrence, fact._replace(lifts=fact.lifts / 10)) == [
        cooccurrence_text
    ]


def test_source_is_the_one_with_most_shared_baskets_or_weight(explainer):
    fact = make_attribution(1, "term", PathKind.SHARED_FACT, (2, 0), is_from_history=True)
    assert list_reasons(explainer, 3, fact) == ["directed by Ridley Scott, like Alien from your history"]
    cooccurrence = make_attribution(1, "term", PathKind.COOCCURRENCE, (1, 3))
    assert list_reasons(explainer, 0, cooccurrence)[0].endswith("Aliens")
    assert list_reasons(explainer, 0, cooccurrence._replace(source_weights=(1, 4)))[0].endswith("Prometheus")


@pytest.mark.parametrize("path_kind", [PathKind.SHARED_FACT, PathKind.COOCCURRENCE, PathKind.SHARED_WORD])
@pytest.mark.parametrize("source", [0, 1])
def test_neither_item_nor_its_duplicate_is_its_reason(path_kind, source):
    graph = build_graph(
        ["Toy Story", "Copy"], [(title, "director", "John Lasseter") for title in ("Toy Story", "Copy")]
    )
    explainer = build_explainer(replace(graph, titles=["Toy Story"] * 2), [build_baskets([[0, 1]] * 3)])
    attribution = make_attribution(1, "term", path_kind, (source,))
    assert list_reasons(explainer, 0, attribution) == ["from the long tail: chosen by 3 users"]


@pytest.mark.parametrize(
    ("user_indices", "expected"),
    [([7, 7, 7], "new or yet to be discovered"), ([7, 7, 8], "named together with Alien in 3 dialogues")],
)
def test_dialogues_of_one_user_give_no_reason(user_indices, expected):
    explainer = build_explainer(
        build_graph(TITLES), [Baskets(Ragged.from_lists([[0, 4]] * 3), "dialogue", np.array(user_indices))]
    )
    assert list_reasons(explainer, 4, make_attribution(1, "term", PathKind.COOCCURRENCE, (0,))) == [expected]


def test_source_without_title_is_not_named_by_its_id():
    explainer = build_explainer(build_graph(["p0", "p1"]), [build_baskets([[0, 1]] * 2)])
    ((reason,),) = explain_items(explainer, [0], [make_attribution(1, "term", PathKind.COOCCURRENCE, (1,))])
    assert reason.text == "chosen by 2 users who also chose one of your items"
    assert [(node.name, node.item_id) for node in reason.path.nodes] == [
        ("untitled item", "p0"),
        ("untitled item", "p1"),
    ]


def test_description_reason_names_shared_words_or_meaning():
    graph = build_graph(["Ghost Ship", "War Horse", "Heat"], [("War Horse", "starring", "Edward Norton")])
    explainer, description = build_explainer(graph, []), "films about ghosts on a ship"
    assert list_reasons(explainer, 0, matching_items=[0], description=description) == [
        "matches your words 'ghost' and 'ship'"
    ]
    assert list_reasons(explainer, 2, matching_items=[2], description=description) == [
        "close in meaning to what you asked for"
    ]
    topic = Topic(TopicKind.WORD, "ghost")
    assert list_reasons(explainer, 0, matching_items=[0], description="ghost", requested_topics=[topic]) == [
        "matches your word 'ghost'"
    ]


def test_keyword_inside_longer_word_of_entity_name_is_a_reason():
    graph = replace(
        build_graph(["War Horse", "War Games", "Heat", "Fargo"], [("War Horse", "starring", "Edward")]),
        concepts=["war"],
    )
    attribution = make_attribution(1, "word", PathKind.KEYWORD, (graph.vocabulary.index("war"),))
    assert list_reasons(build_explainer(graph, []), 0, attribution) == ["matches your word 'war'"]


@pytest.mark.parametrize(
    ("item", "expected_text", "expected_edge"),
    [(1, "follows Alien", "preceded by"), (0, "comes before Aliens", "comes before")],
)
def test_edge_label_of_direct_link_has_its_direction(item, expected_text, expected_edge):
    explainer = build_explainer(build_graph(TITLES, [("Aliens", "precededBy", "Alien")]), [])
    ((reason,),) = explain_items(explainer, [item], [make_attribution(1, "term", PathKind.SHARED_FACT, (1 - item,))])
    assert (reason.text, reason.path.edges) == (expected_text, [expected_edge])


def test_reasons_depend_on_neither_the_batch_nor_the_length_of_a_list():
    rng, titles = np.random.default_rng(0), [f"Film {letter}{index}" for letter in "abcd" for index in range(10)]
    predicates = ["director", "starring", "genre"]
    triples = [(title, predicate, f"Name {rng.integers(6)}") for title in titles for predicate in predicates]
    baskets = [
        build_baskets([rng.choice(40, 8, replace=False) for _ in range(30)], unit) for unit in ("user", "dialogue")
    ]
    explainer = build_explainer(build_graph(titles, triples), baskets)
    terms = [ScoreTerm(predicate, PathKind.SHARED_FACT, predicate) for predicate in ("", *predicates)]
    terms.append(ScoreTerm("taste", PathKind.COOCCURRENCE))

    def draw_list(length):
        source_lists = [rng.choice(40, count, replace=False).tolist() for count in rng.integers(5, size=length % 3)]
        attributions = [
            Attribution(terms, np.float32(rng.normal(size=(length, 5))), (*sources,), (*rng.random(len(sources)),))
            for sources in source_lists
        ]
        return ListToExplain(rng.permutation(40)[:length].tolist(), attributions)

    lists = [draw_list(length) for length in (2, 0, 35, *[1, 3, 2] * 11)]
    expected = [
        [
            explain_items(explainer, [item], [entry._replace(lifts=entry.lifts[[row]]) for entry in attributions])[0]
            for row, item in enumerate(items)
        ]
        for items, attributions, *_ in lists
    ]
    assert explainer.explain_lists(lists) == expected
    assert {reason.path.aspect for reasons in expected[2] for reason in reasons} >= {"taste", *predicates}
