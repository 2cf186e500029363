"""ALS and BM25 nearest neighbours from `implicit`."""

from functools import partial

import implicit
import numpy as np
import pandas as pd
from implicit.cpu.als import AlternatingLeastSquares
from implicit.nearest_neighbours import BM25Recommender
from scipy import sparse

from benchmarks.peer_speed.protocol import CUTOFF, run_peer


def fit_model(make_model, dtype, pairs, **settings):
    """Fit `make_model(**settings)` to `pairs` as a matrix of `dtype`."""
    (users, user_index), (items, item_index) = pd.factorize(pairs["user_id"]), pd.factorize(pairs["item_id"])
    matrix, model = sparse.csr_matrix((np.ones(len(pairs), dtype), (users, items))), make_model(**settings)
    model.fit(matrix, show_progress=False)

    def recommend_items(user_ids):
        rows = user_index.get_indexer(user_ids)
        top_items = model.recommend(rows, matrix[rows], N=CUTOFF)[0].ravel()
        lists = pd.DataFrame({"user_id": np.repeat(user_ids, CUTOFF), "item_id": item_index[top_items]})
        return lists[top_items >= 0]

    return recommend_items


MODELS = {
    "ALS": (
        partial(fit_model, partial(AlternatingLeastSquares, random_state=0, num_threads=1), np.float32),
        {"factors": [16, 32, 64, 128, 256], "regularization": [3, 10, 30, 100, 300], "alpha": [1, 2, 4, 8, 16]},
    ),
    "BM25": (
        partial(fit_model, partial(BM25Recommender, num_threads=1), np.float64),
        {"K": [10, 25, 50, 100, 200, 400, 800], "K1": [0.5, 1.2, 3, 10, 100], "B": [0, 0.25, 0.5, 0.75, 1]},
    ),
}

if __name__ == "__main__":
    run_peer(MODELS, implicit.__version__)
