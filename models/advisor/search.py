"""Ranking by a conversation's description and example items, with the model's ranking as the prior."""

import numpy as np

from graphstore.snapshot import BoolArray, FloatArray, IntArray
from graphstore.text.english import CATEGORY_NOUNS, is_conversation_word
from graphstore.text.tokens import is_content_word, tokenize_text
from models.chat.state import DialogueState
from models.interfaces.attribution import Attribution, PathKind, ScoreTerm
from models.search.relevance import RelevanceIndex

# The prior is `-log(rank + _RANK_OFFSET)`, because each kind of model has its own scale of scores.
_PRIOR_WEIGHT, _RANK_OFFSET = 0.04, 10
# If the state defers to the model, its logits are the prior, and a longer description is stronger evidence.
_LOGIT_PER_WORD, _WORD_COUNT_RANGE, _ANCHOR_LOGIT = 4, (2, 6), 5
# An item matches a description if it reaches both this relevance and this fraction of the best one.
_MIN_RELEVANCE, _MIN_RELATIVE_RELEVANCE = 0.28, 0.55


def list_description_words(state: DialogueState) -> list[str]:
    """Return the description's content words, or none if it only restates a constraint, as `a good cry` does."""
    if not state.description:
        return []
    topic_names = (topic.name for inclusion in state.include_constraints for topic in inclusion.topics)
    covered_words = {word for name in topic_names for word in tokenize_text(name)}
    words = dict.fromkeys(filter(is_content_word, tokenize_text(state.description)))
    other_words = [word for word in words if word not in covered_words and word not in CATEGORY_NOUNS]
    return [] if covered_words & words.keys() and all(map(is_conversation_word, other_words)) else other_words


def apply_search(index: RelevanceIndex, scores: FloatArray, state: DialogueState) -> BoolArray | None:
    """Add to the model's `scores`, `[item_count]`, the relevance to the description and the anchor items of `state`.

    Return whether each item matches the description, or None if there is none.
    """
    content_words = list_description_words(state)
    if not (content_words or state.anchor_items):
        return None
    prior, is_match = scores, None
    if state.defers_to_model:
        description_weight = _LOGIT_PER_WORD * float(np.clip(len(content_words), *_WORD_COUNT_RANGE))
        anchor_weight = _ANCHOR_LOGIT
    else:
        ranks = _compute_ranks(prior)
        prior, description_weight, anchor_weight = -_PRIOR_WEIGHT * np.log(ranks + _RANK_OFFSET, dtype=np.float32), 1, 1
    combined_scores = prior + (anchor_weight * index.score_examples(state.anchor_items) if state.anchor_items else 0)
    if content_words:
        relevance = index.score_description(state.description, content_words)
        is_match = relevance >= max(_MIN_RELEVANCE, _MIN_RELATIVE_RELEVANCE * relevance.max())
        combined_scores += description_weight * relevance
    np.copyto(scores, combined_scores, where=np.isfinite(scores))
    return is_match


def _compute_ranks(scores: FloatArray) -> IntArray:
    """Return the number of `scores` above each one."""
    order = scores.argsort()
    sorted_scores, ranks = scores[order], np.empty_like(order)
    ranks[order] = len(scores) - sorted_scores.searchsorted(sorted_scores, "right")  # much faster for sorted keys
    return ranks


def cite_anchor_items(attributions: list[Attribution], state: DialogueState, item_count: int) -> list[Attribution]:
    """Return the `attributions` of a list of `item_count` items, preceded by one to any anchor items' facts."""
    if not state.anchor_items:
        return attributions
    lifts = np.hstack([np.zeros((item_count, 1), np.float32), *(entry.lifts for entry in attributions)])
    max_lifts = lifts.max(1, keepdims=True)
    terms = [ScoreTerm("content", PathKind.SHARED_FACT)]
    return [Attribution(terms, np.where(max_lifts > 0, max_lifts, 1), tuple(state.anchor_items)), *attributions]
