"""The parameters and validation of a training job, shared by the `train` and `run` commands and the training flows."""

from dataclasses import dataclass, replace
from itertools import filterfalse
from pathlib import Path
from typing import Any

from flows.jobs.inputs import check_device, has_dialogues, load_validated_manifest
from graphstore import steps
from graphstore.errors import InputError
from graphstore.filesystem.usage_locks import is_being_trained, make_still_training_error
from graphstore.manifest import Manifest, load_manifest, split_overrides
from graphstore.workspace import Workspace, get_referenced_dataset, is_latest_reference
from models.metadata.plan import Plan, resolve_plan
from models.metadata.results import read_plan
lazy import models.train  # imports torch, which serving deployments does not need
lazy from models.text import encoder_files


# The fields are the training flows' parameters, and Prefect displays the docstring as those flows' description.
@dataclass(frozen=True)
class TrainingJob:
    """Train and evaluate a model, and return the run's directory.

    Args:
        dataset: A built-in dataset's name, or the path of a dataset.toml. Not needed with `resume`.
        home: The workspace directory.
        data: The directory that built-in datasets are read from.
        model: The model to train. Defaults to hycorec if the dataset has dialogues, and otherwise to awing.
        device: cpu, cuda, cuda:N, or auto for a GPU if there is one.
        preset: A named set of options, such as paper.
        seed: The random seed. Defaults to 0.
        overrides: Model or graph options, such as {"epochs": 5, "graph.hops": 1}.
        tail: The strength of the tail penalty, at least 0. By default, it is selected on validation data.
        resume: An interrupted run to continue with its original options: an id, directory, latest or latest:DATASET.
        force: Accept a much smaller source, the replacement of another dataset of this name, and the loss of other
            applications' data in Neo4j.
        start_from: A finished run whose weights, settings and options to start from: an id, directory or latest.
    """

    dataset: str | None = None
    home: str | None = None
    data: str | None = None
    model: str | None = None
    device: str = "auto"
    preset: str | None = None
    seed: int | None = None
    overrides: dict[str, Any] | None = None
    tail: float | None = None
    resume: str | None = None
    force: bool = False
    start_from: str | None = None

    @property
    def workspace(self) -> Workspace:
        """The workspace at `home`."""
        return Workspace.at(self.home)

    @property
    def graph_overrides(self) -> dict[str, Any]:
        """The graph options in `overrides`."""
        return split_overrides(self.overrides or {})[0]

    @property
    def model_overrides(self) -> dict[str, Any]:
        """The model options in `overrides`."""
        return split_overrides(self.overrides or {})[1]

    def validate_options(self) -> None:
        """Raise `InputError` for any invalid parameter that can be detected before training starts."""
        if self.resume is None:
            if (reference := self._build_plan(self._find_origin()).text_encoder) and reference != encoder_files.AUTO:
                encoder_files.find_encoder(reference)
        else:
            self._find_resumable_run(self.resume)
        check_device(self.device)

    def get_manifest(self) -> Manifest:
        """Return the validated manifest of `dataset`, with `graph_overrides` applied."""
        if self.dataset is None:
            raise InputError("Pass a DATASET, such as sample, or --resume RUN.")
        return load_validated_manifest(self.dataset, self.data, self.graph_overrides)

    def find_snapshot(self) -> Path | None:
        """Return the directory of the snapshot for the current sources and graph options, or None if it is missing."""
        return steps.find_snapshot(self.workspace, self.get_manifest())

    def run_training(self, snapshot_directory: Path | None) -> Path:
        """Train on `snapshot_directory` and return the run's directory. A resumed run uses its recorded snapshot."""
        if self.resume is not None:
            return models.train.resume_run(self._find_resumable_run(self.resume), self.device)
        assert snapshot_directory
        origin = self._find_origin()
        return models.train.train_run(
            snapshot_directory, self.workspace.runs_directory, self._build_plan(origin), self.device, None, origin
        )

    def _find_origin(self) -> Path | None:
        """Return the directory of `start_from`, in which `latest` refers to the job's dataset."""
        if self.start_from is None:
            return None
        is_latest = self.start_from == "latest"
        return self.workspace.find_run(f"latest:{self.get_manifest().name}" if is_latest else self.start_from)

    def _build_plan(self, origin: Path | None) -> Plan:
        dataset_has_dialogues = has_dialogues(self.get_manifest())
        options = self.model, self.preset, self.model_overrides, self.seed, self.tail
        plan = resolve_plan(*options, has_dialogues=dataset_has_dialogues, origin_directory=origin)
        plan.uses_dialogues(dataset_has_dialogues)  # raises if the model needs dialogues and the dataset has none
        return plan

    def _find_resumable_run(self, run: str) -> Path:
        """Return the directory of `run`, after checking that the job's options do not differ from the run's."""
        if is_latest_reference(run):
            run_directory = self._find_last_interrupted_run(get_referenced_dataset(run))
        elif is_being_trained(run_directory := self.workspace.find_run(run)):
            raise make_still_training_error(run_directory)
        plan_record = read_plan(run_directory)
        plan = Plan.from_json(plan_record["plan"])
        overrides = self.model_overrides
        if isinstance(reference := overrides.get("text_encoder"), str) and encoder_files.can_resolve_to(
            reference, plan.text_encoder
        ):
            overrides |= {"text_encoder": plan.text_encoder}
        is_unchanged_by_option = {
            "DATASET": self.dataset is None or load_manifest(self.dataset, self.data).name == plan_record["dataset"],
            "--model": self.model in (None, plan.model),
            "--preset": self.preset in (None, plan.preset),
            "--seed": self.seed in (None, plan.seed),
            "--tail": self.tail in (None, plan.tail),
            "--from": self.start_from is None,
            "--set": plan.config.validate_values(plan.config.model_dump() | overrides, "--set") == plan.config,
        }
        if self.graph_overrides:
            snapshot_directory = replace(self, dataset=self.dataset or plan_record["dataset"]).find_snapshot()
            is_unchanged_by_option["--set"] &= (
                snapshot_directory is not None and snapshot_directory.name == Path(plan_record["snapshot"]).name
            )
        if changed_options := [option for option, is_unchanged in is_unchanged_by_option.items() if not is_unchanged]:
            raise InputError(
                f"A resumed run keeps the options in {run_directory / 'plan.json'}. Leave out {changed_options[0]}."
            )
        return run_directory

    def _find_last_interrupted_run(self, dataset: str | None) -> Path:
        """Return the newest unfinished run that no process is training, of `dataset` or else of the job's dataset.

        Candidates are skipped, because automatic retraining resumes them.
        """
        dataset = dataset or (self.dataset and load_manifest(self.dataset, self.data).name)
        unfinished_runs = [
            run.directory
            for run in self.workspace.list_runs(dataset)
            if not (run.is_finished or run.is_candidate) and (run.directory / "plan.json").exists()
        ]
        if interrupted_run := next(filterfalse(is_being_trained, unfinished_runs), None):
            return interrupted_run
        scope = f" of the dataset '{dataset}'" if dataset else ""
        live_run_note = f" Another process is still training {unfinished_runs[0].name}." if unfinished_runs else ""
        raise InputError(
            f"{self.workspace.runs_directory} contains no interrupted run{scope}.{live_run_note} "
            "Leave out --resume to start a new run."
        )
