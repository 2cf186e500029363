"""The ranker for AWING, which decomposes scores by preference for APS and for explanations."""

import math
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from models.awing.config import AWINGConfig
from models.awing.scorer import EncodedProfiles, EnsembleScorer, update_scorer
from models.features.knowledge_graph import POPULARITY_RELATION
from models.interactions.network import UserNetwork
from models.interactions.splits import Profiles
from models.interfaces.attribution import DecomposedScores
from models.interfaces.recommender import Rows, Scorer
from models.ranking.awing_terms import AWINGTerms
from models.ranking.blend_pipeline import BlendedScores
from models.ranking.evaluator import Evaluator
from models.ranking.interaction_ranker import UserRanker
from models.ranking.ranker import Splits
from models.training.network_stack import NetworkStack, compute_mean_loss
from models.training.trainer import BatchLoss

_MAX_STEPS_PER_EPOCH = 24
_EPOCHS_PER_MEMBER, _MIN_EPOCHS = 12, 4  # under `pair_budget`; the first is what a member is expected to need


class AWINGRanker(UserRanker):
    """An interaction ranker with optional APS, which scales each user's popularity preference by their head share."""

    _scorer: EnsembleScorer | None = None
    _terms: AWINGTerms | None = None

    def make_member(self, splits: Splits) -> UserNetwork:
        """Return a new network, which shares the graph structure of any member built on the same pairs."""
        pairs = self.interaction_splits.get_pairs(*splits)
        structure = next((network.structure for network in self.get_networks() if network.pairs is pairs), None)
        member: UserNetwork = self.model_class(self.network_graph, pairs, self.plan.config, structure)
        return member

    def pretrain_member(self, member: Any, name: str, seed: int, checkpoint_directory: Path) -> None:
        """Initialize the embeddings of `member` spectrally, if the option `spectral_start` is set."""
        if member.config.spectral_start:
            member.initialize_spectral_embeddings()

    def _make_batch_loss(self, member: Any) -> BatchLoss:
        """Return the loss of one network, or of a stack, whose networks share each prepared batch."""
        if not isinstance(member, NetworkStack):
            return super()._make_batch_loss(member)
        template: Any = member.networks[0]

        def compute_loss(rows: Rows) -> Tensor:
            batch = template.prepare_batch(rows % template.samples)

            def compute_network_loss(network: Any) -> Tensor:
                loss: Tensor = network.compute_batch_loss(batch)
                return loss

            return compute_mean_loss(member, compute_network_loss)

        return super()._make_batch_loss(template)[0], compute_loss

    def get_batches_per_step(self, member: Any) -> int:
        """Return the multiplier of the batch size that bounds an epoch's steps, each of which encodes the graph."""
        if member.config.users == "id":
            return 1
        batch_count: int = math.ceil(member.samples / (member.config.batch_size * _MAX_STEPS_PER_EPOCH))
        return batch_count

    @cached_property
    def member_count(self) -> int:
        """Return the option `members`, or as many members as `pair_budget` allows."""
        return int(min(super().member_count, max(self._get_epoch_budget() / _EPOCHS_PER_MEMBER, 1)))

    def get_max_epochs(self, epochs: int) -> int:
        return int(min(epochs, max(self._get_epoch_budget(), _MIN_EPOCHS)))

    def _get_epoch_budget(self) -> float:
        """Return the number of passes over the dataset that `pair_budget` allows."""
        assert isinstance(self.plan.config, AWINGConfig)
        return (self.plan.config.pair_budget or math.inf) / max(len(self.interactions.user), 1)

    def restore_weights(self, weights: dict[str, Tensor]) -> None:
        """Load `weights`, whose member count does not depend on the size that the dataset has now."""
        self.member_count = len({key.split(".")[1] for key in weights if key.startswith("members.")})
        super().restore_weights(weights)

    def _get_scorer(self) -> EnsembleScorer:
        """Return the scorer of the members' current weights."""
        networks = self.get_networks()
        self._scorer = update_scorer(
            self._scorer, networks[0].structure, [network.get_tables() for network in networks]
        )
        return self._scorer

    def get_terms(self) -> AWINGTerms:
        """Return the decomposition of the scores of the members' current weights."""
        scorer = self._get_scorer()
        if self._terms is None or self._terms.scorer is not scorer:
            self._terms = AWINGTerms(scorer, self.popularity.counts, self.blend)
        return self._terms

    @torch.no_grad()
    def compute_logits(self, contexts: Profiles) -> Tensor:
        scorer = self._get_scorer()
        return scorer.score_items(scorer.encode_profiles(contexts))

    @property
    def uses_aps(self) -> bool:
        """Return whether the option `aps` is set."""
        return bool(self.get_networks()[0].config.aps)

    def scores(self, contexts: Profiles, aps: bool | None = None) -> Tensor:
        """Return the scores `[user_count, item_count]`. Unless None, `aps` overrides the option of that name."""
        return self._compute_scores(contexts, self.uses_aps if aps is None else aps)[0]

    @torch.no_grad()
    def _compute_scores(self, contexts: Profiles, aps: bool) -> tuple[Tensor, EncodedProfiles, BlendedScores | None]:
        """Return the final scores, and the results that their terms are computed from."""
        scorer = self._get_scorer()
        encoded = scorer.encode_profiles(contexts)
        scores = scorer.score_items(encoded)
        if blended := self.apply_blend(scores, contexts) if self.blend else None:
            scores = blended.scores
        if aps:
            terms = self.get_terms()
            scores = scores.addcmul(
                terms.score_popularity(encoded, blended), terms.compute_tail_shares(contexts), value=-1
            )
        return scores, encoded, blended

    def build_variant_scorers(self, split: int, evaluator: Evaluator) -> dict[str, tuple[Evaluator, Scorer]]:
        """Return the variant with the option `aps` inverted."""
        return {"APS off" if self.uses_aps else "APS on": (evaluator, partial(self.scores, aps=not self.uses_aps))}

    def decompose_scores(self, contexts: Profiles) -> DecomposedScores:
        scores, encoded, blended = self._compute_scores(contexts, self.uses_aps)
        terms = self.get_terms()

        @torch.no_grad()
        def compute_lifts(items: Tensor) -> Tensor:
            lifts = terms.compute_lifts(encoded, blended, items)
            if self.uses_aps:
                lifts[..., POPULARITY_RELATION] *= 1 - terms.compute_tail_shares(contexts)
            return lifts

        return DecomposedScores(scores, terms.terms, compute_lifts)
