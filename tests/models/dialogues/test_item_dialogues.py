"""Interactions become samples of a dialogue model, without revealing a held-out target."""

import numpy as np

from graphstore.snapshot import Snapshot
from graphstore.snapshot.types import TEST, TRAIN, VALID
from models.dialogues.corpus import Corpus
from tests.models.synthetic_shop import make_dialogue, write_dataset


def test_orders_are_learned_except_held_out_mentions(build_snapshot, tmp_path):
    dialogues = [
        make_dialogue("d1", "p1", "p2", user_id="ann", split="train"),
        make_dialogue("d2", "p8", "p9", split="valid"),
        make_dialogue("d3", "p3", "p4", user_id="ann", split="test"),
    ]
    orders = [("ann", item) for item in ("p2", "p4", "p5", "p6")] + [("bob", "p4"), ("bob", "p7")]
    snapshot = Snapshot.load(build_snapshot(write_dataset(tmp_path, dialogues=dialogues, interactions=orders)))
    corpus, item_ids = Corpus(snapshot.graph, snapshot.dialogues, snapshot.interactions), snapshot.graph.item_ids

    def get_item_lists(rows):
        return [sorted(item_ids[item] for item in rows[row]) for row in range(len(rows))]

    assert get_item_lists(corpus.select_baskets(TRAIN, VALID)) == [
        ["p1", "p2"],
        ["p8", "p9"],
        ["p2", "p5", "p6"],
        ["p4", "p7"],
    ]
    assert get_item_lists(corpus.select_baskets(TRAIN, VALID, written_only=True)) == [["p1", "p2"], ["p8", "p9"]]
    assert corpus.select_messages(TRAIN, VALID, TEST).tolist() == [1, 3, 5]
    assert corpus.get_message_keys(corpus.select_samples(TEST)) == [{"dialogue": "d3", "turn": 1}]
    histories = corpus.build_contexts(np.array([1, 3, 5])).histories
    history_items = histories.items.take_rows(histories.of_sample)
    assert get_item_lists(history_items) == [[], [], ["p1", "p2"]]
    assert corpus.dialogues.user_ids == ["ann", "bob"]
