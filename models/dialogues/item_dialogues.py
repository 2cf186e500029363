"""Dialogues without text, which present interactions and simulated choices to a dialogue model."""

import zlib
from dataclasses import replace

import numpy as np
import pandas as pd

from graphstore.snapshot import Dialogues, IntArray, Interactions, Ragged
from graphstore.snapshot.types import ASSISTANT, TRAIN, USER, VALID

_MAX_MESSAGES = 4  # per user; a longer profile has several items per message
_USERS_PER_VALIDATION_USER = 5


def make_item_dialogues(
    ids: list[str], user_ids: list[str], split: IntArray, message_counts: IntArray, items: Ragged
) -> Dialogues:
    """Return dialogues of `message_counts` messages each, in which the user and the assistant alternate.

    `items` has one row per message. The other arguments have one value per dialogue.
    """
    messages = Ragged.from_lengths(message_counts, np.arange(len(items)))
    user, distinct_user_ids = pd.factorize(np.array(user_ids, object))
    return Dialogues(
        ids=ids,
        user_ids=distinct_user_ids.tolist(),
        user=user.astype(np.int64),
        split=split,
        hyperedge=messages.expand_values(items),
        starts=messages.offsets,
        role=np.where(messages.positions % 2, ASSISTANT, USER),
        words=items.truncate_rows(0),
        mentions=items,
        polarity=np.ones_like(items.values),
    )


def concatenate_dialogues(*parts: Dialogues) -> Dialogues:
    """Return the dialogues of `parts` in order. Users with equal ids are merged."""
    user_ids = pd.Index(sorted({user_id for part in parts for user_id in part.user_ids}), dtype=object)
    text_dim = max(part.message_vectors.shape[1] for part in parts)
    vectors = [
        part.message_vectors if part.message_vectors.size else np.zeros((len(part.role), text_dim), np.float16)
        for part in parts
    ]
    return Dialogues(
        ids=[dialogue_id for part in parts for dialogue_id in part.ids],
        user_ids=user_ids.tolist(),
        user=np.concatenate(
            [np.append(user_ids.get_indexer(pd.Index(part.user_ids)), -1)[part.user] for part in parts]
        ),
        split=np.concatenate([part.split for part in parts]),
        hyperedge=Ragged.concatenate([part.hyperedge for part in parts]),
        starts=np.append(0, np.concatenate([np.diff(part.starts) for part in parts]).cumsum()),
        role=np.concatenate([part.role for part in parts]),
        words=Ragged.concatenate([part.words for part in parts]),
        mentions=Ragged.concatenate([part.mentions for part in parts]),
        polarity=np.concatenate([part.polarity for part in parts]),
        message_vectors=np.concatenate(vectors),
    )


def add_interactions(dialogues: Dialogues, interactions: Interactions, item_count: int) -> Dialogues:
    """Return `dialogues`, followed by one dialogue of each user's items in `interactions`, oldest first.

    A fixed fifth of these are validation dialogues. Their users are added to `user_ids`, but they enter no history: a
    model has learned a user's own items, so they would distort the weight that the blend fits for the history.

    An order often follows a recommendation. So that no target is revealed, a user's dialogue omits the items that the
    user's validation and test dialogues mention.
    """
    user_ids, mentions = interactions.user_ids, dialogues.mentions
    is_held_out = dialogues.split[dialogues.dialogue_by_message[mentions.row_indices]] != TRAIN
    mentions = mentions.filter_values(is_held_out & (mentions.values < item_count))
    user_by_dialogue = np.append(pd.Index(user_ids).get_indexer(pd.Index(dialogues.user_ids)), -1)[dialogues.user]
    mention_users = user_by_dialogue[dialogues.dialogue_by_message[mentions.row_indices]]  # -1 without interactions
    is_omitted = np.isin(
        interactions.user * item_count + interactions.item, mention_users * item_count + mentions.values
    )
    pairs = np.random.default_rng(0).permutation(np.flatnonzero(~is_omitted))
    pairs = pairs[np.argsort(interactions.timestamp[pairs], kind="stable")]
    profiles = Ragged.from_pairs(interactions.user[pairs], interactions.item[pairs], len(user_ids))

    message_counts, rows = profiles.lengths.clip(max=_MAX_MESSAGES), profiles.row_indices
    first_messages = message_counts.cumsum() - message_counts
    messages = first_messages[rows] + profiles.positions * message_counts[rows] // profiles.lengths[rows]
    items = Ragged.from_pairs(messages, profiles.values, int(message_counts.sum()))
    user_hashes = np.array([zlib.crc32(user_id.encode()) for user_id in user_ids])
    split = np.where(user_hashes % _USERS_PER_VALIDATION_USER, TRAIN, VALID)
    ids = [f"interactions:{user_id}" for user_id in user_ids]
    samples = make_item_dialogues(ids, user_ids, split, message_counts, items)
    return concatenate_dialogues(dialogues, replace(samples, user=np.full(len(ids), -1)))
