"""A constructor of `Pairs` from users' sequences."""

import numpy as np

from models.interactions.splits import Pairs


def make_pairs(sequences, item_count):
    """Return the pairs of one sequence of items per user. An item's timestamp and weight are its position plus 1."""
    rows = sorted((user, item, time) for user, items in enumerate(sequences) for time, item in enumerate(items, 1))
    user, item, timestamp = np.array(rows).T
    is_sampled, weight = np.ones(len(user), bool), timestamp.astype(np.float32)
    return Pairs(len(sequences), item_count, user, item, is_sampled, is_sampled, timestamp, weight, has_order=True)
