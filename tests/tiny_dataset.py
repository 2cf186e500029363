"""A dataset of items and interactions that is built in a fraction of a second."""

from graphstore.manifest import load_manifest


def write_tiny_dataset(directory):
    """Write a dataset with 3 users and 12 items that is named after `directory`, and return its manifest."""
    directory.mkdir()
    (directory / "items.csv").write_text("item_id,title\n" + "".join(f"{item},Film {item}\n" for item in range(12)))
    rows = "".join(f"user{user},{item}\n" for user in range(3) for item in range(user, user + 10))
    (directory / "interactions.csv").write_text(f"user_id,item_id\n{rows}")
    (directory / "dataset.toml").write_text(
        f'name = "{directory.name}"\nitems = "items.csv"\ninteractions = "interactions.csv"\n[graph]\nhyperedges = []\n'
    )
    return load_manifest(directory)
