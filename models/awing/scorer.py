"""Inference for one AWING network or an ensemble. The mean of the members' scores is one matrix product

    scores = user_factors @ item_factors.T

plus the evidence for rare facts, which is sparse. A user's factors are the members' queries, the coefficient of log
popularity, and the strengths of the frequent facts.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from graphstore.snapshot import FloatArray, IntArray
from graphstore.snapshot.ragged import concatenate_ranges
from models.awing.evidence import EvidenceFeatures, StrengthNetwork
from models.awing.profile_layer import ProfileLayer, ProfileWindow
from models.awing.structure import AWINGStructure
from models.interactions.network import check_users_are_known
from models.interactions.splits import Profiles
from models.matrices import Matrix
from models.tensors.device import to_device

# A fact is frequent if scattering its scores would cost more than a factor: an entry costs about 200 multiply-adds.
_SCATTER_COST, _MAX_FREQUENT_FACTS = 200, 256
_MAX_CHUNK_CELLS, _MIN_ROW_CELLS = 4096, 16  # bound the padded items and the profiles that are encoded together
# Padding has zero keys, and takes a softmax's weight only if no item does. An unsampled item never takes any.
_PADDING_LOGIT, _UNSAMPLED_LOGIT = -1e20, -1e30
_SCATTERED_ENTRIES_PER_CHUNK = 2**20


class MemberTables(NamedTuple):
    """What inference needs of one network."""

    node_embeddings: list[Tensor]  # by node type, each [nodes_of_type, dim]
    item_keys: Tensor  # [item_count, dim], summed over the preferences
    key_matrices: Tensor  # [3, relation_count, dim, dim]: `K W_att^p / √head_dim` by node type and preference
    users: ProfileLayer | Tensor  # with `users=id`, each user's query
    liking: tuple[Tensor, Tensor]  # the weight `[1, dim]` and the bias `[1]` of the coefficient of log popularity
    strength_network: StrengthNetwork | None


class EncodedProfiles(NamedTuple):
    """A batch of users."""

    factors: Tensor  # [batch_size, factor_count]
    # The facts that have evidence, sorted by row and then by fact. Each array is [entry_count].
    rows: IntArray
    facts: IntArray
    strengths: FloatArray


class FactColumns:
    """The division of the facts of `structure` into frequent ones, which are factors, and rare ones."""

    def __init__(self, structure: AWINGStructure) -> None:
        item_facts, pairs = structure.item_facts, structure.pairs
        self.weights_by_fact = weights = Matrix(item_facts.fact_weights.T)
        user_shares = (item_facts.base_rates * len(pairs.user) / pairs.users).clip(max=1)
        costs = user_shares * np.diff(weights.indptr) * _SCATTER_COST
        self.frequent_facts = np.argsort(-costs, kind="stable")[: min((costs > pairs.items).sum(), _MAX_FREQUENT_FACTS)]
        # Rare facts share the column after the last, which is dropped.
        self.column_by_fact = np.full(item_facts.fact_count, len(self.frequent_facts))
        self.column_by_fact[self.frequent_facts] = np.arange(len(self.frequent_facts))
        self.rare_item_counts = np.diff(weights.indptr).astype(np.int64)
        self.rare_item_counts[self.frequent_facts] = 0


class EnsembleScorer:
    """The mean of the networks `members`, which share `structure`."""

    def __init__(self, structure: AWINGStructure, members: Sequence[MemberTables]) -> None:
        self.structure, self.members = structure, members
        self._device, self._item_count = members[0].item_keys.device, structure.pairs.items
        self.query_width = len(members) * structure.config.dim
        users = [member.users for member in members]
        layers = [layer for layer in users if isinstance(layer, ProfileLayer)]
        self._users = (
            ProfileLayer.stack(layers) if layers else torch.cat([q for q in users if isinstance(q, Tensor)], 1)
        )
        self._liking_weight = torch.cat([member.liking[0] for member in members], 1) * structure.config.reach
        self._liking_bias = torch.stack([member.liking[1] for member in members]).mean(0) * structure.config.reach
        columns = [*(member.item_keys for member in members), structure.get_log_popularity(self._device)]
        networks = [member.strength_network for member in members if member.strength_network]
        self._strength_network = StrengthNetwork.average(networks) if networks else None
        if networks:
            self._features = EvidenceFeatures(structure.item_facts, self._device)
            self._facts = structure.get_shared(FactColumns)
            columns.append(to_device(self._facts.weights_by_fact[self._facts.frequent_facts].T.toarray(), self._device))
        self._padded_factors = functional.pad(torch.cat(columns, 1), (0, 0, 0, 1))
        self.item_factors = self._padded_factors[:-1]  # [item_count, factor_count]

    def encode_profiles(self, profiles: Profiles) -> EncodedProfiles:
        """Return the factors and the evidence of `profiles`."""
        queries = self._compute_queries(profiles) / len(self.members)
        factors = [queries, functional.linear(queries, self._liking_weight, self._liking_bias)]
        rows = facts = np.zeros(0, np.int64)
        strengths = np.zeros(0, np.float32)
        if self._strength_network:
            item_facts, items = self.structure.item_facts, profiles.items
            evidence = item_facts.facts_by_evidence.take_rows(items.values)
            keys = np.repeat(items.row_indices * item_facts.fact_count, evidence.lengths) + evidence.values
            keys, counts = np.unique(keys, return_counts=True)
            rows, facts = np.divmod(keys, max(item_facts.fact_count, 1))
            entries = (to_device(array, self._device) for array in (rows, facts, counts, items.lengths))
            strengths = (
                self._strength_network.compute_strengths(self._features.describe_entries(*entries)).cpu().numpy()
            )
            frequent_strengths = np.zeros((len(profiles), len(self._facts.frequent_facts) + 1), np.float32)
            frequent_strengths[rows, self._facts.column_by_fact[facts]] = strengths
            factors.append(to_device(frequent_strengths[:, :-1], self._device))
        return EncodedProfiles(torch.cat(factors, 1), rows, facts, strengths)

    def score_items(self, encoded: EncodedProfiles) -> Tensor:
        """Return the scores of all items, `[batch_size, item_count]`."""
        scores = functional.linear(encoded.factors, self.item_factors)
        self.add_rare_evidence(scores, encoded.rows, encoded.facts, encoded.strengths)
        return scores

    def add_rare_evidence(self, scores: Tensor, rows: IntArray, facts: IntArray, strengths: FloatArray) -> None:
        """Add the scores of those of `facts` that are not factors to `scores`, `[batch_size, item_count]`."""
        if not len(facts):
            return
        weights, item_counts = self._facts.weights_by_fact, self._facts.rare_item_counts[facts]
        chunk_size = _SCATTERED_ENTRIES_PER_CHUNK * len(facts) // max(int(item_counts.sum()), 1) + 1
        for start in range(0, len(facts), chunk_size):
            chunk = slice(start, start + chunk_size)
            entries = concatenate_ranges(weights.indptr[facts[chunk]].astype(np.int64), item_counts[chunk])
            cells = np.repeat(rows[chunk] * self._item_count, item_counts[chunk]) + weights.indices.take(entries)
            values = np.repeat(strengths[chunk], item_counts[chunk]) * weights.data.take(entries)
            scores.view(-1).scatter_add_(0, to_device(cells, self._device), to_device(values, self._device))

    def _compute_queries(self, profiles: Profiles) -> Tensor:
        """Return the members' queries, `[batch_size, member_count * dim]`."""
        if isinstance(self._users, Tensor):
            check_users_are_known(profiles)
            return self._users[to_device(profiles.users, self._device)]
        items, structure = profiles.items, self.structure
        # One value per item of the batch, and a last one for padding.
        biases, all_items = np.zeros((2, len(items.values) + 1), np.float32), np.append(items.values, self._item_count)
        biases[:, -1] = _PADDING_LOGIT
        if structure.is_sampled:
            biases[1, :-1] = structure.find_unsampled_items(profiles) * _UNSAMPLED_LOGIT
        arrays = [all_items, *biases, *([np.append(profiles.ages, np.float32(0))] if structure.uses_order else [])]
        queries = self.item_factors.new_empty(len(profiles), len(self.members), structure.config.dim)
        for rows in _group_by_length(lengths := items.lengths):
            columns = np.arange(lengths[rows[0]] + 1)
            cells = np.where(columns < lengths[rows, None], items.offsets[rows, None] + columns, -1)
            window = ProfileWindow(*(to_device(array[cells], self._device) for array in arrays))
            keys = functional.embedding(window.items, self._padded_factors)[..., : self.query_width]
            keys = keys.unflatten(2, (len(self.members), -1)).movedim(2, 0).contiguous()
            queries[to_device(rows, self._device)] = self._users.compute_queries(keys, window).transpose(0, 1)
        return queries.flatten(1)


def update_scorer(
    scorer: EnsembleScorer | None, structure: AWINGStructure, members: Sequence[MemberTables]
) -> EnsembleScorer:
    """Return `scorer` if it was built from the same objects `members`, and else a new one."""
    if scorer and list(map(id, scorer.members)) == list(map(id, members)):
        return scorer
    return EnsembleScorer(structure, members)


def _group_by_length(lengths: IntArray) -> Iterator[IntArray]:
    """Yield groups of rows, each with its longest row first, that can be padded to that length."""
    order, start = np.argsort(-lengths, kind="stable"), 0
    while start < len(order):
        row_count = max(_MAX_CHUNK_CELLS // max(lengths[order[start]], _MIN_ROW_CELLS), 1)
        yield order[start : start + row_count]
        start += row_count
