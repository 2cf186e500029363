"""Assign each dialogue to the training, validation or test split."""

from graphstore.readers.diagnostics import get_diagnostics
from graphstore.readers.dialogues.dialogue import Dialogue
from graphstore.readers.split_names import SPLIT_BY_ALIAS
from graphstore.snapshot.types import SPLITS

# The diagnostic count that tells export that no source file names the splits.
UNLABELLED_COUNT_NAME = "dialogues split in order"


def assign_splits(dialogues: list[Dialogue]) -> None:
    """Normalize each dialogue's `split` in place, or split unlabelled `dialogues` 80/10/10 in list order.

    Without a training split, the validation dialogues are used for training. Without a validation split, the last
    tenth of the training dialogues is used for validation.
    """

    def select_split(split: str | None) -> list[Dialogue]:
        return [dialogue for dialogue in dialogues if dialogue.split == split]

    def set_split(subset: list[Dialogue], split: str) -> None:
        for dialogue in subset:
            dialogue.split = split

    def take_last_tenth(subset: list[Dialogue], total_count: int) -> list[Dialogue]:
        return subset[-max(total_count // 10, 1) :] if len(subset) > 1 else []

    for dialogue in dialogues:
        if (label := dialogue.split) is not None:
            if not (split := SPLIT_BY_ALIAS.get(label.strip().lower())):
                dialogue.location.report_error(f"the split {label!r} is not one of {', '.join(SPLITS)}.")
            dialogue.split = split or "train"
    if unlabelled := select_split(None):
        if len(unlabelled) < len(dialogues):
            unlabelled[0].location.report_error("no `split`, although other dialogues have one. Set it on all or none.")
        get_diagnostics().counts[UNLABELLED_COUNT_NAME] = len(unlabelled)
        set_split(take_last_tenth(dialogues, len(dialogues)), "test")
        set_split(take_last_tenth(select_split(None), len(dialogues)), "valid")
        set_split(select_split(None), "train")
    if not select_split("train"):
        set_split(select_split("valid"), "train")
    if not select_split("valid"):
        set_split(take_last_tenth(select_split("train"), len(select_split("train"))), "valid")
