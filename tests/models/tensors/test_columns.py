"""The operations on all items and on a shortlist, against dense matrices."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from graphstore.snapshot import Ragged
from models.tensors import columns as columns_module
from models.tensors.columns import Columns, Shortlist
from models.tensors.functions import apply_asinh

ITEM_COUNT = 12
PROFILES = Ragged.from_lists([[3, 1, 7], [], [0], [11, 3, 3, 5], [2]])


@pytest.fixture(params=["all", "shortlist"])
def columns_and_items(request, monkeypatch):
    torch.manual_seed(0)
    for name, size in {"_ENTRIES_PER_BLOCK": 8, "_SLOTS_PER_BLOCK": 12, "_ROWS_PER_BLOCK": 2}.items():
        monkeypatch.setattr(columns_module, name, size)
    if request.param == "all":
        return Columns(len(PROFILES), ITEM_COUNT, "cpu"), torch.arange(ITEM_COUNT).expand(len(PROFILES), -1)
    items = torch.rand(len(PROFILES), ITEM_COUNT).argsort()[:, :6]
    return Shortlist(items, ITEM_COUNT, torch.zeros(len(PROFILES), 1)), items


def make_table():
    neighbours, weights = torch.randint(ITEM_COUNT, (ITEM_COUNT, 4)), torch.randn(ITEM_COUNT, 4)
    return neighbours.int(), weights, torch.zeros(ITEM_COUNT, ITEM_COUNT).scatter_add(1, neighbours, weights)


def test_table_products_equal_dense_products(columns_and_items):
    (columns, items), (neighbours, weights, matrix) = columns_and_items, make_table()
    values, dense_values = torch.randn(2, len(PROFILES.values)), torch.zeros(2, len(PROFILES), ITEM_COUNT)
    for entry, (row, item) in enumerate(zip(PROFILES.row_indices, PROFILES.values, strict=True)):
        dense_values[:, row, item] += values[:, entry]
    row_sums, neighbour_sums = ((dense_values @ table).take_along_dim(items[None], 2) for table in (matrix, matrix.T))
    assert_close(columns.sum_table_rows(neighbours, weights, PROFILES, values), row_sums)
    assert_close(columns.sum_neighbours(neighbours, weights, dense_values), neighbour_sums)
    assert_close(columns.multiply_vectors(dense_values[0], matrix), neighbour_sums[0])
    features, slots = Ragged.from_lists(neighbours.tolist()), torch.arange(ITEM_COUNT).flip(0)
    assert_close(columns.sum_features(features, weights.flatten(), slots, dense_values[0].flip(1)), neighbour_sums[0])
    assert_close(columns.multiply_values(row_sums, matrix)[1], columns.expand_values(row_sums[1], 0) @ matrix)


def test_positions_index_the_scored_items(columns_and_items):
    columns, items = columns_and_items
    positions = columns.locate_items(PROFILES)
    all_positions = columns.find_positions(torch.arange(ITEM_COUNT).expand(len(PROFILES), -1))
    for row, row_items in enumerate(items.tolist()):
        assert [row_items[index] for index in positions[row]] == [item for item in PROFILES[row] if item in row_items]
        expected = [row_items.index(item) if item in row_items else -1 for item in range(ITEM_COUNT)]
        assert all_positions[row].tolist() == expected


def test_asinh_is_within_its_tolerance():
    values = torch.from_numpy(np.float32([0, 1e-9, 1e-3, 0.5, 3, 1e4]))
    values = torch.cat([values, -values])
    assert_close(apply_asinh(values), values.asinh(), atol=1e-6, rtol=0)
