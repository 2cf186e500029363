"""Extension points: a new format needs a function and a registry entry, and a new hyperedge kind a Cypher file."""

import json
from xml.etree import ElementTree

from graphstore.filesystem.compression import read_numbered_lines, read_text
from graphstore.manifest import load_manifest
from graphstore.readers.diagnostics import SourceLocation
from graphstore.readers.dialogues import Dialogue, Message
from graphstore.readers.dialogues import formats as dialogue_formats
from graphstore.readers.rows import formats as table_formats
from graphstore.readers.rows.nested import build_nested_table
from graphstore.readers.triples import formats as triple_formats
from graphstore.readers.triples.terms import build_triple_table, to_string_array
from graphstore.workspace import Workspace
from tests.graphstore.inferred_tables import build_inferred_tables, get_edge_endpoints

BASE_FILES = {"items.csv": "item_id,title\n1,Trail Jacket\n2,Ridge Tent\n", "sales.csv": "user_id,item_id\nann,1\n"}


def test_custom_table_format_is_detected_and_read(write_directory, monkeypatch):
    def find_xml_tables(source):
        root = ElementTree.fromstring(read_text(source.path))
        records = [(SourceLocation(source.path, number, "record"), row.attrib) for number, row in enumerate(root, 1)]
        return [build_nested_table(lambda: records, records)]

    monkeypatch.setitem(table_formats.FORMATS, "xml", find_xml_tables)
    files = {
        "feed.xml": '<all><row sku="1" name="Trail Jacket"/></all>',
        "chats.xml": '<all><row chat="c" sender="customer" message="I love the Trail Jacket"/></all>',
    }
    assert get_edge_endpoints(build_inferred_tables(write_directory(files)), "Message", "MENTIONS", "Item") == {
        ("c:0", "1")
    }


def test_custom_dialogue_format_is_detected_and_read(write_directory, monkeypatch):
    def read_script(source, titles):
        messages = [Message(*line.split(": ", 1)) for _, line in read_numbered_lines(source.path)]
        yield Dialogue(SourceLocation(source.path, 1), source.path.stem, "", None, messages)

    monkeypatch.setitem(dialogue_formats.FORMATS, "script", read_script)
    tables = build_inferred_tables(
        write_directory(BASE_FILES | {"c.script": "Customer: Hi\nAgent: Try the Ridge Tent"})
    )
    assert tables.nodes["Message"]["role"].tolist() == ["user", "assistant"]
    assert get_edge_endpoints(tables, "Message", "MENTIONS", "Item") == {("c:1", "2")}


def test_custom_knowledge_format_is_detected_and_read(write_directory, monkeypatch):
    def read_json_triples(block_reader):
        for block in block_reader:
            yield build_triple_table(*map(to_string_array, zip(*(json.loads(line) for _, line in block), strict=True)))

    monkeypatch.setitem(triple_formats.FORMATS, "facts", read_json_triples)
    tables = build_inferred_tables(write_directory(BASE_FILES | {"brands.facts": '["1", "brand", "Acme"]\n'}))
    assert get_edge_endpoints(tables, "Entity", "RELATED", "Entity") == {("item:1", "Acme")}


BRAND_QUERY = """// Grows: Entity
MATCH (e:Entity)
WHERE e.dataset = $dataset AND e.hash >= $low AND e.hash < $high AND e.id = 'Acme'
CREATE (:Hyperedge {key: e.key + ':' + $kind, dataset: $dataset, hash: e.hash, kind: $kind, id: e.id, name: e.name})
  -[:HAS_MEMBER {hop: 0}]->(e);
"""


def test_custom_hyperedge_kind_is_materialized(write_directory, build_snapshot, tmp_path):
    manifest_text = 'name = "shop"\nitems = "items.csv"\ninteractions = "sales.csv"\nknowledge = "facts.tsv"\n'
    files = {"dataset.toml": f'{manifest_text}graph.hyperedges = ["brand.cypher"]', "brand.cypher": BRAND_QUERY}
    directory = write_directory(BASE_FILES | files | {"facts.tsv": "1\tbrand\tAcme\n2\tbrand\tAcme\n"})
    hyperedges = build_snapshot(Workspace.at(tmp_path / "workspace"), load_manifest(directory)).graph.hyperedges
    assert hyperedges["brand"].members.lengths.tolist() == [3]
