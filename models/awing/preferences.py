"""The terms of an ensemble's scores by preference, for a few items or summed over the catalogue."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from graphstore.snapshot import IntArray
from models.awing.node_types import ITEM, USER
from models.awing.scorer import EncodedProfiles, EnsembleScorer, FactColumns
from models.features.knowledge_graph import POPULARITY_RELATION
from models.layers.sparse import Sparse
from models.matrices import Matrix, take_entries
from models.tensors.device import to_device


class PreferenceTerms:
    """The terms that sum to the scores of `scorer`: one per relation, and a last one for the item itself.

    A term has up to three parts: the keys of the item's neighbours (`reach`), a linear map of the item's embedding, and
    the evidence for the item's facts. The popularity term also has the multiple of log popularity.
    """

    @torch.no_grad()
    def __init__(self, scorer: EnsembleScorer) -> None:
        self._scorer, self._structure = scorer, (structure := scorer.structure)
        members, self._device = scorer.members, scorer.item_factors.device
        self.preference_count = structure.relation_count + 1
        self._items = torch.cat([member.node_embeddings[ITEM] for member in members], 1)
        # [member_count, preference_count, dim, dim]: maps an item's embedding to its key.
        item_maps = torch.stack([functional.pad(member.key_matrices[ITEM], (0, 0, 0, 0, 0, 1)) for member in members])
        mean_keys = self._items.new_zeros(self.preference_count, scorer.query_width)
        if structure.config.reach:
            item_maps.zero_()[:, -1] = torch.eye(structure.config.dim)
            neighbours = structure.item_neighbours
            self._slot_keys = torch.cat(
                [
                    neighbours.compute_slot_keys(member.node_embeddings[:USER], member.key_matrices)
                    for member in members
                ],
                1,
            )
            slot_weights = to_device(neighbours.sum_of_means.matrix.mean(0).astype(np.float32), self._device)
            preferences = to_device(neighbours.preference_by_slot, self._device)
            mean_keys.index_add_(0, preferences, self._slot_keys * slot_weights[:, None])
        # [member_count, dim, dim * preference_count]: maps a query to its factors for an item's embedding.
        self._query_maps = item_maps.permute(0, 3, 2, 1).flatten(2)
        mean_item = self._items.mean(0).view(len(members), -1)
        self._mean_keys = mean_keys + torch.einsum("ms,mpsu->pmu", mean_item, item_maps).flatten(1)
        self._log_popularity = structure.get_log_popularity(self._device).view(-1)
        self._mean_log_popularity = self._log_popularity.mean()
        if structure.config.evidence:
            self._mean_fact_weights = structure.item_facts.fact_weights.mean(0).astype(np.float32)

    def compute_terms(self, encoded: EncodedProfiles, items: Tensor) -> Tensor:
        """Return the terms of each user's `items`, `[batch_size, k]`, as `[batch_size, k, preference_count]`."""
        structure, (queries, liking), device = self._structure, self._split_factors(encoded), self._device
        typed_queries = queries.unflatten(1, (len(self._query_maps), -1)).transpose(0, 1) @ self._query_maps
        terms: Tensor = self._items[items] @ typed_queries.transpose(0, 1).reshape(
            len(items), -1, self.preference_count
        )
        terms[..., POPULARITY_RELATION] += liking * self._log_popularity[items]
        flat_items, k = items.cpu().numpy().ravel(), max(items.shape[1], 1)

        def add_terms(cells: IntArray, preferences: IntArray, values: Tensor) -> None:
            terms.view(-1).index_add_(0, to_device(cells * self.preference_count + preferences, device), values)

        if structure.config.reach:
            neighbours = structure.item_neighbours
            cells, slots, weights = take_entries(neighbours.sum_of_means.matrix, flat_items)
            # One row for each distinct (item, preference), so that few keys are copied.
            groups, group_by_entry = np.unique(
                cells * self.preference_count + neighbours.preference_by_slot[slots], return_inverse=True
            )
            keys = (
                Sparse(Matrix((weights, (group_by_entry, slots)), (len(groups), len(self._slot_keys))))
                @ self._slot_keys
            )
            group_queries = queries.index_select(0, to_device(groups // self.preference_count // k, device))
            add_terms(*np.divmod(groups, self.preference_count), torch.linalg.vecdot(keys, group_queries))
        if len(encoded.facts):
            item_facts = structure.item_facts
            cells, facts, weights = take_entries(item_facts.fact_weights, flat_items)
            listed_keys = cells // k * item_facts.fact_count + facts
            evidence_keys = encoded.rows * item_facts.fact_count + encoded.facts
            entries = evidence_keys.searchsorted(listed_keys).clip(max=len(evidence_keys) - 1)
            values = weights * encoded.strengths[entries] * (evidence_keys[entries] == listed_keys)
            add_terms(cells, item_facts.preference_index[facts], to_device(values, device))
        return terms

    def compute_mean_terms(self, encoded: EncodedProfiles) -> Tensor:
        """Return the terms' means over the catalogue, `[batch_size, preference_count]`."""
        queries, liking = self._split_factors(encoded)
        means = queries @ self._mean_keys.T
        means[:, POPULARITY_RELATION] += liking[:, 0] * self._mean_log_popularity
        if len(encoded.facts):
            cells = encoded.rows * self.preference_count + self._structure.item_facts.preference_index[encoded.facts]
            values = encoded.strengths * self._mean_fact_weights[encoded.facts]
            means.view(-1).index_add_(0, to_device(cells, self._device), to_device(values, self._device))
        return means

    def project_item_keys(self, item_weights: Tensor) -> Tensor:
        """Return the matrix that maps a user's factors to their item term times `item_weights`, `[item_count, n]`."""
        projections = self._items.T @ item_weights * self._structure.config.reach
        return functional.pad(projections, (0, 0, 0, self._scorer.item_factors.shape[1] - len(projections)))

    def score_popularity(self, encoded: EncodedProfiles) -> Tensor:
        """Return the popularity term of all items, `[batch_size, item_count]`."""
        scores = functional.linear(encoded.factors, self._popularity_factors)
        if len(encoded.facts):
            mask = self._structure.item_facts.preference_index[encoded.facts] == POPULARITY_RELATION
            self._scorer.add_rare_evidence(scores, encoded.rows[mask], encoded.facts[mask], encoded.strengths[mask])
        return scores

    @cached_property
    def _popularity_factors(self) -> Tensor:
        """Return the part of the scorer's item factors that belongs to the popularity term."""
        structure, factors, width = self._structure, self._scorer.item_factors.clone(), self._scorer.query_width
        items = self._items.unflatten(1, (len(self._query_maps), -1))
        query_maps = self._query_maps[..., POPULARITY_RELATION :: self.preference_count]
        factors[:, :width] = torch.einsum("ims,mus->imu", items, query_maps).flatten(1)
        if structure.config.reach:
            is_popularity = to_device(structure.item_neighbours.preference_by_slot == POPULARITY_RELATION, self._device)
            factors[:, :width] += structure.item_neighbours.sum_of_means @ (self._slot_keys * is_popularity[:, None])
        if structure.config.evidence:
            preferences = structure.item_facts.preference_index[structure.get_shared(FactColumns).frequent_facts]
            factors[:, width + 1 :] *= to_device(preferences == POPULARITY_RELATION, self._device)
        return factors

    def _split_factors(self, encoded: EncodedProfiles) -> tuple[Tensor, Tensor]:
        """Return the queries, and the coefficients of log popularity as `[batch_size, 1]`."""
        width = self._scorer.query_width
        return encoded.factors[:, :width], encoded.factors[:, width : width + 1]
