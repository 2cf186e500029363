"""The schema of a study's TOML file, and its loader. Loading and validating a study does not import torch."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from graphstore.errors import InputError
from graphstore.filesystem.settings import Settings, apply_overrides, is_graph_option, read_toml
from models.config import NetworkConfig
from models.metadata.plan import Plan, check_tail, get_default_model, make_plan
from models.registry import find_model
from models.studies.metric_labels import get_metric_description

FIRST_ROUND_SUFFIX = ", round 1"  # a feedback loop's claims append this to a system's name to refer to its first round


def _check_metric_names(names: tuple[str, ...]) -> tuple[str, ...]:
    for name in names:
        get_metric_description(name)
    return names


def _flatten_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Restore dotted keys: TOML parses `graph.hops = 1` as the table `graph` with the key `hops`."""
    tables = {key: value for key, value in options.items() if isinstance(value, dict)}
    dotted_options = {f"{prefix}.{key}": value for prefix, table in tables.items() for key, value in table.items()}
    return {key: value for key, value in options.items() if key not in tables} | dotted_options


MetricNames = Annotated[tuple[str, ...], Field(min_length=1), AfterValidator(_check_metric_names)]
Options = Annotated[dict[str, Any], AfterValidator(_flatten_options)]


class System(Settings):
    """A named configuration to evaluate: a model, its options and the strength of the tail penalty."""

    name: str = Field(min_length=1)
    model: str
    preset: str | None = None
    set: Options = Field(default_factory=dict)  # model and graph options, which override the study's `set`
    tail: float = Field(0.0, ge=0)


class Claim(Settings):
    """The hypothesis that `system` is better than every system in `beats` on every metric in `metrics`."""

    text: str
    system: str
    beats: tuple[str, ...] = Field(min_length=1)
    metrics: MetricNames


def _check_system_names(system_names: list[str], claims: tuple[Claim, ...]) -> None:
    if len(set(system_names)) < len(system_names):
        raise ValueError("two systems have the same name")
    if unknown_names := [name for claim in claims for name in (claim.system, *claim.beats) if name not in system_names]:
        raise ValueError(f"a claim names '{unknown_names[0]}', but the systems are {'; '.join(system_names)}")


class Comparison(Settings):
    """A `[[comparison]]` table: systems that are evaluated on the test split and reported in one section."""

    title: str
    about: str = ""
    metrics: MetricNames
    systems: tuple[System, ...] = Field(min_length=1)
    option: str | None = None  # the model option, graph option or `tail` to sweep over `values`, for every system
    values: tuple[Any, ...] = ()
    claims: tuple[Claim, ...] = ()
    cases: int = Field(0, ge=0, le=100)  # the number of example dialogues or users in the report

    def iter_variants(self) -> Iterator[tuple[System, Any, System]]:
        """Yield `(system, value, variant)`, where `variant` is `system` with `option` set to `value`.

        Without `option`, `value` is None and `variant` is `system`.
        """
        for system in self.systems:
            for value in self.values or [None]:
                name = f"{self.option}={value}" if len(self.systems) == 1 else f"{system.name}, {self.option}={value}"
                update = {"tail": value} if self.option == "tail" else {"set": system.set | {self.option: value}}
                yield system, value, system.model_copy(update=update | {"name": name}) if self.option else system

    @model_validator(mode="after")
    def _check_sweep_and_names(self) -> Self:
        if bool(self.option) != bool(self.values):
            raise ValueError("give both `option` and `values`, or neither")
        if self.option == "tail" and not all(isinstance(value, int | float) for value in self.values):
            raise ValueError("`values` must be numbers when `option` is `tail`")
        _check_system_names([variant.name for _, _, variant in self.iter_variants()], self.claims)
        return self


class LoopSettings(Settings):
    """The `[loop]` table: a simulation of the feedback loop between each system and its users."""

    systems: tuple[System, ...] = Field(min_length=1)
    rounds: int = Field(10, ge=1, le=1000)
    users: int = Field(2000, ge=2)  # the maximum number of simulated users
    claims: tuple[Claim, ...] = ()  # a system's name refers to its last round, unless it ends in FIRST_ROUND_SUFFIX

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        names = [f"{system.name}{suffix}" for system in self.systems for suffix in ("", FIRST_ROUND_SUFFIX)]
        _check_system_names(names, self.claims)
        return self


class SearchRange(Settings):
    """The closed interval from which a numeric option is sampled, on a logarithmic scale if `log` is set."""

    low: float
    high: float
    log: bool = False

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        if self.low > self.high or (self.log and self.low <= 0):
            raise ValueError("`low` must be at most `high`, and above 0 with `log`")
        return self


class SearchSettings(Settings):
    """The `[search]` table: a hyperparameter search for one model."""

    model: str | None = None
    trials: int = Field(24, ge=1, le=10_000)
    at_once: int = Field(4, ge=1)  # the number of trials that are sampled and executed as one batch
    space: dict[str, dict[str, SearchRange | Annotated[list[Any], Field(min_length=1)]]]  # by model, then by option


@dataclass(frozen=True)
class TrialSetup:
    """One repeat of one system: the graph options that select its snapshot, and its training plan."""

    graph_options: dict[str, Any]
    plan: Plan


class Study(Settings):
    """The contents of a study's TOML file. A repeat is one seed, or one fold if `folds` applies."""

    title: str
    about: str = ""
    dataset: str = "sample"
    # "either" selects the dialogue models if the dataset has dialogues, and otherwise the interaction models.
    learns_from: Literal["dialogues", "interactions", "either", "both"] = "either"
    seeds: tuple[int, ...] = Field((0, 1, 2), min_length=1)
    folds: tuple[int, ...] = ()  # if set, interaction models are repeated per fold, with the first seed
    threads: int = Field(1, ge=1)  # per trial. Metrics depend on this, but not on the number of workers
    set: Options = Field(default_factory=dict)  # each option applies to the systems whose model has it
    comparison: tuple[Comparison, ...] = ()
    loop: LoopSettings | None = None
    search: SearchSettings | None = None

    @model_validator(mode="after")
    def _check_sections_and_repeats(self) -> Self:
        if not (self.comparison or self.loop or self.search):
            raise ValueError("give a [[comparison]], a [loop] or a [search]")
        if len(set(self.seeds)) < len(self.seeds) or len(set(self.folds)) < len(self.folds):
            raise ValueError("`seeds` and `folds` must not contain duplicates")
        return self

    def get_search_system(self, has_dialogues: bool) -> System:
        """Return the system that `search` tunes: `search.model`, or else the dataset's default model."""
        assert self.search
        model = self.search.model or get_default_model(has_dialogues)
        if model not in self.search.space or not issubclass(find_model(model).config_class, NetworkConfig):
            raise InputError(f"search.model: name a network with a [search.space]: {', '.join(self.search.space)}.")
        return System(name=model, model=model)

    def build_setups(self, system: System, has_dialogues: bool) -> list[TrialSetup]:
        """Return one setup per repeat of `system`, or none if the dataset or `learns_from` excludes its model."""
        if self.learns_from == "dialogues" and not has_dialogues:
            raise InputError("This study needs dialogues, but the dataset has none. Pass another --dataset.")
        check_tail(system.tail)
        config_fields = find_model(system.model).config_class.model_fields
        options = {key: value for key, value in self.set.items() if key in config_fields or is_graph_option(key, value)}
        options |= {"dialogues": self.learns_from in ("dialogues", "either")} if "dialogues" in config_fields else {}
        options |= system.set
        graph_options = {key: options.pop(key) for key in list(options) if is_graph_option(key, options[key])}
        plans = [make_plan(system.model, system.preset, options, seed, 0.0) for seed in self.seeds]
        if plans[0].model_entry.learns_from == "dialogues" and not has_dialogues:
            return []
        uses_dialogues = plans[0].uses_dialogues(has_dialogues)
        if self.learns_from != "both" and uses_dialogues != (has_dialogues and self.learns_from != "interactions"):
            return []
        if self.folds and not uses_dialogues:
            return [TrialSetup(graph_options | {"split.fold": fold}, plans[0]) for fold in self.folds]
        return [TrialSetup(graph_options, plan) for plan in plans]

    def list_systems(self, has_dialogues: bool) -> list[System]:
        """Return the systems of all comparisons, the feedback loop and the search, with each sweep expanded."""
        variants = [variant for comparison in self.comparison for _, _, variant in comparison.iter_variants()]
        search_systems = [self.get_search_system(has_dialogues)] if self.search else []
        return [*variants, *(self.loop.systems if self.loop else ()), *search_systems]

    def list_graph_options(self, has_dialogues: bool) -> list[dict[str, Any]]:
        """Return the graph options of each snapshot that the study needs, validating every system's model options."""
        systems = self.list_systems(has_dialogues)
        option_sets = [setup.graph_options for system in systems for setup in self.build_setups(system, has_dialogues)]
        model_keys = {key for system in systems for key in find_model(system.model).config_class.model_fields}
        if unknown_keys := [
            key for key in self.set if key not in model_keys and not is_graph_option(key, self.set[key])
        ]:
            raise InputError(f"--set: no model of this study has the option '{unknown_keys[0]}'.")
        if not option_sets:
            raise InputError("None of this study's systems learns from this dataset. Pass another --dataset.")
        return [options for index, options in enumerate(option_sets) if options not in option_sets[:index]]


def list_built_in_studies() -> dict[str, Path]:
    """Return the TOML path of each built-in study, by name."""
    return {path.stem: path for path in sorted(Path(str(files("models.studies") / "shipped")).glob("*.toml"))}


def load_study(name: str, overrides: Mapping[str, Any] | None = None) -> Study:
    """Load the built-in study or TOML file `name`. A preset path in it is relative to the file.

    A key of `overrides` is a model option, a graph option, or `study.KEY` for a key of the study itself.
    """
    path = list_built_in_studies().get(name) or Path(name).expanduser()
    if not path.is_file():
        raise InputError(
            f"Unknown study '{name}'. Pass the path of a .toml file, or one of {', '.join(list_built_in_studies())}."
        )
    values = read_toml(path)
    study = Study.validate_values(values, str(path))
    for table in [*values.get("comparison", ()), values.get("loop", {})]:
        for system in table.get("systems", ()):
            if (preset := system.get("preset", "")).endswith(".toml"):
                system["preset"] = str(path.parent / Path(preset).expanduser())
    study_overrides = {
        key.removeprefix("study."): value for key, value in (overrides or {}).items() if key.startswith("study.")
    }
    option_overrides = {key: value for key, value in (overrides or {}).items() if not key.startswith("study.")}
    return Study.validate_values(
        apply_overrides(values, study_overrides) | {"set": study.set | option_overrides}, "--set"
    )
