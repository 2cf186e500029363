"""The base class of models that score with a fixed item-to-item matrix: `scores = x B`.

x is `[batch_size, item_count]` and B is `[item_count, item_count]`. B is fitted to X, the binary basket-item matrix.
"""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from graphstore.errors import InputError
from graphstore.snapshot import Graph, IntArray
from models.baselines.ease_solver import EASESolver
from models.config import ModelConfig
from models.counting import Counting, TrainingData
from models.interfaces.recommender import Scorer
from models.matrices import Matrix, get_column_indices
from models.tensors.columns import Columns
from models.tensors.device import to_device

# Each row of B keeps `width` weights, those of the largest magnitude.
_MAX_ENTRIES = 2**21  # item_count × width, as far as _MIN_WIDTH allows
_MIN_WIDTH, _MAX_WIDTH = 64, 512

Solver = Callable[[], tuple[Tensor, Tensor]]  # returns new `neighbours` and `weights` for the current settings


class ItemItemModel[ContextT](Counting[ContextT]):
    """A model that stores the largest weights in each row of B and tunes its settings on a grid."""

    SETTINGS_GRID: Sequence[Sequence[float]]  # the candidate values of each setting
    SOLVER_SETTING_COUNT: ClassVar[int]  # the number of leading settings that B depends on
    neighbours: Tensor  # [item_count, width]: column indices of B
    weights: Tensor  # [item_count, width]: B's values in those columns
    log_popularity: Tensor  # [item_count]
    settings: Tensor  # the current value of each setting

    def __init__(self, graph: Graph, config: ModelConfig) -> None:
        super().__init__(graph, config)
        item_count = graph.items
        self.width = min(max(_MAX_ENTRIES // item_count, _MIN_WIDTH), _MAX_WIDTH, item_count)
        self.register_buffer("neighbours", torch.zeros(item_count, self.width, dtype=torch.int32))
        self.register_buffer("weights", torch.zeros(item_count, self.width))
        self.register_buffer("log_popularity", torch.zeros(item_count))
        initial_settings = [values[len(values) // 2] for values in self.SETTINGS_GRID]
        self.register_buffer("settings", torch.tensor(initial_settings, dtype=torch.float64))
        nn.Module.register_load_state_dict_pre_hook(self, _adopt_stored_width)

    def make_solver(self, baskets: Matrix, popularity: IntArray) -> Solver:
        """Do the work on `baskets`, which is X, that no setting affects, and return a function that does the rest.

        The default is EASE, whose penalty is the first setting.
        """
        solver = EASESolver(baskets, popularity, self.width, self.device)
        return lambda: solver.solve_weights(float(self.settings[0]))

    @abstractmethod
    def score_related_items(self, contexts: ContextT) -> Tensor:
        """Return `x B`, `[batch_size, item_count]`, for the input x derived from `contexts`."""

    def fix_settings(self, settings: Sequence[float]) -> None:
        """Restrict the grid to `settings`, so that `tune_settings` selects them."""
        if len(settings) != len(self.SETTINGS_GRID) or not settings[0]:
            raise InputError(
                f"ease: give {len(self.SETTINGS_GRID)} numbers, the first above 0, in the order that run.json uses."
            )
        self.SETTINGS_GRID = [[value] for value in settings]

    def tune_settings(self, data: TrainingData, compute_quality: Callable[[Scorer], float]) -> list[float]:
        """Run coordinate ascent on the grid from its centre, fit the model at the best point, and return its values."""
        # A point holds one index into the values of each setting.
        quality_by_point: dict[tuple[int, ...], float] = {}
        solve_weights = self._prepare_fit(data)

        # If B does not depend on every setting, each round revisits the three nearest solutions.
        @lru_cache(3 if len(self.SETTINGS_GRID) > self.SOLVER_SETTING_COUNT else 1)
        def fit_weights(_cache_key: tuple[int, ...]) -> tuple[Tensor, Tensor]:
            return solve_weights()

        def apply_point(point: tuple[int, ...]) -> None:
            settings = [values[index] for values, index in zip(self.SETTINGS_GRID, point, strict=True)]
            self.settings.copy_(torch.tensor(settings, dtype=torch.float64))
            self.neighbours, self.weights = fit_weights(point[: self.SOLVER_SETTING_COUNT])

        def evaluate_point(point: tuple[int, ...]) -> float:
            if point not in quality_by_point:
                apply_point(point)
                quality_by_point[point] = compute_quality(self.scores)
            return quality_by_point[point]

        best, previous_best = tuple(len(values) // 2 for values in self.SETTINGS_GRID), None
        while best != previous_best:
            previous_best = best
            for axis, values in enumerate(self.SETTINGS_GRID):
                indices = [index for index in (best[axis], best[axis] - 1, best[axis] + 1) if 0 <= index < len(values)]
                best = max(((*best[:axis], index, *best[axis + 1 :]) for index in indices), key=evaluate_point)
        apply_point(best)
        return list(self.settings.tolist())

    def learn(self, data: TrainingData) -> None:
        self.neighbours, self.weights = self._prepare_fit(data)()

    def _prepare_fit(self, data: TrainingData) -> Solver:
        """Set `log_popularity`, and return the solver of B for `data`."""
        self.log_popularity.copy_(torch.from_numpy(np.log1p(data.popularity)))
        return self.make_solver(data.baskets.matrix(self.items), data.popularity)

    def apply_weights(self, input_matrix: Matrix) -> Tensor:
        """Return `input_matrix @ B` as a dense tensor. Both are `[batch_size, item_count]`."""
        columns, values = (
            Columns(*input_matrix.shape, self.device),
            to_device(input_matrix.data, self.device).float()[None],
        )
        return columns.sum_table_rows(self.neighbours, self.weights, get_column_indices(input_matrix), values)[0]

    def scores(self, contexts: ContextT) -> Tensor:
        # The popularity term is far smaller than any weight, so it only breaks ties.
        return self.score_related_items(contexts).add_(self.log_popularity, alpha=1e-6)


def _adopt_stored_width(model: ItemItemModel[Any], state: dict[str, Tensor], prefix: str, *_: object) -> None:
    """Resize the table of `model` to the width of the one in `state`, if there is one."""
    if (stored := state.get(f"{prefix}weights")) is not None and stored.ndim == 2:
        shape = model.items, stored.shape[1]
        model.neighbours, model.weights = model.neighbours.new_empty(shape), model.weights.new_empty(shape)
