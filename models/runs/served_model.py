"""Fit the model that a run serves, which also learns the data that was held out for evaluation."""

import logging
import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from graphstore.snapshot import Snapshot
from graphstore.snapshot.types import TRAIN, VALID
from models.config import NetworkConfig
from models.dialogues.corpus import Corpus
from models.metadata.plan import Plan
from models.ranking.dialogue_ranker import DialogueRanker
from models.ranking.ranker import Ranker
from models.runs.all_data import is_test_split_given, merge_held_out_splits
from models.runs.fitting import FitResult, fit_ranker, fit_with_selected_settings
from models.runs.run import make_ranker, make_served_ranker

log = logging.getLogger(__name__)

_MAX_NOVEL_FRACTION = 0.25  # of the validation targets
_DIALOGUES_PER_VALIDATION_DIALOGUE = 10


def needs_served_model(evaluated: Ranker[Any], snapshot: Snapshot) -> bool:
    """Return whether `evaluated` has not learned some data that the served model should learn."""
    config, uses_dialogues = evaluated.plan.config, isinstance(evaluated, DialogueRanker)
    is_complete = VALID in evaluated.final_splits and is_test_split_given(snapshot, uses_dialogues=uses_dialogues)
    return config.refit and config.serve_all and not is_complete


def get_served_options(plan: Plan) -> dict[str, Any]:
    """Return the options in which the served model differs from the evaluated one.

    Two fifths of the members keep a run below twice the time of the evaluated model. Continuing from that model's
    weights would cost as much, but overfits the data that they have already learned.
    """
    return {"members": math.ceil(plan.config.members * 2 / 5)} if isinstance(plan.config, NetworkConfig) else {}


def fit_served_model(
    snapshot: Snapshot, evaluated: Ranker[Any], result: FitResult, checkpoint_directory: Path
) -> tuple[Ranker[Any], FitResult]:
    """Return a new ranker that is fitted on all data, with its settings and logs. `result` belongs to `evaluated`."""
    log.info("Training the served model on all data")
    plan, selected, logs = evaluated.plan, evaluated, {}
    if isinstance(evaluated, DialogueRanker) and _compute_novel_fraction(evaluated) > _MAX_NOVEL_FRACTION:
        # The validation dialogues are about other items than the rest, as after a product launch. They favour a barely
        # trained model, so the settings are selected again, on dialogues from the whole period.
        selection_plan = plan.override_options(refit=False, members=1, replies=False)
        selected = make_ranker(_resample_validation_split(snapshot), selection_plan).to(evaluated.device)
        selection_result = fit_ranker(selected, checkpoint_directory)
        result, logs = replace(selection_result, log=result.log), selection_result.log
    ranker = make_served_ranker(snapshot, plan.override_options(**get_served_options(plan))).to(evaluated.device)
    return ranker, replace(
        result, log=logs | fit_with_selected_settings(ranker, selected, result, checkpoint_directory)
    )


def _compute_novel_fraction(ranker: DialogueRanker) -> float:
    """Return the fraction of validation targets whose item is far more frequent there than in the training split.

    The training split is eight times as large, so a novel item is one that it contains less than twice as often.
    """
    targets = ranker.corpus.targets.take_rows(ranker.select_samples(VALID)).values
    is_novel = ranker.corpus.compute_popularity(TRAIN) < 2 * ranker.corpus.compute_popularity(VALID)
    return float(is_novel[targets].mean())


def _resample_validation_split(snapshot: Snapshot) -> Snapshot:
    """Return all data as training data, except for a random tenth of the dialogues that have a target."""
    merged = merge_held_out_splits(snapshot)
    corpus, split = Corpus(merged.graph, merged.dialogues), merged.dialogues.split.copy()
    candidates = np.unique(corpus.dialogue_by_message[corpus.select_samples(TRAIN)])
    split[np.random.default_rng(0).permutation(candidates)[::_DIALOGUES_PER_VALIDATION_DIALOGUE]] = VALID
    return replace(merged, dialogues=replace(merged.dialogues, split=split))
