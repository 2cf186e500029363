"""Printing of a run's metrics, shared by `run`, `train`, `evaluate` and `demo`."""

from pathlib import Path
from typing import Any

from tailgraph.cli.output import print_json, print_table, print_text
lazy from models.metadata.results import build_result_table, describe_item_groups, read_metrics
lazy from models.metrics.item_groups import ITEM_GROUPS


def build_run_report(run_directory: Path) -> dict[str, Any]:
    """Return the `--json` output for the run in `run_directory`: its path and its metrics."""
    return {"run": str(run_directory), "metrics": read_metrics(run_directory)}


def print_results(run_directory: Path, as_json: bool) -> None:
    """Print the metrics and the path of the run in `run_directory`, as JSON or as tables."""
    report = build_run_report(run_directory)
    if as_json:
        print_json(report)
        return
    rows = build_result_table(report["metrics"])
    # Recall by item group has its own table, so that each table fits in 80 columns.
    group_columns = [column for column in rows[0] if column.startswith(ITEM_GROUPS)]
    _print_columns(rows, [column for column in rows[0] if column not in group_columns])
    if group_columns:
        print_text("")
        _print_columns(rows, ["system", *group_columns])
        print_text(describe_item_groups(report["metrics"]))
    if sample := report["metrics"].get("sample"):
        print_text(
            f"Measured on a random {sample['users']:,} of {sample['all_users']:,} users. The first row's 95% intervals "
            f"are ±{sample['margins']['recall@20']:.3f} for R@20 and ±{sample['margins']['ndcg@20']:.3f} for NDCG@20. "
            "`tailgraph evaluate RUN --all-users` measures all."
        )
    print_text(f"Run: {run_directory}")


def _print_columns(rows: list[dict[str, str | float]], columns: list[str]) -> None:
    print_table(columns, ([_format_cell(row[column]) for column in columns] for row in rows))


def _format_cell(value: str | float) -> str:
    return f"{value:.3f}" if isinstance(value, float) else value
