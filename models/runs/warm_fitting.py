"""Fit a ranker from a warm start: take its settings, count the baselines again, and train its members briefly."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import Tensor

from graphstore.snapshot import Snapshot
from models.config import NetworkConfig
from models.ranking.ranker import Ranker
from models.runs.fitting import FitResult, check_splits
from models.runs.members import continue_member, derive_stage_seed
from models.runs.run import make_served_ranker
from models.runs.served_model import get_served_options
from models.runs.warm_start import WarmStart


def continue_evaluated_model(ranker: Ranker[Any], warm_start: WarmStart, checkpoint_directory: Path) -> FitResult:
    """Fit the untrained `ranker` in place. The result has no validation metrics, as the origin has used that split."""
    check_splits(ranker)
    result = _continue_model(ranker, "evaluated", warm_start, checkpoint_directory)
    if warm_start.refits_new_items and ranker.blend:
        ranker.tune_new_item_prior()
    return result


def continue_served_model(
    snapshot: Snapshot, evaluated: Ranker[Any], warm_start: WarmStart, checkpoint_directory: Path
) -> tuple[Ranker[Any], FitResult]:
    """Return a new ranker that is fitted on all data, with its settings and logs."""
    plan = evaluated.plan.override_options(**get_served_options(evaluated.plan))
    ranker = make_served_ranker(snapshot, plan).to(evaluated.device)
    result = _continue_model(ranker, "served", warm_start, checkpoint_directory)
    if warm_start.refits_new_items:
        ranker.load_settings(_select_prefix(evaluated.state_dict(), "blend.new_items."))
    return ranker, result


def _continue_model(ranker: Ranker[Any], model: str, warm_start: WarmStart, checkpoint_directory: Path) -> FitResult:
    plan, splits, state = ranker.plan, ranker.final_splits, warm_start.get_state(model)
    assert isinstance(plan.config, NetworkConfig)
    ranker.load_settings(state)
    ranker.fit_baselines(splits)
    result, loss_factory = FitResult(**warm_start.settings[model]), ranker.make_loss_factory(splits)
    # The chain length varies the seed, so that successive runs do not repeat one order of batches and masks.
    stage = f"warm-{warm_start.origin['chain_length']}"
    for index in range(ranker.member_count):
        name, prefix = f"member-{index + 1}", f"members.{index}."
        weights = {key.removeprefix(prefix): tensor for key, tensor in _select_prefix(state, prefix).items()}
        result.log[name] = continue_member(ranker, f"{stage}-{name}", weights, checkpoint_directory, loss_factory)
    seed = derive_stage_seed(plan.seed, "last")
    result.log |= ranker.finish_training(seed, checkpoint_directory, warm_start.reply_logs)
    ranker.eval()
    return result if plan.tail is None else replace(result, tail=plan.tail)


def _select_prefix(state: Mapping[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {key: tensor for key, tensor in state.items() if key.startswith(prefix)}
