"""Writes a small shop whose customers each ordered four of twelve products."""

import random

PRODUCT_TITLES = [
    "Anvil",
    "Bucket",
    "Candle",
    "Drill",
    "Easel",
    "Funnel",
    "Goblet",
    "Hammer",
    "Inkwell",
    "Jigsaw",
    "Kettle",
    "Lantern",
]


def write_shop(directory, seed=0, name=None, user_format="c{}"):
    """Write the shop's files, and a manifest if `name` is set. Shops with another `seed` differ only in the orders."""
    directory.mkdir(parents=True)
    item_rows = [f"{index},{title}\n" for index, title in enumerate(PRODUCT_TITLES)]
    (directory / "items.csv").write_text("item_id,title\n" + "".join(item_rows))
    rng = random.Random(seed)
    rows = [f"{user_format.format(user)},{item}\n" for user in range(20) for item in rng.sample(range(12), 4)]
    (directory / "orders.csv").write_text("user_id,item_id\n" + "".join(rows))
    if name:
        (directory / "dataset.toml").write_text(f'name = "{name}"\nitems = "items.csv"\ninteractions = "orders.csv"\n')
    return directory


def append_order(directory, user_id="c100", item_id=0):
    """Add one order to the shop in `directory`."""
    with (directory / "orders.csv").open("a") as file:
        file.write(f"{user_id},{item_id}\n")
