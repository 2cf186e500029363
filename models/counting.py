"""The base class of models that are fitted without gradients, and the serialization of their arrays."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, Protocol, cast

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from graphstore.snapshot import Graph, IntArray, Ragged
from models.config import ModelConfig
from models.interfaces.recommender import Recommender, Scorer
from models.matrices import Matrix

_ARRAY_KEY_PREFIX = "arrays."
_CSR_FIELDS = "data", "indices", "indptr", "shape"


class TrainingData(Protocol):
    """The interface common to `Pairs` and `DialogueExamples`."""

    @property
    def baskets(self) -> Ragged:
        """Return the distinct items of each user or of each dialogue."""

    @property
    def popularity(self) -> IntArray:
        """Return the number of baskets that contain each item, `[item_count]`."""


class Counting[ContextT](Recommender[ContextT]):
    """A recommender that is fitted without gradients.

    A run saves its buffers and every public attribute that is a numeric NumPy array or a SciPy sparse array.
    """

    def __init__(self, graph: Graph, config: ModelConfig) -> None:
        super().__init__()
        self.config, self.items = config, graph.items  # `items` is the item count
        self.register_buffer("_anchor", torch.zeros(0), persistent=False)  # `device` needs at least one tensor
        nn.Module.register_state_dict_post_hook(self, _save_arrays)
        nn.Module.register_load_state_dict_pre_hook(self, _load_arrays)

    @abstractmethod
    def learn(self, data: Any) -> None:
        """Fit the model to `data`, a `Pairs` or `DialogueExamples`. Each call must replace the previous fit."""

    def tune_settings(self, data: Any, compute_quality: Callable[[Scorer], float]) -> list[float]:
        """Fit the model to `data` with the settings that maximize `compute_quality`, and return those settings.

        `compute_quality` evaluates a scorer on the validation split. By default there are no settings.
        """
        self.learn(data)
        return []


def _save_arrays(model: Counting[Any], state: dict[str, Tensor], prefix: str, _: object) -> None:
    """Add each public array to `state`: a dense one as `arrays.NAME`, a sparse one as `arrays.NAME.FIELD`."""
    for name, value in vars(model).items():
        if name.startswith("_"):
            continue
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            state[f"{prefix}{_ARRAY_KEY_PREFIX}{name}"] = torch.from_numpy(value.copy())
        elif isinstance(value, sparse.sparray):
            matrix = cast(Matrix, value).tocsr()
            state |= {
                f"{prefix}{_ARRAY_KEY_PREFIX}{name}.{field}": torch.tensor(getattr(matrix, field))
                for field in _CSR_FIELDS
            }


def _load_arrays(model: Counting[Any], state: dict[str, Tensor], prefix: str, *_: object) -> None:
    """Move the entries written by `_save_arrays` from `state` to attributes of `model`."""
    prefix += _ARRAY_KEY_PREFIX
    arrays = {key.removeprefix(prefix): state.pop(key).numpy().copy() for key in [*state] if key.startswith(prefix)}
    for name in {key.partition(".")[0] for key in arrays}:
        if name in arrays:
            setattr(model, name, arrays[name])
        else:
            data, indices, indptr, shape = (arrays[f"{name}.{field}"] for field in _CSR_FIELDS)
            matrix = Matrix((data, indices, indptr), tuple(shape))
            matrix.check_format()  # SciPy's kernels do not check that the indices are within bounds
            setattr(model, name, matrix)
