"""Saved queries, views and the notebook API return the hand-computed results on both engines."""

import pytest
from py2neo import Subgraph
from rdflib import OWL, RDFS, Literal, URIRef

from graphstore import steps
from graphstore.errors import InputError
from graphstore.explore.dataset import open_dataset
from graphstore.explore.node_search import find_nodes
from graphstore.explore.node_view import build_node_view
from graphstore.explore.rdf import NODE_NAMESPACE, PREDICATE_NAMESPACE
from graphstore.explore.saved_queries import SavedQuery, list_saved_queries
from graphstore.schema.statements import find_parameter_names, parse_safe_statements
from graphstore.store.query import run_read_query
from graphstore.workspace import Workspace
from tailgraph.notebook import Explorer

ALIEN, THING, TOY, BLADE = "Alien (1979)", "The Thing (1982)", "Toy Story (1995)", "Blade Runner (1982)"
SPECIAL_ID = "a'}) RETURN 1 // \\u0027"
SPECIAL_TITLE = '<b>"Odd"</b> \'}) DETACH DELETE n // $item {{label}}'


@pytest.fixture
def manifest(write_dataset, shop):
    """Return the shop with an item that needs escaping. Popularity is 2 for Alien and 1 for all other items."""
    escaped_title = SPECIAL_TITLE.replace('"', '""')
    shop["items"] += f'{SPECIAL_ID},"{escaped_title}",,,\n'
    shop["interactions"] = f"user_id,item_id\ncyd,3\ncyd,{SPECIAL_ID}\n"
    return write_dataset(shop, overrides={"graph.hops": 1, "split.fold": 2})  # two items fill only the first two folds


@pytest.fixture
def materialized_dataset(workspace, manifest):
    steps.ingest(workspace, manifest)
    steps.materialize_dataset(workspace, manifest)


# Query name -> (arguments, columns to compare, expected rows). Tied rows may be in any order.
QUERY_CASES = {
    "datasets": ({}, "dataset materialized", [("shop", True)]),
    "item_hyperedges": (
        {"item": "alien"},
        "hop kind name size",
        [
            (0, "entity", ALIEN, 4),
            (0, "review", ALIEN, 3),
            (0, "word", "monster", 2),
            (0, "word", "space", 2),
            (1, "entity", "Ridley Scott", 3),
            (1, "entity", "horror", 3),
            (1, "entity", "science fiction", 2),
            (1, "dialogue", "d1", 2),
            (1, "dialogue", "d2", 2),
        ],
    ),
    "entity_hyperedges": ({"entity": "ridley scot"}, "hop name", [(0, "Ridley Scott"), (1, ALIEN), (1, BLADE)]),
    "word_hyperedges": ({"word": "Scary", "limit": 1}, "hop members", [(0, ["scary", "monster"])]),
    "user_hypergraph": (
        {"user": "ann"},
        "kind name paths",
        [
            ("dialogue", "d1", 1),
            ("dialogue", "d3", 1),
            *(("entity", name, 1) for name in (ALIEN, THING, TOY, "horror")),
            ("word", "scary", 2),
        ],
    ),
    "shared": (
        {"item": "007", "other": "the thing"},
        "through count examples",
        [("genre", 1, ["horror"]), ("keyword", 1, ["monster"]), ("dialogue", 1, ["d1"])],
    ),
    "tail_near": (
        {"item": "alien", "level": 1},
        "name score shares",
        [(THING, 707, ["horror"]), (BLADE, 707, ["Ridley Scott"])],
    ),
    "named_with": ({"item": "blade runner"}, "name dialogues", [(ALIEN, 1)]),
    "popularity_levels": ({}, "level low high items", [(1, 1, 1, 4), (2, 2, 2, 1)]),
    "level_items": ({"level": "2"}, "id name popularity", [("007", ALIEN, 2)]),
    "hubs": ({"limit": 4}, "degree name", [(3, ALIEN), (2, THING), (2, "Ridley Scott"), (2, "horror")]),
    "word_hubs": ({"limit": 2}, "degree", [(1,), (1,)]),
    "unlinked_items": ({}, "name", [(TOY,), (SPECIAL_TITLE,)]),
    "predicates": ({}, "facts predicate", [(4, "genre"), (3, "director")]),
    "hyperedge_sizes": (
        {},
        "kind hyperedges smallest mean largest",
        [("dialogue", 4, 1, 1.5, 2), ("entity", 10, 1, 2.4, 4), ("review", 2, 3, 3, 3), ("word", 4, 2, 2, 2)],
    ),
}


@pytest.mark.usefixtures("materialized_dataset")
def test_saved_queries_return_expected_rows(workspace):
    assert QUERY_CASES.keys() == {query.name for query in list_saved_queries()}
    for name, (arguments, column_names, expected_rows) in QUERY_CASES.items():
        query = SavedQuery.from_name(name)
        values = query.resolve_parameters(workspace, arguments)
        columns, rows = run_read_query(workspace, query.cypher, values)
        assert run_read_query(workspace, query.format_for_browser(values), {}).rows == rows, name
        actual_rows = [tuple(row[columns.index(column)] for column in column_names.split()) for row in rows]
        assert sorted(actual_rows) == sorted(expected_rows), name
        if column_names.startswith(("hop", "degree", "level", "facts", "kind", "through")):
            assert [row[0] for row in actual_rows] == [row[0] for row in expected_rows], name

    shared_query = SavedQuery.from_name("shared")
    assert shared_query.run_query(workspace, {"item": SPECIAL_TITLE, "other": 3}).rows == [["user", 1, ["cyd"]]]
    # The only related item is Alien, which is above level 1.
    assert SavedQuery.from_name("tail_near").run_query(workspace, {"item": "the thing", "level": 1}).rows == []

    browser_statement = shared_query.format_for_browser(
        shared_query.resolve_parameters(workspace, {"item": SPECIAL_TITLE, "other": "toy story"})
    )
    with open_dataset(workspace, None) as graph:
        assert graph.store.run_query(browser_statement) == [["user", 1, ["cyd"]]]


@pytest.mark.parametrize("query", list_saved_queries(), ids=lambda query: query.name)
def test_saved_query_declares_parameters_and_is_read_only(query):
    assert query.parameters.keys() == find_parameter_names(query.cypher)
    assert len(parse_safe_statements(query.cypher)) == 1
    assert "{{" not in query.cypher
    assert query.purpose.endswith(".")


@pytest.mark.usefixtures("materialized_dataset")
def test_node_view_contains_hyperedges_and_popularity(workspace):
    with open_dataset(workspace, "shop") as graph:
        alien = build_node_view(graph, "ALEIN", limit=1)
        ann = build_node_view(graph, "ann")
        special_item = build_node_view(graph, SPECIAL_TITLE)
        assert [(match.type, match.name) for match in find_nodes(graph, "horror")] == [("entity", "horror")]
        assert [match.type for match in find_nodes(graph, "space")] == ["word"]
        assert find_nodes(graph, "alien", "entity")[0].id == "http://x.test/resource/Alien"
        for text, node_type in [("zzz", None), ("anne", "user"), ("scary", "item"), ("", None), ("\udcff", None)]:
            with pytest.raises(InputError, match="has no"):
                find_nodes(graph, text, node_type)
    assert (alien.id, alien.popularity, alien.level, len(alien.levels)) == ("007", 2, 2, 2)
    assert alien.totals == {"entity": 4, "review": 1, "word": 2, "dialogue": 2}
    assert [hyperedge.kind for hyperedge in alien.hyperedges] == list(alien.totals)
    anchor, *neighbours = alien.hyperedges[0].members
    assert (anchor.label, anchor.id, anchor.hop, anchor.level) == ("Item", "007", 0, 2)
    assert {(member.label, member.hop, member.level) for member in neighbours} == {("Entity", 1, None)}
    assert {(item.name, item.level) for item in ann.hyperedges[0].members} == {(ALIEN, 2), (THING, 1), (TOY, 1)}
    assert (special_item.id, special_item.name, special_item.totals) == (SPECIAL_ID, SPECIAL_TITLE, {"entity": 1})


@pytest.mark.usefixtures("materialized_dataset")
def test_explorer_returns_frames_subgraphs_rdf_and_dgl(workspace, manifest):
    explorer = Explorer()
    frame = explorer.query(
        "MATCH (i:Item {dataset: $dataset}) WHERE i.name = $name RETURN i.id AS id", name=SPECIAL_TITLE
    )
    assert frame.to_dict("list") == {"id": [SPECIAL_ID]}
    assert explorer.saved("level_items", level=2)["name"].tolist() == [ALIEN]
    members = explorer.hyperedges("blade runner").query("kind == 'dialogue'")
    assert sorted(zip(members["hyperedge"], members["name"], strict=True)) == [("d2", ALIEN), ("d2", BLADE)]

    subgraph = explorer.subgraph("toy story")
    assert isinstance(subgraph, Subgraph)
    assert subgraph.labels() == {"Item", "Entity", "Hyperedge", "Popularity"}
    assert subgraph.types() == {"SAME_AS", "RELATED", "HAS_MEMBER", "HAS_POPULARITY"}
    (interaction,) = explorer.subgraph(["shop:User:cyd", "shop:Item:3"]).relationships
    assert type(interaction).__name__ == "INTERACTED"
    assert (interaction.start_node["id"], interaction.end_node["name"]) == ("cyd", TOY)
    with pytest.raises(InputError, match="No node has the key 'shop:Item:9'"):
        explorer.subgraph(["shop:Item:9"])

    triples, alien = explorer.rdf(), URIRef("http://x.test/resource/Alien")
    assert (alien, PREDICATE_NAMESPACE.director, URIRef("http://x.test/resource/Ridley_Scott")) in triples
    assert (NODE_NAMESPACE["shop:Item:007"], OWL.sameAs, alien) in triples
    parsed_triples = type(triples)().parse(data=triples.serialize(format="nt"), format="nt")
    assert set(parsed_triples) == set(triples)
    assert (None, RDFS.label, Literal(SPECIAL_TITLE)) in parsed_triples

    with pytest.raises(InputError, match="tailgraph export"):
        explorer.dgl()
    steps.export(workspace, manifest)
    assert explorer.dgl().num_nodes("Item") == 5


def test_dataset_name_is_required_only_with_several_datasets(tmp_path, write_dataset, shop, manifest):
    workspace, query = Workspace.at(tmp_path / "home"), SavedQuery.from_name("popularity_levels")
    steps.ingest(workspace, manifest)
    with pytest.raises(InputError, match="tailgraph materialize"):
        query.run_query(workspace, {})
    steps.ingest(
        workspace, write_dataset({"items": shop["items"], "interactions": "user_id,item_id\nx,3\n"}, name="other")
    )
    with pytest.raises(InputError, match=r"several datasets.*other, shop"):
        query.run_query(workspace, {})
    with pytest.raises(InputError, match="no dataset 'films'"):
        query.run_query(workspace, {"dataset": "films"})
    assert Explorer(str(tmp_path / "other" / "dataset.toml"), workspace.home).dataset == "other"


@pytest.mark.parametrize(
    ("name", "arguments", "expected_error"),
    [
        ("../store/read_nodes", {}, "No saved query"),
        ("shared", {"item": "alien"}, "Pass other="),
        ("hubs", {"limt": 3}, "takes dataset, limit=25, not limt"),
        ("hubs", {"limit": "1 RETURN 2"}, "must be an integer"),
        ("hubs", {"limit": 0}, "must be an integer"),
    ],
)
def test_invalid_saved_query_name_or_arguments_are_rejected(tmp_path, name, arguments, expected_error):
    with pytest.raises(InputError, match=expected_error):
        SavedQuery.from_name(name).run_query(Workspace.at(tmp_path), arguments)
