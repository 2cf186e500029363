"""Fit a ranker: select its settings on validation data, then train the final ensemble with those settings."""

import logging
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from graphstore.errors import InputError
from graphstore.snapshot.types import TRAIN, VALID
from models.config import DialogueConfig, NetworkConfig
from models.ranking.evaluator import Evaluator
from models.ranking.ranker import Ranker
from models.ranking.tail_penalty import choose_tail
from models.runs.members import continue_member, derive_stage_seed, train_member, train_members
from models.training.checkpoint import EpochLog
from models.training.trainer import find_best_epoch

log = logging.getLogger(__name__)

_TAIL_METRIC_NAMES = "recall@10", "recall@50", "ndcg@10"  # in a small catalogue, only the last one shows a cost


@dataclass
class FitResult:
    """The settings selected on validation data, and the training logs."""

    tail: float = 0.0
    epochs: int = 0
    baselines: dict[str, list[float]] = field(default_factory=dict)  # settings by model name
    blend: dict[str, float] = field(default_factory=dict)  # weights by signal name
    validation: dict[str, Any] = field(default_factory=dict)  # metrics at tail 0, before any refit
    log: dict[str, EpochLog] = field(default_factory=dict)  # by stage name

    def get_settings(self) -> dict[str, Any]:
        """Return the selected settings as they are stored in run.json."""
        return {name: value for name, value in asdict(self).items() if name not in ("validation", "log")}


def check_splits(ranker: Ranker[Any]) -> None:
    """Raise `InputError` if the training split or the validation split has no samples."""
    for split, split_name in ((TRAIN, "training"), (VALID, "validation")):
        if not len(ranker.select_samples(split)):
            raise InputError(
                f"The {split_name} split has no item to predict. It needs more interactions, or more dialogues in "
                "which the assistant mentions an item."
            )


def _select_tail_and_validate(ranker: Ranker[Any], validation: Evaluator) -> tuple[float, dict[str, Any]]:
    """Return the tail penalty, which is the plan's if it sets one, and the validation metrics without a penalty."""
    rank_items, tail = validation.make_tail_ranker(ranker.scores), ranker.plan.tail
    if tail is None:
        tail = choose_tail(lambda value: validation.measure_rankings(rank_items(value), _TAIL_METRIC_NAMES))
    return tail, validation.compute_metrics(rank_items(0))


def fit_ranker(ranker: Ranker[Any], checkpoint_directory: Path) -> FitResult:
    """Fit `ranker` in place, resuming from any checkpoints in `checkpoint_directory`.

    The selection stage trains one member on the training split, which becomes the ensemble's first. If the final fit
    includes the validation split, that member trains for one more epoch or, if it would be the only one, from scratch.
    """
    config, result = ranker.plan.config, FitResult()
    check_splits(ranker)
    splits, validation = ranker.final_splits, ranker.build_validation_evaluator()
    log.info("Tuning the baselines")
    result.baselines = ranker.tune_baselines(validation)
    if isinstance(config, NetworkConfig):
        result.log["selection"] = train_member(
            ranker, "selection", config, (TRAIN,), validation.compute_quality, checkpoint_directory
        )
        result.epochs = find_best_epoch(result.log["selection"])
        if VALID not in splits:  # no member learns the validation split, so the blend can be fitted to all of them
            result.log |= train_members(ranker, result.epochs, splits, checkpoint_directory)
        result.blend = ranker.tune_blend(validation)
    result.tail, result.validation = _select_tail_and_validate(ranker, validation)

    if VALID in splits:
        ranker.fit_baselines(splits)
        selected_weights = [dict(member.named_parameters()) for member in ranker.get_networks()]
        del ranker.members[:]
        loss_factory = ranker.make_loss_factory(splits) if selected_weights else None
        if isinstance(config, DialogueConfig) and config.members > 1:
            result.log["member-1"] = continue_member(
                ranker, "member-1", selected_weights[0], checkpoint_directory, loss_factory
            )
        result.log |= train_members(ranker, result.epochs, splits, checkpoint_directory, loss_factory)
    result.log |= ranker.finish_training(derive_stage_seed(ranker.plan.seed, "last"), checkpoint_directory)
    ranker.eval()
    return result


def fit_with_selected_settings(
    ranker: Ranker[Any], selected: Ranker[Any], result: FitResult, checkpoint_directory: Path
) -> dict[str, EpochLog]:
    """Fit the untrained `ranker` on its training and validation splits, and return the logs by stage name.

    `selected` and `result` come from `fit_ranker`, and supply the settings and the epoch counts.
    """
    ranker.load_settings(selected.state_dict())
    ranker.fit_baselines((TRAIN, VALID))
    logs = train_members(ranker, result.epochs, (TRAIN, VALID), checkpoint_directory)
    logs |= ranker.finish_training(derive_stage_seed(ranker.plan.seed, "last"), checkpoint_directory, result.log)
    ranker.eval()
    return logs
