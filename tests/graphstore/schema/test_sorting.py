import numpy as np
import pytest

from graphstore.schema.sorting import argsort_rows


@pytest.mark.parametrize("row_count", [0, 1, 256])
@pytest.mark.parametrize("values", [[-3, 0, 7], [-(2**63), 0, 2**63 - 1], [0, 2**54 - 1], [0, 2**54]])
def test_order_equals_that_of_lexsort(row_count, values):
    first, second = np.random.default_rng(0).choice(values, (2, row_count))
    assert argsort_rows(first, second).tolist() == np.lexsort((second, first)).tolist()
