"""The order and the weights of a profile's items."""

import numpy as np
import pytest

from graphstore.snapshot import Ragged
from models.interactions.splits import Profiles
from tests.models.pairs import make_pairs


def test_ages_and_strengths_are_ranks_within_each_profile():
    items = Ragged.from_lists([[0, 1, 2, 3], [], [5, 6]])
    profiles = Profiles(np.arange(3), items, np.array([30, 10, 30, 20, 7, 9]), np.array([5, 4, 4, 1, 900, 900], "f"))
    assert profiles.ages.tolist() == [0.5, 3, 0.5, 2, 1, 0]
    assert profiles.strengths.tolist() == [0.375, 0, 0, -0.375, 0, 0]
    assert profiles.compute_recency_weights(1).tolist() == pytest.approx(np.exp([0, -2.5, 0, -1.5, -1, 0]))


def test_profile_without_times_or_weights_treats_its_items_alike():
    profiles = Profiles(np.array([-1]), Ragged.from_lists([[4, 2, 9]]))
    assert profiles.compute_recency_weights(3).tolist() == [1, 1, 1]
    assert profiles.strengths.tolist() == [0, 0, 0]


def test_item_named_in_a_request_is_later_than_the_stored_items():
    pairs = make_pairs([[2, 0], [3, 1]], 4)
    profiles = pairs.build_profiles(np.array([0, -1]), Ragged.from_lists([[0, 2, 3], [3, 1]]))
    assert profiles.ages.tolist() == [1, 2, 0, 0.5, 0.5]
