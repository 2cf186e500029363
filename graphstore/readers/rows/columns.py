"""Infer the standard columns from the headers of spreadsheets, shop and help desk exports, and public datasets."""

import re
import tomllib
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any

_RECBOLE_TYPE_PATTERN = re.compile(r":(?:token|float)(?:_seq)?$")
_ALIASES: dict[str, Any] = tomllib.loads(files().joinpath("column_aliases.toml").read_text("utf-8"))

EVENT_COLUMNS = tuple(_ALIASES["event_columns"])


@lru_cache(2**12)  # called for every key of every JSON record
def normalize_column_name(name: str) -> str:
    """Normalize `name`, so that `Item ID`, `itemId`, `item_id` and `item_id:token` all give `itemid`."""
    return re.sub(r"[\s_-]", "", strip_recbole_type(name.lower()))


def strip_recbole_type(name: str) -> str:
    """Return `name` without surrounding whitespace and without a RecBole type suffix, such as `:token`."""
    return _RECBOLE_TYPE_PATTERN.sub("", name.strip())


def is_token_sequence(name: str) -> bool:
    """Return whether the header name `name` declares a RecBole list, whose elements are separated by spaces."""
    return name.strip().lower().endswith(":token_seq")


def is_recbole_header(header: Iterable[str]) -> bool:
    """Return whether every name in `header` has a RecBole type suffix, such as `:token`."""
    names = [name.strip().lower() for name in header if name.strip()]
    return bool(names) and all(map(_RECBOLE_TYPE_PATTERN.search, names))


def matches_alias(name: str, *patterns: str) -> bool:
    """Return whether the header name `name` matches one of `patterns`, in the syntax of column_aliases.toml."""
    return find_column([name], *patterns) is not None


def find_column(header: Iterable[str], *patterns: str) -> str | None:
    """Return the name in `header` that matches the first of `patterns`, in the syntax of column_aliases.toml."""
    return _find_name(_index_by_alias(header), patterns)


def infer_columns(header: Iterable[str]) -> dict[str, str]:
    """Map each standard column that `header` appears to contain to its name in `header`.

    The additional key `id` is the column that identifies the row or record itself.
    """
    name_by_alias = _index_by_alias(header)
    columns = _match_columns(name_by_alias, _ALIASES["columns"])
    for rule in _ALIASES["rules"]:
        if (
            columns.keys() >= set(rule.get("columns", ()))
            and columns.keys().isdisjoint(rule.get("missing", ()))
            and all(_find_name(name_by_alias, [pattern]) for pattern in rule.get("aliases", ()))
        ):
            columns = {column: name for column, name in columns.items() if column not in rule["set"]}
            columns |= _match_columns(name_by_alias, rule["set"])
    if id_column := name_by_alias.get("id"):  # the other columns determine what it identifies
        columns["id"] = id_column
        if "." in columns.get("text", "") and "role" in columns:
            columns.setdefault("dialogue_id", id_column)
        elif "user_id" in columns and "." in columns.get("item_id", ""):
            # In an order record, `transaction_id` identifies the payment, and is empty until then.
            is_order_id = "." not in (name := columns.get("order_id", "")) and matches_alias(name, "order*")
            columns["order_id"] = name if is_order_id else id_column
        elif "title" in columns and "user_id" not in columns:
            columns.setdefault("item_id", id_column)
    return columns


def infer_event_columns(header: Iterable[str], item_column: str) -> dict[str, str]:
    """Map each of `EVENT_COLUMNS` in `header` to its name.

    In nested records, only the fields of the objects that enclose `item_column` describe the interaction:
    `line_items.quantity` and `status` do, but `customer.status` does not.
    """
    item_path = normalize_column_name(item_column)
    names = [
        name
        for name in header
        if "." not in name.rstrip(".") or item_path.startswith(f"{normalize_column_name(name).rpartition('.')[0]}.")
    ]
    return _match_columns(_index_by_alias(names), _ALIASES["event_columns"])


def format_ignore_hint(column: str) -> str:
    """Return the sentence that tells how to stop reading the standard column `column`."""
    return f'If the column means something else, set columns = {{ {column} = "" }} on this source'


def _match_columns(name_by_alias: Mapping[str, str], patterns_by_column: Mapping[str, list[str]]) -> dict[str, str]:
    names = {column: _find_name(name_by_alias, patterns) for column, patterns in patterns_by_column.items()}
    return {column: name for column, name in names.items() if name}


def _find_name(name_by_alias: Mapping[str, str], patterns: Iterable[str]) -> str | None:
    for pattern in patterns:
        for alias in _expand_pattern(pattern):
            if alias in name_by_alias:
                return name_by_alias[alias]
            if "*" in alias and (matches := [key for key in name_by_alias if fnmatchcase(key, alias)]):
                return name_by_alias[matches[0]]
    return None


@cache
def _expand_pattern(pattern: str) -> list[str]:
    """Replace each `{name}` in `pattern` with every word of that list."""
    if not (match := re.search(r"\{(\w+)\}", pattern)):
        return [pattern]
    return [alias for word in _ALIASES["words"][match[1]] for alias in _expand_pattern(pattern.replace(match[0], word))]


def _index_by_alias(header: Iterable[str]) -> dict[str, str]:
    """Index the names in `header` by each normalized suffix: `lines.product.id` also by `productid` and `id`.

    On a collision, the least deeply nested name wins.
    """
    names = [name.strip() for name in header]
    name_by_alias: dict[str, str] = {}
    parent_names = {name.rpartition(".")[0] for name in names}
    for name in sorted(names, key=lambda name: name.count(".")):
        parts = normalize_column_name(name).split(".")
        for start in range(len(parts)):
            alias = re.sub(r"\W", "", "".join(parts[start:]))
            # A list of objects is not a column, unless it lists genres.
            if name not in parent_names or alias in _ALIASES["columns"]["genres"]:
                name_by_alias.setdefault(alias, name)
    return name_by_alias
