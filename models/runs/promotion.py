"""Decide whether a retrained run replaces the incumbent: it does, unless it is worse by more than noise.

The finished runs cannot be compared directly: each has learned its validation data, and may have learned the other's.
The selection stage of each plan is therefore repeated with a shared validation split. That says nothing about the
weights of a warm run, so its evaluated model is compared with the incumbent's on test examples that neither learned.
"""

import logging
import math
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from graphstore.errors import InputError
from graphstore.snapshot import Snapshot
from graphstore.snapshot.types import TEST, VALID
from models.metadata.plan import Plan
from models.metadata.results import read_plan, read_run
from models.metrics.statistics import CONFIDENCE_LEVEL, Estimate
from models.ranking.ranker import Ranker
from models.ranking.sampling_units import SamplingUnits
from models.runs.all_data import is_test_split_given
from models.runs.fitting import check_splits, fit_ranker
from models.runs.holdout import IncomparableRunsError, build_shared_holdout, list_shared_test_units
from models.runs.run import Run, load_run_snapshot, make_ranker
from models.runs.text_encoding import restore_vectors
from models.runs.turnover import describe_corruption, list_basket_pairs
from models.tensors.device import choose_device

log = logging.getLogger(__name__)

# Two fits of one plan differ by their random initialization and batch order. That shifts all units alike, so the
# confidence interval does not cover it. This allowance for it is a fraction of the incumbent's score.
TRAINING_NOISE_FRACTION = 0.03
_MAX_SHARE_GROWTH = 3  # an item whose share of the data grew by a larger factor is a trend, and is not compared
_SELECTION_STAGE_OPTIONS = {"refit": False, "members": 1, "replies": False}
_MIN_SHARED_TEST_UNITS, _MAX_SHARED_TEST_UNITS = 50, 2048  # with fewer, a warm run is compared like a fresh one


def evaluate_candidate(
    incumbent_directory: Path | None, candidate_directory: Path, device: str = "auto"
) -> dict[str, Any]:
    """Return the promotion decision: `accepted`, its `reason` and, if the runs were compared, their scores.

    The candidate is rejected only on evidence: a significantly lower score, or data that looks corrupt.
    """
    if incumbent_directory is None:
        return {"accepted": True, "reason": "It is the dataset's first run."}
    incumbent_name, scratch_directory = incumbent_directory.name, candidate_directory / "comparison"
    try:
        decision = _compare_runs(
            incumbent_directory, candidate_directory, choose_device(device), scratch_directory / incumbent_name
        )
    except IncomparableRunsError as error:
        reason = f"It cannot be compared with {incumbent_name}, so nothing shows that it is worse. {error}"
        decision = {"accepted": True, "reason": reason}
    shutil.rmtree(scratch_directory, ignore_errors=True)
    return decision | {"against": incumbent_name}


def compare_scores(
    old_scores: "pd.Series[float]", new_scores: "pd.Series[float]", incumbent_name: str, split: int = VALID
) -> dict[str, Any]:
    """Return the promotion decision for two runs' scores on `split`, which are indexed by user id or dialogue id.

    The candidate is rejected if the confidence interval of the paired difference lies entirely below the allowance for
    training noise. For two equally good runs, that has a probability of at most 2.5%, if the allowance suffices.
    """
    units = f"{'test' if split == TEST else 'validation'} users or dialogues"
    old_scores, new_scores = old_scores.align(new_scores, join="inner")
    if (unit_count := len(old_scores)) < 2:
        raise IncomparableRunsError(f"They share fewer than two {units}.")
    differences = np.asarray(new_scores - old_scores, np.float64)
    difference = Estimate.from_gains(differences, np.arange(unit_count), old_scores.index.tolist())
    low, high = difference.value - difference.margin, difference.value + difference.margin
    old_score, new_score = float(old_scores.mean()), float(new_scores.mean())
    threshold = -TRAINING_NOISE_FRACTION * old_score
    is_accepted = high >= threshold
    reason = (
        f"It scores {new_score:.4f}, and {incumbent_name} {old_score:.4f}, on the same {unit_count:,} {units}. "
        f"The difference is {difference.value:+.4f}, with a {CONFIDENCE_LEVEL:.0%} interval of "
        f"{low:+.4f} to {high:+.4f}, which is {'not ' if is_accepted else ''}entirely below the {threshold:.4f} "
        "allowed for training noise."
    )
    scores = {"old": old_score, "new": new_score, "interval": [low, high], "samples": unit_count}
    return {"accepted": is_accepted, "reason": reason} | scores


def _compare_runs(
    incumbent_directory: Path, candidate_directory: Path, device: torch.device, checkpoint_directory: Path
) -> dict[str, Any]:
    try:
        old_plan, old_snapshot = _load_plan_and_snapshot(incumbent_directory, device)
    except InputError as error:
        raise IncomparableRunsError(str(error)) from None
    new_plan, new_snapshot = _load_plan_and_snapshot(candidate_directory, device)
    old_pairs, new_pairs = list_basket_pairs(old_snapshot), list_basket_pairs(new_snapshot)
    for source in sorted(old_pairs.keys() & new_pairs.keys()):
        if evidence := describe_corruption(old_pairs[source], new_pairs[source]):
            reason = f"Its {source} look corrupt: compared with {incumbent_directory.name}, {evidence}."
            return {"accepted": False, "reason": f"{reason} Check the item ids in the source files."}

    uses_dialogues = new_plan.uses_dialogues(bool(new_snapshot.dialogues.ids))
    if uses_dialogues != old_plan.uses_dialogues(bool(old_snapshot.dialogues.ids)):
        raise IncomparableRunsError("One learns from dialogues, and the other from interactions.")
    item_ids, scores = _select_comparable_items(pd.concat(old_pairs)["item"], pd.concat(new_pairs)["item"]), []
    # A test split that the source files name decides nothing.
    if "origin" in read_run(candidate_directory) and not is_test_split_given(
        new_snapshot, uses_dialogues=uses_dialogues
    ):
        unit_ids = list_shared_test_units(old_snapshot, new_snapshot, uses_dialogues=uses_dialogues)
        if len(unit_ids) >= _MIN_SHARED_TEST_UNITS:
            unit_ids = unit_ids[:: math.ceil(len(unit_ids) / _MAX_SHARED_TEST_UNITS)]
            for directory, snapshot in ((incumbent_directory, old_snapshot), (candidate_directory, new_snapshot)):
                scores.append(
                    _score_units(_load_evaluated_ranker(directory, device, snapshot), TEST, item_ids, unit_ids)
                )
            return compare_scores(scores[0], scores[1], incumbent_directory.name, TEST)

    old_snapshot, new_snapshot = build_shared_holdout(old_snapshot, new_snapshot, uses_dialogues=uses_dialogues)
    for name, plan, snapshot in (("old", old_plan, old_snapshot), ("new", new_plan, new_snapshot)):
        log.info("Training on the %s data, for the comparison", name)
        options = {key: value for key, value in _SELECTION_STAGE_OPTIONS.items() if hasattr(plan.config, key)}
        ranker = make_ranker(snapshot, replace(plan.override_options(**options), tail=0.0)).to(device)
        try:
            check_splits(ranker)
        except InputError:
            raise IncomparableRunsError("Their shared validation data has no item to predict.") from None
        fit_ranker(ranker, checkpoint_directory / name)
        scores.append(_score_units(ranker, VALID, item_ids))
    return compare_scores(scores[0], scores[1], incumbent_directory.name)


def _load_plan_and_snapshot(run_directory: Path, device: torch.device) -> tuple[Plan, Snapshot]:
    plan = Plan.from_json(read_plan(run_directory)["plan"])
    return plan, restore_vectors(run_directory, load_run_snapshot(run_directory), plan, str(device))


def _load_evaluated_ranker(run_directory: Path, device: torch.device, snapshot: Snapshot) -> Ranker[Any]:
    try:
        return Run.load(run_directory, device, snapshot).ranker
    except InputError as error:
        raise IncomparableRunsError(str(error)) from None


def _select_comparable_items(old_items: "pd.Series[str]", new_items: "pd.Series[str]") -> pd.Index:
    """Return the ids of the items that occur in both datasets, except those that have become far more frequent.

    The validation examples come from the old data, so the candidate would lose by rightly ranking new items high.
    """
    growth = (new_items.value_counts(normalize=True) / old_items.value_counts(normalize=True)).dropna()
    return growth.index[growth <= _MAX_SHARE_GROWTH]


def _score_units(
    ranker: Ranker[Any], split: int, item_ids: pd.Index, unit_ids: pd.Index | None = None
) -> "pd.Series[float]":
    """Return the mean selection metric of each user or dialogue of `split`, as if only `item_ids` existed.

    `unit_ids`, if set, restricts the result to those users or dialogues.
    """
    samples = ranker.select_samples(split)
    if unit_ids is not None:
        units = SamplingUnits.from_samples(ranker, samples)
        samples = samples[pd.Index(units.ids).isin(unit_ids)[units.index_by_sample]]
    is_compared, evaluator = (
        pd.Index(ranker.graph.item_ids).isin(item_ids),
        ranker.build_evaluator(split, samples=samples),
    )
    exclusion_mask = torch.tensor(~is_compared, device=ranker.device)
    rankings = evaluator.rank_items(lambda contexts: ranker.scores(contexts).masked_fill(exclusion_mask, -torch.inf))
    units, track_scores = SamplingUnits.from_samples(ranker, evaluator.samples), []
    for track, targets in evaluator.targets.items():
        gains, unit_indices = units.compute_gains(rankings[track], targets.filter_values(is_compared[targets.values]))
        mean_gains = np.mean([gains[name] for name in evaluator.selection_metric_names], axis=0)
        track_scores.append(pd.Series(mean_gains, pd.Index(units.ids)[unit_indices]).groupby(level=0).mean())
    return pd.concat(track_scores, axis=1).mean(axis=1)
