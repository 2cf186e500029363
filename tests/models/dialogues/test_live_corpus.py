"""The histories of live conversations."""

from dataclasses import replace

import numpy as np

from graphstore.snapshot import Ragged
from graphstore.snapshot.types import ASSISTANT, USER
from models.dialogues.corpus import MAX_HISTORY_DIALOGUES
from models.dialogues.live_corpus import Conversation, ConversationEncoder, Message


def list_history(histories, sample):
    suggested = Ragged(histories.hyperedges.offsets, histories.suggested)
    rows = histories.dialogues[histories.of_sample[sample]]
    return [(histories.hyperedges[row].tolist(), suggested[row].tolist()) for row in rows]


def describe_dialogue(dialogues, index):
    first_roles = {}
    for message in range(*dialogues.starts[index : index + 2]):
        for node in dialogues.mentions[message]:
            first_roles.setdefault(node, dialogues.role[message])
    items = dialogues.hyperedge[index].tolist()
    return items, [int(first_roles[item] == ASSISTANT) for item in items]


def test_history_is_the_extra_items_then_the_users_latest_dialogues(sample):
    users = np.r_[1, 1, -1, np.zeros(len(sample.dialogues.ids) - 3, np.int64)]
    dialogues = replace(sample.dialogues, user_ids=["many", "two", "none"], user=users)
    assert (users == 0).sum() > MAX_HISTORY_DIALOGUES
    messages = [Message("", USER, [(5, 0, 0)])]
    conversations = [Conversation(messages, user, history) for user in (1, -1, 0, 2, 1) for history in ([], [7, 3])]
    encoder = ConversationEncoder(sample.graph, dialogues)
    contexts = encoder.build_contexts(conversations, use_history=True)
    for row, (_, user, history) in enumerate(conversations):
        expected = [(history, [0, 0])] if history else []
        expected += [
            describe_dialogue(dialogues, index) for index in np.flatnonzero((users == user) & (users >= 0))[::-1]
        ]
        assert list_history(contexts.histories, row) == expected[:MAX_HISTORY_DIALOGUES]
        assert (contexts.items.what[row].tolist(), contexts.turn[row]) == ([5], 1)
    assert not len(encoder.build_contexts(conversations, use_history=False).histories.items.values)
