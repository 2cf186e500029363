"""Time HyCoRec against its reference implementation in one process: `python -m benchmarks.hycorec_speed SNAPSHOT`.

Both have the sizes of the `paper` preset and the same weights. HyCoRec ("ours" in the output) trains for one epoch and
scores the entire test split, including all preprocessing. The reference ("plain") runs --plain-batches random batches
of each, and the cost of its single R-GCN pass in inference is amortized over the entire split.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from benchmarks.reference_hycorec import ReferenceHyCoRec
from graphstore.snapshot import Snapshot
from graphstore.snapshot.types import TEST, TRAIN
from models.dialogues.corpus import Corpus
from models.dialogues.objective import DialogueObjective
from models.hycorec.model import HyCoRec
from models.metadata.plan import make_plan


def time_call(function):
    """Return the result of `function` and its duration in seconds."""
    start_time = time.perf_counter()
    return function(), time.perf_counter() - start_time


def train_batches(model, compute_loss, batches):
    """Take one optimizer step per batch of sample rows, and return the number of samples."""
    optimizer = torch.optim.AdamW(model.train().parameters(), 1e-3, fused=True)
    for rows in batches:
        optimizer.zero_grad()
        compute_loss(rows).backward()
        optimizer.step()
    return sum(map(len, batches))


def train_epoch(model, corpus, rng):
    """Train `model` for one epoch, and return the number of samples."""
    sample_count, compute_loss = DialogueObjective(corpus, model.config, TRAIN).make_loss(model)
    batch_count = -(-sample_count // model.config.batch_size)
    return train_batches(model, compute_loss, np.array_split(rng.permutation(sample_count), batch_count))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("snapshot", type=Path)
    parser.add_argument("--plain-batches", type=int, default=2, help="the number of batches that the reference runs")
    arguments = parser.parse_args()
    snapshot, rng = Snapshot.load(arguments.snapshot), np.random.default_rng(0)
    corpus = Corpus(snapshot.graph, snapshot.dialogues)
    torch.manual_seed(0)
    mhim_sizes = {"dim": 128, "batch_size": 256, "prune": False}
    model = HyCoRec(snapshot.graph, make_plan(preset="paper", overrides=mhim_sizes).config).eval()
    reference = ReferenceHyCoRec(model, snapshot.graph).eval()
    reference_sample_count = model.config.batch_size * arguments.plain_batches

    test_contexts = corpus.build_contexts(corpus.select_samples(TEST))
    test_count = len(test_contexts)
    reference_rows = rng.permutation(test_count)[:reference_sample_count]
    with torch.no_grad():
        scores, model_seconds = time_call(lambda: model.scores(test_contexts))
        nodes, encoding_seconds = time_call(reference.encode)
        expected_scores, scoring_seconds = time_call(lambda: reference(test_contexts, reference_rows, nodes))
    torch.testing.assert_close(scores[reference_rows], expected_scores, rtol=1e-4, atol=1e-4)
    reference_seconds = encoding_seconds + scoring_seconds * test_count / len(reference_rows)
    inference_rates = {"ours": test_count / model_seconds, "plain": test_count / reference_seconds}

    train_samples = corpus.select_samples(TRAIN)
    train_contexts, train_targets = corpus.build_contexts(train_samples), corpus.targets.take_rows(train_samples)

    def compute_reference_loss(rows):
        targets = train_targets.take_rows(rows)
        logits = reference(train_contexts, rows, reference.encode())
        return functional.cross_entropy(logits[targets.row_indices], torch.from_numpy(targets.values))

    batches = np.array_split(rng.permutation(len(train_samples))[:reference_sample_count], arguments.plain_batches)
    default_model = HyCoRec(snapshot.graph, make_plan().config)
    training_functions = {
        "ours": lambda: train_epoch(model, corpus, rng),
        "plain": lambda: train_batches(reference, compute_reference_loss, batches),
        "ours, default settings": lambda: train_epoch(default_model, corpus, rng),
    }
    training_rates = {name: np.divide(*time_call(function)) for name, function in training_functions.items()}
    max_difference = (scores[reference_rows] - expected_scores).abs().max().item()
    result = {"threads": torch.get_num_threads(), "largest difference": max_difference}
    for phase, rates in (("training", training_rates), ("inference", inference_rates)):
        rates["ratio"] = rates["ours"] / rates["plain"]
        result[f"{phase}, samples a second"] = {name: round(rate, 1) for name, rate in rates.items()}
    print(json.dumps(result, indent=2))


if __name__ == "__main__":
    main()
