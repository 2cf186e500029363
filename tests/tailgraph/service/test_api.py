"""Tests of the HTTP API against a real server."""

import gc
import json
import shutil
import socket
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import quote, urlsplit

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file
from typer.testing import CliRunner

from graphstore.errors import InputError
from graphstore.filesystem.polling import wait_until
from graphstore.workspace import Workspace
from models.advisor import ListOptions
from models.metadata.integrity import compute_checksums
from tailgraph.cli import app
from tailgraph.service import schemas
from tailgraph.service.binding import AccessPolicy, bind_socket
from tailgraph.service.http_protocol import MAX_HEADER_BYTES
from tailgraph.service.run_manager import RunManager
from tests.tailgraph.cli.maintenance.cli_helpers import update_json_file
from tests.tailgraph.service.http_client import get_item_ids, make_client
from tests.tailgraph.service.run_copies import add_latest_run
from tests.tailgraph.service.special_characters import SPECIAL_CHARACTER_ID, SPECIAL_CHARACTER_TITLE, TOKEN

JSON_HEADERS = {"Content-Type": "application/json"}


def make_user_messages(*texts):
    return [{"role": "user", "text": text} for text in texts]


@pytest.fixture(scope="module")
def client(base_url):
    with make_client(base_url) as client:
        yield client


@pytest.mark.parametrize("model", ["hycorec", "awing"])
def test_responses_match_recommend_command(serve_run, request, model):
    run = request.getfixturevalue(f"{model}_run")
    with serve_run(run, AccessPolicy(token=TOKEN)) as base_url, make_client(base_url) as client:
        client.headers["Authorization"] = f"Bearer {TOKEN}"
        user = client.get("/users").json()["users"][0]
        request_body = {"messages": make_user_messages("I loved Alien (1979)"), "user_id": user, "k": 5, "tail": 0.5}
        recommend_result, chat_result = (
            client.post(path, json=request_body).json() for path in ("/recommend", "/chat")
        )
        run_info = client.get("/about").json()
    options = ["--say", "I loved Alien (1979)", "--user", user, "-k", "5", "--tail", "0.5", "--json"]
    cli_output = json.loads(CliRunner().invoke(app, ["recommend", str(run), *options]).stdout)
    assert len(recommend_result["items"]) == 5
    assert recommend_result["items"] == chat_result["items"] == cli_output["items"]
    assert chat_result["reply"].strip()
    assert (run_info["run"], run_info["model"], run_info["dialogues"]) == (run.name, model, model == "hycorec")


def test_ordinal_indexes_shown_ids_up_to_limit(client):
    message = {"role": "user", "text": "tell me about number 2", "shown": ["absent", 1]}
    assert client.post("/chat", json={"messages": [message]}).json()["reply"].startswith("“Alien (1979)”")
    response = client.post("/chat", json={"messages": [message | {"shown": ["1"] * (schemas.MAX_K + 1)}]})
    assert response.status_code == 422 and "shown" in response.json()["detail"]


def test_items_and_exclude_change_recommendations(client):
    default_ids = get_item_ids(client.post("/recommend", json={}))
    personalized_ids = get_item_ids(client.post("/recommend", json={"items": [int(default_ids[0])]}))
    assert default_ids[0] not in personalized_ids
    assert personalized_ids[:9] != default_ids[1:]
    assert get_item_ids(client.post("/recommend", json={"exclude": default_ids[:2], "k": 8})) == default_ids[2:]
    all_ids = get_item_ids(client.post("/recommend", json={"k": schemas.MAX_K}))
    assert len(all_ids) == 121
    assert get_item_ids(client.post("/chat", json={"exclude": all_ids})) == []


@pytest.mark.parametrize("path", ["/recommend", "/chat"])
def test_list_options_apply_and_unknown_ids_are_skipped(client, path):
    default_result = client.post(path, json={"items": ["1"]}).json()
    result = client.post(path, json={"items": ["1", "x"], "exclude": ["y"], "user_id": "z"}).json()
    assert (default_result["unknown_ids"], sorted(result["unknown_ids"])) == ([], ["x", "y", "z"])
    assert result["items"] == default_result["items"]
    body = {"items": ["1"], "include": [1, 2]}
    assert get_item_ids(client.post(path, json=body)) == ["2"]
    assert sorted(get_item_ids(client.post(path, json=body | {"allow_repeats": True}))) == ["1", "2"]
    assert get_item_ids(client.post(path, json={"include": []})) == []
    (item,) = client.post(path, json={"filter": {"genre": "<i>noir</i>"}, "reasons": False}).json()["items"]
    assert (item["item_id"], item["reasons"], item["paths"]) == (SPECIAL_CHARACTER_ID, [], [])


def test_similar_items_take_options_as_query_parameters(client):
    path = f"/items/{quote(SPECIAL_CHARACTER_ID, safe='')}/similar"
    result = client.get(path, params={"k": 3}).json()
    item_ids = [item["item_id"] for item in result["items"]]
    assert (len(item_ids), result["unknown_ids"]) == (3, [])
    assert result["items"][0]["reasons"]
    response = client.get(path, params={"include": [*item_ids, "x"], "exclude": item_ids[0], "reasons": "false"})
    assert (get_item_ids(response), response.json()["unknown_ids"]) == (item_ids[1:], ["x"])
    assert response.json()["items"][0]["reasons"] == []
    response = client.get(f"/items/{item_ids[0]}/similar", params={"filter": '{"genre": "<i>noir</i>"}'})
    assert get_item_ids(response) == [SPECIAL_CHARACTER_ID]


def test_special_characters_in_title_and_id_are_preserved(client):
    (item,) = client.get("/items", params={"q": "zork", "k": 1}).json()["items"]
    assert (item["item_id"], item["title"]) == (SPECIAL_CHARACTER_ID, SPECIAL_CHARACTER_TITLE)
    edges = client.get(f"/items/{quote(SPECIAL_CHARACTER_ID, safe='')}/hyperedges").json()["hyperedges"]
    assert {SPECIAL_CHARACTER_TITLE, "<i>noir</i>"} <= {member["name"] for edge in edges for member in edge["members"]}


@pytest.mark.parametrize(
    ("body", "expected_status", "expected_detail"),
    [
        ('{"messages": [', 400, "not JSON"),
        pytest.param("[" * 100_000, 400, "body", id="deep"),
        (b'{"user_id": "\xff"}', 400, "body"),
        ("[]", 422, "body"),
        ("", 422, "body"),
        ('{"tail": NaN}', 422, "tail"),
        ('{"tail": 1e999}', 422, "tail"),
        ({"tail": -1}, 422, "tail"),
        ({"k": 0}, 422, "k: "),
        ({"k": True}, 422, "k: "),
        ({"k": schemas.MAX_K + 1}, 422, str(schemas.MAX_K)),
        ({"user": "u1"}, 422, "user: Extra"),
        ({"\ud800": 1}, 422, "unicode"),
        ({"user_id": "\ud800"}, 422, "user_id"),
        ({"filter": {"colour": "red"}}, 422, "colour"),
        ({"filter": []}, 422, "filter"),
        ('{"filter": {"genre": NaN}}', 422, "filter"),
        ({"filter": {"\ud800": "\ud800"}}, 422, "filter"),
        ({"include": ["1"] * (schemas.MAX_IDS + 1)}, 422, str(schemas.MAX_IDS)),
        ({"exclude": ["1"] * (schemas.MAX_IDS + 1)}, 422, str(schemas.MAX_IDS)),
        ({"messages": [{"role": "system", "text": ""}]}, 422, "messages.0.role"),
        ({"messages": make_user_messages("\ud800")}, 422, "messages.0.text"),
        (
            {"messages": make_user_messages("x" * (schemas.MAX_MESSAGE_LENGTH + 1))},
            422,
            str(schemas.MAX_MESSAGE_LENGTH),
        ),
        ({"messages": make_user_messages("x") * (schemas.MAX_MESSAGES + 1)}, 422, str(schemas.MAX_MESSAGES)),
        ({"messages": make_user_messages("x" * schemas.MAX_MESSAGE_LENGTH) * 6}, 422, "oldest"),
        ({"messages": make_user_messages("x" * schemas.MAX_BODY_BYTES)}, 413, "bytes"),
    ],
)
def test_invalid_body_is_rejected_with_detail(client, body, expected_status, expected_detail):
    response = client.post("/chat", content=json.dumps(body) if isinstance(body, dict) else body, headers=JSON_HEADERS)
    assert response.status_code == expected_status
    assert expected_detail in response.json()["detail"]


def test_invalid_size_content_type_and_path_are_rejected(client):
    chunks = (b" " * 2**16 for _ in range(schemas.MAX_BODY_BYTES // 2**16 + 1))
    assert client.post("/recommend", content=chunks, headers=JSON_HEADERS).status_code == 413
    assert client.post("/recommend", content=iter([b'{"k"', b": 1}"]), headers=JSON_HEADERS).status_code == 200
    assert client.post("/recommend", data={"k": 1}).status_code == 415
    for path, expected_status in [
        ("/recommend", 405),
        ("/items", 422),
        (f"/items?q={'x' * (schemas.MAX_SEARCH_LENGTH + 1)}", 422),
        ("/items?q=a&k=-1", 422),
        ("/items/%ED%A0%80/hyperedges", 404),
        ("/items/nothing/similar", 404),
        ("/items/1/similar?filter={", 422),
        ("/items/1/similar?filter=[]", 422),
        ('/items/1/similar?filter={"colour":"red"}', 422),
        ("/items/1/similar?in_stock=true", 422),
        ("/static/%2e%2e/drawing.py", 404),
        ("/static/%00", 404),
        ("/docs", 404),
        ("/redoc", 404),
    ]:
        response = client.get(path)
        assert (response.status_code, type(response.json()["detail"])) == (expected_status, str), path


def start_incomplete_request(base_url):
    """Send a request whose body is shorter than its Content-Length, and return the open connection."""
    connection = HTTPConnection(base_url.removeprefix("http://"), timeout=120)
    connection.request("POST", "/recommend", b"{", JSON_HEADERS | {"Content-Length": "2"})
    return closing(connection)


def test_incomplete_body_times_out(base_url, monkeypatch):
    monkeypatch.setattr("tailgraph.service.middleware._BODY_TIMEOUT_SECONDS", 0.05)
    with start_incomplete_request(base_url) as connection:
        response = connection.getresponse()
        assert response.status == 408
        assert "did not arrive" in json.load(response)["detail"]


def test_incomplete_headers_above_limit_are_rejected(base_url):
    address = urlsplit(base_url)
    with socket.create_connection((address.hostname, address.port), timeout=120) as connection:
        connection.sendall(b"GET /health HTTP/1.1\r\nHost: localhost\r\nCookie: ".ljust(MAX_HEADER_BYTES + 1, b"x"))
        assert connection.recv(12) == b"HTTP/1.1 400"


def test_concurrent_requests_get_their_own_responses(client):
    bodies = [{"items": [str(index)], "k": index, "reasons": index % 2 == 0} for index in range(1, 12)]
    bodies[4] = {"filter": {"colour": "red"}}

    def fetch_result(body):
        response = client.post("/recommend", json=body)
        return response.status_code, [(item["item_id"], item["reasons"]) for item in response.json().get("items", [])]

    with ThreadPoolExecutor(len(bodies)) as executor:
        results = list(executor.map(fetch_result, bodies))
    assert results == list(map(fetch_result, bodies))
    assert [status for status, _ in results] == [200] * 4 + [422] + [200] * 6


def test_connection_limit_returns_503_until_connections_close(serve_run, awing_run, monkeypatch):
    def get_health_status():
        with make_client(base_url) as client:
            return client.get("/health").status_code

    monkeypatch.setattr("tailgraph.service.server._MAX_CONNECTIONS", 3)
    with serve_run(awing_run) as base_url:
        # Idle connections count too. One with a request could itself get the 503, and close.
        address = urlsplit(base_url).hostname, urlsplit(base_url).port
        with socket.create_connection(address), socket.create_connection(address):
            assert get_health_status() == 503
        assert any(get_health_status() == 200 for _ in range(100))  # the server detects the disconnects asynchronously


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(
    st.lists(
        st.fixed_dictionaries(
            {
                "role": st.sampled_from(["user", "assistant"]),
                "text": st.lists(st.text() | st.sampled_from([SPECIAL_CHARACTER_TITLE, "no", "alien", "@1", '"'])).map(
                    " ".join
                ),
            }
        ),
        max_size=4,
    )
)
def test_chat_accepts_arbitrary_messages(client, messages):
    assert client.post("/chat", json={"messages": messages, "k": 2}).status_code == 200


def test_openapi_schema_lists_routes_and_request_fields(client):
    schema = client.get("/openapi.json").json()
    assert {"/recommend", "/chat", "/items", "/items/{item_id}/hyperedges", "/health"} <= schema["paths"].keys()
    properties = schema["components"]["schemas"]["Question"]["properties"]
    assert properties.keys() == {"messages", "user_id", "k", "tail", "items", "exclude", *ListOptions.__annotations__}
    assert "ItemRecord" in json.dumps(schema["paths"]["/items"]["post"]["requestBody"])
    assert properties["k"]["maximum"] == schemas.MAX_K


def test_loopback_server_rejects_other_host_headers(client):
    for host, expected_status in [
        ("localhost:1", 200),
        ("[::1]:1", 200),
        ("shop.test", 400),
        ("127.0.0.1.shop.test", 400),
    ]:
        response = client.get("/health", headers={"Host": host})
        assert response.status_code == expected_status, host
        assert response.headers["Content-Security-Policy"].startswith("default-src 'none'; script-src 'self';")


def test_token_is_required_except_for_page_and_health(serve_run, hycorec_run):
    with (
        serve_run(hycorec_run, AccessPolicy(is_loopback=False, token=TOKEN)) as base_url,
        make_client(base_url) as client,
    ):
        for header in [b"", b"Bearer", f"Bearer {TOKEN}x".encode(), f"Basic {TOKEN}".encode(), b"Bearer \xff"]:
            assert client.post("/recommend", json={}, headers={"Authorization": header}).status_code == 401
        for path in ["/about", "/users", "/items?q=a", "/items/1/hyperedges", "/openapi.json", "/static/%2e%2e/about"]:
            assert client.get(path).status_code == 401
        assert [client.get(path).status_code for path in ("/", "/static/page.js")] == [200, 200]
        assert client.get("/health").json() == {"status": "ok", "run": None}
        client.headers.update({"Authorization": f"Bearer {TOKEN}", "Host": "shop.test"})
        assert get_item_ids(client.post("/recommend", json={}))
        assert client.get("/health").json()["run"] == hycorec_run.name


def test_non_loopback_host_requires_token(monkeypatch):
    bound_hosts, create_server = [], socket.create_server

    def create_loopback_server(address, **_):
        bound_hosts.append(address[0])
        return create_server(("127.0.0.1", 0))

    monkeypatch.setattr(socket, "create_server", create_loopback_server)
    for token, host in [("", "0.0.0.0"), ("", "::"), ("", "0"), ("short", "0.0.0.0")]:
        monkeypatch.setenv("TAILGRAPH_TOKEN", token)
        with pytest.raises(InputError, match="TAILGRAPH_TOKEN"):
            bind_socket(host, 0)
    assert not bound_hosts
    monkeypatch.setenv("TAILGRAPH_TOKEN", TOKEN)
    listener, access = bind_socket("0.0.0.0", 0)
    listener.close()
    assert (bound_hosts, access) == (["0.0.0.0"], AccessPolicy(is_loopback=False, token=TOKEN))
    assert TOKEN not in repr(access)


def test_latest_run_reloads_without_failed_requests(serve_run, hycorec_run, awing_run, tmp_path):
    workspace = Workspace.at(tmp_path)
    add_latest_run(hycorec_run, workspace, "old")
    run_manager = RunManager(workspace, "latest")
    old_ranker_ref = weakref.ref(run_manager.current_run.advisor.ranker)

    def request_until_reloaded(base_url):
        run_names, deadline = [], time.monotonic() + 120
        with make_client(base_url) as client:
            while "new" not in run_names and time.monotonic() < deadline:
                response = client.post("/recommend", json={"items": ["1"]})
                assert len(get_item_ids(response)) == 10
                run_names.append(response.headers["Tailgraph-Run"])
        return run_names

    with serve_run(run_manager) as base_url, ThreadPoolExecutor(3) as executor:
        futures = [executor.submit(request_until_reloaded, base_url) for _ in range(3)]
        add_latest_run(awing_run, workspace, "new")
        with run_manager.watch_latest_run():
            results = [future.result() for future in futures]
        assert [(run_names[0], run_names[-1]) for run_names in results] == [("old", "new")] * 3
        gc.collect()
        assert old_ranker_ref() is None


def write_nan_weights(run_directory):
    weights = load_file(run_directory / "weights.safetensors")
    nan_weights = {
        name: tensor * float("nan") if tensor.is_floating_point() else tensor.clone()
        for name, tensor in weights.items()
    }
    save_file(nan_weights, run_directory / "weights.safetensors")
    update_json_file(run_directory / "run.json", sha256=compute_checksums(run_directory))


def test_corrupt_run_does_not_replace_current_run(awing_run, tmp_path, caplog):
    workspace = Workspace.at(tmp_path)
    first_directory = add_latest_run(awing_run, workspace, "first")
    run_manager = RunManager(workspace, "latest")
    for name, corrupt_run in {
        "empty-metadata": lambda run_directory: (run_directory / "run.json").write_text("{}"),
        "nan-weights": write_nan_weights,
        "truncated-weights": lambda run_directory: (run_directory / "weights.safetensors").write_bytes(b"bad"),
    }.items():
        run_directory = add_latest_run(awing_run, workspace, name, corrupt_run)
        run_manager.reload_latest_run()
        run_manager.reload_latest_run()
        assert run_manager.current_run.directory == first_directory
        assert caplog.text.count(f"because {name} does not work") == 1
    shutil.copy(awing_run / "weights.safetensors", run_directory)
    run_manager.reload_latest_run()
    assert run_manager.current_run.directory == run_directory
    shutil.rmtree(workspace.runs_directory)
    run_manager.reload_latest_run()
    assert run_manager.current_run.advisor.recommend(items=["1"])


def is_serving(client):
    try:
        return client.get("/health").is_success
    except httpx.TransportError:
        return False


def test_serve_command_reports_url_and_port_in_use_and_finishes_requests_on_sigterm(shell, hycorec_run):
    with shell.start_process("tailgraph", "serve", str(hycorec_run), "--port", "0", "--json") as server:
        cli_output = json.loads(server.stdout.readline())
        assert cli_output["url"].startswith("http://127.0.0.1:")
        with make_client(cli_output["url"]) as client:
            assert client.get("/health").json() == {"status": "ok", "run": hycorec_run.name}
        assert "already in use" in shell.run_expecting_error(
            "serve", str(hycorec_run), "--port", cli_output["url"].rpartition(":")[2]
        )
        with start_incomplete_request(cli_output["url"]) as connection, make_client(cli_output["url"]) as client:
            client.get("/health")  # the server has then accepted the earlier connection
            server.terminate()
            assert wait_until(lambda: not is_serving(client), 120)
            connection.send(b"}")
            assert len(json.load(connection.getresponse())["items"]) == 10
        stdout, stderr = server.communicate(timeout=120)
    assert (server.returncode, stdout) == (0, "")
    assert "Traceback" not in stderr
