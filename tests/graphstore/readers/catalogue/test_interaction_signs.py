"""The weights that statuses, quantities and ratings give in a hand-written manifest, alone and combined."""

import pytest

from graphstore.errors import InputError
from graphstore.manifest import SplitOptions
from graphstore.manifest.source import Source
from graphstore.readers.catalogue.interactions import build_pairs, read_events
from graphstore.readers.catalogue.items import Catalogue
from graphstore.readers.diagnostics import Diagnostics, collect_diagnostics

ITEM_IDS = [*"abcdefgh", *map(str, range(30))]
CATALOGUE = Catalogue(dict.fromkeys(ITEM_IDS, "A title"), {item_id: item_id for item_id in ITEM_IDS})
ORDERS = "user_id,item_id\nu,a\nu,b"


@pytest.fixture
def read_pairs(tmp_path):
    """Return a function that reads `files` (stem -> text) and returns the weights. `options` apply to the last file."""

    def read_files(files, split=None, **options):
        for stem, text in files.items():
            (tmp_path / f"{stem}.csv").write_text(text, encoding="utf-8")
        *paths, last_path = (tmp_path / f"{stem}.csv" for stem in files)
        sources = [*(Source(path=path) for path in paths), Source(path=last_path, **options)]
        split = SplitOptions(**split or {})
        table = build_pairs(read_events(sources, CATALOGUE, split.min_rating), split)
        return dict(zip(table["user_id"].str.cat(table["item_id"], ":"), table["weight"], strict=True))

    return read_files


def format_column(name, cells):
    """Return a file in which the user `u` has one item per cell, numbered from 0."""
    return f"user_id;item_id;{name}\n" + "".join(f"u;{index};{cell}\n" for index, cell in enumerate(cells))


def list_weights(pairs, count):
    """Return the weights of the items of `format_column`, with 0 for no edge."""
    return [pairs.get(f"u:{index}", 0) for index in range(count)]


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("status", ["wc-completed", "Refunded", "CANCELED", "failed", "partially_refunded", ""], [1, -1, 0, 0, 1, 1]),
        ("status", ["complete", "closed"], [1, -1]),
        ("status", ["open", "closed"], [1, 1]),
        ("status", ["gold", "silver"], [1, 1]),
        ("status", ["Shipped - Delivered to Buyer", "order_refunded", "Storniert", "Not cancelled"], [1, -1, 0, 1]),
        ("return_status", ["approved", "rejected", "none", "Returned", ""], [-1, 1, 1, -1, 1]),
        ("current_state", [2, 6, 7, 8], [1, 0, -1, 0]),
        ("Line Total", ["$5.00", "-$5.00", "1.234,50 €", "-1.234,50 €", "free"], [1, -1, 1, -1, 1]),
        ("amount", [-5, -7], [1, 1]),
        ("refund", ["$0.00", "$5.00"], [1, -1]),
        ("refund_amount", ["0.00", "5.00"], [1, -1]),
        ("type", ["credit", "debit", "cash"], [1, 1, 1]),
        ("type", ["new", "returning"], [1, 1]),
        ("type", ["Watch", "Ring"], [1, 1]),
        ("Financial Status", ["paid", "voided"], [1, 0]),
        ("quantity", ["2", "-1", "(1)", "0", "0,5", "1\xa0200", ""], [2, -1, -1, 0, 0.5, 1200, 1]),
        ("Quantity (- Refund)", ["1", "0"], [1, -1]),
        ("returned", ["no", "yes", ""], [1, -1, 1]),
        ("Cancelled at", ["", "2024-03-14"], [1, 0]),
        ("event", ["view", "addtocart", "transaction", "dislike", "remove_from_cart"], [1, 1, 1, -1, 0]),
        ("event", ["Jazz night"], [1]),
        ("type", ["sale", "return"], [1, -1]),
        ("state", ["CA", "OK"], [1, 1]),
        ("feedback", ["like", "thumbs_down", "👍"], [1, -1, 1]),
        ("liked", ["TRUE", "false"], [1, -1]),
        ("disliked", ["0", "1"], [1, -1]),
        ("clicked", ["true", "false"], [1, 0]),
        ("rating", [1, 2, 3, 4, 5], [-1, -1, 3, 4, 5]),
        ("stars", [1, 4], [-1, 4]),
        ("rating", ["0,5", 2.5, 3, 4.5], [-1, -1, 3, 4.5]),
        ("rating", [3, 5, 6, 10], [-1, -1, 6, 10]),
        ("rating", [20, 50, 90], [-1, 50, 90]),
        ("rating", [1, 1, 5] * 7, [-1, -1, 5] * 7),
        ("rating", [0, 1], [-1, 1]),
        ("rating", [-1, 0, 1], [-1, 0, 1]),
        ("rating", [1, 1], [1, 1]),
        ("rating", [0, 0, 0, 2, 9], [1, 1, 1, -1, 9]),
        ("rating", [-1, 2, 9], [1, -1, 9]),
        ("rating", [0, 4, 5], [-1, 4, 5]),
        ("rating", [1, 2, 5, 700], [1, 2, 5, 700]),
        ("rating", ["1.0 out of 5 stars", "4 stars", "★★★☆☆"], [-1, 4, 3]),
        ("rating", ["4/10", "5/10", "6/10"], [-1, -1, 6]),
        ("rating", [0.15, 0.9], [0.15, 0.9]),
        ("rating", [0.2, 0.8], [-1, 0.8]),
        ("rating", [12.99, 80, 95], [12.99, 80, 95]),
        ("rating", [3, 4, 7] * 7, [-1, 4, 7] * 7),
        ("plays", [0, 1, 2, 5], [0, 1, 2, 5]),
        ("label", ["Blue Note"], [1]),
    ],
)
def test_column_determines_sign_and_weight(read_pairs, name, cells, expected):
    assert list_weights(read_pairs({"data": format_column(name, cells)}), len(cells)) == expected


@pytest.mark.parametrize(
    ("name", "cells", "error_pattern", "options", "expected"),
    [
        ("status", ["paid", "Lost"], "line 3: .*'Lost'.*statuses =", {"statuses": {"lost": "skip"}}, [1, 0]),
        ("status", ["closed", "paid"], "statuses =", {"statuses": {"*": "purchase"}}, [1, 1]),
        ("status", ["gold", "new"], 'columns = { status = "" }', {"columns": {"status": ""}}, [1, 1]),
        ("order_status", ["A", "B"], "statuses =", {"skip": {"order_status": ["B"]}}, [1, 0]),
        ("rating", ["4/5", "4/10"], "not a number", {"columns": {"rating": ""}}, [1, 1]),
        ("quantity", ["some"], 'columns = { quantity = "" }', {"columns": {"quantity": ""}}, [1]),
        ("return_date", ["2024-03-14"] * 2, "may be loans", {"columns": {"returned": ""}}, [1, 1]),
        ("rating", [1, 2], "rating_scale", {"rating_scale": "count"}, [1, 2]),
        ("rating", [1, 2, 3] * 7, "rating_scale", {"rating_scale": (1, 3)}, [-1, 2, 3] * 7),
        ("rating", [4, 5] * 5 + [55], "rating_scale", {"rating_scale": (1, 5), "unrated": 55}, [4, 5] * 5 + [1]),
    ],
)
def test_unclear_column_is_error_that_names_its_fix(read_pairs, name, cells, error_pattern, options, expected):
    files = {"data": format_column(name, cells)}
    with pytest.raises(InputError, match=error_pattern):
        read_pairs(files)
    assert list_weights(read_pairs(files, **options), len(cells)) == expected


@pytest.mark.parametrize("name", ["quantity", "times_played", "weight"])
def test_small_counts_mapped_as_rating_are_positive(read_pairs, name):
    pairs = read_pairs({"data": format_column(name, [1, 2, 5])}, columns={"rating": name})
    assert list_weights(pairs, 3) == [1, 2, 5]


def test_rating_outside_explicit_scale_is_rejected(read_pairs):
    with pytest.raises(InputError, match=r"line 3: .* outside rating_scale = \[1, 5\]"):
        read_pairs({"data": format_column("rating", [4, 9])}, rating_scale=(1, 5))


@pytest.mark.parametrize(
    ("stem", "text", "expected_weight"),
    [
        ("ratings", "user_id,item_id,rating\nu,a,1", -1),
        ("ratings", "user_id,item_id,rating\nu,a,2\nu,b,1\nu,b,", -1),
        ("ratings", "user_id,item_id,rating\nu,a,4", 4),
        ("ratings", "user_id,item_id,rating,timestamp\nu,a,5,20\nu,a,1,10", 5),
        ("likes", "user_id,item_id,rating\nu,a,1", 1),
        ("dislikes", "user_id,item_id\nu,a", -1),
        ("returns", "user_id,item_id\nu,a", -1),
        ("returns", "user_id,item_id,status\nu,a,approved\nu,b,rejected", -1),
        ("returns", "user_id,item_id,status\nu,a,rejected", 1),
        ("returns", "user_id,item_id\n", 1),
        ("returns", "user_id,item_id,status\nu,a,Reimbursed\nu,b,Return rejected", -1),
        ("returns", "user_id,item_id,status\nu,b,Reimbursed\nu,a,Return rejected", 1),
        ("credit_notes", "user_id,item_id\nu,a", -1),
        ("plays", "user_id,item_id,rating\nu,a,1\nu,b,5", 1),
        ("sales", "user_id,item_id,rating\nu,a,0\nu,b,5", 1),
        ("more", "user_id,item_id,quantity,price,refund_amount\nu,a,3,5,5", 3),
        ("orders_with_returns", "user_id,item_id\nu,a", 1),
        ("more", "user_id,item_id,status\nu,a,refunded", -1),
        ("more", "user_id,item_id,status\nu,a,cancelled", 1),
    ],
)
def test_second_file_combines_with_orders_in_either_order(read_pairs, stem, text, expected_weight):
    pairs = read_pairs({"orders": ORDERS, stem: text})
    assert pairs["u:a"] == expected_weight
    assert pairs == read_pairs({stem: text, "orders": ORDERS})


def test_assumed_scale_is_reported(read_pairs):
    with collect_diagnostics(Diagnostics()) as diagnostics:
        read_pairs({"orders": ORDERS, "ratings": "user_id,item_id,rating\nu,a,1"})
    (note,) = diagnostics.notes
    assert "from 1 to 5" in note.message and "rating_scale" in note.message


def test_each_source_has_its_own_scale(read_pairs):
    files = {"a": "user_id,item_id,rating\nu,a,4\nu,b,5", "b": "user_id,item_id,rating\nu,c,4\nu,d,10"}
    assert read_pairs(files) == {"u:a": 4, "u:b": 5, "u:c": -1, "u:d": 10}


def test_undated_dislike_outranks_like_and_count_in_other_files(read_pairs):
    files = {"ratings": "user_id,item_id,rating\nu,a,1\nu,b,5", "likes": ORDERS, "log": "user_id,item_id,plays\nu,a,9"}
    assert read_pairs(files) == {"u:a": -1, "u:b": 5}


def test_returns_are_netted_against_purchases_in_time_order(read_pairs):
    rows = "a,3,1 a,-1,2 b,-2,2 b,2,1 c,1,1 c,-1,2 c,1,3 d,-1,1 d,1,2 e,-1,1 e,1,1"
    text = "user_id,item_id,quantity,timestamp\n" + "".join(f"u,{row}\n" for row in rows.split())
    assert read_pairs({"data": text}) == {"u:a": 2, "u:b": -1, "u:c": 1, "u:d": 1, "u:e": -1}


def test_statuses_combine_across_orders(read_pairs):
    rows = "1,a,completed 2,a,cancelled 3,b,refunded 4,b,completed 5,c,refunded 5,c,completed 6,d,failed 6,d,paid"
    text = "user_id,order_id,item_id,status\n" + "".join(f"u,{row}\n" for row in rows.split())
    assert read_pairs({"data": text}) == {"u:a": 1, "u:b": 1, "u:c": -1, "u:d": 1}


def test_returned_line_leaves_other_line_of_item(read_pairs):
    text = "user_id,order_id,item_id,qty,qty_refunded\nu,1,a,1,1\nu,1,a,1,0\nu,1,b,3,1\nu,1,c,2,2"
    assert read_pairs({"data": text}) == {"u:a": 1, "u:b": 2, "u:c": -1}


def test_returns_and_cancellations_may_name_only_their_order(read_pairs):
    orders = "order_id,user_id,item_id,quantity\n1,u,a,2\n1,u,b,2\n2,v,a,1\n2,v,b,1\n3,w,a,1\n4,w,b,1\n4,w,c,1"
    files = {
        "orders": orders,
        "orders_again": orders,
        "returns": "order_id,item_id\n1,a",
        "refunds": "order_id,status\n2,issued\n3,declined",
        "cancellations": "order_id,item_id\n4,b",
    }
    assert read_pairs(files) == {"u:a": -1, "u:b": 2, "v:a": -1, "v:b": -1, "w:a": 1, "w:c": 1}


def test_small_refund_of_order_returns_none_of_its_lines(read_pairs):
    orders = "order_id,user_id,item_id,total\n1,u,a,10\n1,u,b,50\n2,v,a,15\n2,v,b,15"
    pairs = read_pairs({"orders": orders, "refunds": "order_id,amount\n1,4.99\n2,9.00"})
    assert pairs == {"u:a": 1, "u:b": 1, "v:a": -1, "v:b": -1}


def test_min_rating_decides_what_is_positive(read_pairs):
    files = {"orders": ORDERS, "ratings": format_column("rating", [1, 3, 4, ""])}
    assert read_pairs(files, {"min_rating": 4}) == {"u:a": 1, "u:b": 1, "u:0": -1, "u:2": 4}
    assert list_weights(read_pairs(files, {"min_rating": 1}), 4) == [1, 3, 4, 1]


def test_k_core_counts_only_positive_pairs(read_pairs):
    rows = "u,a,5 u,b,5 v,a,5 v,b,5 w,b,5 w,c,5 v,c,5 u,c,1 u,d,1 v,d,1 x,a,5 x,b,1"
    pairs = read_pairs({"data": "user_id,item_id,rating\n" + rows.replace(" ", "\n")}, {"core": 2})
    assert pairs == dict.fromkeys(["u:a", "u:b", "v:a", "v:b", "v:c", "w:b", "w:c"], 5) | {"u:c": -1}


def test_guest_ids_apply_only_to_orders_unless_set(read_pairs):
    orders = {"data": "order_id,user_id,item_id,quantity\n1,0,a,1\n2,Guest,a,1\n3,0,b,-1\n4,7,,1"}
    assert read_pairs(orders) == {"order:1:a": 1, "order:2:a": 1}
    assert read_pairs(orders, guest_ids=["guest"]) == {"0:a": 1, "order:2:a": 1, "0:b": -1}
    assert read_pairs({"data": "user_id,item_id\n0,a\nguest,b"}) == {"0:a": 1}


def test_dataset_with_only_cancelled_orders_is_rejected(read_pairs):
    with pytest.raises(InputError, match="No interaction is positive"):
        read_pairs({"data": format_column("status", ["cancelled"])})
