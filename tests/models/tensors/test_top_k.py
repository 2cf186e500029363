"""`find_top_columns` selects the same values as `topk`."""

import pytest
import torch

from models.tensors.top_k import find_top_columns


@pytest.mark.parametrize(("column_count", "k"), [(7, 10), (160, 10), (1003, 10), (1003, 1)])
def test_top_columns_match_topk(column_count, k):
    values = torch.randn(4, column_count, generator=torch.Generator().manual_seed(0))
    values[1], values[2, 3:], values[3, -1] = values[1].round(), -torch.inf, 9
    columns = find_top_columns(values, k)
    assert all(len(row.unique()) == min(k, column_count) for row in columns)
    assert values.gather(1, columns).sort(descending=True).values.equal(values.topk(min(k, column_count)).values)
