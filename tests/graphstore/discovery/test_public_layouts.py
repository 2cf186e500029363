"""Files in the layouts of public datasets give the right graph with the manifest that `tailgraph init` infers."""

import gzip
import json

import pytest

from graphstore.discovery import scan_directory
from graphstore.schema import Edge
from tests.graphstore.inferred_tables import build_inferred_tables, get_edge_endpoints
from tests.graphstore.knowledge_datasets import build_zip


def get_titles(tables):
    return dict(zip(tables.nodes["Item"]["id"], tables.nodes["Item"]["name"], strict=True))


def get_polarities(tables):
    """Return whether each (user id, item id) interaction is positive."""
    rows = tables.edges[Edge("User", "INTERACTED", "Item")]
    return {
        tuple(key.split(":", 2)[2] for key in keys): weight > 0
        for keys, weight in zip(rows.iloc[:, :2].to_numpy().tolist(), rows["weight"], strict=True)
    }


def get_facts(tables):
    """Return the (head name, predicate, tail name) triples."""
    entities, rows = tables.nodes["Entity"], tables.edges[Edge("Entity", "RELATED", "Entity")]
    names = dict(zip(entities["id"], entities["name"], strict=True))
    return {
        (names[head.split(":", 2)[2]], predicate, names[tail.split(":", 2)[2]])
        for (head, tail), predicate in zip(rows.iloc[:, :2].to_numpy().tolist(), rows["predicate"], strict=True)
    }


def format_json_lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def format_flags(*set_indices):
    return "|".join(str(int(index in set_indices)) for index in range(19))


DOUBLE_COLON_MOVIES = '1::Café Nord (1994)::Drama|Sci-Fi\n2::"Tide": The Movie (1988)::Children\'s\n'
MOVIELENS_EDITIONS = {
    "100k": {
        "u.item": (
            f"1|Café Nord (1994)|01-Jan-1994||http://x.test/a|{format_flags(8, 15)}\n"
            f'2|"Tide": The Movie (1988)||||{format_flags(0, 4)}\n'
        ).encode("latin-1"),
        "u.data": "7\t1\t5\t881250949\n7\t2\t1\t881250950\n8\t2\t4\t881250951\n",
        "u1.base": "7\t1\t5\t881250949\n",
        "ua.test": "8\t2\t4\t881250951\n",
        "u.user": "7|24|M|writer|85711\n8|53|F|other|94043\n",
        "u.genre": "unknown|0\nAction|1\n",
    },
    "1m": {
        "movies.dat": DOUBLE_COLON_MOVIES.encode("latin-1"),
        "ratings.dat": "7::1::5::978300760\n7::2::1::978300761\n8::2::4::978300762\n",
        "users.dat": "7::F::1::10::48067\n8::M::56::16::70072\n",
    },
    "10m": {
        "movies.dat": DOUBLE_COLON_MOVIES,
        "ratings.dat": "7::1::4.5::978300760\r\n7::2::0.5::978300761\r\n8::2::4::978300762\r\n",
        "ra.train": "7::1::4.5::978300760\n",
        "tags.dat": "8::1::2::1215184630\n",
    },
    "25m": {
        "movies.csv": "movieId,title,genres\n1,Café Nord (1994),Drama|Sci-Fi\n"
        '2,"""Tide"": The Movie (1988)",Children\'s\n',
        "ratings.csv": "userId,movieId,rating,timestamp\n7,1,4.5,978300760\n7,2,0.5,978300761\n8,2,4.0,978300762\n",
        "tags.csv": "userId,movieId,tag,timestamp\n8,1,dull,1215184630\n",
        "links.csv": "movieId,imdbId,tmdbId\n1,0114709,862\n",
        "genome-scores.csv": "movieId,tagId,relevance\n1,1,0.025\n",
        "genome-tags.csv": "tagId,tag\n1,007\n",
    },
}


@pytest.mark.parametrize("edition", MOVIELENS_EDITIONS)
def test_movielens_editions_produce_same_graph(write_directory, edition):
    tables = build_inferred_tables(directory := write_directory(MOVIELENS_EDITIONS[edition]))
    assert get_titles(tables) == {"1": "Café Nord (1994)", "2": '"Tide": The Movie (1988)'}
    assert get_polarities(tables) == {("7", "1"): True, ("7", "2"): False, ("8", "2"): True}
    genres = {(head[:4], tail) for head, _, tail in get_facts(tables)}
    assert genres == {("Café", "drama"), ("Café", "sci-fi"), ('"Tid', "children's")}
    source_counts = {role: len(entries) for role, entries in scan_directory(directory).sources.items()}
    assert source_counts == {"items": 1, "interactions": 1}


def test_book_crossing_has_implicit_ratings_and_unknown_isbns(write_directory):
    files = {
        "BX-Books.csv": '"ISBN";"Book-Title";"Book-Author";"Year-Of-Publication"\r\n'
        '"01";"Été; \\"Tide\\"";"Vale";"2002"\r\n"0X";"AC\\DC &amp; Me";"Reed";"0"\r\n',
        "BX-Book-Ratings.csv": '"User-ID";"ISBN";"Book-Rating"\r\n"7";"01";"0"\r\n"7";"0X";"2"\r\n"8";"0X";"9"\r\n'
        '"8";"99\\"";"8"\r\n',
        "BX-Users.csv": '"User-ID";"Location";"Age"\r\n"7";"málaga";NULL\r\n',
    }
    tables = build_inferred_tables(write_directory({name: text.encode("latin-1") for name, text in files.items()}))
    assert get_titles(tables) == {"01": 'Été; "Tide" (2002)', "0X": "AC\\DC & Me"}
    assert get_polarities(tables) == {("7", "01"): True, ("7", "0X"): False, ("8", "0X"): True}


AMAZON_RATINGS = [("A1XQ", "B00KETTLE1", 5), ("A1XQ", "000100039X", 1), ("A2XQ", "B00MISSING", 4)]
AMAZON_PRODUCTS = {"B00KETTLE1": "Copper Kettle", "000100039X": "Tea Book"}
AMAZON_2018_METADATA = format_json_lines(
    *(
        {"category": ["Tea, Coffee"], "description": ["Sturdy.", "Light."], "title": title, "asin": asin}
        for asin, title in [*AMAZON_PRODUCTS.items()] * 2
    )
)
AMAZON_EDITIONS = {
    "2018": {
        "meta_Kitchen.json.gz": gzip.compress(AMAZON_2018_METADATA.encode()),
        "Kitchen_5.json": format_json_lines(
            *(
                {"overall": rating, "reviewTime": "09 4, 2015", "reviewerID": user_id, "asin": asin}
                | {"reviewText": "As described", "summary": "Fine", "unixReviewTime": 1441324800}
                for user_id, asin, rating in AMAZON_RATINGS
            )
        ),
    },
    "2023": {
        **{
            f"meta_{category}.jsonl": format_json_lines(
                {"title": title, "description": ["Sturdy.", "Light."], "videos": [{"title": "Demo", "user_id": "x"}]}
                | {"categories": ["Tea, Coffee"], "details": {"Year": "1999"}, "parent_asin": asin}
            )
            for category, (asin, title) in zip(("Kitchen", "Books"), AMAZON_PRODUCTS.items(), strict=True)
        },
        "Kitchen.jsonl": format_json_lines(
            *(
                {"rating": rating, "title": "Fine", "text": "As described", "asin": "B0VARIANT1", "parent_asin": asin}
                | {"user_id": user_id, "timestamp": 1441324800000}
                for user_id, asin, rating in AMAZON_RATINGS
            )
        ),
    },
}


@pytest.mark.parametrize("edition", AMAZON_EDITIONS)
def test_amazon_reviews_and_metadata_are_joined(write_directory, edition):
    tables = build_inferred_tables(write_directory(AMAZON_EDITIONS[edition]))
    assert get_titles(tables) == AMAZON_PRODUCTS
    assert set(tables.nodes["Item"]["description"]) == {"Sturdy. Light."}
    assert {tail for _, _, tail in get_facts(tables)} == {"tea, coffee"}
    assert get_polarities(tables) == {("A1XQ", "B00KETTLE1"): True, ("A1XQ", "000100039X"): False}
    assert set(tables.edges[Edge("User", "INTERACTED", "Item")]["timestamp"]) == {1441324800}
    assert tables.nodes["Review"]["text"].tolist() == ["As described"] * 2


def test_amazon_2018_metadata_loses_scraped_markup(write_directory):
    titles = {"B00KETTLE1": '<span class="a">Kettle&trade;</span>', "000100039X": "var aPageStart = (new Date());"}
    metadata = [{"category": ["Tea &amp; Coffee"], "title": title, "asin": asin} for asin, title in titles.items()]
    files = {"meta_Kitchen.json": format_json_lines(*metadata), "Kitchen.csv": "B00KETTLE1,A1XQ,5.0,1441324800\n"}
    tables = build_inferred_tables(write_directory(files))
    assert get_titles(tables) == {"B00KETTLE1": "Kettle™", "000100039X": "000100039X"}
    assert {tail for _, _, tail in get_facts(tables)} == {"tea & coffee"}


@pytest.mark.parametrize("ids", ["{0},{1}", "{1},{0}"], ids=["2014", "2018"])
def test_amazon_rating_files_have_either_id_first(write_directory, ids):
    text = "".join(f"{ids.format(*row)},{row[2]}.0,1441324800\n" for row in AMAZON_RATINGS)
    tables = build_inferred_tables(write_directory({"Kitchen.csv": text}))
    assert get_polarities(tables) == {row[:2]: row[2] > 1 for row in AMAZON_RATINGS}


KGAT_FILES = {"train.txt": "0 0 1 \n1 1\n", "test.txt": "0 2\n1\n"}
KGAT_PAIRS = {("0", "0"), ("0", "1"), ("0", "2"), ("1", "1")}


def test_adjacency_lists_define_items_of_all_files(write_directory):
    tables = build_inferred_tables(write_directory(KGAT_FILES | {"kg_final.txt": "0 0 3\n2 1 3\n"}))
    assert get_edge_endpoints(tables, "User", "INTERACTED", "Item") == KGAT_PAIRS
    assert get_facts(tables) == {("0", "0", "3"), ("2", "1", "3")}


def test_kgat_lists_name_items_entities_and_relations(write_directory):
    files = KGAT_FILES | {
        "kg_final.txt.zip": build_zip({"kg_final.txt": "0 0 3\n2 1 4\n"}),
        "item_list.txt": "org_id remap_id freebase_id\nB0A 0 m.a\n3 1 m.b\nB0C 2 m.c\n",
        "user_list.txt": "org_id remap_id\nA1 0\nA2 1\n",
        "entity_list.txt": "org_id remap_id\nm.a 0\nm.b 1\nm.c 2\nhttp://x.test/resource/R._Vale 3\nNew York 4\n",
        "relation_list.txt": "org_id remap_id\nhttp://x.test/ontology/author 0\ncity 1\n",
    }
    tables = build_inferred_tables(write_directory(files))
    assert get_edge_endpoints(tables, "User", "INTERACTED", "Item") == KGAT_PAIRS
    assert get_facts(tables) == {("B0A", "author", "R. Vale"), ("B0C", "city", "New York")}


@pytest.mark.parametrize(
    ("catalogue", "expected_titles"),
    [
        ({"LFM-1b_artists.txt": '2\t"Weird" Ann\n3\tTide\n'}, {"2": '"Weird" Ann', "3": "Tide"}),
        ({}, {"40": 'Single 7"', "41": "Ebb"}),
    ],
    ids=["artists", "tracks"],
)
def test_lfm_1b_events_refer_to_the_catalogue_that_is_present(write_directory, catalogue, expected_titles):
    files = catalogue | {
        "LFM-1b_LEs.txt": "7\t2\t9\t40\t1385212958\n7\t2\t9\t40\t1385212999\n7\t3\t9\t41\t1385213000\n",
        "LFM-1b_tracks.txt": '40\tSingle 7"\t2\n41\tEbb\t3\n',
        "LFM-1b_albums.txt": "9\tHits\t2\n",
        "LFM-1b_users.txt": "user_id\tcountry\tage\tgender\tplaycount\n7\tUK\t35\tm\t3\n",
    }
    tables = build_inferred_tables(write_directory(files))
    assert get_titles(tables) == expected_titles
    assert get_polarities(tables) == {("7", item_id): True for item_id in expected_titles}


def test_recbole_lfm_1b_has_plural_ids_and_repeat_counts(write_directory):
    files = {
        "lfm.inter": "user_id:token\ttracks_id:token\ttimestamp:float\tnum_repeat:float\n7\t40\t1\t1\n7\t41\t2\t5\n",
        "lfm.item": 'tracks_id:token\tname:token_seq\tartists_id:token\n40\t"Ebb\t2\n41\tSingle 7"\t2\n',
    }
    tables = build_inferred_tables(write_directory(files))
    assert get_titles(tables) == {"40": '"Ebb', "41": 'Single 7"'}
    assert get_polarities(tables) == {("7", "40"): True, ("7", "41"): True}


@pytest.mark.parametrize(
    ("column", "cells", "expected_genres"),
    [
        ("type", ("Drama Sci-Fi", "(no genres listed)"), {"drama", "sci-fi"}),
        ("categories", ("Active Life, Golf", "Hair Salons"), {"active life", "golf", "hair salons"}),
        ("categories", ("'Mind, Body', \"Children's\"", "'Tea Sets'"), {"mind, body", "children's", "tea sets"}),
        ("genres", ("[Free to Play, Indie]", "[]"), {"free to play", "indie"}),
    ],
)
def test_recbole_genres_are_split_at_their_separator(write_directory, column, cells, expected_genres):
    files = {
        "a.item": f"item_id:token\tmovie_name:token_seq\t{column}:token_seq\n1\tEbb\t{cells[0]}\n2\tTide\t{cells[1]}\n",
        "a.inter": "user_id:token\titem_id:token\n7\t1\n",
    }
    assert {tail for _, _, tail in get_facts(build_inferred_tables(write_directory(files)))} == expected_genres


def test_item_list_of_iris_gives_titles(write_directory):
    item_list = "org_id remap_id entity_name\n7 0 http://x.test/resource/Salt_Road\n8 1 None\n"
    tables = build_inferred_tables(write_directory({"item_list.txt": item_list, "train.txt": "0 0 1\n"}))
    assert get_titles(tables) == {"0": "Salt Road", "1": "1"}
