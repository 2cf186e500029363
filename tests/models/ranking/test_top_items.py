"""`find_top_items` against a sort of each row."""

import numpy as np
import pytest
import torch

from models.ranking.top_items import find_top_items


@pytest.mark.parametrize("k", [1, 10, 299, 500])
@pytest.mark.parametrize("uses_popularity", [False, True])
def test_top_items_equal_prefix_of_sorted_row(k, uses_popularity):
    rng = np.random.default_rng(0)
    popularity = rng.integers(0, 5, 300) * uses_popularity
    scores = (rng.normal(size=(12, 300)) * np.logspace(-1, 4, 12)[:, None]).round().astype(np.float32)
    scores[rng.random(scores.shape) < np.linspace(0, 1, 12)[:, None]] = -np.inf
    top = find_top_items(torch.from_numpy(scores), k, popularity if uses_popularity else None)
    for row, items, values in zip(scores, *top, strict=True):
        expected = sorted(np.flatnonzero(row > -np.inf), key=lambda item, row=row: (-row[item], popularity[item]))[:k]
        assert items[values > -np.inf].tolist() == expected
        assert values[: len(expected)].tolist() == row[expected].tolist()
