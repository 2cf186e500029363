"""Validate a study's parameters, and prepare the snapshots that its trials need."""

import logging
from collections.abc import Callable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from flows.jobs.inputs import has_dialogues, load_validated_manifest
from graphstore.filesystem.dataset_references import find_manifest_path
from graphstore.manifest import Manifest, list_built_in_manifests, make_built_in_reference, split_overrides
from graphstore.snapshot import Snapshot
from graphstore.steps import find_snapshot
from graphstore.workspace import Workspace
from models.metadata.plan import Plan
from models.runs.text_encoding import pin_text_encoder
from models.studies.context import StudyContext
from models.studies.storage import StudyStorage
from models.studies.study import Study, list_built_in_studies, load_study
from models.studies.trial import Trial

log = logging.getLogger(__name__)


def load_validated_study(
    name: str, dataset: str | None, data_directory: str | None, overrides: Mapping[str, Any] | None
) -> tuple[Study, str]:
    """Load the study `name`, validate its systems and graph options, and return it with its dataset.

    `dataset` defaults to the study's `dataset` key, in which a path is relative to the study's file.
    """
    study = load_study(name, overrides)
    if dataset is None:
        dataset_path = Path(name).expanduser().parent / Path(study.dataset).expanduser()
        is_built_in = study.dataset in list_built_in_manifests() and (
            name in list_built_in_studies() or not find_manifest_path(dataset_path)
        )
        dataset = make_built_in_reference(study.dataset) if is_built_in else str(dataset_path)
    manifest = load_validated_manifest(dataset, data_directory, split_overrides(study.set)[0])
    if study.folds and not _allows_folds(manifest):
        log.warning("'%s' is not split into folds, so the study repeats its seeds and not its `folds`", manifest.name)
        study = study.model_copy(update={"folds": ()})
    for graph_options in study.list_graph_options(has_dialogues(manifest)):
        load_validated_manifest(dataset, data_directory, graph_options)
    return study, dataset


def _allows_folds(manifest: Manifest) -> bool:
    """Return whether `manifest` selects folds, or neither selects a method nor gives the splits."""
    method = manifest.split.base_method
    return method == "folds" or (method is None and not manifest.has_given_splits)


def build_study_context(
    study: Study,
    dataset: str,
    data_directory: str | None,
    workspace: Workspace,
    storage: StudyStorage,
    build_snapshot: Callable[[dict[str, Any]], Path],
    run_trials: Callable[[list[Trial]], None],
) -> StudyContext:
    """Upload every snapshot that `study` needs to `storage`, and return the study's context.

    `build_snapshot` is called with the graph options of each snapshot that `workspace` lacks.
    """
    dataset_has_dialogues = has_dialogues(load_validated_manifest(dataset, data_directory))
    snapshots, directory_by_name, load_snapshot = [], {}, lru_cache(1)(Snapshot.load)
    for graph_options in study.list_graph_options(dataset_has_dialogues):
        manifest = load_validated_manifest(dataset, data_directory, graph_options)
        snapshot_directory = find_snapshot(workspace, manifest) or build_snapshot(graph_options)
        storage.upload_directory("snapshots", snapshot_directory.name, snapshot_directory)
        snapshots.append((graph_options, snapshot_directory.name))
        directory_by_name[snapshot_directory.name] = snapshot_directory

    def pin_plan(snapshot_name: str, plan: Plan) -> Plan:
        return pin_text_encoder(load_snapshot(directory_by_name[snapshot_name]), plan)

    return StudyContext(study, dataset_has_dialogues, snapshots, storage, run_trials, pin_plan)
