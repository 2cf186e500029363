"""Similar items, their reasons and their vectors, on planted graphs."""

from dataclasses import replace

import numpy as np
import pytest

from models.explanation.paths import ListToExplain
from models.similarity import ItemSimilarity, factorize_similarity
from tests.models.planted_graph import build_baskets, build_explainer, build_graph

pytestmark = pytest.mark.filterwarnings("error")

TITLES = ["Alien", "Aliens", "Gladiator", "Alien Nation", "Solaris", "Prometheus", "Heat", "Fargo", "Amadeus", "Casino"]
TRIPLES = [
    ("Alien", "director", "Ridley Scott"),
    ("Gladiator", "director", "Ridley Scott"),
    ("Prometheus", "followedBy", "Alien"),
]


def list_similar_items(similarity, item):
    scores = similarity.compute_scores(item)
    return [other for other in np.argsort(-scores, kind="stable").tolist() if np.isfinite(scores[other])]


@pytest.fixture(scope="module")
def graph():
    """A catalogue in which each of items 1 to 5 has one kind of link to Alien. Item 9 has no sentence vector."""
    vectors = np.c_[0.8 * np.eye(len(TITLES)), np.full(len(TITLES), 0.6)].astype(np.float16)  # with a shared direction
    vectors[4], vectors[9] = vectors[0], 0
    return replace(build_graph(TITLES, TRIPLES), item_vectors=vectors)


@pytest.fixture(scope="module")
def baskets():
    return [build_baskets([[0, 1]] * 6 + [[6, 7]] * 6)]


def test_each_kind_of_link_gives_a_similar_item_with_its_reason(graph, baskets):
    similarity = ItemSimilarity(graph, baskets)
    items = sorted(list_similar_items(similarity, 0))
    (reasons,) = build_explainer(graph, baskets).explain_lists(
        [ListToExplain(items, similarity.build_attributions(0, items))]
    )
    assert {
        TITLES[item]: [reason.text for reason in item_reasons]
        for item, item_reasons in zip(items, reasons, strict=True)
    } == {
        "Aliens": ["chosen by 6 users who also chose Alien"],
        "Gladiator": ["directed by Ridley Scott, like Alien"],
        "Alien Nation": ["shares the keyword 'alien' with Alien"],
        "Solaris": ["similar in content to Alien"],
        "Prometheus": ["comes before Alien"],
    }
    assert all(item_reasons[0].path.nodes[-1].name == "Alien" for item_reasons in reasons)


def test_item_that_shares_nothing_has_no_similar_items(graph, baskets):
    assert np.isneginf(ItemSimilarity(graph, baskets).compute_scores(9)).all()


def test_bestseller_ranks_below_an_item_that_shares_fewer_baskets():
    # Item 1 is in every basket and item 2 in half of item 0's, so their plain cosines are 0.82 and 0.71.
    baskets = build_baskets([[0, 1, 2]] * 20 + [[0, 1]] * 20 + [[1]] * 20)
    assert list_similar_items(ItemSimilarity(build_graph(TITLES[4:7]), [baskets]), 0) == [2, 1]


def test_single_shared_basket_ranks_below_repeated_ones():
    # The unshrunk correlations of items 1 and 2 with item 0 are 0.31 and 0.25.
    baskets = build_baskets([[0, 1]] + [[0, 2]] * 5 + [[0]] * 4 + [[2]] * 30 + [[3]] * 500)
    assert list_similar_items(ItemSimilarity(build_graph(TITLES[4:8]), [baskets]), 0) == [2, 1]


def test_dialogues_and_users_both_count_and_repeats_do_not():
    graph = build_graph(TITLES[4:8])
    pooled = ItemSimilarity(graph, [build_baskets([[0, 1], [0, 2], [3]])])
    separate = ItemSimilarity(graph, [build_baskets([[0, 1, 1, 0]], "dialogue"), build_baskets([[0, 2], [3], []])])
    assert list_similar_items(separate, 0) == [1, 2]
    np.testing.assert_allclose(separate.compute_scores(0), pooled.compute_scores(0))


def test_appended_item_is_similar_by_its_content_with_the_same_baskets(graph, baskets):
    ItemSimilarity(graph, baskets).compute_scores(0)
    extended_graph = build_graph([*TITLES, "Napoleon"], [*TRIPLES, ("Napoleon", "director", "Ridley Scott")])
    assert sorted(list_similar_items(ItemSimilarity(extended_graph, baskets), len(TITLES))) == [0, 2]


def test_vectors_are_deterministic_and_rank_linked_items_first(graph, baskets):
    vectors = factorize_similarity(ItemSimilarity(graph, baskets))
    assert vectors.dtype == np.float32
    np.testing.assert_array_equal(vectors, factorize_similarity(ItemSimilarity(graph, baskets)))
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), [1] * 9 + [0], atol=1e-5)
    assert set(np.argsort(-vectors @ vectors[0])[:6]) == {0, 1, 2, 3, 4, 5}


def test_truncated_vectors_separate_more_groups_than_they_have_dimensions():
    item_count = 600
    graph = build_graph([f"p{item}" for item in range(item_count)])
    baskets = build_baskets([[item, item + 1] for item in range(0, item_count, 2)])
    vectors = factorize_similarity(ItemSimilarity(graph, [baskets]))
    assert vectors.shape == (item_count, 256)
    nearest_items = (vectors @ vectors.T - 2 * np.eye(item_count)).argmax(1)
    np.testing.assert_array_equal(nearest_items, np.arange(item_count) ^ 1)


def test_catalogue_without_features_has_zero_vectors():
    vectors = factorize_similarity(ItemSimilarity(build_graph(["Heat", "Fargo"]), [build_baskets([])]))
    np.testing.assert_array_equal(vectors, np.zeros((2, 2)))
