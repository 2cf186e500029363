"""A study repeats its seeds on a dataset that is not split into folds."""

import pytest

from flows.jobs.studies import load_validated_study


@pytest.mark.parametrize(
    ("interactions", "overrides", "expected_folds"),
    [
        ('"orders.csv"', {}, (0, 1, 2, 3, 4)),
        ('"orders.csv"', {"split.method": "leave-one-out"}, ()),
        ('{ path = "orders.csv", split = "train" }', {}, ()),
    ],
)
def test_folds_apply_unless_another_split_is_selected(tmp_path, interactions, overrides, expected_folds):
    (tmp_path / "items.csv").write_text("item_id,title\n1,Mug\n")
    (tmp_path / "orders.csv").write_text("user_id,item_id\nann,1\n")
    (tmp_path / "dataset.toml").write_text(f'name = "shop"\nitems = "items.csv"\ninteractions = {interactions}\n')
    assert load_validated_study("awing", str(tmp_path), None, overrides)[0].folds == expected_folds
