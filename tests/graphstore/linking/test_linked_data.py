"""Wikidata's labels and metadata, `owl:sameAs`, and the count of linked items."""

import re

import pytest

from graphstore.ingest.check import check_sources
from graphstore.schema import Edge
from tests.graphstore.knowledge_datasets import build_knowledge_tables, write_knowledge_dataset

NAMESPACES = {
    "wd": "http://www.wikidata.org/entity/",
    "wdt": "http://www.wikidata.org/prop/direct/",
    "wdtn": "http://www.wikidata.org/prop/direct-normalized/",
    "p": "http://www.wikidata.org/prop/",
    "ps": "http://www.wikidata.org/prop/statement/",
    "wikibase": "http://wikiba.se/ontology#",
    "wiki": "https://en.wikipedia.org/wiki/",
    "rdfs": "http://www.w3.org/2000/01/rdf-schema#",
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "owl": "http://www.w3.org/2002/07/owl#",
    "skos": "http://www.w3.org/2004/02/skos/core#",
    "schema": "http://schema.org/",
    "x": "http://x.test/",
}
FILM = {"1": ("Alien", f"{NAMESPACES['wd']}Q1")}
TRUTHY_DUMP = """
    wd:Q1 rdfs:label "Alien"@en
    wd:Q1 wdt:P31 wd:Q11424
    wd:Q1 wdt:P57 wd:Q2
    wd:Q1 wdt:P161 wd:Q3
    wd:Q1 wdt:P3383 x:Special:FilePath/Poster.jpg
    wd:Q1 wdt:P345 "tt0078748"
    wd:Q1 wdtn:P214 x:viaf/1
    wd:Q1 wdt:P58 _:unknown
    wd:Q1 wdt:P910 wd:Q4
    wd:Q1 p:P57 wd:statement/Q1-a
    wd:statement/Q1-a ps:P57 wd:Q2
    wd:statement/Q1-a wikibase:rank wikibase:NormalRank
    wd:P57 rdfs:label "director"@en
    wd:P57 wdt:P1855 wd:Q1
    wd:P57 wikibase:directClaim wdt:P57
    wiki:Alien_(film) rdf:type schema:Article
    wiki:Alien_(film) schema:about wd:Q1
    wiki:Alien_(film) schema:isPartOf x:wikipedia
    wiki:Alien_(film) schema:name "Alien (film)"@en
    x:Special:EntityData/Q1 schema:about wd:Q1
    wd:Q2 rdfs:label "Ridley Scott"@mul
    wd:Q3 schema:name "Sigourney Weaver"@en-gb
"""


def expand_triples(text):
    """Convert lines of prefixed names to N-Triples."""
    text = re.sub(r"(?<!\S)([a-z]+):(\S+)", lambda match: f"<{NAMESPACES[match[1]]}{match[2]}>", text.strip())
    return "".join(f"{line.strip()} .\n" for line in text.splitlines())


def list_named_facts(directory, items, text, **entries):
    """Return the facts of a dataset with the triples in `text`, as sorted (head name, predicate, tail name)."""
    tables = build_knowledge_tables(directory, items, {"a.nt": expand_triples(text)}, **{"knowledge": "a.nt"} | entries)
    names = tables.nodes["Entity"].set_index("key")["name"]
    rows = tables.edges[Edge("Entity", "RELATED", "Entity")].to_numpy().tolist()
    return sorted((names[head], predicate, names[tail]) for head, tail, predicate in rows)


@pytest.mark.parametrize(
    "items",
    [
        FILM,
        {"1": "Alien"},
        {"1": ("Alien", f"{NAMESPACES['wiki']}Alien_(film)")},
        {"1": ("Alien", "Q1")},
        {"1": ("Alien", "https://www.wikidata.org/wiki/Q1")},
    ],
    ids=["uri", "title", "page", "bare id", "item page"],
)
def test_truthy_dump_gives_labelled_facts_without_metadata(tmp_path, items):
    assert list_named_facts(tmp_path, items, TRUTHY_DUMP) == [
        ("Alien", "P161", "Sigourney Weaver"),
        ("Alien", "director", "Ridley Scott"),
    ]


def test_listed_wikidata_predicate_is_kept(tmp_path):
    knowledge = {"path": "a.nt", "predicates": ["P31"]}
    assert list_named_facts(tmp_path, FILM, TRUTHY_DUMP, knowledge=knowledge) == [("Alien", "P31", "Q11424")]


def test_label_language_priority(tmp_path):
    labels = ['skos:prefLabel "f"@de', 'rdfs:label "e"@de-CH', 'rdfs:label "d"@mul', 'rdfs:label "c"@en']
    labels += ['skos:altLabel "b"@de', 'rdfs:label "a"@fr']
    # Each node lacks the best label of the previous one.
    lines = [f"wd:Q1 wdt:P{start} wd:Q1{start}" for start in range(6)]
    lines += [f"wd:Q1{start} {label}" for start in range(6) for label in labels[start:]]
    facts = list_named_facts(tmp_path, FILM, "\n".join(lines), language="de")
    assert [tail for _, _, tail in facts] == ["f", "e", "d", "c", "b", "Q15"]


@pytest.mark.parametrize(
    "identity", ["wd:Q1 owl:sameAs x:a", "x:a owl:sameAs wd:Q1", "x:b owl:sameAs wd:Q1\nx:b owl:sameAs x:a"]
)
def test_item_gets_facts_stated_under_equivalent_name(tmp_path, identity):
    facts = list_named_facts(tmp_path, FILM, f"{identity}\nx:a x:director x:Scott\nx:Scott x:born x:Durham")
    assert facts == [("Alien", "director", "Scott"), ("Scott", "born", "Durham")]


def test_equivalent_nodes_are_one_entity_and_one_title_candidate(tmp_path):
    text = """
        x:Alien owl:sameAs wd:Q1
        x:Alien x:director x:d
        wd:Q1 rdfs:label "Alien"@en
        wd:Q1 x:director wd:Q2
        x:d owl:sameAs wd:Q2
        x:d owl:sameAs x:e
        x:e rdfs:label "Ridley Scott"
    """
    assert list_named_facts(tmp_path, {"1": "Alien"}, text) == [("Alien", "director", "Ridley Scott")]


def test_table_may_declare_identity_and_label_by_prefixed_name(tmp_path):
    files = {"a.csv": "s,p,o\n1,owl:sameAs,m.a\nm.a,by,m.b\nm.b,rdfs:label,Ridley Scott\nm.a,wdt:P18,a.jpg\n"}
    tables = build_knowledge_tables(tmp_path, {"1": "Alien"}, files, knowledge="a.csv")
    assert sorted(tables.nodes["Entity"]["name"]) == ["Alien", "Ridley Scott"]
    assert tables.diagnostics.counts["items linked by id"] == 1


def test_item_id_may_be_wikidata_id(tmp_path):
    assert list_named_facts(tmp_path, {"Q1": "Ebb"}, "wd:Q1 wdt:P57 wd:Q2") == [("Ebb", "P57", "Q2")]


def test_head_of_table_may_be_title(tmp_path):
    files = {"a.csv": "s,p,o\nSalt Road,by,Ida Marlow\nSalt Road,colour,Red\n300,by,Ann Vale\n"}
    tables = build_knowledge_tables(
        tmp_path, {"1": "Salt Road (2010)", "2": "Red", "3": "300"}, files, knowledge="a.csv"
    )
    assert tables.diagnostics.counts["items linked"] == 1
    assert len(tables.edges[Edge("Entity", "RELATED", "Entity")]) == 2


def test_check_counts_only_items_with_facts_as_linked(tmp_path):
    items = FILM | {"2": ("Heat", "http://x.test/Heat"), "3": "Jaws"}
    text = "wd:Q1 wdt:P57 wd:Q2\nx:Heat owl:sameAs wd:Q5\nx:Heat wdt:P18 x:poster\nx:Jaws rdf:type x:Film"
    report = check_sources(write_knowledge_dataset(tmp_path, items, {"a.nt": expand_triples(text)}, knowledge="a.nt"))
    names = ("linked", "linked by uri", "linked by title", "missed")
    assert [report["counts"][f"items {name}"] for name in names] == [1, 1, 0, 2]
    assert report["notes"][0]["message"].endswith("Heat; the knowledge files have no fact about http://x.test/Heat")
