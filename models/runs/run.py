"""Save and load the model of a run directory. Loading needs neither the store nor the snapshot."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from graphstore.errors import InputError
from graphstore.filesystem.usage_locks import acquire_usage_lock
from graphstore.snapshot import Dialogues, Graph, Interactions, Ragged, Snapshot, archive
from graphstore.snapshot.types import TRAIN, VALID, make_empty_vectors
from models.awing.config import AWINGConfig
from models.hycorec.config import HyCoRecConfig
from models.metadata.plan import Plan
from models.metadata.results import read_plan, read_run
from models.ranking.awing_ranker import AWINGRanker
from models.ranking.dialogue_ranker import DialogueRanker
from models.ranking.hycorec_ranker import HyCoRecRanker
from models.ranking.interaction_ranker import UserRanker
from models.ranking.ranker import Ranker
from models.runs.all_data import merge_held_out_splits
from models.runs.holdout import replace_splits
from models.runs.text_encoding import encode_snapshot, load_run_encoder, restore_vectors
from models.tensors.tensor_file import save_tensors
from models.text.encoder import TextEncoder

SERVED_WEIGHTS = "weights.safetensors"
EVALUATED_WEIGHTS = "evaluated_weights.safetensors"  # absent if the evaluated model is the served one


def make_ranker(snapshot: Snapshot, plan: Plan) -> Ranker[Any]:
    """Return an untrained ranker of the class that `plan` requires on `snapshot`, with its sentence vectors."""
    snapshot, plan = encode_snapshot(snapshot, plan)
    ranker: Ranker[Any]
    if plan.uses_dialogues(bool(snapshot.dialogues.ids)):
        dialogue_ranker_class = HyCoRecRanker if isinstance(plan.config, HyCoRecConfig) else DialogueRanker
        ranker = dialogue_ranker_class(snapshot, plan)
    else:
        user_ranker_class = AWINGRanker if isinstance(plan.config, AWINGConfig) else UserRanker
        ranker = user_ranker_class(snapshot, plan)
    if plan.config.ease:
        ranker.ease.fix_settings(plan.config.ease)
    return ranker


def make_served_ranker(snapshot: Snapshot, plan: Plan) -> Ranker[Any]:
    """Return an untrained ranker for all the data of `snapshot`, except a given test split."""
    ranker = make_ranker(merge_held_out_splits(snapshot), plan)
    ranker.final_splits = TRAIN, VALID
    return ranker


def load_run_snapshot(run_directory: Path) -> Snapshot:
    """Load the run's snapshot from the run's workspace, which may have moved, or else from the path in plan.json.

    For a finished warm run, it has the splits that the run used.
    """
    record = read_run(run_directory) if (run_directory / "run.json").exists() else read_plan(run_directory)
    recorded_path = Path(record["snapshot"])
    directories = run_directory.parent.parent / "snapshots" / recorded_path.name, recorded_path
    if not (directory := next(filter(Path.is_dir, directories), None)):
        raise InputError(f"The run's snapshot {recorded_path} no longer exists. Recreate it with `tailgraph export`.")
    snapshot = Snapshot.load(directory)
    if not record.get("origin", {}).get("moved_examples"):
        return snapshot
    embedded = load_embedded_snapshot(run_directory)
    uses_dialogues = Plan.from_json(record["plan"]).uses_dialogues(bool(snapshot.dialogues.ids))
    splits = embedded.dialogues.split if uses_dialogues else embedded.interactions.split
    return replace_splits(snapshot, splits, uses_dialogues=uses_dialogues)


def load_embedded_snapshot(run_directory: Path) -> Snapshot:
    """Load the reduced copy of the snapshot that `save_data` wrote to a finished run."""
    record = read_run(run_directory)
    return Snapshot(
        Path(record["snapshot"]).name,
        record["dataset"],
        archive.read_archive(run_directory, "graph", Graph),
        archive.read_archive(run_directory, "histories", Dialogues),
        archive.read_archive(run_directory, "interactions", Interactions),
    )


def save_data(run_directory: Path, snapshot: Snapshot) -> None:
    """Write a copy of `snapshot` whose dialogues keep their item mentions, but neither text nor its vectors."""
    dialogues = snapshot.dialogues
    is_item = dialogues.mentions.values < snapshot.graph.items
    histories = replace(
        dialogues,
        words=Ragged.from_lengths(np.zeros_like(dialogues.role), []),
        mentions=dialogues.mentions.filter_values(is_item),
        polarity=dialogues.polarity[is_item],
        message_vectors=make_empty_vectors(),
    )
    archive.write_archive(run_directory, "graph", snapshot.graph)
    archive.write_archive(run_directory, "histories", histories)
    archive.write_archive(run_directory, "interactions", snapshot.interactions)


def save_weights(path: Path, ranker: Ranker[Any]) -> None:
    """Write the weights of `ranker` to `path`."""
    save_tensors(path, {key: tensor.contiguous() for key, tensor in ranker.state_dict().items()})


@dataclass(frozen=True)
class Run:
    """A trained ranker, its default tail penalty, and the encoder of its messages if it has one."""

    ranker: Ranker[Any]
    tail: float
    text_encoder: TextEncoder | None = None

    @classmethod
    def load(cls, run_directory: Path, device: torch.device, evaluation_snapshot: Snapshot | None = None) -> Self:
        """Load a finished run onto `device`, and hold a usage lock on its directory while the ranker exists.

        By default this is the served model, on the run's reduced copy of the snapshot. With `evaluation_snapshot`,
        which has the dialogue text, it is the evaluated model, which has not learned the reported split.
        """
        record = read_run(run_directory)
        plan, weights_name, settings = Plan.from_json(record["plan"]), SERVED_WEIGHTS, record["chosen"]
        if evaluation_snapshot:
            snapshot = restore_vectors(run_directory, evaluation_snapshot, plan, str(device))
        else:
            snapshot = load_embedded_snapshot(run_directory)
        if "served" not in record:
            ranker = make_ranker(snapshot, plan)
        elif evaluation_snapshot:
            ranker, weights_name = make_ranker(snapshot, plan), EVALUATED_WEIGHTS
        else:
            served_plan, settings = plan.override_options(**record["served"]["options"]), record["served"]["chosen"]
            ranker = make_served_ranker(snapshot, served_plan)
        try:
            weights = load_file(run_directory / weights_name)
        except (OSError, SafetensorError) as error:
            raise InputError(f"{run_directory}: its weights are damaged ({error}). Train the run again.") from None
        try:
            ranker.restore_weights(weights)
        except (RuntimeError, ValueError, KeyError) as error:
            raise InputError(
                f"{run_directory}: its weights do not match the model {plan.model}. Train the run again. {error}"
            ) from None
        acquire_usage_lock(run_directory, ranker)
        return cls(ranker.to(device), settings["tail"], load_run_encoder(run_directory, plan))
