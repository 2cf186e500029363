"""Measure similar items and item vectors: `python -m benchmarks.similar_items SNAPSHOT_DIRECTORY...`.

Each figure is the NDCG@10 of the lists of up to 200 query items. The criteria are:

- `series` and `creator`: the items that facts link as sequels, or by a director, author or band. Those facts are
  removed from the graph first.
- `titles`: the items whose titles differ only by a sequel number or a subtitle. This one favours words and sentences.
- `co-occurrence`: the most significant partners in a held-out half of the users or dialogues.

The query items come from one of two fixed halves of the catalogue. Settings are chosen on `--half development`, which
also reports each weight halved and doubled.
"""

import argparse
import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from scipy.special import xlogy

from graphstore.snapshot import Graph, Ragged, Snapshot, archive
from graphstore.snapshot.types import Relations, make_empty_vectors
from graphstore.text.title_parser import parse_title
from models.awing.model import AWING
from models.explanation.baskets import Baskets
from models.features.item_content import ItemContent, centre_vectors
from models.features.knowledge_graph import remove_knowledge
from models.matrices import Matrix, build_selection_matrix
from models.metadata.results import read_plan
from models.runs.run import Run
from models.similarity.item_similarity import TERMS, ItemSimilarity
from models.similarity.vectors import factorize_similarity
from models.text.encoder import TextEncoder
from models.text.encoder_files import find_encoder, get_default_reference
from models.text.passages import MAX_ITEM_TOKENS, format_item
from models.text.vector_cache import encode_with_cache

HALVES = "development", "test"
K = 10
MAX_QUERIES = 200  # per half and criterion
MIN_QUERIES = 10
MIN_SHARED_BASKETS = 3
SEQUEL_SUFFIX = re.compile(r"(,? Part\b| ([2-9]|II+|IV|VI*)\b|: ).*")
PREDICATES_BY_CRITERION = {
    "series": re.compile(r"(sequel|prequel|precededBy|previousWork|subsequentWork|series)$"),
    "creator": re.compile(r"(director|directed_by|author|[bB]andMember|associatedBand|associatedMusicalArtist)$"),
}


class Task(NamedTuple):
    """The inputs of a similarity, and the items that it should find for each query item."""

    graph: Graph
    baskets: list[Baskets]
    queries: np.ndarray  # [query_count]
    is_relevant: np.ndarray  # [query_count, item_count]


def select_baskets(snapshot):
    """Return the users' items, or the dialogues' if the dataset has no interactions of its own."""
    if not snapshot.has_stored_pairs:
        return Baskets(snapshot.dialogues.hyperedge, "dialogue")
    pairs = snapshot.interactions
    return Baskets(Ragged.from_pairs(pairs.user, pairs.item, len(pairs.user_ids)), "user")


def select_queries(has_target, half):
    """Return up to `MAX_QUERIES` items of the mask `has_target`, from one fixed half (0 or 1) of the catalogue."""
    items = np.random.default_rng(0).permutation(len(has_target))[half::2]
    return items[has_target[items]][:MAX_QUERIES]


def make_group_task(graph, baskets, groups, half):
    """Return the task of finding the items that share a column of `groups`, `[item_count, group_count]`."""
    related = Matrix(groups @ groups.T)
    queries = select_queries(np.diff(related.indptr) > 1, half)
    is_relevant = related[queries].toarray() > 0
    is_relevant[np.arange(len(queries)), queries] = False
    return Task(graph, [baskets], queries, is_relevant)


def keep_facts(graph, is_kept):
    """Return `graph` with only the facts whose predicate satisfies `is_kept`."""
    facts = graph.facts
    mask = np.array([bool(is_kept(predicate)) for predicate in facts.predicates] * 2, bool)[facts.relation]
    columns = facts.head, facts.relation, facts.tail, facts.sampled
    return replace(graph, facts=Relations(facts.predicates, *(column[mask] for column in columns)))


def hold_out_facts(graph, baskets, pattern, half):
    """Return the task of finding the items that the predicates matching `pattern` link, without those predicates."""
    facts = keep_facts(graph, pattern.search).facts
    neighbours = Ragged.from_pairs(facts.head, facts.tail, graph.nodes).take_rows(graph.item_entity)
    groups = neighbours.matrix(graph.nodes) + build_selection_matrix(graph.item_entity, graph.nodes)
    return make_group_task(keep_facts(graph, lambda predicate: not pattern.search(predicate)), baskets, groups, half)


def group_by_title(graph, baskets, half):
    """Return the task of finding the items whose titles differ only from a sequel number or a colon onwards."""
    names = [parse_title(title).name for title in graph.titles]
    stems, groups = np.unique([SEQUEL_SUFFIX.sub("", name) for name in names], return_inverse=True)
    has_sequel = np.bincount(groups, stems[groups] != names) > 0
    return make_group_task(graph, baskets, build_selection_matrix(groups, len(stems))[:, has_sequel], half)


def hold_out_baskets(graph, baskets, half):
    """Return the task of finding, from half of `baskets`, the `K` most significant partners in the other half.

    Significance is Dunning's log-likelihood ratio, which none of the compared similarities uses.
    """
    order = np.random.default_rng(0).permutation(len(baskets.items))
    held_out = baskets.items.take_rows(order[1::2]).deduplicate_values().matrix(graph.items)
    counts, total = held_out.sum(0).astype(np.float64), held_out.shape[0]
    queries = select_queries(counts >= MIN_SHARED_BASKETS, half)
    shared, query_counts = (held_out[:, queries].T @ held_out).toarray(), counts[queries, None]
    cells = shared, query_counts - shared, counts - shared, total - query_counts - counts + shared
    margins = query_counts, total - query_counts, counts, total - counts
    ratios = sum(xlogy(cell, cell) for cell in cells) - sum(xlogy(margin, margin) for margin in margins)
    ratios[(shared < MIN_SHARED_BASKETS) | (shared * total <= query_counts * counts)] = -np.inf
    ratios[np.arange(len(queries)), queries] = -np.inf
    is_relevant = np.isfinite(ratios) & (ratios >= np.sort(ratios)[:, -K, None])
    inputs, has_target = Baskets(baskets.items.take_rows(order[::2]), baskets.unit_name), is_relevant.any(1)
    return Task(graph, [inputs], queries[has_target], is_relevant[has_target])


def build_tasks(graph, baskets, half, trusts_facts):
    """Return the task of each criterion that has at least `MIN_QUERIES` queries."""
    patterns = PREDICATES_BY_CRITERION if trusts_facts else {}
    tasks = {name: hold_out_facts(graph, baskets, pattern, half) for name, pattern in patterns.items()}
    tasks["titles"] = group_by_title(graph, baskets, half)
    tasks["co-occurrence"] = hold_out_baskets(graph, baskets, half)
    return {name: task for name, task in tasks.items() if len(task.queries) >= MIN_QUERIES}


def compute_ndcg(task, scores):
    """Return the mean NDCG@`K` of `scores`, `[query_count, item_count]`. Only positive scores enter a list."""
    scores = torch.tensor(np.asarray(scores))
    scores[np.arange(len(task.queries)), task.queries] = 0
    top = scores.topk(K)
    is_hit = np.take_along_axis(task.is_relevant, top.indices.numpy(), 1) & (top.values.numpy() > 0)
    discounts = 1 / np.log2(np.arange(2, K + 2))
    return float(np.mean(is_hit @ discounts / discounts.cumsum()[task.is_relevant.sum(1).clip(max=K) - 1]))


def iter_method_scores(task, learned_vectors):
    """Yield each method's name and its scores `[query_count, item_count]`."""
    graph, queries = task.graph, task.queries
    incidence = task.baskets[0].items.deduplicate_values().matrix(graph.items)
    counts = incidence.sum(0).clip(min=1)
    yield "cosine", (incidence[:, queries].T @ incidence).toarray() / np.sqrt(counts[queries, None] * counts)
    yield "content cosine", ItemContent(graph).compute_similarities(queries, np.arange(graph.items))
    similarities = {
        "similar items": ItemSimilarity(graph, task.baskets),
        "no baskets": ItemSimilarity(graph, []),
        "no facts or encoder": ItemSimilarity(
            replace(remove_knowledge(graph), item_vectors=make_empty_vectors()), task.baskets
        ),
    }
    for name, similarity in similarities.items():
        yield name, [similarity.compute_scores(item) for item in queries]
    vectors = factorize_similarity(similarities["similar items"])
    yield "vectors", vectors[queries] @ vectors.T
    if learned_vectors is not None:
        yield "network", learned_vectors[queries] @ learned_vectors.T


def iter_reweighted_scores(task):
    """Yield a name and the scores `[query_count, item_count]` with each weight of `TERMS` halved, and doubled."""
    terms = {
        name: TERMS[name].weight * np.array([*map(measure.compare_item, task.queries)]) ** TERMS[name].exponent
        for name, measure in ItemSimilarity(task.graph, task.baskets).measures.items()
    }
    for name, term in terms.items():
        for factor in (0.5, 2):
            yield f"{name} x{factor}", sum(terms.values()) + (factor - 1) * term


def add_sentence_vectors(snapshot):
    """Return the graph of `snapshot` with the default encoder's vectors of its items, but not of their reviews."""
    graph = snapshot.graph
    texts = archive.read_item_texts(snapshot.directory, graph.items)
    passages = list(map(format_item, graph.item_ids, graph.titles, texts.genres, texts.descriptions, strict=True))
    encoder = TextEncoder(find_encoder(get_default_reference(graph.language)))
    return replace(graph, item_vectors=encode_with_cache(encoder, passages, MAX_ITEM_TOKENS, "items"))


@torch.no_grad()
def load_learned_vectors(run_directory):
    """Return the centred, unit-length item embeddings of a run of AWING or HyCoRec, concatenated over its members."""
    tables = [
        member.encode_graph().item_keys if isinstance(member, AWING) else member.encode_tables().items
        for member in Run.load(run_directory, torch.device("cpu")).ranker.get_networks()
    ]
    return centre_vectors(torch.cat(tables, 1).numpy())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("snapshots", type=Path, nargs="+")
    parser.add_argument("--half", choices=HALVES, default="test")
    parser.add_argument(
        "--distrust-facts",
        action="append",
        default=[],
        metavar="DATASET",
        help="take no criterion from its facts; RecBole's MovieLens-100K links its items to other films' entities",
    )
    parser.add_argument(
        "--run",
        action="append",
        default=[],
        type=Path,
        help="also measure this run's item embeddings, although it has learned from the held-out facts and baskets",
    )
    arguments = parser.parse_args()
    run_by_dataset = {read_plan(run_directory)["dataset"]: run_directory for run_directory in arguments.run}
    rows = {}
    for snapshot in map(Snapshot.load, arguments.snapshots):
        dataset = snapshot.dataset
        learned_vectors = load_learned_vectors(run_by_dataset[dataset]) if dataset in run_by_dataset else None
        tasks = build_tasks(
            add_sentence_vectors(snapshot),
            select_baskets(snapshot),
            HALVES.index(arguments.half),
            dataset not in arguments.distrust_facts,
        )
        for criterion, task in tasks.items():
            methods = [*iter_method_scores(task, learned_vectors)]
            methods += iter_reweighted_scores(task) if arguments.half == "development" else []
            rows[f"{dataset}, {criterion} ({len(task.queries)})"] = {
                name: compute_ndcg(task, scores) for name, scores in methods
            }
    table = pd.DataFrame(rows).T
    table.loc["mean"] = table.mean(skipna=False)
    print(table.round(3).to_string(na_rep=""))


if __name__ == "__main__":
    main()
