"""Operations on SciPy CSR matrices in host memory."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from graphstore.snapshot import BoolArray, FloatArray, IntArray, Ragged
from graphstore.snapshot.ragged import concatenate_ranges

Matrix = sparse.csr_array

_ENTRIES_PER_CHUNK = 2**20


def build_weighted_matrix(
    rows: Ragged, weights: NDArray[np.floating] | NDArray[np.integer], column_count: int
) -> Matrix:
    """Return a `[len(rows), column_count]` matrix with each weight in the column given by `rows.values`.

    `weights` is aligned with `rows.values`. The weights of a column that repeats within a row are summed.
    """
    return Matrix((weights.astype(np.float32), rows.values.copy(), rows.offsets.copy()), (len(rows), column_count))


def normalized(matrix: Matrix, power: float = 1.0) -> Matrix:
    """Return `matrix` with each row divided by its sum raised to `power`. An empty row stays empty."""
    matrix = matrix.tocsr(copy=True)
    row_sums = np.asarray(matrix @ np.ones(matrix.shape[1], np.float32), np.float32)
    matrix.data = matrix.data * np.repeat(np.where(row_sums > 0, row_sums, 1) ** -power, np.diff(matrix.indptr))
    return Matrix(matrix)


def get_column_indices(matrix: Matrix) -> Ragged:
    """Return the column indices of each row's stored entries, aligned with `matrix.data`."""
    return Ragged(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64))


def take_entries(matrix: Matrix, rows: IntArray) -> tuple[IntArray, IntArray, FloatArray]:
    """Return the entries of `matrix[rows]`: their indices into `rows`, their columns and their values."""
    starts = matrix.indptr[rows].astype(np.int64)
    lengths = matrix.indptr[rows + 1] - starts
    entries = concatenate_ranges(starts, lengths)
    return np.arange(len(rows)).repeat(lengths), matrix.indices[entries].astype(np.int64), matrix.data[entries]


def build_selection_matrix(rows: IntArray, column_count: int) -> Matrix:
    """Return the one-hot matrix S, `[len(rows), column_count]`, for which `S @ table` equals `table[rows]`."""
    return Ragged(np.arange(len(rows) + 1), rows).matrix(column_count)


def select_columns(matrix: Matrix, column_mask: BoolArray) -> Matrix:
    """Return `matrix[:, column_mask]`, preserving the order of the entries within each row."""
    entries = np.flatnonzero(column_mask[matrix.indices])
    columns = (column_mask.cumsum() - 1)[matrix.indices[entries]]
    shape = matrix.shape[0], int(column_mask.sum())
    return Matrix((matrix.data[entries], columns, entries.searchsorted(matrix.indptr)), shape)


def compute_tf_idf(features: Matrix) -> Matrix:
    """Return TF-IDF weights with binary term frequencies. Each non-empty row has unit L2 norm."""
    features = Matrix((features > 0).astype(np.float32))
    idf = np.log((1 + features.shape[0]) / (1 + features.sum(axis=0))).astype(np.float32)
    return Matrix(normalized(Matrix(features * idf**2)).sqrt())


def split_rows(entry_counts: IntArray | FloatArray) -> list[IntArray]:
    """Return consecutive ranges of rows whose `entry_counts`, `[row_count]`, sum to about `_ENTRIES_PER_CHUNK`."""
    chunk_starts = np.flatnonzero(np.diff(entry_counts.cumsum(dtype=np.int64) // _ENTRIES_PER_CHUNK)) + 1
    return np.split(np.arange(len(entry_counts)), chunk_starts)


def keep_largest_entries(matrix: Matrix, max_length: int) -> Matrix:
    """Return `matrix` with only the `max_length` largest entries of each row, in any order."""
    starts = matrix.indptr.astype(np.int64)
    lengths = np.diff(starts)
    entries = concatenate_ranges(starts[:-1], lengths.clip(max=max_length))
    offsets = np.r_[0, lengths.clip(max=max_length).cumsum()]
    # One partition per long row is several times faster than one sort of all entries.
    for row in np.flatnonzero(lengths > max_length).tolist():
        start, end = starts[row : row + 2]
        largest = matrix.data[start:end].argpartition(-max_length)[-max_length:]
        entries[offsets[row] : offsets[row + 1]] = start + largest
    return Matrix((matrix.data[entries], matrix.indices[entries], offsets), matrix.shape)


def pad_rows(matrix: Matrix, width: int) -> tuple[NDArray[np.int32], FloatArray]:
    """Return the column indices and the values of `matrix`, each `[row_count, width]` and padded with 0."""
    is_entry = np.arange(width) < np.diff(matrix.indptr)[:, None]
    columns, values = np.zeros(is_entry.shape, np.int32), np.zeros(is_entry.shape, np.float32)
    columns[is_entry], values[is_entry] = matrix.indices, matrix.data
    return columns, values
