"""Facts and release years of items, in the forms that several models share."""

import numpy as np

from graphstore.snapshot import BoolArray, FloatArray, Graph, IntArray, Ragged
from graphstore.text.title_parser import split_title


def map_facts_to_rows(graph: Graph, rows_by_node: Ragged) -> tuple[IntArray, IntArray, IntArray, BoolArray]:
    """Return `head`, `relation`, `tail` and `sampled` of `graph.facts`, with nodes replaced by embedding rows.

    In `rows_by_node` a node has no row, one row, or one row per item linked to it. A fact yields one edge for each
    combination of a head row and a tail row.
    """
    heads = rows_by_node.take_rows(graph.facts.head)
    tails = rows_by_node.take_rows(graph.facts.tail[heads.row_indices])
    fact_indices = heads.row_indices[tails.row_indices]
    return (
        heads.values[tails.row_indices],
        graph.facts.relation[fact_indices],
        tails.values,
        graph.facts.sampled[fact_indices],
    )


def group_facts_by_item(graph: Graph) -> Ragged:
    """Return the indices of the edges in `graph.facts` that leave each item's entity, as `[item_count, *]`."""
    is_item_entity = np.zeros(graph.nodes, bool)
    is_item_entity[graph.item_entity] = True
    edges = np.flatnonzero(is_item_entity[graph.facts.head])
    return Ragged.from_pairs(graph.facts.head[edges], edges, graph.nodes).take_rows(graph.item_entity)


def extract_item_years(graph: Graph) -> FloatArray:
    """Return the year in each item's title, `[item_count]`, with NaN where a title has none."""
    return np.array([split_title(title)[1] or "nan" for title in graph.titles], np.float32)
