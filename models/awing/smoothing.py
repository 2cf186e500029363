"""The product `Aᵀ A X` with the normalized interaction matrix `A = D^-½ M D^-½`, in which a step masks some pairs."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from graphstore.snapshot import Ragged
from models.awing.structure import AWINGStructure
from models.layers.sparse import SparseTensor
from models.tensors.device import to_device


class Smoothing:
    """`A`, `[user_count, item_count]`, and its transpose on `device`."""

    def __init__(self, structure: AWINGStructure, device: torch.device) -> None:
        pairs, items_by_user = structure.pairs, structure.pairs.items_by_user
        weights = (items_by_user.lengths[pairs.user] * pairs.popularity[pairs.item]).astype(np.float32) ** -0.5
        pairs_by_item = Ragged.from_pairs(pairs.item, np.arange(len(weights)), pairs.items)
        order = pairs_by_item.values
        self._to_users, self._to_items = (
            SparseTensor(*(to_device(array, device) for array in arrays))
            for arrays in (
                (items_by_user.offsets, pairs.item, weights),
                (pairs_by_item.offsets, pairs.user[order], weights[order]),
            )
        )
        self._pair_by_transposed_entry = to_device(order, device)
        # A row of `Aᵀ A` sums to more with the item's popularity. In a large dataset, that makes training unstable.
        gains = np.bincount(pairs.item, weights * np.bincount(pairs.user, weights)[pairs.user], pairs.items)
        scales = structure.config.smoothing / (gains / (structure.config.max_smoothing_gain or np.inf)).clip(min=1)
        self.scales = to_device(scales.astype(np.float32)[:, None], device)  # [item_count, 1]: of the product's rows

    def smooth_items(self, items: Tensor, is_visible: Tensor | None = None) -> Tensor:
        """Return `Aᵀ A items`, `[item_count, dim]`. `is_visible`, `[pair_count]`, is False for masked pairs."""
        matrices = [self._to_users, self._to_items]
        if is_visible is not None:
            factors = is_visible, is_visible.index_select(0, self._pair_by_transposed_entry)
            matrices = [
                SparseTensor(matrix.offsets, matrix.columns, matrix.weights * factor)
                for matrix, factor in zip(matrices, factors, strict=True)
            ]
        product: Tensor = _SymmetricProduct.apply(items, matrices)
        return product


class _SymmetricProduct(torch.autograd.Function):
    """`Aᵀ A X`, whose gradient is the same product, with a rule for the tables of stacked networks."""

    @staticmethod
    def forward(table: Tensor, matrices: list[SparseTensor]) -> Tensor:
        return matrices[1].multiply_table(matrices[0].multiply_table(table))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.matrices = inputs[1]

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return _SymmetricProduct.forward(gradients[0], ctx.matrices), None

    @staticmethod
    def vmap(info: Any, in_dims: tuple[int, Any], *inputs: Any) -> tuple[Tensor, int]:
        tables = inputs[0].movedim(in_dims[0], 1)
        return _SymmetricProduct.apply(tables.flatten(1), inputs[1]).view(tables.shape), 1
