"""Detect damage to the files of a finished run, including damage that still lets the model load."""

import hashlib
import json
from pathlib import Path

from graphstore.errors import InputError
from models.metadata.results import get_primary_metric, read_metrics, read_run

TEXT_ENCODER_DIRECTORY = "text_encoder"


def compute_checksums(run_directory: Path) -> dict[str, str]:
    """Return the SHA-256, by relative path, of the run's weights, archives and text encoder, which never change."""
    tensor_paths = list(run_directory.glob("*.safetensors"))
    paths = [*tensor_paths, *(path.with_suffix(".json") for path in tensor_paths)]
    paths += (run_directory / TEXT_ENCODER_DIRECTORY).rglob("*")
    return {path.relative_to(run_directory).as_posix(): _hash_file(path) for path in sorted(paths) if path.is_file()}


def verify_run_files(run_directory: Path) -> None:
    """Raise `InputError` if a file differs from its checksum in run.json, or if an evaluation result is invalid.

    A missing file is left to the code that needs it. Runs in format 1 have no checksums.
    """
    for file_name, checksum in read_run(run_directory).get("sha256", {}).items():
        if (path := run_directory / file_name).exists() and _hash_file(path) != checksum:
            raise InputError(f"{path} is damaged: it differs from its checksum in run.json.")
    try:
        get_primary_metric(read_metrics(run_directory))
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{run_directory / 'metrics.json'} is damaged ({error}).") from None
    for path in run_directory.glob("*.jsonl"):
        try:
            with path.open("rb") as file:
                for line in file:
                    json.loads(line)
        except ValueError as error:
            raise InputError(f"{path} is damaged ({error}).") from None


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
