"""Filters on a planted catalogue of four items, whose ids are the letters of each expected string."""

import math
from dataclasses import fields, replace
from datetime import date
from itertools import compress

import numpy as np
import pytest

from graphstore.errors import InputError
from graphstore.snapshot import Graph, Relations
from models.filtering import ItemFilter
from models.filtering.cells import parse_numbers
from models.filtering.column import Column

ENTITY_NAMES = {
    **{f"item:{item_id}": item_id for item_id in "abcd"},
    "genre:horror": "horror",
    "genre:comedy": "comedy",
    "http://example.org/Noir": "Noir (genre)",
    "http://example.org/Scott": "Ridley Scott",
}
PREDICATES = ["genre", "http://example.org/director", "http://example.org/literaryGenre"]
FACTS = [(0, 0, 4), (1, 0, 4), (1, 0, 5), (2, 2, 6), (0, 1, 7), (2, 1, 7)]  # entity, relation, entity
ATTRIBUTES = {
    "in_stock": ["TRUE", "no", "1.0", ""],
    "price": ["49.90", "$1,299.00", "50", "on request"],
    "tags": ["Sale, new", "sale|old", "['new', 'red']", ""],
    "added": ["2024-01-31 23:30:00 -0500", "01.02.2024", "2023/12/24 10:00:00 UTC", "01/02/2024"],
    "stock": ["0", "1", "5", "12"],
    "size": ["S\nM", "S\nM\nL", "M", ""],
    "available": ["true\nfalse", "false\ntrue\nfalse", "true\nfalse", "true"],
    "barcode": ["9007199254740993", "9007199254740992", "007", ""],
}


def build_graph(**attributes):
    head, relation, tail = np.array(FACTS).T
    facts = Relations(PREDICATES, np.r_[head, tail] + 4, np.r_[relation, relation + 3], np.r_[tail, head] + 4, None)
    values = dict.fromkeys(field.name for field in fields(Graph)) | {
        "item_ids": list("abcd"),
        "titles": ["Alien (1979)", "Matrix, The (1999)", "Heat (1995)", "Up"],
        "entity_ids": list(ENTITY_NAMES),
        "entity_names": list(ENTITY_NAMES.values()),
        "item_entity": np.arange(4, 8),
        "facts": facts,
        "popularity_level": np.array([1, 2, 3, 1]),
        "item_attributes": ATTRIBUTES | attributes,
    }
    return Graph(**values)


def select_ids(conditions, item_filter=None):
    return "".join(compress("abcd", (item_filter or ItemFilter(build_graph())).compute_mask(conditions)))


@pytest.mark.parametrize(
    ("conditions", "expected"),
    [
        ({}, "abcd"),
        ({"in_stock": True}, "ac"),
        ({"In Stock": "true"}, "ac"),
        ({"inStock": False}, "b"),
        ({"in_stock": {"ne": True}}, "bd"),
        ({"price": {"lte": 50}}, "ac"),
        ({"price": {"lt": "50"}}, "a"),
        ({"price": {"gt": 49.9, "lte": 1299}}, "bc"),
        ({"price": [49.9, "On Request"]}, "ad"),
        ({"price": np.array([50, 1299])}, "bc"),
        ({"price": []}, ""),
        ({"in_stock": True, "price": {"gte": 50}}, "c"),
        ({"tags": "SALE"}, "ab"),
        ({"tags": {"all": ["sale", "new"]}}, "a"),
        ({"tags": {"all": []}}, "abcd"),
        ({"tags": {"in": ["new"], "nin": ["red"]}}, "a"),
        ({"tags": "unused"}, ""),
        ({"added": {"lte": "2024-01-31"}}, "ac"),
        ({"added": {"gt": "2024-02-01T01:00:00Z"}}, "a"),
        ({"added": {"gte": "2024-02-01"}}, "b"),
        ({"added": date(2023, 12, 24)}, "c"),
        ({"barcode": 9007199254740993}, "a"),
        ({"barcode": "7"}, ""),
        ({"genre": "Horror"}, "ab"),
        ({"genres": ["comedy", "noir"]}, "bc"),
        ({"genres": {"not_in": ["horror"]}}, "cd"),
        ({"director": "ridley scott"}, "ac"),
        ({"http://example.org/director": "http://example.org/Scott"}, "ac"),
        ({"director": "horror"}, ""),
        ({"title": ["the matrix", "alien", "Heat (1995)"]}, "abc"),
        ({"year": {"gte": 1990}}, "bc"),
        ({"item_id": {"ne": "a"}}, "bcd"),
        ({"popularity_level": 1}, "ad"),
        ({"size": "M"}, "abc"),
        ({"size": "M", "available": True}, "bc"),
        ({"size": {"ne": "M"}, "available": True}, "ad"),
        ({"size": {"all": ["S", "M"]}, "available": True}, "ab"),
    ],
)
def test_filter_selects_expected_items(conditions, expected):
    assert select_ids(conditions) == expected


@pytest.mark.parametrize(
    ("conditions", "message"),
    [
        ({"colour": "red"}, "unknown key 'colour'. The keys are added, available, .*, director, literaryGenre"),
        ({"colour": {"all": []}}, "unknown key"),
        ({"price": {"below": 5}}, "unknown operator 'below' for 'price'. Use eq, ne"),
        ({"price": {}}, "no operator"),
        ({"price": {"lt": "cheap"}}, "Compare with a number"),
        ({"price": {"lt": True}}, "Compare with a number"),
        ({"price": {"lt": [5]}}, r"the value \[5\]"),
        ({"price": None}, "the value None"),
        ({"price": math.nan}, "finite number"),
        ({"price": 10**5000}, "too large"),
        ({"tags": {"lt": 5}}, "'tags' with the number 5, .* The keys are"),
        ({"price": {"lt": "2024-01-01"}}, "ISO 8601 date"),
        ({"stock": True}, "the boolean true"),
        (["price"], "must map names"),
        ({"tags": ["a"] * 600, "size": ["a"] * 600}, "at most 1,000 values"),
        ({"tags": {"all": ["a"] * 33}}, "at most 32 conditions"),
        ({"tags": "a" * 1001}, "over 1,000 characters"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_filter_is_rejected(conditions, message):
    with pytest.raises(InputError, match=message):
        select_ids(conditions)


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["49.90", "49,90", "$1,299.00", "1.299,00 €", "CHF 1'299.50"], [49.9, 49.9, 1299, 1299, 1299.5]),
        (["-5", "-$5", "'-1", "1e-03", ".5", "20%", "49,-", "₹1,29,999"], [-5, -5, -1, 0.001, 0.5, 20, 49, 129999]),
        (["1,299", "1.299", "7"], [1299, 1.299, 7]),
        (["1,299", "1.299", "7,5", "1 299"], [1.299, 1299, 7.5, 1299]),
        (["1.299", "7,5", "7.5", "1.299 €"], [math.nan, 7.5, 7.5, 1299]),
        (["250 g", "1.2.3", "2024-01-31", ".", "inf", "XL 40"], [math.nan] * 6),
    ],
)
def test_numbers_are_parsed_by_their_column(texts, expected):
    assert parse_numbers(texts) == pytest.approx(expected, nan_ok=True)


def test_comma_between_digits_separates_only_a_list_of_numbers():
    item_filter = ItemFilter(build_graph(price=["1,299.00 per kg", "38,39,40", "60,10", "5|99"]))
    assert select_ids({"price": {"lte": 50}}, item_filter) == "bd"
    assert select_ids({"price": {"gte": 10, "lte": 50}}, item_filter) == "b"


def test_column_extends_years_and_facts_of_the_same_name():
    item_filter = ItemFilter(build_graph(year=["", "", "1970", "2009-05-29"], director=["", "", "", "Ridley Scott"]))
    assert select_ids({"year": [1979, 1995, 2009]}, item_filter) == "ad"
    assert select_ids({"director": "Ridley Scott"}, item_filter) == "acd"


def test_only_changed_column_is_parsed_again(monkeypatch):
    graph, conditions, parsed_columns = build_graph(), {"in_stock": True, "price": {"lte": 50}}, []
    previous = ItemFilter(graph)
    previous.compute_mask(conditions)
    from_cells, new_cells = Column.from_cells, ["false", "true", "true", "true"]
    monkeypatch.setattr(Column, "from_cells", lambda cells: parsed_columns.append(cells) or from_cells(cells))
    item_filter = ItemFilter(replace(graph, item_attributes=ATTRIBUTES | {"in_stock": new_cells}), previous)
    assert (select_ids(conditions, item_filter), select_ids(conditions, previous)) == ("c", "ac")
    assert parsed_columns == [new_cells]
