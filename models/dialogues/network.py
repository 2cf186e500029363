"""The base class of networks that learn from dialogues."""

from typing import Any

import numpy as np
from torch import Tensor

from graphstore.snapshot import Graph, IntArray
from models.config import DialogueConfig
from models.dialogues.contexts import Contexts
from models.interfaces.recommender import Network, Rows
from models.tensors.sampled_softmax import SampledCandidates


class DialogueNetwork(Network[Contexts]):
    """A network whose `scores` are logits, trained with cross-entropy.

    A subclass must implement `scores`. It may override `prepare`, `select_batch` and `logits` to train faster.
    """

    Config = DialogueConfig
    learns_from = "dialogues"
    config: Any

    def __init__(self, graph: Graph, config: DialogueConfig) -> None:
        super().__init__()
        self.config = config

    def prepare(self, contexts: Contexts) -> Any:
        """Precompute the inputs that depend on no parameter. All epochs and ensemble members share the result."""
        return contexts

    def select_batch(self, prepared: Any, rows: Rows) -> Any:
        """Return what `logits` reads of `prepared` for the samples `rows`. The members share the result."""
        return prepared

    def select_all(self, contexts: Contexts) -> tuple[Any, IntArray]:
        """Return the arguments `prepared` and `rows` of `logits` for all of `contexts`."""
        rows = np.arange(len(contexts))
        return self.select_batch(self.prepare(contexts), rows), rows

    def logits(self, prepared: Any, rows: Any, candidates: SampledCandidates) -> Tensor:
        """Return the logits of the samples `rows`, `[batch_size, candidate_count]`. `prepared` is from `select_batch`.

        `candidates` is the entire catalogue unless the subclass sets `takes_shortlist`.
        """
        return self.scores(prepared.take_rows(rows))
