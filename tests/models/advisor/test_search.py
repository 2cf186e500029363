"""Ranking by a description and by `like X but Y`, without a text encoder."""

import pytest

from graphstore.snapshot.types import ASSISTANT
from models.advisor import Turn


def list_titles(advisor, message, **options):
    return [item.title.rpartition(" (")[0] for item in advisor.recommend(message, **options)]


@pytest.mark.parametrize(
    ("message", "expected_titles"),
    [
        ("I like gangster films", {"The Departed", "John Wick"}),
        ("ghost stories", {"The Conjuring", "The Sixth Sense", "Ghostbusters"}),
        ("zombie movies", {"Shaun of the Dead"}),  # no other text has the word
        ("a film about a boy who is visited by ghosts", {"The Sixth Sense"}),
    ],
)
@pytest.mark.parametrize("tail", [0, 3])
def test_items_with_the_described_words_rank_first(advisor, message, expected_titles, tail):
    assert set(list_titles(advisor, message, k=len(expected_titles), tail=tail)) == expected_titles


def test_only_matching_items_cite_the_description(advisor):
    match, other = advisor.recommend("zombie movies", k=2, tail=0)
    assert "zombies" in match.reasons[0]
    assert "description" not in [path.aspect for path in other.paths]


def test_rejected_rare_word_excludes_its_item(advisor):
    assert "Shaun of the Dead" not in list_titles(advisor, "no zombies please", k=200)


def test_exclusion_outranks_description(advisor):
    assert list_titles(advisor, "ghost stories, but no horror", k=1) == ["Ghostbusters"]


def test_description_without_a_match_is_reported(advisor):
    assert 'anything that fits "submarines"' in advisor.chat("a film about submarines").reply


def test_modified_example_keeps_its_genres(advisor):
    titles = list_titles(advisor, "something like the matrix but funnier", k=2, tail=0)
    assert set(titles) == {"Back to the Future", "Hot Fuzz"}  # the comedies with science fiction or action


def test_request_decides_the_order_unless_another_assistant_leads(hycorec_advisor, genres_by_item):
    def list_matches(messages):
        return ["war" in genres_by_item[item.item_id] for item in hycorec_advisor.recommend(messages, k=200, tail=0)]

    request = "I loved Toy Story and Shrek. Any war films?"
    direct_matches, led_matches = list_matches([request]), list_matches([Turn("Hello there", ASSISTANT), request])
    assert direct_matches == sorted(direct_matches, reverse=True) != led_matches
