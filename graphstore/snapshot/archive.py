"""Serialize nested dataclasses: arrays go to NAME.safetensors, and all other values to NAME.json."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, NamedTuple, get_args, get_origin, get_type_hints

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save

from graphstore.errors import InputError
from graphstore.filesystem.atomic import stage_files


class ItemTexts(NamedTuple):
    """The texts of a snapshot's items, other than their titles."""

    genres: list[list[str]]  # [item_count, *]
    descriptions: list[str]  # [item_count]
    reviews: list[str]  # [review_count]
    item_by_review: list[int]  # [review_count] item index


def write_archive(directory: Path, name: str, tree: Any) -> None:
    """Write the dataclass `tree` as the archive `name`.

    Each array is stored under its dotted key path, such as `graph.facts.head`, and is `null` in the JSON.
    """
    arrays = {}

    def extract_arrays(value: Any, key_path: str) -> Any:
        if isinstance(value, np.ndarray):
            arrays[key_path] = np.ascontiguousarray(value)
            return None
        if is_dataclass(value):
            value = {field.name: getattr(value, field.name) for field in fields(value)}
        if isinstance(value, dict):
            return {key: extract_arrays(child, f"{key_path}.{key}") for key, child in value.items()}
        return value

    with stage_files(directory) as staging_directory:
        text = json.dumps(extract_arrays(tree, name), ensure_ascii=False)
        (staging_directory / f"{name}.json").write_text(text, encoding="utf-8")
        (staging_directory / f"{name}.safetensors").write_bytes(save(arrays))


def read_archive[T](directory: Path, name: str, dataclass_type: type[T]) -> T:
    """Read the archive `name` as an instance of `dataclass_type`."""

    def restore_value(value: Any, type_hint: Any, key_path: str) -> Any:
        if value is None:
            return arrays[key_path]
        if isinstance(type_hint, type) and is_dataclass(type_hint):
            return type_hint(
                **{
                    key: restore_value(value[key], field_type, f"{key_path}.{key}")
                    for key, field_type in get_type_hints(type_hint).items()
                    if key in value  # a field that an earlier format lacks has a default
                }
            )
        if get_origin(type_hint) is dict:
            return {
                key: restore_value(child, get_args(type_hint)[1], f"{key_path}.{key}") for key, child in value.items()
            }
        return value

    with _translate_read_errors(directory, name):
        arrays = load_file(directory / f"{name}.safetensors")
        tree: T = restore_value(json.loads((directory / f"{name}.json").read_bytes()), dataclass_type, name)
    return tree


def read_message_texts(directory: Path) -> list[str]:
    """Read the text of each message of a snapshot. `Snapshot.load` omits them."""
    with _translate_read_errors(directory, "rows"):
        texts: list[str] = json.loads((directory / "rows.json").read_bytes())["Message"]["text"]
    return texts


def read_item_texts(directory: Path, item_count: int) -> ItemTexts:
    """Read the genres, descriptions and reviews of a snapshot's items. Format 1 has none."""
    with _translate_read_errors(directory, "rows"):
        rows = json.loads((directory / "rows.json").read_bytes())
        if "Item" not in rows:
            return ItemTexts([[]] * item_count, [""] * item_count, [], [])
        items, reviews = rows["Item"], rows["Review"]
        return ItemTexts(items["genres"], items["description"], reviews["text"], reviews["item"])


def check_archives(directory: Path, *names: str) -> None:
    """Raise `InputError` if a safetensors file is missing or truncated. The arrays are not read."""
    for name in names:
        with _translate_read_errors(directory, name), safe_open(directory / f"{name}.safetensors", "numpy"):
            pass


@contextmanager
def _translate_read_errors(directory: Path, name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, KeyError, TypeError, SafetensorError) as error:
        raise InputError(
            f"{directory}: its {name} files are damaged ({error}). Delete the directory and create it again."
        ) from None
