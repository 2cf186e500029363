"""Validation and normalization of posted records."""

import time

import pytest

from graphstore.errors import InputError
from graphstore.events import FeedbackRecord, ItemRecord, validate_records

PAIR = {"user_id": "ann", "item_id": "a"}


def test_item_fields_are_normalized_like_the_cells_of_a_file():
    record = ItemRecord.model_validate(
        {"id": 7, "Title": " Cafe\u0301 ", "genres": "a| b", "skus": [1.0, "x"], "facts": {"brand": "Acme"}}
        | {"inStock": True, "price": 50.0, "colours": ["red", "blue"], "note": None}
    )
    assert (record.item_id, record.title, record.genres, record.skus) == ("7", "Café", ("a", "b"), ("1", "x"))
    assert (record.facts, record.description) == ({"brand": ("Acme",)}, None)
    assert record.attributes == {"in_stock": "true", "price": "50", "colours": "red|blue", "note": ""}


def test_an_item_accepts_the_column_names_of_files():
    record = ItemRecord.model_validate({"id": 77, "name": "Hammer", "sku": "H-1", "category": "tools"})
    assert (record.title, record.sku, record.genres) == ("Hammer", "H-1", ("tools",))
    assert record.attributes == {"category": "tools"}
    record = ItemRecord.model_validate({"sku": "H-1", "title": "Hammer", "name": "other"})
    assert (record.item_id, record.title, record.sku, record.attributes) == ("H-1", "Hammer", None, {"name": "other"})


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({}, {"kind": "purchase"}),
        ({"kind": "negative"}, {"kind": "dislike"}),
        ({"event": "Add to cart", "qty": 2}, {"kind": "view", "quantity": 2}),
        ({"type": "refunded", "order_number": 12}, {"kind": "return", "order_id": "12"}),
        ({"liked": False, "id": "e1"}, {"kind": "dislike", "event_id": "e1"}),
        ({"stars": 4, "order_id": None}, {"rating": 4, "order_id": None}),
        ({"plays": 3}, {"quantity": 3, "rating": None}),
        ({"created_at": "2020-01-01T01:00:00+01:00"}, {"timestamp": 1577836800}),
        ({"timestamp": "20200101"}, {"timestamp": 1577836800}),
        ({"timestamp": 1577836800123}, {"timestamp": 1577836800}),
    ],
)
def test_feedback_accepts_the_names_and_words_of_files(values, expected):
    record = FeedbackRecord.model_validate({"customer_id": 1, "sku": "7.0"} | values)
    assert record.model_dump(include={"user_id", "item_id", *expected}) == {"user_id": "1", "item_id": "7"} | expected


@pytest.mark.parametrize(
    ("record_type", "values", "message"),
    [
        (FeedbackRecord, {"user_id": " "}, "user_id"),
        (FeedbackRecord, {"user_id": "a\ud800"}, "U\\+D800"),
        (FeedbackRecord, {"user_id": True}, "user_id"),
        (FeedbackRecord, {"item_id": "a\nb"}, "line break"),
        (FeedbackRecord, {"item_id": "x" * 201}, "200"),
        (FeedbackRecord, {"kind": "teleport"}, "must be one of purchase"),
        (FeedbackRecord, {"knd": "dislike"}, "`knd`: unknown field"),
        (FeedbackRecord, {"kind": "like", "event": "dislike"}, "`event`: unknown field"),
        (FeedbackRecord, {"rating": float("nan")}, "finite"),
        (FeedbackRecord, {"rating": True}, "set `kind`"),
        (FeedbackRecord, {"quantity": 0}, "quantity"),
        (FeedbackRecord, {"timestamp": time.time() + 10**6}, "future"),
        (FeedbackRecord, {"timestamp": float("inf")}, "future"),
        (FeedbackRecord, {"timestamp": 10**400}, "ISO 8601"),
        (FeedbackRecord, {"timestamp": "yesterday"}, "ISO 8601"),
        (ItemRecord, {"title": "a\0"}, "U\\+0000"),
        (ItemRecord, {"facts": {"brand": ["\udfff"]}}, "U\\+DFFF"),
        (ItemRecord, {"price": float("inf")}, "finite"),
        (ItemRecord, {"size": {"width": 1}}, "`size`: must be text"),
        (ItemRecord, {"a\0": 1}, "field name"),
        (ItemRecord, {"in_stock": 1, "In stock": 0}, "must differ"),
    ],
)
def test_an_invalid_record_is_rejected_with_its_index(record_type, values, message):
    with pytest.raises(InputError, match=f"index 1 .*{message}"):
        validate_records(record_type, [PAIR, PAIR | values])
