"""Selection of each sample's best items, in an order that no other item or sample affects."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from graphstore.snapshot import FloatArray, IntArray
from models.tensors.device import to_device
from models.tensors.top_k import find_top_columns


class RankedItems(NamedTuple):
    """Items and their scores, both `[sample_count, width]`, best first. An entry with the score -inf is padding."""

    items: IntArray
    scores: FloatArray


def find_top_items(scores: Tensor, k: int, popularity: IntArray | None = None) -> RankedItems:
    """Return the top `min(k, item_count)` of `scores`, `[sample_count, item_count]`.

    Ties are ordered by ascending `popularity`, `[item_count]`, if it is given, and then by item. The order of `topk`
    would change whenever another item is excluded.
    """
    item_count = scores.shape[1]

    def get_tie_keys(items: IntArray) -> IntArray:
        return items if popularity is None else popularity[items] * item_count + items

    columns = find_top_columns(scores, k + 1)
    items, values = columns.cpu().numpy(), scores.gather(1, columns).cpu().numpy()
    values[~np.isfinite(values)] = -np.inf
    order = np.arange(len(items))[:, None], np.lexsort((get_tie_keys(items), -values))
    items, values = items[order], values[order]
    # If the item after the top k ties with the last of them, so may items that were not selected.
    boundaries = values[:, k : k + 1]
    rows, _ = np.nonzero((boundaries == values[:, k - 1 : k]) & (boundaries > -np.inf))
    if len(rows):
        is_tied = scores[to_device(rows, scores.device)] == to_device(boundaries[rows], scores.device)
        keys = to_device(get_tie_keys(np.arange(item_count)), scores.device).where(
            is_tied, torch.iinfo(torch.int64).max
        )
        tied_items = keys.topk(k, largest=False).indices.cpu().numpy()
        tied_ranks = np.arange(k) - (values[rows] > boundaries[rows]).sum(1, keepdims=True)
        items[rows, :k] = np.where(tied_ranks < 0, items[rows, :k], np.take_along_axis(tied_items, tied_ranks, 1))
    return RankedItems(items[:, :k], values[:, :k])
