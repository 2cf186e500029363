"""Token and word spans, and text normalization."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from graphstore.mentions.linker import MentionLinker
from graphstore.text.names import split_normalized_words
from graphstore.text.tokens import (
    find_token_spans,
    find_word_spans,
    lowercase_text,
    normalize_to_bytes,
    split_words,
    tokenize_text,
)

TEXTS = st.lists(st.sampled_from([*"aZ1'’$&_İ \u0301", "喜剧"]) | st.text(max_size=2)).map("".join)


@pytest.mark.parametrize(
    ("text", "expected_tokens", "expected_name_words"),
    [
        ("Ocean’s Eleven!", ["ocean's", "eleven", "!"], ["oceans", "11"]),
        ("Ke$ha & co_op", ["ke$ha", "&", "co", "_", "op"], ["kesha", "and", "co", "op"]),
        ("Ame\u0301lie, İstanbul", ["ame\u0301lie", ",", "istanbul"], ["amelie", "istanbul"]),
        ("3部喜剧电影。", ["3", "部", "喜剧电影", "。"], ["3", "部", "喜", "剧", "电", "影"]),
    ],
)
def test_vocabulary_and_names_share_word_boundaries(text, expected_tokens, expected_name_words):
    assert tokenize_text(text) == expected_tokens
    assert split_normalized_words(text) == expected_name_words


@given(TEXTS)
def test_spans_delimit_tokens_and_words(text):
    lowercased_text = lowercase_text(text)
    assert [lowercased_text[start:end] for start, end in find_token_spans(text)] == tokenize_text(text)
    assert [text[start:end] for start, end in find_word_spans(text)] == split_words(text)


def test_ascii_punctuation_removal_keeps_words():
    text = "Ke$ha's co_op, (it's) SCI-FI"
    assert split_words(normalize_to_bytes(text).decode()) == split_words(text.lower())


def test_keyword_position_is_not_inside_earlier_word():
    assert MentionLinker({}, {}, ["story"]).link_mentions("history or story") == [("Concept", "story", 11, 5, 1)]


def test_entity_is_linked_before_possessive():
    linker = MentionLinker({}, {"hardy": "Tom Hardy"}, [])
    assert linker.link_mentions("Tom Hardy’s best") == [("Entity", "hardy", 0, 9, 1)]
