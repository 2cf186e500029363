"""The words that too few texts have for a model to learn them, but that identify an item best in a search."""

from dataclasses import replace

import numpy as np
import pandas as pd

from graphstore.snapshot import Graph, Ragged


def merge_rare_words(graph: Graph) -> Graph:
    """Return `graph` with its `rare_item_words` appended to the vocabulary and to each item's words."""
    word_lists = [text.split() for text in graph.rare_item_words]
    indices, words = pd.factorize(np.array([word for item_words in word_lists for word in item_words], object))
    rare_items = np.repeat(np.arange(len(word_lists)), np.array([*map(len, word_lists)], np.int64))
    item_words = Ragged.from_pairs(
        np.append(graph.item_words.row_indices, rare_items),
        np.append(graph.item_words.values, indices + len(graph.vocabulary)),
        graph.items,
    )
    return replace(graph, vocabulary=[*graph.vocabulary, *words], item_words=item_words, rare_item_words=[])
