"""Implicit ALS (Hu, Koren and Volinsky, 2008) from the `implicit` package, which has no wheel for Python 3.15."""

from functools import partial

from implicit.cpu.als import AlternatingLeastSquares

from benchmarks.accuracy.peers.protocol import expand_grid, run_peer_command, search_grid

GRID = expand_grid(factors=[8, 16, 32, 64, 128], regularization=[1, 10, 20, 40, 80], alpha=[1, 2, 4, 8])


def compute_scores(split, seed, **settings):
    """Return `[user_count, item_count]` scores for the profiles of `split`."""
    model = AlternatingLeastSquares(**settings, random_state=seed, num_threads=1)
    model.fit(split.build_matrix(), show_progress=False)
    return model.user_factors @ model.item_factors.T


if __name__ == "__main__":
    run_peer_command(partial(search_grid, compute_scores, GRID), compute_scores)
