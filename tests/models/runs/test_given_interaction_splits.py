"""Given and temporal splits of interactions, in serving and in the comparison of two runs."""

import numpy as np
import pytest

from graphstore.snapshot import Snapshot
from graphstore.snapshot.types import TRAIN, VALID
from models.advisor import Advisor
from models.metadata.plan import make_plan
from models.runs.holdout import build_shared_holdout
from models.train import train_run


@pytest.fixture
def build_shop(build_snapshot, tmp_path):
    """Return a function that builds the snapshot of 12 users, who each buy the items from 0 up in order."""

    def build_orders(item_count, labels=None):
        labels = labels or [""] * item_count
        rows = [f"u{user},{item},{item + 1},{labels[item]}\n" for user in range(12) for item in range(item_count)]
        (tmp_path / "items.csv").write_text("item_id,title\n" + "".join(f"{item},P{item}\n" for item in range(20)))
        (tmp_path / "orders.csv").write_text("user_id,item_id,timestamp,split\n" + "".join(rows))
        (tmp_path / "dataset.toml").write_text('name = "ordered"\nitems = "items.csv"\ninteractions = "orders.csv"\n')
        return build_snapshot(tmp_path)

    return build_orders


def test_given_test_pairs_are_neither_learned_nor_in_served_profiles(build_shop, tmp_path):
    snapshot_directory = build_shop(4, ["train", "train", "valid", "test"])
    advisor = Advisor(train_run(snapshot_directory, tmp_path / "runs", make_plan("ease"), "cpu"))
    assert advisor.ranker.popularity.counts.sum() == 12 * 3
    assert {int(item.item_id) for item in advisor.recommend(user="u0", k=20)} == set(range(3, 20))


def test_appended_pairs_do_not_follow_shared_validation_pairs(build_shop):
    old, new = (Snapshot.load(build_shop(item_count)) for item_count in (10, 20))
    _, new = build_shared_holdout(old, new, uses_dialogues=False)
    pairs = new.interactions
    assert set(pairs.timestamp[pairs.split == VALID]) == {8}
    assert np.count_nonzero(pairs.split == TRAIN) == 12 * 15
    assert pairs.timestamp[pairs.split == TRAIN].max() == 7
