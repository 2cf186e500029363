"""Retrieve a shortlist from a large catalogue, so that the blend's cost per profile is independent of its size."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from graphstore.snapshot import FloatArray, Ragged
from models.tensors.columns import Shortlist
from models.tensors.device import to_device, to_tensor_index
from models.tensors.top_k import find_top_columns

EXCLUDED_SCORE = -1e4
_MAX_FULLY_SCORED_ITEMS = 8192
_SHORTLIST_LENGTH = 400
_COLD_ITEM_COUNT = 32  # of the shortlist
_RELATED_ITEM_BONUS = 10.0  # in logits, for the largest table entry of a profile


class RelatedItems(NamedTuple):
    """A table of each item's related items, and the weights of a batch's profile items."""

    neighbours: Tensor  # [item_count, width]
    weights: Tensor  # [item_count, width]
    profile_weights: FloatArray


def needs_shortlist(item_count: int) -> bool:
    """Return whether a catalogue of `item_count` items is too large to compute every signal for every item."""
    return item_count > _MAX_FULLY_SCORED_ITEMS


def retrieve_shortlist(
    logits: Tensor, profiles: Ragged, sources: Sequence[RelatedItems], is_cold: Tensor | None
) -> Shortlist:
    """Return each profile's best new items by `logits` plus a bonus from `sources`, and its best cold items.

    `logits`, `[sample_count, item_count]`, gets `EXCLUDED_SCORE` for the profile's items. `is_cold` is `[item_count]`.
    """
    rows, items = to_tensor_index(profiles, logits.device)
    logits.index_put_((rows, items), logits.new_tensor(EXCLUDED_SCORE))
    row_offsets = torch.arange(len(logits), device=logits.device)[:, None] * logits.shape[1]
    cell_parts, bonus_parts = [], []
    for neighbours, weights, profile_weights in sources:
        values = weights.index_select(0, items).clamp_(min=0).mul_(to_device(profile_weights, logits.device)[:, None])
        maxima = values.new_full((len(logits),), 1e-9).scatter_reduce_(0, rows, values.amax(1), "amax")
        bonus_parts.append(values.mul_(_RELATED_ITEM_BONUS / maxima[rows, None]))
        cell_parts.append(neighbours.index_select(0, items) + row_offsets[rows])
    if is_cold is not None and len(cold_items := is_cold.nonzero()[:, 0]):
        best_cold = find_top_columns(logits.gather(1, cold_items.expand(len(logits), -1)), _COLD_ITEM_COUNT)
        cell_parts.append(cold_items[best_cold] + row_offsets)
        bonus_parts.append(logits.new_full(best_cold.shape, -EXCLUDED_SCORE / 2))
    cells, bonuses = (torch.cat([part.view(-1) for part in parts]) for parts in (cell_parts, bonus_parts))
    # The bonus is added in place and then removed, because a copy of `logits` would cost more than all these entries.
    flat_logits = logits.view(-1)
    original_logits = flat_logits.index_select(0, cells)
    flat_logits.scatter_add_(0, cells, bonuses)
    shortlist = find_top_columns(logits, _SHORTLIST_LENGTH)
    thresholds = logits.gather(1, shortlist).amin(1, keepdim=True)
    flat_logits.scatter_(0, cells, original_logits)
    return Shortlist(shortlist, logits.shape[1], thresholds)
