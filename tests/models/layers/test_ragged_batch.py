"""Batches that are selected on a device, compared with the same rows of a dense matrix."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from graphstore.snapshot import Ragged
from models.layers.ragged_batch import RaggedTable
from models.matrices import build_weighted_matrix

CPU = torch.device("cpu")


@pytest.mark.parametrize("batch_size", [1, 7, 300, 500])
def test_batch_has_the_lists_of_its_samples_in_a_fixed_shape(batch_size):
    rng = np.random.default_rng(batch_size)
    lengths = rng.geometric(0.3, 80) - 1
    lists = Ragged.from_lengths(lengths, rng.integers(20, size=lengths.sum()))
    weights, rows_by_sample = rng.random(lengths.sum(), np.float32), rng.integers(80, size=(500, 2))
    table = RaggedTable(lists, CPU, weights, 2 * weights[:, None], rows_by_sample)
    dense, embeddings = build_weighted_matrix(lists, weights, 20).toarray(), torch.randn(20, 4, requires_grad=True)
    capacities = set()
    for _ in range(5):
        samples = rng.permutation(500)[:batch_size]
        batch, rows = table.take_batch(torch.from_numpy(samples)), rows_by_sample[samples].ravel()
        products = batch @ embeddings, torch.from_numpy(dense[rows]) @ embeddings
        assert_close(*products)
        assert_close(
            *(torch.autograd.grad(product.square().sum(), embeddings) for product in products), rtol=1e-4, atol=1e-3
        )
        padded_features = batch.pad_rows(batch.features[:, 0] * (batch.weights > 0), batch.max_length)
        assert_close(
            padded_features,
            torch.from_numpy(lists.to_padded(0, 2 * weights, batch.max_length)[rows])[:, : batch.max_length],
        )
        capacities.add(len(batch.columns))
    assert len(capacities) == 1


def test_table_without_values_gives_zeros():
    batch = RaggedTable(Ragged.from_lists([[], [], []]), CPU).take_batch(torch.tensor([2, 0]))
    assert torch.equal(batch @ torch.ones(5, 4), torch.zeros(2, 4))
    assert torch.equal(batch.average_rows(torch.ones(0, 4), batch.weights), torch.zeros(2, 4))
