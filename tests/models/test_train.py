"""Tests of the training loop, resuming, plan validation and `python -m models.train`."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from graphstore.errors import InputError
from graphstore.snapshot.types import TEST, TRAIN
from models.config import TrainingSchedule
from models.dialogues.objective import DialogueObjective
from models.hycorec.model import HyCoRec
from models.hycorec.pretrain import make_contrastive_loss
from models.metadata.plan import make_plan
from models.metadata.results import read_metrics, read_run
from models.runs.evaluate import evaluate_run
from models.runs.run import Run
from models.train import resume_run, train_run
from models.training import trainer
from models.training.trainer import TrainingTask, fit_model


def read_weights(run_directory):
    return (run_directory / "weights.safetensors").read_bytes()


def test_resumed_run_matches_uninterrupted_run(sample_directory, make_fast_plan, tmp_path, monkeypatch):
    plan = make_fast_plan(least_steps=6)
    expected_weights = read_weights(train_run(sample_directory, tmp_path / "uninterrupted", plan, "cpu"))
    run_epoch, started_epochs = trainer._run_epoch, []

    def interrupt_once(state, task, schedule, rng, epoch_number):
        started_epochs.append((task.name, epoch_number))
        if started_epochs[-1] == ("selection", 2) and started_epochs.count(started_epochs[-1]) == 1:
            raise KeyboardInterrupt
        return run_epoch(state, task, schedule, rng, epoch_number)

    monkeypatch.setattr(trainer, "_run_epoch", interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        train_run(sample_directory, tmp_path / "interrupted", plan, "cpu")
    (run_directory,) = (tmp_path / "interrupted").iterdir()
    with pytest.raises(InputError, match="--resume"):
        read_metrics(run_directory)
    assert read_weights(resume_run(run_directory, "cpu")) == expected_weights
    assert started_epochs.count(("selection", 1)) == 1
    reseeded_run = train_run(sample_directory, tmp_path / "reseeded", replace(plan, seed=1), "cpu")
    assert read_weights(reseeded_run) != expected_weights


@pytest.mark.parametrize(
    ("stage", "expected_checkpoints"), [("pre-training", []), ("member-1", ["selection.safetensors"])]
)
def test_non_finite_loss_keeps_run_only_if_checkpointed(
    sample_directory, make_fast_plan, tmp_path, monkeypatch, stage, expected_checkpoints
):
    run_epoch = trainer._run_epoch

    def inject_nan_loss(state, task, *arguments):
        return float("nan") if task.name == stage else run_epoch(state, task, *arguments)

    monkeypatch.setattr(trainer, "_run_epoch", inject_nan_loss)
    with pytest.raises(InputError, match="no longer finite"):
        train_run(sample_directory, tmp_path, make_fast_plan(epochs=1, least_steps=1), "cpu")
    assert [path.name for path in tmp_path.rglob("selection.safetensors")] == expected_checkpoints
    assert len(list(tmp_path.iterdir())) == len(expected_checkpoints)


def test_explicit_ease_settings_replace_search(sample_directory, tmp_path):
    def train_ease(**overrides):
        run_directory = train_run(sample_directory, tmp_path, make_plan("ease", None, overrides, tail=0), "cpu")
        return read_run(run_directory)["chosen"]["baselines"]["ease"], read_metrics(run_directory)

    settings, metrics = train_ease()
    assert train_ease(ease=settings) == (settings, metrics)
    assert train_ease(ease=[7, 1, 0])[0] == [7, 1, 0]
    with pytest.raises(InputError, match="give 3 numbers"):
        train_ease(ease=[7])


def test_early_stopping_restores_best_epoch(tmp_path):
    model, validated_weights, scores = torch.nn.Linear(1, 1, bias=False), [], [0.1, 0.3, 0.2, 0.3, 0.9]

    def get_next_score():
        validated_weights.append(model.weight.item())
        return scores[len(validated_weights) - 1]

    task = TrainingTask("linear", 64, lambda rows: model.weight.sum(), get_next_score)
    epoch_log = fit_model(model, task, TrainingSchedule(), 0, tmp_path / "checkpoint")
    assert len(epoch_log) == len(set(validated_weights)) == 4
    assert model.weight.item() == validated_weights[1]


def test_pretraining_reduces_contrastive_loss(sample, make_fast_plan, tmp_path):
    torch.manual_seed(0)
    model = HyCoRec(sample.graph, make_fast_plan().config)
    task = TrainingTask("pre-training", *make_contrastive_loss(model))
    schedule = TrainingSchedule(epochs=8, least_steps=4, learning_rate=0.01)
    epoch_log = fit_model(model, task, schedule, 0, tmp_path / "checkpoint")
    assert epoch_log[-1]["loss"] < 0.8 * epoch_log[0]["loss"]


def test_every_aspect_receives_gradient(sample, corpus, make_fast_plan):
    model = HyCoRec(
        sample.graph, make_fast_plan(item_bias=True, keywords=True, review_items=1, skip_hyperedges="").config
    )
    assert model.structure.hyperedge_kinds == ["dialogue", "entity", "review", "word"]
    sample_count, compute_loss = DialogueObjective(corpus, model.config, TRAIN).make_loss(model)
    compute_loss(np.arange(sample_count)).backward()
    without_gradient = {
        name for name, weight in model.named_parameters() if weight.grad is None or not weight.grad.any()
    }
    assert without_gradient <= {"fusion.prior.2.bias"}  # softmax is invariant to a constant offset


def test_default_aspects_are_the_entity_kind_and_custom_kinds(sample, make_fast_plan):
    graph = replace(sample.graph, hyperedges=sample.graph.hyperedges | {"custom": sample.graph.hyperedges["entity"]})
    assert HyCoRec(graph, make_fast_plan().config).structure.hyperedge_kinds == ["entity", "custom"]
    assert HyCoRec(graph, make_fast_plan(keywords=True).config).structure.keyword_hyperedges is not None


def test_model_accepts_custom_hyperedge_kind(sample, corpus, make_fast_plan):
    entity_edges = sample.graph.hyperedges["entity"]
    custom_edges = replace(entity_edges, anchor=np.full_like(entity_edges.anchor, -1), hops=entity_edges.hops + 1)
    model = HyCoRec(
        replace(sample.graph, hyperedges={"custom": custom_edges}), make_fast_plan(hyperedges="custom").config
    )
    model.scores(corpus.build_contexts(corpus.select_samples(TEST))).square().sum().backward()
    assert model.structure.item_hyperedges["custom"].lengths.min() > 1
    assert model.hconv[0].weights.grad.any()
    with pytest.raises(InputError, match="no kind 'custom'"):
        HyCoRec(sample.graph, model.config)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
def test_cuda_matches_cpu(trained_run, sample_directory, corpus, make_fast_plan, tmp_path):
    contexts, results = corpus.build_contexts(corpus.select_samples(TEST)), []
    for device in ("cpu", "cuda"):
        ranker = Run.load(trained_run, torch.device(device)).ranker
        member = ranker.get_networks()[0]
        DialogueObjective(corpus, member.config, TRAIN).make_loss(member)[1](np.arange(200)).backward()
        with torch.no_grad():
            results.append((ranker.scores(contexts).cpu(), member.entities.grad.cpu()))
    torch.testing.assert_close(*results, rtol=1e-3, atol=1e-3)
    run_directory = train_run(
        sample_directory, tmp_path, make_fast_plan(epochs=4, members=2, replies=True, reply_epochs=1), "auto"
    )
    assert read_run(run_directory)["device"].startswith("cuda")
    cpu_recall = read_metrics(trained_run)["new"]["recall@10"]
    assert read_metrics(run_directory)["new"]["recall@10"] == pytest.approx(cpu_recall, abs=0.08)


def test_training_runs_without_store_packages(sample_directory, tmp_path):
    blocked_modules = ["dgl", "prefect", "neo4j", "ladybug", "pyoxigraph", "typer", "queries", "platformdirs"]
    script = f"import sys; sys.modules.update(dict.fromkeys({blocked_modules}))\n"
    script += "import models.train; models.train.main()"
    options = ["--runs", tmp_path, "--tail", "0.5"]
    options += [f"--set={name}=1" for name in ("epochs", "members", "pretrain_epochs", "least_steps")]
    process = subprocess.run(
        [sys.executable, "-c", script, sample_directory, *options], capture_output=True, check=True
    )
    assert json.loads(process.stdout)["metrics"]["tail"] == 0.5


def test_newer_run_format_is_rejected(trained_run, tmp_path):
    run_directory = shutil.copytree(trained_run, tmp_path / "run")
    (run_directory / "plan.json").write_text('{"format": 99}')
    with pytest.raises(InputError, match="Upgrade"):
        evaluate_run(run_directory)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model": "bert"}, "Unknown model 'bert'"),
        ({"preset": "fast"}, "Unknown preset 'fast'"),
        ({"model": "ease", "preset": "paper"}, "ease has none"),
        ({"overrides": {"epoch": 3}}, "unknown option 'epoch'. Try: epochs"),
        ({"overrides": {"dim": 30}}, "of heads"),
        ({"seed": -1}, "--seed"),
        ({"tail": float("nan")}, "--tail"),
    ],
)
def test_invalid_plan_reports_cause(arguments, message):
    with pytest.raises(InputError, match=message):
        make_plan(**arguments)
