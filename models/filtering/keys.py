"""Resolve the keys of a filter to the columns of a graph."""

import operator
import re
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from graphstore.snapshot import Graph, IntArray, Ragged, Relations
from graphstore.text.attributes import format_attribute_name
from graphstore.text.names import format_entity_name, is_genre_predicate, shorten_predicate
from graphstore.text.title_parser import parse_title, split_title
from models.filtering.column import Column

# Maps the name of a column to the fields of the graph that it was built from, and to the column.
ColumnCache = dict[Hashable, tuple[tuple[Any, ...], Column]]

_BUILT_IN_KEYS = ("genre", "item_id", "title", "year", "popularity_level")
_MAX_LISTED_KEYS = 100
_DATE_SUFFIX_PATTERN = re.compile(r"(?<=^\d{4})-\d\d-\d\d.*", re.MULTILINE)


class KeyResolver:
    """The columns of `graph` by key. A column in `cache` is reused if its source fields are the same objects."""

    def __init__(self, graph: Graph, cache: ColumnCache) -> None:
        self._graph, self._cache = graph, cache

    def find_columns(self, key: str) -> list[Column]:
        """Return the columns whose values `key` refers to, or none. Only the first may have variants."""
        graph, normalized_key = self._graph, _normalize_key(key)
        name = key if key in graph.item_attributes else self._name_by_key.get(normalized_key)
        cells = graph.item_attributes[name] if name else None
        if normalized_key == "year":
            return [self._get_column(("year", name), _build_year_column, graph.titles, cells)]
        columns = [self._get_column(name, Column.from_cells, cells)] if name else []
        if relations := self._find_relations(key):
            columns.append(
                self._get_column(
                    relations,
                    lambda *fields: _build_fact_column(relations, *fields),
                    graph.facts,
                    graph.item_entity,
                    graph.entity_ids,
                    graph.entity_names,
                )
            )
        if normalized_key in ("genre", "genres") and not columns:
            return [self._get_column(("genre",), lambda ids: Column.from_cells([""] * len(ids)), graph.item_ids)]
        if normalized_key == "title":
            columns.append(self._get_column(("title",), _build_title_column, graph.titles))
        if normalized_key == "itemid" and not columns:
            return [self._get_column(("item_id",), _build_scalar_column, graph.item_ids)]
        if normalized_key == "popularitylevel" and not columns:
            return [self._get_column(("popularity_level",), _build_level_column, graph.popularity_level)]
        return columns

    def format_keys(self) -> str:
        """Return a sentence that lists the keys, with the predicates of the most facts first."""
        facts = self._graph.facts
        is_item_fact = np.isin(facts.head, self._graph.item_entity)
        fact_counts = np.bincount(facts.relation[is_item_fact], minlength=len(facts.predicates))[
            : len(facts.predicates)
        ]
        relations = np.argsort(-fact_counts, kind="stable")[: np.count_nonzero(fact_counts)]
        predicates = (shorten_predicate(facts.predicates[relation]) for relation in relations.tolist())
        keys = list(dict.fromkeys((*sorted(self._graph.item_attributes), *_BUILT_IN_KEYS, *predicates)))
        suffix = f" and {len(keys) - _MAX_LISTED_KEYS:,} more" if len(keys) > _MAX_LISTED_KEYS else ""
        return f"The keys are {', '.join(keys[:_MAX_LISTED_KEYS])}{suffix}."

    @cached_property
    def _name_by_key(self) -> dict[str, str]:
        return {_normalize_key(name): name for name in self._graph.item_attributes}

    def _find_relations(self, key: str) -> tuple[int, ...]:
        """Return the forward relations that `key` names."""
        predicates, normalized_key = self._graph.facts.predicates, _normalize_key(key)
        is_genre = normalized_key in ("genre", "genres")
        return tuple(
            relation
            for relation, (short_name, keys) in enumerate(map(_list_predicate_keys, predicates))
            if normalized_key in keys or (is_genre and is_genre_predicate(short_name))
        )

    def _get_column(self, name: Hashable, build_column: Callable[..., Column], *fields: Any) -> Column:
        entry = self._cache.get(name)
        if entry is None or not all(map(operator.is_, entry[0], fields)):
            entry = self._cache[name] = fields, build_column(*fields)
        return entry[1]


def _normalize_key(key: str) -> str:
    return format_attribute_name(key).replace("_", "")


@lru_cache(2**14)
def _list_predicate_keys(predicate: str) -> tuple[str, tuple[str, ...]]:
    """Return the short name of `predicate` and its keys. `film.film.directed_by` also has the key `directed_by`."""
    short_name = shorten_predicate(predicate)
    return short_name, tuple(map(_normalize_key, (predicate, short_name, short_name.rpartition(".")[2])))


def _build_scalar_column(values: Sequence[str], list_aliases: Callable[[int], Sequence[str]] = lambda _: ()) -> Column:
    row_counts = np.ones(len(values), np.int64)
    return Column(row_counts, Ragged.from_lengths(row_counts, np.arange(len(values))), values, list_aliases)


def _build_title_column(titles: list[str]) -> Column:
    """Build a column in which `Matrix, The (1999)` also equals `Matrix, The` and `The Matrix`."""
    return _build_scalar_column(
        titles, lambda item: operator.attrgetter("name", "full_name")(parse_title(titles[item]))
    )


def _build_level_column(levels: IntArray) -> Column:
    return Column.from_cells(list(map(str, levels.tolist())))


def _build_year_column(titles: list[str], cells: list[str] | None) -> Column:
    """Build a column of the years or dates in `cells`, with the year in the title where a cell is empty."""
    return Column.from_cells(
        [
            _DATE_SUFFIX_PATTERN.sub("", cell) or split_title(title)[1]
            for title, cell in zip(titles, cells or [""] * len(titles), strict=True)
        ]
    )


def _build_fact_column(
    relations: tuple[int, ...], facts: Relations, item_entity: IntArray, entity_ids: list[str], entity_names: list[str]
) -> Column:
    """Build a column of the entities that each item has in `relations`. Each equals its name and its id."""
    item_count, is_selected = len(item_entity), np.isin(facts.relation, relations)
    tails_by_node = Ragged.from_pairs(facts.head[is_selected], facts.tail[is_selected], item_count + len(entity_ids))
    tails_by_item = tails_by_node.take_rows(item_entity)
    entities, value_indices = np.unique(tails_by_item.values - item_count, return_inverse=True)
    names = [entity_names[entity] for entity in entities.tolist()]
    return Column(
        np.ones(item_count, np.int64),
        Ragged(tails_by_item.offsets, value_indices),
        names,
        lambda index: (format_entity_name(names[index]), entity_ids[entities[index]]),
    )
