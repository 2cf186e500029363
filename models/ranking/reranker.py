"""A small MLP that corrects the blend's scores of each sample's best items.

The blend gives a signal one weight. The MLP lets that weight depend on the item and the context, so that rare items
and short profiles get a calibration of their own.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from graphstore.snapshot import Ragged
from models.tensors.columns import Columns
from models.tensors.device import to_tensor_index
from models.tensors.top_k import find_top_columns

_CANDIDATE_COUNT = 300
_HIDDEN_DIM = 32
_MIN_TARGETS = 1000  # among the validation samples' candidates; with fewer, the MLP is not fitted
_STEP_COUNT, _LEARNING_RATE = 100, 0.03
_TARGETS_PER_STEP, _NEGATIVES_PER_TARGET = 512, 15
_ADAM_OPTIONS: dict[str, Any] = {
    "beta1": 0.9,
    "beta2": 0.999,
    "eps": 1e-8,
    "weight_decay": 0,
    "amsgrad": False,
    "maximize": False,
}
_WEIGHT_PENALTY = 3.0  # L2, added to the summed loss


class Candidates(NamedTuple):
    """Each sample's best items by the blend."""

    positions: Tensor  # [sample_count, candidate_count], among the scored items
    features: Tensor  # [feature_count, sample_count, candidate_count]; the first is the blend's log probability


def select_candidates(
    scores: Tensor, signals: Sequence[Tensor], item_features: Tensor, context_features: Tensor, columns: Columns
) -> Candidates:
    """Return the top items of the blend's `scores`, with their signals and features. `signals` starts with logits.

    `scores` and each signal are `[sample_count, width]`.
    """
    positions = find_top_columns(scores, _CANDIDATE_COUNT)
    rows = scores.log_softmax(1), signals[0].log_softmax(1), *signals[1:]
    features = (
        torch.stack([row.gather(1, positions) for row in rows]),
        nn.functional.embedding(columns.get_items(positions), item_features).permute(2, 0, 1),
        context_features.T[:, :, None].expand(-1, -1, positions.shape[1]),
    )
    return Candidates(positions, torch.cat(features))


class Reranker(nn.Module):
    """An MLP from a candidate's features to a correction of its score."""

    # Each is [feature_count]. The bounds keep the MLP from extrapolating beyond the validation data.
    means: Tensor
    scales: Tensor
    minimums: Tensor
    maximums: Tensor

    def __init__(self, feature_count: int) -> None:
        super().__init__()
        for name in ("means", "scales", "minimums", "maximums"):
            self.register_buffer(name, torch.zeros(feature_count))
        self.hidden_weights = nn.Parameter(torch.zeros(feature_count, _HIDDEN_DIM))
        self.hidden_biases = nn.Parameter(torch.zeros(_HIDDEN_DIM))
        self.output_weights = nn.Parameter(torch.zeros(_HIDDEN_DIM))
        self.requires_grad_(False)

    @property
    def is_fitted(self) -> bool:
        """Return whether there were enough validation targets to fit the MLP."""
        return bool(self.scales.any())

    def _standardize(self, features: Tensor) -> Tensor:
        minimums, maximums = self.minimums[:, None, None], self.maximums[:, None, None]
        features = features.clamp(min=minimums).clamp_(max=maximums)
        return features.sub_(self.means[:, None, None]).mul_(self.scales[:, None, None])

    def _apply_layers(self, inputs: Tensor) -> Tensor:
        hidden = torch.addmm(self.hidden_biases[:, None], self.hidden_weights.T, inputs.flatten(1))
        return (self.output_weights @ nn.functional.silu(hidden)).view(inputs.shape[1:])

    def forward(self, candidates: Candidates, width: int) -> Tensor:
        """Return the corrections, `[sample_count, width]`, which are 0 outside `candidates`."""
        corrections = self._apply_layers(self._standardize(candidates.features))
        return corrections.new_zeros(len(corrections), width).scatter_(1, candidates.positions, corrections)

    @torch.no_grad()
    def fit_weights(self, chunks: Iterable[tuple[Candidates, Ragged]], width: int) -> None:
        """Fit the corrections to each chunk's target positions. The items beyond the candidates form one class.

        A step tells a target from negatives that are drawn from the blend's probabilities. This noise-contrastive loss
        has the optimum of the cross-entropy over all candidates, at a fraction of its cost.
        """
        feature_chunks, target_chunks = [], []
        for candidates, targets in chunks:
            weights = candidates.features.new_zeros(len(targets), width)
            weights[to_tensor_index(targets, weights.device)] = 1
            target_counts = weights.sum(1, keepdim=True)
            weights = weights.gather(1, candidates.positions)
            weights = torch.cat([weights, target_counts - weights.sum(1, keepdim=True)], 1)
            feature_chunks.append(candidates.features)
            target_chunks.append(weights / target_counts.clamp(min=1).sqrt())
        features, target_weights = torch.cat(feature_chunks, 1), torch.cat(target_chunks)
        if (target_weights[:, :-1] > 0).sum() < _MIN_TARGETS:
            return
        self.means.copy_(features.mean((1, 2)))
        self.scales.copy_(1 / (features.std((1, 2)) + 1e-2))
        self.minimums.copy_(features.amin((1, 2)))
        self.maximums.copy_(features.amax((1, 2)))
        generator = torch.Generator().manual_seed(0)
        for parameter in (self.hidden_weights, self.hidden_biases):
            parameter.copy_(torch.randn(parameter.shape, generator=generator) / (3 * len(self.means)) ** 0.5)
        sampled_rows, sampled_classes = _sample_classes(features[0], target_weights, generator)
        candidate_count = features.shape[2]
        inputs = self._standardize(features).flatten(1).T.contiguous()  # a row per candidate
        batches = sampled_rows * candidate_count + sampled_classes.clamp(max=candidate_count - 1)

        # Unlike `torch.optim.Adam`, the function does not import `torch._dynamo`, which takes longer than this fit.
        parameters: list[Tensor] = list(self.requires_grad_().parameters())
        moments = [[torch.zeros_like(parameter) for parameter in parameters] for _ in range(2)]
        step_counts = [torch.zeros(()) for _ in parameters]
        penalty = _WEIGHT_PENALTY / target_weights.sum()
        for step, (batch, is_candidate) in enumerate(zip(batches, sampled_classes < candidate_count, strict=True)):
            with torch.enable_grad():
                corrections = self._apply_layers(inputs.index_select(0, batch.flatten()).T).view_as(batch)
                loss = -(corrections * is_candidate).log_softmax(1)[:, 0].mean()
                loss += penalty * (self.hidden_weights.square().sum() + self.output_weights.square().sum())
            gradients = list(torch.autograd.grad(loss, parameters))
            learning_rate = _LEARNING_RATE * (1 - step / _STEP_COUNT)
            adam(parameters, gradients, moments[0], moments[1], [], step_counts, lr=learning_rate, **_ADAM_OPTIONS)
        self.requires_grad_(False)


def _sample_classes(
    log_probabilities: Tensor, target_weights: Tensor, generator: torch.Generator
) -> tuple[Tensor, Tensor]:
    """Return the samples `[step_count, target_count, 1]` of all steps, and for each a target class, then its negatives.

    `log_probabilities` is `[sample_count, candidate_count]`, and `target_weights` has one more class.
    """
    device, class_count = target_weights.device, target_weights.shape[1]
    shape = _STEP_COUNT, _TARGETS_PER_STEP, 1 + _NEGATIVES_PER_TARGET
    uniforms = torch.rand(shape, generator=generator, dtype=torch.float64).to(device)
    cumulative_weights = target_weights.flatten().double().cumsum(0)
    cells = torch.searchsorted(cumulative_weights, uniforms[..., :1] * cumulative_weights[-1], right=True)
    rows = cells // class_count
    # Row r's cumulative probabilities lie from r to r + 1, so one search serves all rows.
    bounds = nn.functional.pad(log_probabilities.exp().double().cumsum(1).clamp(max=1), (0, 1), value=1)
    bounds += torch.arange(len(bounds), device=device)[:, None]
    negative_cells = torch.searchsorted(bounds.flatten(), rows + uniforms[..., 1:], right=True)
    return rows, torch.cat([cells, negative_cells], 2) - rows * class_count
