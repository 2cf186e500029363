"""Prepare and store what a warm run takes from its origin, the finished run that it starts from.

The evaluated model continues from the origin's evaluated model and the served model from the origin's served model, so
no weight that is evaluated has learned a test example.
"""

import json
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import load_file
from torch import Tensor

from graphstore.errors import InputError
from graphstore.filesystem.usage_locks import acquire_usage_lock
from graphstore.snapshot import IntArray, Snapshot
from models.config import NetworkConfig
from models.metadata.integrity import verify_run_files
from models.metadata.plan import Plan
from models.metadata.results import RUN_FORMAT, read_run
from models.ranking.dialogue_ranker import DialogueRanker
from models.ranking.new_items import estimate_new_share
from models.ranking.ranker import Ranker, select_settings
from models.runs.all_data import is_test_split_given
from models.runs.holdout import compute_changed_share, find_earlier_splits, replace_splits
from models.runs.run import EVALUATED_WEIGHTS, SERVED_WEIGHTS, load_embedded_snapshot, make_ranker
from models.runs.served_model import needs_served_model
from models.runs.weight_transfer import WarmStartError, WeightTransfer
from models.tensors.tensor_file import save_tensors

log = logging.getLogger(__name__)

WARM_START_PATH = Path("checkpoints", "origin.safetensors")  # relative to the run directory
# A warm run selects no settings, so these two limits, counted from the last fresh run, bound how outdated they get.
MAX_CHAIN_LENGTH = 6
MAX_CHANGED_SHARE = 0.25
_MAX_LEARNED_TEST_SHARE = 0.5  # more than this means that the split options have changed
_MAX_NEW_SHARE_GROWTH = 2  # of `estimate_new_share`, above which the prior for new items is fitted again
_SHRINKAGE, _MAX_SHRINKAGE = 0.8, 0.2  # see `_compute_embedding_scale`


@dataclass(frozen=True)
class WarmStart:
    """The origin's weights and settings, in the rows of the new snapshot. It does not refer to the origin's files."""

    origin: dict[str, Any]  # the key `origin` of run.json
    settings: dict[str, dict[str, Any]]  # by model, "evaluated" or "served": its `chosen` in the origin's run.json
    reply_logs: dict[str, Any]  # the origin's epoch log under "replies", if it has a reply network
    refits_new_items: bool
    tensors: dict[str, Tensor]  # `MODEL.KEY` for each member parameter and setting, and `splits` if any has changed

    def get_state(self, model: str) -> dict[str, Tensor]:
        """Return the part of a ranker's state dict that `model`, "evaluated" or "served", starts from."""
        prefix = f"{model}."
        return {key.removeprefix(prefix): tensor for key, tensor in self.tensors.items() if key.startswith(prefix)}

    def apply_splits(self, snapshot: Snapshot, plan: Plan) -> Snapshot:
        """Return `snapshot` with splits in which the origin has learned no reported example."""
        if "splits" not in self.tensors:
            return snapshot
        uses_dialogues = plan.uses_dialogues(bool(snapshot.dialogues.ids))
        return replace_splits(snapshot, self.tensors["splits"].numpy(), uses_dialogues=uses_dialogues)

    def save(self, run_directory: Path) -> None:
        """Write this among the run's checkpoints."""
        (path := run_directory / WARM_START_PATH).parent.mkdir(exist_ok=True)
        fields = {name: value for name, value in vars(self).items() if name != "tensors"}
        save_tensors(path, self.tensors, {"format": str(RUN_FORMAT), "fields": json.dumps(fields)})

    @classmethod
    def load(cls, run_directory: Path) -> Self | None:
        """Read the warm start of an unfinished run, or return None if it is a fresh run."""
        if not (path := run_directory / WARM_START_PATH).exists():
            return None
        with safe_open(path, "pt") as file:
            return cls(**json.loads(file.metadata()["fields"]), tensors=load_file(path))


def prepare_warm_start(origin_directory: Path, ranker: Ranker[Any], snapshot: Snapshot) -> WarmStart | None:
    """Return the warm start of the untrained `ranker` on `snapshot`, or log why there is none and return None."""
    try:
        warm_start = _build_warm_start(origin_directory, ranker, snapshot)
    except (WarmStartError, InputError, FileNotFoundError) as error:
        log.warning("Training from scratch, not from %s: %s.", origin_directory.name, str(error).rstrip("."))
        return None
    log.info("Starting from the weights and settings of %s", origin_directory.name)
    return warm_start


def _build_warm_start(origin_directory: Path, ranker: Ranker[Any], snapshot: Snapshot) -> WarmStart:
    record = read_run(origin_directory)
    _check_plan(record, ranker.plan)
    if record["format"] < RUN_FORMAT:
        raise WarmStartError(f"it is in format {record['format']}, whose settings were selected by other methods")
    old_snapshot = load_embedded_snapshot(origin_directory)
    acquire_usage_lock(origin_directory, old_snapshot)
    verify_run_files(origin_directory)
    old_ranker, uses_dialogues = make_ranker(old_snapshot, ranker.plan), isinstance(ranker, DialogueRanker)
    if ("served" in record) != needs_served_model(ranker, snapshot) or any(
        getattr(old_ranker, name) != getattr(ranker, name) for name in ("final_splits", "reported_split")
    ):
        raise WarmStartError("its models have learned other splits than the new ones must")

    previous = record.get("origin", {"chain_length": 0, "changed_share": 0.0})
    if previous["chain_length"] >= MAX_CHAIN_LENGTH:
        raise WarmStartError(f"it ends a chain of {previous['chain_length']} warm runs")
    changed_share = compute_changed_share(old_snapshot, snapshot, uses_dialogues=uses_dialogues)
    if isinstance(ranker, DialogueRanker) and ranker.uses_interactions:
        changed_share = max(changed_share, compute_changed_share(old_snapshot, snapshot, uses_dialogues=False))
    if (changed_share := changed_share + previous["changed_share"]) > MAX_CHANGED_SHARE:
        raise WarmStartError(
            f"{changed_share:.0%} of the data has changed since the last fresh run, over the limit of "
            f"{MAX_CHANGED_SHARE:.0%}"
        )

    splits, moved_count = _choose_splits(old_snapshot, snapshot, ranker)
    tensors = {"splits": torch.from_numpy(splits)} if moved_count else {}
    transfer, settings = WeightTransfer(old_ranker, ranker), {"evaluated": record["chosen"]}
    file_by_model = {"evaluated": SERVED_WEIGHTS}
    if "served" in record:
        settings["served"] = record["served"]["chosen"]
        file_by_model = {"evaluated": EVALUATED_WEIGHTS, "served": SERVED_WEIGHTS}
    for model, file_name in file_by_model.items():
        state = load_file(origin_directory / file_name)
        embedding_scale = _compute_embedding_scale(settings[model]["epochs"], record["plan"]["config"]["epochs"])
        state = select_settings(state) | transfer.convert_members(state, embedding_scale)
        tensors |= {f"{model}.{key}": tensor.clone() for key, tensor in state.items()}
    old_share, new_share = (estimate_new_share(graph.popularity) for graph in (old_ranker.graph, ranker.graph))
    origin = {"run": origin_directory.name, "chain_length": previous["chain_length"] + 1}
    origin |= {"changed_share": changed_share, "moved_examples": moved_count}
    reply_logs = {stage: epoch_log for stage, epoch_log in record["epochs"].items() if stage == "replies"}
    return WarmStart(origin, settings, reply_logs, new_share > _MAX_NEW_SHARE_GROWTH * old_share, tensors)


def _compute_embedding_scale(epoch_count: int, max_epoch_count: int) -> float:
    """Return the factor that keeps a chain of warm epochs from overfitting the data that is already learned.

    The embeddings then retain about `epoch_count` epochs, which early stopping selected. If training reached
    `max_epoch_count` instead, it had not begun to overfit.
    """
    return 1 - min(_SHRINKAGE / epoch_count, _MAX_SHRINKAGE) if epoch_count < max_epoch_count else 1.0


def _check_plan(record: dict[str, Any], plan: Plan) -> None:
    """Raise `WarmStartError` unless `plan` trains a network with the model and options of the run `record`."""
    if not isinstance(plan.config, NetworkConfig):
        raise WarmStartError(f"{plan.model} has no weights that are trained by gradient descent")
    if record["plan"]["model"] != plan.model:
        raise WarmStartError(f"its model is {record['plan']['model']}, not {plan.model}")
    if record["plan"].get("source") != plan.model_entry.source_digest:
        raise WarmStartError(f"the source file of {plan.model} has changed")
    old_options = dict(Plan.from_json(record["plan"]).config)
    if changed_options := [name for name, value in plan.config if value != old_options[name]]:
        raise WarmStartError(f"the options differ in {', '.join(changed_options)}")


def _choose_splits(old: Snapshot, new: Snapshot, ranker: Ranker[Any]) -> tuple[IntArray, int]:
    """Return the split of each example of `new`, and the number of examples for which it differs from that in `new`.

    If the origin has learned an example that `new` reports on, all earlier examples of that user, or that dialogue,
    keep their earlier split. The sizes of the splits therefore stay as they are when random folds are dealt again.
    """
    uses_dialogues = isinstance(ranker, DialogueRanker)
    splits = new.dialogues.split if uses_dialogues else new.interactions.split
    units = np.arange(len(splits)) if uses_dialogues else new.interactions.user
    earlier_splits = find_earlier_splits(old, new, uses_dialogues=uses_dialogues)
    is_known, is_reported = earlier_splits >= 0, splits == ranker.reported_split
    is_learned = is_reported & is_known & (earlier_splits < ranker.reported_split)
    max_share = 0 if is_test_split_given(new, uses_dialogues=uses_dialogues) else _MAX_LEARNED_TEST_SHARE
    if is_learned.sum() > max_share * is_reported.sum():
        raise WarmStartError(f"it has learned {is_learned.sum():,} of the {is_reported.sum():,} held-out examples")
    chosen_splits = np.where(is_known & np.isin(units, units[is_learned]), earlier_splits, splits)
    return chosen_splits, int(np.sum(chosen_splits != splits))
