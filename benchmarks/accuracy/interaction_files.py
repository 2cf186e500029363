"""Read the interaction datasets' source files, and write the splits that are derived from them."""

import hashlib
import shutil

import numpy as np
import pandas as pd

COLD_ITEM_SEED = 0  # independent of the training seed, so that every run has the same cold items
COLD_ITEM_SHARE = 0.1
MOVIELENS_MIN_RATING = 4
MOVIELENS_TEST_SHARE = 0.2
LASTFM_MIN_PLAY_COUNT, LASTFM_CORE, LASTFM_FOLD_COUNT = 2, 5, 5


def read_atomic_file(path):
    """Return a RecBole atomic file as a table of strings, with the types removed from its column names."""
    return pd.read_csv(path, sep="\t", dtype=str, quoting=3).rename(columns=lambda name: name.partition(":")[0])


def read_adjacency_file(path):
    """Return the columns `user_id` and `item_id` of a KGAT file, whose lines hold a user and their items."""
    lines = [line.split() for line in path.read_text(encoding="utf-8").splitlines()]
    return pd.DataFrame([(ids[0], item_id) for ids in lines for item_id in ids[1:]], columns=["user_id", "item_id"])


def read_kgat_item_ids(directory):
    """Return the `remap_id` of each item in the directory's item_list.txt."""
    lines = (directory / "item_list.txt").read_text(encoding="utf-8").splitlines()
    return [line.split()[1] for line in lines[1:] if line.strip()]


def group_items_by_user(pairs):
    """Return the list of each user's item ids, in the row order of `pairs`."""
    return pairs.groupby("user_id", sort=False)["item_id"].agg(list).to_dict()


def split_last_items(pairs, share):
    """Return the earlier rows of `pairs` and each user's last `share` of rows, rounded down, in chronological order.

    Rows with equal timestamps keep their order. Sorting them by id would make the later item predictable.
    """
    pairs = pairs.sort_values("timestamp", key=pd.to_numeric, kind="stable")
    by_user = pairs.groupby("user_id")["item_id"]
    is_last = by_user.cumcount(ascending=False) < np.floor(by_user.transform("size") * share + 1e-9)
    return pairs[~is_last], pairs[is_last]


def split_lastfm_fold(directory):
    """Return the other pairs and the test pairs of fold 0, for the HetRec files in `directory`."""
    pairs = pd.read_csv(directory / "user_artists.dat", sep="\t", header=0, names=["user_id", "item_id", "play_count"])
    pairs = pairs[pairs["play_count"] >= LASTFM_MIN_PLAY_COUNT].astype(str)
    while True:
        counts = [pairs.groupby(column)[column].transform("size") for column in ("user_id", "item_id")]
        if (is_in_core := np.minimum(*counts) >= LASTFM_CORE).all():
            break
        pairs = pairs[is_in_core]
    keys = pairs["user_id"] + ":" + pairs["item_id"]
    pairs = pairs.assign(digest=[hashlib.sha256(key.encode()).hexdigest() for key in keys]).sort_values("digest")
    is_test = pairs.groupby("user_id").cumcount() % LASTFM_FOLD_COUNT == 0
    return pairs[~is_test], pairs[is_test]


def copy_files(source_directory, output_directory):
    """Write a writable copy of each file in `source_directory`, except a manifest."""
    for path in source_directory.iterdir():
        if path.is_file() and path.name != "dataset.toml":
            shutil.copyfile(path, output_directory / path.name)


def write_cold_item_split(source_directory, output_directory):
    """Copy a KGAT dataset without the training pairs of a random `COLD_ITEM_SHARE` of its items."""
    copy_files(source_directory, output_directory)
    item_ids = read_kgat_item_ids(source_directory)
    cold_ids = np.random.default_rng(COLD_ITEM_SEED).permutation(item_ids)[: round(len(item_ids) * COLD_ITEM_SHARE)]
    pairs = read_adjacency_file(source_directory / "train.txt")
    items_by_user = group_items_by_user(pairs[~pairs["item_id"].isin(cold_ids)])
    lines = [" ".join([user_id, *user_item_ids]) + "\n" for user_id, user_item_ids in items_by_user.items()]
    (output_directory / "train.txt").write_text("".join(lines), encoding="utf-8")


def write_movielens_split(source_directory, output_directory):
    """Write the high ratings of RecBole's ml-100k as a training and a test file, with its items and its graph."""
    for name in ("ml-100k.item", "ml-100k.kg", "ml-100k.link"):
        shutil.copyfile(source_directory / name, output_directory / name)
    ratings = read_atomic_file(source_directory / "ml-100k.inter")
    splits = split_last_items(ratings[ratings["rating"].astype(float) >= MOVIELENS_MIN_RATING], MOVIELENS_TEST_SHARE)
    header = ["user_id:token", "item_id:token", "rating:float", "timestamp:float"]
    for name, pairs in zip(("train", "test"), splits, strict=True):
        pairs.to_csv(output_directory / f"ml-100k.{name}.inter", sep="\t", header=header, index=False)
