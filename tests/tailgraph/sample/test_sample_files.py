"""Tests that the sample's files are consistent with each other and with their generator."""

import csv
import json
import tomllib
from typing import Any

import pyoxigraph
import pytest

from tailgraph.sample.generate import SAMPLE_DIRECTORY, generate_sample_files


def read_csv(name: str) -> list[dict[str, str]]:
    with (SAMPLE_DIRECTORY / name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def read_jsonl(name: str) -> list[dict[str, Any]]:
    return [json.loads(line) for line in (SAMPLE_DIRECTORY / name).read_text(encoding="utf-8").splitlines()]


@pytest.fixture(scope="module")
def items() -> dict[str, dict[str, str]]:
    return {row["item_id"]: row for row in read_csv("items.csv")}


def test_generator_reproduces_committed_files() -> None:
    generated_files = generate_sample_files()
    assert sorted(generated_files) == ["dialogues.jsonl", "interactions.csv"]
    stale_files = [
        name for name, content in generated_files.items() if (SAMPLE_DIRECTORY / name).read_bytes() != content
    ]
    assert not stale_files, "run `python -m tailgraph.sample.generate`"


def test_referenced_item_ids_exist(items: dict[str, dict[str, str]]) -> None:
    referenced_ids = {row["item_id"] for row in read_csv("interactions.csv")}
    referenced_ids |= {review["item_id"] for review in read_jsonl("reviews.jsonl")}
    referenced_ids |= {
        item
        for dialogue in read_jsonl("dialogues.jsonl")
        for message in dialogue["messages"]
        for item in message["items"]
    }
    assert referenced_ids <= items.keys()


def test_every_film_is_in_one_cluster(items: dict[str, dict[str, str]]) -> None:
    clusters = tomllib.loads((SAMPLE_DIRECTORY / "tastes.toml").read_text(encoding="utf-8"))["clusters"]
    assert sorted(str(film) for cluster in clusters.values() for film in cluster["films"]) == sorted(items)


def test_triple_subjects_equal_item_uris(items: dict[str, dict[str, str]]) -> None:
    triples = pyoxigraph.parse(path=SAMPLE_DIRECTORY / "facts.ttl", format=pyoxigraph.RdfFormat.TURTLE)
    assert {str(triple.subject) for triple in triples} == {f"<{row['uri']}>" for row in items.values()}


def test_message_text_contains_item_titles(items: dict[str, dict[str, str]]) -> None:
    for dialogue in read_jsonl("dialogues.jsonl"):
        for message in dialogue["messages"]:
            for item in message["items"]:
                assert items[item]["title"].rpartition(" (")[0] in message["text"], dialogue["id"]


def test_every_dialogue_has_recommendation() -> None:
    for dialogue in read_jsonl("dialogues.jsonl"):
        assert any(message["role"] == "assistant" and message["items"] for message in dialogue["messages"]), dialogue[
            "id"
        ]
