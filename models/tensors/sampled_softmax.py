"""Sampled softmax for large catalogues: a batch is scored against its targets and a uniform sample of other items.

Each sampled item is weighted by the inverse of its sampling probability, so the softmax denominator is unbiased. A step
also covers several batches, because each step encodes the entire graph and the steps per epoch must stay few.
"""

import math
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor

_LARGE_CATALOGUE_SIZE = 40_000  # items
_ITEMS_PER_BATCH = 8_000  # a step covers one batch per this many catalogue items
_SAMPLED_ITEM_COUNT = 4096
_MAX_BATCHES_PER_STEP = 12


def is_large_catalogue(item_count: int) -> bool:
    """Return whether a catalogue of `item_count` items is large enough to need sampling."""
    return item_count > _LARGE_CATALOGUE_SIZE


def compute_batches_per_step(item_count: int) -> int:
    """Return the number of batches in one optimizer step, which is 1 unless the catalogue is large."""
    if not is_large_catalogue(item_count):
        return 1
    return min(math.ceil(item_count / _ITEMS_PER_BATCH), _MAX_BATCHES_PER_STEP)


class SampledCandidates:
    """The items that a batch is scored against: the columns of its logits. No method reads from the device.

    If `targets` is given and the catalogue is large, `items` holds the distinct targets and sampled negatives, in no
    order. Their number depends only on `len(targets)`. Otherwise `items` is None and every item is a candidate.
    """

    def __init__(self, item_count: int, targets: Tensor | None = None) -> None:
        self.item_count = item_count
        self.items: Tensor | None = None
        self._log_weights: Tensor | None = None  # [candidate_count]
        if targets is not None and is_large_catalogue(item_count):
            self._sample_items(targets, len(targets) + _SAMPLED_ITEM_COUNT)

    @classmethod
    def from_items(cls, item_count: int, items: Tensor) -> Self:
        """Return the distinct `items` as candidates, in that order."""
        candidates = cls(item_count)
        candidates.items = items
        return candidates

    @classmethod
    def from_targets(cls, item_count: int, targets: Tensor, sampled_count: int) -> Self:
        """Return `len(targets) + sampled_count` candidates, even if the catalogue is not large."""
        candidates = cls(item_count)
        candidates._sample_items(targets, len(targets) + sampled_count)
        return candidates

    def _sample_items(self, targets: Tensor, candidate_count: int) -> None:
        if candidate_count < self.item_count:
            priorities = torch.rand(self.item_count, device=targets.device).index_fill_(0, targets, 2)
            priorities, self.items = priorities.topk(candidate_count, sorted=False)
            is_negative = priorities < 2
            self._log_weights = is_negative * ((self.item_count - candidate_count) / is_negative.sum()).log1p()

    @cached_property
    def _column_by_item(self) -> Tensor:
        assert self.items is not None
        columns = torch.arange(len(self.items), device=self.items.device)
        return self.items.new_full((self.item_count,), -1).index_copy_(0, self.items, columns)

    def rows(self, table: Tensor) -> Tensor:
        """Select the candidates' rows of `table`: `[item_count, ...]` to `[candidate_count, ...]`."""
        return table if self.items is None else table.index_select(0, self.items)

    def add_to_logits(self, logits: Tensor, samples: Tensor, items: Tensor, values: Tensor) -> None:
        """Add the finite `values` to `logits`, `[batch_size, candidate_count]`, at (`samples`, `items`), in place.

        A value whose item is not a candidate is ignored.
        """
        if self.items is not None:
            columns = self._column_by_item[items]
            items, values = columns.clamp(min=0), values * (columns >= 0)
        logits.index_put_((samples, items), values, accumulate=True)

    def compute_loss(self, logits: Tensor, samples: Tensor, items: Tensor, weights: Tensor) -> Tensor:
        """Return the sum of `-weights · log softmax(logits)[samples, items]`. This overwrites `logits`.

        `logits` is `[batch_size, candidate_count]`, and `items` are among the targets.
        """
        if self._log_weights is not None:
            logits, items = logits.add_(self._log_weights), self._column_by_item[items]
        loss: Tensor = _CrossEntropy.apply(logits, samples, items, weights)
        return loss


class _CrossEntropy(torch.autograd.Function):
    """Cross-entropy whose probabilities and gradient reuse the memory of the logits, the largest tensor of a step.

    The logits may have a leading dimension of stacked networks. The backward pass can run only once.
    """

    @staticmethod
    def forward(logits: Tensor, samples: Tensor, columns: Tensor, weights: Tensor) -> Tensor:
        probabilities = torch.softmax(logits.data, -1, out=logits.data)[..., samples, columns]
        return -probabilities.clamp_(min=torch.finfo(logits.dtype).tiny).log_() @ weights

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        ctx.save_for_backward(*inputs)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        probabilities, samples, columns, weights = ctx.saved_tensors
        weights = gradients[0][..., None] * weights
        sample_weights = weights.new_zeros(probabilities.shape[:-1]).index_add_(-1, samples, weights)
        gradient = probabilities.data.mul_(sample_weights[..., None])
        gradient.flatten(-2).index_add_(-1, samples * gradient.shape[-1] + columns, weights, alpha=-1)
        return gradient, None, None, None

    @staticmethod
    def vmap(info: Any, in_dims: tuple[int, ...], *inputs: Tensor) -> tuple[Tensor, int]:
        return _CrossEntropy.apply(inputs[0].movedim(in_dims[0], 0).contiguous(), *inputs[1:]), 0
