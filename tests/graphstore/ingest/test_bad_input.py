"""Invalid input raises one error that states the cause, and leaves the store unchanged."""

import traceback

import pytest

from graphstore import steps
from graphstore.engines import open_store
from graphstore.errors import InputError, StoreUnavailableError
from graphstore.ingest.provenance import compute_source_hashes
from graphstore.manifest import load_manifest
from graphstore.snapshot import Snapshot
from graphstore.workspace import Workspace
from tests.engines import embedded_store_only

SECRET = "not-the-real-password"


@embedded_store_only
def test_invalid_file_leaves_store_unchanged(workspace, write_dataset, build_snapshot, read_store_contents, shop):
    build_snapshot(workspace, write_dataset(shop))
    initial_contents = read_store_contents(workspace)
    shop["items"] += "5,Brazil,,,\n"  # a valid change, which must not be written either
    invalid_sources_by_message = {
        r"items.csv: no column `title`; the header has item_id, name": {"items": "item_id,name\n1,Alien\n"},
        r"dialogues.jsonl, line 2: not valid JSON": {"dialogues": '{"id": "1", "messages": []}\n{"id": "2", '},
        r"interactions.csv, line 2: the item '9' is not in": {"interactions": "user_id,item_id\nann,9\n"},
        r"reviews.jsonl, line 1: `item_id` is empty": {"reviews": [{"item_id": "", "text": "Good"}]},
        r"facts.tsv, line 1: expected head, relation and tail": {"knowledge": "a b c\n"},
        r"words.tsv, line 1: not a ConceptNet assertion": {"conceptnet": "a\tb\n"},
    }
    for message, invalid_source in invalid_sources_by_message.items():
        with pytest.raises(InputError, match=message):
            steps.ingest(workspace, write_dataset(shop | invalid_source))
    manifest = write_dataset(shop)
    (manifest.base_directory / "words.tsv").unlink()
    with pytest.raises(InputError, match=r"words\.tsv: no such file"):
        steps.ingest(workspace, manifest)
    with pytest.raises(InputError, match="unknown kind 'entities'"):
        steps.materialize_dataset(workspace, write_dataset(shop, overrides={"graph.hyperedges": "entities"}))
    assert read_store_contents(workspace) == initial_contents


@pytest.mark.parametrize("step", [steps.materialize_dataset, steps.export])
def test_materialize_and_export_require_ingest(workspace, write_dataset, shop, step):
    with pytest.raises(InputError, match="Run `tailgraph ingest`"):
        step(workspace, write_dataset(shop))


@embedded_store_only
def test_store_with_newer_format_is_rejected(workspace, write_dataset, shop):
    steps.ingest(workspace, write_dataset(shop))
    with open_store(workspace) as store:
        store.run_query("MATCH (d:Dataset) SET d.format = 99")
    with pytest.raises(InputError, match=r"format 99.*Upgrade"):
        steps.ingest(workspace, write_dataset(shop))


def test_damaged_or_newer_snapshot_is_rejected(tmp_path, write_dataset, build_snapshot, shop):
    workspace = Workspace.at(tmp_path / "workspace")
    snapshot_directory = workspace.snapshots_directory / build_snapshot(workspace, write_dataset(shop)).name
    for file_name, content, message in [
        ("graph.safetensors", "truncated", "graph files are damaged"),
        ("snapshot.json", '{"format": 99}', "format 99"),
        ("snapshot.json", "", "not a snapshot"),
    ]:
        (snapshot_directory / file_name).write_text(content, encoding="utf-8")
        with pytest.raises(InputError, match=message):
            Snapshot.load(snapshot_directory)


def test_damaged_embedded_store_is_reported_with_path(tmp_path, write_dataset, shop):
    workspace = Workspace.at(tmp_path)
    workspace.store_path.write_bytes(b"not a database" * 1000)
    with pytest.raises(InputError, match=r"graph\.lbug: the embedded store does not open"):
        steps.ingest(workspace, write_dataset(shop))


def test_unwritable_workspace_error_names_environment_variable(tmp_path, write_dataset, shop):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="TAILGRAPH_HOME"):
        steps.ingest(Workspace.at(tmp_path / "file"), write_dataset(shop))


@pytest.fixture
def get_ingest_error(tmp_path, write_dataset, shop):
    """Return a function that runs a failing ingest and returns its error.

    The error must be one line without the password, and the ingest must not fall back to the embedded store.
    """

    def run_failing_ingest(message):
        workspace = Workspace.at(tmp_path / "workspace")
        with pytest.raises(InputError, match=message) as caught:
            steps.ingest(workspace, write_dataset(shop))
        assert SECRET not in "".join(traceback.format_exception(caught.value))
        assert "\n" not in str(caught.value)
        assert not workspace.store_path.exists()
        return caught.value

    return run_failing_ingest


@pytest.mark.parametrize(
    ("uri", "message", "is_retryable"),
    [
        ("bolt://127.0.0.1:{port}", "is not available", True),
        ("neo4j://127.0.0.1:{port}", "is not available", True),
        ("http://127.0.0.1:{port}", "is not usable", False),
        ("127.0.0.1:{port}", "is not usable", False),
        ("bolt://neo4j:{secret}@127.0.0.1:{port}", "must not hold credentials", False),
    ],
)
def test_unreachable_or_invalid_neo4j_uri_is_reported(
    monkeypatch, free_ports, get_ingest_error, uri, message, is_retryable
):
    monkeypatch.setenv("NEO4J_URI", uri.format(port=free_ports(1)[0], secret=SECRET))
    monkeypatch.setenv("NEO4J_PASSWORD", SECRET)
    assert isinstance(get_ingest_error(message), StoreUnavailableError) == is_retryable


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"NEO4J_PASSWORD": SECRET}, "Check NEO4J_USERNAME and NEO4J_PASSWORD"),
        ({"NEO4J_PASSWORD": ""}, "Check NEO4J_USERNAME and NEO4J_PASSWORD"),
        ({"NEO4J_DATABASE": "absent"}, "no database 'absent'.*NEO4J_DATABASE"),
    ],
)
def test_wrong_neo4j_password_or_database_is_reported(use_neo4j, get_ingest_error, variables, message):
    use_neo4j(**variables)
    assert not isinstance(get_ingest_error(message), StoreUnavailableError), "a configuration error is not retryable"


VALID_MANIFEST = 'name = "x"\nitems = "i.csv"\ninteractions = "u.csv"\n'


@pytest.mark.parametrize(
    ("text", "overrides", "message"),
    [
        (VALID_MANIFEST + "[graph]\nhopz = 1", {}, "dataset.toml: unknown option 'graph.hopz'. Try: graph.hops"),
        (VALID_MANIFEST, {"graph.hopz": 1}, "--set: unknown option 'graph.hopz'. Try: graph.hops"),
        (VALID_MANIFEST, {"graph.hops": -1}, "graph.hops: Input should be greater"),
        (VALID_MANIFEST, {"split.fold": 5}, "split.fold: Input should be less than 5"),
        (VALID_MANIFEST + 'reviews = { path = "r.csv", colums = {} }', {}, "unknown option 'reviews.colums'"),
        (VALID_MANIFEST + "reviews = 3", {}, "reviews: "),
        (VALID_MANIFEST.replace('"x"', '"../x"'), {}, "name: "),
        ('name = "x"\nitems = "i.csv"', {}, "name a `dialogues` or an `interactions` file"),
        ("name = x", {}, "not valid TOML.*line 1"),
    ],
)
def test_invalid_manifest_is_rejected(tmp_path, text, overrides, message):
    (tmp_path / "dataset.toml").write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=message):
        load_manifest(tmp_path, overrides=overrides)


def test_unknown_dataset_error_lists_built_in_datasets():
    with pytest.raises(InputError, match=r"No dataset 'redail'.*sample, .*redial"):
        load_manifest("redail")


def test_built_in_dataset_without_url_reports_required_files():
    with pytest.raises(InputError, match=r"tgredial/valid_data\.pkl, .*TAILGRAPH_DATA.*RUCAIBox"):
        compute_source_hashes(load_manifest("tgredial"))
