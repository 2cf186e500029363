"""The loss of `users=id`: BPR on single pairs, each against `negatives` random items outside its user's profile.

The items come from one pool per step, so that a step encodes few, and are weighted by a softmax of their scores. With
only the top-scored one, a weak model would minimize the loss by shrinking all scores to 0.
"""

from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from models.awing.evidence_table import DeviceLists, EvidenceCounter, EvidenceTable
from models.awing.structure import AWINGStructure, UserGraphEdges
from models.interactions.network import compute_bpr_loss
from models.layers.typed_edges import ChunkedEdges
from models.tensors.device import to_device
from models.tensors.static_shapes import Capacities

_NEGATIVE_POOL_SIZE = 256  # random items per step
_NEGATIVE_TEMPERATURE = 0.5  # of the softmax that weights a pair's negatives


class PairBatch(NamedTuple):
    """All that the loss needs of a batch of pairs and that does not depend on the weights."""

    users: Tensor  # [user_capacity]: distinct, except for padding
    items: Tensor  # [item_capacity]: likewise
    cells: Tensor  # [batch_size, 1 + negatives]: indices into the flattened scores of `users` and `items`
    is_own_item: Tensor  # [batch_size, negatives]
    is_visible: Tensor  # [pair_count]: False for the batch's pairs
    edges: list[ChunkedEdges]  # into `items` and `users`, without the batch's pairs
    evidence: EvidenceTable | None


class PairSamples:
    """The training pairs of `structure` on `device`."""

    def __init__(self, structure: AWINGStructure, device: torch.device) -> None:
        self._pairs, self._negative_count, self._device = (pairs := structure.pairs), structure.config.negatives, device
        self._users, self._items, self._keys = (
            to_device(array, device) for array in (pairs.user, pairs.item, pairs.keys)
        )
        self._edges = structure.get_shared(UserGraphEdges, device)
        self._counter = EvidenceCounter(structure.item_facts, device) if structure.config.evidence else None
        self._profiles = DeviceLists(pairs.items_by_user, device)
        self.get_capacities = cache(self._calibrate_capacities)

    def _calibrate_capacities(self, batch_size: int) -> Capacities:
        def prepare_random_batch(capacities: Capacities) -> None:
            rows = torch.randint(len(self._keys), (batch_size,), device=self._device)
            self.prepare_batch(rows, capacities)

        return Capacities.calibrate(prepare_random_batch, self._device)

    def prepare_batch(self, rows: Tensor, capacities: Capacities) -> PairBatch:
        """Draw negatives for the pairs `rows`, and select what their scores depend on."""
        pairs, edges, pair_users = self._pairs, self._edges, self._users[rows, None]
        pool = torch.randint(pairs.items, (_NEGATIVE_POOL_SIZE,), device=self._device)
        negatives = pool[torch.randint(len(pool), (len(rows), self._negative_count), device=self._device)]
        keys = negatives.add(pair_users, alpha=pairs.items)
        is_own_item = self._keys[torch.searchsorted(self._keys[:-1], keys)] == keys
        users, user_indices = _find_distinct(pair_users, pairs.users, capacities, "users")
        pair_items = torch.cat([self._items[rows, None], negatives], 1)
        items, item_indices = _find_distinct(pair_items, pairs.items, capacities, "items")
        is_visible = torch.ones_like(self._keys, dtype=torch.bool).index_fill_(0, rows, value=False)
        selected_edges = [
            edges.facts.select_edges(items, 0, capacities),
            edges.to_items.select_edges(items, 0, capacities, is_visible),
            edges.to_users.select_edges(users, len(items), capacities, is_visible),
        ]
        is_user, evidence = users < pairs.users, None
        users, items = users.clamp(max=pairs.users - 1), items.clamp(max=pairs.items - 1)
        if self._counter:
            profile_items, ranges = self._profiles.take_rows(users, is_user, capacities, "profiles")
            is_input = ranges.is_entry & is_visible[ranges.indices]
            sizes = torch.zeros_like(users).index_add_(0, ranges.rows, is_input.long()).clamp_(min=1)
            entries = self._counter.count_evidence(ranges.rows, profile_items, is_input, sizes, capacities)
            evidence = self._counter.lay_out_evidence(entries, len(users), items, capacities)
        cells = item_indices.add_(user_indices, alpha=len(items))
        return PairBatch(users, items, cells, is_own_item, is_visible, selected_edges, evidence)


def compute_pairwise_loss(batch: PairBatch, scores: Tensor) -> Tensor:
    """Return the loss from the `scores` of the batch's users and items, `[user_capacity, item_capacity]`."""
    pair_scores = scores.flatten().index_select(0, batch.cells.view(-1)).view(batch.cells.shape)
    negative_scores = pair_scores[:, 1:].masked_fill(batch.is_own_item, -1e4)
    weights = (negative_scores.detach() / _NEGATIVE_TEMPERATURE).softmax(1)
    return (weights * compute_bpr_loss(pair_scores[:, :1] - negative_scores)).sum(1).mean()


def _find_distinct(values: Tensor, value_count: int, capacities: Capacities, name: str) -> tuple[Tensor, Tensor]:
    """Return the distinct `values`, padded with `value_count`, and the index of each of `values` among them."""
    is_present = values.new_zeros(value_count, dtype=torch.bool).index_fill_(0, values.view(-1), value=True)
    distinct_values = capacities.find_nonzero(name, is_present, value_count)
    return distinct_values, torch.searchsorted(distinct_values[:-1], values)
