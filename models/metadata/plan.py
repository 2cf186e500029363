"""Build, validate and serialize a training plan. For a built-in model, this does not import torch."""

import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.resources import files
from pathlib import Path
from typing import Any, Self

from graphstore.errors import InputError
from graphstore.filesystem.settings import read_toml
from models.config import DataSourceConfig, ModelConfig, NetworkConfig
from models.hycorec.config import HyCoRecConfig
from models.metadata.results import read_run
from models.registry import ModelEntry, find_model

log = logging.getLogger(__name__)

_PRESETS_DIRECTORY = Path(str(files("models") / "presets"))
# The values that describe a stored run whose plan lacks the option, where they differ from a default.
_ABSENT_OPTIONS = {
    **dict.fromkeys(("content", "recency", "weighted", "rerank", "item_facts", "popularity_offset"), False),
    "evaluation_users": 0,
    "item_dropout": 0.0,
    "max_smoothing_gain": 0.0,
    "pair_budget": 0,
    "reply_bleu_weight": 1.0,
    "reply_crossover_parts": 0,
    "reply_length_bonus": 0.0,
    "reply_length_exponent": 0.4,
    "skip_hyperedges": (),
    "text_encoder": "",
}


@dataclass(frozen=True)
class Plan:
    """The specification of a run: a model's name, its resolved options, a seed and a tail penalty."""

    model: str
    preset: str | None
    config: ModelConfig
    seed: int
    tail: float | None  # None selects the tail penalty on validation data

    @cached_property
    def model_entry(self) -> ModelEntry:
        """Return the registry's entry for `model`."""
        return find_model(self.model, for_saved_run=True)

    @property
    def has_replies(self) -> bool:
        """Return whether the run includes a reply network."""
        return isinstance(self.config, HyCoRecConfig) and self.config.replies

    @property
    def text_encoder(self) -> str:
        """Return the option `text_encoder`, which is empty for a model without one."""
        return self.config.text_encoder if isinstance(self.config, NetworkConfig) else ""

    @property
    def can_read_dialogues(self) -> bool:
        """Return whether the model, as configured, trains on dialogues if the dataset has any."""
        if isinstance(self.config, DataSourceConfig):
            return self.config.dialogues
        return self.model_entry.learns_from == "dialogues"

    def uses_dialogues(self, has_dialogues: bool) -> bool:
        """Return whether the run trains on dialogues rather than interactions.

        Raise `InputError` if the model requires dialogues and `has_dialogues` is false.
        """
        if self.model_entry.learns_from == "dialogues" and not has_dialogues:
            raise InputError(f"{self.model} learns from dialogues, and this dataset has none. Try --model awing.")
        return has_dialogues and self.can_read_dialogues

    def override_options(self, **options: Any) -> Self:
        """Return this plan with `options` in its config. They are not validated."""
        return replace(self, config=self.config.model_copy(update=options))

    def to_json(self) -> dict[str, Any]:
        """Return the plan as JSON values.

        A custom model adds the digest of its source file, so that a study retrains it after an edit.
        """
        values = {"model": self.model, "preset": self.preset, "config": self.config.model_dump(mode="json")}
        source = {"source": self.model_entry.source_digest} if self.model_entry.source_digest else {}
        return values | {"seed": self.seed, "tail": self.tail} | source

    @classmethod
    def from_json(cls, values: Mapping[str, Any]) -> Self:
        """Parse the output of `to_json`, and log a warning if the model's source file has changed since."""
        entry = find_model(values["model"], for_saved_run=True)
        if values.get("source") != entry.source_digest:
            log.warning("The source file of %s has changed since this run was trained.", entry.class_path)
        options = {name: value for name, value in _ABSENT_OPTIONS.items() if name in entry.config_class.model_fields}
        config = entry.config_class.validate_values(options | values["config"], "The run's config")
        return cls(values["model"], values["preset"], config, values["seed"], values["tail"])


def get_default_model(has_dialogues: bool) -> str:
    """Return the name of the model that is trained if none is specified."""
    return "hycorec" if has_dialogues else "awing"


def check_tail(tail: float | None) -> None:
    """Raise `InputError` unless `tail` is None, or finite and non-negative."""
    if tail is not None and not (math.isfinite(tail) and tail >= 0):
        raise InputError(f"--tail must be a finite number of at least 0, not {tail}. 0 disables the tail penalty.")


def make_plan(
    model: str = "hycorec",
    preset: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    seed: int = 0,
    tail: float | None = None,
) -> Plan:
    """Return a validated plan whose options are the model's defaults, updated by `preset` and then by `overrides`.

    `preset` is the name of one of the model's presets, or the path of a .toml file.
    """
    entry = find_model(model)
    if not 0 <= seed < 2**32:
        raise InputError(f"--seed must be an integer from 0 to {2**32 - 1}, not {seed}.")
    check_tail(tail)
    options = read_toml(_PRESETS_DIRECTORY / f"{entry.default_preset}.toml") if entry.default_preset else {}
    options = _read_preset(model, preset) if preset else options
    entry.config_class.validate_values(options, preset or model)  # separately, so that an error names its source
    config = entry.config_class.validate_values(options | dict(overrides or {}), "--set")
    return Plan(model, preset or None, config, seed, tail)


def resolve_plan(
    model: str | None,
    preset: str | None,
    overrides: Mapping[str, Any],
    seed: int | None,
    tail: float | None,
    *,
    has_dialogues: bool,
    origin_directory: Path | None = None,
) -> Plan:
    """Return the plan for a command's arguments, where None selects the default.

    With `origin_directory`, the defaults are those of that finished run, unless `model` or `preset` differs from it.
    """
    if origin_directory:
        origin = Plan.from_json(read_run(origin_directory)["plan"])
        model, seed = model or origin.model, origin.seed if seed is None else seed
        if model == origin.model and preset in (None, origin.preset):
            options = origin.config.model_dump() | dict(overrides)
            return replace(
                make_plan(model, None, options, seed, origin.tail if tail is None else tail), preset=origin.preset
            )
    return make_plan(model or get_default_model(has_dialogues), preset, overrides, seed or 0, tail)


def _read_preset(model: str, preset: str) -> dict[str, Any]:
    if preset.endswith(".toml"):
        return read_toml(Path(preset).expanduser())
    path_by_preset = {path.stem.partition(".")[2]: path for path in _PRESETS_DIRECTORY.glob(f"{model}.*")}
    if preset not in path_by_preset:
        preset_names = ", ".join(sorted(path_by_preset))
        raise InputError(
            f"Unknown preset '{preset}'. {model} has {preset_names or 'none'}; "
            "--preset also accepts a .toml file of options."
        )
    return read_toml(path_by_preset[preset])
