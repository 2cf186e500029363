"""The protocol of the MovieLens peers: tune on validation data, refit on the whole training file, and score."""

import json
import sys
import time
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
from scipy import sparse

from benchmarks.accuracy.interaction_files import (
    MOVIELENS_TEST_SHARE,
    group_items_by_user,
    read_atomic_file,
    split_last_items,
)
from benchmarks.accuracy.scoring import compute_user_recall, rank_items

CUTOFF = 20
VALIDATION_SHARE = 0.1 / (1 - MOVIELENS_TEST_SHARE)  # of a user's training pairs, so a tenth of all their pairs


@dataclass(frozen=True)
class Split:
    """Each user's item ids in chronological order, and the later items to predict."""

    item_ids: list
    profiles: dict
    targets: dict

    def get_sequences(self):
        """Return the item indices of each profile."""
        index_by_id = {item_id: index for index, item_id in enumerate(self.item_ids)}
        return [[index_by_id[item_id] for item_id in profile] for profile in self.profiles.values()]

    def build_matrix(self):
        """Return the binary matrix `[user_count, item_count]` of the profiles."""
        sequences = self.get_sequences()
        columns, offsets = np.concatenate(sequences), np.cumsum([0, *map(len, sequences)])
        return sparse.csr_matrix((np.ones(len(columns)), columns, offsets), (len(sequences), len(self.item_ids)))

    def compute_recall(self, scores):
        """Return the recall at `CUTOFF` of `scores`, `[user_count, item_count]`, with each profile masked."""
        lists = rank_items(scores, list(self.profiles), self.item_ids, self.targets, self.profiles)
        return compute_user_recall(lists, self.targets, CUTOFF)


def read_splits(directory):
    """Return the validation split and the test split of the files that `write_movielens_split` wrote."""
    items, train, test = (
        read_atomic_file(directory / f"ml-100k.{name}") for name in ("item", "train.inter", "test.inter")
    )
    return [
        Split(items["item_id"].tolist(), group_items_by_user(earlier_pairs), group_items_by_user(later_pairs))
        for earlier_pairs, later_pairs in (split_last_items(train, VALIDATION_SHARE), (train, test))
    ]


def expand_grid(**values_by_name):
    """Return the settings for every combination of the values."""
    return [dict(zip(values_by_name, values, strict=True)) for values in product(*values_by_name.values())]


def search_grid(compute_scores, grid, split):
    """Return a trial for each settings in `grid`: the settings, and their recall on `split` with seed 0."""
    return [
        {"settings": settings, "recall": split.compute_recall(compute_scores(split, 0, **settings))}
        for settings in grid
    ]


def run_peer_command(tune_settings, compute_scores):
    """Print JSON for the arguments `DIRECTORY`, which tunes, or `DIRECTORY SEED SETTINGS_JSON`, which tests.

    `tune_settings(split)` returns trials. `compute_scores(split, seed, **settings)` fits a model on the profiles.
    """
    directory, *test_arguments = sys.argv[1:]
    validation_split, test_split = read_splits(Path(directory))
    start_time = time.process_time()
    if test_arguments:
        seed, settings = map(json.loads, test_arguments)
        result = {"recall": test_split.compute_recall(compute_scores(test_split, seed, **settings))}
    else:
        result = {"trials": sorted(tune_settings(validation_split), key=lambda trial: -trial["recall"])}
    print(json.dumps(result | {"CPU seconds": round(time.process_time() - start_time, 1)}))
