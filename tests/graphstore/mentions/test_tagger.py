"""The tagger's tokens, and its training on templates."""

import random

import numpy as np
import pytest

from graphstore.mentions.tagger import Tagger, split_tokens
from tools.language.templates import escape_text, generate_message
from tools.language.training import Example, Label, label_tokens, train_tagger

GRAMMAR = {
    "message": ["(well, |)[yes I (love|want) [thing {thing}]]", "[no (no|not) [thing {thing}]]( please|)"],
    "thing": ["cats", "old maps", "tea", escape_text("dogs (small)")],
}


def test_placeholder_is_one_token_and_apostrophes_are_ignored():
    tokens = split_tokens("I don’t like Toy Story, 1995", {(13, 22): "<title>"})
    assert tokens.keys == ["i", "dont", "like", "<title>", ",", "0000"]
    assert tokens.find_index_range((9, 14)) == (2, 4)
    assert tokens.find_index_range((12, 13)) == (3, 3)


@pytest.fixture(scope="module")
def tagger(tmp_path_factory):
    examples, generator = [], random.Random(0)
    for _ in range(640):
        text, ((thing_span, _), (_, stance)) = generate_message(GRAMMAR, "message", generator)
        tokens = split_tokens(text)
        token_labels = label_tokens(tokens, "role", {thing_span: "thing"}, "other")
        examples.append(Example(tokens, [Label("stance", None, stance), *token_labels]))
    path = tmp_path_factory.mktemp("tagger") / "weights.safetensors"
    train_tagger(examples, {"stance": ["no", "yes"], "role": ["other", "thing"]}, path, dim=16, learning_rate=0.02)
    return Tagger(path)


def test_trained_tagger_labels_messages_and_spans(tagger):
    liked, rejected, empty = tagger.tag_messages([*map(split_tokens, ["I want old maps", "no tea please", ""])])
    assert [message.classify_span("stance") for message in (liked, rejected)] == ["yes", "no"]
    assert list(liked.find_labelled_spans("role")) == [((7, 15), "thing")]
    probabilities = liked.compute_token_probabilities("role", "thing")
    assert [probability > 0.5 for probability in probabilities] == [False, False, True, True]
    assert (empty.classify_span("stance"), empty.compute_token_probabilities("role", "thing")) == ("no", [])


def test_result_does_not_depend_on_batch(tagger):
    messages = [*map(split_tokens, ["no cats", "I love tea", "not dogs"])]
    (alone,), (_, in_batch, _) = tagger.tag_messages(messages[1:2]), tagger.tag_messages(messages)
    np.testing.assert_allclose(alone.logits_by_head["role"], in_batch.logits_by_head["role"], atol=1e-4)
