"""The guarantees of `tail` through `Advisor`, on the sample dataset."""

import csv

import numpy as np
import pytest

from graphstore.manifest import list_built_in_manifests

TAILS = (0, 0.25, 0.5, 1, 2.5, 5, 100)


@pytest.fixture(scope="module")
def horror_ids():
    with list_built_in_manifests()["sample"].with_name("items.csv").open(encoding="utf-8") as file:
        return {row["item_id"] for row in csv.DictReader(file) if "horror" in row["genres"].split("|")}


def get_popularity(advisor, items):
    graph = advisor.ranker.graph
    return graph.popularity[[graph.item_ids.index(item.item_id) for item in items]]


def assert_popularity_falls(advisor, lists):
    """Assert that no sorted popularity or level rises over `TAILS`, and that the list moves before and after 1."""
    popularity = np.sort([get_popularity(advisor, items) for items in lists])
    levels = np.sort([[item.popularity_level for item in items] for items in lists])
    assert (np.diff(popularity, axis=0) <= 0).all() and (np.diff(levels, axis=0) <= 0).all()
    assert popularity[0].sum() > popularity[TAILS.index(1)].sum() > popularity[-1].sum()


@pytest.mark.parametrize(
    ("message", "title"),
    [
        ("I loved Die Hard", "Die Hard"),
        ("I loved The Thing, and I like horror", "The Thing"),
        ("I loved Alien, but no horror", "Alien"),
        ("I loved Inception. Now a film by Ridley Scott", "Inception"),
    ],
)
def test_higher_tail_gives_less_popular_list(advisor, message, title):
    lists = [advisor.chat(message, tail=tail).items for tail in TAILS]
    assert_popularity_falls(advisor, lists)
    (profile_popularity,) = get_popularity(advisor, advisor.search(title, 1))
    assert get_popularity(advisor, lists[TAILS.index(1)]).mean() <= profile_popularity


def test_higher_tail_gives_each_user_less_popular_list(advisor):
    user_ids = [f"u{user}" for user in range(1, 6)]
    for lists in zip(*(advisor.recommend_to(user_ids, tail=tail) for tail in TAILS), strict=True):
        assert_popularity_falls(advisor, lists)


def test_horror_fan_gets_horror_at_any_tail(advisor, horror_ids):
    for tail in (1, 2.5, 100):
        items = advisor.recommend("I loved The Shining and Halloween", tail=tail)
        assert sum(item.item_id in horror_ids for item in items) >= 6  # a random list has 2


def test_requested_genre_keeps_its_ranks(advisor, horror_ids):
    lists = [advisor.recommend("I am in the mood for horror", k=20, tail=tail) for tail in (0, 1, 100)]
    first, *others = ([item.item_id in horror_ids for item in items] for items in lists)
    assert all(first[:3]) and all(is_horror == first for is_horror in others)
