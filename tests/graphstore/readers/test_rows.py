"""Reading of tables: equivalent files give the same result, and errors name their cause."""

import bz2
import gzip
import json
import lzma

import pandas as pd
import pytest

from graphstore.errors import InputError
from graphstore.manifest import SplitOptions
from graphstore.manifest.source import Source
from graphstore.readers.catalogue.interactions import build_pairs, read_events
from graphstore.readers.catalogue.items import Catalogue, read_items
from graphstore.readers.catalogue.reviews import read_reviews
from tests.graphstore.knowledge_datasets import build_zip

ITEMS_CSV = 'item_id,title\n007,"Amélie, or ""Fate"""\nNA,功夫\n'
TITLES = {"007": 'Amélie, or "Fate"', "NA": "功夫"}
RECORDS = [{"item_id": item_id, "title": title} for item_id, title in TITLES.items()]
CATALOGUE = Catalogue(dict.fromkeys("012", "A title"), {item_id: item_id for item_id in "012"})


def build_items_zip(*member_names):
    return build_zip(dict.fromkeys(member_names, ITEMS_CSV))


@pytest.fixture
def write_source(tmp_path):
    """Return a function that writes a file and returns its `Source`."""

    def write_file(content, name="table.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return Source(path=tmp_path / name, **options)

    return write_file


EQUIVALENT_FILES = {
    "plain.csv": ITEMS_CSV,
    "excel.csv": "\ufeff" + ITEMS_CSV.replace("\n", "\r\n") + ",\r\n,\r\n",
    "old-mac.csv": ITEMS_CSV.replace("\n", "\r"),
    "unicode-text.txt": 'item_id\ttitle\r\n007\t"Amélie, or ""Fate"""\r\nNA\t功夫\r\n'.encode("utf-16"),
    "semicolons.csv": 'sep=;\nitem_id;title\n007;"Amélie, or ""Fate"""\nNA;功夫',
    "bare-quotes.tsv": 'item_id\ttitle\n007\tAmélie, or "Fate"\nNA\t功夫\n',
    "preamble.csv": "Exported on Monday\n\n" + ITEMS_CSV,
    "spaced.csv": 'Item ID, Title\n 007 , "Amélie,  or\n""Fate"""\n\nNA, 功夫 \n',
    "pandas.csv": ',title,extra,itemId\n0,功夫,x,NA\n1,"Amélie, or ""Fate""",y,007\n',
    "repeated-row.csv": ITEMS_CSV + "NA,功夫\n",
    "lines.jsonl": '{"item_id": "007", "title": "Am\\u00e9lie, or \\"Fate\\""}\n\n{"item_id": "NA", "title": "功夫"}',
    "list.json": json.dumps(RECORDS, indent=2),
    "response.json": json.dumps({"count": 2, "products": RECORDS, "errors": []}),
    "lines.json": "\n".join(map(json.dumps, RECORDS)),
    "items.parquet": pd.DataFrame(RECORDS).to_parquet(),
    "joined.csv": ITEMS_CSV + ITEMS_CSV,
    "items.csv.gz": gzip.compress(ITEMS_CSV.encode()),
    "items.CSV.BZ2": bz2.compress(ITEMS_CSV.encode()),
    "items.csv.xz": lzma.compress(ITEMS_CSV.encode()),
    "finder.zip": build_items_zip("items.csv", "__MACOSX/._items.csv"),
}
INVALID_FILES = {
    "latin.csv": ("item_id,title\n1,Amélie\n".encode("cp1252"), "not UTF-8.*Am"),
    "empty.csv": ("", "no column `item_id`"),
    "header-only.csv": ("item_id,title\n", "contains no items"),
    "comma.csv": ("item_id,title\n1,a\n2,Me, Myself\n", "line 3: 3 fields, but the header has 2"),
    "unclosed.csv": ('item_id,title\n1,"a\n2,b\n', "line 2: .*quote"),
    "after-two-lines.csv": ('item_id,title\n1,"a\nb"\n,c\n', "line 4: `item_id` is empty"),
    "conflict.csv": ("item_id,title\n1,a\n1,b\n", "line 3: the item '1' occurs on an earlier line"),
    "duplicate-column.csv": ("item_id,title,Title\n1,a,b\n", "`title` occurs twice"),
    "lists.json": ('[{"item_id": 1, "title": "a"}, [2, "b"]]', "record 2: this is not a JSON object"),
    "truncated.json": ('[{"item_id": 1,\n"title": "a"', "not valid JSON.*line 2"),
    "text.parquet": (ITEMS_CSV, "cannot be read as Parquet"),
    "surrogate.jsonl": ('{"item_id": 1, "title": "\\ud83d"}', "line 1: .*surrogate"),
    "truncated.csv.gz": (gzip.compress(ITEMS_CSV.encode())[:-12], "cannot be read"),
    "misnamed.csv.bz2": (ITEMS_CSV, "cannot be read"),
    "two.zip": (build_items_zip("a.csv", "b.csv"), "contains 2 files"),
    "book.xlsx": (build_items_zip("xl/workbook.xml"), "Save it as CSV"),
}


@pytest.mark.parametrize("name", EQUIVALENT_FILES)
def test_equivalent_files_produce_same_catalogue(write_source, name):
    assert read_items([write_source(EQUIVALENT_FILES[name], name)])["title"].to_dict() == TITLES


@pytest.mark.parametrize("name", INVALID_FILES)
def test_invalid_catalogue_is_rejected(write_source, name):
    content, error_pattern = INVALID_FILES[name]
    with pytest.raises(InputError, match=f"{name}.*{error_pattern}"):
        read_items([write_source(content, name)])


def test_empty_tsv_cell_keeps_column_alignment(write_source):
    items = read_items([write_source("item_id\turi\ttitle\n1\t\tAlien\n")])
    assert items.loc["1", ["uri", "title"]].tolist() == ["", "Alien"]


def test_columns_are_mapped_and_later_sources_fill_empty_cells(write_source):
    first = write_source("id,name,genres\n1,Alien,\n2,Heat,crime\n", columns={"item_id": "id", "title": "name"})
    second = write_source('{"item_id": 1, "genres": ["a", "b"]}\n{"item_id": 2, "genres": "c"}', "more.jsonl")
    assert read_items([first, second])[["title", "genres"]].to_numpy().tolist() == [["Alien", "a|b"], ["Heat", "crime"]]
    with pytest.raises(InputError, match="`columns` has the unknown key name"):
        read_items([write_source(ITEMS_CSV, columns={"name": "title"})])


def test_reviews_are_stripped_of_markup_and_deduplicated(write_source):
    source = write_source("item_id,text\n1,Good<br />&amp; long\n1,Good & long\n1,\n9,Other\n", unknown_items="skip")
    assert read_reviews([source], CATALOGUE).to_numpy().tolist() == [["1", "Good & long"]]
    with pytest.raises(InputError, match="no review has a `text`"):
        read_reviews([write_source("item_id,review\n1,Good\n")], CATALOGUE)


def read_pairs(source):
    return build_pairs(read_events([source], CATALOGUE, None), SplitOptions())


def parse_cells(write_source, column, *cells):
    """Read `cells` as the values of `column` in an interactions file, and return the parsed values."""
    rows = "".join(f"u;{item_id};{cell}\n" for item_id, cell in enumerate(cells))
    table = read_pairs(write_source(f"user_id;item_id;{column}\n{rows}"))
    return table.sort_values("item_id")["weight" if column == "rating" else column].tolist()


@pytest.mark.parametrize(
    "cells",
    [
        ("1585872000", "1586736000"),
        ("1585872000000", "1586736000000"),
        ("1585872000000000", "1586736000000000000"),
        ("2020-04-03", "2020-04-13T02:00:00+02:00"),
        ("43924", "43934.0"),
        ("20200403", "20200413"),
        ("03/04/2020", "13/04/2020"),
        ("4/3/20", "4/13/20 00:00"),
        ("03.04.2020", "13.04.2020"),
        ("Apr-03-20", "13-Apr-20"),
        ("3 April 2020", "1586736000"),
    ],
    ids=" ".join,
)
def test_timestamp_formats_parse_to_same_unix_time(write_source, cells):
    assert parse_cells(write_source, "timestamp", *cells) == [1585872000, 1586736000]


def test_ratings_accept_decimal_comma_empty_cell_and_exponent(write_source):
    assert parse_cells(write_source, "rating", "4,5", "", "-1e2") == [4.5, 1, -100]


@pytest.mark.parametrize(
    ("column", "cell", "error_pattern"),
    [
        ("timestamp", "03/04/2020", "order of day and month in '03/04/2020' is ambiguous"),
        ("timestamp", "soon", "neither a date nor Unix time"),
        ("timestamp", "today", "neither a date nor Unix time"),
        ("timestamp", "inf", "neither a date nor Unix time"),
        ("rating", "good", "not a number"),
        ("rating", "inf", "not a number"),
        ("rating", "1,234", "thousands or a decimal"),
    ],
)
def test_invalid_timestamp_or_rating_is_rejected(write_source, column, cell, error_pattern):
    with pytest.raises(InputError, match=f"line 2: .*{error_pattern}"):
        parse_cells(write_source, column, cell)


def test_latest_row_of_user_item_pair_is_kept(write_source):
    source = write_source("user_id,item_id,rating,timestamp\nu,1,3,20\nu,1,5,10\n")
    assert read_pairs(source)["weight"].tolist() == [3]


@pytest.mark.parametrize("text", ["user_id,item_id\n", "user_id,item_id\nu,9\n"])
def test_source_without_interactions_is_rejected(write_source, text):
    with pytest.raises(InputError, match="contains no interactions"):
        read_pairs(write_source(text, unknown_items="skip"))
