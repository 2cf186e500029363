"""Division of training profiles into the items that the network reads and those that it predicts, on the device."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from graphstore.snapshot import FloatArray, IntArray
from models.awing.profile_layer import ProfileWindow
from models.interactions.splits import Pairs
from models.tensors.device import to_device

_TARGET_HORIZON = 20  # items after the cut, over which a target's weight falls by the factor e
# A sample takes up to `_WIDTH_RATIO` times the mean profile size of consecutive items, within `_WIDTH_RANGE`.
_WIDTH_RATIO, _WIDTH_RANGE = 6, (64, 1024)
# The profile layer reads up to `_WINDOW_RATIO` times the mean input count, within `_WINDOW_RANGE`.
_WINDOW_RATIO, _WINDOW_RANGE = 1.5, (16, 32)


class MaskedProfiles(NamedTuple):
    """A batch of profiles. A row lists its targets, then its inputs, then padding, as `[batch_size, width]`."""

    items: Tensor
    is_input: Tensor
    target_weights: Tensor  # 0 except for targets; they sum to 1
    input_counts: Tensor  # [batch_size]
    window: ProfileWindow  # a weighted sample of the inputs
    is_visible: Tensor  # [pair_count]: False for the targets


class ProfileMasker:
    """The profiles of the `users` who have at least two items, on `device`.

    A random `hidden_share` of a profile is masked or, if `in_order`, everything after a random position.
    """

    def __init__(self, pairs: Pairs, hidden_share: float, device: torch.device, *, in_order: bool) -> None:
        self.users, self._hidden_share, self._in_order = pairs.maskable_users, hidden_share, in_order
        lengths = pairs.items_by_user.lengths[self.users]
        width = int(min(lengths.max(), np.clip(_WIDTH_RATIO * lengths.mean(), *_WIDTH_RANGE)))
        window_width = int(min(width - 1, np.clip(_WINDOW_RATIO * (1 - hidden_share) * lengths.mean(), *_WINDOW_RANGE)))
        self._has_long_profiles = lengths.max() > width
        self._columns = torch.arange(width, device=device)
        # [3, user_count]: the first position, the length of a sample, and the count of other first positions.
        ranges = pairs.items_by_user.offsets[self.users], lengths.clip(max=width), (lengths - width).clip(min=0)
        self._ranges = to_device(np.stack(ranges)[..., None], device)
        # Each user's pairs, latest first or shuffled. The padding lets the last user's row have the full width.
        times = pairs.timestamp if in_order else np.random.default_rng(0).permutation(len(pairs.user))
        order = np.lexsort((-times, pairs.user))
        self._pair_by_position = to_device(np.pad(order, (0, width)), device)
        self._item_by_pair = to_device(pairs.item, device)
        if in_order:
            self._tie_starts, self._tie_ends = (
                to_device(np.pad(bounds, (0, width)), device) for bounds in _find_ties(pairs.user, times[order])
            )
        self._target_weights = to_device(_build_target_weight_table(width, in_order=in_order), device)
        self._window_columns, self._window_log_weights = (
            to_device(table, device) for table in _build_window_tables(width, window_width, in_order=in_order)
        )

    def mask_profiles(self, rows: Tensor) -> MaskedProfiles:
        """Mask at least one item of each of `users[rows]`, and never all. The shapes depend only on `len(rows)`."""
        columns, device = self._columns, rows.device
        starts, lengths, spare_counts = self._ranges.index_select(1, rows)  # each [batch_size, 1]
        if self._has_long_profiles:
            starts = starts + torch.randint_like(starts, 2**62) % (spare_counts + 1)
        sort_keys = torch.rand(len(rows), len(columns), device=device)
        shares: Tensor | float = self._hidden_share
        if self._in_order:  # only items with equal timestamps are shuffled
            tie_starts = (self._tie_starts[starts + columns] - starts).clamp_(min=0)
            sort_keys, shares = sort_keys.add_(tie_starts), torch.rand(len(rows), 1, device=device) * (2 * shares)
        is_item = columns < lengths
        pairs = self._pair_by_position[sort_keys.where(is_item, math.inf).argsort(1) + starts]
        items = self._item_by_pair[pairs]
        target_counts = (lengths * shares).round_().long().clamp_(min=1).minimum(lengths - 1)
        input_counts = (lengths - target_counts).view(-1)
        target_weights = self._target_weights[target_counts.view(-1)]
        window_columns, ages = self._window_columns[input_counts].add_(target_counts), None
        if self._in_order:  # as in `Profiles.ages`, up to a constant per row
            tie_ends = (self._tie_ends[starts + window_columns] - starts).minimum(lengths)
            ages = (tie_starts.gather(1, window_columns).maximum(target_counts) + tie_ends) / 2
        log_weights = self._window_log_weights[input_counts]
        window = ProfileWindow(items.gather(1, window_columns), log_weights, log_weights, ages)
        is_input, pair_count = is_item & (columns >= target_counts), len(self._item_by_pair)
        # Cells that are no targets write to an extra element.
        is_visible = is_input.new_ones(pair_count + 1)
        is_visible.index_fill_(0, pairs.where(columns < target_counts, pair_count).view(-1), value=False)
        target_weights = target_weights / target_weights.sum()
        return MaskedProfiles(items, is_input, target_weights, input_counts, window, is_visible[:-1])


def _find_ties(users: IntArray, times: IntArray) -> tuple[IntArray, IntArray]:
    """Return, for each position, the start and the end of the run that has its user and its time."""
    bounds = np.flatnonzero(np.concatenate([[True], (np.diff(users) != 0) | (np.diff(times) != 0), [True]]))
    return bounds[:-1].repeat(np.diff(bounds)), bounds[1:].repeat(np.diff(bounds))


def _build_target_weight_table(width: int, *, in_order: bool) -> FloatArray:
    """Return the weights of a row's columns by its target count, `[width, width]`."""
    distances = np.arange(width)[:, None] - 1 - np.arange(width)
    weights = np.exp(-distances.clip(min=0) / _TARGET_HORIZON * in_order) * (distances >= 0)
    # The exponent lies between 0, which weights all pairs equally, and -1, which weights all users equally.
    row_weights = weights * weights.sum(1, keepdims=True).clip(min=1) ** -0.5
    return np.asarray(row_weights, np.float32)


def _build_window_tables(width: int, window_width: int, *, in_order: bool) -> tuple[IntArray, FloatArray]:
    """Return, by input count, the inputs that a window holds and their log weights, each `[width, window_width]`.

    Inputs that exceed the window are divided into ranges, and the first of each range stands for all of it. If
    `in_order`, the ranges of the latest items are the shortest.
    """
    counts, steps = np.arange(width)[:, None], np.arange(window_width + 1)
    extra_counts = (counts - window_width).clip(min=0) * (steps / window_width) ** (2 if in_order else 1)
    bounds = np.minimum(steps, counts) + extra_counts.astype(np.int64)
    sizes = np.diff(bounds)
    return bounds[:, :-1] * (sizes > 0), np.log(sizes, out=np.full(sizes.shape, -np.inf, np.float32), where=sizes > 0)
