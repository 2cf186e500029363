"""The frames of a shop whose customers each buy from one of two product lines."""

import numpy as np
import pandas as pd

FAST_OPTIONS = {"model": "item-knn", "tail": 0, "device": "cpu"}
FORMULA_TITLE = '=HYPERLINK("x"), or not'


def make_products():
    """Return the tools 0 to 5 and the toys 6 to 11. The even ones are in stock, and the price is 10 × the id."""
    item_ids = np.arange(12, dtype=np.int32)
    return pd.DataFrame(
        {
            "productId": item_ids,
            "name": [FORMULA_TITLE, *(f"Product {letter}" for letter in "BCDEFGHIJKL")],
            "genres": [["Tools", "Garden"]] * 6 + [["Toys"]] * 6,
            "in_stock": item_ids % 2 == 0,
            "price": 10.0 * item_ids,
        }
    )


def make_orders(user_count=30, seed=0):
    """Return four orders of each customer, numbered from 0. Even customers buy tools, and odd ones buy toys."""
    rng = np.random.default_rng(seed)
    pairs = [(user, 6 * (user % 2) + item) for user in range(user_count) for item in rng.permutation(6)[:4].tolist()]
    orders = pd.DataFrame(pairs, columns=["customer_id", "product_id"]).astype({"customer_id": "Int64"})
    return orders.assign(order_id=orders.index, ordered_at=pd.date_range("2024-01-01", periods=len(orders), tz="UTC"))


def list_unbought_items(user):
    """Return the two items of the user's product line that they have not ordered."""
    bought_items = make_orders().query("customer_id == @user")["product_id"]
    return sorted(set(range(6 * (user % 2), 6 * (user % 2) + 6)) - set(bought_items))
