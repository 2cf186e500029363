"""Operations with data-dependent result sizes, padded to fixed sizes so that a step reads nothing from its device."""

import math
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

_CALIBRATION_RUNS = 8
_MARGIN_DEVIATIONS = 4


class Capacities:
    """The padded length of each variable-length tensor of a step, by name. By default, lengths are exact."""

    def __init__(self, capacity_by_name: dict[str, int] | None = None) -> None:
        self._capacity_by_name = capacity_by_name
        self._observed_sizes: dict[str, list[int]] = defaultdict(list)

    @classmethod
    def calibrate(cls, prepare_random_batch: Callable[[Self], object], device: torch.device) -> Self:
        """Return capacities that few batches exceed. The result does not depend on, or change, the random state."""
        capacities = cls()
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            torch.manual_seed(0)
            for _ in range(_CALIBRATION_RUNS):
                prepare_random_batch(capacities)
        sizes_by_name = capacities._observed_sizes.items()
        return cls(
            {
                name: math.ceil(np.mean(sizes) + _MARGIN_DEVIATIONS * np.std(sizes, ddof=1))
                for name, sizes in sizes_by_name
            }
        )

    def get_capacity(self, name: str, counts: Tensor) -> int:
        """Return the padded length of the tensor `name`, whose exact length is the sum of `counts`."""
        if self._capacity_by_name:
            return self._capacity_by_name[name]
        self._observed_sizes[name].append(size := max(int(counts.sum()), 1))
        return size

    def find_nonzero(self, name: str, mask: Tensor, fill_value: int) -> Tensor:
        """Return the indices at which the 1-D `mask` is true, truncated or padded with `fill_value`."""
        return torch.nonzero_static(mask, size=self.get_capacity(name, mask), fill_value=fill_value).view(-1)


class ExpandedRanges(NamedTuple):
    """Concatenated index ranges in CSR layout. The last range ends in padding entries, whose index is 0."""

    offsets: Tensor  # [range_count + 1]
    rows: Tensor  # [capacity]: the range of each entry
    indices: Tensor  # [capacity]
    is_entry: Tensor  # [capacity]: False for padding


def expand_ranges(starts: Tensor, lengths: Tensor, capacity: int) -> ExpandedRanges:
    """Concatenate `range(start, start + length)` over `starts` and `lengths`, dropping entries past `capacity`."""
    offsets = functional.pad(lengths, (1, 0)).cumsum(0).clamp_(max=capacity)
    slots, end = torch.arange(capacity, device=offsets.device), offsets[-1]
    is_entry = slots < end
    end.fill_(capacity)
    rows = torch.repeat_interleave(offsets.diff(), output_size=capacity)
    indices = (starts - offsets[:-1]).index_select(0, rows).add_(slots).mul_(is_entry)
    return ExpandedRanges(offsets, rows, indices, is_entry)
