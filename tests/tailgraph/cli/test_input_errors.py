"""Invalid input exits with code 2 and one error message, as `Shell.run_expecting_error` asserts."""

import socket

import pytest

from tests.tailgraph.shell import drop_dialogues


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        (["run", "sample", "--sed", "1"], "--sed"),
        (["run", "sample", "--seed", "one"], "--seed"),
        (["run", "nowhere"], "nowhere"),
        (["run", "dbbook"], "--data"),
        (["run", "redial", "--data", "empty"], "movies_with_mentions.csv"),
        (["run", "sample", "--model", "oracle"], "oracle"),
        (["run", "sample", "--preset", "best"], "best"),
        (["run", "sample", "--set", "epochs"], "KEY=VALUE"),
        (["run", "sample", "--set", "epoch=1"], "epochs"),
        (["run", "sample", "--set", "graph.hop=1"], "graph.hops"),
        (["run", "sample", "--tail", "-1"], "--tail"),
        (["run", "sample", "--device", "abacus"], "abacus"),
        (["run", "sample", "--resume", "latest"], "interrupted"),
        (["train"], "DATASET"),
        (["ingest", "sample", "--set", "epochs=1"], "epochs"),
        (["evaluate", "latest"], "tailgraph train"),
        (["recommend", "nothing"], "nothing"),
        (["query", "RETURN 1", "--csv"], "--csv"),
        (["query", "CREATE (:Item)"], "CREATE"),
    ],
)
def test_invalid_option_is_rejected_before_anything_is_written(shell, arguments, expected_text):
    assert expected_text in shell.run_expecting_error(*arguments)
    assert not shell.home.exists()
    assert not shell.prefect_home.exists()


@pytest.mark.parametrize("command", ["ingest", "train", "run", "schedule"])
def test_missing_source_file_is_reported(shell, command):
    (shell.copy_sample() / "facts.ttl").unlink()
    assert "facts.ttl: no such file" in shell.run_expecting_error(command, "shop")
    assert not (shell.prefect_home / "prefect.db").exists()


@pytest.mark.parametrize("command", ["train", "run"])
def test_dialogue_model_rejects_dataset_without_dialogues(shell, command):
    drop_dialogues(shell.copy_sample())
    assert "dialogues" in shell.run_expecting_error(command, "shop", "--model", "hycorec")
    assert not shell.home.exists()


def test_missing_column_is_reported(shell):
    items_path = shell.copy_sample() / "items.csv"
    items_path.write_text(items_path.read_text().replace("item_id,title", "item_id,name", 1))
    message = shell.run_expecting_error("ingest", "shop")
    assert "items.csv" in message
    assert "title" in message


def test_invalid_line_fails_flow_and_leaves_store_unchanged(shell, copy_prefect_database):
    server_log_path = copy_prefect_database(shell.prefect_home) / "tailgraph-server.log"
    server_log_path.unlink()
    dialogues_path = shell.copy_sample() / "dialogues.jsonl"
    shell.run_json_command("ingest", "shop")
    state_query = "MATCH (d:Dataset) WITH d MATCH (m:Message) RETURN d.state, d.sources, count(m)"
    state_before = shell.run_json_command("query", state_query)
    dialogues_path.write_text(dialogues_path.read_text() + "{broken\n")
    assert "dialogues.jsonl, line 701" in shell.run_expecting_error("run", "shop")
    assert server_log_path.exists(), "the error occurred before the flow started"
    assert shell.run_json_command("query", state_query) == state_before


@pytest.mark.parametrize("command", ["ingest", "run", "schedule"])
def test_unreachable_neo4j_is_reported(shell, free_ports, command):
    uri = f"bolt://127.0.0.1:{free_ports(1)[0]}"
    assert f"{uri} is not available" in shell.run_expecting_error(command, "sample", NEO4J_URI=uri)
    assert not (shell.prefect_home / "prefect.db").exists()
    assert not (shell.home / "graph.lbug").exists()


def test_wrong_neo4j_password_is_reported_but_not_printed(shell, neo4j):
    message = shell.run_expecting_error("run", "sample", **neo4j | {"NEO4J_PASSWORD": "not-the-password"})
    assert "NEO4J_PASSWORD" in message
    assert "not-the-password" not in message


def test_unreachable_prefect_server_is_reported(shell, free_ports):
    url = f"http://127.0.0.1:{free_ports(1)[0]}/api"
    assert "PREFECT_API_URL" in shell.run_expecting_error("run", "sample", PREFECT_API_URL=url)


def test_schedule_rejects_port_in_use(shell):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        assert "--port" in shell.run_expecting_error("schedule", "--port", str(listener.getsockname()[1]))


def test_schedule_rejects_invalid_cron_expression(shell):
    assert "--cron" in shell.run_expecting_error("schedule", "--cron", "daily")


def test_schedule_rejects_duplicate_dataset_names(shell):
    shell.copy_sample("sample")
    assert "named 'sample'" in shell.run_expecting_error("schedule", "name:sample", "./sample")
