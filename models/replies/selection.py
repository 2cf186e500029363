"""Select one reply from a prompt's sampled candidates, or their crossovers, by minimum Bayes risk.

    utility = (F1 + reply_bleu_weight · BLEU-2) · length^reply_length_exponent + reply_length_bonus · length

F1 and BLEU-2 are means against the prompt's other candidates. Length is rewarded because overlap alone favours short,
uninformative replies. A crossover is the first sentence of one candidate, followed by the later sentences of another.
"""

from collections.abc import Set
from itertools import chain, islice, pairwise, product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from graphstore.snapshot import Ragged
from models.hycorec.config import HyCoRecConfig
from models.metrics.text import compute_pairwise_overlaps
from models.replies.prompts import END_TOKEN, MAX_REPLY_WORDS

_SENTENCE_TERMINATORS = frozenset(".?!。？！")


class Hypothesis(NamedTuple):
    """A reply that can be selected."""

    words: tuple[int, ...]
    sources: tuple[int, int]  # the indices of the candidates that its first and its last word come from


def find_terminators(vocabulary: list[str]) -> set[int]:
    """Return the indices of the words that end a sentence."""
    return {index for index, word in enumerate(vocabulary) if word in _SENTENCE_TERMINATORS}


def build_crossovers(candidates: list[Hypothesis], terminators: Set[int], part_count: int) -> list[Hypothesis]:
    """Join each of the first `part_count` distinct first sentences of `candidates` with as many distinct remainders.

    A pair is skipped if both parts come from one candidate, if they share a bigram, or if the result is too long.
    """
    source_by_head: dict[tuple[int, ...], int] = {}
    source_by_tail: dict[tuple[int, ...], int] = {}
    for words, (source, _) in candidates:
        end = next((index + 1 for index, word in enumerate(words) if word in terminators), 0)
        if end > 1 and len(words) < MAX_REPLY_WORDS:
            source_by_head.setdefault(words[:end], source)
            if end < len(words) and words[end] not in terminators:
                source_by_tail.setdefault(words[end:], source)
    return [
        Hypothesis(head + tail, (source_by_head[head], source_by_tail[tail]))
        for head, tail in product(islice(source_by_head, part_count), islice(source_by_tail, part_count))
        if source_by_head[head] != source_by_tail[tail]
        and len(head + tail) < MAX_REPLY_WORDS
        and set(pairwise(head)).isdisjoint(pairwise(tail))
    ]


def _score_hypotheses(
    groups: list[list[Hypothesis]], candidate_count: int, tokens_by_word: Ragged, config: HyCoRecConfig
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the overlap and the utility of each hypothesis, both `[group_count, max_group_size]`.

    The references of a hypothesis are the first `candidate_count` of its group, except its own sources.
    """
    group_size = max(map(len, groups))
    # Padding repeats the first hypothesis, which `argmax` prefers to its copies.
    hypotheses = [*chain.from_iterable(group + group[:1] * (group_size - len(group)) for group in groups)]
    tokens = Ragged.from_lists([hypothesis.words for hypothesis in hypotheses]).expand_values(tokens_by_word)
    bleu, f1 = compute_pairwise_overlaps(tokens, group_size, candidate_count)
    sources = np.array([hypothesis.sources for hypothesis in hypotheses]).reshape(-1, group_size, 2, 1)
    is_reference = (sources != np.arange(candidate_count)).all(2)
    overlaps = ((config.reply_bleu_weight * bleu + f1) * is_reference).sum(2) / is_reference.sum(2).clip(min=1)
    lengths = tokens.lengths.reshape(overlaps.shape)
    utilities = overlaps * lengths**config.reply_length_exponent + config.reply_length_bonus * lengths
    is_truncated = np.reshape([len(words) == MAX_REPLY_WORDS for words, _ in hypotheses], overlaps.shape)
    utilities[is_truncated & ~is_truncated.all(1, keepdims=True)] = -np.inf
    return overlaps, utilities


def select_minimum_risk_replies(
    candidates: Tensor, tokens_by_word: Ragged, terminators: Set[int], config: HyCoRecConfig
) -> Ragged:
    """Return, for each prompt, the candidate or crossover with the highest utility.

    `candidates` is the output of `sample_replies`. A truncated candidate is selected only if all are truncated.
    """
    candidate_count = candidates.shape[1]
    groups = [
        [
            Hypothesis(tuple(word for word in words if word != END_TOKEN), (index, index))
            for index, words in enumerate(prompt_candidates)
        ]
        for prompt_candidates in candidates.tolist()
    ]
    overlaps, _ = _score_hypotheses(groups, candidate_count, tokens_by_word, config)
    for group, order in zip(groups, (-overlaps).argsort(1, kind="stable"), strict=True):
        group.extend(build_crossovers([group[index] for index in order], terminators, config.reply_crossover_parts))
    _, utilities = _score_hypotheses(groups, candidate_count, tokens_by_word, config)
    return Ragged.from_lists([group[index].words for group, index in zip(groups, utilities.argmax(1), strict=True)])
