"""A SPARQL endpoint or an rdflib graph must produce the same tables as a file with the same triples."""

import random
from contextlib import nullcontext

import pyoxigraph
import pytest
import rdflib

from graphstore.errors import InputError
from graphstore.ingest.provenance import compute_source_hashes
from graphstore.manifest import load_manifest
from graphstore.manifest.source import Source
from graphstore.remote import sparql_crawler
from graphstore.remote.endpoint import SparqlEndpoint
from graphstore.tables import build_tables
from tests.graphstore.knowledge_datasets import (
    ONTOLOGY,
    RESOURCE,
    build_knowledge_tables,
    get_linked_entities,
    list_facts,
    to_ntriples,
    write_knowledge_dataset,
)
from tests.graphstore.loopback_server import LOGIN_PAGE

GRAPH = to_ntriples(
    """
    Am%C3%A9lie a Film
    Am%C3%A9lie director Jeunet
    Am%C3%A9lie country France
    Am%C3%A9lie wikiPageWikiLink Garden_gnome
    Jeunet label "Jean-Pierre \\"J\\" Jeunet"@en
    Jeunet label "Autre"@fr
    Jeunet birthPlace Roanne
    Roanne mayor Far_Away
    Delicatessen director Jeunet
    France capital Paris
    Dune a Book
    Dune author Herbert
    Dune_(film) a Film
    Dune_(film) releaseDate "1984-12-14"
    Dune_(film) director Lynch
    Dune_(2021_film) a Film
    Dune_(2021_film) director Villeneuve
    Sandworms redirect Dune_(film)
    """
    + "\n".join(f"Town_{number} country France" for number in range(60))
)
ITEMS_WITH_URIS = {"1": ("Amélie", RESOURCE + "Amélie"), "2": ("Dune", RESOURCE + "Sandworms")}
ITEMS_WITHOUT_URIS = {"1": "Amelie (2001)", "2": "Dune (1984)"}


@pytest.fixture
def endpoint(server):
    """Load `GRAPH` into the server, and return the manifest entry for its endpoint."""
    server.store.load(GRAPH, pyoxigraph.RdfFormat.N_TRIPLES)
    return {"url": f"{server.url}/sparql", "format": "sparql"}


def summarize_tables(tables):
    """Return the linked entities, the facts and the entity names."""
    return get_linked_entities(tables), list_facts(tables), sorted(tables.nodes["Entity"]["name"])


@pytest.mark.parametrize(
    ("items", "link", "options"),
    [
        (ITEMS_WITH_URIS, {}, {}),
        (ITEMS_WITH_URIS, {}, {"predicates": ["director", "type"]}),
        (ITEMS_WITHOUT_URIS, {}, {}),
        (ITEMS_WITHOUT_URIS, {"type": ONTOLOGY + "Film"}, {}),
    ],
)
def test_endpoint_with_truncated_pages_matches_file(tmp_path, server, endpoint, monkeypatch, items, link, options):
    monkeypatch.setattr(sparql_crawler, "NODES_PER_QUERY", 3)
    monkeypatch.setattr(sparql_crawler, "MAX_FULL_SCAN_TRIPLES", 50 if link else 1000)
    server.max_rows = 7
    expected = summarize_tables(
        build_knowledge_tables(tmp_path, items, {"a.nt": GRAPH}, knowledge={"path": "a.nt"} | options, link=link)
    )
    assert expected[0] == {"1": "Amélie", "2": "Dune_(film)"}
    assert 'Jean-Pierre "J" Jeunet' in expected[2]
    assert (
        summarize_tables(build_knowledge_tables(tmp_path, items, knowledge=endpoint | options, link=link)) == expected
    )


def assert_endpoint_matches_file(directory, server, items, triples, other_files=(), **entries):
    """Assert that `triples` give the same tables from the endpoint as from a file, and return their summary."""
    server.store.load(triples, pyoxigraph.RdfFormat.N_TRIPLES)
    files = {"a.nt": triples} | dict(other_files)
    expected, actual = (
        summarize_tables(
            build_knowledge_tables(directory, items, files, knowledge=[source, *dict(other_files)], **entries)
        )
        for source in ("a.nt", {"url": f"{server.url}/sparql", "format": "sparql"})
    )
    assert actual == expected
    return expected


@pytest.mark.parametrize(("hops", "hub_degree"), [(2, 2), (3, 3)])
def test_endpoint_matches_file_on_random_graph_with_hubs(tmp_path, server, hops, hub_degree):
    rng, nodes = random.Random(hops), [f"N{index}" for index in range(150)]
    tails = rng.choices(nodes, [1 / rank for rank in range(1, 151)], k=330)
    graph = to_ntriples("\n".join(f"{rng.choice(nodes)} link {tail}" for tail in tails))
    items = {node: (node, RESOURCE + node) for node in nodes[-8:]}
    server.max_rows, options = 40, {"hops": hops, "hub_degree": hub_degree}
    _, facts, _ = assert_endpoint_matches_file(tmp_path, server, items, graph, graph=options)
    assert 30 < len(facts) < 250


def test_hub_keeps_its_facts_with_visited_nodes_without_being_fetched_in_full(tmp_path, server):
    graph = GRAPH + to_ntriples("Roanne country France")
    _, facts, _ = assert_endpoint_matches_file(tmp_path, server, ITEMS_WITH_URIS, graph, graph={"hub_degree": 3})
    assert "Roanne country France" in facts
    assert next(load_manifest(tmp_path).iter_sources("knowledge")).path.read_text().count("Town_") <= 8


def test_endpoint_matches_file_on_encoded_iris_and_untyped_items(tmp_path, server):
    graph = to_ntriples("""
        100%25_Wolf director Zo%C3%AB_(director)
        Zo%C3%AB_%28director%29 birthPlace Perth
        Heat_(1995_film) director Mann
        Mann label "M. Mann"@de
        Mann label "M. Mann"@en
    """)
    items, server.max_rows = {"1": ("Wolf", RESOURCE + "100%25_Wolf")}, 1
    assert "Zoë_(director) birthPlace Perth" in assert_endpoint_matches_file(tmp_path, server, items, graph)[1]
    server.store.clear()
    links, _, names = assert_endpoint_matches_file(
        tmp_path, server, {"2": "Heat (1995)"}, graph, link={"type": ONTOLOGY + "Film"}
    )
    assert (links, "M. Mann" in names) == ({"2": "Heat_(1995_film)"}, True)


WIKIDATA_GRAPH = (
    rdflib.Graph()
    .parse(
        format="turtle",
        data=f"""
        @prefix wd: <http://www.wikidata.org/entity/> . @prefix wdt: <http://www.wikidata.org/prop/direct/> .
        @prefix p: <http://www.wikidata.org/prop/> . @prefix owl: <http://www.w3.org/2002/07/owl#> .
        @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> . @prefix dbr: <{RESOURCE}> .
        wd:Q1 owl:sameAs dbr:Alien ; wdt:P57 wd:Q2 ; wdt:P18 <http://example.org/poster> ; p:P57 wd:statement-1 .
        wd:Q2 rdfs:label "Ridley"@mul ; wdt:P19 wd:Q3 ; owl:sameAs <http://example.org/unused> .
        wd:Q3 owl:sameAs dbr:Shields . dbr:Shields rdfs:label "South Shields"@en .
        wd:P57 rdfs:label "director"@en .
        """,
    )
    .serialize(format="nt")
)


def test_endpoint_matches_file_on_same_as_and_wikidata(tmp_path, server):
    _, facts, names = assert_endpoint_matches_file(tmp_path, server, {"1": ("A", RESOURCE + "Alien")}, WIKIDATA_GRAPH)
    assert (len(facts), facts[0]) == (2, "Alien director http://www.wikidata.org/entity/Q2")
    assert {"Ridley", "South Shields"} <= set(names)


def test_crawl_follows_facts_and_links_of_file_sources(tmp_path, server):
    files = {"own.tsv": f"1\towl:sameAs\t{RESOURCE}Delicatessen\n2\tby\t{RESOURCE}Herbert\n"}
    items, link = {"1": "A", "2": "B"}, {"titles": False}
    _, facts, _ = assert_endpoint_matches_file(tmp_path, server, items, GRAPH, files, link=link)
    assert {"Jeunet birthPlace Roanne", "Dune author Herbert"} <= set(facts)


@pytest.mark.parametrize(
    ("status", "headers", "is_timeout"),
    [
        (206, {"X-SPARQL-MaxRows": "10000"}, False),
        (206, {}, True),
        (200, {"X-SQL-State": "S1TAT"}, True),
        (200, {"X-SPARQL-Anytime": "timeout=30000"}, True),
    ],
)
def test_partial_result_is_rejected_after_timeout_but_not_at_row_limit(server, endpoint, status, headers, is_timeout):
    server.faults = [(status, headers)] * 3
    triples = SparqlEndpoint(Source.model_validate(endpoint), has_cached_copy=False).iter_triples("?s ?p ?o")
    with pytest.raises(InputError, match="partial result") if is_timeout else nullcontext():
        assert len(list(triples)) == len(GRAPH.splitlines())


def test_extract_tracks_graph_and_catalogue_changes_and_works_offline(tmp_path, server, endpoint):
    manifest = write_knowledge_dataset(tmp_path, ITEMS_WITH_URIS, knowledge=endpoint)
    initial_hashes = compute_source_hashes(manifest)
    server.store.load(to_ntriples("Herbert spouse Beverly"), pyoxigraph.RdfFormat.N_TRIPLES)
    assert compute_source_hashes(manifest) == initial_hashes, "the new fact is outside the neighbourhood"
    server.store.load(to_ntriples("Lynch spouse Mary"), pyoxigraph.RdfFormat.N_TRIPLES)
    server.faults = ["disconnect"]
    assert compute_source_hashes(manifest) == initial_hashes
    assert compute_source_hashes(manifest) != initial_hashes
    extended_items = ITEMS_WITH_URIS | {"3": ("Dune", RESOURCE + "Dune")}
    assert "Herbert spouse Beverly" in list_facts(
        build_knowledge_tables(tmp_path, extended_items, knowledge=endpoint | {"refresh": "never"})
    )


@pytest.mark.parametrize(
    ("fault", "expected_error"), [(LOGIN_PAGE, "HTML page"), (b"{}", "not a SPARQL result"), (400, "HTTP 400")]
)
def test_persistent_endpoint_error_is_reported_and_transient_error_is_retried(
    tmp_path, server, endpoint, fault, expected_error
):
    server.faults = ["", "", fault, fault, fault]
    with pytest.raises(InputError, match=f"/sparql: .*{expected_error}"):
        build_knowledge_tables(tmp_path, ITEMS_WITH_URIS, knowledge=endpoint)
    server.faults = ["", "truncate", 503]
    assert "Amélie director Jeunet" in list_facts(build_knowledge_tables(tmp_path, ITEMS_WITH_URIS, knowledge=endpoint))


def test_full_scan_of_large_endpoint_is_rejected(tmp_path, endpoint, monkeypatch):
    monkeypatch.setattr(sparql_crawler, "MAX_FULL_SCAN_TRIPLES", 50)
    with pytest.raises(InputError, match=r"over 50 triples.*link\.type"):
        build_knowledge_tables(tmp_path, ITEMS_WITHOUT_URIS, knowledge=endpoint)


def test_uris_and_predicates_are_escaped_in_queries(tmp_path, endpoint):
    uri_with_syntax = RESOURCE + 'x> } ?s ?p ?o . VALUES ?x { <a:"\\u003e'
    assert (
        list_facts(
            build_knowledge_tables(
                tmp_path, {"1": ("A", uri_with_syntax)}, knowledge=endpoint | {"predicates": ["*", 'a") || ("']}
            )
        )
        == []
    )


def test_rdflib_graph_matches_file_and_hash_ignores_triple_order(tmp_path, server):
    expected = summarize_tables(build_knowledge_tables(tmp_path, ITEMS_WITHOUT_URIS, {"a.nt": GRAPH}, knowledge="a.nt"))
    manifest, graph = (
        write_knowledge_dataset(tmp_path, ITEMS_WITHOUT_URIS),
        rdflib.Graph().parse(data=GRAPH, format="nt"),
    )
    assert summarize_tables(build_tables(manifest.with_graph(graph))) == expected
    reversed_graph = rdflib.Graph().parse(data="\n".join(GRAPH.splitlines()[::-1]), format="nt")
    initial_hashes = compute_source_hashes(manifest.with_graph(graph))
    assert compute_source_hashes(manifest.with_graph(reversed_graph)) == initial_hashes
    graph.add((rdflib.URIRef(RESOURCE + "Lynch"), rdflib.URIRef(ONTOLOGY + "award"), rdflib.BNode()))
    assert compute_source_hashes(manifest.with_graph(graph)) != initial_hashes
    assert len(list_facts(build_tables(manifest.with_graph(graph)))) == len(expected[1]) + 1
