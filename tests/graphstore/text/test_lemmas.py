"""Inflected English words match their base forms."""

from types import SimpleNamespace

import numpy as np
import pytest

from graphstore.mentions.linker import MentionLinker
from graphstore.snapshot import Ragged
from graphstore.text.english import lemmatize
from models.chat.constraints import are_covered
from models.explanation.facts import CatalogueFacts
from models.parsing.types import Topic, TopicKind

INFLECTIONS = [("wolves", "wolf"), ("running", "run"), ("children", "child"), ("romcoms", "romcom")]


@pytest.mark.parametrize(("word", "base_form"), INFLECTIONS)
def test_inflected_word_links_to_base_form_concept(word, base_form):
    assert MentionLinker({}, {}, [base_form]).link_mentions(word.title()) == [("Concept", base_form, 0, len(word), 1)]


@pytest.mark.parametrize(("word", "base_form"), INFLECTIONS)
def test_inflected_topic_overlaps_base_form(word, base_form):
    assert are_covered([Topic(TopicKind.WORD, word)], [Topic(TopicKind.WORD, base_form)])
    assert not are_covered([Topic(TopicKind.WORD, word)], [Topic(TopicKind.WORD, "ship")])


def test_exact_concept_is_preferred_to_base_form():
    assert MentionLinker({}, {}, ["box", "boxing"]).extract_keywords("boxing boxes") == ["boxing", "box"]


@pytest.mark.parametrize("word", ["", "80s", "喜剧", "james"])
def test_lemmatize_leaves_numbers_chinese_and_names_unchanged(word):
    assert lemmatize(word) == word


def test_item_word_lookup_includes_plurals_but_not_participles():
    vocabulary = ["wolf", "wolves", "child", "children", "box", "boxes", "boxing"]
    no_edges = np.zeros(0, np.int64)
    graph = SimpleNamespace(
        facts=SimpleNamespace(predicates=[], head=no_edges, tail=no_edges, relation=no_edges),
        items=1,
        nodes=2,
        item_entity=np.array([1]),
        vocabulary=vocabulary,
        item_words=Ragged.from_lists([range(len(vocabulary))]),
    )
    facts = CatalogueFacts(graph, np.ones(1, np.int64))
    assert facts.find_word_forms("wolf") == facts.find_word_forms("wolves") == [0, 1]
    assert facts.find_word_forms("child") == facts.find_word_forms("children") == [2, 3]
    assert facts.find_word_forms("box") == [4, 5]
