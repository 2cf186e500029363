"""Paired tests between finished runs, computed from their run directories alone."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from pathlib import Path

from graphstore.errors import InputError
from models.metadata.plan import Plan
from models.metadata.results import read_run
from models.metrics.item_groups import ITEM_GROUPS, get_item_group
from models.runs.run import load_embedded_snapshot, make_ranker
from models.studies.analysis.claims import Estimates, build_difference_table, build_estimate_table
from models.studies.analysis.metric_estimator import MetricEstimator
from models.studies.analysis.types import Table
from models.studies.metric_labels import get_metric_description

_DEFAULT_METRICS_BY_UNIT = {
    "dialogue": ("all/recall@10", "recall@10", "recall@50", "ndcg@10", "coverage@10", "tail_share@10"),
    "user": ("recall@10", "recall@20", "ndcg@20", "coverage@10", "tail_share@10"),
}
_GROUP_CUTOFF_BY_UNIT = {"dialogue": 50, "user": 20}


def estimate_runs(run_directories: Mapping[str, Path], metric_names: Sequence[str] = ()) -> tuple[str, Estimates]:
    """Return the pairing unit, "dialogue" or "user", and the estimates of each run in `run_directories` by name.

    The estimates come from the stored rankings, so each run keeps the tail penalty that it was evaluated with.
    """
    try:
        for metric in metric_names:
            get_metric_description(metric)
    except ValueError as error:
        raise InputError(f"--metric: {error}.") from None
    estimates: Estimates = {}
    run_name_by_fingerprint: dict[str, str] = {}
    for run_name, run_directory in run_directories.items():
        estimator = MetricEstimator(
            make_ranker(load_embedded_snapshot(run_directory), Plan.from_json(read_run(run_directory)["plan"]))
        )
        run_name_by_fingerprint.setdefault(estimator.compute_fingerprint(), run_name)
        if len(run_name_by_fingerprint) > 1:
            raise InputError(
                f"{' and '.join(run_name_by_fingerprint.values())} were tested on different splits, so they cannot be "
                "compared. Train both on the same files, with the same split options, from dialogues or from "
                "interactions."
            )
        requested_metrics = metric_names or _list_default_metrics(estimator.unit_kind)
        estimates[run_name] = estimator.estimate_ranking_metrics(
            estimator.read_rankings(run_directory), requested_metrics
        )
        if missing_metrics := [metric for metric in metric_names if metric not in estimates[run_name]]:
            group = get_item_group(missing_metrics[0])
            is_empty_group = group and not len(estimator.evaluator.split_targets_by_group("new")[group].values)
            cause = f", which has no {group} targets" if is_empty_group else ""
            raise InputError(
                f"--metric: {missing_metrics[0]} cannot be computed from the rankings of {run_name}{cause}."
            )
    return estimator.unit_kind, estimates


def _list_default_metrics(unit_kind: str) -> list[str]:
    group_recalls = (f"{group}_recall@{_GROUP_CUTOFF_BY_UNIT[unit_kind]}" for group in ITEM_GROUPS)
    return [*_DEFAULT_METRICS_BY_UNIT[unit_kind], *group_recalls]


def build_paired_tables(estimates: Estimates) -> tuple[Table, Table]:
    """Return a table of each run's means, and a table of the later run minus the earlier run for each pair."""
    pairs = [(later, earlier) for earlier, later in combinations(estimates, 2)]
    return build_estimate_table("Means.", estimates, "run"), build_difference_table(estimates, pairs, "Differences.")
