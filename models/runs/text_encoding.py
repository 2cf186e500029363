"""Resolve a plan's text encoder, fill a snapshot's sentence vectors with it, and keep a copy of it in a run."""

import filecmp
import logging
import os
import shutil
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from graphstore.filesystem.atomic import move_atomically
from graphstore.snapshot import Graph, Snapshot, archive
from models.metadata.integrity import TEXT_ENCODER_DIRECTORY
from models.metadata.plan import Plan
from models.text.encoder import TextEncoder
from models.text.encoder_files import (
    AUTO,
    EncoderFiles,
    MissingEncoderError,
    find_encoder,
    get_default_reference,
    list_encoder_files,
)
from models.text.snapshot_vectors import add_item_vectors, add_message_vectors, has_item_text

log = logging.getLogger(__name__)


def pin_text_encoder(snapshot: Snapshot, plan: Plan) -> Plan:
    """Return `plan` with the pinned reference of the encoder that it uses on `snapshot`, or "" if it uses none.

    Raise `InputError` if an encoder other than `auto` is missing.
    """
    if not (reference := plan.text_encoder):
        return plan
    if reference != AUTO:
        reference = find_encoder(reference).reference
    if not has_item_text(snapshot):
        reference = ""
    elif reference == AUTO:
        try:
            reference = find_encoder(get_default_reference(snapshot.graph.language)).reference
        except MissingEncoderError as error:
            _warn_of_missing_encoder(str(error))
            reference = ""
    return plan.override_options(text_encoder=reference)


@cache
def _warn_of_missing_encoder(message: str) -> None:
    log.warning("%s Training continues without it, which is less accurate.", message)


def encode_snapshot(snapshot: Snapshot, plan: Plan, device: str = "cpu") -> tuple[Snapshot, Plan]:
    """Return `snapshot` with the sentence vectors that `plan` needs, and `plan` with its encoder pinned.

    Both are returned unchanged if `snapshot` already has vectors, or is the reduced copy in a run.
    """
    if snapshot.graph.item_vectors.size or snapshot.directory is None:
        return snapshot, plan
    plan = pin_text_encoder(snapshot, plan)
    if plan.text_encoder:
        encoder = TextEncoder(find_encoder(plan.text_encoder), device)
        snapshot = add_item_vectors(snapshot, encoder)
        snapshot = add_message_vectors(snapshot, encoder) if _reads_messages(snapshot, plan) else snapshot
    return snapshot, plan


def restore_vectors(run_directory: Path, snapshot: Snapshot, plan: Plan, device: str = "cpu") -> Snapshot:
    """Return the run's `snapshot` with the sentence vectors of the run's `plan`, preferring what the run holds."""
    if not (encoder := load_run_encoder(run_directory, plan, device)):
        return snapshot
    if (run_directory / "run.json").exists():
        run_graph = archive.read_archive(run_directory, "graph", Graph)
        graph = replace(snapshot.graph, item_vectors=run_graph.item_vectors, review_vectors=run_graph.review_vectors)
        snapshot = replace(snapshot, graph=graph)
    else:
        snapshot = add_item_vectors(snapshot, encoder)
    return add_message_vectors(snapshot, encoder) if _reads_messages(snapshot, plan) else snapshot


def load_run_encoder(run_directory: Path, plan: Plan, device: str = "cpu") -> TextEncoder | None:
    """Return the run's encoder, or None if it has none. A study's runs use the installed one."""
    if not plan.text_encoder:
        return None
    directory = run_directory / TEXT_ENCODER_DIRECTORY
    files = EncoderFiles(plan.text_encoder, directory) if directory.is_dir() else find_encoder(plan.text_encoder)
    return TextEncoder(files, device)


def save_encoder(run_directory: Path, plan: Plan) -> None:
    """Copy the encoder into the run, which needs it for live messages, unless it is there.

    A file that a sibling run already has becomes a hard link. The source is never linked, as its owner may edit it.
    """
    directory = run_directory / TEXT_ENCODER_DIRECTORY
    if directory.is_dir() or not (encoder := load_run_encoder(run_directory, plan)):
        return
    sibling_directories = sorted(run_directory.parent.glob(f"*/{TEXT_ENCODER_DIRECTORY}"), reverse=True)
    staging_directory = run_directory / f".{TEXT_ENCODER_DIRECTORY}.partial"
    shutil.rmtree(staging_directory, ignore_errors=True)
    for name in list_encoder_files(encoder.files.directory):
        source, destination = encoder.files.directory / name, staging_directory / name
        destination.parent.mkdir(parents=True, exist_ok=True)
        if not any(_link_if_equal(sibling / name, source, destination) for sibling in sibling_directories):
            move_atomically(shutil.copyfile(source, staging_directory / ".copy"), destination)
    staging_directory.replace(directory)


def _link_if_equal(candidate: Path, source: Path, destination: Path) -> bool:
    """Make `destination` a hard link to `candidate` if that has the content of `source`, and return whether it is."""
    with suppress(OSError):
        if filecmp.cmp(candidate, source, shallow=False):
            os.link(candidate, destination)
            return True
    return False


def _reads_messages(snapshot: Snapshot, plan: Plan) -> bool:
    return plan.uses_dialogues(bool(snapshot.dialogues.ids))
