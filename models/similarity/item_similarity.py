"""The similarity of a catalogue's items: a weighted sum of measures that depend on no model's weights."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from graphstore.snapshot import FloatArray, Graph
from models.explanation.baskets import Baskets
from models.interfaces.attribution import Attribution, PathKind, ScoreTerm
from models.similarity.measures import BasketMeasure, Measure, SentenceMeasure, build_fact_measure, build_word_measure


class Term(NamedTuple):
    """The contribution of one measure to the similarity: `weight * measure ** exponent`."""

    weight: float
    exponent: float  # above 1, it suppresses weak matches
    path_kind: PathKind


# Chosen on the development half of benchmarks/similar_items.py.
TERMS = {
    "cooccurrence": Term(1, 1, PathKind.COOCCURRENCE),
    "facts": Term(1, 1.5, PathKind.SHARED_FACT),
    "words": Term(0.2, 1, PathKind.SHARED_WORD),
    "sentences": Term(0.2, 2, PathKind.RESEMBLANCE),
}


class ItemSimilarity:
    """A scorer of how similar each item is to a given one. Its indexes are built at their first use."""

    def __init__(self, graph: Graph, baskets: Sequence[Baskets]) -> None:
        self._graph, self._baskets = graph, baskets

    @cached_property
    def measures(self) -> Mapping[str, Measure]:
        """Return the measures by the names of `TERMS`. `sentences` is absent without sentence vectors."""
        graph = self._graph
        measures: dict[str, Measure] = {
            "cooccurrence": BasketMeasure(self._baskets, graph.items),
            "facts": build_fact_measure(graph),
            "words": build_word_measure(graph),
        }
        if graph.item_vectors.size:
            measures["sentences"] = SentenceMeasure(graph.item_vectors)
        return measures

    def compute_scores(self, item: int) -> FloatArray:
        """Return each item's similarity to `item`, `[item_count]`, with -inf for `item` and where there is none."""
        scores = np.zeros(self._graph.items, np.float32)
        for name, measure in self.measures.items():
            scores += TERMS[name].weight * measure.compare_item(item) ** TERMS[name].exponent
        scores[scores <= 0] = scores[item] = -np.inf
        return scores

    def build_attributions(self, item: int, similar_items: Sequence[int]) -> list[Attribution]:
        """Return the attribution of `similar_items` to `item`.

        The lifts are equal, so `PathExplainer` orders the reasons by their kind and informativeness.
        """
        terms = [ScoreTerm(name, term.path_kind) for name, term in TERMS.items()]
        lifts = np.ones((len(similar_items), len(terms)), np.float32)
        return [Attribution(terms, lifts, (item,), untitled_source_name="the item that you asked about")]
