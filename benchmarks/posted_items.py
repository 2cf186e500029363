"""Measure how well posted items are ranked, with the cold items of a run standing for them.

Train the run with `--set split.method=cold-items`. Users with an even index are the development half.
"""

import argparse
from pathlib import Path

import numpy as np
import torch

from graphstore.snapshot.types import TEST
from models.advisor.content_neighbours import ContentNeighbours
from models.features.item_content import ItemContent
from models.ranking.evaluator import mask_items
from models.runs.run import Run, load_run_snapshot


def compute_recall(scores, is_target, k):
    hits, counts = is_target.gather(1, scores.topk(k).indices).sum(1), is_target.sum(1)
    return float((hits / counts)[counts > 0].mean())


@torch.no_grad()
def score_users(run_directory, first_user):
    """Return the graph, and the profiles, scores and test targets of every second user."""
    ranker = Run.load(run_directory, torch.device("cpu"), load_run_snapshot(run_directory)).ranker
    users = ranker.select_samples(TEST)
    profiles, targets = ranker.build_examples(users[users % 2 == first_user], TEST)
    is_target = torch.from_numpy(targets.matrix(ranker.graph.items).toarray() > 0)
    return ranker.graph, profiles.items, mask_items(ranker.scores(profiles), profiles.items), is_target


def measure_scores(scores, cold_scores, cold_items, is_target):
    """Return the recall of the cold targets, and the share of the other targets' recall that the cold items cost."""
    is_warm_target = is_target.index_fill(1, cold_items, False)
    all_scores = scores.index_copy(1, cold_items, cold_scores)
    warm_recall = compute_recall(scores.index_fill(1, cold_items, -torch.inf), is_warm_target, 50)
    return {
        "R@10 among the cold items": compute_recall(cold_scores, is_target[:, cold_items], 10),
        "cold R@50": compute_recall(all_scores, is_target & ~is_warm_target, 50),
        "cost": 1 - compute_recall(all_scores, is_warm_target, 50) / warm_recall,
    }


def score_as_posted(graph, scores, cold_items):
    return ContentNeighbours().add_items(graph, cold_items.numpy()).compute_scores(scores)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--development", action="store_true")
    arguments = parser.parse_args()
    graph, profiles, scores, is_target = score_users(arguments.run, int(not arguments.development))
    cold_items = torch.from_numpy(np.flatnonzero(graph.popularity == 0))
    for name, cold_scores in (
        ("posted", score_as_posted(graph, scores, cold_items)),
        ("trained", scores[:, cold_items]),
    ):
        print(
            name,
            {key: round(value, 3) for key, value in measure_scores(scores, cold_scores, cold_items, is_target).items()},
        )
    similarities = ItemContent(graph).compute_similarities(np.arange(graph.items), cold_items.numpy())
    cosine_scores = torch.from_numpy(profiles.matrix(graph.items) @ similarities.numpy())
    print(
        f"content cosine: R@10 among the cold items {compute_recall(cosine_scores, is_target[:, cold_items], 10):.3f}"
    )


if __name__ == "__main__":
    main()
