"""Simulate the feedback loop: recommend, add the items that simulated users accept to the data, and retrain."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from graphstore.errors import InputError
from graphstore.snapshot import BoolArray, Dialogues, IntArray, Ragged, Snapshot
from graphstore.snapshot.types import NO_FOLD, SLOT_INDEX, TEST, TRAIN, VALID
from models.dialogues.corpus import Corpus
from models.dialogues.item_dialogues import concatenate_dialogues, make_item_dialogues
from models.interactions.splits import InteractionSplits, Pairs
from models.metadata.plan import Plan
from models.metrics.bias import BIAS_CUTOFF, compute_gini, compute_head_mask, count_exposures
from models.metrics.statistics import Estimate, estimate_by_jackknife
from models.ranking.dialogue_ranker import DialogueRanker
from models.ranking.evaluator import mask_items, split_into_chunks
from models.ranking.ranker import Ranker
from models.runs.all_data import replace_popularity
from models.runs.fitting import fit_ranker, fit_with_selected_settings
from models.runs.run import make_ranker
from models.studies.trials.user_simulator import UserSimulator

_OPENING_MENTION_COUNT = 2  # the number of profile items that a simulated user mentions to open a dialogue


def simulate_feedback_loop(
    snapshot: Snapshot,
    plan: Plan,
    device: torch.device,
    scratch_directory: Path,
    *,
    tail: float,
    rounds: int,
    users: int,
) -> dict[str, Any]:
    """Simulate `rounds` rounds with at most `users` users, and return each round's JSON estimates under "by_round".

    The keyword parameters are the keys of the trial's settings. The model's settings and epoch count are selected
    once, on the real validation data. All systems get the same users and, for a given seed, the same random numbers.
    """
    splits = InteractionSplits(snapshot.interactions, snapshot.graph.items)
    observed_pairs = splits.get_pairs(TRAIN, VALID)
    eligible_users = np.flatnonzero(observed_pairs.items_by_user.lengths)
    active_users = np.sort(np.random.default_rng(0).permutation(eligible_users)[:users])
    if not len(active_users):
        raise InputError("The feedback loop needs users with interactions, but this dataset has none.")
    simulator = UserSimulator(
        splits.get_pairs(TRAIN, VALID, TEST),
        active_users,
        observed_pairs.items_by_user.take_rows(active_users),
        scratch_directory,
    )
    user_ids = [snapshot.interactions.user_ids[user] for user in active_users]
    # The interactions include the test pairs, which only the simulator may know.
    plan = plan.override_options(interactions=False)
    ranker = make_ranker(snapshot, plan).to(device)
    fit_result = fit_ranker(ranker, scratch_directory / "0")
    estimates_by_round = []
    for round_index in range(rounds):
        if round_index:
            previous_ranker, ranker = ranker, make_ranker(snapshot, plan).to(device)
            fit_with_selected_settings(ranker, previous_ranker, fit_result, scratch_directory / str(round_index))
        rng = np.random.default_rng([plan.seed, round_index])
        uniform_draws = rng.random((len(active_users), BIAS_CUTOFF))
        mentioned_items = _sample_opening_mentions(observed_pairs.items_by_user.take_rows(active_users), rng)
        top_items = _recommend_items(ranker, observed_pairs, active_users, user_ids, mentioned_items, tail)
        probabilities = simulator.compute_choice_probabilities(top_items)
        is_accepted = uniform_draws[:, : top_items.shape[1]] < probabilities
        accepted_items = Ragged.from_lengths(is_accepted.sum(1), top_items[is_accepted])
        snapshot = _extend_snapshot(
            snapshot,
            active_users,
            user_ids,
            mentioned_items if isinstance(ranker, DialogueRanker) else None,
            accepted_items,
        )
        previous_pairs = observed_pairs
        observed_pairs = InteractionSplits(snapshot.interactions, snapshot.graph.items).get_pairs(TRAIN, VALID)
        estimates = _estimate_exposure_metrics(top_items, previous_pairs.popularity, accepted_items, user_ids)
        estimates["utility"] = Estimate.from_gains(probabilities.sum(1), np.arange(len(active_users)), user_ids)
        estimates_by_round.append({name: estimate.to_json() for name, estimate in estimates.items()})
    return {"by_round": estimates_by_round}


def _sample_opening_mentions(user_items: Ragged, rng: np.random.Generator) -> Ragged:
    # Adding a random fraction to each row index shuffles the items within their rows.
    shuffled_items = user_items.values[np.argsort(user_items.row_indices + rng.random(len(user_items.values)))]
    return Ragged(user_items.offsets, shuffled_items).truncate_rows(_OPENING_MENTION_COUNT)


@torch.no_grad()
def _recommend_items(
    ranker: Ranker[Any],
    observed_pairs: Pairs,
    users: IntArray,
    user_ids: list[str],
    mentioned_items: Ragged,
    tail: float,
) -> IntArray:
    """Return the top items outside each user's profile, `[user_count, list_length]`, padded with -1."""
    if isinstance(ranker, DialogueRanker):
        empty_replies = mentioned_items.truncate_rows(0)
        dialogues = _append_dialogues(ranker.corpus.dialogues, user_ids, mentioned_items, empty_replies)
        corpus, reply_messages = Corpus(ranker.graph, dialogues), dialogues.starts[-len(users) :] - 1
    top_item_chunks = []
    for rows in split_into_chunks(np.arange(len(users)), observed_pairs.items):
        contexts = (
            corpus.build_contexts(reply_messages[rows], use_history=ranker.plan.config.history)
            if isinstance(ranker, DialogueRanker)
            else observed_pairs.get_profiles(users[rows])
        )
        scores = mask_items(ranker.scores(contexts), observed_pairs.items_by_user.take_rows(users[rows]))
        top_item_chunks.append(ranker.rank_top_items(scores, contexts, tail, BIAS_CUTOFF))
    return np.concatenate(top_item_chunks)


def _estimate_exposure_metrics(
    top_items: IntArray, popularity: IntArray, accepted_items: Ragged, user_ids: list[str]
) -> dict[str, Estimate]:
    """Estimate one round's metrics. `popularity` `[item_count]` counts the interactions before the round."""
    is_tail = ~compute_head_mask(popularity)

    def compute_metrics(user_mask: BoolArray) -> dict[str, float]:
        exposure_counts = count_exposures(top_items[user_mask], len(popularity))
        added_items = accepted_items.values[user_mask[accepted_items.row_indices]]
        return {
            "gini@10": compute_gini(exposure_counts),
            "coverage@10": np.count_nonzero(exposure_counts) / len(exposure_counts),
            "tail_share@10": int(exposure_counts[is_tail].sum()) / max(int(exposure_counts.sum()), 1),
            "data_gini": compute_gini(popularity + np.bincount(added_items, minlength=len(popularity))),
        }

    return estimate_by_jackknife(compute_metrics, np.arange(len(top_items)), user_ids)


def _extend_snapshot(
    snapshot: Snapshot, users: IntArray, user_ids: list[str], mentioned_items: Ragged | None, accepted_items: Ragged
) -> Snapshot:
    """Return `snapshot` with `accepted_items` added as interactions that are never held out, and popularity updated.

    If `mentioned_items` is given, a dialogue is also added for each user who accepted at least one item.
    """
    graph = snapshot.graph
    interactions = replace(snapshot.interactions, is_validation=snapshot.interactions.split == VALID)
    new_values = {"user": users[accepted_items.row_indices], "item": accepted_items.values, "fold": NO_FOLD}
    timestamp = interactions.timestamp.max(initial=0) + interactions.timestamp.any()  # the latest, or else unknown
    new_values |= {"weight": 1, "timestamp": timestamp, "to_user": True, "to_item": True, "is_validation": False}
    columns = {
        name: np.append(column := getattr(interactions, name), np.full(len(accepted_items.values), value, column.dtype))
        for name, value in new_values.items()
    }
    order = np.lexsort((columns["item"], columns["user"]))
    sorted_columns: dict[str, Any] = {name: values[order] for name, values in columns.items()}

    graph = replace_popularity(graph, graph.popularity + np.bincount(accepted_items.values, minlength=graph.items))
    dialogues, rows = snapshot.dialogues, np.flatnonzero(accepted_items.lengths)
    if mentioned_items is not None:
        dialogues = _append_dialogues(
            dialogues, [user_ids[row] for row in rows], mentioned_items.take_rows(rows), accepted_items.take_rows(rows)
        )
    return replace(
        snapshot,
        graph=graph,
        dialogues=dialogues,
        interactions=replace(interactions, is_posted=interactions.is_posted[:0], **sorted_columns),
    )


def _append_dialogues(
    dialogues: Dialogues, user_ids: list[str], mentioned_items: Ragged, accepted_items: Ragged
) -> Dialogues:
    """Return `dialogues` with one new dialogue per user, in the validation split, which retraining includes.

    Each has two messages that contain only items: the user's `mentioned_items`, and `accepted_items` as the reply.
    """
    count = len(user_ids)
    message_indices = np.concatenate([2 * mentioned_items.row_indices, 2 * accepted_items.row_indices + 1])
    items = Ragged.from_pairs(message_indices, np.append(mentioned_items.values, accepted_items.values), 2 * count)
    ids = [f"simulated {len(dialogues.ids) + index}" for index in range(count)]
    simulated = make_item_dialogues(ids, user_ids, np.full(count, VALID), np.full(count, 2), items)
    words = Ragged(items.offsets, np.full_like(items.values, SLOT_INDEX))
    return concatenate_dialogues(dialogues, replace(simulated, words=words))
