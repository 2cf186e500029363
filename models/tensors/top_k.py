"""An exact top-k selection for wide matrices, which passes only a few blocks of columns to `topk`."""

import math

import torch
from torch import Tensor

_MIN_BLOCK_SIZE = 4  # columns; smaller blocks save no time


def find_top_columns(values: Tensor, k: int) -> Tensor:
    """Return the columns `[row_count, min(k, column_count)]` of each row's largest `values`, in any order.

    The top k lie in the k blocks with the largest maxima, and `amax` is several times faster than `topk`.
    """
    row_count, column_count = values.shape
    block_size = math.isqrt(column_count // k)
    if block_size < _MIN_BLOCK_SIZE:
        return values.topk(min(k, column_count), sorted=False).indices
    block_count = column_count // block_size
    blocked_count = block_count * block_size
    # A block holds every `block_count`-th column.
    block_maxima = values[:, :blocked_count].unflatten(1, (block_size, block_count)).amax(1)
    top_blocks = block_maxima.topk(k, sorted=False).indices
    block_columns = top_blocks[:, :, None] + torch.arange(0, blocked_count, block_count, device=values.device)
    remaining_columns = torch.arange(blocked_count, column_count, device=values.device).expand(row_count, -1)
    columns = torch.cat([block_columns.flatten(1), remaining_columns], 1)
    return columns.gather(1, values.gather(1, columns).topk(k, sorted=False).indices)
