"""EASE and PureSVD from RecTools, whose ALS and kNN wrap those of `implicit`."""

from functools import partial

import rectools
from rectools.dataset import Dataset
from rectools.models import EASEModel, PureSVDModel

from benchmarks.peer_speed.protocol import CUTOFF, run_peer


def fit_model(make_model, pairs, **settings):
    """Fit `make_model(**settings)` to `pairs`."""
    dataset = Dataset.construct(pairs.rename(columns={"timestamp": "datetime"}).assign(weight=1.0))
    model = make_model(**settings).fit(dataset)
    return partial(model.recommend, dataset=dataset, k=CUTOFF, filter_viewed=True)


MODELS = {
    "EASE": (partial(fit_model, EASEModel), {"regularization": [10, 20, 40, 80, 150, 300, 600, 1200, 2500]}),
    "PureSVD": (partial(fit_model, partial(PureSVDModel, random_state=0)), {"factors": [4, 8, 16, 32, 64, 128, 256]}),
}

if __name__ == "__main__":
    run_peer(MODELS, rectools.__version__)
