"""Attribute accuracy to the independent units of a split: dialogues, or else users."""

from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np

from graphstore.snapshot import IntArray, Ragged
from models.metrics.accuracy import Gains, compute_target_gains, compute_user_gains
from models.ranking.dialogue_ranker import DialogueRanker
from models.ranking.ranker import Ranker


@dataclass(frozen=True)
class SamplingUnits:
    """The unit of each sample. The messages of one dialogue are not independent, so they share a unit."""

    kind: Literal["dialogue", "user"]
    ids: list[str]
    index_by_sample: IntArray  # [sample_count] indices into `ids`

    @classmethod
    def from_samples(cls, ranker: Ranker[Any], samples: IntArray) -> Self:
        """Return the units of `samples`, which are message indices or user indices of `ranker`."""
        if isinstance(ranker, DialogueRanker):
            return cls("dialogue", ranker.corpus.dialogues.ids, ranker.corpus.dialogue_by_message[samples])
        return cls("user", ranker.interactions.user_ids, samples)

    def compute_gains(self, top_items: IntArray, targets: Ragged) -> tuple[Gains, IntArray]:
        """Return the values whose mean is each accuracy metric, and the unit index of each value."""
        if self.kind == "dialogue":
            return compute_target_gains(top_items, targets), self.index_by_sample[targets.row_indices]
        rows = np.flatnonzero(targets.lengths)
        return compute_user_gains(top_items[rows], targets.take_rows(rows)), self.index_by_sample[rows]
