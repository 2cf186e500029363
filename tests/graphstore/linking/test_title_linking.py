"""Linking of items to entities by title, year and type."""

import pytest

from benchmarks.linking import measure_linking_accuracy
from graphstore.readers.rows.ids import normalize_id
from tests.graphstore.knowledge_datasets import (
    RESOURCE,
    build_knowledge_tables,
    get_linked_entities,
    list_facts,
    to_ntriples,
)

DUMP = to_ntriples("""
    Carrie_(novel) a Book
    Carrie_(1976_film) a Film
    Carrie_(2013_film) a Film
    Carrie_(song) a Song
    Carrie label "Carrie"@en
    Carrie wikiPageDisambiguates Carrie_(novel)
    Dune a Book
    Dune releaseDate "1965-08-01"
    Dune_(film) a Film
    Dune_(film) releaseDate "1984-12-14"^^<http://www.w3.org/2001/XMLSchema#date>
    Dune_(2021_film) a Film
    Jumanji a Film
    Jumanji subject Category:1995_films
    Jumanji subject Category:2000s_films
    Jumanji:_Welcome_to_the_Jungle a Film
    Jumanji_(2017_film) redirect Jumanji_2
    Jumanji_2 redirect Jumanji:_Welcome_to_the_Jungle
    Am%C3%A9lie a Film
    Le\u0301on a Film
    Seven_(1995_film) a Film
    Se7en redirect Seven_(1995_film)
    Beloved a Book
    Beloved_(film) redirect Beloved
    Yesterday a Song
    Heat_(1995_film) a Film
    The_Heat_(film) a Film
    Shrek_(film_series) a Film
    Shrek a Film
    What_About_Bob%3F a Film
    Fast_&_Furious a Film
    The_Matrix a Film
    The_Matrix director The_Wachowskis
    Birdman_or_(The_Unexpected_Virtue) starring Michael_Keaton
    Q42 a Film
    Q42 releaseDate "2004"
    Q42 label "功夫"
    Hamlet a Film
    Loop_A redirect Loop_B
    Loop_B redirect Loop_A
    Matrix_1 redirect The_Matrix
""")
EXPECTED_FILM_ENTITIES = {
    "Carrie (1976)": "Carrie_(1976_film)",
    "Carrie (2013)": "Carrie_(2013_film)",
    "Dune (1984)": "Dune_(film)",
    "Dune (2021)": "Dune_(2021_film)",
    "Jumanji (1995)": "Jumanji",
    "Jumanji (2017)": "Jumanji:_Welcome_to_the_Jungle",
    "Ame\u0301lie (2001)": "Amélie",
    "LEON": "Léon",
    "Se7en (1995)": "Seven_(1995_film)",
    "Heat (1996)": "Heat_(1995_film)",
    "The Heat (2013)": "The_Heat_(film)",
    "Shrek (2001)": "Shrek",
    "What About Bob%3F (1991)": "What_About_Bob?",
    "Fast and Furious (2009)": "Fast_&_Furious",
    "Matrix, The (1999)": "The_Matrix",
    "Birdman or (The Unexpected Virtue) (2014)": "Birdman_or_(The_Unexpected_Virtue)",
    "Kung Fu Hustle (功夫) (2004)": "Q42",
}
AMBIGUOUS_TITLES = ["Carrie", "Hamlet (1948)", "Hamlet (1996)"]
MISSED_TITLES = [
    "Carrie (2002)",
    "Dune (2000)",
    "Beloved (1998)",
    "Yesterday (2019)",
    "Loop A",
    "Far Far Away (Shrek)",
    "?!",
]


def link_items(tmp_path, items, dump=DUMP, predicates="*", **options):
    knowledge = {"path": "dump.nt", "predicates": predicates}
    return build_knowledge_tables(tmp_path, items, {"dump.nt": dump}, knowledge=knowledge, link=options)


@pytest.mark.parametrize("options", [{}, {"type": "Film"}, {"type": "http://schema.org/Movie"}], ids=str)
def test_year_and_type_disambiguate_same_name_entities(tmp_path, options):
    items = {title: title for title in [*EXPECTED_FILM_ENTITIES, *AMBIGUOUS_TITLES, *MISSED_TITLES]}
    tables = link_items(tmp_path, items, predicates="*,type", **options)  # only items with a fact count as linked
    assert get_linked_entities(tables) == {normalize_id(item): node for item, node in EXPECTED_FILM_ENTITIES.items()}
    counts = [tables.diagnostics.counts[f"items {outcome}"] for outcome in ("linked", "ambiguous", "missed")]
    assert counts == [len(EXPECTED_FILM_ENTITIES), len(AMBIGUOUS_TITLES), len(MISSED_TITLES)]
    notes = [note.message for note in tables.diagnostics.notes]
    assert len(notes) == len(AMBIGUOUS_TITLES) + len(MISSED_TITLES)
    assert "ambiguous: the item 'Carrie', Carrie; the candidates are Carrie_(1976_film), Carrie_(2013_film)" in notes


def test_book_catalogue_links_to_books(tmp_path):
    tables = link_items(tmp_path, {"1": "Carrie (1974)", "2": "Dune (1965)", "3": "Beloved"})
    assert get_linked_entities(tables) == {"1": "Carrie_(novel)", "2": "Dune", "3": "Beloved"}


def test_uri_overrides_title_and_follows_redirects(tmp_path):
    items = {
        "1": ("Carrie (1976)", RESOURCE + "Dune"),
        "2": ("X", RESOURCE + "Matrix_1"),
        "3": ("Hamlet (1948)", RESOURCE + "Hamlet"),
    }
    tables = link_items(tmp_path, items | {"4": "Hamlet (1996)"}, DUMP + to_ntriples("Matrix_1 genre Action"))
    assert get_linked_entities(tables) == {"1": "Dune", "2": "The_Matrix", "3": "Hamlet"}
    assert {"The_Matrix director The_Wachowskis", "The_Matrix genre Action"} <= set(list_facts(tables))


def test_title_linking_can_be_disabled(tmp_path):
    assert get_linked_entities(link_items(tmp_path, {"1": "Shrek (2001)"}, titles=False)) == {}


def test_kind_of_untyped_node_is_inferred_from_predicates(tmp_path):
    films = "\n".join(f"Part_{number}_(film) director Someone" for number in range(20))
    dump = to_ntriples(f"{films}\nPart_0_(film) country Australia\nJaws director Someone")
    items = {str(number): f"Part {number}" for number in range(20)} | {"a": "Australia (2008)", "j": "Jaws (1975)"}
    entities = get_linked_entities(link_items(tmp_path, items, dump))
    assert (entities["j"], "a" in entities) == ("Jaws", False)


def test_title_linking_precision_and_recall_on_redial(real_data):
    metrics = measure_linking_accuracy(real_data)["all"]
    assert metrics["titles"] == 6924
    assert metrics["precision"] >= 0.97
    assert metrics["recall"] >= 0.95
