"""The EASE solver and the table that it fills, against dense references."""

import numpy as np
import pytest
import torch

from models import matrices
from models.baselines import ease_solver, item_item
from models.baselines.ease_solver import EASESolver
from models.baselines.neighbours import EASE
from models.config import ModelConfig
from models.matrices import Matrix

ITEM_COUNT, PENALTY = 30, 40.0


@pytest.fixture
def baskets(monkeypatch):
    """Return dense baskets whose items have ascending popularity. Item 0 is in none."""
    monkeypatch.setattr(matrices, "_ENTRIES_PER_CHUNK", 100)
    return np.float32(np.random.default_rng(0).random((200, ITEM_COUNT)) < np.linspace(0, 0.8, ITEM_COUNT) ** 2)


def solve_as_matrix(baskets, width=ITEM_COUNT):
    solver = EASESolver(Matrix(baskets), baskets.sum(0).astype(int), width, torch.device("cpu"))
    solver.solve_weights(1.0)  # must not affect the next solution
    neighbours, weights = solver.solve_weights(PENALTY)
    return torch.zeros(ITEM_COUNT, ITEM_COUNT).scatter_add_(1, neighbours.long(), weights).numpy()


def solve_reference(baskets):
    inverse = np.linalg.inv(np.float64(baskets.T @ baskets) + PENALTY * np.eye(baskets.shape[1]))
    return np.eye(len(inverse)) - inverse / inverse.diagonal()


def test_small_catalogue_is_solved_exactly(baskets):
    np.testing.assert_allclose(solve_as_matrix(baskets), solve_reference(baskets), atol=1e-5)


def test_narrow_table_keeps_the_weights_of_largest_magnitude(baskets):
    expected = solve_reference(baskets)
    expected[np.abs(expected) < np.sort(np.abs(expected))[:, -5, None]] = 0
    np.testing.assert_allclose(solve_as_matrix(baskets, 5), expected, atol=1e-5)


def test_weights_of_rare_items_approximate_the_exact_solution(baskets, monkeypatch):
    monkeypatch.setattr(ease_solver, "_MAX_DENSE_ENTRIES", 0)
    monkeypatch.setattr(ease_solver, "_MIN_CORE_COUNT", 15)
    weights, expected = solve_as_matrix(baskets), solve_reference(baskets)
    core, rare = np.split(np.argsort(-baskets.sum(0), kind="stable"), [15])
    is_rare = np.isin(np.arange(ITEM_COUNT), rare)
    expected[np.outer(is_rare, is_rare) & (baskets.T @ baskets == 0)] = 0
    for block in (np.ix_(sources, targets) for sources in (core, rare) for targets in (core, rare)):
        assert np.linalg.norm(weights[block] - expected[block]) < 0.2 * np.linalg.norm(expected[block])


def test_empty_baskets_give_zero_weights():
    assert not solve_as_matrix(np.zeros((3, ITEM_COUNT), np.float32)).any()


def test_stored_table_of_another_width_loads_unchanged(sample, monkeypatch):
    stored = EASE(sample.graph, ModelConfig())
    stored.weights.normal_()
    monkeypatch.setattr(item_item, "_MAX_WIDTH", 7)
    model = EASE(sample.graph, ModelConfig())
    model.load_state_dict(stored.state_dict())
    assert torch.equal(model.weights, stored.weights)
