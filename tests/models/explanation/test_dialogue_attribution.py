"""Dialogue attribution against scoring the whole catalogue without each input."""

from dataclasses import replace

import numpy as np
import torch

from graphstore.snapshot import Ragged
from graphstore.snapshot.types import TEST, USER
from models.dialogues.contexts import Histories, Mentions
from models.explanation.dialogue_attribution import score_dialogues
from models.interfaces.attribution import PathKind
from models.runs.run import Run

SIGNALS_BY_FIELD = {
    "items": ["EASE", "shared facts", "shared words", "years apart"],
    "entities": ["named entities"],
    "words": ["said words"],
    "histories": ["EASE of history"],
}


def remove_input(context, attribution):
    """Return the name of the input that `attribution` cites, and the one sample of `context` without it."""
    if attribution.is_from_history:
        no_rows = Ragged.from_lists([])
        histories = Histories(np.array([0]), Ragged.from_lists([[]]), no_rows, no_rows.values)
        return "histories", replace(context, histories=histories)
    if attribution.terms[0].path_kind == PathKind.KEYWORD:
        return "words", replace(
            context, words=context.words.truncate_rows(0), keywords=context.keywords.truncate_rows(0)
        )
    field = "items" if attribution.has_source_items else "entities"
    mentions = getattr(context, field)
    return field, replace(context, **{field: mentions.filter_values(mentions.what.values != attribution.sources[0])})


def compute_terms(ranker, context):
    blended = ranker.apply_blend(ranker.compute_logits(context), context)
    return {name: blended.sum_terms([name])[0].numpy() for name in blended.term_names}


@torch.no_grad()
def test_lifts_equal_those_of_dense_leave_one_out_scores(trained_run, corpus):
    ranker, samples = Run.load(trained_run, torch.device("cpu")).ranker, corpus.select_samples(TEST)
    contexts, zeros, ones = corpus.build_contexts(samples[[0, 1, 7, 30]]), np.zeros(2, np.int64), np.ones(2, np.int64)
    nodes = [
        int(ranker.graph.facts.tail[ranker.graph.facts.head == ranker.graph.item_entity[item]][0]) for item in (3, 9)
    ]
    contexts = replace(
        contexts, entities=Mentions(Ragged.from_lists([[], [], [], nodes]), zeros, USER * ones, ones, ones)
    )
    scored = score_dialogues(ranker, contexts)
    torch.testing.assert_close(scored.scores, ranker.scores(contexts))
    lists = [np.setdiff1d(np.arange(3, 60, row + 3), contexts.items.what[row]).tolist() for row in range(4)]
    lists[1] = []
    all_attributions, cited_fields = scored.compute_attributions(lists), set()
    assert all_attributions[1] == []
    for row, (items, attributions) in enumerate(zip(lists, all_attributions, strict=True)):
        context = contexts.take_rows(np.array([row]))
        complete_terms = compute_terms(ranker, context)
        for attribution in attributions:
            field, ablated = remove_input(context, attribution)
            drops = {name: complete_terms[name] - term for name, term in compute_terms(ranker, ablated).items()}
            lifts = {name: drop[items] - drop.mean() for name, drop in drops.items()}
            total = sum(lifts[name] for name in ("network", *SIGNALS_BY_FIELD[field]))
            expected = np.column_stack([lifts.get(term.aspect, lifts["network"]) for term in attribution.terms])
            expected = expected.clip(min=0) * (total[:, None] > 0)
            np.testing.assert_allclose(attribution.lifts, expected, atol=1e-3)
            cited_fields |= {field} if expected.any() else set()
    assert cited_fields == set(SIGNALS_BY_FIELD)
