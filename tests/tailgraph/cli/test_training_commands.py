"""The commands `train`, `run`, `evaluate` and `recommend` on the sample."""

import json
import re
from pathlib import Path

import pytest

from tests.tailgraph.forking_shell import ForkingShell
from tests.tailgraph.shell import TINY_OPTIONS, interrupt_process_group


@pytest.fixture(scope="module")
def training(tmp_path_factory):
    """A shell, and the `--json` report of the one run that was trained in it."""
    shell = ForkingShell(tmp_path_factory.mktemp("trained"))
    return shell, shell.run_json_command("train", "sample", *TINY_OPTIONS, "--set=graph.hops=1", "--seed=3", "--tail=0")


@pytest.fixture
def prefect_home(tmp_path, copy_prefect_database):
    return copy_prefect_database(tmp_path / "migrated-prefect")


def test_train_builds_snapshot_without_prefect(training):
    shell, report = training
    run_directory = Path(report["run"])
    assert run_directory.parent == shell.home / "runs"
    assert report["metrics"] == json.loads((run_directory / "metrics.json").read_text())
    plan = json.loads((run_directory / "plan.json").read_text())["plan"]
    assert (plan["model"], plan["seed"], plan["tail"], plan["config"]["epochs"]) == ("hycorec", 3, 0, 1)
    assert shell.run_json_command("query", "MATCH ()-[m:HAS_MEMBER]->() RETURN max(m.hop) AS hops") == [{"hops": 1}]
    assert not shell.prefect_home.exists()


def test_evaluate_applies_tail_penalty(training):
    shell, report = training
    penalized_report = shell.run_json_command("evaluate", Path(report["run"]).name, "--tail=3")
    assert penalized_report["metrics"]["new"]["tail_share@10"] > report["metrics"]["new"]["tail_share@10"]
    output = shell.run_expecting_success("tailgraph", "evaluate", "latest").stdout
    assert f"{report['metrics']['new']['recall@10']:.3f}" in output
    assert json.loads(Path(report["run"], "metrics.json").read_text()) == report["metrics"]


def test_recommend_omits_mentioned_item_and_lists_unknown_user(training):
    shell, report = training
    items = shell.run_json_command(
        "recommend", report["run"], "--say", "Hello", "--say", "I loved Toy Story", "-k", "119"
    )["items"]
    assert len(items) == 119
    assert list(items[0]) == ["item_id", "title", "score", "reasons", "popularity_level", "paths", "is_popular"]
    assert "Toy Story (1995)" not in [item["title"] for item in items]
    assert shell.run_json_command("recommend", "latest", "--user", "nobody")["unknown_ids"] == ["nobody"]


@pytest.mark.parametrize(
    "option",
    ["redial", "--model=ease", "--preset=paper", "--seed=0", "--tail=1", "--set=epochs=2", "--set=graph.hops=2"],
)
def test_resume_rejects_changed_option(training, option):
    shell, report = training
    option_name = "DATASET" if option == "redial" else option.split("=")[0]
    assert f"Leave out {option_name}." in shell.run_expecting_error("train", option, "--resume", report["run"])


def test_run_exits_cleanly_on_sigint_and_resumes(training, prefect_home):
    shell, finished_report = training
    options = ["sample", *TINY_OPTIONS, "--set=epochs=3", "--set=graph.hops=1"]
    with shell.start_process("tailgraph", "run", *options, PREFECT_HOME=str(prefect_home)) as process:
        assert any(", epoch 2" in line for line in process.stderr)
        stdout, stderr = interrupt_process_group(process)
    assert stdout == ""
    assert all(", epoch " in line for line in stderr.splitlines()), stderr
    (run_directory,) = set((shell.home / "runs").iterdir()) - {Path(finished_report["run"])}
    assert "--resume" in shell.run_expecting_error("evaluate", run_directory.name)

    resumed = shell.run_expecting_success(
        "tailgraph", "run", *options, "--resume=latest", "--json", PREFECT_HOME=str(prefect_home)
    )
    assert json.loads(resumed.stdout)["run"] == str(run_directory)
    assert re.findall(r", epoch (\d)", resumed.stderr)[0] != "1"
    assert shell.run_json_command("train", "--resume", run_directory.name) == json.loads(resumed.stdout)


def test_run_never_writes_neo4j_password(shell, empty_neo4j, films_directory, prefect_home):
    shell.environment |= empty_neo4j | {"PREFECT_HOME": str(prefect_home)}
    result = shell.run_expecting_success("tailgraph", "run", films_directory, "--model=popularity", "--json")
    assert json.loads(result.stdout)["metrics"]["model"] == "popularity"
    files = [file for directory in (prefect_home, shell.home) for file in directory.rglob("*") if file.is_file()]
    written_bytes = b"".join([result.stderr.encode(), *map(Path.read_bytes, files)])
    assert written_bytes.count(b"Loading films into neo4j") >= 2, "on the terminal and in Prefect's database"
    assert empty_neo4j["NEO4J_PASSWORD"].encode() not in written_bytes
