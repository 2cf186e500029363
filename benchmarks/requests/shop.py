"""Train a run on the model-written products of `products.csv` and generated orders."""

from pathlib import Path

import numpy as np
import pandas as pd

import tailgraph

USER_COUNT, ORDERS_PER_USER, DEPARTMENTS_PER_USER = 300, 6, 2
PREFERRED_DEPARTMENT_WEIGHT = 10


def generate_orders(products, seed=0):
    """Return orders with a long tail of popularity. Each user prefers two departments, which are the `genres`."""
    rng = np.random.default_rng(seed)
    popularity = 1 / (rng.permutation(len(products)) + 5)
    orders = []
    for user_index in range(USER_COUNT):
        departments = rng.choice(products["genres"].unique().tolist(), DEPARTMENTS_PER_USER, replace=False)
        weights = popularity * np.where(products["genres"].isin(departments), PREFERRED_DEPARTMENT_WEIGHT, 1)
        item_ids = rng.choice(products["item_id"], ORDERS_PER_USER, replace=False, p=weights / weights.sum())
        orders += [(f"u{user_index}", item_id) for item_id in item_ids]
    return pd.DataFrame(orders, columns=["user_id", "item_id"])


def train_shop_advisor(workspace_directory):
    """Train AWING in `workspace_directory`, with the default text encoder, and return its `Advisor`."""
    products = pd.read_csv(Path(__file__).with_name("products.csv"))
    orders = generate_orders(products)
    return tailgraph.fit(orders, items=products, name="shop", home=workspace_directory, model="awing", epochs=5).advisor
