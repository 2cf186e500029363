"""HyCoRec's precomputed inputs on a device, and the batches that are selected from them there."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from graphstore.snapshot import IntArray
from models.hycorec.inputs import WORD_GROUP_COUNT, HyCoRecInputs, RaggedFeatures
from models.layers.ragged_batch import RaggedBatch, RaggedTable
from models.matrices import Matrix, get_column_indices
from models.tensors.device import to_device


class HyCoRecBatch(NamedTuple):
    """The fields of `HyCoRecInputs` for a batch of samples."""

    speaker: Tensor
    history_weights: Tensor
    messages: Tensor | None
    mentions: RaggedBatch
    copy_candidates: RaggedBatch | None
    reviewed_items: RaggedBatch | None
    words: RaggedBatch
    keywords: RaggedBatch | None
    aspects: dict[str, RaggedBatch]


class SampleTables:
    """A copy of `inputs` on `device`."""

    def __init__(self, inputs: HyCoRecInputs, device: torch.device) -> None:
        def convert_lists(lists: RaggedFeatures) -> RaggedTable:
            return RaggedTable(lists.indices, device, features=lists.features)

        def convert_matrix(matrix: Matrix, blocks: IntArray, block_size: int) -> RaggedTable:
            rows_by_sample = blocks[:, None] * block_size + np.arange(block_size)
            return RaggedTable(get_column_indices(matrix), device, matrix.data, rows_by_sample=rows_by_sample)

        samples = np.arange(len(inputs.speaker))
        self._speaker = to_device(inputs.speaker, device)
        self._history_weights = to_device(inputs.history_weights, device)
        self._messages = None if inputs.messages is None else to_device(inputs.messages, device)
        self._mentions = convert_lists(inputs.mentions)
        self._copy_candidates = convert_lists(inputs.copy_candidates) if inputs.copy_candidates else None
        self._reviewed_items = None if inputs.reviewed_items is None else RaggedTable(inputs.reviewed_items, device)
        self._words = convert_matrix(inputs.words, samples, WORD_GROUP_COUNT)
        self._keywords = None if inputs.keywords is None else convert_matrix(inputs.keywords, samples, 1)
        self._aspects = {
            kind: convert_matrix(matrix, inputs.history_by_sample, inputs.rows_per_history)
            for kind, matrix in inputs.aspects.items()
        }

    def take_batch(self, samples: Tensor, dropout_rate: float) -> HyCoRecBatch:
        """Return the inputs of `samples`, dropping entire words and history items at `dropout_rate`."""

        def take_with_dropout(table: RaggedTable) -> RaggedBatch:
            batch = table.take_batch(samples)
            batch.weights = functional.dropout(batch.weights, dropout_rate)
            return batch

        return HyCoRecBatch(
            speaker=self._speaker[samples],
            history_weights=self._history_weights[samples],
            messages=None if self._messages is None else self._messages.index_select(0, samples).float(),
            mentions=self._mentions.take_batch(samples),
            copy_candidates=self._copy_candidates.take_batch(samples) if self._copy_candidates else None,
            reviewed_items=self._reviewed_items.take_batch(samples) if self._reviewed_items else None,
            words=take_with_dropout(self._words),
            keywords=take_with_dropout(self._keywords) if self._keywords else None,
            aspects={kind: take_with_dropout(table) for kind, table in self._aspects.items()},
        )
