"""`tailgraph.fit`, in a new workspace, with the keyword arguments that the command line gives as JSON."""

import json
import tempfile
from functools import partial
from importlib.metadata import version

from benchmarks.peer_speed.protocol import CUTOFF, run_measurement
from tailgraph import fit


def fit_model(home, arguments_json, pairs):
    """Fit `pairs` in the workspace `home`. The lists have no tail penalty, since the peers have none."""
    model = fit(pairs, home=home, **json.loads(arguments_json))
    return partial(model.recommend, k=CUTOFF, tail=0, reasons=False), {}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        run_measurement(partial(fit_model, home), version("tailgraph"))
