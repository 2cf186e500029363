"""Rearrange a trained ensemble's weights for a snapshot whose items, entities, words or users have other indices."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from graphstore.snapshot.types import TRAIN
from models.config import NetworkConfig
from models.interfaces.recommender import RowIds
from models.ranking.ranker import Ranker


class WarmStartError(Exception):
    """A run cannot start from another run. The message is the reason."""


class WeightTransfer:
    """A mapping from the members' parameters of `old` to those of `new`, two rankers with the same options."""

    def __init__(self, old: Ranker[Any], new: Ranker[Any]) -> None:
        (old_parameters, old_row_ids), (self._parameters, row_ids) = _describe_member(old), _describe_member(new)
        if _list_fixed_shapes(old_parameters, old_row_ids) != _list_fixed_shapes(self._parameters, row_ids) or (
            old.blend and new.blend and old.blend.signal_names != new.blend.signal_names
        ):
            raise WarmStartError("the data has gained or lost an input of the model, such as timestamps or weights")
        assert isinstance(new.plan.config, NetworkConfig)
        self._dim = new.plan.config.dim
        self._old_rows = {name: _match_rows(old_row_ids[name], row_ids[name]) for name in row_ids.keys() & old_row_ids}

    def convert_members(self, state: Mapping[str, Tensor], embedding_scale: float = 1.0) -> dict[str, Tensor]:
        """Return the members' parameters in `state`, a state dict of the old ranker, with the new ranker's rows.

        The embedding tables, whose rows have ids and the size `dim`, are multiplied by `embedding_scale`.
        """
        return {
            key: self._convert_parameter(name, tensor, embedding_scale)
            for key, tensor in state.items()
            if key.startswith("members.") and (name := key.split(".", 2)[2]) in self._parameters
        }

    def _convert_parameter(self, name: str, old_tensor: Tensor, embedding_scale: float) -> Tensor:
        """Keep the rows whose ids remain. A new row is their mean, or its random initial value if none remains."""
        if (old_rows := self._old_rows.get(name)) is None:
            return old_tensor
        tensor, is_known = self._parameters[name].detach().clone(), old_rows >= 0
        if is_known.any():
            tensor[is_known] = old_tensor[old_rows[is_known]]
            tensor[~is_known] = tensor[is_known].mean(0)
        return tensor * embedding_scale if tensor.shape[1:] == (self._dim,) else tensor


def _describe_member(ranker: Ranker[Any]) -> tuple[dict[str, Tensor], RowIds]:
    """Return the parameters of an untrained member of `ranker`, and the ids of their rows."""
    member = ranker.make_member((TRAIN,))
    row_ids = member.list_row_ids(ranker.network_graph, ranker.interactions.user_ids)
    # A custom model that inherits the method may have added tables, whose rows would be matched by index.
    if row_ids is None or (ranker.plan.model_entry.source_digest and "list_row_ids" not in vars(type(member))):
        raise WarmStartError(f"{ranker.plan.model} does not implement list_row_ids")
    return dict(member.named_parameters()), row_ids


def _list_fixed_shapes(parameters: Mapping[str, Tensor], row_ids: RowIds) -> dict[str, torch.Size]:
    """Return each parameter's shape, without the first axis if its rows have ids."""
    return {name: tensor.shape[name in row_ids :] for name, tensor in parameters.items()}


def _match_rows(old_ids: Sequence[Hashable], new_ids: Sequence[Hashable]) -> Tensor:
    """Return the index in `old_ids` of each of `new_ids`, or -1."""
    row_by_id = {row_id: row for row, row_id in enumerate(old_ids)}
    return torch.tensor([row_by_id.get(row_id, -1) for row_id in new_ids], dtype=torch.int64)
