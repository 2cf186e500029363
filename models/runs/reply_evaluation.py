"""Generate replies for a split, and score them against its assistant messages."""

from pathlib import Path

import numpy as np
import torch

from graphstore.snapshot import Ragged
from models.metadata.results import write_json_lines
from models.metrics.text import compute_reply_metrics
from models.ranking.hycorec_ranker import HyCoRecRanker
from models.ranking.slot_filling import generate_filled_replies

_MESSAGES_PER_CHUNK = 1024


@torch.no_grad()
def evaluate_replies(output_path: Path, ranker: HyCoRecRanker, split: int, tail: float) -> dict[str, float]:
    """Write a generated reply for each assistant message of `split` to `output_path`, and return the text metrics.

    Perplexity is computed on the reference messages, and every other metric on the replies in the file.
    """
    reply_generator, corpus, item_ids = ranker.reply_generator, ranker.corpus, ranker.graph.item_ids
    assert reply_generator
    messages, generator, replies = corpus.select_messages(split), torch.Generator().manual_seed(ranker.plan.seed), []
    for chunk_messages in np.array_split(messages, len(messages) // _MESSAGES_PER_CHUNK + 1):
        contexts = ranker.build_examples(chunk_messages, split)[0]
        replies += generate_filled_replies(
            ranker, contexts, ranker.scores(contexts), tail, generator, lambda item: f"@{item_ids[item]}"
        )
    write_json_lines(
        output_path,
        (key | {"reply": reply.text} for key, reply in zip(corpus.get_message_keys(messages), replies, strict=True)),
    )
    reply_tokens = Ragged.from_lists([reply.words for reply in replies]).expand_values(reply_generator.tokens_by_word)
    reference_tokens = corpus.dialogues.words.take_rows(messages).expand_values(reply_generator.tokens_by_word)
    metrics = compute_reply_metrics(reply_tokens, reference_tokens)
    return metrics | {"perplexity": reply_generator.compute_perplexity(*reply_generator.build_examples(corpus, split))}
