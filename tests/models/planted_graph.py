"""Tiny graphs for the tests of similarity and reasons, built without ETL."""

import numpy as np

from graphstore.snapshot import Graph, Ragged
from graphstore.snapshot.types import Relations
from graphstore.text.item_words import extract_item_words
from models.explanation.baskets import Baskets
from models.explanation.catalogue import Catalogue
from models.explanation.facts import CatalogueFacts
from models.explanation.paths import PathExplainer


def build_relations(triples, node_by_name):
    predicates = sorted({predicate for _, predicate, _ in triples})
    rows = [(node_by_name[head], predicates.index(predicate), node_by_name[tail]) for head, predicate, tail in triples]
    head, relation, tail = np.array(rows, np.int64).reshape(-1, 3).T
    both_directions = np.r_[head, tail], np.r_[relation, relation + len(predicates)], np.r_[tail, head]
    return Relations(predicates, *both_directions, np.ones(2 * len(rows), bool))


def build_graph(titles, triples=()):
    """Return a graph of `titles` and of `triples`, each `(title, predicate, title or entity name)`."""
    item_count, entity_names = len(titles), list(dict.fromkeys([*titles, *(tail for _, _, tail in triples)]))
    words = [list(extract_item_words(title, [], "")) for title in titles]
    vocabulary = sorted({word for item_words in words for word in item_words})
    empty_rows = Ragged.from_lists([[]] * item_count)
    return Graph(
        language="en",
        item_ids=[f"p{item}" for item in range(item_count)],
        titles=list(titles),
        entity_ids=entity_names,
        entity_names=entity_names,
        nameable=np.zeros(0, np.int64),
        concepts=[],
        vocabulary=vocabulary,
        item_entity=item_count + np.arange(item_count),
        item_words=Ragged.from_lists([[*map(vocabulary.index, item_words)] for item_words in words]),
        item_keywords=empty_rows,
        review_words=empty_rows,
        facts=build_relations(triples, {name: node for node, name in enumerate(entity_names, item_count)}),
        word_relations=build_relations([], {}),
        hyperedges={},
        popularity=np.zeros(item_count, np.int64),
        popularity_level=np.ones(item_count, np.int64),
    )


def build_baskets(item_lists, unit_name="user"):
    return Baskets(Ragged.from_lists(item_lists), unit_name)


def build_explainer(graph, baskets):
    return PathExplainer(Catalogue(graph, Ragged.from_lists([])), CatalogueFacts(graph, graph.popularity), baskets)
