"""Hyperparameter search for a network, with Optuna. It never reads the test split.

Trials are sampled in batches of a fixed size, and pruned only against earlier batches. The result is therefore
independent of the number of workers, and a restarted search samples the same trials again.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import optuna
import torch
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

from graphstore.errors import DiskFullError, InputError
from graphstore.snapshot import Snapshot
from graphstore.snapshot.types import TRAIN, VALID
from models.config import NetworkConfig
from models.interfaces.recommender import Scorer
from models.metadata.plan import Plan
from models.runs.fitting import check_splits
from models.runs.members import train_member
from models.runs.run import make_ranker
from models.studies.analysis.metric_estimator import MetricEstimator
from models.studies.study import SearchRange, SearchSettings
from models.studies.trial import Trial

SEARCH_METRICS = ("recall@10", "recall@50", "ndcg@50")
_STARTUP_TRIAL_COUNT = 4  # until this many trials have finished, sampling is random and nothing is pruned

optuna.logging.set_verbosity(optuna.logging.WARNING)


@dataclass(frozen=True)
class SearchTrialResult:
    """The option values that one search trial used, and its result."""

    options: dict[str, Any]
    state: TrialState
    validation_curve: list[float]  # the validation score after each epoch
    estimates: dict[str, Any]  # JSON estimates of SEARCH_METRICS; empty unless the trial completed


def run_search(
    settings: SearchSettings, initial_trial: Trial, collect_results: Callable[[Sequence[Trial]], list[dict[str, Any]]]
) -> list[SearchTrialResult]:
    """Run `settings.trials` trials through `collect_results`, and return their results in order.

    The first trial uses the options of `initial_trial` unchanged. TPE samples the options of the others.
    """
    config, results = initial_trial.plan.config, list[SearchTrialResult]()
    initial_options = config.model_dump(mode="json")
    space = {
        key: _build_distribution(key, domain, initial_options)
        for key, domain in settings.space[initial_trial.plan.model].items()
    }
    sampler = optuna.samplers.TPESampler(
        seed=initial_trial.plan.seed, n_startup_trials=_STARTUP_TRIAL_COUNT, constant_liar=True
    )
    optuna_study = optuna.create_study(direction="maximize", sampler=sampler)
    while len(results) < settings.trials:
        batch_size = min(settings.at_once, settings.trials - len(results))
        batch_options = [] if results else [{key: initial_options[key] for key in space}]
        optuna_trials = [optuna_study.ask(space) for _ in range(batch_size - len(batch_options))]
        batch_options += [optuna_trial.params for optuna_trial in optuna_trials]
        plans = [
            replace(initial_trial.plan, config=config.validate_values(initial_options | options, "search.space"))
            for options in batch_options
        ]
        completed_curves = [result.validation_curve for result in results if result.state == TrialState.COMPLETE]
        trials = [replace(initial_trial, plan=plan, settings={"earlier": completed_curves}) for plan in plans]
        for options, output in zip(batch_options, collect_results(trials), strict=True):
            results.append(
                SearchTrialResult(options, TrialState[output["state"]], output["curve"], output["estimates"])
            )
        for optuna_trial, result in zip(optuna_trials, results[len(results) - len(optuna_trials) :], strict=True):
            for epoch, score in enumerate(result.validation_curve):
                optuna_trial.report(score, epoch)
            best_score = max(result.validation_curve) if result.state == TrialState.COMPLETE else None
            optuna_study.tell(optuna_trial, best_score, result.state)
    return results


def _build_distribution(
    key: str, domain: SearchRange | list[Any], initial_options: Mapping[str, Any]
) -> BaseDistribution:
    if key not in initial_options:
        raise InputError(f"search.space: the model has no option '{key}'.")
    if isinstance(domain, list):
        return CategoricalDistribution(domain)
    if isinstance(initial_options[key], int):
        return IntDistribution(int(domain.low), int(domain.high), domain.log)
    return FloatDistribution(domain.low, domain.high, domain.log)


def run_search_trial(
    snapshot: Snapshot, plan: Plan, device: torch.device, scratch_directory: Path, *, earlier: list[list[float]]
) -> dict[str, Any]:
    """Train one network, and return its trial state, validation curve and validation estimates as JSON.

    `earlier`, a key of the trial's settings, holds the validation curves of the completed trials. Training is pruned
    if its best score falls below their median at the same epoch.
    """
    assert isinstance(plan.config, NetworkConfig)
    pruner = optuna.pruners.MedianPruner(n_startup_trials=_STARTUP_TRIAL_COUNT, n_warmup_steps=2)
    optuna_study, curve = optuna.create_study(direction="maximize", pruner=pruner), list[float]()
    optuna_study.add_trials(
        optuna.create_trial(value=max(scores), intermediate_values=dict(enumerate(scores))) for scores in earlier
    )
    optuna_trial, ranker = optuna_study.ask(), make_ranker(snapshot, plan).to(device)
    check_splits(ranker)
    estimator = MetricEstimator(ranker, VALID)

    def validate_epoch(scorer: Scorer) -> float:
        curve.append(estimator.evaluator.compute_quality(scorer))
        optuna_trial.report(curve[-1], len(curve) - 1)
        if optuna_trial.should_prune():
            raise optuna.TrialPruned
        return curve[-1]

    try:
        train_member(ranker, "selection", plan.config, (TRAIN,), validate_epoch, scratch_directory)
    except DiskFullError:
        raise
    except (optuna.TrialPruned, InputError) as error:  # the trainer raises InputError for a non-finite loss
        return {"state": "FAIL" if isinstance(error, InputError) else "PRUNED", "curve": curve, "estimates": {}}
    rankings = estimator.evaluator.rank_items(ranker.get_networks()[0].scores)
    estimates = estimator.estimate_ranking_metrics(rankings, SEARCH_METRICS)
    json_estimates = {name: estimate.to_json() for name, estimate in estimates.items()}
    return {"state": "COMPLETE", "curve": curve, "estimates": json_estimates}
