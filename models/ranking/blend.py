"""Combine a network's logits with other scores, using weights that are fitted on validation data."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from graphstore.snapshot import Ragged
from models.signals.retrieval import EXCLUDED_SCORE
from models.tensors.device import to_device, to_tensor_index
from models.tensors.top_k import find_top_columns

_SUBSAMPLED_ITEM_COUNT = 512  # the items that each sample keeps for the fit
# The shares of those that are the top items of the first signal, and of all other signals together.
_FIRST_SIGNAL_SHARE, _OTHER_SIGNALS_SHARE = 0.25, 0.5
_SAMPLES_PER_BLOCK = 32  # keeps a Newton step's temporaries in the CPU's cache
_SHRINKAGE = 0.5  # L2 penalty on the distance from the network-only weights, added to the summed loss
_MAX_NEWTON_STEPS = 30
_CONVERGENCE_TOLERANCE = 0.05  # on the squared Newton decrement: twice the predicted decrease of the summed loss


class BlendExamples(NamedTuple):
    """What the fit keeps of a chunk of samples."""

    signals: Tensor  # [sample_count, signal_count, kept_count]
    log_weights: Tensor  # [sample_count, kept_count]: log importance weights
    target_counts: Tensor  # [sample_count]
    target_signal_sums: Tensor  # [signal_count]

    def select_signals(self, indices: list[int]) -> "BlendExamples":
        """Return the examples of a blend of the signals `indices`."""
        return self._replace(signals=self.signals[:, indices], target_signal_sums=self.target_signal_sums[indices])


class Blend(nn.Module):
    """A weighted sum of signals. The first signal is the network's logits, and initially has all the weight."""

    weights: Tensor  # [signal_count]

    def __init__(self, signal_names: Sequence[str]) -> None:
        super().__init__()
        self.signal_names = signal_names
        self.register_buffer("weights", torch.eye(len(signal_names))[0].clone())

    def forward(self, signals: Sequence[Tensor], excluded_items: Ragged) -> Tensor:
        """Return the weighted sum of `signals`, each `[sample_count, item_count]`, or a low score if excluded."""
        first_weight, *weights = self.weights.tolist()
        scores: Tensor = (signals[0] * first_weight).contiguous()
        for weight, signal in zip(weights, signals[1:], strict=True):
            scores.add_(signal, alpha=weight)
        return scores.index_put_(to_tensor_index(excluded_items, scores.device), scores.new_tensor(EXCLUDED_SCORE))

    @torch.no_grad()
    def fit_weights(self, examples: Iterable[BlendExamples]) -> dict[str, float]:
        """Fit the weights as a softmax regression over items, and return them by signal name.

        The loss is convex, and is minimized by Newton's method with step halving.
        """
        blocks: list[tuple[Tensor, ...]] = []
        target_signal_sums = torch.zeros_like(self.weights)
        for chunk in examples:
            blocks += zip(*(part.split(_SAMPLES_PER_BLOCK) for part in chunk[:3]), strict=True)
            target_signal_sums += chunk.target_signal_sums

        identity = torch.eye(len(self.signal_names), device=self.weights.device)
        best_weights, best_loss, step = self.weights.clone(), torch.inf, torch.zeros_like(self.weights)
        for _ in range(_MAX_NEWTON_STEPS):
            weights = best_weights - step
            loss = (_SHRINKAGE * (weights - identity[0]).square().sum() / 2 - weights @ target_signal_sums).double()
            gradient, hessian = _SHRINKAGE * (weights - identity[0]) - target_signal_sums, _SHRINKAGE * identity
            for signals, log_weights, target_counts in blocks:
                scores = weights.expand(len(signals), 1, -1).bmm(signals).add_(log_weights[:, None])
                probabilities = scores.softmax(2)
                weighted_signals = signals * probabilities
                means = weighted_signals.sum(2)
                loss += target_counts @ (scores.amax((1, 2)) - probabilities.amax((1, 2)).log())
                gradient += target_counts @ means
                covariances = weighted_signals.bmm(signals.mT).sub_(means[:, :, None] * means[:, None])
                hessian += torch.tensordot(target_counts, covariances, 1)
            if loss < best_loss:
                best_weights, best_loss, step = weights, float(loss), torch.linalg.solve(hessian, gradient)
                if step @ gradient < _CONVERGENCE_TOLERANCE:
                    break
            else:
                step = step / 2
        self.weights.copy_(best_weights)
        return dict(zip(self.signal_names, best_weights.tolist(), strict=True))


def build_examples(
    signals: Sequence[Tensor], excluded_items: Ragged, targets: Ragged, generator: torch.Generator | None = None
) -> BlendExamples:
    """Keep each sample's targets, the top items of each signal, and a uniform sample of the other items.

    Each of `signals` is `[sample_count, item_count]`. At most `_SUBSAMPLED_ITEM_COUNT` items are kept.
    """
    (sample_count, item_count), device = signals[0].shape, signals[0].device
    target_index = to_tensor_index(targets, device)
    target_parts = to_device(targets.lengths, device).float(), torch.stack([row[target_index].sum() for row in signals])
    log_weights = torch.zeros(sample_count, item_count, device=device)
    log_weights[to_tensor_index(excluded_items, device)] = -torch.inf  # their signals are unbounded
    if item_count <= _SUBSAMPLED_ITEM_COUNT:
        return BlendExamples(torch.stack([*signals], 1), log_weights, *target_parts)
    required_mask = torch.zeros_like(log_weights)
    for index, signal in enumerate(signals):
        share = _OTHER_SIGNALS_SHARE / (len(signals) - 1) if index else _FIRST_SIGNAL_SHARE
        distinct_rows = signal if signal.stride(0) else signal[:1]
        top_items = find_top_columns(distinct_rows, math.ceil(share * _SUBSAMPLED_ITEM_COUNT))
        required_mask.scatter_(1, top_items.expand(sample_count, -1), 1)
    required_mask[target_index] = 1
    priorities = required_mask + torch.rand(item_count, generator=generator).to(device)
    items = find_top_columns(priorities, _SUBSAMPLED_ITEM_COUNT)
    is_sampled = 1 - required_mask.gather(1, items)
    importance = (item_count - required_mask.sum(1, keepdim=True)) / is_sampled.sum(1, keepdim=True).clamp(min=1)
    log_weights = log_weights.gather(1, items) + is_sampled * importance.clamp(min=1).log()
    return BlendExamples(torch.stack([signal.gather(1, items) for signal in signals], 1), log_weights, *target_parts)
