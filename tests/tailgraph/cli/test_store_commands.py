"""The commands `ingest`, `materialize`, `export` and `query`: their output and their imports."""

import csv
import io
import re
from pathlib import Path

import pytest

from tests.engines import embedded_store_only
from tests.tailgraph.forking_shell import ForkingShell


@pytest.fixture(scope="module")
def ingested_shell(tmp_path_factory):
    """A shell whose embedded store contains the sample."""
    shell = ForkingShell(tmp_path_factory.mktemp("ingested_shell"))
    shell.run_expecting_success("tailgraph", "ingest", "sample")
    return shell


@embedded_store_only
def test_each_step_prints_json(workspace, shell, films_directory):
    ingest_report = shell.run_json_command("ingest", films_directory)
    assert (ingest_report["nodes"]["Item"], ingest_report["nodes"]["Dialogue"]) == (36, 100)
    options = ["--set", "graph.popularity_levels=3"]
    assert shell.run_json_command("materialize", films_directory, *options)["nodes"]["Popularity"] == 3
    snapshot_directory = Path(shell.run_json_command("export", films_directory, *options)["snapshot"])
    assert snapshot_directory.parent == workspace.snapshots_directory
    assert (snapshot_directory / "graph.dgl").is_file()
    rows = shell.run_json_command(
        "query", "MATCH (i:Item) WHERE i.id = $id RETURN i.name AS name, $n AS n", "-p", 'id="1"', "-pn=2"
    )
    assert rows == [{"name": "Alien (1979)", "n": 2}]
    assert not shell.prefect_home.exists()


def test_csv_output_escapes_formulas(ingested_shell):
    cypher = "UNWIND $texts AS text RETURN text AS `=head`, -1 AS number, [1, 2] AS list"
    texts = r'texts=["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\tx", "a,\"b\"\nc", "1-1"]'
    output = ingested_shell.run_expecting_success("tailgraph", "query", cypher, "-p", texts, "--csv").stdout
    header, *rows = csv.reader(io.StringIO(output))
    assert header == ["'=head", "number", "list"]
    assert [row[0] for row in rows] == ["'=1+1", "'+1", "'-1", "'@SUM(A1)", "' =1", "'\tx", 'a,"b"\nc', "1-1"]
    assert rows[0][1:] == ["-1", "[1, 2]"]


def test_table_prints_markup_literally_and_escapes_control_characters(ingested_shell):
    text = "text=[bold]REC[/red] :smile: \x1b[2J"
    output = ingested_shell.run_expecting_success("tailgraph", "query", "RETURN $text AS `[i]name`", "-p", text).stdout
    assert r"[bold]REC[/red] :smile: \x1b[2J" in output
    assert "[i]name" in output


@pytest.mark.parametrize(
    ("arguments", "forbidden_packages"),
    [
        (["--help"], {"prefect", "torch", "dgl", "pandas", "numpy", "pydantic"}),
        (["query", "RETURN 1"], {"prefect", "torch", "dgl", "neo4j", "pandas", "pyarrow", "rapidfuzz"}),
        (["query", "--saved", "named_with", "-p", "item=alien"], {"prefect", "torch", "dgl"}),
        (["ingest", "sample"], {"prefect", "torch", "dgl"}),
        (["materialize", "sample"], {"prefect", "torch", "dgl"}),
    ],
)
def test_command_skips_unneeded_slow_imports(ingested_shell, arguments, forbidden_packages):
    import_log = ingested_shell.run_expecting_success("tailgraph", *arguments, PYTHONPROFILEIMPORTTIME="1").stderr
    imported_packages = set(re.findall(r"^import time:.*\| +(\w+)", import_log, re.MULTILINE))
    assert "typer" in imported_packages
    assert not imported_packages & forbidden_packages
