"""Typed settings from TOML files and `--set KEY=VALUE`, shared by manifests and models."""

import json
import tomllib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from graphstore.errors import InputError

FOLD_COUNT = 5  # each user's interactions are split into this many folds


class Settings(BaseModel):
    """The base class of immutable option groups that reject unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @classmethod
    def validate_values(cls, values: Mapping[str, Any], origin: str) -> Self:
        """Build the settings from `values`. Raise the first validation error as an InputError that names `origin`."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            first_error = error.errors()[0]
            key = ".".join(str(part) for part in first_error["loc"] if not isinstance(part, int))
            if first_error["type"] == "extra_forbidden":
                valid_keys = cls.list_option_keys()
                hint = ", ".join(get_close_matches(key, valid_keys) or valid_keys)
                raise InputError(f"{origin}: unknown option '{key}'. Try: {hint}.") from None
            message = first_error["msg"].removeprefix("Value error, ")
            raise InputError(f"{origin}: {f'{key}: ' if key else ''}{message}.") from None

    @classmethod
    def list_option_keys(cls) -> list[str]:
        """Return the key of every option, with dotted keys for nested settings."""
        keys = []
        for name, field in cls.model_fields.items():
            default = field.default
            keys += [f"{name}.{key}" for key in default.list_option_keys()] if isinstance(default, Settings) else [name]
        return keys


def is_graph_option(key: str, value: object) -> bool:
    """Return whether the dotted `key` is a manifest option. `graph` with a Boolean `value` is a model option."""
    return key.split(".")[0] in ("graph", "link", "split") and not (key == "graph" and isinstance(value, bool))


def read_toml(path: Path) -> dict[str, Any]:
    """Parse a TOML file. Raise InputError if it is unreadable or invalid."""
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    except ValueError as error:
        raise InputError(f"{path}: not valid TOML: {error}.") from None


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Parse `["a.b=2", "c=x"]` into `{"a.b": 2, "c": "x"}`. A value that is not valid JSON stays a string."""
    values: dict[str, Any] = {}
    for assignment in assignments:
        key, separator, value = assignment.partition("=")
        if not (separator and key.strip()):
            raise InputError(f"'{assignment}' is not of the form KEY=VALUE.")
        values[key.strip()] = value
        with suppress(ValueError):
            values[key.strip()] = json.loads(value)
    return values


def apply_overrides(values: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return a copy of the nested `values` in which each dotted key of `overrides` is set."""
    result = dict(values)
    for dotted_key, value in overrides.items():
        key, _, subkey = dotted_key.partition(".")
        nested = result.get(key)
        result[key] = apply_overrides(nested if isinstance(nested, dict) else {}, {subkey: value}) if subkey else value
    return result
