"""The base class that combines a plan's model, its ensemble members, the blend and the baselines.

Rankings have up to two tracks. `all` ranks every item; `new` excludes the items that the context already contains.
"""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from graphstore.snapshot import IntArray, Ragged, Snapshot
from graphstore.snapshot.types import TEST, TRAIN, VALID
from models.baselines.item_item import ItemItemModel
from models.baselines.popularity import Popularity
from models.config import NetworkConfig
from models.counting import Counting, TrainingData
from models.features.knowledge_graph import remove_knowledge
from models.interfaces.recommender import Network, Recommender, Scorer
from models.matrices import Matrix
from models.metadata.plan import Plan
from models.ranking.blend_pipeline import BlendedScores, BlendInputs, BlendPipeline
from models.ranking.evaluator import Evaluator, Rankings, mask_items
from models.ranking.tail_penalty import apply_tail_penalty
from models.signals.base import Signals
from models.tensors.sampled_softmax import compute_batches_per_step
from models.training.checkpoint import EpochLog
from models.training.trainer import BatchLoss

_MAX_VALIDATION_SCORES = 2**28  # sample_count × item_count
_MIN_VALIDATION_SAMPLES = 2048  # takes precedence over _MAX_VALIDATION_SCORES
_MAX_VALIDATION_SAMPLES = 10_000
_MAX_BLEND_SAMPLES = 4096

Splits = tuple[int, ...]
LossFactory = Callable[[Any], BatchLoss]  # takes an ensemble member


def select_settings(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return the tensors of a ranker's `state` that were fitted on validation data: baseline settings and the blend."""
    return {
        key: tensor
        for key, tensor in state.items()
        if key.endswith(".settings") or (key.startswith("blend.") and not key.startswith("blend.signals."))
    }


class Ranker[ContextT](Recommender[ContextT]):
    """The recommender of a run: the plan's model, and the baselines that it is compared with.

    A network model is an ensemble of `members`. Subclasses supply the samples of dialogues or of interactions.
    """

    def __init__(self, snapshot: Snapshot, plan: Plan, ease: ItemItemModel[ContextT]) -> None:
        super().__init__()
        self.graph = graph = snapshot.graph
        self.dialogues, self.interactions = snapshot.dialogues, snapshot.interactions
        self.plan, self.model_class = plan, plan.model_entry.load_class()
        self.popularity, self.ease = Popularity(graph, plan.config), ease
        # The plan's model, if it is a `Counting` model other than the two above. The name is a weight key.
        self.counted = nn.ModuleDict()
        if self.model_class and issubclass(self.model_class, Counting):
            self.counted[plan.model] = self.model_class(graph, plan.config)
        self.members = nn.ModuleList()
        config = plan.config if isinstance(plan.config, NetworkConfig) else None
        self.network_graph = remove_knowledge(graph) if config and not config.graph else graph
        self.blend = BlendPipeline(self.make_signals(config), config) if config and config.blend else None

    @cached_property
    def final_splits(self) -> Splits:
        """Return the splits that the ensemble is fitted on. Unless assigned, they exclude `reported_split`."""
        return (TRAIN, VALID) if self.plan.config.refit and self.reported_split == TEST else (TRAIN,)

    @property
    def reported_split(self) -> int:
        """Return the split of the run's metrics: test, or validation if the test split has no targets."""
        return TEST if len(self.select_samples(TEST)) else VALID

    def build_validation_evaluator(self) -> Evaluator:
        """Return the evaluator for model selection. It subsamples a large split, as selection makes many passes."""
        samples = self.select_samples(VALID)
        stride = min(
            len(samples) * self.graph.items // _MAX_VALIDATION_SCORES + 1, len(samples) // _MIN_VALIDATION_SAMPLES
        )
        return self.build_evaluator(
            VALID, samples=samples[:: max(stride, math.ceil(len(samples) / _MAX_VALIDATION_SAMPLES), 1)]
        )

    def subsample_users(self, samples: IntArray) -> IntArray:
        """Return those of `samples` that reported metrics cover. By default they are not users, and all are kept."""
        return samples

    def get_batches_per_step(self, member: Network[ContextT]) -> int:
        """Return the multiplier of `member`'s batch size, which exceeds 1 only with a sampled softmax."""
        return compute_batches_per_step(self.graph.items) if member.takes_shortlist else 1

    @cached_property
    def member_count(self) -> int:
        """Return the number of members of the complete ensemble."""
        return self.plan.config.members if isinstance(self.plan.config, NetworkConfig) else 0

    def get_max_epochs(self, epochs: int) -> int:
        """Return the number of epochs that a member trains for at most, given the schedule's `epochs`."""
        return epochs

    def add_member(self, splits: Splits) -> Network[ContextT]:
        """Append and return an untrained member. It is initialized on the CPU, so the device affects no weight."""
        member = self.make_member(splits).to(self.device)
        self.members.append(member)
        return member

    def get_networks(self) -> list[Any]:
        """Return the ensemble members as a list."""
        return list(self.members)

    def compute_logits(self, contexts: ContextT) -> Tensor:
        """Return the mean of the members' scores, `[sample_count, item_count]`."""
        return torch.stack([member.scores(contexts) for member in self.get_networks()]).mean(0)

    def scores(self, contexts: ContextT) -> Tensor:
        """Return the model's scores `[sample_count, item_count]`: after the blend, and before the tail penalty."""
        if not self.members:
            return self.get_baseline_scorers()[self.plan.model](contexts)
        logits = self.compute_logits(contexts)
        return self.apply_blend(logits, contexts).scores if self.blend else logits

    def apply_blend(self, logits: Tensor, contexts: ContextT) -> BlendedScores:
        """Return the final scores of `contexts` and their terms. `logits` may be overwritten."""
        assert self.blend
        return self.blend.apply_stages(self.build_blend_inputs(logits, contexts), logits)

    def build_blend_inputs(self, logits: Tensor, contexts: ContextT) -> BlendInputs:
        """Return the blend's inputs for `contexts` and their `logits`. The plan must have a blend."""
        assert self.blend
        return self.blend.build_inputs(logits, contexts, self.ease, self.popularity.counts)

    def rerank_scores(self, scores: Tensor, contexts: ContextT, tail: float) -> Tensor:
        """Return the scores of the `new` track: mask the seen items, then apply the tail penalty `tail`."""
        profiles, seen_items = self.get_profiles_and_seen_items(contexts)
        return apply_tail_penalty(mask_items(scores, seen_items), self.popularity.counts.cpu().numpy(), profiles, tail)

    def rank_top_items(self, scores: Tensor, contexts: ContextT, tail: float, k: int) -> IntArray:
        """Return the `k` best new items of each context after the tail penalty, best first.

        `scores` is `[sample_count, item_count]`. The result is `[sample_count, min(k, item_count)]`, padded with -1.
        """
        top = self.rerank_scores(scores, contexts, tail).topk(min(k, scores.shape[1]))
        return top.indices.masked_fill(top.values.isinf(), -1).cpu().numpy()

    def _get_counting_models(self) -> dict[str, Any]:
        return {"popularity": self.popularity, "ease": self.ease, **self.counted}

    def get_baseline_scorers(self) -> dict[str, Scorer]:
        """Return the scoring function of each gradient-free model, by name."""
        return {name: model.scores for name, model in self._get_counting_models().items()}

    def tune_baselines(self, validation: Evaluator) -> dict[str, list[float]]:
        """Tune and fit the gradient-free models on the training split, and return their non-empty settings by name."""
        data = self.build_training_data((TRAIN,))
        if self.blend:
            self.blend.signals.learn(data)
        settings_by_model = {
            name: model.tune_settings(data, validation.compute_quality)
            for name, model in self._get_counting_models().items()
        }
        return {name: settings for name, settings in settings_by_model.items() if settings}

    def fit_baselines(self, splits: Splits) -> None:
        """Fit the gradient-free models on `splits` with their current settings."""
        data = self.build_training_data(splits)
        for model in self._get_counting_models().values():
            model.learn(data)
        if self.blend:
            self.blend.signals.learn(data)

    def load_settings(self, state: Mapping[str, Tensor]) -> None:
        """Load the tensors of `select_settings` from `state`, a state dict of the same plan on any data."""
        self.load_state_dict(select_settings(state), strict=False)

    def tune_blend(self, validation: Evaluator) -> dict[str, float]:
        """Fit the blend, if there is one, on the validation split, and return its weights by signal name."""
        if not self.blend:
            return {}
        self._fit_blend(validation, self.popularity.counts.cpu().numpy(), only_new_items=False)
        return dict(zip(self.blend.signal_names, self.blend.weights.tolist(), strict=True))

    def tune_new_item_prior(self) -> None:
        """Fit only the blend's last stage, if the graph's popularity indicates new items."""
        self._fit_blend(self.build_validation_evaluator(), self.graph.popularity, only_new_items=True)

    def _fit_blend(self, validation: Evaluator, popularity: IntArray, *, only_new_items: bool) -> None:
        assert self.blend
        samples = self.select_samples(VALID)
        samples = samples[:: math.ceil(len(samples) / _MAX_BLEND_SAMPLES)]
        self.blend.fit_stages(
            validation if len(samples) == len(validation.samples) else self.build_evaluator(VALID, samples=samples),
            lambda contexts: self.build_blend_inputs(self.compute_logits(contexts), contexts),
            popularity,
            only_new_items=only_new_items,
        )

    @abstractmethod
    def select_samples(self, split: int) -> IntArray:
        """Return the indices of the messages or users that have a target in `split`."""

    @abstractmethod
    def build_examples(self, samples: IntArray, split: int) -> tuple[ContextT, Ragged]:
        """Return the contexts of `samples`, and their target items in `split`."""

    @abstractmethod
    def get_profiles_and_seen_items(self, contexts: ContextT) -> tuple[Matrix, Ragged]:
        """Return the tail penalty's profiles `[sample_count, item_count]`, and the items that `new` excludes."""

    @abstractmethod
    def build_evaluator(self, split: int, *, samples: IntArray | None = None) -> Evaluator:
        """Return an evaluator for `samples`, which default to all those of `split`."""

    @abstractmethod
    def build_training_data(self, splits: Splits) -> TrainingData:
        """Return the data of `splits` in the form that `Counting.learn` takes."""

    @abstractmethod
    def make_member(self, splits: Splits) -> Network[ContextT]:
        """Return a randomly initialized network that is to be trained on `splits`."""

    @abstractmethod
    def make_loss_factory(self, splits: Splits) -> LossFactory:
        """Return a function that builds a member's loss on `splits`. All members share its preprocessed data."""

    @abstractmethod
    def make_signals(self, config: NetworkConfig) -> Signals[ContextT]:
        """Return the unfitted inputs of the blend."""

    @abstractmethod
    def iter_ranking_records(self, evaluator: Evaluator, rankings: Rankings) -> Iterator[dict[str, Any]]:
        """Yield one record of rankings.jsonl for each sample of `evaluator`."""

    def build_variant_scorers(self, split: int, evaluator: Evaluator) -> dict[str, tuple[Evaluator, Scorer]]:
        """Return, by name, the inference-time variants of the model that are evaluated for comparison."""
        return {}

    def pretrain_member(self, member: Any, name: str, seed: int, checkpoint_directory: Path) -> None:
        """Run the stage that precedes the training of `member`. By default there is none."""

    def finish_training(
        self, seed: int, checkpoint_directory: Path, selection_logs: Mapping[str, EpochLog] | None = None
    ) -> dict[str, EpochLog]:
        """Run the stages that follow the training of all members, and return their logs. By default there are none.

        With `selection_logs`, the logs of an earlier fit, each stage trains for that fit's best number of epochs.
        """
        return {}

    def restore_weights(self, weights: dict[str, Tensor]) -> None:
        """Load the `weights` of a finished run into this untrained ranker, and switch to evaluation mode."""
        self.add_networks()
        self.load_state_dict(weights)
        self.eval()

    def add_networks(self) -> None:
        """Add an untrained instance of every network that a finished run contains."""
        for _ in range(self.member_count):
            self.add_member(self.final_splits)
