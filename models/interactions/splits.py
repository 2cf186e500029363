"""Interactions divided into training, validation and test pairs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from graphstore.snapshot import BoolArray, FloatArray, IntArray, Interactions, Ragged

_PAIR_COLUMNS = "user", "item", "to_user", "to_item", "timestamp", "weight"


def varies_within_users(interactions: Interactions, values: IntArray | FloatArray) -> bool:
    """Return whether any user has two different `values`, `[pair_count]`."""
    return bool(np.diff(values)[np.diff(interactions.user) == 0].any())


@dataclass(frozen=True)
class Profiles:
    """A batch of users with their items: the only input that a score may depend on, besides the training data."""

    users: IntArray  # [batch_size]; -1 for an unknown user
    items: Ragged  # one row per user
    # These two are aligned with `items.values`. Only their order within a row matters, and None means equal values.
    timestamps: IntArray | None = None
    weights: FloatArray | None = None

    def __len__(self) -> int:
        return len(self.users)

    @cached_property
    def ages(self) -> FloatArray:
        """Return the number of later items in each item's profile. An item with the same timestamp counts half."""
        return self._rank_descending(self.timestamps)

    @cached_property
    def strengths(self) -> FloatArray:
        """Return the quantile of each item's weight within its profile, less 0.5. It needs no common rating scale."""
        sizes = self.items.lengths[self.items.row_indices].astype(np.float32)
        return 0.5 - (self._rank_descending(self.weights) + 0.5) / sizes

    def _rank_descending(self, values: IntArray | FloatArray | None) -> FloatArray:
        """Return the 0-based rank of `values` within each row, with the mean rank for equal values."""
        rows = self.items.row_indices
        keys = rows * len(rows) - (0 if values is None else np.unique(values, return_inverse=True)[1])
        sorted_keys = np.sort(keys)
        ranks = (sorted_keys.searchsorted(keys) + sorted_keys.searchsorted(keys, "right") - 1) / 2
        return (ranks - self.items.offsets[rows]).astype(np.float32)

    def compute_recency_weights(self, age_scale: float) -> FloatArray:
        """Return a weight per item of `items.values`: 1 for the latest, and a factor e less per `age_scale` items."""
        min_ages = np.full(len(self), np.inf, np.float32)
        np.minimum.at(min_ages, self.items.row_indices, self.ages)
        return np.exp((min_ages[self.items.row_indices] - self.ages) / age_scale)


@dataclass(frozen=True)
class Pairs:
    """User-item pairs, sorted by user and then by item. Each array is `[pair_count]`."""

    users: int  # user count
    items: int  # item count
    user: IntArray
    item: IntArray
    to_user: BoolArray  # whether the pair is in its user's neighbourhood, as sampled at export
    to_item: BoolArray  # whether it is in its item's
    timestamp: IntArray  # Unix time in seconds, or 0
    weight: FloatArray  # the rating or count
    has_order: bool  # whether any user's timestamps differ in the dataset, so that all its splits agree

    @cached_property
    def items_by_user(self) -> Ragged:
        """Return each user's items. The values are aligned with `item`."""
        return Ragged.from_lengths(np.bincount(self.user, minlength=self.users), self.item)

    @cached_property
    def indices_by_user(self) -> Ragged:
        """Return the indices of each user's pairs."""
        return Ragged(self.items_by_user.offsets, np.arange(len(self.item)))

    @property
    def baskets(self) -> Ragged:
        """Return `items_by_user`, under the name that `TrainingData` requires."""
        return self.items_by_user

    @cached_property
    def popularity(self) -> IntArray:
        """Return the number of users of each item, `[item_count]`."""
        return np.bincount(self.item, minlength=self.items)

    @cached_property
    def maskable_users(self) -> IntArray:
        """Return the users with at least two items, so that one can be predicted from another."""
        return np.flatnonzero(self.items_by_user.lengths > 1)

    def get_profiles(self, users: IntArray) -> Profiles:
        """Return the profiles of `users`, made of their items in these pairs."""
        return self.select_profiles(users, self.indices_by_user.take_rows(users))

    def select_profiles(self, users: IntArray, indices: Ragged) -> Profiles:
        """Return profiles that are made of the pairs `indices`, which has one row for each of `users`."""
        items = Ragged(indices.offsets, self.item[indices.values])
        return Profiles(users, items, self.timestamp[indices.values], self.weight[indices.values])

    @cached_property
    def keys(self) -> IntArray:
        """Return an ascending key of each pair."""
        return self.user * self.items + self.item

    def find_pairs(self, users: IntArray, items: IntArray) -> tuple[IntArray, BoolArray]:
        """Return the index of each (user, item), and whether that pair exists. The arguments are broadcast together."""
        keys = users * self.items + items
        indices = self.keys.searchsorted(keys).clip(max=len(self.keys) - 1)
        return indices, self.keys[indices] == keys

    def build_profiles(self, users: IntArray, items: Ragged) -> Profiles:
        """Return profiles of any `items`. One that is no pair of its user counts as the latest and the strongest."""
        indices, is_stored = self.find_pairs(users[items.row_indices], items.values)
        timestamps = np.where(is_stored, self.timestamp[indices], np.iinfo(np.int64).max)
        return Profiles(users, items, timestamps, np.where(is_stored, self.weight[indices], np.float32(np.inf)))


class InteractionSplits:
    """The pairs of each combination of splits."""

    def __init__(self, interactions: Interactions, item_count: int) -> None:
        self.interactions, self.item_count = interactions, item_count
        self._split_by_pair = interactions.split
        self._pairs_by_splits: dict[tuple[int, ...], Pairs] = {}

    def get_pairs(self, *splits: int) -> Pairs:
        """Return the pairs in `splits`. The result is cached, so equal arguments give the same object."""
        if splits not in self._pairs_by_splits:
            source, mask = self.interactions, np.isin(self._split_by_pair, splits)
            self._pairs_by_splits[splits] = Pairs(
                users=len(source.user_ids),
                items=self.item_count,
                has_order=varies_within_users(source, source.timestamp),
                **{name: getattr(source, name)[mask] for name in _PAIR_COLUMNS},
            )
        return self._pairs_by_splits[splits]
