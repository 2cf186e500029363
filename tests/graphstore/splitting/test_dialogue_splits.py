"""Assignment of dialogues to the training, validation and test splits."""

import pytest

from graphstore.errors import InputError
from graphstore.readers.diagnostics import SourceLocation
from graphstore.readers.dialogues import Dialogue
from graphstore.splitting.dialogues import assign_splits


def compute_splits(labels):
    """Return the assigned splits of dialogues whose source file gives them these split `labels`."""
    dialogues = [
        Dialogue(SourceLocation("dialogues.jsonl", line_number), str(line_number), "", label, [])
        for line_number, label in enumerate(labels, 1)
    ]
    assign_splits(dialogues)
    return [dialogue.split for dialogue in dialogues]


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ([None] * 20, ["train"] * 16 + ["valid"] * 2 + ["test"] * 2),
        ([None] * 3, ["train", "valid", "test"]),
        ([None], ["train"]),
        (["train"] * 20 + ["test"], ["train"] * 18 + ["valid"] * 2 + ["test"]),
        (["valid", "valid", "test"], ["train", "valid", "test"]),
    ],
)
def test_assign_splits_fills_missing_splits(labels, expected):
    assert compute_splits(labels) == expected


@pytest.mark.parametrize(
    ("labels", "error_pattern"),
    [
        (["train", None], "line 2: no `split`"),
        (["archive"], "line 1: the split 'archive' is not one of"),
    ],
)
def test_assign_splits_rejects_partial_or_unknown_labels(labels, error_pattern):
    with pytest.raises(InputError, match=error_pattern):
        compute_splits(labels)
