"""Neighbourhood extraction from knowledge graphs, and the source hashes that trigger an ingest."""

import hashlib
import os
import random
import time

import pytest

from graphstore.errors import InputError
from graphstore.filesystem import cache
from graphstore.ingest.provenance import compute_source_hashes
from graphstore.readers.triples import blocks, neighbourhood, spill
from graphstore.tables import build_tables
from tests.graphstore.knowledge_datasets import (
    RESOURCE,
    build_knowledge_tables,
    compute_expected_links,
    list_facts,
    to_ntriples,
    write_knowledge_dataset,
)

ITEMS = {"1": ("A", RESOURCE + "a")}


@pytest.mark.parametrize("seed", range(6))
def test_neighbourhood_matches_reference_for_shuffled_rows_and_small_pages(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(blocks, "BLOCK_CHARACTERS", 4000)
    monkeypatch.setattr(spill, "PAGE_ROWS", 50)
    monkeypatch.setattr(neighbourhood, "PAGE_ROWS", 5)
    monkeypatch.setattr(neighbourhood, "MAX_SEED_NEIGHBOURS", 6)
    rng, nodes = random.Random(seed), [f"n{number}" for number in range(150)]
    zipf_tails = rng.choices(nodes, [1 / rank for rank in range(1, 151)], k=300)
    links = [(rng.choice(nodes), rng.choice("pq"), tail)[:: rng.choice([1, 1, -1])] for tail in zipf_tails]
    links += links[:60]
    seed_nodes = ["n0", *rng.sample(nodes[1:], 3)]
    graph_options = {"hops": 1 + seed % 3, "hub_degree": rng.randrange(2, 6)}
    expected = sorted(map(" ".join, compute_expected_links(links, seed_nodes, max_seed_neighbours=6, **graph_options)))
    assert 0 < len(expected) < len(set(links))
    for _ in range(2):
        rng.shuffle(links)
        files = {"a.nt": to_ntriples("\n".join(map(" ".join, links)))}
        items = {node: (node, RESOURCE + node) for node in seed_nodes}
        assert (
            list_facts(build_knowledge_tables(tmp_path, items, files, knowledge="a.nt", graph=graph_options))
            == expected
        )


def test_hub_is_expanded_only_in_direction_below_hub_degree(tmp_path):
    incoming_facts = "\n".join(f"town{number} country France" for number in range(51))
    files = {"a.nt": to_ntriples(f"a country France\nFrance capital Paris\nParis mayor Anne\n{incoming_facts}")}
    tables = build_knowledge_tables(tmp_path, ITEMS, files, knowledge="a.nt")
    assert list_facts(tables) == ["France capital Paris", "a country France"]
    tables = build_knowledge_tables(tmp_path, ITEMS, files, knowledge="a.nt", graph={"hops": 0})
    assert list_facts(tables) == ["a country France"]


def test_neighbourhood_above_fact_limit_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr(neighbourhood, "MAX_FACTS", 2)
    with pytest.raises(InputError, match=r"More than 2 facts.*graph\.hops"):
        build_knowledge_tables(tmp_path, ITEMS, {"a.nt": to_ntriples("a p b\na q b\na r b")}, knowledge="a.nt")


def test_concepts_are_seeded_only_from_catalogue_and_training_text(write_dataset, shop):
    shop["conceptnet"] = [("scary", "fear"), ("fear", "dread"), ("dread", "doom"), ("funny", "joke"), ("snow", "cold")]
    concepts = build_tables(write_dataset(shop)).nodes["Concept"]["id"].tolist()
    assert concepts == ["cold", "dread", "fear", "scary", "snow"], "`funny` occurs only in a test dialogue"


def test_hop_above_word_limit_keeps_words_with_most_edges(write_dataset, shop, monkeypatch):
    monkeypatch.setattr("graphstore.readers.triples.conceptnet.MAX_NEW_WORDS_PER_HOP", 1)
    shop["conceptnet"] = [("scary", "awe"), ("scary", "fear"), ("fear", "monster"), ("snow", "cold")]
    assert build_tables(write_dataset(shop)).nodes["Concept"]["id"].tolist() == ["fear", "monster", "scary", "snow"]


def test_source_hashes_depend_on_neighbourhood_and_link_options(tmp_path):
    def compute_hashes(**entries):
        return compute_source_hashes(write_knowledge_dataset(tmp_path, ITEMS, {"a.nt": ""}, **entries))

    changes = [{}, {"graph": {"hops": 3}}, {"graph": {"hub_degree": 9}}, {"link": {"type": "film"}}]
    assert len({compute_hashes(knowledge="a.nt", **change) for change in changes}) == 4
    assert len({compute_hashes(**change) for change in changes}) == 1
    assert compute_hashes(knowledge="a.nt", graph={"members": 3}) == compute_hashes(knowledge="a.nt")


def test_file_hash_is_cached_and_detects_change_with_same_size_and_mtime(tmp_path, monkeypatch):
    monkeypatch.setenv("TAILGRAPH_HOME", str(tmp_path))
    monkeypatch.setattr(cache, "MIN_CACHED_HASH_BYTES", 1)
    monkeypatch.setattr(cache, "TIMESTAMP_RESOLUTION_SECONDS", 0.02)
    (path := tmp_path / "dump").write_text("one")
    time.sleep(0.03)
    digest, file_stat = cache.hash_file(path), path.stat()
    with monkeypatch.context() as patch:
        patch.delattr(hashlib, "file_digest")
        assert cache.hash_file(path) == digest
    path.write_text("two")
    os.utime(path, ns=(file_stat.st_atime_ns, file_stat.st_mtime_ns))
    assert cache.hash_file(path) == hashlib.sha256(b"two").hexdigest()
