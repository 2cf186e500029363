"""Runs that start from another run's weights."""

import json
import logging
import shutil
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import models.runs.warm_fitting
from flows.jobs.retraining import retrain_model
from flows.jobs.training import TrainingJob
from graphstore import steps
from graphstore.errors import InputError
from graphstore.manifest import load_manifest
from graphstore.snapshot import Snapshot
from graphstore.snapshot.types import TEST, TRAIN, VALID
from graphstore.workspace import Workspace
from models.metadata.plan import make_plan
from models.metadata.results import read_metrics, read_run
from models.runs.evaluate import evaluate_run
from models.runs.holdout import find_earlier_splits, replace_splits
from models.runs.run import load_embedded_snapshot, make_ranker
from models.runs.warm_start import MAX_CHAIN_LENGTH, WarmStart, prepare_warm_start
from models.runs.weight_transfer import WeightTransfer
from models.train import resume_run, train_run
from tests.models.synthetic_shop import DEPARTMENT_SIZE, ITEM_IDS, get_department_items, write_csv, write_json_lines
from tests.models.synthetic_shop import generate_dialogues as generate_shop_dialogues

OPTIONS = {"epochs": 3, "members": 2, "dim": 16, "least_steps": 8, "rerank": False, "ease": (40,), "text_encoder": ""}
PLAN = make_plan("awing", overrides=OPTIONS)
DELETED_USER = "c0-deleted"


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """Return the dataset's directory, and its snapshots' directories before and after a change.

    The change shifts every index: it adds a product, a brand, a predicate, a word and a user that sort first, and
    deletes a user. It also gives 20 users another order, which deals their random folds again.
    """
    directory, rng = tmp_path_factory.mktemp("shop"), np.random.default_rng(0)
    items = [(item, f"Product {item}") for item in ITEM_IDS]
    facts = [(item, "brand", f"brand{index // DEPARTMENT_SIZE}") for index, item in enumerate(ITEM_IDS)]
    baskets = [rng.permutation(get_department_items(index)) for index in range(160)]
    orders = [(f"c{index}", item) for index, basket in enumerate(baskets) for item in basket[:6]]
    dialogues = generate_shop_dialogues(200)

    def build_snapshot(items, facts, orders, dialogues):
        write_csv(directory / "items.csv", ["item_id", "title"], items)
        write_csv(directory / "facts.csv", ["subject", "predicate", "object"], facts)
        write_csv(directory / "orders.csv", ["user_id", "item_id"], orders)
        write_json_lines(directory / "chats.jsonl", dialogues)
        return steps.build_dataset(Workspace.at(directory / "home"), load_manifest(directory))

    (directory / "dataset.toml").write_text(
        'name = "shop"\nitems = "items.csv"\ninteractions = "orders.csv"\ndialogues = "chats.jsonl"\n'
        'knowledge = "facts.csv"\n[graph]\nhyperedges = []\n'
    )
    old_directory = build_snapshot(items, facts, [*orders, (DELETED_USER, "p1"), (DELETED_USER, "p2")], dialogues[:190])
    new_orders = [("a-user", "a1"), ("a-user", "p1"), *((f"c{index}", baskets[index][6]) for index in range(20))]
    new_facts = [(item, "artist", "anna") for item in ("a1", "p1", "p2")]
    new_items = [*items, ("a1", "Aardvark aardvark")]
    return directory, old_directory, build_snapshot(new_items, facts + new_facts, orders + new_orders, dialogues)


@pytest.fixture(scope="module")
def snapshots(shop):
    return Snapshot.load(shop[1]), Snapshot.load(shop[2])


@pytest.fixture(scope="module")
def origin(shop, tmp_path_factory):
    """Return a fresh run on the earlier snapshot. A test must copy it before modifying it."""
    return train_run(shop[1], tmp_path_factory.mktemp("runs"), PLAN, "cpu")


@pytest.fixture(scope="module")
def warm_run(shop, origin):
    return train_run(shop[2], origin.parent, PLAN, "cpu", origin_directory=origin)


@pytest.fixture
def workspace(tmp_path, origin):
    """Return a workspace with a copy of `origin`."""
    workspace = Workspace.at(tmp_path)
    shutil.copytree(origin, workspace.runs_directory / origin.name)
    return workspace


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("awing", {}),
        ("awing", {"users": "id", "graph_layers": 1}),
        ("hycorec", {"item_bias": True, "prune": False, "hyperedges": "dialogue"}),
        ("sasrec", {}),
        ("bprmf", {}),
        ("ktup", {}),
    ],
)
def test_rows_are_transferred_by_id(snapshots, model, options):
    old, new = (make_ranker(snapshot, make_plan(model, overrides=options | {"dim": 8})) for snapshot in snapshots)
    old_member, new_member = old.add_member((TRAIN,)), new.make_member((TRAIN,))
    for parameter in old_member.parameters():
        torch.nn.init.normal_(parameter)
    state = WeightTransfer(old, new).convert_members(old.state_dict())
    old_ids = old_member.list_row_ids(old.graph, old.interactions.user_ids)
    new_ids, moved_count = new_member.list_row_ids(new.graph, new.interactions.user_ids), 0
    for (name, old_tensor), new_tensor in zip(old_member.named_parameters(), new_member.parameters(), strict=True):
        tensor = state[f"members.0.{name}"]
        assert tensor.shape == new_tensor.shape and tensor.isfinite().all(), name
        if name not in new_ids:
            assert torch.equal(tensor, old_tensor), name
            continue
        assert len(set(new_ids[name])) == len(tensor), name
        for row_id in set(new_ids[name]) & set(old_ids[name]):
            row, old_row = new_ids[name].index(row_id), old_ids[name].index(row_id)
            assert torch.equal(tensor[row], old_tensor[old_row]), (name, row_id)
            moved_count += row != old_row
    assert moved_count >= len(ITEM_IDS)


def test_warm_run_keeps_accuracy_and_settings_without_selection(origin, warm_run):
    old_record, record = read_run(origin), read_run(warm_run)
    assert (record["origin"]["run"], record["origin"]["chain_length"]) == (origin.name, 1)
    assert record["chosen"] == old_record["chosen"]
    assert {stage: len(epochs) for stage, epochs in record["epochs"].items()} == dict.fromkeys(
        ["member-1", "member-2", "served member-1"], 1
    )
    assert record["epochs"]["member-1"][0]["loss"] < old_record["epochs"]["member-1"][0]["loss"]
    old_score, score = (
        read_metrics(run)["beside"]["one network alone"]["new"]["ndcg@10"] for run in (origin, warm_run)
    )
    assert score > 0.9 * old_score
    assert not any(DELETED_USER.encode() in path.read_bytes() for path in warm_run.iterdir())


def test_reported_pairs_were_not_learned_by_origin(snapshots, origin, warm_run, tmp_path):
    old, new = snapshots
    used = load_embedded_snapshot(warm_run)
    was_learned = np.isin(find_earlier_splits(old, new, uses_dialogues=False), (TRAIN, VALID))
    assert was_learned[new.interactions.split == TEST].any()
    assert not was_learned[used.interactions.split == TEST].any()
    assert np.mean(used.interactions.split == TEST) == pytest.approx(np.mean(new.interactions.split == TEST), abs=0.01)
    assert (
        evaluate_run(shutil.copytree(warm_run, tmp_path / "run"), device="cpu")["new"] == read_metrics(warm_run)["new"]
    )


def test_interrupted_warm_run_resumes_without_its_origin(shop, workspace, warm_run, monkeypatch):
    def train_first_member_only(ranker, *arguments):
        if ranker.members:
            raise KeyboardInterrupt
        return train_member(ranker, *arguments)

    train_member, origin = models.runs.warm_fitting.continue_member, workspace.find_run("latest")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("models.runs.warm_fitting.continue_member", train_first_member_only)
        train_run(shop[2], workspace.runs_directory, PLAN, "cpu", origin_directory=origin)
    shutil.rmtree(origin)
    (run_directory,) = workspace.runs_directory.iterdir()
    record, expected_record = read_run(resume_run(run_directory, "cpu")), read_run(warm_run)
    assert (record["sha256"], record["origin"]) == (expected_record["sha256"], expected_record["origin"])


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ("options", "the options differ in dim"),
        ("model", "its model is awing, not bprmf"),
        ("no network", "ease has no weights"),
        ("chain", f"a chain of {MAX_CHAIN_LENGTH} warm runs"),
        ("data", "of the data has changed since the last fresh run"),
        ("splits", "held-out examples"),
        ("timestamps", "gained or lost an input"),
        ("no served model", "other splits"),
        ("format", "it is in format 1"),
        ("damage", "differs from its checksum"),
    ],
)
def test_unsuitable_origin_is_skipped_with_a_reason(snapshots, workspace, caplog, change, reason):
    origin, snapshot = workspace.find_run("latest"), snapshots[1]
    plans = {"options": PLAN.override_options(dim=8), "model": make_plan("bprmf"), "no network": make_plan("ease")}
    if change in ("chain", "data"):
        previous = {"chain_length": MAX_CHAIN_LENGTH if change == "chain" else 1, "changed_share": 0.24}
        (origin / "run.json").write_text(json.dumps(read_run(origin) | {"origin": previous}))
    elif change == "no served model":
        record = {key: value for key, value in read_run(origin).items() if key != "served"}
        (origin / "run.json").write_text(json.dumps(record))
    elif change == "format":
        (origin / "run.json").write_text(json.dumps(read_run(origin) | {"format": 1}))
    elif change == "splits":
        snapshot = replace_splits(snapshot, np.roll(snapshot.interactions.split, 1), uses_dialogues=False)
    elif change == "timestamps":
        snapshot = replace(snapshot, interactions=replace(snapshot.interactions, timestamp=snapshot.interactions.item))
    elif change == "damage":
        (origin / "weights.safetensors").write_bytes(b"")
    with caplog.at_level(logging.WARNING):
        assert prepare_warm_start(origin, make_ranker(snapshot, plans.get(change, PLAN)), snapshot) is None
    assert reason in caplog.text


def test_retraining_starts_warm_and_rejects_degraded_weights(shop, workspace, monkeypatch):
    def invert_blend(state):
        return state | {"blend.weights": -state["blend.weights"]}

    incumbent, get_state = workspace.find_run("latest"), WarmStart.get_state
    with monkeypatch.context() as patch:
        patch.setattr(WarmStart, "get_state", lambda *arguments: invert_blend(get_state(*arguments)))
        rejected_run = retrain_model(workspace, shop[2], "cpu")
    decision = json.loads((rejected_run / "promotion.json").read_bytes())
    assert not decision["accepted"] and "test users" in decision["reason"]

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("models.train.train_run", train_run_mock := Mock(side_effect=KeyboardInterrupt))
        retrain_model(workspace, shutil.copytree(shop[2], workspace.home / "later-snapshot"), "cpu")
    assert train_run_mock.call_args.args[-1] is None  # the attempt after a rejection has no origin

    shutil.rmtree(rejected_run)
    assert retrain_model(workspace, shop[2], "cpu") == workspace.find_run("latest")
    assert read_run(workspace.find_run("latest"))["origin"]["run"] == incumbent.name


def test_job_takes_options_and_reply_epochs_from_origin(shop, tmp_path):
    options = {"epochs": 1, "members": 1, "dim": 8, "pretrain_epochs": 0, "least_steps": 2, "blend": False}
    options |= {"replies": True, "reply_dim": 8, "reply_epochs": 1, "reply_layers": 1, "reply_candidates": 1}
    plan = make_plan("hycorec", overrides=options | {"ease": (100, 1, 0)}, seed=3, tail=0)
    origin = train_run(shop[1], Workspace.at(tmp_path).runs_directory, plan, "cpu")
    job = TrainingJob(str(shop[0]), str(tmp_path), device="cpu", start_from="latest")
    job.validate_options()
    run_directory = job.run_training(shop[2])
    record = read_run(run_directory)
    assert (record["origin"]["run"], record["plan"]) == (origin.name, read_run(origin)["plan"])
    assert load_file(run_directory / "weights.safetensors").keys() == load_file(origin / "weights.safetensors").keys()
    with pytest.raises(InputError, match="Leave out --from"):
        replace(job, resume=origin.name).validate_options()
