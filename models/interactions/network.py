"""The base class of networks that learn from interactions, and the BPR loss that most of them use."""

from abc import abstractmethod
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from graphstore.errors import InputError
from graphstore.snapshot import BoolArray, Graph, IntArray
from models.config import UserConfig
from models.interactions.splits import Pairs, Profiles
from models.interfaces.recommender import Network
from models.tensors.device import to_device


class UserNetwork(Network[Profiles]):
    """A network that is trained on user-item pairs with a loss defined by the subclass."""

    Config = UserConfig
    learns_from = "interactions"
    serves_strangers = False
    config: Any

    def __init__(self, graph: Graph, pairs: Pairs, config: UserConfig) -> None:
        super().__init__()
        self.pairs, self.config = pairs, config

    @property
    def samples(self) -> int:
        """Return the number of training samples in one pass over the data."""
        return len(self.pairs.user)

    @abstractmethod
    def loss(self, rows: IntArray) -> Tensor:
        """Return the scalar loss of the samples `rows`, which index `pairs` unless `samples` is overridden."""

    def contains_pairs(self, users: IntArray, items: IntArray) -> BoolArray:
        """Return whether each (user, item) is a training pair. `users` and `items` are broadcast together."""
        return self.pairs.find_pairs(users, items)[1]

    def sample_triples(self, rows: IntArray) -> tuple[Tensor, Tensor, Tensor]:
        """Return the user, the item and a random negative item for each pair in `rows`, each `[batch_size]`.

        A negative that the user has is redrawn at most twice, so a user with nearly every item may get a positive.
        """
        pairs, users = self.pairs, self.pairs.user[rows]
        draws = torch.randint(pairs.items, (3, len(rows))).numpy()
        negatives = draws[0]
        for replacements in draws[1:]:
            negatives = np.where(self.contains_pairs(users, negatives), replacements, negatives)
        device = self.device
        return to_device(users, device), to_device(pairs.item[rows], device), to_device(negatives, device)

    def get_known_users(self, profiles: Profiles) -> Tensor:
        """Return the user indices, `[batch_size]`. Raise `InputError` if a user is unknown."""
        check_users_are_known(profiles)
        return to_device(profiles.users, self.device)


def check_users_are_known(profiles: Profiles) -> None:
    """Raise `InputError` if any of `profiles` belongs to an unknown user."""
    if (profiles.users < 0).any():
        raise InputError("This model has embeddings only for the users it was trained on. Select one with --user.")


def compute_bpr_loss(margins: Tensor) -> Tensor:
    """Return `−log sigmoid(margins)` elementwise. A margin is the positive item's score minus the negative's."""
    return functional.softplus(-margins)


def gather_rows(table: Tensor, *indices: Tensor) -> tuple[Tensor, ...]:
    """Return `table[index]` for each of `indices` with one lookup, so the table's gradient is accumulated once."""
    return torch.split(table.index_select(0, torch.cat(indices)), [len(index) for index in indices])
