"""Tests of the exports, and of the list options of the commands."""

import json

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import tailgraph
from tailgraph.api import export
from tests.tailgraph.api.shop_frames import FORMULA_TITLE, make_orders
from tests.tailgraph.cli.maintenance.cli_helpers import get_cli_error, get_cli_json, get_cli_output, invoke_cli

READER_BY_FORMAT = {
    "parquet": pd.read_parquet,
    "csv": lambda path: pd.read_csv(path, converters={"reasons": json.loads, "vector": json.loads}),
    "jsonl": lambda path: pd.read_json(path, lines=True),
}


@pytest.mark.parametrize("file_format", READER_BY_FORMAT)
def test_exported_files_equal_frames(file_format, shop_model, shop_home, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(export, "_ROWS_PER_TABLE", 100)
    monkeypatch.setattr(export, "_VALUES_PER_VECTOR_TABLE", 20)
    caplog.set_level("INFO", "tailgraph")
    path = tmp_path / f"rows.{file_format}"
    report = get_cli_json("recommend", "latest", "--all-users", "--output", path, "-k7")
    assert report == {"output": str(path), "users": 30, "rows": 210, "unknown_ids": []}
    assert "Exported 210 rows" in caplog.text
    expected_lists = shop_model.recommend(k=7)
    if file_format == "csv":
        assert FORMULA_TITLE in expected_lists["title"].tolist()
        expected_lists["title"] = expected_lists["title"].replace(FORMULA_TITLE, f"'{FORMULA_TITLE}")
    elif file_format == "parquet":
        assert pq.ParquetFile(path).num_row_groups == 2
    pd.testing.assert_frame_equal(READER_BY_FORMAT[file_format](path), expected_lists, check_dtype=False)

    assert get_cli_json("vectors", "latest", "--output", path)["items"] == 12
    vectors = READER_BY_FORMAT[file_format](path).sort_values("item_id")
    np.testing.assert_allclose(np.stack(vectors["vector"]), shop_model.get_item_vectors(), atol=1e-6)


def test_export_includes_posted_changes_and_lists_unknown_users(shop_home, tmp_path):
    model = tailgraph.load()
    model.add_items({"item_id": ["kite"]})
    (tmp_path / "users.txt").write_text("1\nnobody\n")
    arguments = "--users", tmp_path / "users.txt", "--output", tmp_path / "lists.parquet", "--include=kite"
    assert get_cli_json("recommend", "latest", *arguments)["unknown_ids"] == ["nobody"]
    lists = pd.read_parquet(tmp_path / "lists.parquet")
    assert lists[["user_id", "item_id"]].values.tolist() == [["1", "kite"], ["nobody", "kite"]]
    assert model.export_recommendations(tmp_path / "lists.parquet", [1, 404], include=[]) == (2, 0, [404])
    assert list(pd.read_parquet(tmp_path / "lists.parquet")) == list(lists)


def test_interrupted_export_keeps_previous_file(shop_model, tmp_path, monkeypatch):
    def yield_one_ranking(*_, **__):
        yield shop_model.advisor.recommend(user=0)
        raise KeyboardInterrupt

    monkeypatch.setattr(export, "_ROWS_PER_TABLE", 1)
    monkeypatch.setattr(shop_model.advisor, "recommend_to", yield_one_ranking)
    (path := tmp_path / "lists.csv").write_text("previous")
    with pytest.raises(KeyboardInterrupt):
        shop_model.export_recommendations(path)
    assert path.read_text() == "previous" and list(tmp_path.iterdir()) == [path]


def test_commands_apply_list_options(shop_home, caplog):
    def list_items(*arguments):
        return {int(item["item_id"]): item["reasons"] for item in get_cli_json(*arguments)["items"]}

    filters = "--filter=in_stock=true", '--filter={"price": {"gte": 60, "lte": 80}}'
    assert list_items("recommend", "latest", "--user=0", *filters, "--no-reasons") == {6: [], 8: []}
    assert list(list_items("similar", "latest", 6, *filters)) == [8]
    bought_item = make_orders()["product_id"][0]
    arguments = "recommend", "latest", "--user=0", f"--include={bought_item}"
    assert (list(list_items(*arguments)), list(list_items(*arguments, "--allow-repeats"))) == ([], [bought_item])
    for options, has_counts in [([], True), (["--hide-counts"], False)]:
        reasons = str(list(list_items("similar", "latest", 6, *options).values()))
        assert any(map(str.isdigit, reasons)) == has_counts

    chat_result = invoke_cli("chat", "latest", "--user=nobody", *filters, "--json")
    assert json.loads(chat_result.stdout) == {"turns": [], "unknown_ids": ["nobody"]}
    assert get_cli_json("recommend", "latest", "--item=404")["unknown_ids"] == ["404"] and not caplog.text
    get_cli_output("recommend", "latest", "--item=404")
    assert "Unknown ids (1): '404'" in caplog.text
    assert len(get_cli_output("recommend", "latest", "--all-users", "-k1").splitlines()) == 30


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["--output=lists.csv"], "--output needs --all-users or --users"),
        (["--all-users", "--users=users.txt"], "not both"),
        (["--all-users", "--user=1"], "--all-users uses each user's stored history"),
        (["--all-users", "--output=lists.xlsx"], "must end in one of .parquet, .csv, .jsonl"),
        (["--all-users", "--output=absent/lists.csv"], "the directory absent does not exist"),
        (["--filter=in_stock"], "--filter must be KEY=VALUE or a JSON object"),
        (["--filter={price: 5}"], "--filter must be KEY=VALUE or a JSON object"),
        (["--filter=price=5", '--filter={"price": 6}'], "--filter has the key 'price' twice"),
    ],
)
def test_invalid_options_are_rejected_before_run_is_loaded(arguments, expected_message):
    assert expected_message in get_cli_error("recommend", "absent-run", *arguments)
