"""Generate a shop's products and orders: `python -m benchmarks.generated_shop DIRECTORY`.

Popularity and activity have long tails. Each customer prefers two product lines, each of which belongs to one genre.
"""

import argparse
import json
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

GENRE_COUNT, LINES_PER_GENRE, WORDS_PER_LINE, WORDS_PER_DESCRIPTION = 25, 8, 30, 24
ORDERS_PER_USER, ORDERS_PER_ITEM = 20, 50
NEW_USER_SHARE, REPEAT_SHARE = 0.15, 0.1  # of the appended orders, and of all orders
CAUSE_PROBABILITIES = (0.5, 0.3, 0.2)  # that an order is drawn from a preferred line, from its genre, from all items
FIRST_TIMESTAMP, SECONDS_PER_ORDER = 1_700_000_000, 30
SYLLABLES = [consonant + vowel for consonant, vowel in product("bdfgklmnprstvz", "aeiou")]


class ShopGenerator:
    """A generator of a shop with `order_count` orders. All methods draw from one random stream."""

    def __init__(self, order_count=1_000_000, seed=0, item_count=None, user_count=None):
        self._rng = rng = np.random.default_rng(seed)
        self._line_count = GENRE_COUNT * LINES_PER_GENRE
        item_count = max(item_count or order_count // ORDERS_PER_ITEM, self._line_count)
        self._line_by_item = rng.permutation(item_count) % self._line_count
        self._popularity = (rng.permutation(item_count) + 10.0) ** -0.9
        self._preferred_lines = np.zeros((0, 2), int)
        self._orders = pd.DataFrame({"user": [], "item": []}, dtype=int)
        activity = rng.lognormal(size=user_count or order_count // ORDERS_PER_USER)
        self._add_orders(rng.choice(self._add_users(len(activity)), order_count, p=activity / activity.sum()))

    @classmethod
    def with_exact_counts(cls, pair_count, user_count, item_count, seed=0):
        """Return a shop whose orders have exactly these numbers of distinct user-item pairs, users and items."""
        shop = cls(pair_count, seed, item_count, user_count)
        shop._add_orders(np.setdiff1d(np.arange(user_count), shop._orders["user"]))
        unsold_items = np.setdiff1d(np.arange(item_count), shop._orders["item"])
        buyers = shop._rng.choice(shop._orders["user"], len(unsold_items))
        shop._orders = pd.concat(
            [shop._orders, pd.DataFrame({"user": buyers, "item": unsold_items})], ignore_index=True
        )
        while (is_new_pair := ~shop._orders.duplicated()).sum() < pair_count:
            shop._add_orders(shop._rng.choice(shop._orders["user"], 2 * (pair_count - is_new_pair.sum())))
        shop._orders = shop._orders[: is_new_pair.cumsum().searchsorted(pair_count) + 1]
        return shop

    def count_orders(self):
        """Return the numbers of rows, and of distinct pairs, users and items, in orders.csv."""
        orders = self._orders
        distinct_counts = {f"{column}s": orders[column].nunique() for column in orders}
        return {"rows": len(orders), "pairs": len(orders.drop_duplicates())} | distinct_counts

    def write_dataset(self, directory):
        """Write products.csv, orders.csv and the manifest to `directory`."""
        directory.mkdir(parents=True, exist_ok=True)
        self._generate_products().to_csv(directory / "products.csv", index=False)
        _format_orders(self._orders).to_csv(directory / "orders.csv", index=False)
        (directory / "dataset.toml").write_text('name = "shop"\nitems = "products.csv"\ninteractions = "orders.csv"\n')

    def generate_later_orders(self, order_count):
        """Return the next `order_count` rows of orders.csv, some of which are by new users."""
        new_users = self._add_users(int(order_count * NEW_USER_SHARE))
        known_users = self._rng.choice(self._orders["user"], order_count - len(new_users))
        self._add_orders(self._rng.permutation(np.concatenate([new_users, known_users])))
        return _format_orders(self._orders.tail(order_count))

    def _add_users(self, user_count):
        first_user = len(self._preferred_lines)
        new_lines = self._rng.integers(self._line_count, size=(user_count, 2))
        self._preferred_lines = np.concatenate([self._preferred_lines, new_lines])
        return np.arange(first_user, first_user + user_count)

    def _add_orders(self, users):
        """Add one order for each element of `users`. A repeat purchase is of the user's previous item."""
        lines = self._preferred_lines[users, self._rng.integers(2, size=len(users))]
        causes = self._rng.choice(len(CAUSE_PROBABILITIES), len(users), p=CAUSE_PROBABILITIES)
        items = np.zeros(len(users), int)
        for cause, lines_per_group in enumerate((1, LINES_PER_GENRE, self._line_count)):
            cause_rows = np.flatnonzero(causes == cause)
            row_groups = lines[cause_rows] // lines_per_group
            for group in range(self._line_count // lines_per_group):
                candidates = np.flatnonzero(self._line_by_item // lines_per_group == group)
                rows = cause_rows[row_groups == group]
                weights = self._popularity[candidates]
                items[rows] = self._rng.choice(candidates, len(rows), p=weights / weights.sum())
        orders = pd.concat([self._orders, pd.DataFrame({"user": users, "item": items})], ignore_index=True)
        previous_items = orders.groupby("user")["item"].shift().tail(len(users)).dropna().astype(int)
        orders.update(previous_items.sample(frac=REPEAT_SHARE, random_state=self._rng))
        self._orders = orders

    def _generate_products(self):
        """Return the catalogue. Half of a description's words are specific to the product line."""
        rng, lines = self._rng, self._line_by_item
        words = rng.permutation(["".join(syllables) for syllables in product(SYLLABLES[::2], repeat=3)])
        shape = (len(lines), WORDS_PER_DESCRIPTION)
        line_words = lines[:, None] * WORDS_PER_LINE + rng.integers(WORDS_PER_LINE, size=shape)
        common_words = -(5000 ** rng.random(shape)).astype(int)
        descriptions = words[np.where(rng.random(shape) < 0.5, line_words, common_words)]
        return pd.DataFrame(
            {
                "item_id": [f"p{item}" for item in range(len(lines))],
                "title": [f"{first} {second}".title() for first, second in rng.choice(words, (len(lines), 2))],
                "genres": words[len(words) // 2 + lines // LINES_PER_GENRE],
                "description": [" ".join(row) for row in descriptions],
                "price": rng.lognormal(3, 0.8, len(lines)).round(2),
                "in_stock": np.where(rng.random(len(lines)) < 0.9, "true", "false"),
            }
        )


def _format_orders(orders):
    return pd.DataFrame(
        {
            "user_id": "c" + orders["user"].astype(str),
            "item_id": "p" + orders["item"].astype(str),
            "timestamp": FIRST_TIMESTAMP + SECONDS_PER_ORDER * orders.index,
        }
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--orders", type=int, default=1_000_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--distinct", action="store_true", help="let --orders count distinct user-item pairs")
    arguments = parser.parse_args()
    if arguments.distinct:
        counts = (arguments.orders // divisor for divisor in (1, ORDERS_PER_USER, ORDERS_PER_ITEM))
        generator = ShopGenerator.with_exact_counts(*counts, arguments.seed)
    else:
        generator = ShopGenerator(arguments.orders, arguments.seed)
    generator.write_dataset(arguments.directory)
    print(json.dumps(generator.count_orders()))
