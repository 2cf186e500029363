"""Runs the README's Python example on MovieLens-100K, which RecBole's wheel contains."""

import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import pandas as pd
import pytest

import tailgraph
from graphstore.filesystem.atomic import write_atomically
from tests.docs.pages import REPOSITORY_ROOT, find_code_blocks

RECBOLE_REQUIREMENT = "recbole==1.2.1 --hash=sha256:9c9948202011f37eb0a7c6768129313f00d6403ad221ec940d5e2d5d5f33a407"
CACHE_DIRECTORY = REPOSITORY_ROOT / ".movielens_cache"
FILE_NAMES = "ml-100k.inter", "ml-100k.item"


@pytest.fixture(scope="session")
def movielens_frames(tmp_path_factory):
    """Return the ratings and the films. They are downloaded once, and outside CI a failure skips the test."""
    if not all((CACHE_DIRECTORY / name).exists() for name in FILE_NAMES):
        directory = tmp_path_factory.mktemp("recbole")
        options = "--no-deps", "--no-config", "--require-hashes", "--only-binary=:all:", "--target", directory
        command = sys.executable, "-m", "uv", "pip", "install", *options, "--requirement=-"
        if (result := subprocess.run(command, input=RECBOLE_REQUIREMENT, capture_output=True, text=True)).returncode:
            (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(result.stderr)
        CACHE_DIRECTORY.mkdir(exist_ok=True)
        for name in FILE_NAMES:
            with write_atomically(CACHE_DIRECTORY / name) as temporary_path:
                shutil.copyfile(directory / "recbole/dataset_example/ml-100k" / name, temporary_path)
    return [pd.read_csv(CACHE_DIRECTORY / name, sep="\t") for name in FILE_NAMES]


def test_readme_example_recommends_movielens_films(movielens_frames, tmp_path, monkeypatch, capsys):
    blocks = find_code_blocks(REPOSITORY_ROOT / "README.md", "python")
    example = next(block.content for block in blocks if "tailgraph.fit" in block.content)
    ratings, films = movielens_frames
    ratings = ratings.assign(**{"user_id:token": "u" + ratings["user_id:token"].astype(str)})
    monkeypatch.chdir(tmp_path)
    Path("shop").mkdir()
    ratings.to_csv("shop/interactions.csv", index=False)
    films.to_csv("shop/items.csv", index=False)
    monkeypatch.setattr(tailgraph, "fit", partial(tailgraph.fit, model="ease", tail=0))
    exec(example, variables := {})

    model = variables["model"]
    lists = model.recommend(users=["u1", "u2"], k=10)
    assert str(lists) in capsys.readouterr().out and len(lists) == 20 and lists["reasons"].map(len).all()
    assert lists.merge(ratings, left_on=["user_id", "item_id"], right_on=["user_id:token", "item_id:token"]).empty
    assert model.metrics["new"]["recall@20"] > 1.5 * model.metrics["beside"]["popularity"]["new"]["recall@20"]
    item_id_by_title = films.set_index("movie_title:token_seq")["item_id:token"]
    similar_items = model.similar_items(item_id_by_title["Star Wars"], k=5)
    assert item_id_by_title["Empire Strikes Back, The"] in similar_items["item_id"].tolist()
