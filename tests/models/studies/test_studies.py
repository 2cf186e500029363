"""Studies on the sample dataset, with their trials executed in the test process."""

import csv
import json
import re
import shutil
import threading
from dataclasses import replace
from functools import cache
from importlib.metadata import entry_points
from importlib.resources import files
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy import stats
from typer.testing import CliRunner

from flows.jobs.inputs import load_validated_manifest
from flows.jobs.studies import build_study_context, load_validated_study
from graphstore import steps
from graphstore.errors import InputError
from graphstore.snapshot.types import TEST, TRAIN, VALID
from graphstore.workspace import Workspace
from models.interactions.splits import InteractionSplits
from models.metadata.plan import make_plan
from models.metadata.results import read_metrics
from models.runs.evaluate import evaluate_run
from models.runs.run import load_embedded_snapshot
from models.studies.reporting.runner import run_study
from models.studies.storage import StudyStorage
from models.studies.study import list_built_in_studies, load_study
from models.studies.trials import feedback_loop, worker
from models.studies.trials.search import run_search_trial
from tailgraph.cli import app
from tailgraph.reports.writer import write_report

COMMON_OVERRIDES = {"study.seeds": [0], "epochs": 1, "members": 1, "least_steps": 2, "dim": 16, "refit": False}
HYCOREC_OVERRIDES = {"pretrain_epochs": 0}
OVERRIDES_BY_STUDY = {
    "hycorec": HYCOREC_OVERRIDES,
    "ablation": HYCOREC_OVERRIDES,
    "hycorec-settings": HYCOREC_OVERRIDES,
    "dialogues": HYCOREC_OVERRIDES,
    "trade-off": HYCOREC_OVERRIDES,
    "replies": HYCOREC_OVERRIDES | {"reply_epochs": 1, "reply_dim": 16, "reply_layers": 1, "reply_candidates": 2},
    "awing": {"study.folds": [0, 1]},
    "feedback-loop": HYCOREC_OVERRIDES | {"study.loop.rounds": 2},
    "search": {"study.search.trials": 6, "study.search.model": "awing", "epochs": 4},
}
COMPARISON = "[[comparison]]\ntitle = 't'\nmetrics = ['recall@10']\nsystems = [{ name = 'a', model = 'ease' }]\n"


def reduce_graph_sweep(comparison):
    """Keep only the last value of a swept graph option and the values in claims, because each needs a snapshot."""
    if not str(comparison.option).startswith("graph."):
        return comparison
    claimed_names = {name for claim in comparison.claims for name in (claim.system, *claim.beats)}
    values = [
        value
        for _, value, variant in comparison.iter_variants()
        if variant.name in claimed_names or value in comparison.values[-1:]
    ]
    return comparison.model_copy(update={"values": values})


@pytest.fixture(scope="module", autouse=True)
def cache_entry_points():
    """Scan the installed distributions once per model name. They do not change during this module's many lookups."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("models.registry.entry_points", cache(entry_points))
        yield


@pytest.fixture(scope="module")
def study_workspace(tmp_path_factory):
    return Workspace.at(tmp_path_factory.mktemp("workspace"))


@pytest.fixture(scope="module")
def run_in_process(study_workspace):
    """A function that runs a study on the sample, and returns its result and the trials that it executed."""

    def run_named_study(name, storage_url=None):
        overrides = COMMON_OVERRIDES | OVERRIDES_BY_STUDY.get(name, {}) if name in list_built_in_studies() else {}
        study, dataset = load_validated_study(name, "sample", None, overrides)
        study = study.model_copy(update={"comparison": tuple(map(reduce_graph_sweep, study.comparison))})
        storage, executed_trials = StudyStorage(storage_url or str(study_workspace.home)), []

        def execute_trials(trials):
            executed_trials.extend(trials)
            for trial in trials:
                worker.execute_trial(trial, storage, "cpu")

        def build_snapshot(graph_options):
            return steps.build_dataset(study_workspace, load_validated_manifest(dataset, None, graph_options))

        context = build_study_context(study, dataset, None, study_workspace, storage, build_snapshot, execute_trials)
        return run_study(context, dataset), executed_trials

    return run_named_study


def write_study(directory, body):
    path = directory / "custom.toml"
    path.write_text(f'title = "Custom"\n{body}', encoding="utf-8")
    return str(path)


def record_return_values(monkeypatch, module, function_name):
    """Wrap a function of `module`, and return the list to which each of its return values is appended."""
    function, return_values = getattr(module, function_name), []

    def call_and_record(*args):
        return_values.append(function(*args))
        return return_values[-1]

    monkeypatch.setattr(module, function_name, call_and_record)
    return return_values


@pytest.mark.parametrize("name", list_built_in_studies())
def test_built_in_study_produces_report_and_reuses_trials(run_in_process, tmp_path, name):
    result, _ = run_in_process(name)
    study, html = load_study(name), write_report(result, tmp_path).read_text(encoding="utf-8")
    claims = [claim.text for table in (*study.comparison, *filter(None, [study.loop])) for claim in table.claims]
    assert [claim_result.claim for section in result.sections for claim_result in section.verdicts] == claims
    assert html.count("<svg") >= len(result.sections) == max(len(study.comparison), 1)
    assert html.count('<article class="case">') == sum(comparison.cases for comparison in study.comparison)
    assert not re.search(r'(src|href)="(?!#)', html)
    for csv_path in tmp_path.glob("*.csv"):
        rows = list(csv.DictReader(csv_path.read_text(encoding="utf-8").splitlines()))
        assert rows and csv_path.with_suffix(".md").exists() and csv_path.with_suffix(".tex").exists()
        for row in (row for row in rows if row["metric"] != "replies/perplexity"):
            assert float(row["low"]) <= float(row["mean"]) <= float(row["high"])
    # The margin of perplexity is NaN, so no result of `replies` equals another.
    assert run_in_process(name) == (result, []) or name == "replies"


@pytest.mark.parametrize("name", ["explanations", "replies"])
def test_study_metrics_match_run_metrics(run_in_process, study_workspace, name):
    row = next(iter(run_in_process(name)[0].sections[0].tables[0].rows.values()))
    run_metrics = [
        metrics["new"] | {f"replies/{key}": value for key, value in metrics.get("replies", {}).items()}
        for metrics in map(read_metrics, (study_workspace.home / "studies" / "runs").iterdir())
    ]
    run_rows = [[metrics.get(metric) for metric in row] for metrics in run_metrics]
    assert pytest.approx([cell.mean for cell in row.values()]) in run_rows


def test_interrupted_study_resumes_from_url_storage_with_same_result(run_in_process, tmp_path, monkeypatch):
    expected_result, _ = run_in_process("explanations")
    execute_trial, completed_trials = worker.execute_trial, []

    def interrupt_second_trial(trial, *args):
        if len(completed_trials) == 1:
            raise KeyboardInterrupt
        execute_trial(trial, *args)
        completed_trials.append(trial)

    storage_url = f"memory://{tmp_path.name}"
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(worker, "execute_trial", interrupt_second_trial)
        run_in_process("explanations", storage_url)
    result, executed_trials = run_in_process("explanations", storage_url)
    assert result == expected_result and len(executed_trials) == 1


def test_search_writes_best_options_as_valid_preset(run_in_process, tmp_path):
    (section,) = run_in_process("search")[0].sections
    (tmp_path / "best.toml").write_text(section.files["best.toml"])
    config = make_plan("awing", str(tmp_path / "best.toml")).config
    assert f"dim={config.dim}, learning_rate={config.learning_rate:.3g}" in next(iter(section.tables[0].rows))
    assert config.epochs == 4


def test_search_trial_prunes_and_ignores_test_split(sample, tmp_path):
    plan = make_plan("awing", None, {"epochs": 5, "patience": 5, "least_steps": 2, "dim": 16})
    interactions = sample.interactions
    corrupted_items = np.where(interactions.fold == 0, 0, interactions.item)  # fold 0 is the test split
    corrupted_snapshot = replace(sample, interactions=replace(interactions, item=corrupted_items))
    completed, pruned = (
        run_search_trial(snapshot, plan, torch.device("cpu"), tmp_path / str(score), earlier=[[score] * 5] * 4)
        for snapshot, score in ((sample, 0.0), (corrupted_snapshot, 1.0))
    )
    assert (completed["state"], pruned["state"]) == ("COMPLETE", "PRUNED")
    assert pruned["curve"] == completed["curve"][:3]


@pytest.mark.parametrize("model", ["ease", "hycorec"])
def test_feedback_loop_retrains_on_accepted_items(sample, tmp_path, monkeypatch, model):
    rankers = record_return_values(monkeypatch, feedback_loop, "make_ranker")
    extended_snapshots = record_return_values(monkeypatch, feedback_loop, "_extend_snapshot")
    options = {"dialogues": False} if model == "ease" else {"epochs": 1, "members": 1, "pretrain_epochs": 0, "dim": 16}
    plan = make_plan(model, None, options, tail=0)
    estimates_by_round = feedback_loop.simulate_feedback_loop(
        sample, plan, torch.device("cpu"), tmp_path, tail=0, rounds=3, users=150
    )["by_round"]

    final_snapshot = extended_snapshots[-1]
    initial_splits = InteractionSplits(sample.interactions, 120)
    final_splits = InteractionSplits(final_snapshot.interactions, 120)
    initial_pairs, final_pairs = initial_splits.get_pairs(TRAIN, VALID), final_splits.get_pairs(TRAIN, VALID)
    expected_count = 150 * sum(estimates["utility"]["value"] for estimates in estimates_by_round)
    assert len(final_pairs.user) - len(initial_pairs.user) == pytest.approx(expected_count, rel=0.15)
    distinct_pairs = {*zip(final_pairs.user, final_pairs.item, strict=True)}
    assert len(distinct_pairs) == len(final_pairs.user), "a user accepted the same item twice"
    popularity_increase = final_pairs.popularity - initial_pairs.popularity
    assert (final_snapshot.graph.popularity - sample.graph.popularity == popularity_increase).all()
    assert (initial_splits.get_pairs(TEST).item == final_splits.get_pairs(TEST).item).all()
    assert rankers[2].popularity.counts.sum() > rankers[1].popularity.counts.sum() > rankers[0].popularity.counts.sum()


def test_reevaluating_run_does_not_change_study_result(run_in_process, tmp_path):
    study_path, storage_directory = write_study(tmp_path, COMPARISON), tmp_path / "storage"
    expected_result, _ = run_in_process(study_path, str(storage_directory))
    (run_directory,) = storage_directory.glob("studies/runs/*")
    original_recall = expected_result.sections[0].tables[0].rows["a"]["recall@10"].mean
    assert evaluate_run(run_directory, tail=3)["new"]["recall@10"] != original_recall
    shutil.rmtree(storage_directory / "studies" / "trials")
    assert run_in_process(study_path, str(storage_directory))[0] == expected_result


def test_report_escapes_system_names_in_every_format(run_in_process, tmp_path):
    name = "=1|<script>$x_1$ & 50%"
    systems = f"[{{ name = '{name}', model = 'ease' }}, {{ name = 'b', model = 'popularity' }}]"
    study_path = write_study(
        tmp_path, f"[[comparison]]\ntitle = '../<b>'\nmetrics = ['recall@10']\nsystems = {systems}"
    )
    html = write_report(run_in_process(study_path)[0], tmp_path / "report").read_text(encoding="utf-8")
    assert "<script>" not in html and html.count("=1|&lt;script&gt;$x_1$ &amp; 50%") >= 3
    tables = {suffix: (tmp_path / "report" / f"1-b-table-1.{suffix}").read_text() for suffix in ("csv", "md", "tex")}
    assert f"\n'{name}," in tables["csv"]
    assert r"| =1\|\<script>" in tables["md"]
    assert r"=1\textbar{}$<$script$>$\$x\_1\$ \& 50\% &" in tables["tex"]


@pytest.mark.parametrize(
    ("body", "overrides", "message"),
    [
        ("", {}, r"give a \[\[comparison"),
        (COMPARISON.replace("recall@10", "recal"), {}, "unknown metric 'recal'"),
        (COMPARISON.replace("'ease'", "'easy'"), {}, "Unknown model 'easy'"),
        (COMPARISON + "option = 'dim'", {}, "both `option` and `values`"),
        (COMPARISON + "option = 'dim'\nvalues = [8]", {}, "unknown option 'dim'"),
        (COMPARISON + "option = 'graph.hops'\nvalues = [-1]", {}, "graph.hops: Input should be greater"),
        (COMPARISON + "claims = [{ text = '', system = 'a', beats = ['b'], metrics = ['ad@10'] }]", {}, "names 'b'"),
        ("[loop]\nsystems = [{ name = 'a', model = 'ease' }, { name = 'a', model = 'awing' }]", {}, "the same name"),
        (COMPARISON, {"epochs": 1}, "no model of this study has the option 'epochs'"),
        (COMPARISON, {"study.seed": 1}, "unknown option 'seed'. Try: seeds"),
        (COMPARISON.replace("'ease'", "'awing'"), {}, "None of this study's systems learns from this dataset"),
    ],
)
def test_invalid_study_is_rejected_on_load(tmp_path, body, overrides, message):
    with pytest.raises(InputError, match=message):
        load_validated_study(write_study(tmp_path, body), None, None, overrides)


def test_storage_rejects_url_with_credentials_without_repeating_them():
    with pytest.raises(InputError, match="credentials") as error_info:
        StudyStorage("sftp://me:secret@127.0.0.1/studies")
    assert "secret" not in str(error_info.value)


def test_acquire_device_locks_each_gpu_exclusively(monkeypatch, tmp_path):
    monkeypatch.setattr(worker, "gettempdir", lambda: tmp_path)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)  # two mock GPUs
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda index: SimpleNamespace(uuid=index))
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda name: (9, 0))
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_90"])
    thread_device_indices = []

    def acquire_third_device():
        with worker.acquire_device("cuda") as device:
            thread_device_indices.append(device.index)

    thread = threading.Thread(target=acquire_third_device)
    with worker.acquire_device("cuda") as first_device:
        with worker.acquire_device("cuda") as second_device:
            thread.start()
            thread.join(0.6)
            assert (first_device.index, second_device.index, thread_device_indices) == (0, 1, [])
        thread.join()
    assert thread_device_indices == [1]


def test_compare_matches_paired_t_test_and_rejects_different_splits(run_in_process, study_workspace):
    run_in_process("awing")
    run_in_process("dialogues")
    run_directories = sorted((study_workspace.home / "studies" / "runs").iterdir())

    def find_run(model, fold=None):
        """Return a run of `model` that was tested on `fold` of the interactions, or on dialogues if that is None."""
        return next(
            str(directory)
            for directory in run_directories
            if (metrics := read_metrics(directory))["model"] == model
            and ("all" in metrics if fold is None else "users" in metrics["new"] and read_test_fold(directory) == fold)
        )

    def read_test_fold(run_directory):
        return load_embedded_snapshot(run_directory).interactions.test_fold

    def compute_user_recalls(run):
        rows = map(json.loads, Path(run, "rankings.jsonl").read_text().splitlines())
        return [len({*row["items"][:10]} & {*row["held_out"]}) / len(row["held_out"]) for row in rows]

    def compare_runs(*runs):
        return json.loads(CliRunner().invoke(app, ["compare", *runs, "--json"], catch_exceptions=False).stdout)

    popularity_run, ease_run = find_run("popularity", 0), find_run("ease", 0)
    output = compare_runs(popularity_run, ease_run)
    difference = output["differences"][0]
    expected = stats.ttest_rel(compute_user_recalls(ease_run), compute_user_recalls(popularity_run))
    assert (output["paired_by"], difference["metric"]) == ("user", "recall@10")
    assert [difference["low"], difference["high"]] == pytest.approx(list(expected.confidence_interval()))
    assert expected.pvalue < difference["p"] < 0.05
    assert compare_runs(find_run("kbrd"), find_run("ease"))["paired_by"] == "dialogue"
    for incompatible_run in (find_run("ease", 1), find_run("ease")):
        with pytest.raises(InputError, match="different splits"):
            compare_runs(popularity_run, incompatible_run)


def test_preset_path_is_relative_to_study_file(tmp_path):
    (tmp_path / "narrow.toml").write_text("dim = 8")
    system = '{ name = "narrow", model = "awing", preset = "narrow.toml" }'
    comparison = f'[[comparison]]\ntitle = "Width"\nmetrics = ["recall@10"]\nsystems = [{system}]'
    study = load_study(write_study(tmp_path, comparison))
    assert study.build_setups(study.comparison[0].systems[0], False)[0].plan.config.dim == 8


def test_dialogue_case_contains_source_message_texts(run_in_process):
    dialogues = map(json.loads, (files("tailgraph.sample") / "dialogues.jsonl").read_text().splitlines())
    texts_by_id = {dialogue["id"]: [message["text"] for message in dialogue["messages"]] for dialogue in dialogues}
    cases = run_in_process("dialogues")[0].sections[0].cases
    assert len(cases) == 8
    for case in cases:
        dialogue_id, message_number = re.fullmatch(r"Dialogue (\w+), message (\d+)", case.title).groups()
        assert [text for _, text in case.context] == texts_by_id[dialogue_id][: int(message_number)][-7:]
