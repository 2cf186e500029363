"""The state that all parts of a running study share: its snapshots, its storage and its trial executor."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from models.config import NetworkConfig
from models.metadata.plan import Plan
from models.studies.storage import StudyStorage
from models.studies.study import Study, System
from models.studies.trial import Trial


@dataclass(frozen=True)
class StudyContext:
    """A study with its snapshots, and a callback that executes trials and writes their results to `storage`."""

    study: Study
    has_dialogues: bool
    snapshots: Sequence[tuple[dict[str, Any], str]]  # (graph options, snapshot name) of each snapshot in `storage`
    storage: StudyStorage
    execute_trials: Callable[[list[Trial]], None]
    pin_text_encoder: Callable[[str, Plan], Plan]  # takes a snapshot name; a trial's key then names the real encoder

    def build_trials(self, system: System, kind: Literal["score", "loop", "search"], **settings: Any) -> list[Trial]:
        """Return one trial of `system` per repeat.

        A gradient-free model's scores do not depend on the seed, so all its `score` trials use seed 0.
        """
        trials = []
        for setup in self.study.build_setups(system, self.has_dialogues):
            depends_on_seed = kind != "score" or isinstance(setup.plan.config, NetworkConfig)
            plan = setup.plan if depends_on_seed else replace(setup.plan, seed=0)
            snapshot_name = next(name for options, name in self.snapshots if options == setup.graph_options)
            plan = self.pin_text_encoder(snapshot_name, plan) if plan.text_encoder else plan
            trials.append(Trial(kind, snapshot_name, plan, self.study.threads, settings))
        return trials

    def collect_results(self, trials: Sequence[Trial]) -> list[dict[str, Any]]:
        """Return the result of each trial, executing only the trials that have no stored result."""
        trial_by_key = {trial.key: trial for trial in trials}
        stored_results = {key: self.storage.read_result(key) for key in trial_by_key}
        if pending_trials := [trial_by_key[key] for key, result in stored_results.items() if result is None]:
            self.execute_trials(pending_trials)
        return [stored_results[trial.key] or self.storage.read_result(trial.key) or {} for trial in trials]
