"""Build a report's cases: example dialogues or users, with each system's recommendations side by side."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import torch

from graphstore.snapshot import Snapshot, archive
from graphstore.snapshot.types import ROLES, TEST
from models.advisor import Advisor
from models.metrics.bias import compute_head_mask
from models.ranking.dialogue_ranker import DialogueRanker
from models.ranking.interaction_ranker import UserRanker
from models.runs.run import Run
from models.studies.analysis.types import Case, CaseEntry
from models.studies.context import StudyContext
from models.studies.study import System
from models.studies.trial import Trial

_LIST_LENGTH = 5
_MAX_CONTEXT_MESSAGES = 6
_MAX_PROFILE_ITEMS = 8


def build_cases(study_context: StudyContext, systems: Sequence[tuple[System, Trial]], case_count: int) -> list[Case]:
    """Return up to `case_count` cases. `systems` pairs each system with a finished trial, whose run is loaded."""
    with ExitStack() as stack:
        runs = [
            (system, stack.enter_context(study_context.storage.open_directory("studies/runs", trial.run_name)))
            for system, trial in systems
        ]
        if not systems[0][1].plan.uses_dialogues(study_context.has_dialogues):
            return _build_user_cases(runs, case_count)
        snapshot_directories = [
            stack.enter_context(study_context.storage.open_directory("snapshots", trial.snapshot_name))
            for _, trial in systems
        ]
        rankers = [
            (system, Run.load(run_directory, torch.device("cpu"), Snapshot.load(snapshot_directory)).ranker)
            for (system, run_directory), snapshot_directory in zip(runs, snapshot_directories, strict=True)
        ]
        message_texts = archive.read_message_texts(snapshot_directories[0])
    dialogue_rankers = [(system, ranker) for system, ranker in rankers if isinstance(ranker, DialogueRanker)]
    return _build_dialogue_cases(dialogue_rankers, message_texts, case_count)


@torch.no_grad()
def _build_dialogue_cases(
    rankers: list[tuple[System, DialogueRanker]], message_texts: list[str], case_count: int
) -> list[Case]:
    """Sample target messages of the reported split at random, at most one per dialogue."""
    first_ranker = rankers[0][1]
    corpus, titles = first_ranker.corpus, first_ranker.graph.titles
    split = first_ranker.reported_split
    messages = np.intersect1d(first_ranker.select_samples(split), corpus.select_messages(split))
    messages = np.random.default_rng(0).permutation(messages)
    messages = messages[np.sort(np.unique(corpus.dialogue_by_message[messages], return_index=True)[1])][:case_count]
    cases = []
    for key, message in zip(corpus.get_message_keys(messages), messages, strict=True):
        context_indices = range(message - min(key["turn"], _MAX_CONTEXT_MESSAGES), message)
        transcript = [(ROLES[corpus.dialogues.role[index]], message_texts[index]) for index in context_indices]
        transcript.append(("what the person then said", message_texts[message]))
        cases.append(Case(title=f"Dialogue {key['dialogue']}, message {key['turn'] + 1}", context=transcript, lists={}))
    for system, ranker in rankers:
        contexts, targets = ranker.build_examples(messages, split)
        top_items = ranker.rank_top_items(ranker.scores(contexts), contexts, system.tail, _LIST_LENGTH)
        popularity = ranker.popularity.counts.cpu().numpy()
        for row, case in enumerate(cases):
            case.lists[system.name] = [
                CaseEntry(
                    title=titles[item], detail=f"named in {popularity[item]:,} dialogues", is_hit=item in targets[row]
                )
                for item in top_items[row][top_items[row] >= 0].tolist()
            ]
    return cases


def _build_user_cases(runs: list[tuple[System, Path]], case_count: int) -> list[Case]:
    """Select users at evenly spaced quantiles of the fraction of head items in their profiles, niche users first."""
    advisors = [(system, Advisor(run_directory)) for system, run_directory in runs]
    ranker = advisors[0][1].ranker
    assert isinstance(ranker, UserRanker)
    items_by_user = ranker.interaction_splits.get_pairs(*range(TEST + 1)).items_by_user
    popularity = ranker.popularity.counts.cpu().numpy()
    head_fractions = (
        items_by_user.matrix(len(popularity)) @ compute_head_mask(popularity) / items_by_user.lengths.clip(min=1)
    )
    sorted_users = np.argsort(head_fractions, kind="stable")
    quantile_indices = ((np.arange(case_count) + 0.5) / case_count * len(sorted_users)).astype(int)
    cases = []
    for user in dict.fromkeys(sorted_users[quantile_indices].tolist()):
        user_id, user_items = ranker.interaction_splits.interactions.user_ids[user], items_by_user[user]
        sampled_items = np.random.default_rng(0).permutation(user_items)[:_MAX_PROFILE_ITEMS]
        context = [
            ("items", f"{len(user_items):,}, of which {head_fractions[user]:.0%} are popular"),
            ("among them", ", ".join(ranker.graph.titles[item] for item in sampled_items)),
        ]
        entries_by_system = {
            system.name: [
                CaseEntry(title=recommendation.title, detail="; ".join(recommendation.reasons))
                for recommendation in advisor.recommend(user=user_id, k=_LIST_LENGTH, tail=system.tail)
            ]
            for system, advisor in advisors
        }
        cases.append(Case(title=f"User {user_id}", context=context, lists=entries_by_system))
    return cases
