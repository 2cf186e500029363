"""The stages between a network's logits and a run's scores: the blend, the reranker and the prior for new items."""

from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from graphstore.snapshot import IntArray, Ragged
from models.baselines.item_item import ItemItemModel
from models.config import NetworkConfig
from models.ranking.blend import Blend, BlendExamples, build_examples
from models.ranking.evaluator import Evaluator
from models.ranking.new_items import NewItemPrior, estimate_new_share
from models.ranking.reranker import Candidates, Reranker, select_candidates
from models.signals.base import Signals
from models.tensors.columns import Columns

NEW_ITEM_TERM = "new item"
_MAX_CACHED_SIGNAL_VALUES = 2**27  # of the validation samples, between the fit's two passes; the rest is recomputed


class BlendInputs(NamedTuple):
    """What the stages read of a batch of contexts."""

    contexts: Any
    columns: Columns  # the scored items
    signals: list[Tensor]  # each [sample_count, width]
    item_signals: dict[str, Tensor]  # see `Signals.get_item_signals`
    excluded_positions: Ragged
    popularity: Tensor  # [item_count]


class BlendedScores(NamedTuple):
    """The final scores of a batch, and their terms.

    A scored item's terms sum to its score, less a constant per row with a shortlist. The other items' terms are 0.
    """

    scores: Tensor  # [sample_count, item_count]
    columns: Columns
    term_names: list[str]  # the signals, then the corrections
    weights: Tensor  # [term_count]
    values: list[Tensor]  # each [sample_count, width], before its weight
    item_signals: dict[str, Tensor]  # the values that no context changes, `[item_count]`, by term name

    def select_terms(self, items: Tensor) -> Tensor:
        """Return the terms `[term_count, sample_count, k]` of `items`, `[sample_count, k]`."""
        positions = self.columns.find_positions(items)
        is_scored, positions = positions >= 0, positions.clamp(min=0)
        return torch.stack([row.gather(1, positions) for row in self.values]) * self.weights[:, None, None] * is_scored

    def project_terms(self, item_weights: Tensor) -> Tensor:
        """Return `[term_count, sample_count, n]`: the terms of all items, times `item_weights`, `[item_count, n]`."""
        products = self.columns.multiply_values(torch.stack(self.values), item_weights)
        for name, values in self.item_signals.items():
            products[self.term_names.index(name)] = values @ item_weights
        return products * self.weights[:, None, None]

    def sum_terms(self, names: Collection[str]) -> Tensor:
        """Return the sum of the terms that are in `names`, `[sample_count, item_count]`."""
        sums = self.scores.new_zeros(self.values[0].shape)
        for name, weight, row in zip(self.term_names, self.weights.tolist(), self.values, strict=True):
            if name in names:
                sums.add_(row, alpha=weight)
        return self.columns.expand_values(sums, 0)


class _LinearScores(NamedTuple):
    """The results of both blends for a batch, which are all that the corrections read."""

    columns: Columns
    scores: Tensor  # [sample_count, width]
    candidates: Candidates | None
    content_scores: Tensor | None  # [sample_count, width]
    is_cold: Tensor  # [sample_count, width]


class BlendPipeline(Blend):
    """A blend of `signals`, followed by the corrections that `config` enables."""

    def __init__(self, signals: Signals[Any], config: NetworkConfig) -> None:
        super().__init__(signals.names)
        self.signals = signals
        self.reranker = Reranker(signals.feature_count) if config.rerank else None
        self.new_items = NewItemPrior(signals.content_names) if config.content else None
        self._content_indices = [signals.names.index(name) for name in signals.content_names]

    @torch.no_grad()
    def build_inputs(self, logits: Tensor, contexts: Any, ease: ItemItemModel[Any], popularity: Tensor) -> BlendInputs:
        """Compute the signals of `contexts`, for which a network gave `logits`, `[sample_count, item_count]`."""
        is_cold = popularity == 0 if self.new_items and self.new_items.share else None
        columns = self.signals.select_columns(logits, contexts, ease, is_cold)
        signals = list(self.signals.compute_signals(logits, contexts, ease, columns))
        excluded_positions = columns.locate_items(self.signals.get_excluded_items(contexts))
        return BlendInputs(
            contexts, columns, signals, self.signals.get_item_signals(ease), excluded_positions, popularity
        )

    @torch.no_grad()
    def apply_stages(self, inputs: BlendInputs, logits: Tensor) -> BlendedScores:
        """Return the final scores. `logits` orders the items outside a shortlist, and may be overwritten."""
        linear = self._apply_blends(
            inputs, bool(self.reranker and self.reranker.is_fitted), bool(self.new_items and self.new_items.share)
        )
        scores, corrections = linear.scores, {}
        if self.reranker and linear.candidates:
            corrections["reranker"] = self.reranker(linear.candidates, scores.shape[1])
            scores += corrections["reranker"]
        if self.new_items and linear.content_scores is not None:
            corrections[NEW_ITEM_TERM] = self.new_items(scores, linear.content_scores, linear.is_cold)
            scores += corrections[NEW_ITEM_TERM]
        return BlendedScores(
            inputs.columns.merge_scores(scores, logits),
            inputs.columns,
            [*self.signal_names, *corrections],
            torch.nn.functional.pad(self.weights, (0, len(corrections)), value=1),
            [*inputs.signals, *corrections.values()],
            inputs.item_signals,
        )

    def _apply_blends(self, inputs: BlendInputs, with_candidates: bool, with_content: bool) -> _LinearScores:
        scores, candidates, content_scores = self(inputs.signals, inputs.excluded_positions), None, None
        if with_candidates:
            features = self.signals.compute_features(inputs.contexts, inputs.popularity.float())
            candidates = select_candidates(scores, inputs.signals, *features, inputs.columns)
        if with_content and self.new_items:
            content_signals = [inputs.signals[index] for index in self._content_indices]
            content_scores = self.new_items.blend(content_signals, inputs.excluded_positions)
        is_cold = inputs.columns.take_values((inputs.popularity == 0).float())
        return _LinearScores(inputs.columns, scores, candidates, content_scores, is_cold)

    @torch.no_grad()
    def fit_stages(
        self,
        validation: Evaluator,
        build_inputs: Callable[[Any], BlendInputs],
        popularity: IntArray,
        *,
        only_new_items: bool = False,
    ) -> None:
        """Fit each stage in turn on `validation`. The last one is fitted only if `popularity` indicates new items."""
        share = estimate_new_share(popularity) if self.new_items else 0
        cached_inputs: dict[int, BlendInputs] = {}

        def iter_examples() -> Iterator[BlendExamples]:
            generator, value_count = torch.Generator().manual_seed(0), 0
            for index, chunk in enumerate(validation.chunks):
                inputs = build_inputs(chunk.contexts)
                value_count += len(inputs.signals) * inputs.signals[0].numel()
                if value_count <= _MAX_CACHED_SIGNAL_VALUES:
                    cached_inputs[index] = inputs
                targets = inputs.columns.locate_items(chunk.targets)
                yield build_examples(inputs.signals, inputs.excluded_positions, targets, generator)

        if only_new_items and not share:
            return
        if self.new_items:
            self.new_items.share.fill_(share)  # which adds cold items to a shortlist
        examples = list(iter_examples())
        if not only_new_items:
            self.fit_weights(examples)
        if self.new_items and share:
            self.new_items.blend.fit_weights(chunk.select_signals(self._content_indices) for chunk in examples)
        elif not self.reranker:
            return
        del examples
        results = [
            self._apply_blends(
                cached_inputs.pop(index) if index in cached_inputs else build_inputs(chunk.contexts),
                bool(self.reranker),
                bool(share),
            )
            for index, chunk in enumerate(validation.chunks)
        ]
        if self.reranker and not only_new_items:
            candidates_and_targets = (
                (result.candidates, result.columns.locate_items(chunk.targets))
                for result, chunk in zip(results, validation.chunks, strict=True)
                if result.candidates
            )
            self.reranker.fit_weights(candidates_and_targets, results[0].columns.width)
        if share:
            self._limit_new_item_share(share, validation, results)

    def _limit_new_item_share(self, share: float, validation: Evaluator, results: list[_LinearScores]) -> None:
        """Set the share of new items, at most `share`. `results` belongs to the chunks of `validation`."""
        new_items = self.new_items
        assert new_items
        for result in results:
            if self.reranker and self.reranker.is_fitted:
                result.scores.add_(self.reranker(result.candidates, result.columns.width))
        result_by_id = {id(chunk.contexts): result for chunk, result in zip(validation.chunks, results, strict=True)}

        def compute_scores(contexts: Any) -> Tensor:
            columns, scores, _, content_scores, is_cold = result_by_id[id(contexts)]
            return columns.expand_values(scores + new_items(scores, content_scores, is_cold), -torch.inf)

        new_items.limit_share(share, lambda: validation.compute_quality(compute_scores))
