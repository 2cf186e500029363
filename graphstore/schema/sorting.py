"""Sort rows by integer columns."""

import numpy as np

from graphstore.snapshot import IntArray


def argsort_rows(*columns: IntArray) -> IntArray:
    """Return the indices that sort the rows stably by `columns`, the first of which is the most significant.

    Sorting values that are packed with their row index is several times as fast as `np.lexsort`.
    """
    order = row_indices = np.arange(len(columns[0]))
    index_bits = len(order).bit_length()
    for column in reversed(columns) if len(order) else ():
        values = column[order].astype(np.int64, copy=False)
        if (int(values.max()) - int(values.min())).bit_length() + index_bits > 63:
            values = np.unique(values, return_inverse=True)[1]
        order = order[np.sort((values - values.min()) << index_bits | row_indices) & (2**index_bits - 1)]
    return order
