"""Run a study's comparisons of systems, option values and tail penalties, and build their report sections."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from graphstore.errors import InputError
from graphstore.snapshot import IntArray
from models.studies.analysis.claims import (
    Estimates,
    aggregate_repeats,
    build_difference_table,
    build_estimate_table,
    evaluate_claims,
)
from models.studies.analysis.types import Panel, Plot, Section, Series
from models.studies.context import StudyContext
from models.studies.metric_labels import get_metric_description
from models.studies.reporting.cases import build_cases
from models.studies.study import Comparison, System
from models.studies.trial import Trial

_MAX_CURVE_POINTS = 200


@dataclass(frozen=True)
class _Row:
    """A row of a comparison's table: one system at one value of the swept option, with one trial per repeat."""

    system_name: str
    option_value: Any
    variant: System
    trials: list[Trial]


_RowResults = list[tuple[_Row, list[dict[str, Any]]]]  # each row with the result of each of its trials


def run_comparisons(study_context: StudyContext) -> Iterator[Section]:
    """Execute the trials of all comparisons as one batch, and yield a section for each comparison that has trials.

    Rows that need the same trained run share one trial, which evaluates the run at all their tail penalties.
    """
    comparisons = study_context.study.comparison
    rows_by_comparison = [
        [
            _Row(system.name, value, variant, study_context.build_trials(variant, "score"))
            for system, value, variant in comparison.iter_variants()
        ]
        for comparison in comparisons
    ]
    tails_by_run: dict[str, set[float]] = defaultdict(set)
    trial_by_run: dict[str, Trial] = {}
    for row in (row for rows in rows_by_comparison for row in rows):
        for trial in row.trials:
            tails_by_run[trial.run_name].add(float(row.variant.tail))
            trial_by_run[trial.run_name] = trial
    metric_names = sorted({name for comparison in comparisons for name in _list_required_metrics(comparison)})
    trials = [
        replace(trial, settings={"tails": sorted(tails_by_run[run_name]), "metrics": metric_names})
        for run_name, trial in trial_by_run.items()
    ]
    result_by_run = dict(zip(trial_by_run, study_context.collect_results(trials), strict=True))

    def get_result(trial: Trial, row: _Row) -> dict[str, Any]:
        tail_index = sorted(tails_by_run[trial.run_name]).index(row.variant.tail)
        tail_result: dict[str, Any] = result_by_run[trial.run_name]["by_tail"][tail_index]
        return result_by_run[trial.run_name] | tail_result

    for comparison, rows in zip(comparisons, rows_by_comparison, strict=True):
        if row_results := [(row, [get_result(trial, row) for trial in row.trials]) for row in rows if row.trials]:
            yield _build_section(study_context, comparison, row_results)


def _list_required_metrics(comparison: Comparison) -> list[str]:
    return list(dict.fromkeys([*comparison.metrics, *(name for claim in comparison.claims for name in claim.metrics)]))


def _build_section(study_context: StudyContext, comparison: Comparison, row_results: _RowResults) -> Section:
    rows = [row for row, _ in row_results]
    estimates: Estimates = {
        row.variant.name: aggregate_repeats(
            [result["estimates"] for result in results], _list_required_metrics(comparison)
        )
        for row, results in row_results
    }
    common_metrics = [name for name in comparison.metrics if all(name in row for row in estimates.values())]
    if not common_metrics:
        raise InputError(
            f"'{comparison.title}': neither {comparison.metrics[0]} nor any other of its `metrics` is available for "
            "all its systems."
        )
    is_paired = len({tuple(result["split"] for result in results) for _, results in row_results}) == 1
    if comparison.claims and not is_paired:
        raise InputError(f"'{comparison.title}': its systems are tested on different splits, so it cannot have claims.")
    table_estimates = {system: {name: row[name] for name in common_metrics} for system, row in estimates.items()}
    section = Section(
        title=comparison.title, about=comparison.about, verdicts=evaluate_claims(comparison.claims, estimates)
    )
    section.tables.append(build_estimate_table("Means on the test split.", table_estimates))
    reference, *other_systems = table_estimates
    if other_systems and is_paired and not comparison.option:
        caption = f"Each system minus {reference}, paired by {row_results[0][1][0]['by']}."
        pairs = [(system, reference) for system in other_systems]
        section.tables.append(build_difference_table(table_estimates, pairs, caption, "{}"))

    if comparison.option == "tail":
        section.plots += [_plot_trade_off(rows, table_estimates, common_metrics), _plot_long_tail(row_results)]
    else:
        section.plots.append(_plot_means(comparison, rows, table_estimates, common_metrics))
    if comparison.cases and is_paired:
        section.cases = build_cases(study_context, [(row.variant, row.trials[0]) for row in rows], comparison.cases)
    return section


def _build_series(name: str, rows: list[_Row], x_values: list[Any], estimates: Estimates, y_metric: str) -> Series:
    points = [estimates[row.variant.name][y_metric] for row in rows]
    return Series(name=name, x=x_values, y=[point.value for point in points], margin=[point.margin for point in points])


def _group_by_system(rows: list[_Row]) -> dict[str, list[_Row]]:
    system_names = dict.fromkeys(row.system_name for row in rows)
    return {name: [row for row in rows if row.system_name == name] for name in system_names}


def _plot_means(comparison: Comparison, rows: list[_Row], estimates: Estimates, metric_names: list[str]) -> Plot:
    """Plot each metric against the swept option if its values are numbers, and otherwise against the row names."""
    is_numeric = all(type(row.option_value) in (int, float) for row in rows)
    rows_by_series = _group_by_system(rows) if is_numeric else {"": rows}
    panels = [
        Panel(
            x=comparison.option or "",
            y=get_metric_description(metric).label,
            series=[
                _build_series(
                    name,
                    series_rows,
                    [row.option_value if is_numeric else row.variant.name for row in series_rows],
                    estimates,
                    metric,
                )
                for name, series_rows in rows_by_series.items()
            ],
        )
        for metric in metric_names
    ]
    return Plot(caption="Each mean with its 95% confidence interval.", panels=panels)


def _plot_trade_off(rows: list[_Row], estimates: Estimates, metric_names: list[str]) -> Plot:
    """Plot the first metric against each other metric, omitting systems that never reach half its maximum."""
    y_metric = metric_names[0]

    def get_maximum(selected_rows: list[_Row]) -> float:
        return max(estimates[row.variant.name][y_metric].value for row in selected_rows)

    rows_by_system = {
        name: system_rows
        for name, system_rows in _group_by_system(rows).items()
        if get_maximum(system_rows) >= get_maximum(rows) / 2
    }
    panels = [
        Panel(
            x=get_metric_description(x_metric).label,
            y=get_metric_description(y_metric).label,
            series=[
                _build_series(
                    name,
                    system_rows,
                    [estimates[row.variant.name][x_metric].value for row in system_rows],
                    estimates,
                    y_metric,
                )
                for name, system_rows in rows_by_system.items()
            ],
        )
        for x_metric in metric_names[1:] or metric_names
    ]
    caption = "Each line is one model across tail penalties. At equal exposure, the higher line is the better model."
    if omitted_systems := [name for name in _group_by_system(rows) if name not in rows_by_system]:
        caption += f" Below half the best value, and only in the table: {', '.join(omitted_systems)}."
    return Plot(caption=caption, panels=panels)


def _plot_long_tail(row_results: _RowResults) -> Plot:
    """Plot the distribution of item exposure at the lowest tail penalty, and at the penalty nearest to 1."""

    def build_curve(name: str, counts: IntArray, style: Any = "curve") -> Series:
        shares = np.sort(counts)[::-1] / np.sum(counts)
        # Quadratic spacing puts more points at the head, where the curve is steepest.
        ranks = np.unique(np.linspace(0, np.count_nonzero(shares) ** 0.5, _MAX_CURVE_POINTS)[:-1] ** 2 // 1).astype(int)
        return Series(name=name, x=(100 * ranks / len(shares)).tolist(), y=(100 * shares[ranks]).tolist(), style=style)

    tails = sorted({row.variant.tail for row, _ in row_results})
    panels = [
        Panel(
            title=f"tail={tail:g}",
            x="% of the catalogue, most exposed first",
            y="% of all exposures, per item",
            log_y=True,
            series=[
                build_curve(row.system_name, results[0]["shown"])
                for row, results in row_results
                if row.variant.tail == tail
            ]
            + [build_curve("the data", row_results[0][1][0]["popularity"], "reference")],
        )
        for tail in dict.fromkeys([tails[0], min(tails, key=lambda tail: abs(tail - 1))])
    ]
    caption = (
        "Item popularity in the data and item exposure in the top-10 lists, in the first repeat. A model whose curve "
        "starts above the data's and ends before it amplifies popularity."
    )
    return Plot(caption=caption, panels=panels)
