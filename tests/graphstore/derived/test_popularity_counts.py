"""Popularity nodes count the positive training pairs, and neither held-out pairs nor dislikes."""

import numpy as np

from flows.maintenance.store_listing import inspect_store
from graphstore.snapshot.types import TRAIN, VALID
from models.runs.all_data import merge_held_out_splits
from tailgraph.notebook import Explorer


def test_popularity_counts_only_positive_training_pairs(workspace, write_dataset, build_snapshot):
    rows = [(user, item, 1 if item == user % 12 else 5) for user in range(30) for item in range(12)]
    sources = {
        "items": "item_id,title\n" + "".join(f"{item:02},Item {item}\n" for item in range(12)),
        "interactions": "user_id,item_id,rating\n" + "".join(f"u{u},{i:02},{rating}\n" for u, i, rating in rows),
    }
    snapshot = build_snapshot(workspace, write_dataset(sources, overrides={"split.fold": 4}))
    pairs = snapshot.interactions
    assert (len(pairs.item), len(pairs.disliked.values)) == (330, 30)
    assert set(pairs.fold[pairs.split == VALID]) == {0}
    assert 30 < np.count_nonzero(pairs.split == VALID) < 60  # about half of that fold's 90 pairs
    assert snapshot.graph.popularity.tolist() == np.bincount(pairs.item[pairs.split == TRAIN]).tolist()

    explorer = Explorer("shop")
    shared = explorer.saved("shared", item="00", other="01")
    assert shared["count"].tolist() == [24]  # three users dislike each of the two items
    assert "Item 0" not in explorer.saved("user_hypergraph", user="u0")["name"].tolist()


def test_popularity_follows_given_and_temporal_splits(workspace, write_dataset, build_snapshot):
    # User `u` takes the items `u` to `u + 9` in order. The rows name the first two as the test and validation pairs.
    labels = ["test", "valid", *["train"] * 8]
    rows = [f"u{user},{user + step:02},{step + 1},{labels[step]}\n" for user in range(3) for step in range(10)]
    sources = {
        "items": "item_id,title\n" + "".join(f"{item:02},Item {item}\n" for item in range(12)),
        "interactions": "user_id,item_id,timestamp,split\n" + "".join(rows),
    }
    for method, expected_popularity, expected_served_popularity in [
        ("given", [0, 0, 1, 2, 3, 3, 3, 3, 3, 3, 2, 1], [0, 1, 2, 3, 3, 3, 3, 3, 3, 3, 2, 1]),
        ("last", [1, 2, 3, 3, 3, 3, 3, 2, 1, 0, 0, 0], [1, 2, 3, 3, 3, 3, 3, 3, 3, 3, 2, 1]),
    ]:
        snapshot = build_snapshot(workspace, write_dataset(sources, overrides={"split.method": method}))
        pairs = snapshot.interactions
        assert snapshot.graph.popularity.tolist() == expected_popularity
        assert np.bincount(pairs.item[pairs.split == TRAIN], minlength=12).tolist() == expected_popularity
        assert np.count_nonzero(pairs.split == VALID) == 3
        assert pairs.is_test_given == pairs.is_validation_given == (method == "given")
        assert merge_held_out_splits(snapshot).graph.popularity.tolist() == expected_served_popularity
        assert [dataset.split for dataset in inspect_store(workspace).datasets] == [method]
