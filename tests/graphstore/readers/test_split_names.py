"""Recognition of split names in the names of files and directories."""

from pathlib import Path

import pytest

from graphstore.errors import InputError
from graphstore.readers.split_names import infer_file_splits

ROOT = Path("/exports/test")  # its name applies to all files, so it names no split


@pytest.mark.parametrize(
    "expected",
    [
        {"train.tsv": "train", "dev.tsv": "valid", "test.tsv": "test"},
        {"train_data.jsonl.gz": "train", "Validation Set.csv": "valid", "chatsTest.json": "test"},
        {"train-00000-of-00002.parquet": "train", "val2.parquet": "valid", "test-00000-of-00001.parquet": "test"},
        {"shop.training.json": "train", "shop.devset.json": "valid", "shop.TEST.json": "test"},
        {"train/chats.jsonl": "train", "dev/2024/chats.jsonl": "valid", "test/chats.jsonl": "test"},
        {"train_test_split/train.csv": "train", "train_test_split/test.csv": "test"},
        {"train_val.csv": "train", "test_unseen.csv": "test"},
        {"test_shop_train.csv": "train", "test_shop_test.csv": "test"},
        {"chats.jsonl": "train", "test.jsonl": "test"},
        {"shoes.jsonl": "train", "test_shoes.jsonl": "test"},
        {"train.jsonl": "train", "latest.jsonl": "train", "eval.jsonl": "test"},
        {"train.jsonl": "train", "eval.jsonl": "valid", "test.jsonl": "test"},
        {"development.jsonl": "valid", "eval.jsonl": "test", "test.jsonl": "test"},
        {"train.jsonl": None, "latest.jsonl": None},
        {"contest.csv": None, "device.csv": None, "invalid.csv": None, "restrained.csv": None},
        {"running_shoes.csv": None, "training_shoes.csv": None},
        {"support.csv": None, "test_drive_chats.csv": None},
        {"training_shoes.csv": None, "test_drive.csv": None},
        {"test-00000-of-00002.json": None, "test-00001-of-00002.json": None},
        {"test.jsonl": None},
        {},
    ],
    ids=" ".join,
)
def test_splits_are_inferred_from_whole_words(expected):
    splits = infer_file_splits([ROOT / name for name in sorted(expected)])
    assert splits == {ROOT / name: split for name, split in expected.items()}


def test_files_are_ordered_by_split_with_named_files_first():
    names = ["train.csv", "latest.csv", "dev.csv", "test.csv"]
    assert [path.name for path in infer_file_splits([ROOT / name for name in sorted(names)])] == names


def test_union_of_splits_is_rejected():
    with pytest.raises(InputError, match=r"all_chats\.csv: may repeat the test data.*`split`"):
        infer_file_splits([ROOT / name for name in ("all_chats.csv", "test.csv", "train.csv")])
