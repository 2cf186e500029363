"""Checks that the store, runs and checkpoints of the first release still load with the same results."""

import json
import shutil
import sys

import pytest
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from graphstore.errors import InputError
from models.advisor import Advisor
from models.registry import BUILT_IN
from tests.tailgraph.cli.maintenance.cli_helpers import (
    get_cli_json,
    load_released_advisor,
    read_released_results,
    unpack_fixture,
)

SNAPSHOT_NAME = "films-2a8b442b2e608a63"
# Format 2 leaves validation pairs out of the popularity, and samples test pairs too.
RECOMPUTED_ARRAYS = {"graph.popularity", "graph.popularity_level", "interactions.to_user", "interactions.to_item"}
NETWORK_RUNS = [
    "hycorec",
    "hycorec-paper",
    "hycorec-replies",
    "mhim",
    "kbrd",
    "sasrec",
    "awing",
    "awing-paper",
    "awing-graph-layers",
    "bprmf",
    "lightgcn",
    "ktup",
    "ips-cn",
    "esam",
]
COUNTING_RUNS = [
    "repeat",
    "item-knn",
    "ease-graph",
    "ease-dialogues",
    "ease-interactions",
    "popularity-dialogues",
    "popularity-interactions",
]


def read_json(path):
    return json.loads(path.read_bytes())


def flatten_json(value, path=()):
    """Return the scalars of a JSON value by their key paths, because `pytest.approx` rejects nested containers."""
    if not isinstance(value, dict | list):
        return {path: value}
    children = value.items() if isinstance(value, dict) else enumerate(value)
    return {leaf: scalar for key, child in children for leaf, scalar in flatten_json(child, (*path, key)).items()}


def assert_contains_values(actual, expected, tolerance=1e-4):
    """Assert that `actual` has every scalar of `expected` under the same key path. Additional keys are allowed."""
    actual_values = flatten_json(actual)
    for path, value in flatten_json(expected).items():
        if isinstance(value, float):
            assert actual_values[path] == pytest.approx(value, rel=tolerance, abs=tolerance, nan_ok=True), path
        else:
            assert actual_values[path] == value, path


def assert_recommendations(run_directory):
    """Assert that at tail 0 the released items of each request have their scores, and that no item overtakes them."""
    advisor = load_released_advisor(run_directory)
    for case in read_released_results(run_directory.name)["recommendations"]:
        request, expected_scores = case["request"], case["scores"]
        scores = {item.item_id: item.score for item in advisor.recommend(k=200, tail=0, reasons=False, **request)}
        assert {item: scores[item] for item in expected_scores} == pytest.approx(expected_scores, abs=1e-4), request
        assert [*scores.values()][:5] == pytest.approx([*expected_scores.values()], abs=1e-4), request


@pytest.fixture(scope="module")
def released_directory(tmp_path_factory):
    """Extract the archive of runs once. Tests only read this directory, and modify copies."""
    directory = tmp_path_factory.mktemp("released")
    unpack_fixture("all-models-1", directory)
    return directory


@pytest.fixture(scope="module")
def expected(released_directory):
    return read_json(released_directory / "expected.json")


@pytest.fixture
def run_directories(released_directory, expected):
    """Map each finished run's label to its read-only directory."""
    return {label: released_directory / "runs" / run["id"] for label, run in expected["runs"].items()}


@pytest.fixture
def workspace_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("TAILGRAPH_HOME", str(tmp_path))
    return tmp_path


@pytest.fixture
def copy_run(released_directory, workspace_directory):
    """Return a function that copies a run, by its id, into a workspace that contains the run's snapshot."""
    shutil.copytree(released_directory / "snapshots", workspace_directory / "snapshots")
    return lambda run_id: shutil.copytree(released_directory / "runs" / run_id, workspace_directory / "runs" / run_id)


def test_store_with_every_label_and_relationship_exports_released_snapshot(workspace_directory, released_directory):
    unpack_fixture("full-store-2", workspace_directory)
    snapshot_directory = (
        workspace_directory / get_cli_json("export", workspace_directory / "films", "--as-stored")["snapshot"]
    )
    header = read_json(snapshot_directory / "snapshot.json")
    expected_header = read_json(released_directory / "snapshots" / SNAPSHOT_NAME / "snapshot.json")
    for options in (header["options"], expected_header["options"]):
        options["hyperedges"] = list(options["hyperedges"])  # each kind's hash also covers its Cypher comments
    assert header == expected_header | {"format": 2, "name": snapshot_directory.name}
    for name in ("graph", "dialogues", "interactions"):
        paths = [
            directory / name for directory in (snapshot_directory, released_directory / "snapshots" / SNAPSHOT_NAME)
        ]
        assert_contains_values(*(read_json(path.with_suffix(".json")) for path in paths))
        arrays, expected_arrays = (load_file(path.with_suffix(".safetensors")) for path in paths)
        for key in expected_arrays.keys() - RECOMPUTED_ARRAYS:
            assert arrays[key].equal(expected_arrays[key]), key
    assert min(*header["nodes"].values(), *header["edges"].values()) > 0


@pytest.mark.parametrize("label", NETWORK_RUNS + COUNTING_RUNS)
def test_run_reproduces_its_metrics(label, run_directories, copy_run):
    run_directory = copy_run(run_directories[label].name)
    (run_directory / "rankings.jsonl").unlink()
    stored_metrics = read_json(run_directory / "metrics.json")
    other_systems = {name: metrics for name, metrics in stored_metrics["beside"].items() if "tail 0" not in name}
    expected_metrics = read_released_results(run_directory.name)["metrics"] | {"beside": other_systems}
    (run_directory / "metrics.json").write_text("{}")  # evaluation keeps the stored keys that it does not compute
    get_cli_json("evaluate", run_directory.name, "--device=cpu", "--tail=0")
    assert_contains_values(read_json(run_directory / "metrics.json"), expected_metrics)


@pytest.mark.parametrize("label", NETWORK_RUNS + COUNTING_RUNS)
def test_run_reproduces_its_recommendations(label, run_directories):
    assert_recommendations(run_directories[label])


@pytest.mark.parametrize("model_name", ["walks", "bag"])
def test_custom_model_run_reproduces_its_recommendations(model_name, tmp_path, monkeypatch):
    """`walks` is a `Counting` model whose dense and sparse arrays are stored under the keys `arrays.NAME`."""
    unpack_fixture("custom-models-1", tmp_path)
    run = read_json(tmp_path / "expected.json")[model_name]
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "released_models", raising=False)
    monkeypatch.setitem(BUILT_IN, model_name, run["class"])
    assert_recommendations(tmp_path / "runs" / run["id"])


@pytest.mark.parametrize("label", NETWORK_RUNS)
def test_network_keeps_checkpoint_parameter_order(label, run_directories, expected):
    parameter_names = [name for name, _ in Advisor(run_directories[label]).ranker.named_parameters()]
    assert parameter_names == expected["runs"][label]["parameters"]


def test_run_reproduces_its_replies(run_directories):
    advisor = Advisor(run_directories["hycorec-replies"])
    expected_replies = read_released_results(run_directories["hycorec-replies"].name)["replies"]
    assert {message: advisor.reply([message], tail=0) for message in expected_replies} == expected_replies


def test_run_with_renamed_weight_key_is_rejected(run_directories, copy_run):
    run_directory = copy_run(run_directories["hycorec"].name)
    weights = load_file(run_directory / "weights.safetensors")
    weights["members.0.renamed.weight"] = weights.pop("members.0.repeat_traits.weight")
    save_file(weights, run_directory / "weights.safetensors")
    with pytest.raises(InputError, match=r"members\.0\.repeat_traits"):
        Advisor(run_directory)


@pytest.mark.parametrize(("label", "stage"), [("hycorec-replies", "replies"), ("awing", "member-2")])
def test_resumed_run_matches_uninterrupted_run(label, stage, run_directories, expected, copy_run):
    run_directory = copy_run(expected["interrupted"][label])
    with safe_open(run_directory / "checkpoints" / f"{stage}.safetensors", "pt") as checkpoint:
        (first_epoch,) = json.loads(checkpoint.metadata()["epochs"])
    get_cli_json("train", "--resume", run_directory.name, "--device=cpu")
    record, expected_record = read_json(run_directory / "run.json"), read_json(run_directories[label] / "run.json")
    assert record["epochs"][stage][0] == first_epoch  # a repeated epoch would have another duration
    for epochs in expected_record["epochs"].values():
        for epoch in epochs:
            del epoch["seconds"]
    assert_contains_values(record["epochs"], expected_record["epochs"], tolerance=1e-3)
    del expected_record["chosen"]["tail"]  # chosen with the released tail penalty
    if label == "awing":  # the released blend was fitted with the profiles' own items in its softmax
        del expected_record["chosen"]["blend"]
    assert_contains_values(record["chosen"], expected_record["chosen"], tolerance=1e-2)
    metrics = get_cli_json("evaluate", run_directory.name, "--device=cpu", "--tail=0")["metrics"]
    expected_metrics = read_released_results(run_directories[label].name)["metrics"]
    if label == "awing":  # that blend gives the same accuracy, with other items lower in the lists
        expected_metrics["new"] = {
            name: expected_metrics["new"][name] for name in ("recall@10", "ndcg@10", "recall@50")
        }
    assert_contains_values(metrics["new"], expected_metrics["new"], tolerance=1e-2)
