"""Read and order the runs in a directory by the times in their JSON files. File times do not affect the order."""

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

CANDIDATE_MARKER = "candidate"  # `latest` skips a run whose directory contains this file
PROMOTION_FILE_NAME = "promotion.json"
RUN_NAME_TIME_FORMAT = "%Y%m%d-%H%M%S"  # local time
_RUN_NAME_TIME_LENGTH = len("20000101-000000")
_MAX_CACHED_FILES = 2**13  # a service reads the records every second


@dataclass(frozen=True)
class RunRecord:
    """What selecting a run requires. It can be read from any run, however damaged."""

    directory: Path
    dataset: str | None  # None if plan.json is unreadable and the run's name matches no other run's dataset
    timestamp: float  # Unix time of the promotion, or else of the end of training, or else of its start
    is_undated: bool  # whether the run is in format 1, so that `timestamp` comes from its name
    is_finished: bool
    is_candidate: bool  # whether the directory contains `CANDIDATE_MARKER`
    is_accepted: bool  # whether retraining has accepted the run


def format_current_time() -> str:
    """Return the current time as it is recorded in a run: ISO 8601 in UTC, with microseconds."""
    return datetime.now(UTC).isoformat(timespec="microseconds")


def read_run_records(runs_directory: Path) -> list[RunRecord]:
    """Return a record for each non-hidden subdirectory of `runs_directory`, newest first."""
    records = [_read_run_record(directory) for directory in runs_directory.glob("[!.]*") if directory.is_dir()]
    datasets = {record.dataset for record in records if record.dataset}
    # The time zone of an undated run's name is unknown, but the run is older than every run that records its time.
    undated_limit = min(
        (record.timestamp for record in records if not record.is_undated and record.timestamp), default=math.inf
    )

    def get_sort_key(record: RunRecord) -> tuple[float, bool, float, int, str]:
        timestamp = min(record.timestamp, undated_limit) if record.is_undated else record.timestamp
        name = record.directory.name
        return timestamp, not record.is_undated, record.timestamp, -len(name), name  # RUN precedes RUN-backup

    return [
        record if record.dataset else replace(record, dataset=_match_dataset(record.directory.name, datasets))
        for record in sorted(records, key=get_sort_key, reverse=True)
    ]


def _read_run_record(directory: Path) -> RunRecord:
    plan, result, decision = (
        _read_json_object(directory / file_name) for file_name in ("plan.json", "run.json", PROMOTION_FILE_NAME)
    )
    is_accepted = decision.get("accepted") is True
    recorded_times = (
        decision.get("decided_at") if is_accepted else None,
        result.get("finished_at"),
        plan.get("started_at"),
    )
    recorded_timestamp = next(filter(None, map(_parse_timestamp, recorded_times)), None)
    dataset, seconds = plan.get("dataset"), result.get("seconds")
    return RunRecord(
        directory,
        dataset if isinstance(dataset, str) else None,
        recorded_timestamp or _estimate_timestamp(directory.name, seconds if isinstance(seconds, int | float) else 0),
        is_undated=recorded_timestamp is None and bool(plan or result),
        is_finished=(directory / "run.json").exists(),
        is_candidate=(directory / CANDIDATE_MARKER).exists(),
        is_accepted=is_accepted,
    )


def _read_json_object(path: Path) -> dict[str, Any]:
    """Return the scalar values of the JSON object in `path`, or none if the file is missing or damaged."""
    try:
        stat = path.stat()
        return _parse_json_object(path, (stat.st_ino, stat.st_size, stat.st_ctime_ns))
    except (OSError, ValueError, AttributeError):
        return {}


@lru_cache(maxsize=_MAX_CACHED_FILES)
def _parse_json_object(path: Path, _file_version: tuple[int, ...]) -> dict[str, Any]:
    return {key: value for key, value in json.loads(path.read_bytes()).items() if not isinstance(value, dict | list)}


def _parse_timestamp(value: Any) -> float | None:
    try:
        return datetime.fromisoformat(value).timestamp()
    except (TypeError, ValueError):
        return None


def _estimate_timestamp(run_name: str, training_seconds: float) -> float:
    """Return the start time in `run_name` plus `training_seconds`, or 0 if the run was renamed."""
    try:
        start_time = datetime.strptime(run_name[:_RUN_NAME_TIME_LENGTH], RUN_NAME_TIME_FORMAT).astimezone()
    except ValueError:
        return 0
    return start_time.timestamp() + training_seconds


def _match_dataset(run_name: str, datasets: Iterable[str]) -> str | None:
    """Return the longest of `datasets` that follows the time in `run_name`."""
    matches = (dataset for dataset in datasets if run_name.startswith(f"-{dataset}-", _RUN_NAME_TIME_LENGTH))
    return max(matches, key=len, default=None)
