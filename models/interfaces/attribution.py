"""Types that attribute an item's score to the terms of the model that computed it."""

from collections.abc import Callable, Sequence
from enum import Enum, auto
from itertools import compress
from typing import Any, NamedTuple

from torch import Tensor

from graphstore.snapshot import FloatArray


class PathKind(Enum):
    """The kind of graph path that supports an attribution."""

    SHARED_FACT = auto()  # the item shares a fact with a source item
    COOCCURRENCE = auto()  # a dialogue or user has both the item and a source item
    SHARED_WORD = auto()  # the item shares a keyword with a source item
    ENTITY = auto()  # the item has a fact about a source entity
    KEYWORD = auto()  # the item's text contains a source word
    REPEAT = auto()  # the user has the item itself
    POPULARITY = auto()
    RESEMBLANCE = auto()  # the item's content resembles a source item's; a reason only if there is no other

    __hash__ = object.__hash__  # `Enum.__hash__` runs in Python, and each list's terms are hashed


class ScoreTerm(NamedTuple):
    """An additive part of a model's score, and the kind of path that can support it."""

    aspect: str
    path_kind: PathKind
    predicate: str = ""  # if set, a supporting fact must have this predicate


class Attribution(NamedTuple):
    """The contributions of one input of a model to the scores of one list's items."""

    terms: Sequence[ScoreTerm]
    # [listed_item_count, term_count]: each term's value minus its mean over the catalogue. Only positive ones count.
    lifts: FloatArray
    sources: tuple[int, ...] = ()  # the input: entity nodes for ENTITY terms, words for KEYWORD terms, else items
    source_weights: tuple[float, ...] = ()  # the model's relative weight of each source item; empty if all are equal
    is_from_history: bool = False  # `sources`, or the repeated item, come from the user's history
    untitled_source_name: str = "one of your items"  # stands for a source item whose title is only an id

    @property
    def has_source_items(self) -> bool:
        """Return whether `sources` are items."""
        return self.terms[0].path_kind not in (PathKind.ENTITY, PathKind.KEYWORD)

    def filter_sources(self, is_kept: Sequence[bool]) -> "Attribution":
        """Return this attribution with only the sources, and their weights, for which `is_kept` is True."""
        sources, weights = compress(self.sources, is_kept), compress(self.source_weights, is_kept)
        return self._replace(sources=(*sources,), source_weights=(*weights,))


class DecomposedScores(NamedTuple):
    """The scores of a batch, with a function that splits those of a few items into `terms`."""

    scores: Tensor  # [batch_size, item_count]
    terms: Sequence[ScoreTerm]
    # Takes items `[batch_size, k]`, and returns their lifts `[batch_size, k, term_count]` as in `Attribution`.
    compute_lifts: Callable[[Tensor], Tensor]

    @classmethod
    def from_dense_terms(cls, terms: Sequence[ScoreTerm], values: Tensor) -> "DecomposedScores":
        """Return the sum of `values`, `[term_count, batch_size, item_count]`."""

        def compute_lifts(items: Tensor) -> Tensor:
            return (values.take_along_dim(items[None], 2) - values.mean(2, keepdim=True)).permute(1, 2, 0)

        return cls(values.sum(0).contiguous(), terms, compute_lifts)


class AttributedScores(NamedTuple):
    """The scores of a batch, with a function that computes their attributions on demand."""

    contexts: Any
    scores: Tensor  # [batch_size, item_count]
    # Takes the listed items of each sample, and returns each sample's attributions. An empty list gets none.
    compute_attributions: Callable[[Sequence[Sequence[int]]], list[list[Attribution]]]
