"""Tests of the model registry: the documented example package, and the errors for invalid custom models."""

import json
import logging
import shlex
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from flows.jobs.studies import build_study_context, load_validated_study
from graphstore.errors import InputError
from graphstore.workspace import Workspace
from models import registry
from models.advisor import Advisor
from models.metadata.plan import make_plan
from models.studies.reporting.runner import run_study
from models.studies.storage import StudyStorage
from models.studies.trial import Trial
from models.studies.trials import worker
from models.train import train_run
from tailgraph.cli import app
from tailgraph.service.run_manager import RunManager
from tests.docs.pages import find_code_blocks
from tests.models.example_package import EXAMPLE_FILES, PAGE_PATH, install_example_package

EXAMPLE_SOURCE = EXAMPLE_FILES["mine/my_models.py"]
TRANSITIONS_SOURCE = """
class Transitions(Counting):
    learns_from = "dialogues"

    def learn(self, examples):
        self.counts = examples.contexts().named_items(self.items, 0.5).T @ examples.targets.matrix(self.items)

    def scores(self, contexts):
        return torch.from_numpy((contexts.named_items(self.items, 0.5) @ self.counts).toarray())
"""


def run_study_in_process(study_name, workspace, snapshot_directory):
    """Run a study as `tailgraph experiment` does, but without Prefect, and return its result."""
    study, dataset = load_validated_study(study_name, None, None, {})
    storage = StudyStorage(str(workspace.home))

    def execute_trials(trials):
        for trial in trials:
            worker.execute_trial(trial, storage, "cpu")

    context = build_study_context(
        study, dataset, None, workspace, storage, lambda graph: snapshot_directory, execute_trials
    )
    return run_study(context, dataset)


def test_documented_commands_work_with_custom_models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "walks.toml").write_text(EXAMPLE_FILES["walks.toml"])
    (transcript,), workspace, outputs = find_code_blocks(PAGE_PATH, "console"), Workspace.at(), {}
    with install_example_package(tmp_path / "site"):
        for line in transcript.content.splitlines()[1:]:  # the first line is `pip install`
            _, command, *arguments = shlex.split(line)
            arguments = [str(next(tmp_path.glob(argument))) if "*" in argument else argument for argument in arguments]
            if command == "experiment":
                snapshot_directory = next(workspace.snapshots_directory.glob("sample-*"))
                outputs[command] = run_study_in_process(*arguments, workspace, snapshot_directory)
            elif command == "serve":
                outputs[command] = RunManager(workspace, *arguments).current_run.description
            else:
                result = CliRunner().invoke(app, [command, *arguments, "--json"], catch_exceptions=False)
                outputs[command] = json.loads(result.stdout)
    assert outputs["compare"]["differences"]
    assert "steeper walks" in outputs["experiment"].model_dump_json()
    assert len(outputs["recommend"]["items"]) == 10
    assert outputs["serve"].model == "bag"


def test_counting_model_learns_from_dialogues(sample_directory, tmp_path):
    entry_points = {"transitions": "my_models:Transitions"}
    with install_example_package(tmp_path / "site", EXAMPLE_SOURCE + TRANSITIONS_SOURCE, entry_points):
        advisor = Advisor(train_run(sample_directory, tmp_path, make_plan("transitions", tail=0), "cpu"))
        assert advisor.recommend(["I loved Alien"])[0].score > 0


def test_run_requires_registered_model_and_warns_after_source_change(sample_directory, tmp_path, caplog):
    def compute_trial_key():
        return Trial("score", "sample-0", make_plan("walks"), 1, {}).key

    with install_example_package(tmp_path / "site"):
        run_directory = train_run(sample_directory, tmp_path, make_plan("walks", tail=0), "cpu")
        original_key, expected = compute_trial_key(), Advisor(run_directory).recommend(user="u7")
    assert "has changed" not in caplog.text
    with pytest.raises(InputError, match="model 'walks' is not installed"):
        Advisor(run_directory)
    with install_example_package(tmp_path / "edited", EXAMPLE_SOURCE + "# edited\n"), caplog.at_level(logging.WARNING):
        assert Advisor(run_directory).recommend(user="u7") == expected
        assert "my_models:Walks has changed" in caplog.text
        assert compute_trial_key() != original_key

        # A module path in plan.json must not be imported.
        record = json.loads((run_directory / "plan.json").read_text())
        record["plan"]["model"] = "my_models:Walks"
        (run_directory / "plan.json").write_text(json.dumps(record))
        with pytest.raises(InputError, match="is not installed"):
            Advisor(run_directory)


@pytest.mark.parametrize(
    ("old_code", "new_code", "message"),
    [
        ("* self.discount)", "* self.discount).double()", "finite float32"),
        ("probabilities.toarray()", "probabilities.toarray() * len(profiles)", "change with its batch"),
        ("self.discount", "self._discount", "saved and loaded"),
        ('learns_from = "interactions"', "", "must set learns_from"),
        ("def learn", "def fit", "does not implement the method learn"),
        ("Config(Counting.Config)", "Config", "subclass of Counting.Config"),
        ("Walks(Counting)", "Walks", "subclass of Counting, "),
        ("import numpy", "import no_such_package", "cannot be imported: No module named 'no_such_package'"),
    ],
)
def test_invalid_model_reports_cause_and_leaves_no_run(old_code, new_code, message, sample_directory, tmp_path):
    source = EXAMPLE_SOURCE.replace(old_code, new_code)
    with install_example_package(tmp_path / "site", source), pytest.raises(InputError, match=message):
        train_run(sample_directory, tmp_path / "runs", make_plan("walks", tail=0), "cpu")
    assert not [*tmp_path.glob("runs/*")]


def test_duplicate_or_invalid_model_name_is_rejected(tmp_path):
    with install_example_package(tmp_path, entry_points=dict.fromkeys(["ease", "My.Walks"], "my_models:Walks")):
        with pytest.raises(InputError, match="Both a built-in model and my_models:Walks"):
            make_plan("ease")
        with pytest.raises(InputError, match="lowercase letters"):
            make_plan("My.Walks")
        assert registry.find_model("ease", for_saved_run=True) == registry.BUILT_IN["ease"]


def test_built_in_entries_match_class_attributes(monkeypatch):
    for name, entry in [*registry.BUILT_IN.items()]:
        if isinstance(entry, registry.ModelEntry) and entry.class_path:
            monkeypatch.setitem(registry.BUILT_IN, name, entry.class_path)
            derived_entry = registry.find_model(name)
            assert (derived_entry.config_class, derived_entry.learns_from) == (entry.config_class, entry.learns_from)


def test_built_in_plan_validates_without_torch():
    script = "import sys; sys.modules['torch'] = None\n"
    script += "from models.metadata.plan import make_plan; make_plan('mhim').to_json()"
    subprocess.run([sys.executable, "-c", script], check=True)
