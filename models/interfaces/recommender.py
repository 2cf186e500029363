"""The interface between a model and the evaluator. `ContextT` is `Contexts` for dialogues or `Profiles` for users."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from itertools import chain
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor, nn

from graphstore.snapshot import Graph, IntArray
from models.config import ModelConfig

Scorer = Callable[[Any], Tensor]  # has the signature of `Recommender.scores`
Rows = IntArray | Tensor  # the sample indices of a batch; a tensor if the network has a static step
RowIds = dict[str, Sequence[Hashable]]  # by parameter name


class Recommender[ContextT](nn.Module, ABC):
    """A model that scores every item for each sample of a batch."""

    Config: ClassVar[type[ModelConfig]] = ModelConfig  # the class that defines the model's options
    learns_from: ClassVar[Literal["dialogues", "interactions"]]
    serves_strangers = True  # whether it can score the profile of an unknown user, whose index is -1

    @abstractmethod
    def scores(self, contexts: ContextT) -> Tensor:
        """Return the scores, `[batch_size, item_count]`. Higher is better."""

    @property
    def device(self) -> torch.device:
        """Return the device of the model's parameters and buffers."""
        return next(chain(self.parameters(), self.buffers())).device


class Network[ContextT](Recommender[ContextT]):
    """A recommender that is trained by gradient descent."""

    takes_shortlist = False  # whether, on a large catalogue, its loss scores only `SampledCandidates`
    # Whether its loss takes `rows` as a tensor on its device, does no host work, and has shapes that depend only on
    # `len(rows)`. A subclass does not inherit this, since it may add anything.
    has_static_step: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.has_static_step = vars(cls).get("has_static_step", False)

    def list_row_ids(self, graph: Graph, user_ids: Sequence[str]) -> RowIds | None:
        """Return a stable id for each row of the parameters whose first axis depends on the data.

        A warm start matches those rows by id, and copies the other parameters whole. None disables warm starts.
        """
        return None
