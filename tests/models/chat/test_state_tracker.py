"""The dialogue state after conversations about the sample catalogue."""

from dataclasses import replace

import pytest

from graphstore.errors import InputError
from graphstore.snapshot import Ragged
from graphstore.snapshot.types import ASSISTANT
from models.chat.state import Turn
from models.chat.state_tracker import MAX_TOPICS, ConversationParser
from models.explanation.catalogue import Catalogue
from models.explanation.facts import CatalogueFacts

REPLY = Turn("Try “Heat (1995)”: crime. After that, “Fargo (1996)” or “Zodiac (2007)”.", ASSISTANT)
SHOWN_ROWS = list(range(20, 30))


@pytest.fixture(scope="module")
def parser(sample):
    graph = replace(sample.graph, item_id_by_sku={"SKU-1": sample.graph.item_ids[7]})
    catalogue = Catalogue(graph, Ragged.from_lists([]))
    return ConversationParser(CatalogueFacts(graph, graph.popularity), catalogue, uses_message_text=True)


@pytest.fixture(scope="module")
def parse_chat(parser):
    """Return a function that parses user messages, with `REPLY` between each two of them."""

    def parse_messages(*messages):
        turns = [Turn(message) if isinstance(message, str) else message for message in messages]
        return parser.parse_conversation([entry for turn in turns for entry in (turn, REPLY)][:-1])

    return parse_messages


@pytest.fixture(scope="module")
def shown_ids(sample):
    return [sample.graph.item_ids[row] for row in SHOWN_ROWS]


@pytest.fixture(scope="module")
def find_row(sample):
    return sample.graph.titles.index


def list_names(constraints):
    return [[topic.name for topic in constraint.topics] for constraint in constraints]


@pytest.mark.parametrize(
    ("text", "expected_index"),
    [("the first one", 0), ("Why the fourth one?", 3), ("tell me about number 5", 4), ("the last one", 9)],
)
def test_ordinal_indexes_shown_items(parse_chat, shown_ids, text, expected_index):
    turn = Turn(text, shown=shown_ids)
    for state in (parse_chat("I loved Alien", turn), parse_chat(turn)):
        assert state.last_update.focus_item == SHOWN_ROWS[expected_index]
        assert not state.last_update.has_new_preference and not state.skipped_items


def test_ordinal_indexes_reply_without_shown_items(parse_chat, find_row):
    assert parse_chat("a thriller", "the last one").last_update.focus_item == find_row("Zodiac (2007)")
    assert parse_chat("a thriller", "the fourth one").last_update.has_unresolved_reference


def test_sku_names_its_item_and_unknown_id_keeps_its_position(parse_chat):
    shown = ["absent", "SKU-1"]
    assert parse_chat("a thriller", Turn("the second one", shown=shown)).last_update.focus_item == 7
    assert parse_chat("a thriller", Turn("the first one", shown=shown)).last_update.has_unresolved_reference
    assert parse_chat("a thriller", Turn("more", shown=shown)).skipped_items == {7}


@pytest.mark.parametrize(
    ("text", "expected_rows"),
    [
        ("not the first one", SHOWN_ROWS[:1]),
        ("more", SHOWN_ROWS),
        ("none of those", SHOWN_ROWS),
        ("a thriller", SHOWN_ROWS[:3]),
        ("no horror", []),
    ],
)
def test_message_skips_shown_items(parse_chat, shown_ids, text, expected_rows):
    assert parse_chat("a thriller", Turn(text, shown=shown_ids)).skipped_items == set(expected_rows)


def test_first_request_keeps_items_that_were_already_shown(parse_chat, shown_ids):
    assert not parse_chat(Turn("can you recommend something?", shown=shown_ids)).skipped_items


def test_pronoun_is_item_of_reply_while_it_is_shown(parse_chat, shown_ids, find_row, sample):
    heat = find_row("Heat (1995)")
    for shown, expected_row in [([*shown_ids, sample.graph.item_ids[heat]], heat), (shown_ids, SHOWN_ROWS[0])]:
        assert parse_chat("a thriller", Turn("why?", shown=shown)).last_update.focus_item == expected_row


def test_liking_a_listed_item_keeps_the_request(parse_chat, find_row):
    state = parse_chat("only horror", "I liked the second one")
    assert list_names(state.include_constraints) == [["horror"]] and state.liked_items == [find_row("Fargo (1996)")]


@pytest.mark.parametrize("first_message", ["a comedy", "something like The Matrix but funnier", "gangster films"])
def test_replacement_ends_earlier_genre_mood_and_description(parse_chat, first_message):
    state = parse_chat(first_message, "actually a thriller instead")
    assert list_names(state.include_constraints) == [["thriller"]]
    assert not (state.description or state.anchor_items or state.messages[0].text)


def test_replacement_keeps_audience_period_and_exclusions(parse_chat):
    state = parse_chat("something for kids from the 90s, no horror", "actually a comedy instead")
    assert list_names(state.include_constraints) == [["for kids"], ["from the 1990s"], ["comedy"]]
    assert list_names(state.exclude_constraints) == [["horror"]]


@pytest.mark.parametrize(
    ("message", "expected_words"),
    [
        ("more", {"gangster"}),
        ("from the 90s", {"gangster"}),
        ("but funnier", {"gangster", "funnier"}),
        ("ghost stories", {"ghost"}),
        ("a comedy", set()),
        ("I loved Toy Story", set()),
        ("no gangsters", set()),
        ("start over", set()),
    ],
)
def test_description_lasts_until_new_request(parse_chat, message, expected_words):
    words = parse_chat("gangster films", message).description.replace(",", "").split()
    assert {*words} & {"gangster", "funnier", "ghost"} == expected_words


def test_description_is_new_preference(parse_chat):
    assert parse_chat("I loved Alien", "gangster films").last_update.has_new_preference


def test_recommendation_of_other_assistant_ends_description_and_moods_but_not_period(parser):
    turns = [Turn("gangster films"), Turn("but funnier"), Turn("from the 90s"), Turn("Have you seen Heat?", ASSISTANT)]
    state = parser.parse_conversation(turns)
    assert not state.description and list_names(state.include_constraints) == [["from the 1990s"]]


def test_anchor_is_example_that_request_differs_from(parse_chat, find_row):
    matrix = find_row("The Matrix (1999)")
    assert parse_chat("something like The Matrix but funnier", "more").anchor_items == [matrix]
    assert parse_chat("I loved The Matrix", "but funnier").anchor_items == [matrix]
    assert not parse_chat("I loved The Matrix").anchor_items
    assert not parse_chat("something like The Matrix but funnier", "actually I hated The Matrix").anchor_items


@pytest.mark.parametrize(
    ("exclusion", "message", "is_revoked"),
    [
        ("no horror", "horror is fine", True),
        ("no horror", "horror please", True),
        ("no horror", "only horror", True),
        ("nothing scary", "I want horror", True),
        ("no gangsters", "gangster films", True),
        ("no horror", "something scary", False),
    ],
)
def test_request_revokes_only_exclusion_that_it_contradicts(parse_chat, exclusion, message, is_revoked):
    state = parse_chat(exclusion, message)
    assert (len(state.exclude_constraints), len(state.last_update.removed_exclusions)) == (not is_revoked, is_revoked)


def test_revoking_exclusion_is_no_repeated_request(parse_chat, find_row):
    assert not parse_chat("no horror", "horror please").skipped_items
    assert find_row("Heat (1995)") in parse_chat("horror please", "horror please").skipped_items


def test_dropped_or_excluded_mood_leaves_description(parse_chat):
    assert not parse_chat("something scary", "nothing scary").description
    state = parse_chat("gangster films", "darker", "for kids")
    assert list_names(state.last_update.dropped_constraints) == [["darker"]] and "darker" not in state.description


@pytest.mark.parametrize(
    ("text", "expected_count"),
    [("with Tom Hanks and director Steven Spielberg", 2), ("with Tom Hanks or Steven Spielberg", 1)],
)
def test_only_the_word_or_makes_names_alternatives(parse_chat, text, expected_count):
    assert len(parse_chat(text).include_constraints) == expected_count


def test_alternative_genres_form_one_inclusion_that_period_and_name_narrow(parse_chat):
    state = parse_chat("horror or a thriller", "from the 80s", "with Sigourney Weaver")
    assert list_names(state.include_constraints) == [["horror", "thriller"], ["from the 1980s"], ["Sigourney Weaver"]]


def test_same_director_is_that_of_referenced_item(parse_chat, find_row, sample):
    shown = [sample.graph.item_ids[find_row(title)] for title in ("Heat (1995)", "Alien (1979)")]
    state = parse_chat("I loved Zodiac", Turn("something by the same director as the second one", shown=shown))
    assert list_names(state.include_constraints) == [["Ridley Scott"]]


def test_model_reads_no_word_of_unknown_title(parse_chat):
    state = parse_chat("I love Star Wars")
    assert [text for text, _ in state.last_update.unknown_titles] == ["Star Wars"]
    assert not (state.include_constraints or state.description) and state.messages[0].text.split() == ["I", "love"]


def test_too_many_topics_are_refused(parse_chat):
    with pytest.raises(InputError, match=str(MAX_TOPICS)):
        parse_chat("horror, " * (MAX_TOPICS + 1))
