"""Run all parts of a study, and build the report sections of its feedback loop and its search."""

import json
from collections.abc import Mapping
from itertools import accumulate

import tomlkit
from optuna.trial import TrialState

from graphstore.errors import InputError
from graphstore.filesystem.settings import apply_overrides
from models.studies.analysis.claims import (
    aggregate_repeats,
    build_difference_table,
    build_estimate_table,
    evaluate_claims,
)
from models.studies.analysis.types import Panel, Plot, Section, Series, StudyResult
from models.studies.context import StudyContext
from models.studies.metric_labels import get_metric_description
from models.studies.reporting.comparison import run_comparisons
from models.studies.study import FIRST_ROUND_SUFFIX, LoopSettings, SearchSettings
from models.studies.trials.search import SEARCH_METRICS, run_search

_LOOP_METRICS = ("gini@10", "coverage@10", "utility", "tail_share@10", "data_gini")
_TOP_TRIAL_COUNT = 8  # a search's table lists this many best trials, and the first trial


def run_study(study_context: StudyContext, dataset: str) -> StudyResult:
    """Run the study's comparisons, feedback loop and search. `dataset` is only recorded in the result."""
    study = study_context.study
    sections = list(run_comparisons(study_context))
    sections += [_run_loop_section(study_context, study.loop)] if study.loop else []
    sections += [_run_search_section(study_context, study.search)] if study.search else []
    folds = sorted(
        {options["split.fold"] for options, _ in study_context.snapshots if "split.fold" in options} & set(study.folds)
    )
    facts = {
        "dataset": dataset,
        "folds": ", ".join(map(str, folds)),
        "seeds": ", ".join(map(str, study.seeds[:1] if folds else study.seeds)),
        "options": ", ".join(f"{key}={_format_json(value)}" for key, value in study.set.items()),
    }
    facts = {name: text for name, text in facts.items() if text}
    return StudyResult(title=study.title, about=study.about, facts=facts, sections=sections)


def _run_loop_section(study_context: StudyContext, loop: LoopSettings) -> Section:
    trials_by_system = {
        system.name: study_context.build_trials(system, "loop", tail=system.tail, rounds=loop.rounds, users=loop.users)
        for system in loop.systems
    }
    all_results = iter(
        study_context.collect_results([trial for trials in trials_by_system.values() for trial in trials])
    )
    results_by_system = {
        name: [next(all_results) for _ in trials] for name, trials in trials_by_system.items() if trials
    }
    estimates_by_round = [
        {
            name: aggregate_repeats([result["by_round"][round_index] for result in results], _LOOP_METRICS)
            for name, results in results_by_system.items()
        }
        for round_index in range(loop.rounds)
    ]
    panels = [
        Panel(
            x="round",
            y=get_metric_description(metric).label,
            series=[
                Series(
                    name=name,
                    x=list(map(float, range(1, loop.rounds + 1))),
                    y=[estimates[name][metric].value for estimates in estimates_by_round],
                    margin=[estimates[name][metric].margin for estimates in estimates_by_round],
                )
                for name in results_by_system
            ],
        )
        for metric in _LOOP_METRICS
    ]
    first_and_last_estimates = {
        name + FIRST_ROUND_SUFFIX: row for name, row in estimates_by_round[0].items()
    } | estimates_by_round[-1]
    pairs = [(name, name + FIRST_ROUND_SUFFIX) for name in results_by_system]
    return Section(
        title=f"{loop.rounds} rounds",
        verdicts=evaluate_claims(loop.claims, first_and_last_estimates),
        plots=[Plot(caption="Each mean with its 95% confidence interval.", panels=panels)],
        tables=[
            build_estimate_table("Means in the last round.", estimates_by_round[-1]),
            build_difference_table(
                first_and_last_estimates, pairs, "The last round minus the first, paired by user.", "{}"
            ),
        ],
    )


def _run_search_section(study_context: StudyContext, settings: SearchSettings) -> Section:
    system = study_context.study.get_search_system(study_context.has_dialogues)
    if not (initial_trials := study_context.build_trials(system, "search")):
        raise InputError(f"{system.model} does not learn from this dataset. Set another study.search.model.")
    results = run_search(settings, initial_trials[0], study_context.collect_results)
    completed_by_number = {
        number: result for number, result in enumerate(results, 1) if result.state == TrialState.COMPLETE
    }
    if not completed_by_number:
        raise InputError("No trial of the search completed. Lower the learning rates in search.space.")
    ranked_numbers = sorted(completed_by_number, key=lambda number: -max(completed_by_number[number].validation_curve))
    rows = {
        f"{number}: {_format_options(completed_by_number[number].options)}": aggregate_repeats(
            [completed_by_number[number].estimates], SEARCH_METRICS
        )
        for number in ranked_numbers
        if number in (*ranked_numbers[:_TOP_TRIAL_COUNT], 1)
    }

    def build_scatter_series(name: str, state: TrialState) -> Series:
        score_by_number = {
            float(number): max(result.validation_curve)
            for number, result in enumerate(results, 1)
            if result.state == state
        }
        return Series(name=name, x=list(score_by_number), y=list(score_by_number.values()), style="points")

    completed_series = build_scatter_series("finished", TrialState.COMPLETE)
    running_maximum = Series(
        name="best so far", x=completed_series.x, y=list(accumulate(completed_series.y, max)), style="reference"
    )
    panel = Panel(
        x="trial",
        y="validation score",
        series=[completed_series, build_scatter_series("pruned", TrialState.PRUNED), running_maximum],
    )
    config_fields = type(initial_trials[0].plan.config).model_fields
    fixed_options = {key: value for key, value in study_context.study.set.items() if key in config_fields}
    best_options = {
        key: value
        for key, value in (fixed_options | completed_by_number[ranked_numbers[0]].options).items()
        if value is not None
    }
    table_caption = "Single networks on the validation split. Selection among many trials biases the best score upward."
    return Section(
        title=f"The options of {system.model}",
        about=f"Trial {ranked_numbers[0]} of {len(results)} is the best. Trial 1 uses the study's initial options. "
        f"Pruned or failed: {len(results) - len(completed_by_number)}. Train with the best options: "
        f"tailgraph train DATASET --model {system.model} --preset best.toml",
        plots=[Plot(caption="Each trial's best validation score, which early stopping maximizes.", panels=[panel])],
        tables=[build_estimate_table(table_caption, rows, "trial")],
        files={"best.toml": tomlkit.dumps(apply_overrides({}, best_options))},
    )


def _format_options(options: Mapping[str, object]) -> str:
    """Format `options` as `KEY=VALUE` pairs, with floats rounded to three significant digits."""
    return ", ".join(
        f"{key}={value:.3g}" if isinstance(value, float) else f"{key}={_format_json(value)}"
        for key, value in options.items()
    )


def _format_json(value: object) -> str:
    """Format an option's value as `--set KEY=VALUE` accepts it."""
    return json.dumps(value, ensure_ascii=False)
