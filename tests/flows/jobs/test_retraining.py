"""Automatic retraining, and promotion of the retrained run to `latest`."""

import json
import random
import shutil

import numpy as np
import pytest

import models.runs.promotion
import models.train
from benchmarks.planted import generate_planted_dataset
from flows.jobs.retraining import retrain_model
from graphstore import steps
from graphstore.manifest import list_built_in_manifests, load_manifest
from graphstore.snapshot import Snapshot
from graphstore.snapshot.types import TEST, VALID
from graphstore.workspace import Workspace
from models.metadata.plan import make_plan
from models.runs.holdout import build_shared_holdout
from models.runs.run import make_ranker
from tests.models.synthetic_shop import NEW_ITEM_IDS, generate_orders, write_dataset


@pytest.fixture(scope="module")
def snapshots(tmp_path_factory):
    """Snapshots of four versions of one dataset: a subset of users, all users, all plus noise, and only noise."""
    home = tmp_path_factory.mktemp("snapshots")
    dataset_directory = home / "files"
    generate_planted_dataset(dataset_directory, users=400, items=300, length=12)
    header, *rows = (dataset_directory / "interactions.csv").read_text().splitlines()
    rng = random.Random(0)
    noise_rows = [f"u{rng.randrange(400)}x,i{rng.randrange(300)}" for _ in range(20_000)]
    rows_by_version = {"subset": rows[:900], "full": rows, "noisy": rows + noise_rows, "unrelated": noise_rows[:5000]}
    directory_by_version = {}
    for version, version_rows in rows_by_version.items():
        (dataset_directory / "interactions.csv").write_text("\n".join([header, *version_rows]))
        directory_by_version[version] = steps.build_dataset(
            Workspace.at(home), load_manifest(dataset_directory), force=True
        )
    return directory_by_version


@pytest.fixture
def workspace(tmp_path, snapshots):
    """A workspace whose `latest` run was trained manually on the "subset" snapshot."""
    workspace = Workspace.at(tmp_path)
    models.train.train_run(snapshots["subset"], workspace.runs_directory, make_plan("ease"), "cpu")
    return workspace


def read_decision(run_directory):
    return json.loads((run_directory / "promotion.json").read_bytes())


def test_candidate_becomes_latest_only_if_not_worse(workspace, snapshots):
    assert retrain_model(workspace, snapshots["subset"]) is None
    better_run = retrain_model(workspace, snapshots["full"])
    assert workspace.find_run("latest") == better_run
    assert read_decision(better_run)["new"] > read_decision(better_run)["old"]
    assert json.loads((better_run / "metrics.json").read_bytes())["model"] == "ease"

    worse_run = retrain_model(workspace, snapshots["noisy"])
    assert read_decision(worse_run)["new"] < read_decision(worse_run)["old"]
    assert retrain_model(workspace, snapshots["noisy"]) is None
    unrelated_run = retrain_model(workspace, snapshots["unrelated"])
    assert "interactions look corrupt" in read_decision(unrelated_run)["reason"]
    assert (workspace.find_run("latest"), workspace.find_run(worse_run.name)) == (better_run, worse_run)

    manual_run = models.train.train_run(snapshots["noisy"], workspace.runs_directory, make_plan("popularity"), "cpu")
    assert workspace.find_run("latest") == manual_run


def test_candidate_is_promoted_if_snapshot_of_incumbent_is_gone(workspace, snapshots):
    plan_path = workspace.find_run("latest") / "plan.json"
    plan_path.write_text(plan_path.read_text().replace(snapshots["subset"].name, "removed"))
    run_directory = retrain_model(workspace, snapshots["full"])
    assert workspace.find_run("latest") == run_directory
    assert "no longer exists" in read_decision(run_directory)["reason"]


def test_rolling_window_with_new_products_is_promoted(tmp_path):
    workspace, orders = Workspace.at(tmp_path / "workspace"), generate_orders(400)
    new_product_orders = [(f"c{customer}", item) for customer in range(150, 400) for item in NEW_ITEM_IDS]

    def retrain_on_customers(start, stop):
        rows = [row for row in orders + new_product_orders if start <= int(row[0][1:]) < stop]
        snapshot_directory = steps.build_dataset(workspace, load_manifest(write_dataset(tmp_path, interactions=rows)))
        if not start:
            return models.train.train_run(snapshot_directory, workspace.runs_directory, make_plan("ease"), "cpu")
        return retrain_model(workspace, snapshot_directory)

    retrain_on_customers(0, 150)
    overlapping_run = retrain_on_customers(90, 240)
    assert workspace.find_run("latest") == overlapping_run
    low, high = read_decision(overlapping_run)["interval"]
    assert low < 0 < high
    assert retrain_on_customers(250, 400) == workspace.find_run("latest") != overlapping_run


def test_candidate_on_same_snapshot_ties_with_refitted_incumbent(workspace, snapshots):
    candidate = models.train.train_run(
        snapshots["subset"], workspace.runs_directory, make_plan("ease"), "cpu", marker_name="candidate"
    )
    decision = models.runs.promotion.evaluate_candidate(workspace.find_run("latest"), candidate)
    assert decision["accepted"] and decision["new"] == decision["old"] > 0


@pytest.mark.parametrize(
    "interrupted_function",
    [
        "models.runs.stages.fit_ranker",
        "models.runs.promotion.fit_ranker",
        "flows.jobs.retraining.write_json",
        "pathlib.Path.unlink",
    ],
)
def test_interrupted_attempt_keeps_latest_and_is_resumed(workspace, snapshots, monkeypatch, interrupted_function):
    def raise_interrupt(*_, **__):
        raise KeyboardInterrupt

    incumbent = workspace.find_run("latest")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(interrupted_function, raise_interrupt)
        retrain_model(workspace, snapshots["full"])
    assert workspace.find_run("latest") == incumbent
    assert retrain_model(workspace, snapshots["full"]) == workspace.find_run("latest") != incumbent
    assert len(list(workspace.runs_directory.iterdir())) == 2


def test_accepted_candidate_does_not_replace_latest_of_other_dataset(workspace, snapshots):
    other_run = shutil.copytree(
        workspace.find_run("latest"), workspace.runs_directory / "other", copy_function=shutil.copy
    )
    (other_run / "plan.json").write_text((other_run / "plan.json").read_text().replace('"planted"', '"other"'))
    accepted_run = retrain_model(workspace, snapshots["full"])
    assert read_decision(accepted_run)["accepted"] and workspace.find_run("latest") == other_run
    assert workspace.find_run("latest:planted") == accepted_run
    assert read_decision(retrain_model(workspace, snapshots["noisy"]))["against"] == accepted_run.name


def list_held_out_examples(snapshot, model):
    """Return the validation examples as (sample key, target item ids), and the indices of the test samples."""
    ranker, item_ids = make_ranker(snapshot, make_plan(model)), snapshot.graph.item_ids
    samples = ranker.select_samples(VALID)
    _, targets = ranker.build_examples(samples, VALID)
    if model == "repeat":
        keys = ranker.corpus.get_message_keys(samples)
    else:
        keys = [snapshot.interactions.user_ids[user] for user in samples]
    validation_examples = [(key, [item_ids[item] for item in targets[row]]) for row, key in enumerate(keys)]
    # The messages that stand for a user's interactions differ between snapshots, and are paired only by their user.
    validation_examples = [example for example in validation_examples if "interactions:" not in str(example[0])]
    return validation_examples, ranker.select_samples(TEST).tolist()


def test_shared_holdout_is_identical_after_splits_and_indices_change(tmp_path):
    directory = shutil.copytree(list_built_in_manifests()["sample"].parent, tmp_path / "files")
    dialogue_lines = (directory / "dialogues.jsonl").read_text().splitlines()
    all_dialogues = [json.loads(line) | {"split": None} for line in dialogue_lines]
    all_rows = (directory / "interactions.csv").read_text().splitlines()

    def build_snapshot(dialogues, interaction_rows):
        (directory / "dialogues.jsonl").write_text("\n".join(map(json.dumps, dialogues)))
        (directory / "interactions.csv").write_text("\n".join(interaction_rows))
        return Snapshot.load(steps.build_dataset(Workspace.at(tmp_path), load_manifest(directory)))

    old_snapshot = build_snapshot(all_dialogues[:500], [row for index, row in enumerate(all_rows) if index % 9 != 1])
    header, *item_rows = (directory / "items.csv").read_text().splitlines()
    new_item_row = "0,A New Film" + "," * (header.count(",") - 1)
    (directory / "items.csv").write_text("\n".join([header, new_item_row, *item_rows]))
    new_snapshot = build_snapshot(all_dialogues[20:], all_rows)
    for model in ("repeat", "item-knn"):
        shared_snapshots = build_shared_holdout(old_snapshot, new_snapshot, uses_dialogues=model == "repeat")
        (old_validation, old_test), (new_validation, new_test) = (
            list_held_out_examples(snapshot, model) for snapshot in shared_snapshots
        )
        original_validation, expected_new_test = list_held_out_examples(new_snapshot, model)
        assert old_validation == new_validation != original_validation
        assert len(old_validation) > 30
        assert not np.array_equal(shared_snapshots[1].graph.popularity, new_snapshot.graph.popularity)
        assert (old_test, new_test) == (list_held_out_examples(old_snapshot, model)[1], expected_new_test)
