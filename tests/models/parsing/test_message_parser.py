"""Parsing of the titles, topics, references, stances and dialogue act of a message."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphstore.mentions.stance import Stance
from graphstore.mentions.titles import TitleMatcher
from graphstore.text.phrases import TokenizedText
from models.parsing.message_parser import MessageParser
from models.parsing.topics import TopicMatcher
from models.parsing.types import Connector, DialogueAct, LinkedEntities, TopicKind

TITLES = ["Alien (1979)", "Aliens (1986)", "The Matrix (1999)", "The Fly (1958)", "The Fly (1986)"]
GENRES = dict(enumerate(["horror", "comedy", "Heavy metal music", "Death metal", "family", "romance"]))
NAMES = dict(enumerate(["Tom Cruise", "Quentin Tarantino", "Walt Disney Pictures"], len(GENRES)))
PARSER = MessageParser(
    TitleMatcher(TITLES, popularity=[9, 5, 9, 1, 4]),
    TopicMatcher(LinkedEntities(GENRES, NAMES, [9] * 9), {}, {}),
)
STANCE_PREFIXES = {Stance.DISLIKED: "--", Stance.SKIPPED: "-", Stance.ALLOWED: "?", Stance.DESCRIBED: "~"}


def format_mentions(text):
    """Parse `text` and list its mentions with stance prefixes: `<...>` is an unknown title, `#(...)` a reference."""
    parsed = PARSER.parse_message(text)
    mentions = [
        (TITLES[title.items[0]] if title.items else f"<{text[title.start : title.end]}>", stance)
        for title, stance in parsed.titles
    ]
    mentions += [(mention.topic.name, stance) for mention, stance in parsed.topics]
    mentions += [(f"#{reference.positions}", stance) for reference, stance in parsed.references]
    return ", ".join(STANCE_PREFIXES.get(stance, "") + name for name, stance in mentions)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("something like the matrix but funnier", "The Matrix (1999), funnier"),
        ("no horror, comedy please", "-horror, comedy"),
        ("no horror, comedies or romance", "-horror, -comedy, -romance"),
        ("nothing with tom cruse", "-Tom Cruise"),
        ("I can't stand horror but I love tarantino", "--horror, Quentin Tarantino"),
        ("horror is not my thing", "--horror"),
        ("I never get tired of comedies", "comedy"),
        ("No I want a comedy", "comedy"),
        ("I don't mind horror", "?horror"),
        ("I don't just want horror", "?horror"),
        ("I do not want to watch only horror", "?horror"),
        ("don't just recommend horror, I want comedy", "?horror, comedy"),
        ("I just don't want horror", "-horror"),
        ("I don't just like Alien", "Alien (1979)"),
        ("I don't just hate horror", "--horror"),
        ("why did you give me horror", "~horror"),
        ("I liked Alien but not Aliens", "Alien (1979), -Aliens (1986)"),
        ("Alien and Aliens were boring", "--Alien (1979), --Aliens (1986)"),
        ("I saw the matrix but didn't like it", "--The Matrix (1999)"),
        ("I haven't seen Alien", "Alien (1979)"),
        ("Alien was so funny", "Alien (1979), ~funny"),
        ("the fly", "The Fly (1986)"),
        ("a disney film from this century", "Disney, from 2000 or later"),
        ("a disney film for my 6 year old, from the 80s", "Disney, for kids, from the 1980s"),
        ("I'm in my 30s and watch with my family", ""),
        ("no zombies", "-zombies"),
        ("something less mainstream", "little known"),
        ("I loved Oppenheimer", "<Oppenheimer>"),
        ("not that one", "-#(0,)"),
        ("none of those", "-#()"),
        ("I hated the last one", "--#(-1,)"),
        ("make it quick", ""),
        ("不要horror", "-horror"),
    ],
)
def test_parse_message_returns_mentions_with_stances(text, expected):
    assert format_mentions(text) == expected


def test_genre_topic_includes_genres_containing_its_name():
    ((mention, _),) = PARSER.parse_message("no metal").topics
    assert {GENRES[node] for node in mention.topic.nodes} == {"Heavy metal music", "Death metal"}


@pytest.mark.parametrize(
    ("text", "expected_act"),
    [
        ("hi!", DialogueAct.GREET),
        ("ok thanks", DialogueAct.THANKS),
        ("what else?", DialogueAct.MORE),
        ("why?", DialogueAct.WHY),
        ("qq", DialogueAct.OTHER),
        ("let's start over", DialogueAct.RESTART),
        ("重新开始", DialogueAct.RESTART),
    ],
)
def test_parse_message_classifies_dialogue_act(text, expected_act):
    assert PARSER.parse_message(text).act == expected_act


@pytest.mark.parametrize(
    ("text", "expected_description", "expected_mentions"),
    [
        ("I like gangster films", "gangster films", ""),
        ("ghost stories", "ghost stories", ""),
        ("zombie movies", "zombie movies", ""),
        ("a man who cannot form new memories", "a man who cannot form new memories", ""),
        ("something cosy for a rainy Sunday", "cosy for a rainy Sunday", ""),
        ("like the matrix but funnier", "funnier", "The Matrix (1999), funnier"),
        ("something to keep my coffee hot on a hike", "to keep my coffee hot on a hike", ""),
        ("a family is haunted in their new house", "a family is haunted in their new house", ""),
        ("a comedy about a wedding, from the 90s", "a wedding", "comedy, from the 1990s"),
        ("ghost stories, but no zombies", "ghost stories", "-zombies"),
        ("a comedy with Tom Cruise", "", "comedy, Tom Cruise"),
        ("thanks, my wife will love it", "", "#(0,)"),
        ("I had a long day at work", "", ""),
        ("had enough of gangster movies", "", "-gangster"),
        ("nothing with zombies or ghosts", "", "-zombies, -ghosts"),
        ("please nothing where the dog dies", "", ""),
        ("something by the director of Alien", "", "Alien (1979), the same director"),
        ("another film with the star of The Matrix", "", "The Matrix (1999), the same cast"),
        ("who is the director of Alien", "", "Alien (1979)"),
        ("", "", ""),
    ],
)
def test_description_has_only_requested_content(text, expected_description, expected_mentions):
    assert PARSER.parse_message(text).description == expected_description
    assert format_mentions(text) == expected_mentions


@pytest.mark.parametrize(
    ("prefix", "description"),
    [
        ("the one where ", "a guy is stuck on the moon alone"),
        ("it's about ", "a family that can't make any noise because of monsters"),
        ("", "twelve jurors argue in one hot room about a murder"),
        ("", "two priests try to drive a demon out of a twelve year old girl"),
        ("do you have anything about ", "bees"),
        ("a film ", "to watch with my grandma"),
        ("something ", "to stop my glasses fogging up"),
        ("something ", "to sharpen knives"),
        ("", "a gift for my dad"),
    ],
)
def test_description_is_complete_and_has_no_mentions(prefix, description):
    title_matcher = TitleMatcher(["Moon (2009)", "Monsters (2010)"], popularity=[90, 90])
    parser = MessageParser(title_matcher, TopicMatcher(LinkedEntities(GENRES, {}, [9] * 9), {}, {}))
    parsed = parser.parse_message(prefix + description)
    assert (parsed.description, parsed.titles, parsed.topics, parsed.references) == (description, [], [], [])


@pytest.mark.parametrize("text", ["for everything", "tunes for cleaning the house"])
def test_message_without_restart_word_is_no_restart(text):
    assert PARSER.parse_message(text).act != DialogueAct.RESTART


def test_rejected_subject_is_not_part_of_description():
    assert PARSER.parse_message("tired of superhero stuff, want something grounded").description == "grounded"


def test_title_inside_plot_is_part_of_description():
    parsed = PARSER.parse_message(text := "a man who meets Alien in a dark forest")
    assert (parsed.titles, parsed.topics, parsed.description) == ([], [], text)


def test_question_about_item_has_no_description():
    parsed = PARSER.parse_message("I haven't seen that one, is it good?")
    assert (parsed.description, parsed.act) == ("", DialogueAct.ASK)


def test_well_known_genre_that_catalogue_lacks_is_topic_without_nodes():
    parsed = PARSER.parse_message("a western please")
    assert [mention.topic[:3] for mention, _ in parsed.topics] == [(TopicKind.GENRE, "western", frozenset())]
    assert not parsed.description


def test_genre_is_description_if_catalogue_has_no_genres():
    parser = MessageParser(TitleMatcher(TITLES), TopicMatcher(LinkedEntities({}, {}, []), {}, {}))
    parsed = parser.parse_message("a western please")
    assert (parsed.topics, parsed.description.split()[-1]) == ([], "western")


def test_nothing_matches_inside_word():
    entities = LinkedEntities({0: "war"}, {1: "Tom Cruise", 2: "Ridley Scott"}, [9] * 3)
    parser = MessageParser(TitleMatcher(TITLES), TopicMatcher(entities, {}, {}))
    assert not parser.parse_message("something with Edward").topics
    _, (mention, _) = parser.parse_message("with Tom Cruise and director Ridley Scott").topics
    assert mention.connector != Connector.ALTERNATIVE


@pytest.mark.parametrize(
    ("text", "expected_positions"),
    [
        ("the fourth one", [(3,)]),
        ("I liked the twentieth one", [(19,)]),
        ("not the 12th", [(11,)]),
        ("number 5", [(4,)]),
        ("tell me about #10", [(9,)]),
        ("I've seen number five", [(4,)]),
        ("I've seen the last two", [(-1, -2)]),
        ("I've seen the first three", [(0, 1, 2)]),
        ("the second to last one", [(-2,)]),
        ("I've seen 2 and 4", [(1,), (3,)]),
        ("I've seen both", [(0, 1)]),
        ("我看过第二个", [(1,)]),
        ("the twelfth looks interesting", [(11,)]),
        ("2 more", []),
        ("3 more please", []),
        ("I watched Alien last night", []),
    ],
)
def test_references_have_positions(text, expected_positions):
    assert [reference.positions for reference, _ in PARSER.parse_message(text).references] == expected_positions


@pytest.mark.parametrize(
    ("text", "expected_bounds"),
    [
        ("something from the eighties", (1980, 1989)),
        ("a comedy from the 10s", (2010, 2019)),
        ("made before 1990", (2, 1989)),
        ("after 1990", (1991, 9999)),
        ("since 1990", (1990, 9999)),
        ("a film from 1994", (1994, 1994)),
        ("between 1990 and 1995", (1990, 1995)),
        ("from the last century", (2, 1999)),
    ],
)
def test_period_has_bounds(text, expected_bounds):
    assert PARSER.parse_message(text).topics[-1][0].topic.bounds == expected_bounds


@pytest.mark.parametrize(
    ("text", "expected_fields"),
    [
        ("actually a thriller instead", {"is_replacement": True}),
        ("set in New York", {"is_refinement": True}),
        ("no, the 1958 one", {"is_correction": True, "version_hint": "1958"}),
        ("the original", {"version_hint": "original"}),
        ("I meant the newer one", {"is_correction": True, "version_hint": "remake"}),
        ("sorry, The Fly (1958)", {"is_correction": True}),
        ("that one too", {"repeats_stance": True}),
        ("I actually liked Alien", {}),
    ],
)
def test_message_flags(text, expected_fields):
    fields = PARSER.parse_message(text)._asdict()
    names = "is_replacement", "is_refinement", "is_correction", "repeats_stance", "version_hint"
    assert {name: fields[name] for name in names if fields[name]} == expected_fields


@pytest.mark.parametrize(
    ("text", "expected_title_count", "expected_reference_count"),
    [("I liked the sixth one", 0, 1), ("skip 2 and 4", 0, 2), ("I liked The Sixth Sense and Seven", 2, 0)],
)
def test_ordinal_is_no_title(text, expected_title_count, expected_reference_count):
    title_matcher = TitleMatcher(["The Sixth Sense (1999)", "Seven (1995)", "2 (2007)"], popularity=[90, 90, 90])
    parsed = MessageParser(title_matcher, TopicMatcher(LinkedEntities({}, {}, []), {}, {})).parse_message(text)
    assert (len(parsed.titles), len(parsed.references)) == (expected_title_count, expected_reference_count)


def test_quantifier_marks_title_as_series():
    assert len(PARSER.parse_message("I've seen all the Alien films").series_titles) == 1
    assert not PARSER.parse_message("I've seen Alien").series_titles


@pytest.mark.parametrize(
    ("text", "expected_connector"),
    [
        ("horror or a comedy", Connector.ALTERNATIVE),
        ("no comedies with Tom Cruise", Connector.QUALIFIER),
        ("with Tom Cruise and Quentin Tarantino", Connector.NONE),
    ],
)
def test_second_topic_has_connector(text, expected_connector):
    _, (mention, _) = PARSER.parse_message(text).topics
    assert mention.connector == expected_connector


@pytest.mark.parametrize(
    ("text", "is_exclusive"),
    [("only horror", True), ("nothing but horror", True), ("horror", False), ("I've only seen horror", False)],
)
def test_topic_exclusivity(text, is_exclusive):
    ((mention, _),) = PARSER.parse_message(text).topics
    assert mention.is_exclusive == is_exclusive


@pytest.mark.parametrize(
    ("text", "expected_kind", "expected_role"),
    [
        ("anything by the same director?", TopicKind.SAME_ROLE, "director"),
        ("more with the same actors", TopicKind.SAME_ROLE, "starring"),
        ("something directed by Tarantino", TopicKind.NAME, "director"),
        ("something with Tom Cruise", TopicKind.NAME, "starring"),
    ],
)
def test_person_topic_has_role(text, expected_kind, expected_role):
    ((mention, _),) = PARSER.parse_message(text).topics
    assert (mention.topic.kind, mention.topic.role) == (expected_kind, expected_role)


TEXT_FRAGMENTS = [
    *TITLES,
    *NAMES.values(),
    "no ",
    "of the ",
    "horror",
    "2",
    " ",
    ": ",
    '"',
    "“",
    "&",
    "İ",
    "功",
    "the last one",
]


@given(st.lists(st.sampled_from(TEXT_FRAGMENTS) | st.text(max_size=3)).map("".join))
def test_mention_spans_are_within_text_bounds_and_disjoint(text):
    parsed = PARSER.parse_message(text)
    spans = sorted(mention[:2] for mention, _ in [*parsed.titles, *parsed.topics, *parsed.references])
    offsets = [0, *(offset for span in spans for offset in span), len(text)]
    assert offsets == sorted(offsets)


@pytest.mark.parametrize(
    ("text", "expected_title"),
    [("i loved hangover", "The Hangover (2009)"), ("i loved the original carrie", "Carrie (1976)")],
)
def test_ambiguous_title_resolves_to_popular_item(text, expected_title):
    popularity = {"The Hangover (2009)": 80, "Hangover (2010)": 23}
    popularity |= {"Carrie (1952)": 0, "Carrie (1976)": 18, "Carrie (2013)": 20}
    (mention,) = TitleMatcher(list(popularity), popularity=list(popularity.values())).find_titles(TokenizedText(text))
    assert list(popularity)[mention.items[0]] == expected_title


@pytest.mark.parametrize(
    ("text", "expected_act", "expected_positions"),
    [
        ("is it scary?", "ASK", (0,)),
        ("is the second to last one scary?", "ASK", (-2,)),
        ("more like the seventh one", "REQUEST", (6,)),
    ],
)
def test_question_and_request_about_a_card_differ(text, expected_act, expected_positions):
    parsed = PARSER.parse_message(text)
    ((reference, _),) = parsed.references
    assert (parsed.act.name, reference.positions) == (expected_act, expected_positions)
