"""The ranker for models that train on user-item interactions."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from graphstore.snapshot import IntArray, Ragged, Snapshot
from graphstore.snapshot.types import TRAIN, VALID
from models.baselines.neighbours import EASE
from models.config import NetworkConfig, UserConfig
from models.interactions.network import UserNetwork
from models.interactions.splits import InteractionSplits, Pairs, Profiles
from models.interfaces.attribution import DecomposedScores, PathKind, ScoreTerm
from models.matrices import Matrix
from models.metadata.plan import Plan
from models.metrics.accuracy import compute_user_metrics
from models.ranking.evaluator import EvaluationChunk, Evaluator, Rankings, split_into_chunks
from models.ranking.ranker import LossFactory, Ranker, Splits
from models.signals.profile_signals import ProfileSignals
from models.training.trainer import BatchLoss


class UserRanker(Ranker[Profiles]):
    """A ranker whose samples are users. A user's profile holds their items from the splits before the targets'."""

    def __init__(self, snapshot: Snapshot, plan: Plan) -> None:
        super().__init__(snapshot, plan, EASE(snapshot.graph, plan.config))
        self.interaction_splits = InteractionSplits(self.interactions, self.graph.items)

    @cached_property
    def final_splits(self) -> Splits:
        """Return only the training split if the source files name a validation split, as published figures require."""
        return (TRAIN,) if self.interactions.is_validation_given else super().final_splits

    def make_signals(self, config: NetworkConfig) -> ProfileSignals:
        assert isinstance(config, UserConfig)
        return ProfileSignals(self.network_graph, self.interactions, config)

    def _get_input_pairs(self, split: int) -> Pairs:
        """Return the pairs that form the profiles when `split` is predicted."""
        return self.interaction_splits.get_pairs(*range(VALID if self.interactions.is_validation_given else split))

    def build_training_data(self, splits: Splits) -> Pairs:
        return self.interaction_splits.get_pairs(*splits)

    def select_samples(self, split: int) -> IntArray:
        """Return the users with at least one item in `split`, or at least two if it is the training split."""
        return np.flatnonzero(self.interaction_splits.get_pairs(split).items_by_user.lengths > (split == TRAIN))

    def subsample_users(self, samples: IntArray) -> IntArray:
        """Return at most `evaluation_users` of `samples`. All runs use one seed, so that they are comparable."""
        if not 0 < (user_count := self.plan.config.evaluation_users) < len(samples):
            return samples
        return np.sort(np.random.default_rng(0).choice(samples, user_count, replace=False))

    def build_examples(self, samples: IntArray, split: int) -> tuple[Profiles, Ragged]:
        profiles = self._get_input_pairs(split).get_profiles(samples)
        return profiles, self.interaction_splits.get_pairs(split).items_by_user.take_rows(samples)

    def build_evaluator(self, split: int, *, samples: IntArray | None = None) -> Evaluator:
        users, item_count = self.select_samples(split) if samples is None else samples, self.graph.items
        examples = [self.build_examples(chunk_users, split) for chunk_users in split_into_chunks(users, item_count)]
        seen_items = self.interaction_splits.get_pairs(*range(split)).items_by_user
        chunks = [
            EvaluationChunk(profiles, profiles.items.matrix(item_count), seen_items.take_rows(profiles.users), targets)
            for profiles, targets in examples
        ]
        targets = {"new": self.interaction_splits.get_pairs(split).items_by_user.take_rows(users)}
        popularity = self._get_input_pairs(split).popularity
        return Evaluator(users, chunks, targets, popularity, compute_user_metrics, ("recall@20", "ndcg@20"))

    def make_member(self, splits: Splits) -> UserNetwork:
        pairs = self.interaction_splits.get_pairs(*splits)
        member: UserNetwork = self.model_class(self.network_graph, pairs, self.plan.config)
        return member

    def make_loss_factory(self, splits: Splits) -> LossFactory:
        return self._make_batch_loss

    def _make_batch_loss(self, member: UserNetwork) -> BatchLoss:
        """Return the loss of `member`, with its samples repeated until an epoch has about `least_steps` steps."""
        config, sample_count = self.plan.config, member.samples
        assert isinstance(config, UserConfig)
        steps_per_pass = math.ceil(sample_count / (config.batch_size * self.get_batches_per_step(member)))
        pass_count = math.ceil(config.least_steps / steps_per_pass)
        return pass_count * sample_count, lambda rows: member.loss(rows % sample_count)

    @property
    def supports_unknown_users(self) -> bool:
        """Return whether the model can score the profile of a user who is absent from the training data."""
        return all(model.serves_strangers for model in (*self.get_networks(), *self.counted.values()))

    def decompose_scores(self, contexts: Profiles) -> DecomposedScores:
        """Return the scores of `contexts` with their additive terms."""
        path_kind = PathKind.POPULARITY if self.plan.model == "popularity" else PathKind.COOCCURRENCE
        return DecomposedScores.from_dense_terms([ScoreTerm(self.plan.model, path_kind)], self.scores(contexts)[None])

    def get_profiles_and_seen_items(self, contexts: Profiles) -> tuple[Matrix, Ragged]:
        return contexts.items.matrix(self.graph.items), contexts.items

    def iter_ranking_records(self, evaluator: Evaluator, rankings: Rankings) -> Iterator[dict[str, Any]]:
        item_ids, user_ids = np.array(self.graph.item_ids, object), self.interactions.user_ids
        for row, (user, top_items) in enumerate(zip(evaluator.samples, rankings["new"], strict=True)):
            held_out = item_ids[evaluator.targets["new"][row]].tolist()
            yield {"user": user_ids[user], "items": item_ids[top_items[top_items >= 0]].tolist(), "held_out": held_out}
