"""The choice model of the feedback loop's simulated users.

It is independent of the systems under test, and unlike them it is also fitted on the test split. For user u, item i
and rank r from 1:

    p(u, i) = softmax_i(x_u · y_i + b_i)
    P(u accepts i at rank r) = p(u, i) / (p(u, i) + t_u) / log2(r + 1)

The threshold t_u is the mean of p(u, i) over the ten most preferred items outside the user's initial profile.
"""

from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from graphstore.snapshot import IntArray, Ragged
from models.config import TrainingSchedule
from models.interactions.splits import Pairs
from models.metrics.bias import BIAS_CUTOFF
from models.ranking.evaluator import mask_items, split_into_chunks
from models.tensors.device import to_tensor_index
from models.training.trainer import TrainingTask, fit_model

_EMBEDDING_DIM = 32
_SCHEDULE = TrainingSchedule(
    epochs=100, patience=3, batch_size=256, least_steps=8, learning_rate=0.03, weight_decay=0.3
)


class _SoftmaxFactorization(nn.Module):
    """A matrix factorization with item biases and a softmax over all items."""

    def __init__(self, pairs: Pairs) -> None:
        super().__init__()
        self.users, self.items = (
            nn.Parameter(torch.randn(row_count, _EMBEDDING_DIM) * 0.05) for row_count in (pairs.users, pairs.items)
        )
        self.bias = nn.Parameter(torch.zeros(pairs.items))

    def compute_log_preferences(self, users: IntArray) -> Tensor:
        """Return log p(u, i) for each user u in `users`, `[user_count, item_count]`."""
        return (self.users[users] @ self.items.T + self.bias).log_softmax(1)

    def compute_log_likelihood(self, users: IntArray, items_by_user: Ragged) -> Tensor:
        """Return the sum of log p(u, i) over each user u in `users` and each item i in `items_by_user[u]`."""
        pair_index = to_tensor_index(items_by_user.take_rows(users), self.bias.device)
        return self.compute_log_preferences(users)[pair_index].sum()


class UserSimulator:
    """The acceptance probabilities of a fixed set of users."""

    def __init__(self, all_pairs: Pairs, users: IntArray, user_items: Ragged, scratch_directory: Path) -> None:
        """Fit the choice model on `all_pairs`, with 10% held out for early stopping.

        `user_items` holds the initial profile of each user in `users`. The seed is fixed, so every system and repeat
        on the same pairs gets the same model.
        """
        torch.manual_seed(0)
        model = _SoftmaxFactorization(all_pairs)
        is_held_out = np.random.default_rng(0).random(len(all_pairs.user)) < 0.1
        training_items = all_pairs.items_by_user.filter_values(~is_held_out)
        validation_items = all_pairs.items_by_user.filter_values(is_held_out)
        user_chunks = split_into_chunks(np.arange(all_pairs.users), all_pairs.items)
        task = TrainingTask(
            "the choice model",
            all_pairs.users,
            lambda rows: -model.compute_log_likelihood(rows, training_items) / len(rows),
            lambda: sum(model.compute_log_likelihood(chunk, validation_items).item() for chunk in user_chunks),
        )
        fit_model(model, task, _SCHEDULE, 0, scratch_directory / "choice.safetensors")
        with torch.no_grad():
            log_preferences = model.compute_log_preferences(users)
        top_log_preferences = mask_items(log_preferences, user_items).topk(min(BIAS_CUTOFF, all_pairs.items)).values
        thresholds = top_log_preferences.exp().mean(1, keepdim=True)
        # p / (p + t), the acceptance probability at rank 1: [user_count, item_count]
        self._base_probabilities = (log_preferences - thresholds.log()).sigmoid().numpy()

    def compute_choice_probabilities(self, top_items: IntArray) -> NDArray[np.float64]:
        """Return the probability that each user accepts each item of `top_items`, `[user_count, list_length]`.

        Padding (-1) gets probability 0.
        """
        base_probabilities = np.take_along_axis(self._base_probabilities, top_items.clip(min=0), 1) * (top_items >= 0)
        probabilities: NDArray[np.float64] = base_probabilities / np.log2(np.arange(top_items.shape[1]) + 2)
        return probabilities
