"""Measure what AWING's sampled softmax costs in accuracy: `python -m benchmarks.sampled_softmax SNAPSHOT`.

A real catalogue is small enough for the full softmax, so sampling is forced, with smaller groups of profiles. A group's
candidates are its targets and as many further items as it has profiles, as in a large catalogue. Each line gives the
candidates' share of the catalogue, and one network's validation metrics for each seed.
"""

import argparse
import json
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path
from unittest import mock

import numpy as np
import torch

from graphstore.snapshot import Snapshot
from graphstore.snapshot.types import TRAIN
from models.awing import softmax_loss
from models.metadata.plan import make_plan
from models.runs.members import train_member
from models.runs.run import make_ranker

METRIC_NAMES = "recall@20", "ndcg@20"


def force_sampling(group_size):
    """Return a context in which every catalogue is sampled. A `group_size` of 0 changes nothing."""
    settings = {"_MAX_FULL_SOFTMAX_ITEMS": 0, "_SAMPLED_GROUP_SIZE": group_size, "_SAMPLED_ITEM_COUNT": group_size}
    return mock.patch.multiple(softmax_loss, **settings) if group_size else nullcontext()


def measure_accuracy(snapshot, epoch_count, seed_count):
    """Train one network per seed for `epoch_count` epochs, and return their figures."""
    ranker = make_ranker(
        snapshot, make_plan("awing", None, {"epochs": epoch_count, "blend": False, "text_encoder": ""})
    )
    validation, metrics, start_time = ranker.build_validation_evaluator(), [], time.process_time()
    for seed in range(seed_count):
        with tempfile.TemporaryDirectory() as checkpoint_directory:
            train_member(ranker, f"s{seed}", ranker.plan.config, (TRAIN,), None, Path(checkpoint_directory))
        metrics.append(validation.compute_metric_values(ranker.members[-1].scores, METRIC_NAMES))
    member = ranker.members[-1]
    items = member.prepare_batch(torch.randint(member.samples, (member.config.batch_size,))).groups[0].candidates.items
    measurements = {"candidate share": 1 if items is None else round(len(items) / snapshot.graph.items, 3)}
    for name, values in zip(METRIC_NAMES, np.transpose(metrics), strict=True):
        measurements |= {name: round(values.mean(), 4), f"{name} by seed": values.round(4).tolist()}
    return measurements | {"CPU s": round(time.process_time() - start_time)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("snapshot", type=Path)
    parser.add_argument("--group-sizes", type=int, nargs="+", default=[0, 24, 4], help="0 is the full softmax")
    parser.add_argument("--epochs", type=int, default=6)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    snapshot = Snapshot.load(arguments.snapshot)
    for group_size in arguments.group_sizes:
        with force_sampling(group_size):
            measurements = measure_accuracy(snapshot, arguments.epochs, arguments.seeds)
        print(json.dumps({"group size": group_size} | measurements), flush=True)


if __name__ == "__main__":
    main()
