"""Scores from the evidence that a user's items give for a fact, such as `recordLabel: Sub Pop`.

Here a fact is a (relation, node) pair, which an item has if that edge starts at the item. A user's item is evidence for
a *shared* fact if it has the fact, and for a *direct* fact if it is the fact's node. The score is

    score(u, i) = Σ_f fact_weights[i, f] · strength(u, f)
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from graphstore.snapshot import IntArray, Ragged
from models.features.knowledge_graph import KnowledgeGraph
from models.matrices import Matrix, get_column_indices
from models.tensors.device import to_device

_FEATURE_COUNT, _HIDDEN_DIM = 6, 8


class ItemFacts:
    """The shared facts, which at least two items have, followed by the direct facts, whose node is an item.

    `is_direct`, `preference_index` and `base_rates` are `[fact_count]`, and `fact_weights` is
    `[item_count, fact_count]`. `facts_by_evidence` lists the facts that each item is evidence for.
    """

    def __init__(self, knowledge_graph: KnowledgeGraph, popularity: IntArray) -> None:
        item_count, node_count = knowledge_graph.item_count, knowledge_graph.node_count
        edge_mask = knowledge_graph.head < item_count
        items, relations = knowledge_graph.head[edge_mask], knowledge_graph.relation[edge_mask]
        keys, key_indices, item_counts = np.unique(
            relations * node_count + knowledge_graph.tail[edge_mask], return_inverse=True, return_counts=True
        )
        shared_facts, direct_facts = np.flatnonzero(item_counts > 1), np.flatnonzero(keys % node_count < item_count)
        facts = np.concatenate([shared_facts, direct_facts])
        self.is_direct = np.arange(len(facts)) >= len(shared_facts)
        fact_relations, fact_nodes = np.divmod(keys[facts], node_count)
        self.fact_count, self.relation_count = len(facts), knowledge_graph.relation_count
        self.preference_index = fact_relations % self.relation_count

        # A fact's weight decreases with the number of facts that the item has under the same relation.
        _, groups, group_sizes = np.unique(
            items * 2 * knowledge_graph.relation_count + relations, return_inverse=True, return_counts=True
        )
        edge_weights = group_sizes[groups].astype(np.float32) ** -0.9
        weights_by_key = Matrix((edge_weights, (items, key_indices)), (item_count, len(keys)))
        self.fact_weights = Matrix(weights_by_key[:, facts])
        shared_by_item = get_column_indices(weights_by_key[:, shared_facts])
        evidence_items = np.concatenate([shared_by_item.row_indices, fact_nodes[len(shared_facts) :]])
        evidence_facts = np.concatenate([shared_by_item.values, np.flatnonzero(self.is_direct)])
        self.facts_by_evidence = Ragged.from_pairs(evidence_items, evidence_facts, item_count)
        # The fraction of all interactions that are evidence for each fact, with add-one smoothing.
        evidence_totals = np.bincount(evidence_facts, popularity[evidence_items] + 1, len(facts))
        self.base_rates = (evidence_totals / (popularity + 1).sum()).astype(np.float32)


class Evidence(NamedTuple):
    """The distinct (user, fact) pairs of a batch that have evidence, with the inputs of `StrengthNetwork`."""

    users: Tensor  # [entry_count]: rows of the batch
    facts: Tensor  # [entry_count]
    kinds: Tensor  # [entry_count]: twice the fact's preference, plus 1 for a direct fact
    features: Tensor  # [feature_count, entry_count]


class EvidenceFeatures:
    """The constants of each fact on `device`. The index `fact_count` is a padding fact, which no item has."""

    def __init__(self, item_facts: ItemFacts, device: torch.device) -> None:
        self._group_count = item_facts.relation_count + 1
        preferences = item_facts.preference_index
        self._groups = to_device(np.append(preferences, item_facts.relation_count), device)
        self._kinds = to_device(np.append(2 * preferences + item_facts.is_direct, 0), device)
        self._log_base_rates = to_device(np.pad(np.log(item_facts.base_rates), (0, 1)), device)
        scaling = np.array([[1, 1, 0.5, 0.5, 2, 1], [0, -2, 0, 2, 0, 0]], np.float32)
        self._scales, self._offsets = to_device(scaling[..., None], device)

    def describe_entries(self, users: Tensor, facts: Tensor, counts: Tensor, profile_sizes: Tensor) -> Evidence:
        """Return the evidence of `counts` items for each of `facts`. `profile_sizes` is `[batch_size]`."""
        counts, sizes = counts.float(), profile_sizes.float().index_select(0, users)
        rates, log_base_rates = counts / sizes, self._log_base_rates.index_select(0, facts)
        lifts = rates.log().sub_(log_base_rates)
        # For each user and relation: the largest rate-weighted lift of any fact, not counting its first item.
        groups = self._groups.index_select(0, facts).add_(users, alpha=self._group_count)
        max_lifts = lifts.new_zeros(len(profile_sizes) * self._group_count)
        max_lifts.scatter_reduce_(0, groups, (counts - 1).div_(sizes).mul_(lifts), "amax")
        features = [counts.log(), sizes.log_(), lifts, log_base_rates, rates, max_lifts.index_select(0, groups)]
        scaled_features = torch.stack(features).mul_(self._scales).add_(self._offsets)
        return Evidence(users, facts, self._kinds.index_select(0, facts), scaled_features)


class StrengthNetwork(NamedTuple):
    """An MLP that maps evidence to the strengths of its facts."""

    kind_biases: Tensor  # [hidden_dim, kind_count]
    input_weights: Tensor  # [hidden_dim, feature_count]
    output_weights: Tensor  # [1, hidden_dim]
    output_bias: Tensor  # [1]

    @classmethod
    def average(cls, networks: Sequence["StrengthNetwork"]) -> "StrengthNetwork":
        """Return one wider network whose output is the mean of the outputs of `networks`."""
        kind_biases, input_weights, output_weights, output_biases = zip(*networks, strict=True)
        output = torch.cat(output_weights, 1) / len(networks), torch.stack(output_biases).mean(0)
        return cls(torch.cat(kind_biases), torch.cat(input_weights), *output)

    def compute_strengths(self, evidence: Evidence) -> Tensor:
        """Return the strength of each entry of `evidence`, `[entry_count]`."""
        # The entries are the last axis: with so few hidden units, that is three times as fast.
        biases = self.kind_biases.gather(1, evidence.kinds.expand(len(self.kind_biases), -1))
        hidden = biases.add_(self.input_weights @ evidence.features).relu_()
        return (self.output_weights @ hidden + self.output_bias).view(-1) / 2


class FactEvidence(nn.Module):
    """The parameters of a `StrengthNetwork`."""

    def __init__(self, relation_count: int) -> None:
        super().__init__()
        self.kinds = nn.Parameter(torch.zeros(2 * relation_count, _HIDDEN_DIM))  # bias by relation and `is_direct`
        self.traits = nn.Linear(_FEATURE_COUNT, _HIDDEN_DIM)  # the input layer
        self.out = nn.Linear(_HIDDEN_DIM, 1)
        nn.init.zeros_(self.out.weight)
        nn.init.constant_(self.out.bias, 0.2)

    def build_network(self) -> StrengthNetwork:
        """Return the network, which is differentiable in the parameters."""
        return StrengthNetwork((self.kinds + self.traits.bias).T, self.traits.weight, self.out.weight, self.out.bias)
