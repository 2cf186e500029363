"""The loss of `users=profile`: a softmax over items, which predicts the masked part of each profile from the rest.

A step encodes the graph once, and then scores its profiles in groups, each against its own candidates. Everything runs
on the device, with shapes that depend only on the batch size.
"""

import math
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from models.awing.evidence import StrengthNetwork
from models.awing.evidence_table import EvidenceCounter, EvidenceTable, compute_logits
from models.awing.masking import ProfileMasker
from models.awing.profile_layer import ProfileWindow
from models.awing.structure import AWINGStructure
from models.tensors.sampled_softmax import SampledCandidates
from models.tensors.static_shapes import Capacities

_MAX_FULL_SOFTMAX_ITEMS = 10_000
_SAMPLED_ITEM_COUNT = 256  # at least; repeated targets and padding are replaced by sampled items too
_SAMPLED_GROUP_SIZE = 256  # profiles; each adds its targets to the candidates of all the others
_INPUT_LOGIT = -1e4


class Group(NamedTuple):
    """All that the loss needs of a group of profiles and that does not depend on the weights."""

    size: int
    candidates: SampledCandidates
    inputs: tuple[Tensor, Tensor, Tensor]  # rows of the group, items, and what is added to their logits
    targets: tuple[Tensor, Tensor, Tensor]  # rows of the group, items, weights
    evidence: EvidenceTable | None


class ProfileBatch(NamedTuple):
    """The fields of `MaskedProfiles` that the network reads, and the groups that the loss reads."""

    window: ProfileWindow
    is_visible: Tensor
    groups: list[Group]


class ProfileSamples:
    """The training samples of `structure` on `device`."""

    def __init__(self, structure: AWINGStructure, device: torch.device) -> None:
        config, self._item_count, self._device = structure.config, structure.pairs.items, device
        self.masker = ProfileMasker(structure.pairs, config.hidden_share, device, in_order=structure.uses_order)
        self._is_sampled = self._item_count > _MAX_FULL_SOFTMAX_ITEMS
        self._max_group_size = min(config.batch_size, _SAMPLED_GROUP_SIZE) if self._is_sampled else config.batch_size
        self._counter = EvidenceCounter(structure.item_facts, device) if config.evidence else None
        self._get_capacities = cache(self._calibrate_capacities)

    def _calibrate_capacities(self, group_size: int) -> Capacities:
        def prepare_random_group(capacities: Capacities) -> None:
            masked = self.masker.mask_profiles(
                torch.randint(len(self.masker.users), (group_size,), device=self._device)
            )
            self._prepare_group(capacities, masked.items, masked.is_input, masked.target_weights, masked.input_counts)

        return Capacities.calibrate(prepare_random_group, self._device)

    def prepare_batch(self, rows: Tensor) -> ProfileBatch:
        """Mask the profiles `rows`, and divide them into groups of one size, except for a smaller last one."""
        masked = self.masker.mask_profiles(rows)
        group_count = math.ceil(len(rows) / self._max_group_size)
        group_size = math.ceil(len(rows) / group_count)
        columns = masked.items, masked.is_input, masked.target_weights, masked.input_counts
        parts_by_group = zip(*(column.split(group_size) for column in columns), strict=True)
        groups = [self._prepare_group(self._get_capacities(group_size), *parts) for parts in parts_by_group]
        return ProfileBatch(masked.window, masked.is_visible, groups)

    def _prepare_group(
        self, capacities: Capacities, items: Tensor, is_input: Tensor, target_weights: Tensor, input_counts: Tensor
    ) -> Group:
        """Return the group that has these rows of `MaskedProfiles`."""
        width, items, weights = items.shape[1], items.view(-1), target_weights.view(-1)
        # Padding points at a cell that has no effect: the first one is never an input, and the last is never a target.
        input_cells = capacities.find_nonzero("inputs", is_input.view(-1), 0)
        target_cells = capacities.find_nonzero("targets", weights > 0, len(items) - 1)
        input_rows, input_items, is_real_input = input_cells // width, items[input_cells], input_cells > 0
        targets = target_cells // width, items[target_cells], weights[target_cells]
        candidates, evidence = SampledCandidates(self._item_count), None
        if self._is_sampled:
            candidates = SampledCandidates.from_targets(self._item_count, targets[1], _SAMPLED_ITEM_COUNT)
        if self._counter:
            entries = self._counter.count_evidence(input_rows, input_items, is_real_input, input_counts, capacities)
            evidence = self._counter.lay_out_evidence(entries, len(input_counts), candidates.items, capacities)
        inputs = input_rows, input_items, is_real_input * _INPUT_LOGIT
        return Group(len(input_counts), candidates, inputs, targets, evidence)


def compute_softmax_loss(batch: ProfileBatch, queries: Tensor, keys: Tensor, network: StrengthNetwork | None) -> Tensor:
    """Return the loss of `batch`, whose logits are `queries @ keys.T` plus the evidence scores of `network`."""
    groups, losses = batch.groups, []
    keys_by_group = [keys] * len(groups)
    if items := [group.candidates.items for group in groups if group.candidates.items is not None]:
        # One lookup for all groups, because each lookup has a gradient of the size of `keys`. A smaller last group
        # has the same capacities, and so as many candidates.
        keys_by_group = _split_rows(keys.index_select(0, torch.cat(items)), len(items[0]))
    for group, group_queries, group_keys in zip(
        groups, _split_rows(queries, groups[0].size), keys_by_group, strict=True
    ):
        logits = compute_logits(group_queries, group_keys, group.evidence, network)
        group.candidates.add_to_logits(logits.detach(), *group.inputs)
        losses.append(group.candidates.compute_loss(logits, *group.targets))
    return sum(losses[1:], losses[0])


def _split_rows(tensor: Tensor, size: int) -> list[Tensor]:
    """Return `tensor.split(size)`, without the copy that autograd makes of a single part."""
    return list(tensor.split(size)) if len(tensor) > size else [tensor]
