"""Compare the hyperedges and popularity levels that Cypher materializes with a Python reference implementation."""

import hashlib
import json
import random
from collections import Counter, defaultdict
from itertools import combinations, pairwise

import pytest

from graphstore import steps
from graphstore.engines.ladybug import LadybugStore
from graphstore.engines.neo4j import Neo4jStore
from graphstore.errors import InputError
from graphstore.manifest import load_manifest
from graphstore.schema import hash_key
from graphstore.store.query import run_read_query
from graphstore.tables import build_tables
from tests.engines import embedded_store_only
from tests.graphstore.knowledge_datasets import compute_expected_links


class RandomGraphDataset:
    """A random dataset with hubs, cycles, self-loops, parallel edges and unlinked items, and its expected results."""

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.items = [f"i{index}" for index in range(30)]
        self.people = [f"Person_p{index}" for index in range(25)]  # two-word names make these entities nameable
        self.words = [f"w{index}x" for index in range(60)]
        self.facts = self._sample_links([*self.items[:24], *self.people, *(f"thing{index}" for index in range(25))])
        self.word_links = self._sample_links(self.words)
        self.descriptions = {item: self._sample_text(self.words[:10], 2) for item in self.items}
        self.reviews = [(rng.choice(self.items[:12]), self._sample_text(self.words[5:25], 9)) for _ in range(30)]
        vocabularies = [("train", self.words[20:40])] * 30 + [("valid", self.words)] * 5 + [("test", self.words)] * 5
        self.dialogues = [
            (f"d{index}", split, self._sample_messages(words)) for index, (split, words) in enumerate(vocabularies)
        ]
        self.items_by_user = {f"u{index}": set(self._sample_items(rng.randrange(1, 12))) for index in range(20)}

    def _sample_links(self, nodes):
        rng = self.rng
        links = [(rng.choice(nodes), rng.choice(nodes)) for _ in nodes]
        links += [(node, hub) for hub in rng.sample(nodes, 2) for node in rng.sample(nodes, 15)]
        links += pairwise([*(cycle := rng.sample(nodes, 7)), cycle[0]])
        self_loops = [(node, node) for node in rng.sample(nodes, 5)]
        reversed_links = [(tail, head) for head, tail in links[:8]]
        return [*links, *self_loops, *reversed_links, *links[5:12]]

    def _sample_text(self, words, word_count):
        return " ".join(self.rng.choices(words, k=word_count))

    def _sample_items(self, item_count):
        """Sample items by Zipf's law. The last four items are never sampled."""
        return self.rng.choices(self.items, [*(1 / rank for rank in range(1, 27)), 0, 0, 0, 0], k=item_count)

    def _sample_messages(self, words):
        rng = self.rng
        return [(self._sample_text(words, 2), self._sample_items(rng.randrange(3))) for _ in range(rng.randrange(4))]

    def build_sources(self):
        item_rows = [f"{item},{item},{description}\n" for item, description in self.descriptions.items()]
        interaction_rows = [f"{user},{item}\n" for user, items in self.items_by_user.items() for item in items]
        return {
            "items": "item_id,title,description\n" + "".join(item_rows),
            "knowledge": [(head, f"r{index % 4}", tail) for index, (head, tail) in enumerate(self.facts)],
            "conceptnet": self.word_links,
            "reviews": [{"item_id": item, "text": text} for item, text in self.reviews],
            "dialogues": [
                {
                    "id": dialogue_id,
                    "split": split,
                    "messages": [{"role": "user", "text": text, "items": items} for text, items in messages],
                }
                for dialogue_id, split, messages in self.dialogues
            ],
            "interactions": "user_id,item_id\n" + "".join(interaction_rows),
        }

    def compute_dialogue_hyperedges(self):
        hyperedges = {
            dialogue_id: {item: 1 for _, items in messages for item in items}
            for dialogue_id, _, messages in self.dialogues
        }
        return {dialogue_id: members for dialogue_id, members in hyperedges.items() if members}

    def compute_entity_hyperedges(self, options):
        item_entities = [f"item:{item}" for item in self.items]
        links = [tuple(f"item:{node}" if node in self.items else node for node in fact) for fact in self.facts]
        links = compute_expected_links(links, item_entities, options.hops, options.hub_degree)
        anchors = {*item_entities} | {node for link in links for node in link} & {*self.people}
        return grow_hyperedges(anchors, links, "Entity", options)

    def compute_word_hyperedges(self, options):
        training_texts = [text for _, split, messages in self.dialogues if split == "train" for text, _ in messages]
        texts = [*self.descriptions.values(), *(text for _, text in self.reviews), *training_texts]
        linked_words = {word for link in self.word_links for word in link}
        anchors = {word for text in texts for word in text.split()} & linked_words
        links = compute_expected_links(self.word_links, anchors, options.hops, options.hub_degree)
        return grow_hyperedges(anchors, links, "Concept", options)

    def compute_popularity(self, test_fold):
        counts = Counter(dict.fromkeys(self.items, 0))
        for _, split, messages in self.dialogues:
            counts.update({item for _, items in messages for item in items if split == "train"})
        for user, items in self.items_by_user.items():
            shuffled_items = sorted(items, key=lambda item: hashlib.sha256(f"{user}:{item}".encode()).digest())
            for index, item in enumerate(shuffled_items):
                hash_sum = hash_key(f"shop:User:{user}") + hash_key(f"shop:Item:{item}")
                is_validation = index % 5 == (test_fold + 1) % 5 and hash_sum % 2 == 0
                counts[item] += index % 5 != test_fold and not is_validation
        return dict(counts)


def grow_hyperedges(anchors, links, label, options):
    """Return `{anchor: {member: hop}}` by the rules of queries/materialize/{expanded_members,candidates}.cypher."""
    neighbours = defaultdict(set)
    for head, tail in links:
        if head != tail:
            neighbours[head].add(tail)
            neighbours[tail].add(head)
    hyperedges = {}
    for anchor in anchors:
        members, frontier = {anchor: 0}, [anchor]
        for hop in range(1, options.hops + 1):
            path_counts = Counter(node for member in frontier for node in neighbours[member] if node not in members)
            new_members = sorted(
                path_counts,
                key=lambda node: (-path_counts[node], len(neighbours[node]), hash_key(f"shop:{label}:{node}")),
            )[: options.members]
            members |= dict.fromkeys(new_members, hop)
            frontier = [node for node in new_members if len(neighbours[node]) <= options.hub_degree]
        hyperedges[anchor] = members
    return hyperedges


def compute_review_hyperedges(manifest):
    weights_by_item = defaultdict(Counter)
    for review_key, word_key, weight in build_tables(manifest).edges["Review", "MENTIONS", "Concept"].to_numpy():
        weights_by_item[review_key.split(":")[2]][word_key] += weight
    hyperedges = {}
    for item, weights in weights_by_item.items():
        top_keys = sorted(weights, key=lambda key: (-weights[key], hash_key(key)))[: manifest.graph.members]
        hyperedges[item] = {item: 0} | {key.split(":")[2]: 1 for key in top_keys}
    return hyperedges


def compute_min_partition_cost(popularities, level_count):
    """Return the minimum sum of squared level sizes, by exhaustive search."""
    bin_sizes = [size for _, size in sorted(Counter(popularities).items())]
    partitions = combinations(range(1, len(bin_sizes)), min(level_count, len(bin_sizes)) - 1)
    return min(
        sum(sum(bin_sizes[start:stop]) ** 2 for start, stop in pairwise([0, *cuts, len(bin_sizes)]))
        for cuts in partitions
    )


def extract_hyperedges(snapshot):
    """Return `{kind: {anchor or dialogue id: {member id: hop}}}`."""
    graph, dialogues = snapshot.graph, snapshot.dialogues
    node_ids = [*graph.item_ids, *graph.entity_ids, *graph.concepts]
    hyperedges_by_kind = defaultdict(dict)
    for kind, edges in graph.hyperedges.items():
        for row, member, hop in zip(edges.members.row_indices, edges.members.values, edges.hops, strict=True):
            members = hyperedges_by_kind[kind].setdefault(node_ids[edges.anchor[row]], {})
            assert node_ids[member] not in members
            members[node_ids[member]] = hop
    for row, member in zip(dialogues.hyperedge.row_indices, dialogues.hyperedge.values, strict=True):
        members = hyperedges_by_kind["dialogue"].setdefault(dialogues.ids[row], {})
        members[node_ids[member]] = members.get(node_ids[member], 0) + 1  # a duplicate member would exceed hop 1
    return hyperedges_by_kind


@pytest.mark.parametrize(("workspace", "seed"), [("ladybug", 0), ("neo4j", 1)], indirect=["workspace"])
def test_random_graphs_match_reference_implementation(workspace, write_dataset, build_snapshot, monkeypatch, seed):
    for store_class in (LadybugStore, Neo4jStore):
        monkeypatch.setattr(store_class, "page_size", 35)
    dataset = RandomGraphDataset(seed)
    # All settings use one store, so that stale nodes of an earlier setting also fail the test.
    for hops, hub_degree, members, level_count, fold in [
        (2, 5, 3, 4, 0),
        (0, 5, 1, 1, 1),
        (1, 0, 6, 99, 2),
        (4, 99, 99, 3, 4),
    ]:
        options = {"hops": hops, "hub_degree": hub_degree, "members": members, "popularity_levels": level_count}
        manifest = write_dataset(dataset.build_sources(), overrides={"graph": options, "split.fold": fold})
        snapshot = build_snapshot(workspace, manifest)
        header = json.loads((workspace.snapshots_directory / snapshot.name / "snapshot.json").read_bytes())
        assert (header["options"]["hops"], header["options"]["fold"]) == (hops, fold)
        assert extract_hyperedges(snapshot) == {
            "dialogue": dataset.compute_dialogue_hyperedges(),
            "entity": dataset.compute_entity_hyperedges(manifest.graph),
            "word": dataset.compute_word_hyperedges(manifest.graph),
            "review": compute_review_hyperedges(manifest),
        }
        popularities, levels = snapshot.graph.popularity.tolist(), snapshot.graph.popularity_level.tolist()
        assert dict(zip(snapshot.graph.item_ids, popularities, strict=True)) == dataset.compute_popularity(fold)
        bin_levels = [level for _, level in sorted(set(zip(popularities, levels, strict=True)))]
        assert len(bin_levels) == len(set(popularities)), "items of equal popularity must share a level"
        assert bin_levels == sorted(bin_levels)
        assert set(levels) == set(range(1, min(level_count, len(bin_levels)) + 1))
        cost = sum(size**2 for size in Counter(levels).values())
        assert cost == compute_min_partition_cost(popularities, level_count)


def test_popularity_nodes_store_level_bounds(workspace, write_dataset, build_snapshot, shop):
    del shop["interactions"]
    build_snapshot(workspace, write_dataset(shop, overrides={"graph.popularity_levels": 2}))
    cypher = "MATCH (i:Item)-[r:HAS_POPULARITY]->(p) RETURN i.id, r.count, p.level, p.low, p.high ORDER BY i.id"
    rows = run_read_query(workspace, cypher, {}).rows
    assert rows == [["007", 2, 2, 2, 2], ["3", 0, 1, 0, 1], ["4", 1, 1, 0, 1], ["NA", 1, 1, 0, 1]]


@embedded_store_only
def test_held_out_text_changes_no_anchor_vocabulary_or_popularity(workspace, write_dataset, build_snapshot, shop):
    def build_training_features():
        snapshot = build_snapshot(workspace, write_dataset(shop))
        graph, hyperedges = snapshot.graph, extract_hyperedges(snapshot)
        del hyperedges["dialogue"]
        return hyperedges, graph.vocabulary, graph.popularity.tolist(), graph.popularity_level.tolist()

    original_features = build_training_features()
    message = {"role": "user", "text": "Toy Story! A joke, a joke by John Carpenter. Zebra zebra!"}
    for held_out_dialogue in shop["dialogues"][2:]:
        held_out_dialogue["messages"] = [message]
    assert build_training_features() == original_features
    shop["dialogues"][2]["split"], shop["dialogues"][3]["split"] = "train", "valid"
    assert all(new != old for new, old in zip(build_training_features()[:3], original_features, strict=False))


ANCHOR_CYPHER = """// Creates one hyperedge for each director; its members are their films.
MATCH (e:Entity)
WHERE e.dataset = $dataset AND e.hash >= $low AND e.hash < $high
WITH e
WHERE EXISTS { MATCH (:Entity)-[r:RELATED]->(e) WHERE r.predicate = 'director' }
CREATE (:Hyperedge {key: e.key + ':' + $kind, dataset: $dataset, hash: e.hash, kind: $kind, id: e.id, name: e.name})
  -[:HAS_MEMBER {hop: 0}]->(e); // the anchor
"""
MEMBER_CYPHER = """MATCH (i:Item)-[:SAME_AS]->(:Entity)-[r:RELATED]->(e:Entity)
WHERE e.dataset = $dataset AND e.hash >= $low AND e.hash < $high AND r.predicate = 'director'
WITH i, e.key + ':' + $kind AS hyperedge_key
MATCH (h:Hyperedge {key: hyperedge_key})
CREATE (h)-[:HAS_MEMBER {hop: 1}]->(i);
"""
SCOTT, CARPENTER = "http://x.test/resource/Ridley_Scott", "http://x.test/resource/John_Carpenter"


def add_director_kind(manifest, cypher):
    """Write `cypher` as the custom kind `director`, and return a manifest that selects it."""
    (manifest.base_directory / "director.cypher").write_text(cypher, encoding="utf-8")
    return load_manifest(
        manifest.base_directory, overrides={"graph.hyperedges": "dialogue,director.cypher", "graph.hops": 1}
    )


def test_custom_kind_is_materialized_and_grown(workspace, write_dataset, build_snapshot, shop):
    manifest = write_dataset(shop)
    hyperedges = extract_hyperedges(
        build_snapshot(workspace, add_director_kind(manifest, ANCHOR_CYPHER + MEMBER_CYPHER))
    )
    assert hyperedges.keys() == {"dialogue", "director"}
    assert hyperedges["director"] == {SCOTT: {SCOTT: 0, "007": 1, "4": 1}, CARPENTER: {CARPENTER: 0, "NA": 1}}
    hyperedges = extract_hyperedges(
        build_snapshot(workspace, add_director_kind(manifest, "// Grows: Entity\n" + ANCHOR_CYPHER))
    )
    assert hyperedges["director"][CARPENTER] == {CARPENTER: 0, "item:NA": 1}


def test_invalid_custom_kind_keeps_existing_hyperedges(
    workspace, write_dataset, build_snapshot, read_store_contents, shop
):
    manifest = write_dataset(shop)
    build_snapshot(workspace, manifest)
    contents_before = read_store_contents(workspace)
    invalid_cypher_by_message = {
        "rejected a query": ANCHOR_CYPHER + MEMBER_CYPHER.replace("CREATE", "CRAETE"),
        "Grows": "// Grows: Film\n" + ANCHOR_CYPHER,
        "one page": ANCHOR_CYPHER.replace(" AND e.hash >= $low AND e.hash < $high", ""),
        "no `hash`": ANCHOR_CYPHER.replace("hash: e.hash, ", ""),
        "DELETE": ANCHOR_CYPHER.replace("WITH e\n", "WITH e DETACH DELETE e WITH e\n"),
        "LOAD": ANCHOR_CYPHER.replace("WITH e\n", "LOAD CSV FROM 'file:///absent.csv' AS row WITH e\n"),
    }
    for message, cypher in invalid_cypher_by_message.items():
        with pytest.raises(InputError, match=f"kind 'director': .*{message}"):
            steps.materialize_dataset(workspace, add_director_kind(manifest, cypher))
    assert read_store_contents(workspace) == contents_before


def test_custom_kind_with_null_property_is_reported(workspace, write_dataset, build_snapshot, shop):
    with pytest.raises(InputError, match=r"Hyperedge of 'shop'.* no `name`"):
        build_snapshot(
            workspace, add_director_kind(write_dataset(shop), ANCHOR_CYPHER.replace("name: e.name", "name: null"))
        )
    assert (
        "director" in build_snapshot(workspace, add_director_kind(write_dataset(shop), ANCHOR_CYPHER)).graph.hyperedges
    )
