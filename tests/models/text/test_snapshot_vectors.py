"""The passages and vectors of a snapshot's items, reviews and messages, and their rows in contexts."""

from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest

from graphstore.snapshot import Ragged, Snapshot
from graphstore.snapshot.types import ASSISTANT, TRAIN, USER
from models.dialogues.corpus import Corpus
from models.dialogues.item_dialogues import concatenate_dialogues, make_item_dialogues
from models.dialogues.live_corpus import Conversation, ConversationEncoder, Message
from models.text.batch_cache import BatchCache
from models.text.passages import format_message
from models.text.snapshot_vectors import add_item_vectors, add_message_vectors
from tests.models.synthetic_shop import generate_dialogues
from tests.tailgraph.cli.maintenance.cli_helpers import unpack_fixture


@pytest.fixture(scope="module")
def snapshot(encoder, shop_directory, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TAILGRAPH_HOME", str(tmp_path_factory.mktemp("home")))
        return add_message_vectors(add_item_vectors(Snapshot.load(shop_directory), encoder), encoder)


def approximate_vector(encoder, *passages):
    total = encoder.encode_passages(passages, 64).astype(float).sum(0)
    return pytest.approx(total / np.linalg.norm(total), abs=5e-4)


def test_message_passage_has_no_year_suffix_or_surrogate():
    assert (
        format_message(" I liked  Alien (1979), not\n1917 (the film) \ud83d") == "I liked Alien, not 1917 (the film) ?"
    )


def test_item_vectors_encode_title_genres_description_and_first_reviews(snapshot, encoder):
    graph = snapshot.graph
    tent, kettle, untitled = map(graph.item_ids.index, ["p0", "p1", "p2"])
    assert graph.item_vectors[tent] == approximate_vector(encoder, "Tent (2020). camping, outdoor. Sleeps two.")
    assert graph.item_vectors[kettle] == approximate_vector(encoder, "Kettle")
    assert np.flatnonzero(~graph.item_vectors.any(1)).tolist() == [untitled]
    reviews = [f"It stayed dry for {count} nights." for count in range(4)]
    assert graph.review_vectors[tent] == approximate_vector(encoder, *reviews)
    assert graph.review_vectors[kettle] == approximate_vector(encoder, "It boils fast.")
    assert np.flatnonzero(graph.review_vectors.any(1)).tolist() == [tent, kettle]


def test_format_1_snapshot_has_title_vectors(encoder, tmp_path, caplog):
    unpack_fixture("snapshot-and-runs-1", tmp_path)
    graph = add_item_vectors(Snapshot.load(next(tmp_path.rglob("snapshot.json")).parent), encoder).graph
    assert graph.item_vectors[0] == approximate_vector(encoder, graph.titles[0])
    assert (graph.review_vectors.shape, graph.review_vectors.any()) == (graph.item_vectors.shape, False)
    assert "only its items' titles are encoded" in caplog.text


def test_context_has_earlier_messages_with_text(snapshot, encoder):
    items = Ragged.from_lists([[0], [1]])
    textless = make_item_dialogues(["textless"], ["ann"], np.array([TRAIN]), np.array([2]), items)
    dialogues = concatenate_dialogues(textless, snapshot.dialogues)
    first_message = dialogues.starts[dialogues.ids.index("d0")]
    contexts = Corpus(snapshot.graph, dialogues).build_contexts(np.array([1, first_message, first_message + 1]))
    assert contexts.messages.what.lengths.tolist() == [0, 0, 1]
    last = contexts.take_rows(np.array([2]))
    assert last.message_vectors is dialogues.message_vectors
    text = generate_dialogues(1)[0]["messages"][0]["text"]
    assert last.message_vectors[last.messages.what.values[0]] == approximate_vector(encoder, text)


def test_live_context_has_latest_messages_and_encodes_each_once(snapshot, encoder, monkeypatch):
    dialogues = replace(snapshot.dialogues, user_ids=["ann"], user=np.zeros_like(snapshot.dialogues.user))
    conversation_encoder = ConversationEncoder(snapshot.graph, dialogues, encoder)
    messages = [Message(f"turn {turn} (1999)", turn % 2) for turn in range(14)]
    conversations = [Conversation(history=[3]), Conversation([*messages, Message("", USER, [(4, 0, 0)])], 0, [3])]
    encode_new_messages = Mock(wraps=encoder._encode_new_messages)
    monkeypatch.setattr(encoder, "_message_cache", BatchCache(encode_new_messages, 100))
    contexts = conversation_encoder.build_contexts(conversations, use_history=True)
    assert contexts.messages.what.lengths.tolist() == [0, 12]
    assert contexts.messages.age.tolist() == list(range(1, 13))
    assert contexts.messages.role.tolist() == [ASSISTANT, USER] * 6
    assert contexts.message_vectors[contexts.messages.what[1][0]] == approximate_vector(encoder, "turn 13")
    conversation_encoder.build_contexts([Conversation([*messages, Message("one more", USER)])], use_history=True)
    assert [len(call.args[0]) for call in encode_new_messages.call_args_list] == [12, 1]
