"""The division of a training profile into inputs and targets."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from models.awing import masking
from models.awing.masking import ProfileMasker
from tests.models.pairs import make_pairs


def mask_random_profiles(max_length, in_order):
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    pairs = make_pairs([rng.permutation(100)[: rng.integers(2, max_length)] for _ in range(50)], 100)
    pairs = replace(pairs, timestamp=pairs.timestamp // 3)  # three items share a timestamp
    users = rng.permutation(50)
    masker = ProfileMasker(pairs, 0.45, torch.device("cpu"), in_order=in_order)
    return pairs, users, masker.mask_profiles(torch.from_numpy(users))


@pytest.mark.parametrize("in_order", [True, False])
def test_inputs_and_targets_partition_each_profile(in_order):
    pairs, users, masked = mask_random_profiles(30, in_order)
    is_target, target_pairs, is_ordered = masked.target_weights > 0, [], []
    for row, user in enumerate(users):
        inputs, targets = (
            pairs.find_pairs(user, masked.items[row, mask[row]].numpy())[0] for mask in (masked.is_input, is_target)
        )
        assert sorted([*inputs, *targets]) == pairs.indices_by_user[user].tolist()
        assert len(inputs) == masked.input_counts[row] > 0 and len(targets)
        is_ordered.append(pairs.timestamp[inputs].max() <= pairs.timestamp[targets].min())
        target_pairs += targets.tolist()
    assert all(is_ordered) == in_order
    assert np.flatnonzero(~masked.is_visible).tolist() == sorted(target_pairs)
    assert masked.target_weights.sum() == pytest.approx(1)


@pytest.mark.parametrize("in_order", [True, False])
def test_window_holds_distinct_inputs_whose_weights_sum_to_the_input_count(in_order):
    masked = mask_random_profiles(100, in_order)[2]
    weights = masked.window.log_weights.exp()
    assert masked.input_counts.min() < weights.shape[1] < masked.input_counts.max()
    torch.testing.assert_close(weights.sum(1), masked.input_counts.float())
    for items, is_input, window_items, is_used in zip(
        masked.items, masked.is_input, masked.window.items, weights > 0, strict=True
    ):
        assert len(set(window_items[is_used].tolist()) & set(items[is_input].tolist())) == is_used.sum()


def test_long_profile_gives_consecutive_items_from_a_random_start(monkeypatch):
    monkeypatch.setattr(masking, "_WIDTH_RANGE", (5, 5))
    torch.manual_seed(0)
    masker = ProfileMasker(make_pairs([range(8), [9, 8]], 10), 0.45, torch.device("cpu"), in_order=True)
    rows = masker.mask_profiles(torch.zeros(50, dtype=torch.int64)).items.tolist()
    assert set(map(tuple, rows)) == {tuple(range(latest, latest - 5, -1)) for latest in range(4, 8)}
