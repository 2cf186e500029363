"""Solve EASE (Steck, 2019): `P = (XᵀX + λI)⁻¹` and `B = I − P / diag(P)`.

The dense inverse covers only the *core*, the most popular items. The *rare* items follow by block elimination. With
`XᵀX + λI = [[A, Cᵀ], [C, D]]`, `W = C A⁻¹` and the Schur complement `S = D − W Cᵀ`, the weight from i to j is:

    i core, j core:  −A⁻¹[i, j] / A⁻¹[j, j]           i core, j rare:  W[j, i]
    i rare, j core:  W[i, j] / (S[i, i] A⁻¹[j, j])    i rare, j rare:  S[i, j] / S[i, i]

These are the leading terms in 1 / diag(S). S is computed only for the rare pairs that share the most baskets, so time
and memory are linear in the item count. Without rare items, the solution is exact.
"""

import warnings

import numpy as np
import torch
from torch import Tensor

from graphstore.snapshot import IntArray
from models.baselines.shared_baskets import find_neighbours
from models.matrices import Matrix, pad_rows, split_rows
from models.tensors.device import to_device
from models.tensors.top_k import find_top_columns

_MAX_DENSE_ENTRIES = 2**21  # core_count × item_count, as far as _MIN_CORE_COUNT allows
_MIN_CORE_COUNT = 256


class EASESolver:
    """The parts of XᵀX that EASE needs, counted once for any number of penalties."""

    def __init__(
        self, baskets: Matrix, popularity: IntArray, width: int, device: torch.device, *, core_scale: int = 1
    ) -> None:
        """Count `baskets`, which is X, among the items with any `popularity`. A row of B keeps `width` weights.

        `core_scale` multiplies the limit on the size of the core.
        """
        items = np.argsort(-popularity, kind="stable")[: np.count_nonzero(popularity)]
        max_core_count = max(core_scale * _MAX_DENSE_ENTRIES // max(len(items), 1), _MIN_CORE_COUNT)
        self._core_count = min(max_core_count, len(items))
        self._items, self._table_shape = to_device(items, device), (len(popularity), width)
        baskets = Matrix(baskets[:, items])
        core_baskets, baskets_by_item = baskets[:, : self._core_count], Matrix(baskets.T)
        self._core_gram = torch.empty(len(items), self._core_count, device=device)  # A without λ, then C
        for rows in split_rows(np.full(len(items), self._core_count)):
            self._core_gram[to_device(rows, device)] = to_device(
                (baskets_by_item[rows] @ core_baskets).toarray(), device
            )
        self._rare_diagonal = to_device(baskets.power(2).sum(axis=0)[self._core_count :], device)
        self._rare_gram = find_neighbours(Matrix(baskets[:, self._core_count :]), width)
        self._rare_gram.sort_indices()

    def solve_weights(self, penalty: float) -> tuple[Tensor, Tensor]:
        """Return the columns and the values of the largest weights of B for λ = `penalty`, `[item_count, width]`."""
        core_count, device, width = self._core_count, self._items.device, self._table_shape[1]
        neighbours = torch.zeros(self._table_shape, dtype=torch.int32, device=device)
        weights = torch.zeros(self._table_shape, device=device)

        def set_rows(rows: IntArray, values: Tensor, columns: Tensor) -> None:
            top, items = find_top_columns(values.abs(), width), self._items[to_device(rows, device)]
            weights[items, : top.shape[1]] = values.gather(1, top)
            neighbours[items, : top.shape[1]] = columns.expand_as(values).gather(1, top).int()

        core_gram, cross_gram = self._core_gram[:core_count].clone(), self._core_gram[core_count:]
        core_gram.diagonal().add_(penalty)
        inverse = torch.cholesky_inverse(torch.linalg.cholesky(core_gram)).T  # symmetric; `.T` makes it row-major
        regression = cross_gram @ inverse  # W
        core_weights = (inverse / -inverse.diagonal()).fill_diagonal_(0)
        for rows in split_rows(np.full(core_count, len(self._items))) if core_count else ():
            chunk = slice(rows[0], rows[-1] + 1)
            set_rows(rows, torch.cat([core_weights[chunk], regression.T[chunk]], 1), self._items)
        for rows in split_rows(np.full(len(regression), core_count + width)) if len(regression) else ():
            chunk = slice(rows[0], rows[-1] + 1)
            schur_diagonal = self._rare_diagonal[chunk] + penalty - (cross_gram[chunk] * regression[chunk]).sum(1)
            schur_rows = _subtract_product(Matrix(self._rare_gram[chunk]), regression[chunk], cross_gram)
            padded_rows = pad_rows(schur_rows, int(np.diff(schur_rows.indptr).max()))
            rare_columns, rare_values = (to_device(array, device) for array in padded_rows)
            values = torch.cat([regression[chunk] / inverse.diagonal(), rare_values], 1).div_(schur_diagonal[:, None])
            columns = [self._items[:core_count].expand(len(rows), -1), self._items[core_count:][rare_columns]]
            set_rows(core_count + rows, values, torch.cat(columns, 1))
        return neighbours, weights


def _subtract_product(matrix: Matrix, left: Tensor, right: Tensor) -> Matrix:
    """Return `matrix − left @ rightᵀ` at the stored entries of `matrix`."""
    offsets, columns = (to_device(array, left.device) for array in (matrix.indptr, matrix.indices))
    entries = to_device(matrix.data, left.device)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # torch announces that CSR is in beta
        tensor = torch.sparse_csr_tensor(offsets, columns, entries, matrix.shape, check_invariants=False)
    values = torch.sparse.sampled_addmm(tensor, left, right.T, alpha=-1).values().cpu().numpy()
    return Matrix((values, matrix.indices, matrix.indptr), matrix.shape)
