"""Adjustment of a model's scores for the dislikes, exclusions and inclusions of a conversation."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from graphstore.snapshot import FloatArray, IntArray
from models.advisor.adapters import RankerAdapter
from models.chat.state import Constraint, DialogueState
from models.explanation.facts import CatalogueFacts
from models.matrices import build_selection_matrix
from models.parsing.types import TopicKind
from models.ranking.ranker import Ranker
from models.ranking.tail_penalty import compute_score_spread

# Only the most recent excluded subjects and disliked items lower the scores of related items.
_MAX_PENALIZED_SUBJECTS = 4
_MAX_PENALIZED_DISLIKES = 16
_RARE_GENRE_FRACTION = 0.01  # of the catalogue's items
_INCLUSION_LOGIT, _PENALTY_LOGIT = 1.5, 0.5  # if the state defers to the model; chosen on ReDial's validation split


def apply_dialogue_state(
    adapter: RankerAdapter, facts: CatalogueFacts, scores: FloatArray, state: DialogueState
) -> IntArray | None:
    """Apply the constraints of `state` to `scores`, and return each item's tier, or None if that is 0 for all.

    Both are `[item_count]`. Excluded items get -inf, items related to a dislike are penalized, and items that satisfy
    the hard inclusions rank first. The items of one tier satisfy the same constraints.
    """
    if state.skipped_items:
        scores[list(state.skipped_items)] = -np.inf
    for exclusion in state.exclude_constraints:
        scores[exclusion.item_mask] = -np.inf
    for inclusion in state.include_constraints:
        if inclusion.is_exclusive:
            scores[~inclusion.item_mask] = -np.inf
    disliked_items = state.disliked_items[-_MAX_PENALIZED_DISLIKES:]
    penalties = [_compute_dislike_similarity(adapter.ranker, facts, disliked_items)] if disliked_items else []
    subjects = [exclusion.topics[0].name for exclusion in state.exclude_constraints if _is_subject(exclusion)]
    # Few of the items about a subject contain its word, but the model may have learned the association.
    if subjects and adapter.uses_message_text:
        associations = map(adapter.compute_word_association, subjects[-_MAX_PENALIZED_SUBJECTS:])
        penalties += [_pad_items(association, facts) for association in associations]
    if penalties:
        weight = _PENALTY_LOGIT if state.defers_to_model else compute_score_spread(torch.from_numpy(scores)[None])
        scores -= (weight * torch.stack(penalties).amax(0)).numpy()
    hard_inclusions = [inclusion for inclusion in state.include_constraints if inclusion.is_hard_constraint]
    for inclusion in state.include_constraints:
        if not inclusion.is_hard_constraint:
            scores[inclusion.item_mask] += _INCLUSION_LOGIT
    if not (state.exclude_constraints or hard_inclusions):
        return None

    # An item goes to tier 1 if it lacks the facts to check an exclusion, such as any genre for `no horror`.
    tiers = np.zeros(facts.graph.items, np.int64)
    for exclusion in state.exclude_constraints:
        tiers |= np.all([facts.find_items_with_missing_facts(topic) for topic in exclusion.topics], axis=0)
    # Each violated inclusion sets one bit of the tier, so a later inclusion outweighs all earlier ones.
    for bit, inclusion in enumerate(hard_inclusions, 1):
        tiers += ~inclusion.item_mask * 2**bit
    if not tiers.any():
        return None
    _order_by_tier(scores, tiers)
    return tiers


def _is_subject(exclusion: Constraint) -> bool:
    """Return whether `exclusion` is a word or a rarely recorded genre, whose mask misses many relevant items."""
    return exclusion.topics[0].kind == TopicKind.WORD or (
        exclusion.topics[0].kind == TopicKind.GENRE and bool(exclusion.item_mask.mean() < _RARE_GENRE_FRACTION)
    )


def _order_by_tier(scores: FloatArray, tiers: IntArray) -> None:
    """Shift `scores` so that they order the items by ascending `tiers`, then by score. Both are `[item_count]`."""
    is_recommendable = np.isfinite(scores)
    if not is_recommendable.any():
        return
    finite_scores, finite_tiers = scores[is_recommendable], tiers[is_recommendable]
    first_tier, min_score, max_score = finite_tiers.min(), finite_scores.min(), finite_scores.max()
    first_tier_min = finite_scores[finite_tiers == first_tier].min()
    # Shift each later tier below the previous one, with a gap of at least 1.
    shifts = (tiers - first_tier - 1).astype(np.float32) * (max_score - min_score + 1)
    np.copyto(scores, scores - max_score + first_tier_min - 1 - shifts, where=tiers > first_tier)


def _compute_dislike_similarity(ranker: Ranker[Any], facts: CatalogueFacts, disliked_items: list[int]) -> Tensor:
    """Return `[item_count]`, from 0 to 1: each item's similarity to `disliked_items`, by EASE weights and by facts."""
    known_count, similarity = ranker.graph.items, torch.from_numpy(facts.compute_similarity(disliked_items)).sqrt()
    if known_items := [item for item in disliked_items if item < known_count]:
        weights = ranker.ease.apply_weights(build_selection_matrix(np.array(known_items), known_count)).clamp(min=0)
        similarity += _pad_items((weights / weights.amax(1, keepdim=True).clamp(min=1e-9)).amax(0), facts)
    return similarity.clamp(max=1)


def _pad_items(values: Tensor, facts: CatalogueFacts) -> Tensor:
    """Return the `values` of the model's items, followed by a 0 for each posted item."""
    return torch.nn.functional.pad(values, (0, facts.graph.items - len(values)))
