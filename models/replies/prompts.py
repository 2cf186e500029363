"""Build the reply network's inputs and training targets."""

from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from graphstore.snapshot import IntArray, Ragged
from graphstore.snapshot.types import PAD_INDEX, SLOT_INDEX
from models.dialogues.contexts import Contexts
from models.dialogues.corpus import Corpus
from models.hycorec.model import HyCoRec
from models.tensors.device import to_device

MAX_CONTEXT_WORDS = 40
MAX_REPLY_WORDS = 32  # longer training replies are truncated
AGE_BUCKET_COUNT, TURN_BUCKET_COUNT, MENTION_BUCKET_COUNT = 8, 32, 12  # larger values share the last bucket
END_TOKEN = PAD_INDEX  # also the decoder's start token
_CURRENT_PREFERENCE_LENGTH = 4
_CONTEXTS_PER_CHUNK = 2048


def get_repeat_slot(vocabulary_size: int) -> int:
    """Return the word index, one past the vocabulary, of the slot for an item already mentioned in the dialogue."""
    return vocabulary_size


class Prompts(NamedTuple):
    """A batch of inputs to the reply network. Each mask is false for padding."""

    words: Tensor  # [batch_size, MAX_CONTEXT_WORDS], latest first
    origins: Tensor  # same shape: 2 · age + role of each word's message
    turn: Tensor  # [batch_size]
    mentioned_item_count: Tensor  # [batch_size]
    current: Tensor  # P_c: [batch_size, _CURRENT_PREFERENCE_LENGTH, dim]
    current_mask: Tensor
    history: Tensor  # P_h: [batch_size, history_length, dim]
    history_mask: Tensor
    fused: Tensor  # P_rec: [batch_size, dim]

    def take_rows(self, rows: Tensor) -> Self:
        """Return the prompts at the indices `rows`."""
        return type(self)(*(field[rows] for field in self))


@torch.no_grad()
def build_prompts(recommender: HyCoRec, contexts: Contexts) -> Prompts:
    """Return one prompt per context: its latest words, and the preferences that `recommender` encodes for it."""
    chunks = []
    for rows in np.array_split(np.arange(len(contexts)), len(contexts) // _CONTEXTS_PER_CHUNK + 1):
        batch = recommender.select_all(contexts.take_rows(rows))[0]
        preferences, fused = recommender.encode_preferences(batch, recommender.encode_tables())
        current = preferences.pad_current(_CURRENT_PREFERENCE_LENGTH)
        # Append one masked row, because attention needs a non-empty sequence and every aspect may be disabled.
        history = (
            functional.pad(preferences.history, (0, 0, 0, 1)),
            functional.pad(preferences.history_weight > 0, (0, 1)),
        )
        chunks.append((*current, *history, fused))
    words = contexts.words.truncate_rows(MAX_CONTEXT_WORDS)
    arrays = (
        words.what.to_padded(PAD_INDEX, min_width=MAX_CONTEXT_WORDS),
        words.what.to_padded(0, 2 * words.age.clip(max=AGE_BUCKET_COUNT - 1) + words.role, MAX_CONTEXT_WORDS),
        contexts.turn.clip(max=TURN_BUCKET_COUNT - 1),
        contexts.items.what.lengths.clip(max=MENTION_BUCKET_COUNT - 1),
    )
    return Prompts(
        *(to_device(array, recommender.device) for array in arrays), *map(torch.cat, zip(*chunks, strict=True))
    )


def build_target_replies(corpus: Corpus, messages: IntArray, contexts: Contexts) -> Ragged:
    """Return the words of each message followed by `END_TOKEN`, truncated to `MAX_REPLY_WORDS`.

    In a message that mentions no new item, every slot becomes the repeat slot.
    """
    words, items = corpus.dialogues.words.take_rows(messages), corpus.targets.take_rows(messages)
    has_no_new_item = items.filter_values(contexts.is_new(items)).lengths == 0
    values = np.where(
        (words.values == SLOT_INDEX) & has_no_new_item[words.row_indices],
        get_repeat_slot(len(corpus.graph.vocabulary)),
        words.values,
    )
    replies = Ragged.from_lengths(words.lengths + 1, np.insert(values, words.offsets[1:], END_TOKEN))
    return replies.truncate_rows(MAX_REPLY_WORDS)
