"""Abstracts and categories of knowledge sources become the items' text. All triples are model-written."""

import pyoxigraph
import pytest

from graphstore.manifest.source import Source
from graphstore.readers.triples import blocks
from graphstore.readers.triples.dump import KnowledgeDump
from graphstore.readers.triples.literals import LiteralTable
from graphstore.remote import sparql_crawler
from graphstore.tables import build_tables
from tests.graphstore.knowledge_datasets import (
    ONTOLOGY,
    RESOURCE,
    build_knowledge_tables,
    get_linked_entities,
    list_facts,
    to_ntriples,
)

GRAPH = to_ntriples(r"""
    Alien_(film) a Film
    Alien_(film) director Scott
    Alien_(film) comment "A short abstract."@en
    Alien_(film) abstract "The \"Nostromo\" answers a <b>signal</b>."@en
    Alien_(film) abstract "Ein Signal."@de
    Alien_(film) category Category:Films_set_in_space
    Alien_(film) category Category:1979_films
    Alien_(film) category Category:Articles_containing_video_clips
    Category:Films_set_in_space broader Category:Space_in_fiction
    Category:1979_films label "Films of 1979"@en
    Scott abstract "A director."@en
    Scott category Category:English_directors
    Solaris category Category:Films_set_in_space
    Heat_(film) a Film
    Heat_(film) abstract "Un braquage."@fr
    Heat_(film) comment "A heist."@en-gb
    Heat_(film) category "Crime"@en
    Heat_(film) category "Policier"@fr
    Heat_1995 redirect Heat_(film)
""")
ITEMS_WITH_URIS = {"1": ("Alien", RESOURCE + "Alien_(film)"), "2": ("Heat", RESOURCE + "Heat_1995")}
ITEMS_WITHOUT_URIS = {"1": "Alien (1979)", "2": "Heat (1995)"}


def get_descriptions(tables):
    return tables.nodes["Item"]["description"].tolist()


@pytest.mark.parametrize(
    ("source_kind", "items", "link"),
    [
        ("file", ITEMS_WITH_URIS, {}),
        ("file", ITEMS_WITHOUT_URIS, {}),
        ("endpoint", ITEMS_WITH_URIS, {}),
        ("endpoint", ITEMS_WITHOUT_URIS, {}),
        ("endpoint", ITEMS_WITHOUT_URIS, {"type": ONTOLOGY + "Film"}),
    ],
)
def test_abstract_and_categories_describe_item(tmp_path, server, monkeypatch, source_kind, items, link):
    monkeypatch.setattr(sparql_crawler, "MAX_FULL_SCAN_TRIPLES", 5 if link else 1000)
    server.store.load(GRAPH, pyoxigraph.RdfFormat.N_TRIPLES)
    server.max_rows = 3
    source = "a.ttl" if source_kind == "file" else {"url": f"{server.url}/sparql", "format": "sparql"}
    tables = build_knowledge_tables(tmp_path, items, {"a.ttl": GRAPH}, knowledge=source, link=link)
    assert get_descriptions(tables) == [
        'The "Nostromo" answers a signal.\nFilms of 1979; Films set in space',
        "A heist.\nCrime",
    ]
    assert list_facts(tables) == [
        "Alien_(film) director Scott",
        "Alien_(film) subject Category:1979_films",
        "Alien_(film) subject Category:Films_set_in_space",
        "Category:Films_set_in_space broader Category:Space_in_fiction",
        "Heat_(film) subject Category:Crime",
    ]
    assert {"Films of 1979", "Films set in space", "Crime"} <= set(tables.nodes["Entity"]["name"])


def test_text_is_in_dataset_language(tmp_path):
    tables = build_knowledge_tables(tmp_path, ITEMS_WITH_URIS, {"a.nt": GRAPH}, knowledge="a.nt", language="fr")
    assert get_descriptions(tables) == ["Films of 1979; Films set in space", "Un braquage.\nPolicier"]


@pytest.mark.parametrize("source_kind", ["file", "endpoint"])
def test_categories_are_ordinary_facts_without_item_text(tmp_path, server, source_kind):
    server.store.load(GRAPH, pyoxigraph.RdfFormat.N_TRIPLES)
    source = {"path": "a.nt"} if source_kind == "file" else {"url": f"{server.url}/sparql", "format": "sparql"}
    tables = build_knowledge_tables(tmp_path, ITEMS_WITH_URIS, {"a.nt": GRAPH}, knowledge=source | {"item_text": False})
    assert get_descriptions(tables) == ["", ""]
    assert "Solaris subject Category:Films_set_in_space" in list_facts(tables)


def test_catalogue_description_precedes_abstract_from_table_of_facts(write_dataset):
    manifest = write_dataset(
        {
            "items": "item_id,title,description\n1,Tent,Sleeps two.\n2,Stove,\n3,Lamp,\n",
            "interactions": "user_id,item_id\nann,1\n",
            "knowledge": [
                ("1", "schema:description", "A shelter."),
                ("1", "dct:subject", "http://shop.test/Articles_for_camping"),
                ("2", "schema:description", "Burns gas."),
                ("3", "rdfs:comment", "http://shop.test/lamp.html"),
                ("3", "dct:subject", "http://shop.test/sh85061234"),
            ],
        }
    )
    tables = build_tables(manifest)
    assert get_descriptions(tables) == ["Sleeps two.\nArticles for camping", "Burns gas.", ""]
    assert "item:3 dct:subject http://shop.test/sh85061234" in list_facts(tables)


def test_maintenance_categories_are_omitted(tmp_path):
    omitted = """All_articles_with_unsourced_statements CS1_errors:_dates Use_mdy_dates_from_May_2020 1990s_film_stubs
        Pages_using_infobox_film Short_description_matches_Wikidata Year_of_birth_missing_(living_people) Good_articles
        Wikipedia:Defekte_Weblinks Film_articles_needing_an_image Living_people"""
    kept = "Films_about_Wikipedia Films_about_missing_people Star_Trek:_Voyager The_New_Yorker_articles"
    graph = to_ntriples("\n".join(f"Alien_(film) category Category:{name}" for name in f"{omitted} {kept}".split()))
    tables = build_knowledge_tables(tmp_path, ITEMS_WITH_URIS, {"a.nt": graph}, knowledge="a.nt")
    assert get_descriptions(tables)[0] == "; ".join(kept.split()).replace("_", " ")


def test_category_links_untyped_node_only_if_it_gives_year(tmp_path):
    film_lines = "Film_{0} a Film\nFilm_{0} director Ann\nFilm_{0} category Category:Westerns\n"
    graph = to_ntriples(
        "".join(map(film_lines.format, range(20)))
        + "Heat category Category:Thermodynamics\nCasino category Category:1995_films"
    )
    items = {"heat": "Heat (1995)", "casino": "Casino (1995)"} | {str(index): f"Film {index}" for index in range(20)}
    entities = get_linked_entities(build_knowledge_tables(tmp_path, items, {"a.nt": graph}, knowledge="a.nt"))
    assert (entities.get("heat"), entities["casino"]) == (None, "Casino")


def test_abstracts_are_spilled_in_pages_of_bounded_size(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_CHARACTERS", 5_000)
    monkeypatch.setattr(LiteralTable, "max_page_bytes", 10_000)
    path, dump = tmp_path / "a.nt", KnowledgeDump("en")
    path.write_text(to_ntriples("\n".join(f'N{index} comment "{"x" * 1000}"@en' for index in range(100))))
    dump.read_source(Source(path=path))
    page_lengths = [len(page) for page in dump.descriptions]
    assert sum(page_lengths) == 100 and max(page_lengths) <= 15
