"""Find the benchmark's runs in its workspace, and train the missing ones with the `tailgraph` command."""

import json
import logging
import shlex
import subprocess
import sys
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from benchmarks.accuracy.cache import lock_path
from benchmarks.accuracy.finished_run import FinishedRun
from flows.jobs.inputs import has_dialogues
from flows.jobs.training import TrainingJob
from graphstore import steps
from graphstore.errors import InputError
from graphstore.filesystem.hashing import hash_text
from graphstore.filesystem.settings import parse_assignments
from graphstore.snapshot import Snapshot
from models.metadata.plan import Plan, get_default_model, make_plan
from models.metadata.results import read_plan
from models.runs.text_encoding import pin_text_encoder

log = logging.getLogger(__name__)

IGNORED_OPTIONS = {"replies", "serve_all"}  # they affect no evaluated ranking


class MissingRunsError(Exception):
    """A row has no finished run, and training is disabled."""


def run_tailgraph(*arguments):
    """Run `tailgraph` with `arguments` and return its JSON output. Its log goes to standard error."""
    command = [str(Path(sys.executable).with_name("tailgraph")), *map(str, arguments), "--json"]
    log.info("Running %s", shlex.join(command))
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def list_differences(run_directory, snapshot_directory, plan):
    """Return the names of the inputs and options in which a run differs from `plan` on `snapshot_directory`."""
    try:
        record = read_plan(run_directory)
        run_plan = Plan.from_json(record["plan"])
    except InputError:
        return ["plan.json"]
    actual, expected = (
        {"snapshot": Path(snapshot).name, "model": each_plan.model, "seed": each_plan.seed}
        | each_plan.config.model_dump(exclude=IGNORED_OPTIONS)
        for snapshot, each_plan in ((record["snapshot"], run_plan), (snapshot_directory, plan))
    )
    return [name for name, value in expected.items() if actual.get(name) != value]


@dataclass(frozen=True)
class Trainer:
    """The command line's training options. The workspace is the one that TAILGRAPH_HOME names."""

    data_directory: Path
    seeds: list
    device: str
    model: str | None
    assignments: list
    is_enabled: bool

    def ensure_runs(self, dataset, preset=None, assignments=()):
        """Return a `FinishedRun` for each seed. If training is disabled, the seeds without one are left out."""
        assignments = [*self.assignments, *assignments]
        job = TrainingJob(str(dataset), data=str(self.data_directory), overrides=parse_assignments(assignments))
        manifest = job.get_manifest()
        model = self.model or get_default_model(has_dialogues(manifest))
        plans = [make_plan(model, preset, job.model_overrides, seed) for seed in self.seeds]
        with lock_path(job.workspace.home / "locks" / manifest.name):
            snapshot_directory = job.find_snapshot() or steps.build_dataset(job.workspace, manifest)
        snapshot = Snapshot.load(snapshot_directory)
        plans = [pin_text_encoder(snapshot, plan) for plan in plans]  # as plan.json records them
        directories = [self._ensure_run(job, manifest.name, snapshot_directory, plan, assignments) for plan in plans]
        if not any(directories):
            raise MissingRunsError
        return [FinishedRun(directory, self.device) for directory in directories if directory]

    def _ensure_run(self, job, dataset_name, snapshot_directory, plan, assignments):
        """Return the directory of the newest finished run of `plan`, after resuming or training it if necessary."""
        options = ["--model", plan.model, "--seed", str(plan.seed), "--device", self.device]
        options += ["--preset", plan.preset] if plan.preset else []
        options += [argument for assignment in assignments for argument in ("--set", assignment)]
        lock_name = hash_text(f"{snapshot_directory.name} {plan.to_json()}", 16)
        with lock_path(job.workspace.home / "locks" / lock_name) if self.is_enabled else nullcontext():
            runs = job.workspace.list_runs(dataset_name)
            differences = {run: list_differences(run.directory, snapshot_directory, plan) for run in runs}
            matching_runs = [run for run in runs if not differences[run]]
            if finished_run := next((run for run in matching_runs if run.is_finished), None):
                return finished_run.directory
            if not self.is_enabled:
                log.info("Missing run: python -m models.train %s", shlex.join([str(snapshot_directory), *options]))
                for run, names in differences.items():
                    if "seed" not in names:
                        log.info("  %s differs in: %s", run.directory.name, ", ".join(names) or "being unfinished")
                return None
            if matching_runs:
                arguments = ["--resume", matching_runs[0].directory, "--device", self.device]
            else:
                arguments = [job.dataset, "--data", self.data_directory, *options]
            return Path(run_tailgraph("train", *arguments)["run"])
