"""Rating thresholds, k-core filtering, and the source options that LastFM's files need."""

import pytest

from graphstore.errors import InputError
from graphstore.ingest.provenance import compute_source_hashes
from graphstore.manifest import load_manifest
from graphstore.schema import Edge
from graphstore.tables import build_tables

INTERACTED = Edge("User", "INTERACTED", "Item")


@pytest.fixture
def load_shop(tmp_path):
    """Write a dataset and return a function that loads its manifest with `split.*` overrides."""
    (tmp_path / "items.tsv").write_text('item_id\ttitle\turi\n1\t"Weird" Al\t\n2\t\thttp://x.example/Big_Two\n3\tC\t\n')
    rows = "a,1,5 a,2,5 b,1,5 b,2,4 c,2,5 c,3,5 d,3,5 d,1,3".replace(" ", "\n")
    (tmp_path / "interactions.csv").write_text(f"user_id,item_id,rating\n{rows}\n")
    (tmp_path / "facts.tsv").write_text("song:1\tcovers\tsong:2\n")
    (tmp_path / "dataset.toml").write_text(
        'name = "shop"\nitems = { path = "items.tsv", quotes = false }\ninteractions = "interactions.csv"\n'
        'knowledge = { path = "facts.tsv", item_prefix = "song:" }\n'
    )
    return lambda **split: load_manifest(tmp_path, None, {f"split.{key}": value for key, value in split.items()})


def test_k_core_is_applied_iteratively_after_rating_threshold(load_shop):
    assert len(build_tables(load_shop(core=2)).edges[INTERACTED]) == 8
    tables = build_tables(load_shop(core=2, min_rating=4))
    assert tables.nodes["User"]["id"].tolist() == ["a", "b"]
    assert tables.nodes["Item"]["name"].tolist() == ['"Weird" Al', "Big Two"]
    (fact,) = tables.edges[Edge("Entity", "RELATED", "Entity")].itertuples()
    assert (fact.source, fact.target) == ("shop:Entity:item:1", "shop:Entity:http://x.example/Big_Two")


def test_source_hashes_depend_on_filters_but_not_on_fold(load_shop):
    assert (
        compute_source_hashes(load_shop(fold=1))
        == compute_source_hashes(load_shop(fold=0))
        != compute_source_hashes(load_shop(fold=0, core=2))
    )


def test_filter_that_removes_all_rows_is_reported(load_shop):
    with pytest.raises(InputError, match=r"split\.core=3"):
        build_tables(load_shop(core=3))


@pytest.mark.parametrize(
    ("name", "expected_counts"), [("lastfm", (1848, 2808, 70888)), ("dbbook", (5639, 2731, 63633))]
)
def test_benchmark_datasets_have_expected_counts_after_filtering(real_data, name, expected_counts):
    tables = build_tables(load_manifest(name, real_data))
    positive_count = (tables.edges[INTERACTED]["weight"] > 0).sum()
    assert (len(tables.nodes["User"]), len(tables.nodes["Item"]), positive_count) == expected_counts
