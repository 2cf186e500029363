"""The counts and notes of `tailgraph check`."""

from graphstore.ingest.check import check_sources

ITEMS = "item_id,title\n1,Alien\n2,Heat\n3,Jaws\n"


def test_dislikes_are_counted_apart_from_interactions(write_dataset):
    ratings = "user_id,item_id,rating\nann,1,5\nann,2,1\nbob,1,4\nbob,2,5\nbob,3,1\n"
    counts = check_sources(write_dataset({"items": ITEMS, "interactions": ratings}))["counts"]
    assert (counts["interactions"], counts["dislikes"]) == (3, 2)
