"""Each method of splitting interactions, and the weights and timestamps that the pairs keep."""

import hashlib
from collections import Counter

import pytest

from graphstore.discovery import scan_directory
from graphstore.errors import InputError
from graphstore.ingest.check import check_sources
from graphstore.manifest import SplitOptions, load_manifest
from graphstore.manifest.source import Source
from graphstore.readers.catalogue.interactions import read_events
from graphstore.readers.catalogue.items import Catalogue, read_items
from graphstore.schema.split_records import FOLD_BY_SPLIT
from graphstore.snapshot.types import SPLITS
from graphstore.splitting.interactions import split_interactions

SPLIT_BY_FOLD = dict(zip(FOLD_BY_SPLIT, SPLITS, strict=True))
ITEMS = "item_id,title\n" + "".join(f"{item},Item {item}\n" for item in range(20))
# Each user has ten items in the order of their ids, and all pairs of a user precede those of the next.
HISTORIES = [(user, item, 1 + 100 * user + item) for user in range(5) for item in range(10)]


def format_rows(rows, header="user_id,item_id,timestamp"):
    return "".join(f"{','.join(map(str, row))}\n" for row in [[header], *rows])


@pytest.fixture
def read_pairs(tmp_path):
    """Return a function that splits CSV texts, and returns the pairs by (user, item). A text may come with a split."""
    (tmp_path / "items.csv").write_text(ITEMS)
    catalogue = Catalogue.from_items(read_items([Source(path=tmp_path / "items.csv")]))

    def read_files(*files, **options):
        sources = []
        for index, file in enumerate(files):
            text, split = (file, None) if isinstance(file, str) else file
            (path := tmp_path / f"{index}.csv").write_text(text)
            sources.append(Source(path=path, split=split))
        pairs = split_interactions(read_events(sources, catalogue, None), SplitOptions(**options))
        pairs = pairs.assign(split=pairs["fold"].map(SPLIT_BY_FOLD)).astype({"user_id": int, "item_id": int})
        return pairs.set_index(["user_id", "item_id"]).sort_index()

    return read_files


def list_pairs(pairs, split):
    return pairs.index[pairs["split"] == split].tolist()


@pytest.mark.parametrize(
    ("options", "expected_splits"),
    [
        ({}, (["train"] * 7 + ["valid"] + ["test"] * 2) * 5),
        ({"test_share": 0.5, "validation_share": 0.2}, (["train"] * 3 + ["valid"] * 2 + ["test"] * 5) * 5),
        ({"method": "leave-one-out"}, (["train"] * 8 + ["valid", "test"]) * 5),
        ({"method": "time"}, ["train"] * 35 + ["valid"] * 5 + ["test"] * 10),
        ({"test_start": "1970-01-01T00:05:01"}, ["train"] * 27 + ["valid"] * 3 + ["test"] * 20),
    ],
)
def test_method_holds_out_latest_pairs(read_pairs, options, expected_splits):
    assert read_pairs(format_rows(HISTORIES[::-1]), **options)["split"].tolist() == expected_splits


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (HISTORIES, {"fold": 0}),
        ([(user, item, 7) for user, item, _ in HISTORIES], {}),
        ([(user, item, time if item < 2 else "") for user, item, time in HISTORIES], {}),
    ],
    ids=["explicit fold", "constant timestamps", "mostly missing timestamps"],
)
def test_folds_are_kept(read_pairs, rows, options):
    assert Counter(read_pairs(format_rows(rows), **options)["fold"]) == dict.fromkeys(range(5), 10)


def test_undated_pairs_are_oldest_and_hash_breaks_ties(read_pairs):
    rows = [(0, item, "" if item > 6 else 5 if item else 1) for item in range(10)]
    tied_items = sorted(range(1, 7), key=lambda item: hashlib.sha256(f"0:{item}".encode()).digest())
    pairs = read_pairs(format_rows(rows))
    assert list_pairs(pairs, "test") == sorted((0, item) for item in tied_items[-2:])
    assert list_pairs(pairs, "valid") == [(0, tied_items[-3])]


@pytest.mark.parametrize(("method", "expected_counts"), [("last", (400, 800)), ("leave-one-out", (667, 1333))])
def test_customers_with_two_items_fill_both_held_out_splits(read_pairs, method, expected_counts):
    rows = [(user, item, 1 + item) for user in range(4000) for item in range(1 + user % 2)]
    pairs = read_pairs(format_rows(rows), method=method)
    assert (pairs["split"].xs(0, level="item_id") == "train").all()
    assert (len(list_pairs(pairs, "valid")), len(list_pairs(pairs, "test"))) == pytest.approx(expected_counts, rel=0.1)
    appended_pairs = read_pairs(format_rows([*rows, (4000, 0, 8), (4000, 1, 9)]), method=method)
    assert appended_pairs["split"].loc[:3999].equals(pairs["split"])


def test_repeated_purchase_after_cutoff_changes_no_training_pair(read_pairs):
    rows = [(0, item, 10 * item + 10, 1) for item in range(10)]
    rows += [(0, 0, 15, 2), (0, 0, 85, 4), (0, 7, 86, 1), (0, 7, 95, 1), (0, 9, 200, 1)]
    pairs = read_pairs(format_rows(rows, "user_id,item_id,timestamp,quantity")).loc[0]
    assert pairs.loc[[0, 7, 9], ["split", "weight", "timestamp"]].to_numpy().tolist() == [
        ["train", 3, 15],
        ["valid", 2, 86],
        ["test", 2, 200],
    ]


def test_weight_counts_kept_units_once(read_pairs):
    header = "order_id,user_id,item_id,quantity,timestamp"
    first_export = [("A", 7, 0, 2, 1), ("A", 7, 0, 2, 2), ("B", 7, 1, 5, 3)]  # the order A is listed twice
    second_export = [("B", 7, 1, 5, 3), ("C", 7, 0, 1, 4), ("D", 7, 2, 3, 5), ("E", 7, 2, -1, 6)]
    pairs = read_pairs(format_rows(first_export, header), format_rows(second_export, header), fold=0)
    assert pairs["weight"].tolist() == [3, 5, 2]


def test_cold_items_leave_other_pairs_in_their_splits(read_pairs):
    pairs, cold_pairs = (read_pairs(format_rows(HISTORIES), method=method) for method in (None, "cold-items"))
    cold_item = min(range(10), key=lambda item: hashlib.sha256(str(item).encode()).digest())
    is_cold = pairs.index.get_level_values("item_id") == cold_item
    assert cold_pairs["split"].equals(pairs["split"].mask(is_cold, "test"))
    assert read_pairs(format_rows(HISTORIES), cold_share=0.9)["split"].eq("test").sum() >= 45


def test_given_splits_are_kept_and_validation_is_carved(read_pairs):
    test_rows = [(0, 15, 1), (9, 0, 1), (1, 2, 999)]  # a new item, a new user, and a training pair
    unlabelled_rows = [(0, 15, 1), (8, 3, 1)]
    pairs = read_pairs(
        (format_rows(HISTORIES), "train"), (format_rows(test_rows), "test"), format_rows(unlabelled_rows)
    )
    assert list_pairs(pairs, "test") == [(0, 15), (9, 0)]
    assert list_pairs(pairs, "valid") == [(user, 9) for user in range(5)]
    assert pairs.loc[(1, 2), ["split", "weight", "timestamp"]].tolist() == ["train", 1, 103]
    assert pairs.loc[(8, 3), "split"] == "train"


def test_split_column_outranks_source_and_method_outranks_both(read_pairs):
    text = format_rows([(0, 0, "Train"), (0, 1, "dev"), (0, 2, "")], "user_id,item_id,Split")
    assert read_pairs((text, "test"))["split"].tolist() == ["train", "valid", "test"]
    assert sorted(read_pairs((text, "test"), method="folds")["fold"]) == [0, 1, 2]
    assert sorted(read_pairs("user_id,item_id,split\n0,0,yes\n0,1,no\n")["fold"]) == [0, 1]


@pytest.mark.parametrize(
    ("text", "options", "expected_message"),
    [
        ("user_id,item_id,split\n0,0,train\n0,1,tset\n", {}, "line 3: the split 'tset' is not one of"),
        ("user_id,item_id\n0,0\n", {"method": "given"}, "no source of interactions has a `split`"),
        ("user_id,item_id\n0,0\n0,1\n", {"method": "time"}, "needs interactions with different timestamps"),
        (format_rows(HISTORIES), {"test_start": "2024-01-01"}, "leaves no test pair.*from 1970-01-01"),
    ],
    ids=["label", "given", "time", "test_start"],
)
def test_impossible_split_is_reported(read_pairs, text, options, expected_message):
    with pytest.raises(InputError, match=expected_message):
        read_pairs(text, **options)


@pytest.mark.parametrize(
    ("names", "header", "separator"),
    [
        (("a.train.inter", "a.test.inter"), "user_id:token\titem_id:token\trating:float\ttimestamp:float\n", "\t"),
        (("ratings.csv", "ratings_test.csv"), "user_id,item_id,rating,timestamp\n", ","),
        (("u1.base", "u1.test"), "", "\t"),
    ],
)
def test_init_sets_splits_from_file_names(write_directory, names, header, separator):
    lines = [separator.join(map(str, (user, item, 5, 10**9 + time))) + "\n" for user, item, time in HISTORIES]
    directory = write_directory({names[0]: header + "".join(lines[:40]), names[1]: header + "".join(lines[40:])})
    (directory / "dataset.toml").write_text(scan_directory(directory).render_manifest(), encoding="utf-8")
    counts = check_sources(load_manifest(directory))["counts"]
    assert [counts[f"{split} interactions"] for split in SPLITS] == [36, 4, 10]
    assert counts["interactions split by method given"] == 50


def test_override_replaces_method_of_manifest(write_directory):
    sources = 'name = "shop"\nitems = "items.csv"\ninteractions = "orders.csv"\n'
    directory = write_directory({"dataset.toml": f'{sources}[split]\nmethod = "time"\ntest_start = 2024-01-01\n'})
    assert load_manifest(directory).split.test_start.timestamp() == 1704067200
    assert load_manifest(directory, overrides={"split.fold": 1}).split.base_method == "folds"
    assert load_manifest(directory, overrides={"split.method": "last"}).split.base_method == "last"
