"""The product of a constant sparse matrix and a dense tensor: `Y = S X`, with the gradient `dX = Sᵀ dY`.

Each direction is one `embedding_bag` call. Torch's built-in backward pass would sort the indices at every step.
"""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from models.matrices import Matrix
from models.tensors.device import to_device


class SparseTensor:
    """A matrix in CSR layout on a device, whose `@` with a table `[column_count, dim]` is differentiable in the table.

    `offsets` is `[row_count + 1]`, and `columns` and `weights` are `[entry_count]`. No method reads from the device.
    """

    def __init__(self, offsets: Tensor, columns: Tensor, weights: Tensor) -> None:
        self.offsets, self.columns, self.weights = offsets, columns, weights
        self._transposed: SparseTensor | None = None
        self._block_diagonal_by_count: dict[int, SparseTensor] = {}

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __matmul__(self, table: Tensor) -> Tensor:
        product: Tensor = _SparseProduct.apply(table, self) if torch.is_grad_enabled() else self.multiply_table(table)
        return product

    @cached_property
    def rows(self) -> Tensor:
        """Return the row of each entry, `[entry_count]`."""
        return torch.repeat_interleave(self.offsets.diff(), output_size=len(self.columns))

    def multiply_table(self, table: Tensor) -> Tensor:
        """Return the product with `table` outside autograd."""
        # Detaching selects the forward-only kernel, which saves nothing for a backward pass.
        table, weights = table.detach().contiguous(), self.weights.to(table.dtype)
        return functional.embedding_bag(
            self.columns, table, self.offsets, mode="sum", per_sample_weights=weights, include_last_offset=True
        )

    def transpose(self, column_count: int) -> "SparseTensor":
        """Return the transposed matrix, which is cached."""
        if self._transposed is None:
            columns, order = self.columns.sort(stable=True)
            offsets = torch.searchsorted(columns, torch.arange(column_count + 1, device=columns.device))
            self._transposed = SparseTensor(offsets, self.rows[order], self.weights[order])
        return self._transposed

    def repeat_diagonally(self, count: int, column_count: int) -> "SparseTensor":
        """Return the block-diagonal matrix of `count` copies, which is cached."""
        if count not in self._block_diagonal_by_count:
            copies = torch.arange(count + 1, device=self.columns.device)[:, None]
            offsets = self.offsets[:-1].add(copies, alpha=len(self.columns)).flatten()[: count * len(self) + 1]
            columns = self.columns.add(copies[:-1], alpha=column_count).flatten()
            self._block_diagonal_by_count[count] = SparseTensor(offsets, columns, self.weights.repeat(count))
        return self._block_diagonal_by_count[count]


class Sparse:
    """A constant matrix, `[row_count, column_count]`, whose `@` with a tensor is differentiable in that tensor."""

    def __init__(self, matrix: Matrix) -> None:
        self.matrix = matrix
        self._tensor_by_device: dict[torch.device, SparseTensor] = {}

    def __matmul__(self, table: Tensor) -> Tensor:
        """Multiply the matrix by `table`: `[column_count, dim]` to `[row_count, dim]`."""
        return self.get_tensor(table.device) @ table

    def transpose(self) -> "Sparse":
        """Return the transposed matrix as a new operator."""
        return Sparse(Matrix(self.matrix.T))

    def get_tensor(self, device: torch.device) -> SparseTensor:
        """Return the matrix on `device`, where it is cached."""
        if device not in self._tensor_by_device:
            matrix = self.matrix
            arrays = (
                matrix.indptr.astype(np.int64, copy=False),
                matrix.indices.astype(np.int64, copy=False),
                matrix.data,
            )
            self._tensor_by_device[device] = SparseTensor(*(to_device(array, device) for array in arrays))
        return self._tensor_by_device[device]


class _SparseProduct(torch.autograd.Function):
    """`SparseTensor.multiply_table` with a backward pass, and with a rule for the tables of stacked networks."""

    @staticmethod
    def forward(table: Tensor, matrix: SparseTensor) -> Tensor:
        return matrix.multiply_table(table)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.column_count, ctx.matrix = len(inputs[0]), inputs[1]

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return ctx.matrix.transpose(ctx.column_count).multiply_table(gradients[0]), None

    @staticmethod
    def vmap(info: Any, in_dims: tuple[int, None], *inputs: Any) -> tuple[Tensor, int]:
        tables, matrix = inputs[0].movedim(in_dims[0], 0), inputs[1]
        products = matrix.repeat_diagonally(*tables.shape[:2]) @ tables.flatten(0, 1)
        return products.unflatten(0, (len(tables), len(matrix))), 0
