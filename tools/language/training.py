"""Train a tagger of `graphstore/mentions/tagger.py` on labelled spans, and write its weights."""

import json
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import batched
from typing import NamedTuple

import numpy as np
import torch
from safetensors.torch import save_file

from graphstore.mentions.tagger import DILATIONS, Span, TokenBatch, Tokens, build_batch, compute_logits
from graphstore.text.word_vectors import UNKNOWN_RANK, VECTOR_DIM, load_word_vectors

_BATCH_SIZE = 64
_EMBEDDING_DIM = 24
_MAX_KEY_COUNT, _MIN_KEY_FREQUENCY = 3000, 5


class Label(NamedTuple):
    """The expected output of `head` for a character `span`, or for the entire message if that is None."""

    head: str
    span: Span | None
    values: str | Collection[str]  # one label, or several of which any is correct
    weight: float = 1.0


class Example(NamedTuple):
    """A message with its labels. A head without a label gets no gradient from it."""

    tokens: Tokens
    labels: Sequence[Label]


def label_tokens(tokens, head, value_by_span, default_value, weight=1.0):
    """Return one label per token: the value of the character span that it overlaps, or else `default_value`."""
    values = [default_value] * len(tokens.spans)
    for span, value in value_by_span.items():
        start_index, end_index = tokens.find_index_range(span)
        values[start_index:end_index] = [value] * (end_index - start_index)
    return [Label(head, span, value, weight) for span, value in zip(tokens.spans, values, strict=True)]


def _initialize_weights(input_dim, key_count, label_count, dim):
    shapes = {"input": (input_dim, dim), "projection": (_EMBEDDING_DIM, dim), "output": (dim, label_count)}
    for layer in range(len(DILATIONS)):
        shapes |= {f"{layer}.{name}": (dim, dim) for name in ("left", "centre", "right", "output")}
    weights = {name: torch.randn(shape) * 0.5 / shape[0] ** 0.5 for name, shape in shapes.items()}
    weights |= {f"{layer}.bias": torch.zeros(dim) for layer in range(len(DILATIONS))}
    weights |= {"bias": torch.zeros(label_count), "embeddings": torch.randn(key_count + 1, _EMBEDDING_DIM) * 0.3}
    return {name: weight.requires_grad_() for name, weight in weights.items()}


def _encode_labels(example, column_by_label, mask_by_head):
    """Return a row per label: its token range, the bit masks of its head's and its values' columns, and its weight."""
    rows = []
    for head, span, values, weight in example.labels:
        start_index, end_index = example.tokens.find_index_range(span)
        mask = sum(1 << column_by_label[head, value] for value in ([values] if isinstance(values, str) else values))
        rows += [(start_index, end_index, mask_by_head[head], mask, weight)] if end_index > start_index else []
    return np.array(rows, np.float64).reshape(-1, 5)


def _compute_loss(logits, label_rows):
    """Return the sum of the weighted negative log-likelihoods of `label_rows`, whose ranges index `logits`."""
    starts, ends, head_masks, value_masks = label_rows[:, :4].long().T
    sums = torch.nn.functional.pad(logits.cumsum(0), (0, 0, 1, 0))
    span_logits = (sums.index_select(0, ends) - sums.index_select(0, starts)) / (ends - starts)[:, None]
    bits = 1 << torch.arange(logits.shape[1])
    head_mass, value_mass = (
        span_logits.masked_fill(masks[:, None] & bits == 0, -1e4).logsumexp(1) for masks in (head_masks, value_masks)
    )
    return ((head_mass - value_mass) * label_rows[:, 4].float()).sum()


def train_tagger(examples, labels_by_head, path, *, epochs=3, dim=64, learning_rate=4e-3, dropout=0.1, seed=0):
    """Train on `examples`, and write the weights to `path`. The heads have at most 52 labels in total.

    A token loses its learned embedding at the rate `dropout`, and in a fifth of those cases its word vector too, so
    that the network copes with words that it has not seen.
    """
    torch.manual_seed(seed)
    generator = np.random.default_rng(seed)
    key_counts = Counter(key for example in examples for key in example.tokens.keys)
    keys = [key for key, count in key_counts.most_common(_MAX_KEY_COUNT) if count >= _MIN_KEY_FREQUENCY]
    row_by_key = {key: row for row, key in enumerate(keys, 1)}
    labels = [(head, value) for head, values in labels_by_head.items() for value in values]
    column_by_label = {label: column for column, label in enumerate(labels)}
    mask_by_head = {
        head: sum(1 << column_by_label[head, value] for value in values) for head, values in labels_by_head.items()
    }
    label_rows = [_encode_labels(example, column_by_label, mask_by_head) for example in examples]
    input_dim = build_batch([examples[0].tokens], row_by_key).vectors.shape[1]
    weights = _initialize_weights(input_dim, len(keys), len(labels), dim)
    optimizer = torch.optim.AdamW(weights.values(), learning_rate, weight_decay=0.02, fused=True)
    step_count = epochs * -(-len(examples) // _BATCH_SIZE)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, learning_rate, step_count, pct_start=0.1)
    # A placeholder or a symbol has no word vector, so its embedding is never dropped.
    can_drop = np.array([True, *(key.isalnum() for key in keys)])
    for epoch in range(epochs):
        total_loss = 0.0
        for indices in batched(generator.permutation(len(examples)).tolist(), _BATCH_SIZE, strict=False):
            messages = [examples[index].tokens for index in indices]
            batch = build_batch(messages, row_by_key)
            noise = np.where(can_drop[batch.rows], generator.random(len(batch.rows)), 1)
            batch.rows[noise < dropout] = 0
            batch.vectors[noise < dropout / 5, : VECTOR_DIM + 1] = load_word_vectors().table[UNKNOWN_RANK]
            rows = np.concatenate([label_rows[index] for index in indices])
            offsets = np.cumsum([0, *(len(tokens.keys) for tokens in messages[:-1])])
            rows[:, :2] += np.repeat(offsets, [len(label_rows[index]) for index in indices])[:, None]
            logits = compute_logits(weights, TokenBatch(*map(torch.from_numpy, batch)))
            loss = _compute_loss(logits, torch.from_numpy(rows))
            optimizer.zero_grad()
            (loss / len(indices)).backward()
            torch.nn.utils.clip_grad_norm_(weights.values(), 1.0, foreach=True)
            optimizer.step()
            schedule.step()
            total_loss += loss.item()
        print(f"epoch {epoch + 1}: loss {total_loss / len(examples):.4f} per example", flush=True)
    metadata = {"heads": json.dumps(labels_by_head), "keys": json.dumps(keys, ensure_ascii=False)}
    save_file({name: weight.detach().half() for name, weight in weights.items()}, path, metadata)
