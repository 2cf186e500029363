"""The recommendation loss: softmax cross-entropy over the catalogue, averaged over the items of a batch's messages."""

from typing import Any

import torch
from torch import Tensor

from models.config import DialogueConfig
from models.dialogues.corpus import Corpus
from models.dialogues.examples import DialogueExamples
from models.dialogues.network import DialogueNetwork
from models.interfaces.recommender import Rows
from models.layers.ragged_batch import RaggedTable
from models.tensors.sampled_softmax import SampledCandidates
from models.training.network_stack import NetworkStack, compute_mean_loss, get_template
from models.training.trainer import BatchLoss


class DialogueObjective:
    """A factory of loss functions over the dialogues in `splits`."""

    def __init__(self, corpus: Corpus, config: DialogueConfig, *splits: int) -> None:
        self._item_count = corpus.graph.items
        self._examples = DialogueExamples(
            corpus, splits, use_history=config.history, both_speakers=config.both_speakers
        )
        self._prepared: Any = None

    def make_loss(self, model: DialogueNetwork | NetworkStack[DialogueNetwork]) -> BatchLoss:
        """Return the sample count and the batch loss function of `model`.

        Later models reuse the inputs prepared by the first, so they must have the same options and device.
        """
        template = get_template(model)
        if self._prepared is None:
            self._prepared = template.prepare(self._examples.contexts())
        device = template.device
        targets_by_sample = RaggedTable(self._examples.targets, device)

        def compute_loss(rows: Rows) -> Tensor:
            batch = template.select_batch(self._prepared, rows)
            targets = targets_by_sample.take_batch(torch.as_tensor(rows, device=device))
            candidates = SampledCandidates(self._item_count, targets.columns if template.takes_shortlist else None)
            weighted_targets = targets.rows, targets.columns, targets.weights / targets.weights.sum()

            def compute_network_loss(network: DialogueNetwork) -> Tensor:
                logits = network.logits(batch, rows, candidates)
                # The loss overwrites the logits, which another network's last operation may need for its gradient.
                return candidates.compute_loss(logits if network.has_static_step else logits.clone(), *weighted_targets)

            return compute_mean_loss(model, compute_network_loss)

        return len(self._examples.targets), compute_loss
