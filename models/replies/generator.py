"""Train the reply network and generate replies with it."""

import math
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from graphstore.snapshot import IntArray, Ragged
from graphstore.snapshot.types import TRAIN, VALID
from models.config import TrainingSchedule
from models.dialogues.contexts import Contexts
from models.dialogues.corpus import Corpus
from models.hycorec.model import HyCoRec
from models.metrics.text import tokenize_vocabulary
from models.replies.decoding import sample_replies
from models.replies.network import ReplyNetwork
from models.replies.prompts import Prompts, build_prompts, build_target_replies
from models.replies.selection import find_terminators, select_minimum_risk_replies
from models.tensors.device import to_device
from models.training.checkpoint import EpochLog
from models.training.trainer import TrainingTask, fit_model

_BATCH_SIZE = 128
_MAX_CANDIDATES_PER_BATCH = 2048


class ReplyGenerator:
    """A reply network, with the trained and frozen recommender that encodes its prompts' preferences."""

    def __init__(self, network: ReplyNetwork, recommender: HyCoRec, vocabulary: list[str]) -> None:
        self.network, self.recommender, self.config = network, recommender, recommender.config
        self.tokens_by_word, self.terminators = tokenize_vocabulary(vocabulary), find_terminators(vocabulary)

    def build_examples(self, corpus: Corpus, split: int) -> tuple[Prompts, Ragged]:
        """Return the prompt and the target words of each assistant message in `split`."""
        messages = corpus.select_messages(split)
        contexts = corpus.build_contexts(messages, use_history=self.config.history)
        return build_prompts(self.recommender, contexts), build_target_replies(corpus, messages, contexts)

    def _compute_batch_loss(self, prompts: Prompts, replies: Ragged, rows: IntArray) -> Tensor:
        """Return the negative log-likelihood, summed over all words of the replies at `rows`."""
        return self.network.compute_negative_log_likelihood(
            prompts.take_rows(to_device(rows, prompts.words.device)), replies.take_rows(rows)
        )

    def train_network(self, corpus: Corpus, seed: int, checkpoint_path: Path, epoch_count: int | None) -> EpochLog:
        """Fit the vocabulary and the weights on the training split.

        Without `epoch_count`, training stops early on validation perplexity.
        """
        self.network.fit_vocabulary(
            corpus.dialogues.words.take_rows(corpus.select_messages(TRAIN, assistant_only=False)).values
        )
        prompts, replies = self.build_examples(corpus, TRAIN)
        validation_examples = None if epoch_count else self.build_examples(corpus, VALID)
        # Batches are grouped by length. Dividing by the overall mean length gives every word the same weight.
        mean_length = replies.lengths.mean()
        task = TrainingTask(
            "replies",
            len(replies),
            lambda rows: self._compute_batch_loss(prompts, replies, rows) / (mean_length * len(rows)),
            (lambda: -self.compute_perplexity(*validation_examples)) if validation_examples else None,
            replies.lengths,
        )
        schedule = TrainingSchedule(
            epochs=epoch_count or self.config.reply_epochs,
            patience=1,
            batch_size=_BATCH_SIZE,
            learning_rate=self.config.reply_learning_rate,
            weight_decay=0.05,
            average_epochs=0.4,
        )
        return fit_model(self.network, task, schedule, seed, checkpoint_path)

    @torch.no_grad()
    def compute_perplexity(self, prompts: Prompts, replies: Ragged) -> float:
        """Return the per-word perplexity. A word that can be neither generated nor copied is one unknown word."""
        batches = np.array_split(np.argsort(replies.lengths), len(replies) // _BATCH_SIZE + 1)
        total_loss = sum(self._compute_batch_loss(prompts, replies, rows).item() for rows in batches)
        return math.exp(total_loss / len(replies.values))

    def generate_replies(self, contexts: Contexts, generator: torch.Generator) -> Ragged:
        """Return the word indices of one reply per context, with its item slots unfilled."""
        prompts, config = build_prompts(self.recommender, contexts), self.config
        batch_size, replies = min(_BATCH_SIZE, _MAX_CANDIDATES_PER_BATCH // config.reply_candidates), []
        for rows in torch.arange(len(contexts), device=prompts.words.device).split(batch_size):
            candidates = sample_replies(
                self.network, prompts.take_rows(rows), config.reply_candidates, config.reply_temperature, generator
            )
            replies.append(select_minimum_risk_replies(candidates, self.tokens_by_word, self.terminators, config))
        return Ragged.concatenate(replies)
