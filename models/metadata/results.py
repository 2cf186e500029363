"""Read, write and tabulate the JSON files of a run directory, without importing torch."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from graphstore.errors import InputError
from graphstore.filesystem.atomic import write_atomically
from graphstore.filesystem.format_versions import read_header
from models.metrics.item_groups import ITEM_GROUPS

RUN_FORMAT = 2
# Column heading -> (track, metric name). Only runs on dialogues have the "all" track.
_DIALOGUE_COLUMNS = {
    "all R@10": ("all", "recall@10"),
    "all R@50": ("all", "recall@50"),
    "new R@10": ("new", "recall@10"),
    "new R@50": ("new", "recall@50"),
    "Coverage@10": ("new", "coverage@10"),
    "APT@10": ("new", "tail_share@10"),
}
_INTERACTION_COLUMNS = {
    "R@20": ("new", "recall@20"),
    "NDCG@20": ("new", "ndcg@20"),
    "AD@10": ("new", "ad@10"),
    "APT@10": ("new", "tail_share@10"),
    **{f"ΔGAP {group}": ("new", f"delta_gap_{group}@10") for group in ("niche", "diverse", "blockbuster")},
}


def write_text_atomically(path: Path, text: str) -> None:
    """Write `text` as UTF-8, so that a concurrent reader sees either the old file or the complete new one."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")


def write_json(path: Path, value: Any) -> None:
    """Write `value` atomically as indented JSON."""
    write_text_atomically(path, json.dumps(value, indent=2, ensure_ascii=False) + "\n")


def write_json_lines(path: Path, rows: Iterable[dict[str, Any]]) -> None:
    """Write `rows` atomically, one JSON object per line."""
    write_text_atomically(path, "".join(json.dumps(row) + "\n" for row in rows))


def read_plan(run_directory: Path) -> dict[str, Any]:
    """Return plan.json: the format version, dataset, snapshot path and plan. The run need not be finished."""
    return read_header(run_directory / "plan.json", "run", RUN_FORMAT)


def read_run(run_directory: Path) -> dict[str, Any]:
    """Return plan.json merged with run.json, or raise `InputError` if the run is unfinished."""
    plan_record = read_plan(run_directory)
    if not (run_directory / "run.json").exists():
        raise InputError(
            f"{run_directory} did not finish. Resume it with `tailgraph train --resume {run_directory.name}`."
        )
    return plan_record | read_header(run_directory / "run.json", "run", RUN_FORMAT)


def read_metrics(run_directory: Path) -> dict[str, Any]:
    """Return metrics.json, or raise `InputError` if the run is unfinished."""
    read_run(run_directory)
    metrics: dict[str, Any] = json.loads((run_directory / "metrics.json").read_bytes())
    return metrics


def get_primary_metric(metrics: dict[str, Any]) -> dict[str, float]:
    """Return `{name: value}` for recall on the `new` track, at 10 for dialogues and at 20 for interactions."""
    name = "recall@10" if "all" in metrics else "recall@20"
    return {name: metrics["new"][name]}


def describe_item_groups(metrics: dict[str, Any]) -> str:
    """Return a sentence with each item group's target count on the `new` track, or "" if the run lacks the counts."""
    if "head_targets" not in metrics["new"]:
        return ""
    head_count, tail_count, cold_count = (metrics["new"][f"{group}_targets"] for group in ITEM_GROUPS)
    subject = "New targets" if "all" in metrics else "Targets"
    return f"{subject}: {head_count:,} head and {tail_count:,} tail, of which {cold_count:,} cold."


def build_result_table(metrics: dict[str, Any]) -> list[dict[str, str | float]]:
    """Return a row of rounded metrics for the run's model, then one for each comparison system under `beside`."""
    systems = {f"{metrics['model']}, tail {metrics['tail']:g}": metrics} | metrics["beside"]
    columns = _DIALOGUE_COLUMNS if "all" in metrics else _INTERACTION_COLUMNS
    cutoffs = (10, 50) if "all" in metrics else (20, 50)
    columns = columns | {f"{group} R@{k}": ("new", f"{group}_recall@{k}") for group in ITEM_GROUPS for k in cutoffs}
    columns = {heading: (track, key) for heading, (track, key) in columns.items() if key in metrics[track]}
    return [
        {"system": name} | {heading: round(tracks[track][key], 3) for heading, (track, key) in columns.items()}
        for name, tracks in systems.items()
    ]
