"""The built-in datasets without a download load from exactly their publishers' files. All rows are model-written."""

import bz2
import pickle

import pytest

from graphstore.errors import InputError
from graphstore.manifest import load_manifest
from graphstore.schema import Edge
from graphstore.tables import build_tables
from tests.graphstore.knowledge_datasets import RESOURCE, to_ntriples

BOOK_MAPPING = "DBbook_ItemID\tname\tDBpedia_uri\n" + "".join(
    f'{book}\t"Book {book}\t{RESOURCE}Book_{book}\n' for book in range(1, 7)
)
LIKES = [f"{user}\t{book}\t1\n" for user in range(1, 6) for book in range(1, 6)]
DISLIKES = [f"{user}\t6\t0\n" for user in range(1, 6)]


def write_files(directory, files):
    directory.mkdir()
    for name, content in files.items():
        (directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def pickle_dialogue(dialogue_id, *films):
    messages = [{"local_id": 1, "role": "Seeker", "content": "有什么电影推荐吗"}]
    messages += [{"local_id": 2 + index, "role": "Recommender", "content": "试试这部"} for index in range(len(films))]
    record = {"conv_id": dialogue_id, "messages": messages, "goal_path": {1: ["Seeker", "请求推荐", None]}}
    return pickle.dumps([record | {"mentionMovies": dict(enumerate(films, 2)), "user_id": "0"}])


def test_tgredial_loads_from_three_pickles(tmp_path):
    write_files(
        tmp_path / "tgredial",
        {
            "train_data.pkl": pickle_dialogue(0, ["11", "小城(1999)"], ["12", "大河(2001)"]),
            "valid_data.pkl": pickle_dialogue(1, ["12", "大河(2001)"], ["13", "远山(1987)"]),
            "test_data.pkl": pickle_dialogue(2, ("14", "北风(2010)")),
        },
    )
    tables = build_tables(load_manifest("tgredial", tmp_path))
    assert tables.nodes["Item"]["name"].tolist() == ["小城(1999)", "大河(2001)", "远山(1987)", "北风(2010)"]
    assert tables.nodes["Dialogue"]["split"].tolist() == ["train", "valid", "test"]


@pytest.mark.parametrize(
    "rating_files",
    [
        {"DBbook_train_binary.tsv": "".join(["DBbook_userID\tDBbook_itemID\trate\n", *LIKES, *DISLIKES])},
        {"train.tsv": "".join(LIKES[:20] + DISLIKES), "test.tsv": "".join(LIKES[20:])},
    ],
    ids=["challenge", "zenodo"],
)
def test_dbbook_loads_from_published_files(tmp_path, rating_files):
    write_files(tmp_path / "dbbook", {"DBbook_Items_DBpedia_mapping.tsv": BOOK_MAPPING} | rating_files)
    tables = build_tables(load_manifest("dbbook", tmp_path))
    assert tables.nodes["Item"]["name"].tolist()[:5] == [f'"Book {book}' for book in range(1, 6)]
    assert (tables.edges[Edge("User", "INTERACTED", "Item")]["weight"] > 0).sum() == len(LIKES)


def test_dbbook_takes_item_text_from_dbpedia_dumps(tmp_path):
    ratings = "".join(["DBbook_userID\tDBbook_itemID\trate\n", *LIKES])
    write_files(
        tmp_path / "dbbook", {"DBbook_Items_DBpedia_mapping.tsv": BOOK_MAPPING, "DBbook_train_binary.tsv": ratings}
    )
    dumps = {
        "short-abstracts_lang=en.ttl.bz2": 'Book_1 comment "A voyage."@en',
        "categories_lang=en_articles.ttl.bz2": "Book_1 category Category:Sea_stories",
    }
    write_files(tmp_path / "dbpedia", {name: bz2.compress(to_ntriples(text).encode()) for name, text in dumps.items()})
    tables = build_tables(load_manifest("dbbook", tmp_path))
    assert tables.nodes["Item"]["description"].tolist()[:2] == ["A voyage.\nSea stories", ""]


def test_missing_file_is_reported_by_its_published_name(tmp_path):
    with pytest.raises(InputError, match=r"DBbook_Items_DBpedia_mapping\.tsv: no such file"):
        build_tables(load_manifest("dbbook", tmp_path))
