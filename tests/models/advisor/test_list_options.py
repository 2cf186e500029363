"""Hard limits, unknown ids, reasons and repeats."""

import re

import pytest

from models.advisor import UnknownItemError


def get_ids(ranking):
    return [item.item_id for item in ranking]


@pytest.mark.parametrize("tail", [0, 1])
def test_filter_applies_before_top_k(advisor, genres_by_item, tail):
    horror_ids = {item_id for item_id, genres in genres_by_item.items() if "horror" in genres}
    options = {"k": 120, "tail": tail, "filter": {"genre": "Horror"}}
    assert set(get_ids(advisor.recommend("a comedy please", **options))) == horror_ids
    (ranking,) = advisor.recommend_to("u12", **options)
    assert horror_ids - set(advisor.get_histories("u12")[0]) >= set(get_ids(ranking)) > set()


def test_include_keeps_order_of_unrestricted_list(advisor):
    expected = get_ids(advisor.recommend(user="u12", k=60, tail=0))[::7]
    assert get_ids(advisor.recommend(user="u12", tail=0, include=sorted(expected), exclude=expected[0])) == expected[1:]
    assert advisor.recommend(user="u12", include=[]) == []


@pytest.mark.parametrize(
    ("text", "is_exclusive"),
    [
        ("only horror", True),
        ("Nothing but horror, thanks", True),
        ("horror movies only please", True),
        ("hi, only show me horror", True),
        ("horror please", False),
        ("not only horror", False),
        ("I don't want only horror", False),
        ("I have only seen horror", False),
    ],
)
def test_only_in_message_is_hard_limit(awing_advisor, genres_by_item, text, is_exclusive):
    ranking = awing_advisor.recommend(text, k=120, reasons=False)
    assert ranking
    assert all("horror" in genres_by_item[item_id] for item_id in get_ids(ranking)) == is_exclusive


def test_unknown_ids_are_skipped_and_listed(advisor):
    expected = advisor.recommend(items="1", exclude="2")
    actual = advisor.recommend(user="nobody", items=["x", "1", "x"], exclude=["2", "y"])
    assert (actual, actual.unknown_ids, expected.unknown_ids) == (expected, ["nobody", "x", "y"], [])
    assert advisor.chat("hello", include=["1", "z"]).unknown_ids == ["z"]
    assert [ranking.unknown_ids for ranking in advisor.recommend_to(["u12", "nobody"])] == [[], ["nobody"]]


def test_list_without_reasons_has_same_items(advisor):
    expected, actual = (advisor.recommend(user="u12", tail=0, reasons=reasons) for reasons in (True, False))
    assert get_ids(actual) == get_ids(expected)
    assert all(item.reasons for item in expected)
    assert not any(item.reasons or item.paths for item in actual)


def test_hidden_counts_appear_in_no_reason(advisor):
    def count_numbers(**options):
        rankings = advisor.recommend(k=50, **options), advisor.recommend(user="u12", k=50, **options)
        texts = [
            reason
            for ranking in (*rankings, advisor.similar_items(1, **options))
            for item in ranking
            for reason in item.reasons
        ]
        return len(re.findall(r"\d (?:user|dialogue)", " ".join(texts)))

    assert count_numbers() > 0 == count_numbers(show_counts=False)


def test_repeats_are_eligible_only_if_allowed(advisor):
    own_ids = {*advisor.get_histories("u12")[0], "5"}
    assert own_ids.isdisjoint(get_ids(advisor.recommend(user="u12", items="5", k=200)))
    ranking = advisor.recommend(user="u12", items="5", k=200, tail=0, allow_repeats=True)
    own_ranks = [rank for rank, item in enumerate(ranking) if item.item_id in own_ids]
    assert len(own_ranks) == len(own_ids) > 2
    assert sum(own_ranks) / len(own_ranks) < len(ranking) / 2
    assert all(ranking[rank].reasons == ["you chose it before"] for rank in own_ranks)
    assert "1" not in get_ids(advisor.recommend("I hated Alien", items="1", k=200, allow_repeats=True))


def test_similar_items_take_list_options(advisor, genres_by_item):
    assert advisor.similar_items(1, 1)[0].title == "Aliens (1986)"
    ranking = advisor.similar_items(1, exclude=[2, "x"], filter={"genre": "action"})
    assert ranking.unknown_ids == ["x"]
    assert {"1", "2"}.isdisjoint(get_ids(ranking))
    assert ranking and all("action" in genres_by_item[item.item_id] and item.reasons for item in ranking)
    with pytest.raises(UnknownItemError, match="'x'"):
        advisor.similar_items("x")


def test_new_user_gets_most_popular_items(awing_advisor):
    ranker = awing_advisor.ranker
    counts = dict(zip(ranker.graph.item_ids, ranker.popularity.counts.tolist(), strict=True))
    for ranking in (awing_advisor.recommend(user="nobody", tail=0), *awing_advisor.recommend_to("nobody", tail=0)):
        assert [counts[item.item_id] for item in ranking] == sorted(counts.values(), reverse=True)[:10]
