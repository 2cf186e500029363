"""Generate a dataset in which each user chooses items by one known cause: `python -m benchmarks.planted DIRECTORY`."""

import argparse
from pathlib import Path

import numpy as np

CAUSES = ("genre", "author", "has_popularity")


def generate_planted_dataset(directory, users, items, length, noise_facts=1, seed=0):
    """Write the dataset to `directory`, and return each user's cause by user id.

    `users` and `items` are counts. Each user has `length` interactions, drawn with a tenth of the probability spread
    uniformly. Each item has a genre, an author and `noise_facts` random tags.
    """
    rng = np.random.default_rng(seed)
    genres, authors = rng.permutation(items) // (4 * length), rng.permutation(items) // length
    popularity = rng.permutation(np.arange(1, items + 1)) ** -1.0
    causes_by_user, interaction_lines = {}, []
    for user in range(users):
        causes_by_user[f"u{user}"] = cause = CAUSES[user % len(CAUSES)]
        if cause == "has_popularity":
            weights = popularity
        else:
            item_groups, preferred_group_count = (genres, 1) if cause == "genre" else (authors, 3)
            weights = np.isin(item_groups, rng.choice(item_groups, preferred_group_count)).astype(float)
        user_items = rng.choice(items, length, replace=False, p=0.9 * weights / weights.sum() + 0.1 / items)
        interaction_lines += [f"u{user},i{item}\n" for item in user_items]
    fact_lines = [
        f"i{item}\tgenre\tgenre {genres[item]}\ni{item}\tauthor\tauthor {authors[item]}\n" for item in range(items)
    ]
    tags = rng.integers(items * noise_facts // 20 + 1, size=(items, noise_facts))
    fact_lines += [f"i{item}\ttag{tag % 8}\ttag {tag}\n" for item in range(items) for tag in tags[item]]

    directory.mkdir(parents=True, exist_ok=True)
    (directory / "items.csv").write_text("item_id,title\n" + "".join(f"i{item},Book {item}\n" for item in range(items)))
    (directory / "interactions.csv").write_text("user_id,item_id\n" + "".join(interaction_lines))
    (directory / "facts.tsv").write_text("".join(fact_lines))
    sources = 'items = "items.csv"\ninteractions = "interactions.csv"\nknowledge = "facts.tsv"\n'
    (directory / "dataset.toml").write_text(f'name = "planted"\n{sources}')
    return causes_by_user


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, epilog="The defaults give ten times LastFM's size.")
    parser.add_argument("directory", type=Path)
    for name, default in {"users": 18_480, "items": 28_080, "length": 39, "noise-facts": 14}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    generate_planted_dataset(**vars(parser.parse_args()))
