"""Infer what a file or a column contains from names alone. The word lists are in name_hints.toml."""

import re
import tomllib
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

_HINTS = tomllib.loads((files("graphstore.discovery") / "name_hints.toml").read_text(encoding="utf-8"))
_ROLE_BY_WORD: dict[str, str] = {word: role for role, words in _HINTS["role_words"].items() for word in words.split()}
TEXT_EXTENSIONS = frozenset(_HINTS["text_extensions"].split())
_FILLER_WORDS = frozenset(_HINTS["filler_words"].split())


def get_base_name(path: Path) -> str:
    """Return the lowercase file name up to its first dot."""
    return path.name.partition(".")[0].lower()


def has_foreign_extension(path: Path) -> bool:
    """Return whether `path` is named as a workbook, a database or an archive, or another data file of no reader."""
    return any(suffix[1:].lower() in _HINTS["foreign_extensions"].split() for suffix in path.suffixes)


def infer_role_from_name(path: Path) -> str | None:
    """Return the role that every word of the file name suggests: one for orders_2024.csv, none for order_notes.csv."""
    words = set(re.findall(r"[^\W\d_]+", get_base_name(path))) - _FILLER_WORDS
    roles = {_ROLE_BY_WORD.get(word) for word in words}
    roles -= {"items"} if len(roles) > 1 else set()  # in product_reviews.csv, `product` is a qualifier
    return roles.pop() if len(roles) == 1 else None


def are_user_ids(values: Sequence[str]) -> bool:
    """Return whether all `values` are e-mail addresses or ids such as `u17`."""
    return all(re.fullmatch(_HINTS["user_id_pattern"], value) for value in values)
