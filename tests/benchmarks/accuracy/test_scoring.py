"""The accuracy benchmark's scorer and splits, on inputs whose results are computed by hand."""

import json

import numpy as np
import pandas as pd
import pytest

from benchmarks.accuracy import scoring
from benchmarks.accuracy.interaction_files import group_items_by_user, split_last_items
from benchmarks.accuracy.redial_files import read_redial_targets


def test_recall_and_coverage_count_a_missing_list_as_a_miss():
    lists = {"u": ["a", "b", "c"], "v": ["b", "d", "a"], "no targets": ["e", "f"]}
    targets = {"u": ["a", "c", "x"], "v": ["d"], "no list": ["a"], "no targets": []}
    assert scoring.compute_user_recall(lists, targets, 2) == pytest.approx((1 / 3 + 1 + 0) / 3)
    assert scoring.compute_target_recall(lists, targets, 2) == 2 / 5
    assert scoring.compute_coverage(lists, targets, 2, item_count=10) == 3 / 10


def test_ranking_drops_excluded_items_and_breaks_ties_against_targets():
    scores = np.array([[1, 1, 9, 2], [1, 1, 0, -np.inf]])
    lists = scoring.rank_items(scores, ["u", "v"], list("abcd"), {"u": ["a"], "v": ["b"]}, {"u": ["c", "unranked"]})
    assert lists == {"u": ["d", "b", "a"], "v": ["a", "b", "c"]}


@pytest.mark.parametrize(("differences", "expected"), [([1, 2, 0, 1], 2 / 8), ([3, -1, 1], 6 / 8), ([0, 0], 1)])
def test_paired_p_value_is_the_share_of_sign_flips_with_as_large_a_sum(differences, expected):
    assert scoring.compute_paired_p_value(differences) == pytest.approx(expected, abs=0.01)


def test_last_items_follow_numeric_timestamps_and_then_row_order():
    timestamps = ["10", "9", "10", "1", "2", "3"]
    pairs = pd.DataFrame({"user_id": list("uuuuuv"), "item_id": list("zbacde"), "timestamp": timestamps})
    earlier, last = map(group_items_by_user, split_last_items(pairs, 0.2))
    assert (earlier, last) == ({"u": ["c", "d", "b", "z"], "v": ["e"]}, {"u": ["a"]})


def test_redial_targets_and_head_come_from_the_source_files(tmp_path):
    def render_dialogue(*texts):
        messages = [{"text": text, "senderWorkerId": index % 2} for index, text in enumerate(texts)]
        return json.dumps({"conversationId": 7, "respondentWorkerId": 0, "messages": messages}) + "\n"

    (tmp_path / "items.csv").write_text("movieId\n1\n2\n3\n4\n5\n")
    (tmp_path / "train.jsonl").write_text(render_dialogue("@1 @2", "@1", "@1") + render_dialogue("@2"))
    (tmp_path / "test.jsonl").write_text(render_dialogue("@1", "@2", "@1, @2 or @3? @3!"))
    (tmp_path / "dataset.toml").write_text(
        'items = "items.csv"\n'
        'dialogues = [{path = "train.jsonl", split = "train"}, {path = "test.jsonl", split = "test"}]'
    )
    redial = read_redial_targets(tmp_path)
    assert redial.by_track == {"all": {("7", 2): {"1", "2", "3"}}, "new": {("7", 2): {"3"}}}
    assert (redial.head_item_ids, redial.item_count) == ({"2"}, 5)
