"""The ranker for models that train on dialogues."""

from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np
from torch import Tensor

from graphstore.snapshot import IntArray, Ragged, Snapshot
from models.baselines.ease import DialogueEASE
from models.baselines.popularity import Repeat
from models.config import DialogueConfig, NetworkConfig
from models.dialogues.contexts import Contexts
from models.dialogues.corpus import Corpus
from models.dialogues.examples import DialogueExamples
from models.dialogues.network import DialogueNetwork
from models.dialogues.objective import DialogueObjective
from models.interfaces.recommender import Scorer
from models.matrices import Matrix
from models.metadata.plan import Plan
from models.metrics.accuracy import compute_ranking_metrics
from models.ranking.evaluator import EvaluationChunk, Evaluator, Rankings, split_into_chunks
from models.ranking.ranker import LossFactory, Ranker, Splits
from models.signals.dialogue_signals import DialogueSignals
from models.tensors.device import to_device
from models.tensors.sampled_softmax import SampledCandidates


class DialogueRanker(Ranker[Contexts]):
    """A ranker whose samples are assistant messages, and whose targets are the items that they mention."""

    ease: DialogueEASE

    def __init__(self, snapshot: Snapshot, plan: Plan) -> None:
        super().__init__(snapshot, plan, DialogueEASE(snapshot.graph, plan.config))
        self.interactions = self.interactions.drop_derived_pairs()  # the dialogues contain those
        self.uses_interactions = plan.config.interactions and self.interactions.has_source
        self.corpus = Corpus(self.graph, self.dialogues, self.interactions if self.uses_interactions else None)

    def make_signals(self, config: NetworkConfig) -> DialogueSignals:
        return DialogueSignals(self.network_graph, config)

    def select_samples(self, split: int) -> IntArray:
        return self.corpus.select_samples(split)

    def build_examples(self, samples: IntArray, split: int) -> tuple[Contexts, Ragged]:
        contexts = self.corpus.build_contexts(samples, use_history=self.plan.config.history)
        return contexts, self.corpus.targets.take_rows(samples)

    def build_evaluator(self, split: int, *, samples: IntArray | None = None, use_history: bool = True) -> Evaluator:
        """Return an evaluator of both tracks. Without `use_history`, contexts omit the user's earlier dialogues."""
        corpus, messages, chunks = self.corpus, self.select_samples(split) if samples is None else samples, []
        for chunk_messages in split_into_chunks(messages, self.graph.items):
            contexts = corpus.build_contexts(chunk_messages, use_history=use_history and self.plan.config.history)
            profiles, seen_items = self.get_profiles_and_seen_items(contexts)
            chunks.append(EvaluationChunk(contexts, profiles, seen_items, corpus.targets.take_rows(chunk_messages)))
        all_targets = corpus.targets.take_rows(messages)
        is_new = np.concatenate([chunk.contexts.is_new(chunk.targets) for chunk in chunks])
        targets = {"all": all_targets, "new": all_targets.filter_values(is_new)}
        popularity = corpus.compute_popularity(*range(split))
        selection_metric_names = "recall@10", "recall@50", "ndcg@50"
        return Evaluator(messages, chunks, targets, popularity, compute_ranking_metrics, selection_metric_names)

    def build_training_data(self, splits: Splits) -> DialogueExamples:
        return DialogueExamples(self.corpus, splits, use_history=self.plan.config.history)

    def get_baseline_scorers(self) -> dict[str, Scorer]:
        """Return the base class's scorers, with `repeat` inserted after `popularity`."""
        scorers: dict[str, Scorer] = {"popularity": self.popularity.scores, "repeat": Repeat(self.popularity).scores}
        return scorers | super().get_baseline_scorers()

    def make_member(self, splits: Splits) -> DialogueNetwork:
        member: DialogueNetwork = self.model_class(self.network_graph, self.plan.config)
        return member

    def make_loss_factory(self, splits: Splits) -> LossFactory:
        assert isinstance(self.plan.config, DialogueConfig)
        return DialogueObjective(self.corpus, self.plan.config, *splits).make_loss

    def compute_logits(self, contexts: Contexts, items: IntArray | None = None) -> Tensor:
        """Return the members' mean logits of the distinct `items`, by default all: `[sample_count, len(items)]`."""
        members, candidates = self.get_networks(), SampledCandidates(self.graph.items)
        columns = None if items is None else to_device(items, self.device)
        if columns is not None and members[0].takes_shortlist:
            candidates, columns = SampledCandidates.from_items(self.graph.items, columns), None
        batch, rows = members[0].select_all(contexts)
        logits: Tensor = reduce(Tensor.add, (member.logits(batch, rows, candidates) for member in members)) / len(
            members
        )
        return logits if columns is None else logits[:, columns]

    def get_profiles_and_seen_items(self, contexts: Contexts) -> tuple[Matrix, Ragged]:
        return contexts.build_profile_matrix(self.graph.items), contexts.items.what

    def build_variant_scorers(self, split: int, evaluator: Evaluator) -> dict[str, tuple[Evaluator, Scorer]]:
        """Return the variant without the user's earlier dialogues, if the model uses them."""
        if not self.plan.config.history:
            return {}
        return {"history off": (self.build_evaluator(split, use_history=False), self.scores)}

    def iter_ranking_records(self, evaluator: Evaluator, rankings: Rankings) -> Iterator[dict[str, Any]]:
        item_ids = np.array(self.graph.item_ids, object)
        for row, message_key in enumerate(self.corpus.get_message_keys(evaluator.samples)):
            yield message_key | {
                track: item_ids[top_items[row][top_items[row] >= 0]].tolist() for track, top_items in rankings.items()
            }
