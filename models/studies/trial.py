"""The trial, a study's unit of work, and the content-addressed keys under which its outputs are stored."""

import json
from dataclasses import dataclass
from typing import Any, Literal

from graphstore.filesystem.hashing import hash_text
from models.metadata.plan import Plan

# Increment this when the same snapshot and plan would give different metrics, so that stored results are not reused.
TRIAL_REVISION = 4


def _compute_digest(*values: Any) -> str:
    return hash_text(json.dumps([TRIAL_REVISION, *values], sort_keys=True), 16)


@dataclass(frozen=True)
class Trial:
    """All the inputs that determine one result of a study."""

    kind: Literal["score", "loop", "search"]
    snapshot_name: str
    plan: Plan
    thread_count: int
    settings: dict[str, Any]  # arguments that depend on `kind`. Their names and values are hashed into `key`

    @property
    def run_name(self) -> str:
        """The name of the trained run. Trials with the same training inputs share it, across studies too."""
        plan_json = self.plan.to_json() | {"preset": None}
        digest = _compute_digest(self.snapshot_name, plan_json, self.thread_count)
        return f"{self.snapshot_name.rpartition('-')[0]}-{self.plan.model}-{digest}"

    @property
    def ease_settings_key(self) -> str:
        """The storage key of the selected EASE settings, shared by all trials that would select the same ones."""
        config = self.plan.config
        digest = _compute_digest(self.plan.can_read_dialogues, config.history, config.interactions, self.thread_count)
        return f"{self.snapshot_name}-ease-{digest}"

    @property
    def key(self) -> str:
        """The storage key of the trial's result."""
        return f"{self.run_name}-{self.kind}-{_compute_digest(self.settings)[:8]}"
