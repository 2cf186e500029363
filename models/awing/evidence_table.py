"""Evidence scores in a training step, where they are computed on the device with fixed shapes."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from graphstore.snapshot import Ragged
from models.awing.evidence import Evidence, EvidenceFeatures, ItemFacts, StrengthNetwork
from models.layers.sparse import Sparse, SparseTensor
from models.matrices import Matrix, get_column_indices
from models.tensors.device import to_device
from models.tensors.static_shapes import Capacities, ExpandedRanges, expand_ranges


class EvidenceTable(NamedTuple):
    """A group's evidence, laid out as a dense `[row_count, group_size]` table of strengths."""

    entries: Evidence
    cells: Tensor  # [entry_count]: indices into the flattened table
    row_count: int
    weights: SparseTensor  # [candidate_count, row_count]


def compute_logits(
    queries: Tensor, keys: Tensor, evidence: EvidenceTable | None, network: StrengthNetwork | None
) -> Tensor:
    """Return `queries @ keys.T` plus the scores of `evidence`, as float32 `[group_size, candidate_count]`."""
    if not (evidence and network):
        return functional.linear(queries, keys).float()
    strengths = network.compute_strengths(evidence.entries)
    table = strengths.new_zeros(evidence.row_count * len(queries)).index_put_((evidence.cells,), strengths)
    return torch.addmm((evidence.weights @ table.view(evidence.row_count, -1)).T, queries, keys.T).float()


class EvidenceCounter:
    """The facts of each item on `device`."""

    def __init__(self, item_facts: ItemFacts, device: torch.device) -> None:
        self._padding_fact, self._features = item_facts.fact_count, EvidenceFeatures(item_facts, device)
        self._facts_by_evidence = DeviceLists(item_facts.facts_by_evidence, device)
        weights = item_facts.fact_weights
        self._facts_by_item = DeviceLists(get_column_indices(weights), device)
        padded_shape = weights.shape[0], self._padding_fact + 1
        self._weights = Sparse(Matrix((weights.data, weights.indices, weights.indptr), padded_shape)).get_tensor(device)

    def count_evidence(
        self, rows: Tensor, items: Tensor, is_real: Tensor, profile_sizes: Tensor, capacities: Capacities
    ) -> Evidence:
        """Return the evidence of the profiles that have `items[is_real]` in `rows`, sorted by fact."""
        row_count = len(profile_sizes)
        padding_key = self._padding_fact * row_count
        facts, ranges = self._facts_by_evidence.take_rows(items, is_real, capacities, "evidence")
        keys = rows.index_select(0, ranges.rows).add_(facts, alpha=row_count).where(ranges.is_entry, padding_key)
        keys = keys.int() if padding_key + row_count < 2**31 else keys  # which sorts twice as fast
        keys = functional.pad(keys.sort(stable=True).values, (0, 1), value=padding_key)
        run_ends = capacities.find_nonzero("distinct evidence", keys.diff().bool(), len(keys) - 1)
        keys, counts = keys.index_select(0, run_ends), functional.pad(run_ends, (1, 0), value=-1).diff().clamp_(min=1)
        facts = keys.div(row_count, rounding_mode="trunc").long()
        return self._features.describe_entries(keys.sub(facts, alpha=row_count), facts, counts, profile_sizes)

    def lay_out_evidence(
        self, entries: Evidence, group_size: int, items: Tensor | None, capacities: Capacities
    ) -> EvidenceTable:
        """Return the table of `entries`, and the weights of its rows for the candidates `items`, or for all items."""
        if items is None:
            cells = entries.users.add(entries.facts, alpha=group_size)
            return EvidenceTable(entries, cells, self._padding_fact + 1, self._weights)
        # A large catalogue can have millions of facts, so only those of the group's profiles get a row. The last row
        # takes the facts past the capacity, and has no weight.
        is_new_fact = functional.pad(entries.facts.diff().bool(), (1, 0))
        last_row = capacities.get_capacity("facts", is_new_fact) + 1
        rows = is_new_fact.cumsum(0).clamp_(max=last_row)
        row_by_fact = rows.new_full((self._padding_fact + 1,), last_row).scatter_(0, entries.facts, rows)
        facts, ranges = self._facts_by_item.take_rows(items, None, capacities, "candidate facts")
        columns = row_by_fact.index_select(0, facts)
        weights = self._weights.weights.index_select(0, ranges.indices) * (ranges.is_entry & (columns < last_row))
        cells = entries.users.add(rows, alpha=group_size)
        return EvidenceTable(entries, cells, last_row + 1, SparseTensor(ranges.offsets, columns, weights))


class DeviceLists:
    """`lists` on `device`."""

    def __init__(self, lists: Ragged, device: torch.device) -> None:
        self._starts, self._lengths = to_device(lists.offsets, device), to_device(lists.lengths, device)
        self._values = to_device(np.pad(lists.values, (0, 1)), device)  # the padding of a batch reads index 0

    def take_rows(
        self, rows: Tensor, mask: Tensor | None, capacities: Capacities, name: str
    ) -> tuple[Tensor, ExpandedRanges]:
        """Return the values of `rows` and their layout. A row is empty where `mask` is false."""
        lengths = self._lengths[rows] if mask is None else self._lengths[rows] * mask
        ranges = expand_ranges(self._starts[rows], lengths, capacities.get_capacity(name, lengths))
        return self._values.index_select(0, ranges.indices), ranges
