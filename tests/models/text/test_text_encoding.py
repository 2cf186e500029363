"""Runs with a text encoder: what they record and hold, and how they resume, evaluate and serve."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

from flows.jobs.studies import build_study_context
from flows.jobs.training import TrainingJob
from graphstore.errors import InputError
from graphstore.events import EventLog
from graphstore.snapshot import Dialogues, Snapshot, archive
from graphstore.workspace import Workspace
from models.advisor import Advisor
from models.metadata.integrity import verify_run_files
from models.metadata.plan import make_plan
from models.metadata.results import read_metrics, read_plan
from models.runs import text_encoding
from models.runs.evaluate import evaluate_run
from models.runs.run import make_ranker
from models.studies.storage import StudyStorage
from models.studies.study import load_study
from models.train import resume_run, train_run
from tests.graphstore.loopback_server import run_loopback_server
from tests.models.synthetic_shop import generate_orders, write_dataset

OPTIONS = {"epochs": 1, "members": 1, "dim": 8, "least_steps": 2, "refit": False, "text_encoder": "auto"}
DIALOGUE_OPTIONS = OPTIONS | {"pretrain_epochs": 0}
MESSAGE = "Something to sleep in outdoors"
WEIGHTS = "text_encoder/model.safetensors"
STUDY = """
title = "Text"
dataset = "."
[[comparison]]
title = "Text"
metrics = ["recall@10"]
systems = [{ name = "awing", model = "awing", set = { text_encoder = "auto" } }]
"""


@pytest.fixture(scope="module")
def dialogue_run(encoder, shop_directory, tmp_path_factory):
    """Return a finished run in the `runs` directory of a workspace whose cache it has filled."""
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TAILGRAPH_HOME", str(home))
        return train_run(shop_directory, home / "runs", make_plan(overrides=DIALOGUE_OPTIONS), "cpu")


def run_python(script, *arguments, **variables):
    """Run `script`, and return its JSON output and its standard error."""
    command = [sys.executable, "-c", script, *arguments]
    process = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout), process.stderr


def get_recorded_encoder(run_directory):
    return read_plan(run_directory)["plan"]["config"]["text_encoder"]


def test_run_records_pinned_encoder_and_holds_no_message_vectors(dialogue_run, encoder):
    assert get_recorded_encoder(dialogue_run) == encoder.files.reference
    assert archive.read_archive(dialogue_run, "histories", Dialogues).message_vectors.size == 0


def test_cached_training_loads_no_encoder_and_links_its_files(dialogue_run, shop_directory):
    script = "import sys; sys.modules.update(transformers=None, sentence_transformers=None)\n"
    script += "import models.train; models.train.main()"
    options = [f"--set={key}={json.dumps(value)}" for key, value in DIALOGUE_OPTIONS.items()]
    runs_directory = dialogue_run.parent
    output, _ = run_python(
        script, shop_directory, "--device=cpu", "--runs", runs_directory, *options, TAILGRAPH_HOME=runs_directory.parent
    )
    assert output["metrics"]["new"] == read_metrics(dialogue_run)["new"]
    assert (dialogue_run / WEIGHTS).samefile(f"{output['run']}/{WEIGHTS}")


def test_copied_run_serves_without_network_or_caches(dialogue_run, tmp_path):
    run_directory = shutil.copytree(dialogue_run, tmp_path / "copy")
    arguments = ["recommend", run_directory, "--say", MESSAGE, "--json"]
    (home := tmp_path / "unwritable").touch()
    variables = dict.fromkeys(["HOME", "HF_HOME", "HF_HUB_CACHE"], home)
    with run_loopback_server() as hub:
        output, stderr = run_python(
            "from tailgraph.cli import main; main()", *arguments, HF_ENDPOINT=hub.url, **variables
        )
    assert (stderr, hub.responses) == ("", [])
    advisor = Advisor(dialogue_run)
    expected_scores = [item.score for item in advisor.recommend(MESSAGE)]
    assert [item["score"] for item in output["items"]] == pytest.approx(expected_scores, abs=1e-3)
    assert advisor._run.text_encoder._message_cache._result_by_text


def test_run_evaluates_and_resumes_with_its_own_encoder(dialogue_run, empty_hub_cache, tmp_path):
    run_directory = shutil.copytree(dialogue_run, tmp_path / "home" / "runs" / dialogue_run.name)
    assert evaluate_run(run_directory, device="cpu")["new"] == read_metrics(dialogue_run)["new"]
    (run_directory / "run.json").unlink()
    TrainingJob(resume=run_directory.name, overrides={"text_encoder": "auto"}).validate_options()
    assert read_metrics(resume_run(run_directory, "cpu"))["new"] == read_metrics(dialogue_run)["new"]
    verify_run_files(run_directory)
    (run_directory / "text_encoder" / "vocab.txt").write_text("")
    with pytest.raises(InputError, match=r"vocab\.txt is damaged"):
        verify_run_files(run_directory)


def test_interaction_run_searches_with_its_own_encoder(encoder, shop_directory, request, tmp_path):
    run_directory = train_run(shop_directory, tmp_path / "runs", make_plan("awing", overrides=OPTIONS), "cpu")
    expected = read_metrics(run_directory)["new"]
    request.getfixturevalue("empty_hub_cache")
    advisor = Advisor(run_directory, log := EventLog(Workspace.at(tmp_path), "shop"))
    assert advisor.recommend("something for making a cup of tea")[0].title == "Kettle"
    log.add_items([{"item_id": "new", "title": "Umbrella"}])
    (posted_item,) = advisor.recommend("something to keep the rain off my head", k=1)
    assert (posted_item.item_id, posted_item.paths[0].aspect) == ("new", "description")
    assert evaluate_run(run_directory, device="cpu")["new"] == expected


def test_missing_encoder_is_a_warning_for_auto_and_an_error_if_named(shop_directory, empty_hub_cache, tmp_path, caplog):
    text_encoding._warn_of_missing_encoder.cache_clear()
    plan = make_plan(overrides=DIALOGUE_OPTIONS)
    run_directory = train_run(shop_directory, tmp_path / "runs", plan, "cpu")
    assert make_ranker(Snapshot.load(shop_directory), plan).graph.item_vectors.size == 0
    assert caplog.text.count("is missing. Download it with `tailgraph fetch-encoder") == 1
    assert get_recorded_encoder(run_directory) == ""
    assert len(Advisor(run_directory).recommend(MESSAGE)) == 10
    with pytest.raises(InputError, match="all-MiniLM-L6-v2 is missing"):
        train_run(shop_directory, tmp_path / "runs", plan.override_options(text_encoder="all-MiniLM-L6-v2"), "cpu")
    assert list((tmp_path / "runs").iterdir()) == [run_directory]


def test_study_trials_name_the_encoder_that_they_use(encoder, build_snapshot, request, tmp_path):
    snapshot_directory = build_snapshot(write_dataset(tmp_path, interactions=generate_orders(16)))
    (study_path := tmp_path / "study.toml").write_text(STUDY)
    study, storage = load_study(str(study_path)), StudyStorage(str(tmp_path))
    context = build_study_context(
        study, str(tmp_path), None, Workspace.at(), storage, lambda _: snapshot_directory, None
    )
    (system,) = study.list_systems(has_dialogues=False)
    trial = context.build_trials(system, "score")[0]
    assert trial.plan.text_encoder == encoder.files.reference

    snapshot = Snapshot.load(snapshot_directory)
    untitled = replace(snapshot, graph=replace(snapshot.graph, titles=snapshot.graph.item_ids))
    assert make_ranker(untitled, trial.plan).plan.text_encoder == ""

    request.getfixturevalue("empty_hub_cache")
    assert context.build_trials(system, "score")[0].run_name != trial.run_name
