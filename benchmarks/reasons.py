"""Measure the kinds, faults and faithfulness of a run's reasons: `python -m benchmarks.reasons RUN`.

The requests are a seeded sample of known users and, for a dialogue model, of test dialogues up to a recommendation.
Each gets ten cards at tail 0. A card's first reason is faithful if removing its path lowers the item more than removing
a random one of the graph's paths between that item and the same input. There are two removals:

- source: the item at the end of the path leaves the profile, the mentions and the history.
- fact edge: the edge from the recommended item to the fact leaves the graph, and the trained weights are kept. Only
  AWING reads each edge when it scores; HyCoRec also has the fact in its hyperedges.

A score's drop is in standard deviations of the request's scores. Intervals are 95%, by a bootstrap over requests.
"""

import argparse
import json
import re
import time
from collections import Counter
from dataclasses import replace
from itertools import batched, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import stats

from benchmarks.reason_faults import FAULTS, classify_reason, find_faults
from graphstore.snapshot import Snapshot
from graphstore.snapshot.types import TEST, USER, Relations
from graphstore.text.tokens import ITEM_SLOT
from models.advisor.adapters import ScoringRequest, make_adapter
from models.advisor.catalogue_view import CatalogueView
from models.advisor.list_builder import ListRequest, build_lists
from models.advisor.list_options import convert_list_options
from models.advisor.scoring import score_model_request
from models.chat.state import DialogueState
from models.dialogues.contexts import Histories
from models.dialogues.corpus import Corpus
from models.dialogues.live_corpus import Message
from models.explanation.types import Recommendation
from models.interactions.splits import Profiles
from models.ranking.awing_ranker import AWINGRanker
from models.ranking.dialogue_ranker import DialogueRanker
from models.runs.run import Run, load_run_snapshot

_EDGES_PER_GRAPH = 100  # removed together, each from another item, because a graph takes about a second to index
_MAX_EDGE_COUNT = 400
_MIN_FACT_ITEMS = 2  # AWING has no embedding for an entity of fewer items, so its weights would no longer fit


class Card(NamedTuple):
    """A recommendation, with the model's input for its request."""

    request_index: int
    contexts: Any  # a batch of one sample
    item: int
    recommendation: Recommendation

    @property
    def kind(self):
        """Return the kind of the first reason."""
        return classify_reason(self.recommendation.reasons[0], self.recommendation.paths[0])


def sample_user_requests(adapter, count, rng):
    """Return the request of each of `count` known users, with the ids of the items in their stored dialogues."""
    graph, dialogues = adapter.ranker.graph, adapter.ranker.dialogues
    mention_users = dialogues.user[dialogues.dialogue_by_message[dialogues.mentions.row_indices]]
    item_ids_by_user = {user_id: set() for user_id in adapter.index_by_user_id}
    for user, item in zip(mention_users.tolist(), dialogues.mentions.values.tolist(), strict=True):
        if user >= 0:
            item_ids_by_user.setdefault(dialogues.user_ids[user], set()).add(graph.item_ids[item])
    return [
        (ScoringRequest(DialogueState(), adapter.index_by_user_id[user_id], []), item_ids_by_user[user_id])
        for user_id in rng.permutation(list(adapter.index_by_user_id))[:count]
    ]


def sample_dialogue_requests(snapshot, count, rng):
    """Return `count` requests of an unknown user, each the linked messages before a test recommendation."""
    graph, dialogues = snapshot.graph, snapshot.dialogues
    corpus = Corpus(graph, dialogues)

    def build_message(index):
        text = " ".join(graph.vocabulary[word] for word in dialogues.words[index])
        items = [node for node in dialogues.mentions[index].tolist() if node < graph.items]
        spans = [match.span() for match in re.finditer(ITEM_SLOT, text)][: len(items)]
        mentions = [(item, *span) for item, span in zip_longest(items, spans, fillvalue=(0, 0))]
        return Message(text, int(dialogues.role[index]), mentions)

    requests = []
    for target in rng.permutation(corpus.select_samples(TEST))[:count]:
        messages = [*map(build_message, range(dialogues.starts[corpus.dialogue_by_message[target]], target))]
        liked_items = [item for message in messages if message.role == USER for item, _, _ in message.items]
        requests.append((ScoringRequest(DialogueState(messages, liked_items), -1, []), set()))
    return requests


def list_input_items(contexts):
    """Return the distinct items that the model reads of the one sample in `contexts`."""
    if isinstance(contexts, Profiles):
        return contexts.items[0].tolist()
    history = contexts.histories.items[contexts.histories.of_sample[0]]
    return np.union1d(contexts.items.what[0], history).tolist()


def remove_sources(contexts, sources):
    """Return one copy of the sample in `contexts` for each of `sources`, without that item. -1 removes nothing."""
    sources, samples = np.array(sources), np.zeros(len(sources), np.int64)
    if isinstance(contexts, Profiles):
        items = contexts.items.take_rows(samples)
        is_kept = items.values != sources[items.row_indices]
        columns = (np.tile(column, len(sources))[is_kept] for column in (contexts.timestamps, contexts.weights))
        return Profiles(contexts.users[samples], items.filter_values(is_kept), *columns)
    batch = contexts.take_rows(samples)
    mentions = batch.items.filter_values(batch.items.what.values != sources[batch.items.what.row_indices])
    shared, rows = batch.histories, np.arange(len(sources))
    copies = Histories.from_hyperedges(rows, shared.dialogues.take_rows(samples), shared.hyperedges, shared.suggested)
    is_kept = copies.hyperedges.values != sources[copies.dialogues.row_indices[copies.hyperedges.row_indices]]
    histories = replace(
        copies, hyperedges=copies.hyperedges.filter_values(is_kept), suggested=copies.suggested[is_kept]
    )
    return replace(batch, items=mentions, histories=histories)


def compute_drop(card, complete_scores, ablated_scores):
    """Return the drop in the standardized score of the card's item, and the number of ranks that it loses."""
    is_candidate = np.ones(len(complete_scores), bool)
    is_candidate[list_input_items(card.contexts)] = False
    is_candidate[card.item] = True
    before, after = (scores[card.item] - scores[is_candidate] for scores in (complete_scores, ablated_scores))
    return (before.mean() - after.mean()) / before.std(), (after < 0).sum() - (before < 0).sum()


def list_shared_nodes(content, item, source):
    """Return the nodes of the facts that `item` shares with `source`, and that of `source` if a fact links the two."""
    source_facts, source_node = content.facts.get_item_facts(source), content.graph.item_entity[source]
    return sorted(
        {fact[1] for fact in content.facts.get_item_facts(item) if fact in source_facts or fact[1] == source_node}
    )


def draw_random_source(content, card, rng):
    """Return the end of a random path from the card's item to its input: a shared fact, or a shared basket."""
    sources = list_input_items(card.contexts)
    shared_counts = sum(kind.count_shared(card.item, content.graph.items) for kind in content.adapter.baskets)
    path_ends = [
        source
        for source in sources
        for _ in range(len(list_shared_nodes(content, card.item, source)) + (shared_counts[source] > 0))
    ]
    return rng.choice(path_ends or sources)


def measure_source_removal(content, cards, rng):
    """Return `(card, reason's drop, random path's drop)` for the `cards` of one request whose path ends at an item."""
    paths = [card.recommendation.paths[0] for card in cards]
    cases = [
        (card, content.catalogue.get_item_row(path.nodes[-1].item_id), draw_random_source(content, card, rng))
        for card, path in zip(cards, paths, strict=True)
        if path.edges and path.nodes[-1].item_id
    ]
    sources = [-1, *{source for _, *pair in cases for source in pair}]
    scores = content.adapter.ranker.scores(remove_sources(cards[0].contexts, sources)).numpy()
    return [
        (card, *(compute_drop(card, scores[0], scores[sources.index(source)]) for source in pair))
        for card, *pair in cases
    ]


def replace_graph(ranker, graph):
    """Return a ranker with the weights of `ranker`, on `graph`."""
    result = type(ranker)(Snapshot("", "", graph, ranker.dialogues, ranker.interactions), ranker.plan)
    result.final_splits = ranker.final_splits
    result.restore_weights(ranker.state_dict())
    return result


def remove_fact_edges(ranker, edges):
    """Return `ranker` with the same weights, on a graph that has no fact between each `(item, node)` of `edges`."""
    graph, facts = ranker.graph, ranker.graph.facts
    heads, tails = graph.item_entity[[item for item, _ in edges]], np.array([node for _, node in edges])
    removed_keys = np.r_[heads * graph.nodes + tails, tails * graph.nodes + heads]
    is_kept = ~np.isin(facts.head * graph.nodes + facts.tail, removed_keys)
    columns = (column[is_kept] for column in (facts.head, facts.relation, facts.tail, facts.sampled))
    return replace_graph(ranker, replace(graph, facts=Relations(facts.predicates, *columns)))


def measure_edge_removal(content, cards, rng):
    """Return `(card, reason's drop, random path's drop)` for one card per item, of those with a fact as the reason."""
    ranker, graph, cases = content.adapter.ranker, content.graph, []
    remaining_counts = content.facts.node_item_counts.copy()
    remaining_counts[graph.item_entity] = graph.items  # an item keeps its embedding
    fact_cards = {card.item: card for card in cards if card.kind == "shared fact"}
    for card in list(fact_cards.values())[:_MAX_EDGE_COUNT]:
        sources, cited_node = list_input_items(card.contexts), card.recommendation.paths[0].nodes[1]
        nodes = sorted({node for source in sources for node in list_shared_nodes(content, card.item, source)})
        named_nodes = [node for node in nodes if content.catalogue.get_node(node) == cited_node]
        if named_nodes and remaining_counts[pair := [named_nodes[0], rng.choice(nodes)]].min() > _MIN_FACT_ITEMS:
            remaining_counts[pair] -= 1
            cases.append((card, *pair))
    results = []
    for batch in batched(cases, _EDGES_PER_GRAPH, strict=False):
        rankers = [remove_fact_edges(ranker, [(case[0].item, case[column]) for case in batch]) for column in (1, 2)]
        for card, _, _ in batch:
            complete, *ablated = (model.scores(card.contexts)[0].numpy() for model in (ranker, *rankers))
            results.append((card, *(compute_drop(card, complete, scores) for scores in ablated)))
    return results


def summarize_drops(results):
    """Return the mean drops of the reasons and of the random paths, and the interval of their difference."""
    _, requests = np.unique([card.request_index for card, _, _ in results], return_inverse=True)
    summary = {"cards": len(results)}
    if requests.max(initial=0) == 0:
        return summary
    drops = np.array([pair for _, *pair in results])  # [card_count, (reason, random), (score, rank)]
    for name, (reason_drops, random_drops) in zip(("score drop", "ranks lost"), drops.T, strict=True):
        interval = stats.bootstrap(
            (np.bincount(requests, reason_drops - random_drops), np.bincount(requests)),
            lambda differences, counts, axis: differences.sum(axis) / counts.sum(axis),
            paired=True,
            method="percentile",
            rng=0,
        ).confidence_interval
        summary[name] = (
            f"{reason_drops.mean():.3f} against {random_drops.mean():.3f} for a random path; "
            f"the difference is {interval.low:.3f} to {interval.high:.3f}"
        )
    return summary


@torch.no_grad()
def measure_requests(view, requests, rng):
    """Return the figures of `requests`, each a `ScoringRequest` and the item ids of its user's stored dialogues."""
    content, settings = view.content, convert_list_options(view, 10, (), {})
    cards, source_results, fault_counts, durations = [], [], Counter(), []
    for index, (request, dialogue_item_ids) in enumerate(requests):
        start_time = time.process_time()
        (result,) = build_lists(content, [ListRequest(request, settings, 0)])
        durations.append(time.process_time() - start_time)
        contexts = score_model_request(content, request).contexts
        items = zip(result.item_rows, result.ranking, strict=True)
        cards += (request_cards := [Card(index, contexts, *item) for item in items])
        fault_counts.update(fault for item in result.ranking for fault in find_faults(item, dialogue_item_ids))
        source_results += measure_source_removal(content, request_cards, rng) if request_cards else []
    kind_counts = Counter(card.kind for card in cards)
    report = {
        "cards": len(cards),
        "median CPU milliseconds per list": round(1000 * np.median(durations), 1),
        "share of first reasons": {kind: round(count / len(cards), 3) for kind, count in kind_counts.most_common()},
        "cards with each fault": {fault: fault_counts[fault] for fault in FAULTS},
        "source removed": summarize_drops(source_results),
    }
    for kind in ("shared fact", "co-occurrence"):
        report[f"source of a {kind} removed"] = summarize_drops([row for row in source_results if row[0].kind == kind])
    if isinstance(content.adapter.ranker, AWINGRanker):
        report["fact edge removed"] = summarize_drops(measure_edge_removal(content, cards, rng))
    return report


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", type=Path)
    parser.add_argument("--requests", type=int, default=200, help="the size of each sample")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    run, rng = Run.load(arguments.run, torch.device("cpu")), np.random.default_rng(arguments.seed)
    adapter = make_adapter(run.ranker, run.text_encoder)
    samples = {"users": sample_user_requests(adapter, arguments.requests, rng)}
    if isinstance(run.ranker, DialogueRanker):
        samples["dialogues"] = sample_dialogue_requests(load_run_snapshot(arguments.run), arguments.requests, rng)
    view = CatalogueView.from_adapter(adapter, run.text_encoder)
    print(
        json.dumps({name: measure_requests(view, sample, rng) for name, sample in samples.items() if sample}, indent=2)
    )


if __name__ == "__main__":
    main()
