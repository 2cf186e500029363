"""Tables of the items that users take together, and soon after each other."""

import numpy as np
import torch
from scipy import sparse

from graphstore.filesystem.progress import track_progress
from graphstore.snapshot import Ragged
from graphstore.snapshot.ragged import concatenate_ranges
from models.baselines.shared_baskets import find_cosine_neighbours
from models.interactions.splits import Pairs
from models.matrices import Matrix, build_weighted_matrix, keep_largest_entries, normalized, pad_rows, split_rows
from models.signals.item_table import ItemTable

_COSINE_SHRINKAGE = 5  # users, added to the denominator
_WINDOW = 30  # positions on each side of an item in its user's sequence
_DISTANCE_SCALE = 10  # positions, over which a weight falls by the factor e
_EARLIER_WEIGHT = 0.3  # of an item that came before the source item, relative to one that did not


def _fill_table(table: ItemTable, matrix: Matrix) -> None:
    """Set `table` to `matrix`, none of whose rows is longer than the table's width."""
    neighbours, weights = pad_rows(matrix, table.weights.shape[1])
    table.neighbours.copy_(torch.from_numpy(neighbours))
    table.weights.copy_(torch.from_numpy(weights))


class CosineNeighbours(ItemTable):
    """The cosine between items' sets of users, with shrinkage."""

    def learn(self, pairs: Pairs) -> None:
        """Compute the cosines of `pairs`."""
        baskets = pairs.items_by_user.matrix(pairs.items)
        _fill_table(self, find_cosine_neighbours(baskets, self.weights.shape[1], _COSINE_SHRINKAGE))


class Transitions(ItemTable):
    """For each item, a probability distribution over the items near it in users' sequences."""

    def learn(self, pairs: Pairs) -> None:
        """Count the transitions of `pairs`, whose equal timestamps are ordered at random."""
        order = np.lexsort((np.random.default_rng(0).random(len(pairs.item)), pairs.timestamp, pairs.user))
        sequences, timestamps, offsets = pairs.item[order], pairs.timestamp[order], pairs.items_by_user.offsets
        positions_by_item = Ragged.from_pairs(sequences, np.arange(len(sequences)), pairs.items)
        weight_by_distance = np.exp(-np.arange(_WINDOW + 1, dtype=np.float32) / _DISTANCE_SCALE)
        weight_by_distance[0], chunks = 0, []
        for items in track_progress(split_rows(_WINDOW * pairs.popularity), "Counting transitions"):
            positions = positions_by_item.take_rows(items)
            sources, users = positions.values, pairs.user[positions.values]
            starts = np.maximum(sources - _WINDOW, offsets[users])
            lengths = np.minimum(sources + _WINDOW + 1, offsets[users + 1]) - starts
            targets = concatenate_ranges(starts, lengths)
            weights = weight_by_distance.take(np.abs(targets - sources.repeat(lengths)))
            is_earlier = timestamps.take(targets) < timestamps[sources].repeat(lengths)
            weights *= np.float32([1, _EARLIER_WEIGHT]).take(is_earlier)
            windows = Ragged.from_lengths(lengths, sequences.take(targets))
            # The product sums the windows of each item's positions, without sorting their entries.
            selection = Ragged(positions.offsets, np.arange(len(sources))).matrix(len(sources))
            transitions = normalized(Matrix(selection @ build_weighted_matrix(windows, weights, pairs.items)))
            chunks.append(keep_largest_entries(transitions, self.weights.shape[1]))
        _fill_table(self, Matrix(sparse.vstack(chunks)))
