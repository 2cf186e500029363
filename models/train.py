"""Train and evaluate a run from a snapshot. `python -m models.train SNAPSHOT` does so on a host without a store."""

import argparse
import json
import logging
import platform
import secrets
import shutil
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch

from graphstore.errors import InputError
from graphstore.filesystem.disk_space import translate_disk_errors
from graphstore.filesystem.run_records import RUN_NAME_TIME_FORMAT, format_current_time
from graphstore.filesystem.settings import parse_assignments
from graphstore.filesystem.usage_locks import hold_training_lock
from graphstore.snapshot import Snapshot
from models.metadata.integrity import compute_checksums
from models.metadata.plan import Plan, resolve_plan
from models.metadata.results import RUN_FORMAT, read_metrics, read_plan, write_json
from models.ranking.ranker import Ranker
from models.runs.run import load_run_snapshot, make_ranker
from models.runs.stages import run_stages
from models.runs.text_encoding import encode_snapshot, restore_vectors, save_encoder
from models.runs.warm_start import WARM_START_PATH, WarmStart, prepare_warm_start
from models.tensors.device import choose_device
from models.training.distributed import get_rank, join_processes

log = logging.getLogger(__name__)


def train_run(
    snapshot_directory: Path,
    runs_directory: Path,
    plan: Plan,
    device: str = "auto",
    marker_name: str | None = None,
    origin_directory: Path | None = None,
) -> Path:
    """Train and evaluate `plan` in a new directory under `runs_directory`, and return that directory.

    If `marker_name` is set, an empty file of that name is created in the directory before any other file. If
    `origin_directory` is set, training starts from that finished run's weights and settings where it can.
    """
    snapshot = Snapshot.load(snapshot_directory)
    return _start_run(snapshot_directory, snapshot, runs_directory, plan, device, marker_name, origin_directory)


def _start_run(
    snapshot_directory: Path,
    snapshot: Snapshot,
    runs_directory: Path,
    plan: Plan,
    device_name: str,
    marker_name: str | None,
    origin_directory: Path | None,
) -> Path:
    device = choose_device(device_name)
    snapshot, plan = encode_snapshot(snapshot, plan, str(device))
    ranker = make_ranker(snapshot, plan)
    warm_start = prepare_warm_start(origin_directory, ranker, snapshot) if origin_directory else None
    if warm_start and warm_start.origin["moved_examples"]:
        ranker = make_ranker(snapshot := warm_start.apply_splits(snapshot, plan), plan)
    run_name = f"{time.strftime(RUN_NAME_TIME_FORMAT)}-{snapshot.dataset}-{plan.model}-{secrets.token_hex(2)}"
    run_directory = runs_directory.resolve() / run_name
    header = {"format": RUN_FORMAT, "dataset": snapshot.dataset, "snapshot": str(snapshot_directory.resolve())}
    header |= {"started_at": format_current_time(), "plan": plan.to_json()}
    try:
        with translate_disk_errors(run_directory):
            run_directory.mkdir(parents=True)
            with hold_training_lock(run_directory):  # before plan.json makes the run resumable
                if marker_name:
                    (run_directory / marker_name).touch()
                write_json(run_directory / "plan.json", header)
                if warm_start:
                    warm_start.save(run_directory)
                return _complete_run(run_directory, ranker.to(device), snapshot, warm_start)
    except InputError:
        checkpoint_paths = set(run_directory.glob("checkpoints/**/*.safetensors")) - {run_directory / WARM_START_PATH}
        if not checkpoint_paths:  # there is no finished epoch to resume from
            shutil.rmtree(run_directory, ignore_errors=True)
        raise


def resume_run(run_directory: Path, device: str = "auto") -> Path:
    """Resume an interrupted run after its last completed epoch. A finished run is left unchanged.

    Raise `InputError` if another process is training the run.
    """
    plan = Plan.from_json(read_plan(run_directory)["plan"])
    if (run_directory / "run.json").exists():
        return run_directory
    with translate_disk_errors(run_directory), hold_training_lock(run_directory):
        if (run_directory / "run.json").exists():  # the previous holder of the lock has just finished it
            return run_directory
        torch_device = choose_device(device)
        snapshot = restore_vectors(run_directory, load_run_snapshot(run_directory), plan, str(torch_device))
        if warm_start := WarmStart.load(run_directory):
            snapshot = warm_start.apply_splits(snapshot, plan)
        return _complete_run(run_directory, make_ranker(snapshot, plan).to(torch_device), snapshot, warm_start)


def _complete_run(run_directory: Path, ranker: Ranker[Any], snapshot: Snapshot, warm_start: WarmStart | None) -> Path:
    """Fit, save and evaluate `ranker`. run.json is written last, because it marks the run as finished."""
    log.info("Training run %s on %s", run_directory.name, ranker.device)
    start_time = time.perf_counter()
    save_encoder(run_directory, ranker.plan)
    fit_record = run_stages(run_directory, ranker, snapshot, warm_start)
    versions = {"python": platform.python_version(), "torch": torch.__version__, "numpy": np.__version__}
    record = {"format": RUN_FORMAT, "device": str(ranker.device), "seconds": time.perf_counter() - start_time}
    record |= {"sha256": compute_checksums(run_directory), "finished_at": format_current_time(), "versions": versions}
    write_json(run_directory / "run.json", record | fit_record)
    shutil.rmtree(run_directory / "checkpoints", ignore_errors=True)
    return run_directory


def main() -> None:
    """Train or resume the run that the command line specifies, and print its directory and metrics as JSON."""
    parser = argparse.ArgumentParser(prog="python -m models.train", description="Train and evaluate on a snapshot.")
    parser.add_argument("snapshot", type=Path, nargs="?")
    parser.add_argument("--model")
    parser.add_argument("--preset")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--seed", type=int)
    parser.add_argument("--tail", type=float)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--runs", type=Path, default=Path(".tailgraph/runs"), help="parent directory of the new run")
    parser.add_argument("--resume", type=Path, metavar="RUN")
    parser.add_argument("--from", dest="origin", type=Path, metavar="RUN", help="a finished run to start from")
    arguments = parser.parse_args()
    if (arguments.snapshot is None) == (arguments.resume is None):
        parser.error("pass either a snapshot directory, or --resume with a run directory")
    if arguments.resume and arguments.origin:
        parser.error("a resumed run keeps its origin; leave out --from")
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    try:
        with join_processes(choose_device(arguments.device)) as device, TemporaryDirectory() as scratch_directory:
            # Only the first process writes the run. Each other one works on a copy, which it discards.
            is_first_process = get_rank() == 0
            if not is_first_process:
                logging.getLogger().setLevel(logging.WARNING)
                arguments.runs = Path(scratch_directory)
                if arguments.resume:
                    arguments.resume = shutil.copytree(arguments.resume, arguments.runs / "run")
            run_directory = _train_with_arguments(arguments, str(device))
    except InputError as error:
        parser.exit(2, f"{error}\n")
    if is_first_process:
        print(json.dumps({"run": str(run_directory), "metrics": read_metrics(run_directory)}))


def _train_with_arguments(arguments: argparse.Namespace, device: str) -> Path:
    if arguments.resume:
        return resume_run(arguments.resume.resolve(), device)
    snapshot, origin = Snapshot.load(arguments.snapshot), arguments.origin and arguments.origin.resolve()
    options = arguments.model, arguments.preset, parse_assignments(arguments.set), arguments.seed, arguments.tail
    plan = resolve_plan(*options, has_dialogues=bool(snapshot.dialogues.ids), origin_directory=origin)
    return _start_run(arguments.snapshot, snapshot, arguments.runs, plan, device, None, origin)


if __name__ == "__main__":
    main()
