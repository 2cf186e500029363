"""End-to-end tests of ingest, materialize and export on both engines."""

import json
import subprocess
import sys

import pytest

from benchmarks.etl_faults import compute_reference_snapshot_name
from benchmarks.large import generate_large_dataset
from graphstore import steps
from graphstore.engines import open_store
from graphstore.errors import InputError
from graphstore.export.heterograph import dgl
from graphstore.manifest import load_manifest
from graphstore.snapshot import Snapshot
from graphstore.store import load
from graphstore.store.query import run_read_query
from graphstore.workspace import Workspace
from tests.engines import embedded_store_only

NO_CHANGES = {"added": 0, "updated": 0, "removed": 0}


def test_snapshot_and_dgl_graph_match_source_files(workspace, write_dataset, build_snapshot, shop):
    snapshot = build_snapshot(workspace, write_dataset(shop))
    graph, dialogues, interactions = snapshot.graph, snapshot.dialogues, snapshot.interactions
    names = [*graph.titles, *graph.entity_names, *graph.concepts]
    assert graph.item_ids == ["007", "3", "4", "NA"]
    assert [names[entity] for entity in graph.item_entity] == graph.titles

    predicates = [*graph.facts.predicates, *(f"{name} of" for name in graph.facts.predicates)]
    triples = zip(graph.facts.head, graph.facts.relation, graph.facts.tail, strict=True)
    facts = {(names[head], predicates[relation], names[tail]) for head, relation, tail in triples}
    assert len(facts) == 14
    assert {("Alien (1979)", "genre", "horror"), ("Ridley Scott", "director of", "Blade Runner (1982)")} <= facts

    assert (dialogues.ids, dialogues.user_ids) == (["d1", "d2", "d3", "d4"], ["ann", "bob"])
    assert (dialogues.user.tolist(), dialogues.split.tolist()) == ([0, 1, 0, -1], [0, 0, 1, 2])
    assert (dialogues.starts.tolist(), dialogues.role.tolist()) == ([0, 2, 4, 6, 8], [0, 1] * 4)
    assert [[names[node] for node in dialogues.mentions[message]] for message in (0, 2, 3, 4)] == [
        ["Alien (1979)", "scary"],
        ["Ridley Scott"],
        ["Alien (1979)", "Blade Runner (1982)"],
        ["horror"],
    ]
    assert [names[node] for node in dialogues.mentions.values[dialogues.polarity < 0]] == ["horror"]
    assert [graph.vocabulary[word] for word in dialogues.words[1]] == ["<unknown>", "<item>", ",", "so", "scary"]

    rows = zip(interactions.user, interactions.item, interactions.weight, interactions.timestamp, strict=True)
    assert [(interactions.user_ids[user], graph.item_ids[item], *values) for user, item, *values in rows] == [
        ("ann", "007", 5, 10),
        ("ann", "3", 3.5, 20),
        ("cyd", "4", 4, 40),
        ("cyd", "NA", 4, 30),
    ]

    snapshot_directory = workspace.snapshots_directory / snapshot.name
    (heterograph,), _ = dgl.load_graphs(str(snapshot_directory / "graph.dgl"))
    header = json.loads((snapshot_directory / "snapshot.json").read_bytes())
    assert {label: heterograph.num_nodes(label) for label in heterograph.ntypes} == header["nodes"]
    assert {"-".join(edge): heterograph.num_edges(edge) for edge in heterograph.canonical_etypes} == header["edges"]
    assert heterograph.edges["INTERACTED"].data["weight"].tolist() == [5, 3.5, 4, 4]


def test_repeated_ingest_changes_nothing(workspace, write_dataset, build_snapshot, read_store_contents, shop):
    manifest = write_dataset(shop)
    assert steps.find_snapshot(workspace, manifest) is None
    snapshot_name, contents_before = build_snapshot(workspace, manifest).name, read_store_contents(workspace)
    assert steps.ingest(workspace, manifest)["changes"] == NO_CHANGES
    assert read_store_contents(workspace) == contents_before
    assert steps.find_snapshot(workspace, manifest).name == snapshot_name

    crlf_manifest = write_dataset(shop | {"items": shop["items"].replace("\n", "\r\n")})
    assert steps.find_snapshot(workspace, crlf_manifest) is None
    assert steps.ingest(workspace, crlf_manifest)["changes"] == NO_CHANGES
    assert build_snapshot(workspace, crlf_manifest).name == snapshot_name
    assert [path.name for path in workspace.snapshots_directory.iterdir()] == [snapshot_name]


def test_incremental_ingest_matches_fresh_build(workspace, write_dataset, build_snapshot, shop):
    original_name = build_snapshot(workspace, write_dataset(shop)).name
    first_dialogue, second_dialogue, *other_dialogues = shop["dialogues"]
    edited_dialogue = first_dialogue | {"user_id": "dee", "messages": first_dialogue["messages"][1:]}
    changed_sources = {
        "items": shop["items"].replace("A monster in space", "A star").replace("4,Blade Runner", "5,Brazil"),
        "dialogues": [second_dialogue, edited_dialogue, *other_dialogues],
        "interactions": "user_id,item_id,rating,timestamp\nann,007,1,10\nann,3,2.5,20\nbob,5,4,30\n",
        "reviews": shop["reviews"][1:],
        "knowledge": [*shop["knowledge"], ("NA", "composer", "http://x.test/resource/John_Carpenter")],
        "conceptnet": [*shop["conceptnet"][1:], ("loved", "star")],
    }
    manifest = write_dataset(changed_sources)
    assert all(steps.ingest(workspace, manifest)["changes"].values())
    assert build_snapshot(workspace, manifest).name == compute_reference_snapshot_name(manifest) != original_name
    assert build_snapshot(workspace, write_dataset(shop)).name == original_name


@embedded_store_only
def test_interrupted_ingest_blocks_export_until_repeated(workspace, write_dataset, build_snapshot, monkeypatch, shop):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    manifest = write_dataset(shop)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(load, "_load_edges", raise_interrupt)
        steps.ingest(workspace, manifest)
    with pytest.raises(InputError, match="tailgraph ingest"):
        steps.export(workspace, manifest)
    assert build_snapshot(workspace, manifest).name == compute_reference_snapshot_name(manifest)


@pytest.mark.parametrize(
    ("workspace", "roles", "kinds"),
    [  # each engine builds without each source
        ("neo4j", ["dialogues"], {"entity"}),
        ("ladybug", ["interactions"], {"entity"}),
        ("ladybug", ["dialogues", "reviews", "knowledge"], {"entity"}),
        ("ladybug", ["dialogues", "conceptnet"], {"entity", "word"}),
        ("neo4j", ["interactions", "reviews", "conceptnet"], {"entity", "word", "review"}),
    ],
    indirect=["workspace"],
    ids=lambda value: value if isinstance(value, str) else "+".join(sorted(value)),
)
def test_missing_source_disables_its_hyperedge_kind(workspace, write_dataset, build_snapshot, shop, roles, kinds):
    items = "item_id,title\n007,Alien\nNA,The Thing\n3,Toy Story\n4,Blade Runner\n"
    snapshot = build_snapshot(workspace, write_dataset({"items": items} | {role: shop[role] for role in roles}))
    assert snapshot.graph.hyperedges.keys() == kinds
    assert len(snapshot.graph.popularity) == len(snapshot.graph.popularity_level) == 4
    assert len(snapshot.dialogues.ids) == 4 * ("dialogues" in roles)
    # Without an interactions file, the interactions are derived from the dialogues' item mentions.
    assert len(snapshot.interactions.item) == (4 if "interactions" in roles else 6)


@embedded_store_only
def test_empty_kind_list_creates_no_hyperedges(workspace, write_dataset, build_snapshot, shop):
    snapshot = build_snapshot(workspace, write_dataset(shop, overrides={"graph.hyperedges": []}))
    assert snapshot.graph.hyperedges == {}
    assert snapshot.dialogues.hyperedge.lengths.tolist() == [0] * 4


def test_special_characters_in_ids_round_trip(workspace, write_dataset, build_snapshot):
    ids = ["😀", "！", "a'b\"c", "back\\slash", "$key", "null", "x" * 9000, "a:b", "nul\0one", "nul\0two", "[1,2]"]
    csv_fields = ['"' + value.replace('"', '""') + '"' for value in ids]
    message = {"role": "user", "text": "", "items": ids}
    manifest = write_dataset(
        {
            "items": "item_id,title\n" + "".join(f"{field},{field}\n" for field in csv_fields),
            "dialogues": [{"id": value, "user_id": value, "messages": [message]} for value in ids],
        }
    )
    snapshot = build_snapshot(workspace, manifest)
    assert snapshot.graph.item_ids == snapshot.graph.titles == snapshot.dialogues.user_ids == sorted(ids)
    assert snapshot.dialogues.hyperedge.lengths.tolist() == [len(ids)] * len(ids)
    assert snapshot.name == compute_reference_snapshot_name(manifest)


@embedded_store_only
def test_chinese_mentions_are_linked(workspace, write_dataset, build_snapshot):
    messages = [{"role": "user", "text": "我想看周星驰的喜剧"}, {"role": "assistant", "text": "推荐《功夫》"}]
    sources = {
        "items": "item_id,title\n1,功夫(2004)\n2,英雄(2002)\n",
        "dialogues": [{"id": "1", "messages": messages}],
        "knowledge": [("1", "导演", "周星驰")],
        "conceptnet": "/a/x\t/r/RelatedTo\t/c/zh/喜剧\t/c/zh/笑话\t{}\n",
    }
    snapshot = build_snapshot(workspace, write_dataset(sources, language="zh"))
    names = [*snapshot.graph.titles, *snapshot.graph.entity_names, *snapshot.graph.concepts]
    assert [names[node] for node in snapshot.dialogues.mentions.values] == ["周星驰", "喜剧", "功夫(2004)"]


def test_datasets_in_one_store_are_independent(workspace, write_dataset, build_snapshot, read_store_contents, shop):
    original_name = build_snapshot(workspace, write_dataset(shop)).name
    contents_before = read_store_contents(workspace)
    copy_name = build_snapshot(workspace, write_dataset(shop, name="shop2")).name
    assert copy_name.partition("-")[2] == original_name.partition("-")[2]
    build_snapshot(workspace, write_dataset({role: shop[role] for role in ("items", "interactions")}, name="shop2"))
    assert read_store_contents(workspace) == contents_before


CREATE_FOREIGN_NODES = """CREATE (:Item {key: 'duplicate'})<-[:INTERACTED]-(:User), (:Item {key: 'duplicate'}),
    (:Hyperedge {kind: 'word'}), (:Dataset), (:Dataset {key: 'shop:Dataset'}),
    (:Item {key: 'shop:Item:3'}), (:Entity {key: 'shop:Entity:genre:horror'})"""
CREATE_FOREIGN_EDGES = """MATCH (e:Entity {name: 'horror'}), (i:Item {id: '3'})-[:SAME_AS]->(toy_story),
        (blade_runner:Entity {id: 'item:4'})
    SET e.note = 'foreign'
    CREATE (e)-[:RELATED {predicate: 'is', foreign: 1}]->(:Entity {hash: 1, degree: 0}),
        (toy_story)-[:RELATED {foreign: 2}]->(blade_runner),
        (:User {hash: 1})-[:INTERACTED {weight: 1.0, timestamp: 0, fold: 3, foreign: 3}]->(i),
        (:Dialogue {split: 'train', hash: 1})-[:HAS_MESSAGE]->(:Message)-[:MENTIONS {position: 0, foreign: 4}]->(i),
        (i)-[:LIKES {foreign: 5}]->(e),
        (:Hyperedge {kind: 'entity', hash: 1})-[:HAS_MEMBER {hop: 0, foreign: 6}]->(e)"""


def test_build_preserves_foreign_nodes_and_relationships_in_neo4j(
    tmp_path, use_neo4j, write_dataset, build_snapshot, shop
):
    def read_foreign_data():
        node_query = "MATCH (n) WHERE n.dataset IS NULL RETURN labels(n), n, COUNT { (n)--() } ORDER BY elementId(n)"
        edge_query = "MATCH ()-[r]->() WHERE r.foreign IS NOT NULL RETURN r ORDER BY r.foreign"
        return run_read_query(workspace, node_query, {}).rows, run_read_query(workspace, edge_query, {}).rows

    use_neo4j()
    workspace = Workspace.at(tmp_path / "workspace")
    with open_store(workspace) as store:
        store.run_query(CREATE_FOREIGN_NODES)
    steps.ingest(workspace, write_dataset(shop))
    with open_store(workspace) as store:
        store.run_query(CREATE_FOREIGN_EDGES)
    foreign_data = read_foreign_data()
    assert tuple(map(len, foreign_data)) == (13, 6)
    for extra_facts in ([("3", "like", "4")], []):  # adds, then removes, a fact parallel to a foreign relationship
        facts = [*shop["knowledge"], *extra_facts]
        manifest = write_dataset(shop | {"items": shop["items"] + "5,Brazil,,,\n", "knowledge": facts})
        assert build_snapshot(workspace, manifest).name == compute_reference_snapshot_name(manifest)
    assert read_foreign_data() == foreign_data
    assert run_read_query(workspace, "MATCH (e:Entity {note: 'foreign'}) RETURN e.degree", {}).rows == [[2]]


def test_foreign_nodes_are_neither_anchors_nor_members(tmp_path, use_neo4j, write_dataset, build_snapshot, shop):
    use_neo4j()
    workspace = Workspace.at(tmp_path / "workspace")
    manifest = write_dataset(shop | {"knowledge": [*shop["knowledge"], ("4", "set", "x")]})
    steps.ingest(workspace, manifest)
    with open_store(workspace) as store:
        ((match_count,),) = store.run_query("""
            MATCH (d:Dialogue {id: 'd1'})-->(m:Message {turn: 0}), (i:Item {id: '3'}), (c:Concept {id: 'cold'}),
                (e:Entity {name: 'x', nameable: false}), (r:Review {text: 'A scary monster'})
            CREATE (m)-[:MENTIONS {position: 0}]->(foreign_item:Item)-[:SAME_AS]->(e),
                (foreign_item)-[:MENTIONS {weight: 1.0}]->(c),
                (d)-[:HAS_MESSAGE]->(foreign_message:Message)-[:MENTIONS {position: 0}]->(i),
                (foreign_message)-[:MENTIONS {position: 1}]->(c), (m)-[:MENTIONS]->(i), (i)-[:MENTIONS]->(c),
                (i)<-[:REVIEWS]-(:Review)-[:MENTIONS {weight: 9.0}]->(c),
                (r)-[:MENTIONS {weight: 9.0}]->(:Concept {key: c.key, hash: 1})
            RETURN count(*)""")
    assert match_count == 1
    assert build_snapshot(workspace, manifest).name == compute_reference_snapshot_name(manifest)
    foreign_member_query = "MATCH (:Hyperedge)-->(n) WHERE n.dataset IS NULL RETURN count(*)"
    assert run_read_query(workspace, foreign_member_query, {}).rows == [[0]]


def test_engines_export_same_snapshot_of_sample(tmp_path, use_neo4j, build_snapshot):
    use_neo4j()
    manifest = load_manifest("sample")
    assert build_snapshot(Workspace.at(tmp_path / "workspace"), manifest).name == compute_reference_snapshot_name(
        manifest
    )


# test_insert_after_delete_keeps_other_rows covers the same fault below the ETL steps.
@pytest.mark.slow
def test_node_deletion_in_large_table_preserves_other_rows(workspace, write_dataset, read_store_contents, shop):
    """Ladybug 0.18.3 corrupted a table of thousands of rows after a DELETE."""

    def ingest_items(item_ids):
        items = "item_id,title\n" + "".join(f"{item_id},Film number {item_id}\n" for item_id in item_ids)
        steps.ingest(workspace, write_dataset({"items": items, "interactions": "user_id,item_id\nann,1\n"}, name="big"))

    steps.ingest(workspace, write_dataset(shop))
    steps.materialize_dataset(workspace, write_dataset(shop))
    contents_before = read_store_contents(workspace)
    ingest_items(range(15_000))
    final_ids = [item_id for item_id in range(15_500) if item_id % 5]
    ingest_items(final_ids)
    cypher = "MATCH (i:Item {dataset: 'big'})-[:SAME_AS]->(e) RETURN i.id, e.name"
    expected_names = {str(item_id): f"Film number {item_id}" for item_id in final_ids}
    assert dict(run_read_query(workspace, cypher, {}).rows) == expected_names
    assert read_store_contents(workspace) == contents_before


def build_on_both_engines(directory, use_neo4j, dataset, data_directory=""):
    """Build `dataset` on each engine, assert that the snapshot names are equal, and return the snapshot."""
    script = """import sys
from graphstore import manifest, steps, workspace
steps.build_dataset(workspace.Workspace.at(sys.argv[1]), manifest.load_manifest(sys.argv[2], sys.argv[3] or None))
"""
    # The Ladybug build runs concurrently in a subprocess, which has a different seed for string hashes.
    with subprocess.Popen([sys.executable, "-c", script, directory / "ladybug", dataset, data_directory]) as process:
        use_neo4j()
        with open_store(Workspace.at(directory / "neo4j")) as store:
            store.run_query("CALL db.clearQueryCaches()")  # the cached plans are those for a small graph
        manifest = load_manifest(dataset, data_directory or None)
        snapshot_directory = steps.build_dataset(Workspace.at(directory / "neo4j"), manifest)
    assert process.returncode == 0
    assert [path.name for path in directory.glob("ladybug/snapshots/*")] == [snapshot_directory.name]
    return Snapshot.load(snapshot_directory)


@pytest.mark.slow
def test_engines_export_same_snapshot_of_large_dataset(tmp_path, use_neo4j):
    """Sorting faults in Ladybug can appear only when the rows exceed one vector."""
    generate_large_dataset(tmp_path / "files", scale=0.1)
    graph = build_on_both_engines(tmp_path, use_neo4j, tmp_path / "files").graph
    assert len(graph.hyperedges["entity"].members.values) > 30_000


@pytest.mark.slow
def test_engines_export_same_snapshot_of_redial(tmp_path, real_data, use_neo4j):
    snapshot = build_on_both_engines(tmp_path, use_neo4j, "redial", real_data)
    assert snapshot.graph.items == 6924
    assert (snapshot.dialogues.split == 2).sum() == 1342
