"""Padding and truncation to fixed sizes."""

import pytest
import torch

from models.tensors.static_shapes import Capacities, expand_ranges


@pytest.mark.parametrize(
    ("capacity", "offsets", "rows", "indices"),
    [(7, [0, 2, 2, 7], [0, 0, 2, 2, 2, 2, 2], [5, 6, 1, 2, 3, 0, 0]), (3, [0, 2, 2, 3], [0, 0, 2], [5, 6, 1])],
    ids=["padded", "truncated"],
)
def test_expanded_ranges_fill_their_capacity(capacity, offsets, rows, indices):
    ranges = expand_ranges(torch.tensor([5, 9, 1]), torch.tensor([2, 0, 3]), capacity)
    assert [tensor.tolist() for tensor in ranges] == [offsets, rows, indices, [index > 0 for index in indices]]


def test_calibration_covers_typical_sizes_and_is_independent_of_the_random_state():
    def find_random_indices(capacities):
        return capacities.find_nonzero("indices", torch.rand(1000) < 0.5, -1)

    lengths = set()
    for seed in range(3):
        state = torch.manual_seed(seed).get_state()
        capacities = Capacities.calibrate(find_random_indices, torch.device("cpu"))
        assert torch.equal(torch.get_rng_state(), state)
        indices = find_random_indices(capacities)
        assert indices[-1] == -1
        lengths.add(len(indices))
    assert len(lengths) == 1 and 500 < lengths.pop() < 650
