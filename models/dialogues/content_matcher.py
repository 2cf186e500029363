"""Content similarity between a context and each item. It needs no training, so it also scores unseen items."""

import numpy as np
import torch
from torch import Tensor

from graphstore.snapshot import Graph, Ragged
from models.dialogues.contexts import Mentions
from models.features.item_content import compute_word_weights
from models.features.item_facts import extract_item_years
from models.matrices import Matrix, compute_tf_idf
from models.tensors.device import to_device
from models.tensors.inverted_index import InvertedIndex

_RECENCY_DECAY = 0.6  # per position for items, per message for words
_ENTITY_DECAY = 0.85  # per message
_DEFAULT_LOG_YEAR_DISTANCE = 2.3  # log(1 + 9 years), used where a year is unknown


class ContentMatcher:
    """A source of blend signals, computed from the items' release years and TF-IDF vectors of facts and words.

    Each method takes one kind of mention, and returns signals `[sample_count, item_count]` by name.
    """

    # These are keys of run.json.
    SIGNAL_NAMES = ("shared facts", "shared words", "named entities", "said words", "years apart")

    def __init__(self, graph: Graph, device: torch.device) -> None:
        neighbours = Ragged.from_pairs(graph.facts.head, graph.facts.tail, graph.nodes).take_rows(graph.item_entity)
        self_loops = Ragged(np.arange(graph.items + 1), graph.item_entity)
        item_facts = compute_tf_idf(Matrix(neighbours.matrix(graph.nodes) + self_loops.matrix(graph.nodes)))
        self._facts, self._words = (
            InvertedIndex(matrix, device) for matrix in (item_facts, compute_word_weights(graph))
        )
        self._years, self._device = extract_item_years(graph), device
        self._distinct_years, year_indices = np.unique(self._years, return_inverse=True)
        self._year_indices = to_device(year_indices, device)

    def match_items(self, items: Mentions) -> dict[str, Tensor]:
        """Compare each item with the mentioned `items`."""
        rows, weights = items.what.row_indices, items.compute_position_weights(_RECENCY_DECAY)
        weights /= np.sqrt(np.bincount(rows, weights))[rows]
        years = self._years[items.what.values]
        is_dated = np.isfinite(years)
        weight_sums, year_sums = (
            np.bincount(rows[is_dated], values[is_dated], len(items.what)) for values in (weights, weights * years)
        )
        mean_years = year_sums / np.where(weight_sums > 0, weight_sums, np.nan)
        distances = np.log1p(np.abs(mean_years[:, None] - self._distinct_years), dtype=np.float32)
        distances[np.isnan(distances)] = _DEFAULT_LOG_YEAR_DISTANCE
        return {
            "shared facts": _apply_signed_sqrt(self._facts.match_items(items.what, weights)),
            "shared words": _apply_signed_sqrt(self._words.match_items(items.what, weights)),
            "years apart": to_device(distances, self._device).index_select(1, self._year_indices),
        }

    def match_entities(self, entities: Mentions) -> dict[str, Tensor]:
        """Compare each item's facts with the mentioned `entities`. A rejected entity counts negatively."""
        weights = (entities.polarity * _ENTITY_DECAY**entities.age).astype(np.float32)
        return {"named entities": _apply_signed_sqrt(self._facts.match_features(entities.what, weights))}

    def match_words(self, words: Mentions) -> dict[str, Tensor]:
        """Compare each item's words with `words`."""
        weights = np.power(_RECENCY_DECAY, words.age, dtype=np.float32)
        return {"said words": _apply_signed_sqrt(self._words.match_features(words.what, weights))}


def _apply_signed_sqrt(values: Tensor) -> Tensor:
    """Replace x by `sign(x) √|x|` in place, which gives each further match less weight than the first."""
    return values.mul_(values.abs().add_(1e-30).rsqrt_())  # on the CPU, `sqrt` is several times slower for zeros
