"""Matching of topics against a catalogue's facts."""

import pytest

from models.explanation.facts import CatalogueFacts
from models.parsing.types import Topic, TopicKind


@pytest.mark.filterwarnings("error")
def test_name_without_facts_matches_no_item(sample):
    facts = CatalogueFacts(sample.graph, sample.graph.popularity)
    assert not facts.match_items(Topic(TopicKind.NAME, "the same author", frozenset(), role="author")).any()
