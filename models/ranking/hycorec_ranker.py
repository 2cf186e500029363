"""The ranker for HyCoRec."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from graphstore.snapshot import Snapshot
from models.dialogues.network import DialogueNetwork
from models.hycorec.config import HyCoRecConfig
from models.hycorec.pretrain import pretrain_entities
from models.hycorec.structure import HyCoRecStructure
from models.metadata.plan import Plan
from models.ranking.dialogue_ranker import DialogueRanker
from models.ranking.ranker import Splits
from models.replies.generator import ReplyGenerator
from models.replies.network import ReplyNetwork
from models.training.checkpoint import EpochLog
from models.training.trainer import find_best_epoch

_PRETRAINED_KEYS = "entities", "rgcn."


class HyCoRecRanker(DialogueRanker):
    """A dialogue ranker that pre-trains its members' entity embeddings, and can train a reply network afterwards."""

    def __init__(self, snapshot: Snapshot, plan: Plan) -> None:
        super().__init__(snapshot, plan)
        assert isinstance(plan.config, HyCoRecConfig)
        self._shared_structure = HyCoRecStructure(self.network_graph, plan.config)
        self._pretrained_weights: dict[str, Tensor] | None = None
        self.reply_generator: ReplyGenerator | None = None

    def make_member(self, splits: Splits) -> DialogueNetwork:
        graph = replace(self.network_graph, popularity=self.corpus.compute_popularity(*splits))
        member: DialogueNetwork = self.model_class(graph, self.plan.config, self._shared_structure)
        return member

    def pretrain_member(self, member: Any, name: str, seed: int, checkpoint_directory: Path) -> None:
        """Give `member` pre-trained entity embeddings and R-GCN weights. The first member computes them for all."""
        if self._pretrained_weights is None:
            pretrain_entities(member, "pre-training", seed, checkpoint_directory / "pretraining.safetensors")
            self._pretrained_weights = {
                key: weight.clone() for key, weight in member.state_dict().items() if key.startswith(_PRETRAINED_KEYS)
            }
        if member.config.pretrain_epochs:
            member.load_state_dict(self._pretrained_weights, strict=False)

    def finish_training(
        self, seed: int, checkpoint_directory: Path, selection_logs: Mapping[str, EpochLog] | None = None
    ) -> dict[str, EpochLog]:
        """Train the reply network if the plan includes one, and return its log."""
        if not self.plan.has_replies:
            return {}
        torch.manual_seed(seed)
        checkpoint_path = checkpoint_directory / "replies.safetensors"
        epoch_count = find_best_epoch(selection_logs["replies"]) if selection_logs else None
        return {"replies": self._add_reply_generator().train_network(self.corpus, seed, checkpoint_path, epoch_count)}

    def add_networks(self) -> None:
        super().add_networks()
        if self.plan.has_replies:
            self._add_reply_generator()

    def _add_reply_generator(self) -> ReplyGenerator:
        """Add an untrained reply network that is conditioned on the first member's preferences."""
        recommender = self.get_networks()[0]
        # The generator is not a module, so this attribute is what puts the network's weights in the state dict.
        self.replies = ReplyNetwork(len(self.graph.vocabulary), recommender.config).to(self.device)
        self.reply_generator = ReplyGenerator(self.replies, recommender, self.graph.vocabulary)
        return self.reply_generator
