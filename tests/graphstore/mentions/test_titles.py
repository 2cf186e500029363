"""Detection of known and unknown titles with the trained tagger."""

import csv

import pytest

from graphstore.manifest import list_built_in_manifests
from graphstore.mentions.titles import TitleMatcher
from graphstore.text.phrases import TokenizedText

with (list_built_in_manifests()["sample"].parent / "items.csv").open(encoding="utf-8") as file:
    TITLES = [row["title"] for row in csv.DictReader(file)]
TITLES += ["Ghost (1990)", "Zombie (1979)", "Shark (1969)", "War (2007)", "New Memories (2018)", "Enamel Mug 350 ml"]
TITLES += ["Trail Runner Jacket", "Fleet Foxes", "The Remains of the Day", "一代宗师(2013)", "朋友(1974)"]
MATCHER = TitleMatcher(TITLES)


def format_titles(text, other_names=()):
    """Return the best item of each title in `text`, or `<source text>` for an unknown title."""
    other_name_spans = [(text.index(name), text.index(name) + len(name)) for name in other_names]
    return [
        TITLES[title.items[0]] if title.items else f"<{text[title.start : title.end]}>"
        for title in MATCHER.find_titles(TokenizedText(text), other_name_spans)
    ]


@pytest.mark.parametrize("convert_case", [str, str.lower])
@pytest.mark.parametrize(
    ("template", "title"),
    [
        ("I love {}", "Star Wars"),
        ("something like {} but darker", "The Lion in Winter"),
        ("I loved {}", "Alien 5"),
        ("have you seen {}?", "Toy Story 4"),
        ("{} was great", "Ghost in the Shell"),
        ("I loved {}", "Brazil (1985)"),
        ("I loved {}", "Heat (2031)"),
        ('I loved "{}"', "Up in the Air"),
        ("我看过《{}》", "朋友圈"),
    ],
)
def test_unknown_title_is_one_mention_without_items(template, title, convert_case):
    assert format_titles(convert_case(template.format(title))) == [f"<{convert_case(title)}>"]


def test_unknown_title_covers_genre_name_and_lists_contained_item():
    assert format_titles("I love Star Wars", ["Wars"]) == ["<Star Wars>"]
    assert format_titles("i love star wars", ["wars"]) == ["<star wars>"]
    (title,) = MATCHER.find_titles(TokenizedText("I loved Shrek 5"))
    assert (title.items, title.same_title_items) == ((), (TITLES.index("Shrek (2001)"),))


@pytest.mark.parametrize(
    "text",
    [
        "ghost stories",
        "zombie movies",
        "I like gangster films",
        "a man who cannot form new memories",
        "a film about a shark",
        "nothing with aliens",
        "the one where a guy is stuck on the moon alone",
        "a western please",
        "something to keep my coffee hot",
        "I liked the seventh one",
        "我和朋友想看电影",
        "",
    ],
)
def test_description_is_not_title(text):
    assert format_titles(text) == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ghost", ["Ghost (1990)"]),
        ("i loved heat, fargo and speed", ["Heat (1995)", "Fargo (1996)", "Speed (1994)"]),
        ("the silence of the lamps was great", ["The Silence of the Lambs (1991)"]),
        ("Airplane! (1980)", ["Airplane! (1980)"]),
        ("the 1984 dune", ["Dune (1984)"]),
        ("I'm reading the remains of the day", ["The Remains of the Day"]),
        ("bands like fleet foxes", ["Fleet Foxes"]),
        ("I returned the trail runner jacket", ["Trail Runner Jacket"]),
        ("我很喜欢一代宗师", ["一代宗师(2013)"]),
    ],
)
def test_known_title_is_linked(text, expected):
    assert format_titles(text) == expected


def test_previous_item_is_preferred_among_remakes():
    for row in (TITLES.index("Dune (1984)"), TITLES.index("Dune (2021)")):
        assert [title.items for title in MATCHER.find_titles(TokenizedText("I loved Dune"), (), {row})] == [(row,)]
