"""Implicit matrix factorization, EASE and item kNN from LensKit."""

from functools import partial

import lenskit
from lenskit.als import ImplicitMFScorer
from lenskit.batch import recommend
from lenskit.data import from_interactions_df
from lenskit.knn import EASEScorer, ItemKNNScorer
from lenskit.training import TrainingOptions

from benchmarks.peer_speed.protocol import CUTOFF, run_peer


def fit_model(make_scorer, pairs, **settings):
    """Fit a top-N pipeline of `make_scorer(**settings)` to `pairs`."""
    pipeline = lenskit.topn_pipeline(make_scorer(**settings))
    pipeline.train(from_interactions_df(pairs[["user_id", "item_id"]]), TrainingOptions(rng=0))
    return lambda user_ids: recommend(pipeline, user_ids.tolist(), CUTOFF, n_jobs=1).to_df()


MODELS = {
    "ALS": (
        partial(fit_model, partial(ImplicitMFScorer, user_embeddings="prefer")),
        {
            "embedding_size": [16, 32, 64, 128, 256],
            "regularization": [3, 10, 30, 100, 300],
            "weight": [0.5, 1, 3, 7, 15],
        },
    ),
    "EASE": (partial(fit_model, EASEScorer), {"regularization": [10, 20, 40, 80, 150, 300, 600, 1200, 2500]}),
    "kNN": (partial(fit_model, partial(ItemKNNScorer, feedback="implicit")), {"max_nbrs": [5, 10, 20, 50, 100]}),
}

if __name__ == "__main__":
    run_peer(MODELS, lenskit.__version__)
