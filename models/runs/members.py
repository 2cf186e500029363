"""Add members to a ranker's ensemble, and train them in turn or as one stack."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from models.config import NetworkConfig, TrainingSchedule
from models.dialogues.network import DialogueNetwork
from models.interfaces.recommender import Network, Scorer
from models.ranking.ranker import LossFactory, Ranker, Splits
from models.training.checkpoint import EpochLog
from models.training.network_stack import NetworkStack
from models.training.trainer import TrainingTask, fit_model

_STACK_NAME = "members"
# Larger stacks exceed a CPU's cache, or a GPU's memory, and gain nothing from fewer operator calls.
_MAX_STACKED_WEIGHTS = {"cpu": 2**21, "cuda": 2**26}

QualityFunction = Callable[[Scorer], float]


def derive_stage_seed(seed: int, stage: str) -> int:
    """Return a seed that depends only on the run's `seed` and the name `stage`."""
    return int(np.random.default_rng([seed, *stage.encode()]).integers(2**63))


def train_member(
    ranker: Ranker[Any],
    name: str,
    schedule: TrainingSchedule,
    splits: Splits,
    compute_quality: QualityFunction | None,
    checkpoint_directory: Path,
    loss_factory: LossFactory | None = None,
    initial_weights: Mapping[str, Tensor] | None = None,
) -> EpochLog:
    """Add a member to `ranker`, load `initial_weights` into it or else pre-train it, and train it on `splits`.

    `name` determines its seed and its checkpoint file. `compute_quality`, if set, enables early stopping.
    """
    member = _add_member(ranker, name, splits, checkpoint_directory, initial_weights)
    task = TrainingTask(
        name,
        *(loss_factory or ranker.make_loss_factory(splits))(member),
        (lambda: compute_quality(member.scores)) if compute_quality else None,
        is_warm=bool(initial_weights),
    )
    return _fit_network(ranker, member, task, schedule, checkpoint_directory)


def continue_member(
    ranker: Ranker[Any],
    name: str,
    weights: Mapping[str, Tensor],
    checkpoint_directory: Path,
    loss_factory: LossFactory | None,
) -> EpochLog:
    """Add a member with the trained `weights`, and train it on the final splits for one epoch at half the rate."""
    config = ranker.plan.config
    assert isinstance(config, NetworkConfig)
    schedule = config.model_copy(update={"epochs": 1, "learning_rate": config.learning_rate / 2})
    return train_member(ranker, name, schedule, ranker.final_splits, None, checkpoint_directory, loss_factory, weights)


def _add_member(
    ranker: Ranker[Any],
    name: str,
    splits: Splits,
    checkpoint_directory: Path,
    initial_weights: Mapping[str, Tensor] | None = None,
) -> Network[Any]:
    torch.manual_seed(seed := derive_stage_seed(ranker.plan.seed, name))
    member = ranker.add_member(splits)
    if initial_weights:
        member.load_state_dict(initial_weights, strict=False)  # the buffers belong to the new data
    else:
        ranker.pretrain_member(member, name, seed, checkpoint_directory)
    return member


def _fit_network(
    ranker: Ranker[Any], model: nn.Module, task: TrainingTask, schedule: TrainingSchedule, checkpoint_directory: Path
) -> EpochLog:
    """Train `model`, which is the latest member of `ranker` or a stack of its latest members."""
    member = ranker.get_networks()[-1]
    batch_size = schedule.batch_size * ranker.get_batches_per_step(member)
    schedule = schedule.model_copy(update={"batch_size": batch_size, "epochs": ranker.get_max_epochs(schedule.epochs)})
    task, seed = replace(task, has_static_step=member.has_static_step), derive_stage_seed(ranker.plan.seed, task.name)
    return fit_model(model, task, schedule, seed, checkpoint_directory / f"{task.name}.safetensors")


def _should_stack(members: list[Network[Any]]) -> bool:
    """Return whether `members` train as one batched network, which needs fewer operator calls than training in turn."""
    weight_count = sum(weight.numel() for member in members for weight in member.parameters())
    return (
        len(members) > 1
        and (isinstance(members[0], DialogueNetwork) or members[0].device.type == "cuda")  # AWING gains only there
        and members[0].has_static_step
        and weight_count <= _MAX_STACKED_WEIGHTS[members[0].device.type]
    )


def train_members(
    ranker: Ranker[Any],
    epoch_count: int,
    splits: Splits,
    checkpoint_directory: Path,
    loss_factory: LossFactory | None = None,
) -> dict[str, EpochLog]:
    """Train members for `epoch_count` epochs each until the ensemble is complete, and return their logs by name.

    Stacked members see the same batches, and each log has their mean loss.
    """
    if not isinstance(config := ranker.plan.config, NetworkConfig):
        return {}
    schedule, make_loss = (
        config.model_copy(update={"epochs": epoch_count}),
        loss_factory or ranker.make_loss_factory(splits),
    )
    names = [f"member-{index + 1}" for index in range(len(ranker.members), ranker.member_count)]
    members = [_add_member(ranker, name, splits, checkpoint_directory) for name in names]

    def fit_network(name: str, model: nn.Module) -> EpochLog:
        return _fit_network(ranker, model, TrainingTask(name, *make_loss(model)), schedule, checkpoint_directory)

    # A resumed run continues as it started, on any device.
    started_names = {path.stem for path in checkpoint_directory.glob("*.safetensors")}
    if _STACK_NAME in started_names or (started_names.isdisjoint(names) and _should_stack(members)):
        return dict.fromkeys(names, fit_network(_STACK_NAME, NetworkStack(members)))
    return {name: fit_network(name, member) for name, member in zip(names, members, strict=True)}
