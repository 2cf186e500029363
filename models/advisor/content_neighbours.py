"""Scores for posted items, which no model has learned, from the scores of the known items with similar content."""

from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from graphstore.snapshot import FloatArray, Graph, IntArray
from models.features.item_content import ItemContent
from models.ranking.tail_penalty import compute_score_spread

_NEIGHBOUR_COUNT = 32
_SIMILARITY_EXPONENT = 2
_PRIOR_WEIGHT = 0.2  # of the median score, which an item with no similar one gets
_TEMPERATURE = 0.7  # relative to the spread of the top scores
_MAX_SIMILARITIES = 2**23  # computed at a time


def find_best_scores(scores: Tensor) -> Tensor:
    """Return `[request_count, 1]`: the highest of each row of `scores`, or 0 if every item is excluded."""
    return scores.amax(1, keepdim=True).nan_to_num(neginf=0)


class ContentNeighbours(NamedTuple):
    """The items that are scored from their content, each with its most similar known items, best first."""

    rows: IntArray = np.zeros(0, np.int64)  # [row_count], ascending
    neighbours: Tensor = torch.zeros(0, _NEIGHBOUR_COUNT, dtype=torch.int64)  # [row_count, _NEIGHBOUR_COUNT]
    weights: Tensor = torch.zeros(0, _NEIGHBOUR_COUNT)  # [row_count, _NEIGHBOUR_COUNT]; 0 for an unused entry

    def add_items(self, graph: Graph, rows: IntArray) -> Self:
        """Return a copy that has the neighbours of `rows` among the items of `graph` with any popularity."""
        if not len(rows):
            return self
        content, known_items = ItemContent(graph), np.argsort(-graph.popularity, kind="stable")
        known_items = known_items[: max(np.count_nonzero(graph.popularity), 1)]
        padding = 0, max(_NEIGHBOUR_COUNT - len(known_items), 0)
        # Of equally similar items, a model knows the most about the popular ones.
        tie_breakers = torch.linspace(1, 1 - 1e-3, len(known_items))
        neighbours, weights = [self.neighbours], [self.weights]
        for chunk in np.array_split(rows, len(rows) * len(known_items) // _MAX_SIMILARITIES + 1):
            similarities = content.compute_similarities(chunk, known_items) * tie_breakers
            top = functional.pad(similarities.clamp(min=0), padding).topk(_NEIGHBOUR_COUNT)
            neighbours.append(torch.from_numpy(np.pad(known_items, padding))[top.indices])
            weights.append(top.values**_SIMILARITY_EXPONENT)
        all_rows = np.append(self.rows, rows)
        sorted_rows, reversed_indices = np.unique(all_rows[::-1], return_index=True)
        latest = torch.from_numpy(len(all_rows) - 1 - reversed_indices)
        return type(self)(sorted_rows, torch.cat(neighbours)[latest], torch.cat(weights)[latest])

    def find_nearest_item(self, row: int) -> int | None:
        """Return the known item that is most similar to `row`, which must be in `rows`, or None if none is similar."""
        index = self.rows.searchsorted(row)
        return int(self.neighbours[index, 0]) if self.weights[index, 0] > 0 else None

    def average_vectors(self, vectors: FloatArray) -> FloatArray:
        """Return `[row_count, dim]`: the weighted sum of each item's neighbours in `vectors`, scaled to length 1."""
        return functional.normalize(self._sum_neighbours(torch.from_numpy(vectors))).numpy()

    def _sum_neighbours(self, values: Tensor) -> Tensor:
        return functional.embedding_bag(
            self.neighbours, values.contiguous(), per_sample_weights=self.weights, mode="sum"
        )

    def compute_scores(self, scores: Tensor) -> Tensor:
        """Return `[request_count, row_count]` from `scores`, `[request_count, known_item_count]`.

        Scores are averaged as probabilities, because a plain mean would keep an item out of every top 10. A model does
        not score the user's own items. They have -inf, and count as the best that it could recommend.
        """
        temperature, best_scores = _TEMPERATURE * compute_score_spread(scores)[:, None], find_best_scores(scores)
        probabilities = ((scores - best_scores) / temperature).clamp(min=-60).exp().where(scores.isfinite(), 1)
        sums = self._sum_neighbours(probabilities.T).T + _PRIOR_WEIGHT * probabilities.median(1, keepdim=True).values
        return best_scores + temperature * (sums / (self.weights.sum(1) + _PRIOR_WEIGHT)).log()
