"""Helpers that write small datasets with knowledge files, for the tests of parsing, neighbourhoods and linking."""

import io
import json
import zipfile

from graphstore.manifest import load_manifest
from graphstore.schema import Edge
from graphstore.tables import build_tables

RESOURCE, ONTOLOGY = "http://dbpedia.org/resource/", "http://dbpedia.org/ontology/"
PREDICATES = {
    "a": "http://www.w3.org/1999/02/22-rdf-syntax-ns#type",
    "label": "http://www.w3.org/2000/01/rdf-schema#label",
    "comment": "http://www.w3.org/2000/01/rdf-schema#comment",
    "category": "http://purl.org/dc/terms/subject",
    "redirect": ONTOLOGY + "wikiPageRedirects",
}


def to_ntriples(text):
    """Expand lines such as `Alien director Ridley_Scott`, `Alien a Film` and `Alien label "Alien"@en` to N-Triples."""
    lines = []
    for line in text.strip().splitlines():
        head, predicate, tail = line.split(maxsplit=2)
        tail = tail if tail[0] == '"' else f"<{ONTOLOGY if predicate == 'a' else RESOURCE}{tail}>"
        lines.append(f"<{RESOURCE}{head}> <{PREDICATES.get(predicate, ONTOLOGY + predicate)}> {tail} .\n")
    return "".join(lines)


def build_zip(files):
    """Return the bytes of a zip archive of `files`, a mapping from member name to content."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return buffer.getvalue()


def _format_toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {_format_toml(child)}" for key, child in value.items()) + "}"
    return f"[{', '.join(map(_format_toml, value))}]" if isinstance(value, list) else json.dumps(value)


def write_knowledge_dataset(directory, items, files=(), **entries):
    """Write a dataset to `directory` and return its manifest.

    `items` maps each item id to a title or to (title, uri). `files` maps file names to text or bytes. `entries` are
    keys of the manifest.
    """
    rows = [(item_id, *((fields, "") if isinstance(fields, str) else fields)) for item_id, fields in items.items()]
    catalogue = "".join(json.dumps(dict(zip(("item_id", "title", "uri"), row, strict=True))) + "\n" for row in rows)
    files = {"items.jsonl": catalogue, "used.csv": f"user_id,item_id\nu,{rows[0][0]}\n"} | dict(files)
    entries = {"name": "shop", "items": "items.jsonl", "interactions": "used.csv"} | entries
    files["dataset.toml"] = "".join(f"{key} = {_format_toml(value)}\n" for key, value in entries.items())
    for name, content in files.items():
        (directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_manifest(directory)


def build_knowledge_tables(*arguments, **entries):
    """Build the tables of the dataset that `write_knowledge_dataset` writes for these arguments."""
    return build_tables(write_knowledge_dataset(*arguments, **entries))


def _shorten_key(key):
    return key.split(":", 2)[2].removeprefix(RESOURCE)


def list_facts(tables):
    """Return the facts between entities as sorted `head predicate tail` strings."""
    rows = tables.edges[Edge("Entity", "RELATED", "Entity")].to_numpy().tolist()
    return sorted(f"{_shorten_key(head)} {predicate} {_shorten_key(tail)}" for head, tail, predicate in rows)


def get_linked_entities(tables):
    """Return the entity of each linked item, by item id."""
    key_pairs = tables.edges[Edge("Item", "SAME_AS", "Entity")].to_numpy().tolist()
    id_pairs = (map(_shorten_key, key_pair) for key_pair in key_pairs)
    return {item_id: entity_id for item_id, entity_id in id_pairs if not entity_id.startswith("item:")}


def compute_expected_links(links, seed_nodes, hops, hub_degree, max_seed_neighbours=1000):
    """Return the `links` that ingest should keep, by a reference implementation. A link is (head, ..., tail)."""
    hop_by_node, hops = dict.fromkeys(seed_nodes, 0), max(hops, 1)
    for hop in range(hops):
        frontier = [node for node, node_hop in hop_by_node.items() if node_hop == hop]
        for node in frontier:
            successors = {tail for head, *_, tail in links if head == node}
            predecessors = {head for head, *_, tail in links if tail == node}
            for neighbours in (successors, predecessors):
                if hop == 0:
                    neighbours = sorted(neighbours)[:max_seed_neighbours]
                elif len(neighbours) > hub_degree:
                    continue
                for neighbour in neighbours:
                    hop_by_node.setdefault(neighbour, hop + 1)
    reachable_links = [link for link in links if link[0] in hop_by_node and link[-1] in hop_by_node]
    return {link for link in reachable_links if min(hop_by_node[link[0]], hop_by_node[link[-1]]) < hops}
