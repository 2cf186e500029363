"""Contract tests for every registered model, the presets, and the two custom models of docs/python-api.md."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from graphstore.snapshot import Snapshot
from models import registry
from models.advisor import Advisor
from models.metadata.plan import make_plan
from models.metadata.results import build_result_table, read_metrics
from models.runs.evaluate import evaluate_run
from models.runs.model_contract import check_contract
from models.runs.run import Run, make_ranker
from models.train import train_run
from tests.models.example_package import ENTRY_POINTS, install_example_package

COMMON_OPTIONS = {"epochs": 1, "members": 1, "refit": False}
OPTIONS_BY_DATA_KIND = {
    "dialogues": COMMON_OPTIONS | {"dim": 32, "least_steps": 40, "learning_rate": 0.01},
    "interactions": COMMON_OPTIONS | {"dim": 16, "least_steps": 50, "learning_rate": 0.03, "dialogues": False},
}
# One epoch leaves these too close to their recall threshold.
EPOCHS_BY_MODEL = dict.fromkeys(["esam", "ips-cn", "ktup"], 3)
# Each is MODEL or MODEL.VARIANT.
SYSTEM_NAMES = [
    *dict.fromkeys([*registry.list_model_names(), *ENTRY_POINTS]),
    *("hycorec.paper", "awing.paper", "awing.quick", "ease.interactions", "popularity.interactions"),
]
# These must reach twice the recall of a random ranking instead of beating the popularity baseline, because they
# penalize popularity, are equivalent to that baseline, or need more training to exceed it.
COMPARED_WITH_RANDOM = "ips-cn", "repeat", "popularity", "popularity.interactions", "awing.paper"


@pytest.fixture(scope="module", params=SYSTEM_NAMES)
def system(request, sample_directory, planted_dataset, tmp_path_factory):
    """Train one system, and keep its package installed while its tests run."""
    model, _, variant = request.param.partition(".")
    entry_points = {name: class_path for name, class_path in ENTRY_POINTS.items() if name == model}
    with install_example_package(tmp_path_factory.mktemp("site"), entry_points=entry_points):
        entry = registry.find_model(model)
        data_kind = "interactions" if "interactions" in (entry.learns_from, variant) else "dialogues"
        options = {
            key: value
            for key, value in OPTIONS_BY_DATA_KIND[data_kind].items()
            if key in entry.config_class.model_fields
        }
        if model in EPOCHS_BY_MODEL:
            options["epochs"] = EPOCHS_BY_MODEL[model]
        plan = make_plan(model, variant if variant in ("paper", "quick") else None, options, tail=0)
        snapshot_directory = sample_directory if data_kind == "dialogues" else planted_dataset[0]
        yield SimpleNamespace(
            name=request.param,
            plan=plan,
            snapshot=Snapshot.load(snapshot_directory),
            run_directory=train_run(snapshot_directory, tmp_path_factory.mktemp("runs"), plan, "cpu"),
            data_kind=data_kind,
        )


def test_recall_exceeds_baseline(system):
    metrics, item_count = read_metrics(system.run_directory), system.snapshot.graph.items
    assert {"popularity", "ease"} <= {*metrics["beside"], system.plan.model}
    assert len(build_result_table(metrics)) == len(metrics["beside"]) + 1
    k = 10 if system.data_kind == "dialogues" else 20
    popularity_recall = metrics["beside"].get("popularity", metrics)["new"][f"recall@{k}"]
    threshold = 2 * k / item_count if system.name in COMPARED_WITH_RANDOM else popularity_recall
    assert metrics["new"][f"recall@{k}"] > threshold


def test_reloaded_run_reproduces_metrics_and_rankings(system):
    rankings_path = system.run_directory / "rankings.jsonl"
    expected_metrics, expected_rankings = read_metrics(system.run_directory), rankings_path.read_text()
    assert evaluate_run(system.run_directory, device="cpu") == expected_metrics
    assert rankings_path.read_text() == expected_rankings


def test_model_passes_contract_check(system):
    run = Run.load(system.run_directory, torch.device("cpu"), system.snapshot)
    check_contract(run.ranker, make_ranker(system.snapshot, system.plan))


def test_advisor_serves_known_and_unknown_users_with_reasons(system):
    advisor, graph = Advisor(system.run_directory), system.snapshot.graph
    user_id = getattr(system.snapshot, system.data_kind).user_ids[3]
    for request in ({}, {"user": user_id, "tail": 1}, {"items": graph.item_ids[:1]}, {"said": [graph.titles[0]]}):
        items = advisor.chat(**request).items
        assert len({item.item_id for item in items}) == 10
        assert all(item.reasons and np.isfinite(item.score) for item in items)
    assert graph.item_ids[0] not in [item.item_id for item in items]
