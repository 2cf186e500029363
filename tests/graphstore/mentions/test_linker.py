"""Mention linking, polarity and fuzzy name search."""

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from graphstore.mentions.linker import MentionLinker
from graphstore.text.names import NameIndex
from graphstore.text.tokens import tokenize_message

TITLES = {
    "alien": "Alien (1979)",
    "it": "It (2017)",
    "toy": "Toy Story (1995)",
    "toy2": "Toy Story 2 (1999)",
    "fly58": "The Fly (1958)",
    "fly86": "The Fly (1986)",
    "spider": "Spider-Man (2002)",
    "kungfu": "功夫(2004)",
    "farewell": "霸王别姬(1993)",
    "dots": "...",
    "matrix": "The Matrix (1999)",
    "up": "Up (2009)",
    "her": "Her (2013)",
    "amelie": "Amélie (2001)",
    "t2": "Terminator 2: Judgment Day (1991)",
    "net": "The Net (1995)",
    "mug": "Enamel Mug 350 ml",
    "mi": "Mission: Impossible (1996)",
    "mi2": "Mission: Impossible II (2000)",
    "mi4": "Mission: Impossible - Ghost Protocol (2011)",
    "lost": "Lost (2004)",
    "hardy-film": "Hardy (2001)",
}
ENTITIES = {"hardy": "Tom Hardy (actor)", "comedy": "comedy", "horror": "horror", "chow": "周星驰"}
LINKER = MentionLinker(TITLES, ENTITIES, ["story", "monster", "scare", "the", "喜剧"])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I loved Alien.", ["alien"]),
        ("an alien invasion", []),
        ("alien (1979)", ["alien"]),
        ("toy story 2, then TOY STORY", ["toy2", "toy"]),
        ("It was good", []),
        ("Have you seen It?", ["it"]),
        ('"It" is good', ["it"]),
        ("The Fly", []),
        ("The Fly (1986)", ["fly86"]),
        ("spider man", ["spider"]),
        ("comedies with tom hardy", ["comedy", "hardy"]),
        ("the stories of monsters scared me", ["story", "monster", "scare"]),
        ("他的功夫很好", []),
        ("我看过《功夫》和霸王别姬", ["kungfu", "farewell"]),
        ("周星驰的喜剧", ["chow", "喜剧"]),
        ("", []),
        ("something like matrix but funnier", ["matrix"]),
        ("i loved the matirx and amelie", ["matrix", "amelie"]),
        ("toy story ii", ["toy2"]),
        ("have you seen spidrman?", ["spider"]),
        ("terminator 2 was great", ["t2"]),
        ("the fly 1958", ["fly58"]),
        ("the original fly", ["fly58"]),
        ("I saw it with her and gave up", []),
        ("i loved it", []),
        ("i loved the movie it", ["it"]),
        ("I liked Up and Her", ["up", "her"]),
        ("I saw Alien 5 times in 1999", ["alien"]),
        ("I saw Alien on Netflix", ["alien"]),
        ("I like Tom Hardy", ["hardy"]),
        ("Try Toy Story: https://shop.test/1", ["toy"]),
        ("do you have the enamel mug?", ["mug"]),
        ("something like Mission: Impossible", ["mi"]),
        ("How about the Spider-Man XL?", ["spider"]),
    ],
)
def test_link_mentions_returns_ids_in_text_order(text, expected):
    assert [mention.id for mention in LINKER.link_mentions(text)] == expected


@pytest.mark.parametrize(
    "title",
    [
        "Alien 5",
        "toy story 7",
        "The Fly (2024)",
        "the matrix 2021",
        "The Matrix Resurrections",
        "alien: romulus",
        "Bride of the Alien",
        "Lost in Translation",
        "lost highway",
        "Tenet",
        '"Up in the air"',
    ],
)
def test_unknown_title_is_not_linked_to_similar_item(title):
    assert [mention.id for mention in LINKER.link_mentions(f"I loved {title}") if mention.label == "Item"] == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("the matrix", ["matrix"]),
        ("MATRX", ["matrix"]),
        ("amelie 2001", ["amelie"]),
        ("fly", ["fly86", "fly58"]),
        ("the fly (1958)", ["fly58", "fly86"]),
        ("toy st", ["toy", "toy2"]),
        ("霸王", ["farewell"]),
        ("...", ["dots"]),
        ("zebra", []),
        ("", []),
    ],
)
def test_name_search_tolerates_case_typos_and_partial_names(text, expected):
    name_index = NameIndex([*TITLES.values()], [item_id == "fly86" for item_id in TITLES])
    assert [[*TITLES][match.row] for match in name_index.find_matches(text)] == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I don't really like horror, but I love comedy", [-1, 1]),
        ("No horror. A comedy!", [-1, 1]),
        ("Alien (1979) was so boring", [-1]),
        ("Alien was not bad", [1]),
        ("I have not seen Alien", [1]),
        ("我不喜欢周星驰，喜欢喜剧", [-1, 1]),
    ],
)
def test_rejection_sets_negative_polarity_within_its_clause(text, expected):
    assert [mention.polarity for mention in LINKER.link_mentions(text)] == expected


@pytest.mark.parametrize(
    ("item_id", "text", "expected_bracketed_text"),
    [
        ("it", "With it, see It", "With it, see [It]"),
        ("alien", "Aliens or alien (1979)?", "Aliens or [alien (1979)]?"),
        ("spider", "Spiderman!", "[Spiderman]!"),
        ("kungfu", "看过3遍功夫了", "看过3遍[功夫]了"),
        ("alien", "我看过Alien了", "我看过[Alien]了"),
        ("alien", "Aliens", "Aliens[]"),
        ("dots", "Well...", "Well...[]"),
    ],
)
def test_locate_item_returns_title_span(item_id, text, expected_bracketed_text):
    _, _, start, length, _ = LINKER.locate_item(text, item_id)
    assert f"{text[:start]}[{text[start : start + length]}]{text[start + length :]}" == expected_bracketed_text


def test_name_does_not_match_inside_word():
    titles = {"war": "War (2007)", "edward": "Edward Scissorhands (1990)"}
    linker = MentionLinker(titles, {"genre": "war"}, ["war"])
    assert linker.link_mentions("I loved Edward and the warden") == []
    assert linker.locate_item("Edward", "war").length == 0
    assert [match.row for match in NameIndex([*titles.values()]).find_matches("war")] == [0]


def test_batch_of_messages_is_linked_like_single_messages():
    messages = [("I loved Alien", None), ("hello", None), ("Alien or Up", []), ("", None), ("toy story 2", None)]
    assert list(LINKER.link_messages(messages)) == [LINKER.link_mentions(*message) for message in messages]


def test_item_code_is_linked_unless_it_could_be_prose():
    item_ids = ["TR-2041", "TEE-RED", "b07xj8c8f5", "2041", "t-shirt", "mug", "1080p", "MP3"]
    linker = MentionLinker(dict.fromkeys(item_ids, "A product"), {}, [], dict(zip(item_ids, item_ids, strict=True)))
    text = f"{', '.join(item_ids).swapcase()}. Or TR-2041-X, or TR-2042?"
    assert [mention.id for mention in linker.link_mentions(text)] == item_ids[:3]


def test_item_mentions_argument_replaces_title_search():
    text = "Alien, or Toy Story"
    assert [mention.id for mention in LINKER.link_mentions(text, [LINKER.locate_item(text, "toy")])] == ["toy"]


def test_tokenize_message_replaces_title_with_item_slot():
    assert tokenize_message("I’d see Toy Story!", [(8, 9), (18, 0)]) == ["i'd", "see", "<item>", "!"]


@given(st.lists(st.sampled_from([*TITLES.values(), "monsters", "horror", "İ", " "]) | st.text(max_size=3)).map("".join))
@example("İmonsters")
def test_mention_spans_are_within_text_bounds(text):
    assert all(0 <= start <= start + length <= len(text) for _, _, start, length, _ in LINKER.link_mentions(text))
