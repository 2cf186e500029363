"""A small convolutional network that classifies the spans of a message. `tools/language/` trains its weights.

A *head* has its own labels, and classifies a span by the mean logits of its tokens. The span can be one token, a
mention or the entire message. A token's logits depend on the `sum(DILATIONS)` tokens on either side of it, so the cost
is linear in the message length.
"""

import json
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, lru_cache
from itertools import accumulate, groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

from graphstore.text.tokens import WORD_OR_SYMBOL_PATTERN
from graphstore.text.word_vectors import get_word_rank, load_word_vectors

Span = tuple[int, int]  # start and exclusive end
FloatMatrix = NDArray[np.float32]

WEIGHTS_DIRECTORY = Path(__file__).parent / "weights"
DILATIONS = 1, 2, 4, 8, 1
CASE_COUNT = 4
_TOKEN_CACHE_SIZE = 2**15
_MAX_EXACT_DIGITS = 2  # longer numbers, such as years, are read by their length alone


class Tokens(NamedTuple):
    """The words, symbols and placeholders of one message."""

    spans: list[Span]  # character offsets
    keys: list[str]  # lowercase and without apostrophes
    cases: list[int]  # 0 for lowercase, 1 for capitalized, 2 for uppercase, and 3 for a token without letter case
    features: FloatMatrix | None = None  # [token_count, feature_count], for a tagger that was trained with them

    def find_index_range(self, span: Span | None = None) -> Span:
        """Return the range of the tokens that overlap the character `span`, by default of all tokens."""
        if span is None:
            return 0, len(self.spans)
        start_index = bisect_left(self.spans, span[0] + 1, key=itemgetter(1))
        return start_index, bisect_left(self.spans, span[1], start_index, key=itemgetter(0))


@lru_cache(_TOKEN_CACHE_SIZE)
def _normalize_token(token: str) -> tuple[str, int]:
    """Return the key and the case of `token`."""
    if token.isdigit():
        return token if len(token) <= _MAX_EXACT_DIGITS else "0" * len(token), 3
    key = token.lower().replace("'", "").replace("’", "") or "'"
    return key, 0 if token[0].islower() else 2 if token.isupper() else 1 if token[0].isupper() else 3


def split_tokens(text: str, placeholders: Mapping[Span, str] | None = None) -> Tokens:
    """Split `text`. Each of the disjoint character spans in `placeholders` becomes one token, such as `<title>`."""
    tokens, offset = Tokens([], [], []), 0
    for (start, end), placeholder in [*sorted((placeholders or {}).items()), ((len(text), len(text)), "")]:
        for match in WORD_OR_SYMBOL_PATTERN.finditer(text, offset, start):
            key, case = _normalize_token(match[0])
            tokens.spans.append(match.span())
            tokens.keys.append(key)
            tokens.cases.append(case)
        if placeholder:
            tokens.spans.append((start, end))
            tokens.keys.append(placeholder)
            tokens.cases.append(3)
        offset = end
    return tokens


class TokenBatch(NamedTuple):
    """The concatenated tokens of several messages, as NumPy arrays or, in training, as tensors."""

    vectors: Any  # [token_count, input_dim]: the word vector and log rank, the one-hot case, and the further features
    rows: Any  # [token_count]: the row in the learned embeddings, which is 0 for a rare key
    messages: Any  # [token_count, 1]: the index of the token's message


def build_batch(messages: Sequence[Tokens], row_by_key: Mapping[str, int]) -> TokenBatch:
    """Return the network's input for `messages`."""
    keys = [key for tokens in messages for key in tokens.keys]
    columns = [
        load_word_vectors().table[list(map(get_word_rank, keys))],
        np.eye(CASE_COUNT, dtype=np.float32)[[case for tokens in messages for case in tokens.cases]],
    ]
    if features := [tokens.features for tokens in messages if tokens.features is not None]:
        columns.append(np.concatenate(features, dtype=np.float32))
    message_indices = np.repeat(np.arange(len(messages)), [len(tokens.keys) for tokens in messages])
    rows = np.array([row_by_key.get(key, 0) for key in keys], np.int64)
    return TokenBatch(np.concatenate(columns, 1), rows, message_indices[:, None])


def compute_logits(weights: Mapping[str, Any], batch: TokenBatch) -> Any:
    """Return the logits `[token_count, label_count]`, using only operations that NumPy and PyTorch have in common."""
    hidden = batch.vectors @ weights["input"] + weights["embeddings"][batch.rows] @ weights["projection"]
    has_several_messages = batch.messages.any()  # one message needs no masks, which halves its cost
    for layer, dilation in enumerate(DILATIONS):
        left, right = hidden[:-dilation] @ weights[f"{layer}.left"], hidden[dilation:] @ weights[f"{layer}.right"]
        if has_several_messages:
            is_same_message = batch.messages[dilation:] == batch.messages[:-dilation]
            left, right = left * is_same_message, right * is_same_message
        window = hidden @ weights[f"{layer}.centre"] + weights[f"{layer}.bias"]
        window[dilation:] += left
        window[:-dilation] += right
        hidden = hidden + window.clip(0) @ weights[f"{layer}.output"]
    return hidden @ weights["output"] + weights["bias"]


class TaggedMessage(NamedTuple):
    """The output of a tagger for one message. A `span` has character offsets, and None is the entire message."""

    tokens: Tokens
    logits_by_head: dict[str, FloatMatrix]  # [token_count, label_count]
    labels_by_head: dict[str, list[str]]

    def compute_token_probabilities(self, head: str, label: str) -> list[float]:
        """Return each token's probability of the `label` of `head`."""
        logits = self.logits_by_head[head]
        odds = np.exp(logits - logits.max(1, keepdims=True))
        return [*(odds[:, self.labels_by_head[head].index(label)] / odds.sum(1)).tolist()]

    def classify_span(self, head: str, span: Span | None = None) -> str:
        """Return the most likely label of `head`, or its first label for a span without tokens."""
        logits = self.logits_by_head[head][slice(*self.tokens.find_index_range(span))]
        return self.labels_by_head[head][int(logits.sum(0).argmax())]

    def find_labelled_spans(self, head: str) -> Iterator[tuple[Span, str]]:
        """Yield each run of tokens with the same most likely label, unless that is the first label of `head`."""
        pairs = zip(self.logits_by_head[head].argmax(1).tolist(), self.tokens.spans, strict=True)
        for label_index, run in groupby(pairs, itemgetter(0)):
            if label_index:
                spans = [span for _, span in run]
                yield (spans[0][0], spans[-1][1]), self.labels_by_head[head][label_index]


class Tagger:
    """A trained network, which threads may share."""

    def __init__(self, path: Path) -> None:
        with safe_open(path, "numpy") as file:
            self._weights = {name: file.get_tensor(name).astype(np.float32) for name in file.offset_keys()}
            metadata = file.metadata()
        self._labels_by_head: dict[str, list[str]] = json.loads(metadata["heads"])
        self._row_by_key = {key: row for row, key in enumerate(json.loads(metadata["keys"]), 1)}
        ends = accumulate(map(len, self._labels_by_head.values()))
        self._columns_by_head = {
            head: slice(end - len(labels), end)
            for (head, labels), end in zip(self._labels_by_head.items(), ends, strict=True)
        }

    def tag_messages(self, messages: Sequence[Tokens]) -> list[TaggedMessage]:
        """Run the network once for all `messages`. A message's result does not depend on the others."""
        logits, tagged_messages, start = compute_logits(self._weights, build_batch(messages, self._row_by_key)), [], 0
        for tokens in messages:
            rows = slice(start, start := start + len(tokens.keys))
            logits_by_head = {head: logits[rows, columns] for head, columns in self._columns_by_head.items()}
            tagged_messages.append(TaggedMessage(tokens, logits_by_head, self._labels_by_head))
        return tagged_messages


@cache
def load_tagger(name: str) -> Tagger:
    """Load the tagger `name` from `WEIGHTS_DIRECTORY`."""
    return Tagger(WEIGHTS_DIRECTORY / f"{name}.safetensors")
