"""Leave-one-out attribution for dialogue models: the decrease in each score term when one input is removed.

The terms are the model's own score, and the blend's signals that match the removed input directly. They are computed
after the lists are selected, for all ablations of a batch at once.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from graphstore.snapshot import FloatArray, IntArray, Ragged
from models.dialogues.contexts import Contexts
from models.explanation.ablations import InputKind, build_ablated_contexts, iter_ablations
from models.interfaces.attribution import AttributedScores, Attribution, PathKind, ScoreTerm
from models.ranking.dialogue_ranker import DialogueRanker
from models.signals.dialogue_signals import DialogueSignals, clear_mentioned_items

_MIN_LIFT = 1e-4
_REFERENCE_ITEM_COUNT = 256  # evenly spaced items, whose mean stands for the model's mean over the catalogue
# By the removed input: the blend's signals that match it, each with the kind of path that can support it, if any.
_SIGNAL_PATH_KINDS: dict[InputKind, dict[str, PathKind | None]] = {
    InputKind.ITEM: {
        "EASE": PathKind.COOCCURRENCE,
        "shared facts": PathKind.SHARED_FACT,
        "shared words": PathKind.SHARED_WORD,
        "years apart": None,
    },
    InputKind.ENTITY: {"named entities": PathKind.ENTITY},
    InputKind.WORDS: {"said words": PathKind.KEYWORD, "message text": None},
    InputKind.HISTORY: {"EASE of history": PathKind.COOCCURRENCE},
}
# By the removed input: the aspect and path kinds of the model's own score.
_MODEL_ASPECTS = {
    InputKind.ITEM: ("knowledge", [PathKind.SHARED_FACT, PathKind.COOCCURRENCE]),
    InputKind.ENTITY: ("knowledge", [PathKind.ENTITY]),
    InputKind.WORDS: ("word", [PathKind.KEYWORD]),
    InputKind.HISTORY: ("history", [PathKind.SHARED_FACT, PathKind.COOCCURRENCE]),
}
_MODEL_TERM = "network"

_Terms = dict[str, tuple[float, Tensor]]  # by name, a term's weight and its values `[sample_count, item_count]`


def score_dialogues(ranker: DialogueRanker, contexts: Contexts) -> AttributedScores:
    """Return the scores `[sample_count, item_count]` of `contexts`, with a function that attributes them."""
    if ranker.members and ranker.blend:
        blended = ranker.apply_blend(ranker.compute_logits(contexts), contexts)
        weighted_values = zip(blended.weights.tolist(), blended.values, strict=True)
        scores, terms = blended.scores, dict(zip(blended.term_names, weighted_values, strict=True))
    else:
        scores = ranker.scores(contexts)
        terms = {_MODEL_TERM: (1, scores.clone())}  # callers mask `scores` in place
    return AttributedScores(contexts, scores, partial(_compute_attributions, ranker, contexts, terms))


def _compute_attributions(
    ranker: DialogueRanker, contexts: Contexts, terms: _Terms, lists: Sequence[Sequence[int]]
) -> list[list[Attribution]]:
    attributions: list[list[Attribution]] = [[] for _ in lists]
    listed_samples = [sample for sample, items in enumerate(lists) if items]
    if not (listed_samples and (ablations := [*iter_ablations(contexts, listed_samples, ranker.graph.items)])):
        return attributions
    ablated, items = build_ablated_contexts(contexts, ablations), Ragged.from_lists(lists).to_padded(0)
    samples, removed_inputs = np.array([ablation[:2] for ablation in ablations]).T
    model_weight, model_scores = terms[_MODEL_TERM]
    model_lifts = model_weight * _compute_model_lifts(ranker, model_scores.numpy(), ablated, samples, items[samples])

    for input_kind, (aspect, model_path_kinds) in _MODEL_ASPECTS.items():
        if not len(rows := (removed_inputs == input_kind).nonzero()[0]):
            continue
        path_kinds = {name: kind for name, kind in _SIGNAL_PATH_KINDS[input_kind].items() if name in terms}
        ablated_signals = _compute_ablated_signals(ranker, ablated, input_kind, rows) if path_kinds else {}
        columns = [model_lifts[rows]]
        for name in path_kinds:
            weight, signal = terms[name]
            lifts = _select_centred_values(signal, items)[samples[rows]]
            if name in ablated_signals:
                lifts -= _select_centred_values(ablated_signals[name], items[samples[rows]])
            columns.append(weight * lifts)
        lifts = np.stack(columns, 2)  # [len(rows), k, 1 + len(path_kinds)]
        # A term's lift counts only if the input raises the sum of the terms, which another term may prevent.
        lifts *= (lifts.sum(2, keepdims=True) > 0) & (lifts > _MIN_LIFT)
        cited = [(0, ScoreTerm(aspect if ranker.members else ranker.plan.model, kind)) for kind in model_path_kinds]
        cited += [(column, ScoreTerm(name, kind)) for column, (name, kind) in enumerate(path_kinds.items(), 1) if kind]
        cited_columns, cited_terms = zip(*cited, strict=True)
        for row, row_lifts in zip(rows.tolist(), lifts.take(cited_columns, 2), strict=True):
            sample, _, sources, weights = ablations[row]
            fields = row_lifts[: len(lists[sample])], sources, weights, input_kind == InputKind.HISTORY
            attributions[sample].append(Attribution(cited_terms, *fields))
    return attributions


def _compute_model_lifts(
    ranker: DialogueRanker, complete_scores: FloatArray, ablated: Contexts, samples: IntArray, items: IntArray
) -> FloatArray:
    """Return how much each ablation lowers the model's scores of its `items`, `[ablation_count, k]`, beyond the mean.

    `samples` has the row of `complete_scores`, `[sample_count, item_count]`, of each ablation.
    """
    reference_items = np.arange(0, ranker.graph.items, ranker.graph.items // _REFERENCE_ITEM_COUNT + 1)
    columns = np.union1d(items, reference_items)
    scores = (
        ranker.compute_logits(ablated, columns).numpy()
        if ranker.members
        else ranker.scores(ablated).numpy()[:, columns]
    )
    drops = complete_scores[:, columns][samples] - scores
    means = drops[:, columns.searchsorted(reference_items)].mean(1, keepdims=True)
    return np.asarray(np.take_along_axis(drops, columns.searchsorted(items), 1) - means)


def _compute_ablated_signals(
    ranker: DialogueRanker, ablated: Contexts, input_kind: InputKind, rows: IntArray
) -> dict[str, Tensor]:
    """Return the signals of `input_kind` for the ablations `rows`. Those of the words and the history are all 0."""
    if input_kind not in (InputKind.ITEM, InputKind.ENTITY):
        return {}
    signals, items = ranker.blend and ranker.blend.signals, ablated.items.take_rows(rows)
    assert isinstance(signals, DialogueSignals)
    if input_kind == InputKind.ITEM:
        values_by_name = signals.compute_item_signals(items, ranker.ease)
    else:
        values_by_name = signals.get_matcher(ranker.device).match_entities(ablated.entities.take_rows(rows))
    clear_mentioned_items(values_by_name.values(), items, ranker.device)
    return values_by_name


def _select_centred_values(values: Tensor, items: IntArray) -> FloatArray:
    """Return the columns `items`, `[row_count, k]`, of `values`, `[row_count, item_count]`, less each row's mean."""
    return (values.gather(1, torch.from_numpy(items)) - values.mean(1, keepdim=True)).numpy()
