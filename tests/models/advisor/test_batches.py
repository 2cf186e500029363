"""A batch of queries gets the results of separate calls."""

from dataclasses import replace

import pytest

from graphstore.errors import InputError
from graphstore.snapshot.types import ASSISTANT
from models.advisor import Query, Turn

QUERIES = [
    Query(),
    Query("I loved Alien", tail=0),
    Query("I loved Alien, but no horror", "u1", 25, 1),
    Query("something like the matrix but funnier", tail=0.5, options={"reasons": False}),
    Query(["a film about ghosts", Turn("Have you seen Ghostbusters?", ASSISTANT), "I hated it"], k=3, tail=2),
    Query(user="u2", tail=0.3, options={"allow_repeats": True, "show_counts": False}),
    Query(user="nobody", k=5, items=["1", "2", "nothing"], exclude=["3"], tail=1),
    Query(user="u3", options={"filter": {"genre": "comedy"}}),
    Query("I loved Alien", options={"include": []}),
]


def call_separately(method):
    return [method(*query[:-1], **query.options or {}) for query in QUERIES]


def assert_same_items(items, expected_items):
    assert [replace(item, score=0) for item in items] == [replace(item, score=0) for item in expected_items]
    assert [item.score for item in items] == pytest.approx([item.score for item in expected_items], abs=1e-3)


def test_recommend_batch_equals_separate_calls(advisor):
    for ranking, expected in zip(advisor.recommend_batch(QUERIES), call_separately(advisor.recommend), strict=True):
        assert_same_items(ranking, expected)
        assert ranking.unknown_ids == expected.unknown_ids


def test_chat_batch_equals_separate_calls(hycorec_advisor):
    for answer, expected in zip(
        hycorec_advisor.chat_batch(QUERIES), call_separately(hycorec_advisor.chat), strict=True
    ):
        assert_same_items(answer.items, expected.items)
        assert answer.reply == expected.reply


def test_empty_batch_has_no_results_and_invalid_query_raises(awing_advisor):
    assert awing_advisor.recommend_batch([]) == []
    with pytest.raises(InputError, match="-k"):
        awing_advisor.recommend_batch([Query(), Query(k=0)])
