"""Find, for each item, the items that share the most baskets with it."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from graphstore.filesystem.progress import track_progress
from graphstore.snapshot import FloatArray, IntArray
from models.matrices import Matrix, keep_largest_entries, split_rows


def find_neighbours(
    baskets: Matrix, max_count: int, compute_divisors: Callable[[IntArray, Matrix], FloatArray] | None = None
) -> Matrix:
    """Return the `max_count` largest off-diagonal entries in each row of XᵀX, where X is `baskets`.

    XᵀX is computed in chunks of rows. `compute_divisors` takes a chunk's row indices and the chunk, and returns a
    divisor for each of its entries.
    """
    baskets_by_item, chunks = Matrix(baskets.T), []
    entry_counts = (baskets_by_item @ np.diff(baskets.indptr)).clip(max=baskets.shape[1])
    for items in track_progress(split_rows(entry_counts), "Counting co-occurrences"):
        counts = Matrix(baskets_by_item[items] @ baskets)
        if compute_divisors:
            counts.data /= compute_divisors(items, counts)
        counts.data[counts.indices == items.repeat(np.diff(counts.indptr))] = 0
        chunks.append(keep_largest_entries(counts, max_count))
    neighbours = Matrix(sparse.vstack(chunks))
    neighbours.eliminate_zeros()
    return neighbours


def find_cosine_neighbours(baskets: Matrix, max_count: int, shrinkage: float) -> Matrix:
    """Return each item's `max_count` largest cosines to other items, with `shrinkage` added to the denominator."""
    norms = np.sqrt(baskets.sum(axis=0), dtype=np.float32)

    def compute_divisors(items: IntArray, counts: Matrix) -> FloatArray:
        return np.asarray(norms[items].repeat(np.diff(counts.indptr)) * norms.take(counts.indices) + shrinkage)

    return find_neighbours(baskets, max_count, compute_divisors)
