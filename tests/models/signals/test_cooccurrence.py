"""The tables of co-occurring and of following items, against values worked out by hand."""

import numpy as np
import pytest
import torch

from graphstore.snapshot import Ragged
from models import matrices
from models.signals import item_table
from models.signals.cooccurrence import CosineNeighbours, Transitions
from models.tensors.columns import Columns
from tests.models.pairs import make_pairs


@pytest.fixture(params=[2**23, 1], autouse=True)
def chunk_size(request, monkeypatch):
    monkeypatch.setattr(matrices, "_ENTRIES_PER_CHUNK", request.param)


def get_row(table, item):
    return table.sum_rows(Ragged.from_lists([[item]]), torch.ones(1, 1), Columns(1, len(table.weights), "cpu"))[
        0, 0
    ].tolist()


def test_cosine_is_shrunk_and_omits_the_item_itself():
    table = CosineNeighbours(5)
    table.learn(make_pairs([[0, 1], [0, 1, 2], [3]], 5))
    assert get_row(table, 0) == pytest.approx([0, 2 / (2 + 5), 1 / (2**0.5 + 5), 0, 0])
    assert get_row(table, 4) == [0] * 5


def test_transitions_favour_near_and_later_items_of_the_same_user():
    table = Transitions(6)
    table.learn(make_pairs([[3, 1, 0, 2], [4, 5]], 6))
    weights = np.array([np.exp(-0.1), 0, np.exp(-0.2), 0.3 * np.exp(-0.1), 0, 0])
    assert get_row(table, 1) == pytest.approx(weights / weights.sum())


def test_narrow_table_keeps_the_largest_entries_of_the_latest_fit(monkeypatch):
    monkeypatch.setattr(item_table, "_MAX_WIDTH", 2)
    table = Transitions(6)
    table.learn(make_pairs([[0, 5, 3, 1, 2]], 6))
    assert np.flatnonzero(get_row(table, 0)).tolist() == [3, 5]
    table.learn(make_pairs([[0, 4]], 6))
    assert get_row(table, 0) == pytest.approx([0, 0, 0, 0, 1, 0])


def test_narrow_table_ranks_transitions_by_their_sum_over_users(monkeypatch):
    monkeypatch.setattr(item_table, "_MAX_WIDTH", 1)
    table = Transitions(4)
    table.learn(make_pairs([[0, 1, 3], [0, 2, 3]], 4))
    assert get_row(table, 0) == pytest.approx([0, 0, 0, np.exp(-0.2) / (np.exp(-0.1) + np.exp(-0.2))])
