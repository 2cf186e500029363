"""The training loop of every network: seeded epochs, a moving average of the weights, early stopping and resuming."""

import logging
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from graphstore.errors import InputError
from graphstore.filesystem.progress import track_progress
from graphstore.snapshot import IntArray
from models.config import TrainingSchedule
from models.interfaces.recommender import Rows
from models.tensors.allocator import retain_freed_memory
from models.tensors.device import to_device
from models.training.checkpoint import EpochLog, TrainingState, copy_tensors
from models.training.distributed import (
    average_gradients,
    broadcast_tensors,
    broadcast_value,
    get_process_count,
    get_rank,
)

log = logging.getLogger(__name__)

_AVERAGING_INTERVAL_STEPS = 4

# The sample count, and a function from a batch of sample indices to its loss.
BatchLoss = tuple[int, Callable[[Any], Tensor]]


@dataclass(frozen=True)
class TrainingTask:
    """The loss that `fit_model` minimizes, with an optional validation score for early stopping."""

    name: str
    sample_count: int
    compute_loss: Callable[[Any], Tensor]  # takes the `Rows` of a batch
    compute_validation_score: Callable[[], float] | None = None  # higher is better; None disables early stopping
    sample_lengths: IntArray | None = None  # if set, samples of similar length are batched together
    is_warm: bool = False  # whether the initial weights are already trained, so that the average should keep them
    has_static_step: bool = False  # see `Network.has_static_step`


def find_best_epoch(epoch_log: EpochLog) -> int:
    """Return the 1-based number of the epoch with the highest validation score, or of the last if none has a score."""
    scores = [epoch.get("validation", index) for index, epoch in enumerate(epoch_log)]
    return int(np.argmax(scores)) + 1


@retain_freed_memory()
def fit_model(
    model: nn.Module, task: TrainingTask, schedule: TrainingSchedule, seed: int, checkpoint_path: Path
) -> EpochLog:
    """Train `model` on `task`, and leave it in evaluation mode with the averaged weights of its best epoch.

    If `checkpoint_path` exists, training resumes from it and gives the same result as an uninterrupted call.
    """
    state = TrainingState(model, schedule)
    epoch_log = broadcast_value(state.load_checkpoint(checkpoint_path) if checkpoint_path.exists() else [])
    broadcast_tensors(state.list_tensors())
    while len(epoch_log) < schedule.epochs and not (
        epoch_log and len(epoch_log) - find_best_epoch(epoch_log) >= schedule.patience
    ):
        start_time = time.perf_counter()
        loss = _run_epoch(state, task, schedule, np.random.default_rng([seed, len(epoch_log)]), len(epoch_log) + 1)
        if not math.isfinite(broadcast_value(loss)):
            raise InputError(f"The loss of {task.name} is no longer finite. Lower its learning rate with --set.")
        epoch = {"loss": loss, "seconds": time.perf_counter() - start_time}
        if task.compute_validation_score:
            state.swap_average_weights()
            with torch.no_grad():
                model.eval()
                epoch["validation"] = task.compute_validation_score()
            state.swap_average_weights()
        epoch_log.append(broadcast_value(epoch))
        if find_best_epoch(epoch_log) == len(epoch_log):
            copy_tensors(state.best_weights, state.average_weights)
        summary = ", ".join(f"{name} {value:.4g}" for name, value in epoch.items())
        log.info("%s, epoch %d: %s", task.name, len(epoch_log), summary)
        state.save_checkpoint(checkpoint_path, epoch_log)
    copy_tensors(state.weights, state.best_weights)
    model.zero_grad()
    model.eval()
    return epoch_log


def _shuffle_into_batches(
    task: TrainingTask, schedule: TrainingSchedule, rng: np.random.Generator, device: torch.device
) -> Sequence[Rows]:
    """Return this process's share of an epoch's batches. To reach `least_steps` they shrink, down to 8 samples each.

    The batches of a static step have equal lengths, for which a few samples repeat. They reach `device` in one copy.
    """
    step_count = max(
        math.ceil(task.sample_count / schedule.batch_size), min(schedule.least_steps, task.sample_count // 8), 1
    )
    order, rank, process_count = rng.permutation(task.sample_count), get_rank(), get_process_count()
    if task.has_static_step:
        shares = np.resize(order, (process_count, step_count, math.ceil(len(order) / step_count / process_count)))
        return to_device(shares[rank], device).unbind()
    if task.sample_lengths is not None:
        order = order[np.argsort(task.sample_lengths[order], kind="stable")]
    batches = [rows[min(rank, len(rows) - 1) :: process_count] for rows in np.array_split(order, step_count)]
    return [batches[index] for index in rng.permutation(step_count)]


def run_step(state: TrainingState, task: TrainingTask, rows: Rows) -> Tensor:
    """Take one optimizer step on the batch `rows`, and return its loss."""
    for weight in state.weights:
        weight.grad = None
    loss = task.compute_loss(rows)
    loss.backward()
    average_gradients(state.weights)
    state.apply_gradients()
    return loss.detach()


def _run_epoch(
    state: TrainingState, task: TrainingTask, schedule: TrainingSchedule, rng: np.random.Generator, epoch_number: int
) -> float:
    """Train for one epoch, and return the mean loss of its batches."""
    torch.manual_seed(int(rng.integers(2**63)) + get_rank())
    state.model.train()
    device = state.weights[0].device
    batches = _shuffle_into_batches(task, schedule, rng, device)
    total_loss = torch.zeros((), device=device)  # no step reads a value back from the device
    for step, rows in enumerate(track_progress(batches, f"{task.name}, epoch {epoch_number}"), 1):
        total_loss += run_step(state, task, rows)
        if (len(batches) - step) % _AVERAGING_INTERVAL_STEPS == 0:
            window_steps = schedule.average_epochs * len(batches)
            if not task.is_warm:  # at most a quarter of the steps so far, so that the random weights decay quickly
                window_steps = min(window_steps, ((epoch_number - 1) * len(batches) + step) / 4)
            update_rate = _AVERAGING_INTERVAL_STEPS / max(window_steps, _AVERAGING_INTERVAL_STEPS)
            with torch.no_grad():
                torch._foreach_lerp_(state.average_weights, state.weights, update_rate)
    return total_loss.item() / len(batches)
