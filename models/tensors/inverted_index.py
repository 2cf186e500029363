"""The dot products of sparse queries with every item's sparse features, as a dense tensor."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from graphstore.snapshot import FloatArray, IntArray, Ragged
from models.matrices import Matrix, take_entries
from models.tensors.device import to_device

# Adding a dense row costs about as much as scattering this share of its entries. It also bounds the dense rows' memory.
_MIN_DENSE_SHARE = 1 / 40


class InvertedIndex:
    """The items that have each feature. The few common features, which make up most of the work, get dense rows."""

    def __init__(self, item_features: Matrix, device: torch.device) -> None:
        """`item_features` is `[item_count, feature_count]`."""
        self._item_features, self._device = item_features, device
        self._items_by_feature = Matrix(item_features.T)
        is_dense = np.diff(self._items_by_feature.indptr) > _MIN_DENSE_SHARE * item_features.shape[0]
        self._dense_rows = to_device(self._items_by_feature[np.flatnonzero(is_dense)].toarray(), device)
        self._dense_row_by_feature = np.where(is_dense, is_dense.cumsum() - 1, -1)

    def match_items(self, items: Ragged, weights: FloatArray) -> Tensor:
        """Return `[len(items), item_count]`, for queries that sum the features of `items` times `weights`."""
        indices, features, values = take_entries(self._item_features, items.values)
        return self._multiply_queries(len(items), items.row_indices[indices], features, values * weights[indices])

    def match_features(self, features: Ragged, weights: FloatArray) -> Tensor:
        """Return `[len(features), item_count]`, for queries that have `weights` at each row's `features`."""
        return self._multiply_queries(len(features), features.row_indices, features.values, weights)

    def _multiply_queries(self, row_count: int, rows: IntArray, features: IntArray, weights: FloatArray) -> Tensor:
        """Return the products of the queries whose entries, which may repeat, are `(rows, features, weights)`."""
        (dense_count, item_count), dense_rows = self._dense_rows.shape, self._dense_row_by_feature[features]
        is_dense = dense_rows >= 0
        dense_weights = np.bincount((rows * dense_count + dense_rows)[is_dense], weights[is_dense]).astype(np.float32)
        (cells,) = dense_weights.nonzero()
        products = functional.embedding_bag(
            to_device(cells % max(dense_count, 1), self._device),
            self._dense_rows,
            to_device(cells.searchsorted(np.arange(row_count) * dense_count), self._device),
            mode="sum",
            per_sample_weights=to_device(dense_weights[cells], self._device),
        )
        is_sparse = ~is_dense
        indices, items, values = take_entries(self._items_by_feature, features[is_sparse])
        cells, values = (rows[is_sparse] * item_count)[indices] + items, weights[is_sparse][indices] * values
        products.view(-1).scatter_add_(0, to_device(cells, self._device), to_device(values, self._device))
        return products
