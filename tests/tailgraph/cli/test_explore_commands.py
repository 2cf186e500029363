"""The commands `query --saved` and `show`."""

import json

import pytest
from typer.testing import CliRunner

from graphstore import steps
from graphstore.errors import InputError
from graphstore.manifest import load_manifest
from graphstore.workspace import Workspace
from tailgraph.cli import app


@pytest.fixture(scope="module")
def run_cli(tmp_path_factory):
    """A function that runs a command in process, on a store with two items, and returns its standard output."""
    directory = tmp_path_factory.mktemp("shop")
    (directory / "items.csv").write_text('item_id,title,genres\n1.50,[b]REC[/b],horror\nnull,"=1+1",horror\n')
    (directory / "interactions.csv").write_text("user_id,item_id\nann,1.50\nann,null\n")
    (directory / "dataset.toml").write_text('name = "shop"\nitems = "items.csv"\ninteractions = "interactions.csv"\n')
    for step in (steps.ingest, steps.materialize_dataset):
        step(Workspace.at(directory), load_manifest(directory))
    runner = CliRunner(env={"TAILGRAPH_HOME": str(directory), "COLUMNS": "200"})
    return lambda *arguments: runner.invoke(app, arguments, catch_exceptions=False).stdout


def test_saved_queries_are_listed_run_and_printed(run_cli):
    parameters_by_name = {
        query["name"]: query["parameters"] for query in json.loads(run_cli("query", "--list", "--json"))
    }
    assert parameters_by_name["shared"] == "dataset, item, other"
    arguments = ["query", "--saved", "shared", "-p", "item=1.50", "-p", 'other="null"']
    assert json.loads(run_cli(*arguments, "--json"))[0] == {"through": "genre", "count": 1, "examples": ["horror"]}
    assert run_cli("query", run_cli(*arguments, "--print"), "--json") == run_cli(*arguments, "--json")
    assert "null,'=1+1," in run_cli("query", "--saved", "tail_near", "-p", "item=1.50", "--csv")


def test_result_above_table_row_limit_is_printed_as_csv(run_cli):
    lines = run_cli("query", "UNWIND range(1, 2001) AS n RETURN n, $text AS text", "-p", "text=\x1b").splitlines()
    assert lines == ["n,text", *(rf"{n},\x1b" for n in range(1, 2002))]


def test_show_prints_hyperedges_and_popularity(run_cli):
    output = run_cli("show", "shop", "1.50")
    assert output.startswith("[b]REC[/b]: item 1.50 of shop\nPopularity ")
    assert "[b]REC[/b], horror" in output
    assert "Items by popularity" in run_cli("show", "shop", "ann")


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [
        (["query"], "Pass exactly one of"),
        (["query", "RETURN 1", "--saved", "hubs"], "Pass exactly one of"),
        (["query", "RETURN 1", "--print"], "--saved"),
        (["query", "--saved", "hubs", "--timeout", "0"], "query timeout must be"),
        (["show", "shop", "ann", "--as", "film"], "item, entity, word, user"),
        (["show", "shop", "ann", "--limit", "0"], "limit"),
        (["show", "shop", "ann", "--html", "absent/ann.html"], "No such file"),
    ],
)
def test_invalid_arguments_are_rejected(run_cli, arguments, expected_error):
    with pytest.raises(InputError, match=expected_error):
        run_cli(*arguments)
