"""EASE (Steck, 2019): a linear item-item model with a closed-form solution and a zero diagonal."""

from functools import partial

import numpy as np

from benchmarks.accuracy.peers.protocol import expand_grid, run_peer_command, search_grid

GRID = expand_grid(l2=[25, 50, 100, 150, 200, 300, 400, 600, 800, 1200, 2400])


def compute_scores(split, _seed, l2):
    """Return `[user_count, item_count]` scores for the profiles of `split`."""
    matrix = split.build_matrix()
    precision = np.linalg.inv((matrix.T @ matrix).toarray() + l2 * np.eye(matrix.shape[1]))
    return matrix @ (np.eye(len(precision)) - precision / precision.diagonal())


if __name__ == "__main__":
    run_peer_command(partial(search_grid, compute_scores, GRID), compute_scores)
