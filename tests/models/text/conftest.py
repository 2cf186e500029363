"""Fixtures for the tests that use the real English encoder, on a tiny shop."""

import os

import pytest

from graphstore.errors import InputError
from models.text.encoder import TextEncoder
from models.text.encoder_files import fetch_encoder, get_default_reference
from tests.models.synthetic_shop import ITEM_IDS, generate_dialogues, write_csv, write_dataset, write_json_lines


@pytest.fixture(scope="session")
def encoder():
    """Return the default English encoder. Outside CI, skip the test if it cannot be downloaded."""
    try:
        return TextEncoder(fetch_encoder(get_default_reference("en")))
    except InputError as error:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(str(error))


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    """Select an empty cache, and return the directory of its sentence vectors."""
    monkeypatch.setenv("TAILGRAPH_HOME", str(tmp_path / "home"))
    return tmp_path / "home" / "cache" / "text"


@pytest.fixture
def empty_hub_cache(tmp_path, monkeypatch):
    """Hide the downloaded encoders from this process."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))


@pytest.fixture(scope="session")
def shop_directory(build_snapshot, tmp_path_factory):
    """Return the snapshot directory of a shop with dialogues. p0 has all kinds of text, and p2 only its id."""
    directory = write_dataset(tmp_path_factory.mktemp("shop"), dialogues=generate_dialogues(40, 2))
    items = [("p0", "Tent (2020)", "Outdoor|Camping", "Sleeps  two."), ("p1", "Kettle", "", ""), ("p2", "p2", "", "")]
    items += [(item, f"Product {item}", "", "") for item in ITEM_IDS[3:20]]
    write_csv(directory / "items.csv", ["item_id", "title", "genres", "description"], items)
    reviews = [{"item_id": "p0", "text": f"It stayed dry for {count} nights."} for count in range(5)]
    write_json_lines(directory / "reviews.jsonl", [{"item_id": "p1", "text": "It boils fast."}, *reviews])
    with (directory / "dataset.toml").open("a") as file:
        file.write('reviews = "reviews.jsonl"\n')
    return build_snapshot(directory)
