"""Rows of a synthetic shop with eight departments, in which each customer buys from one department."""

import csv
import json

import numpy as np

DEPARTMENT_COUNT, DEPARTMENT_SIZE = 8, 10
ITEM_IDS = [f"p{index}" for index in range(DEPARTMENT_COUNT * DEPARTMENT_SIZE)]
NEW_ITEM_IDS = ["new1", "new2"]


def get_department_items(department):
    start = department % DEPARTMENT_COUNT * DEPARTMENT_SIZE
    return ITEM_IDS[start : start + DEPARTMENT_SIZE]


def generate_orders(customer_count=160):
    """Return four (customer, item) rows per customer. The customer `cN` buys from department N modulo eight."""
    rng = np.random.default_rng(0)
    return [
        (f"c{customer}", str(item))
        for customer in range(customer_count)
        for item in rng.choice(get_department_items(customer), 4, replace=False)
    ]


def make_dialogue(dialogue_id, liked_item, recommended_item, **fields):
    messages = [
        {"role": "user", "text": f"I liked Product {liked_item}", "items": [liked_item]},
        {"role": "assistant", "text": f"Try Product {recommended_item}", "items": [recommended_item]},
    ]
    return {"id": dialogue_id, "messages": messages} | fields


def generate_dialogues(count, department_count=DEPARTMENT_COUNT):
    """Return dialogues that each pair two items of one of the first `department_count` departments."""
    rng = np.random.default_rng(1)
    item_lists = [get_department_items(index % department_count) for index in range(count)]
    return [
        make_dialogue(f"d{index}", *rng.choice(items, 2, replace=False).tolist())
        for index, items in enumerate(item_lists)
    ]


def write_csv(path, header, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])


def write_json_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records), encoding="utf-8")


def write_dataset(directory, *, dialogues=(), interactions=()):
    """Write the catalogue, the sources that are passed and a manifest to `directory`, and return it."""
    items = [(item, f"Product {item}") for item in ITEM_IDS + NEW_ITEM_IDS]
    write_csv(directory / "items.csv", ["item_id", "title"], items)
    manifest = 'name = "shop"\nitems = "items.csv"\n'
    if dialogues:
        write_json_lines(directory / "chats.jsonl", dialogues)
        manifest += 'dialogues = "chats.jsonl"\n'
    if interactions:
        header = ["user_id", "item_id", "rating"][: len(interactions[0])]
        write_csv(directory / "orders.csv", header, interactions)
        manifest += 'interactions = "orders.csv"\n'
    (directory / "dataset.toml").write_text(manifest, encoding="utf-8")
    return directory
