"""Generate a dataset shaped like ReDial, at any multiple of its size: `python -m benchmarks.large DIRECTORY`.

Words consist of random syllables and follow Zipf's law. Most items of a dialogue share a director or a genre.
"""

import argparse
import csv
import json
from itertools import product
from pathlib import Path

import numpy as np

# The sizes of ReDial with its graphs and reviews. Each is multiplied by `scale`.
REDIAL_COUNTS = {
    "items": 6_924,
    "people": 24_000,
    "facts": 81_000,
    "words": 28_000,
    "assertions": 47_000,
    "users": 606,
    "dialogues": 6_631,
    "reviews": 12_965,
}
MESSAGES_PER_DIALOGUE = 18
WORDS_PER_MESSAGE, WORDS_PER_REVIEW, WORDS_PER_DESCRIPTION = 6, 330, 26
ITEM_MENTION_PROBABILITY = 0.36  # per message; a director is mentioned a third as often
GENRES = ("action", "comedy", "drama", "horror", "thriller", "romance", "fantasy", "western", "crime", "musical")
PREDICATES = ("starring", "starring", "starring", "writer", "producer", "musicComposer", "editing", "distributor")
RELATIONS = ("RelatedTo", "RelatedTo", "Synonym", "IsA", "Antonym", "FormOf", "SimilarTo")
COMMON_WORDS = "the i a you it and to of that is like have seen was good in one with not really".split()  # noqa: SIM905
SYLLABLES = [consonant + vowel for consonant, vowel in product("bdfgklmnprstvz", "aeiou")]
BASE_IRI = "http://example.org/"


class DatasetGenerator:
    """A generator of the rows and lines of each source file. All draw from one random stream, so call order matters."""

    def __init__(self, scale, seed):
        self.rng = np.random.default_rng(seed)
        self.counts = {name: round(count * scale) for name, count in REDIAL_COUNTS.items()}
        self.words = np.array(COMMON_WORDS + self._generate_words(self.counts["words"]), dtype=object)
        self.people = [name.title() for name in self._generate_words(self.counts["people"], "{}{}{}_{}{}")]
        title_word_indices = self.rng.integers(len(COMMON_WORDS), len(self.words), (self.counts["items"], 2))
        years = self.rng.integers(1950, 2020, self.counts["items"])
        self.titles = [
            f"{' '.join(self.words[word_indices]).title()} ({year})"
            for word_indices, year in zip(title_word_indices, years, strict=True)
        ]

    def _generate_words(self, count, template=None):
        """Return distinct words that fill `template` with syllables: by default three, or four if `count` needs it."""
        template = template or "{}" * (3 if count < len(SYLLABLES) ** 3 else 4)
        shape = [len(SYLLABLES)] * template.count("{}")
        syllable_indices = np.unravel_index(self.rng.choice(np.prod(shape), count, replace=False), shape)
        return [template.format(*row) for row in np.array(SYLLABLES)[np.transpose(syllable_indices)].tolist()]

    def _sample_zipf(self, rank_count, shape, offset=1):
        """Draw ranks below `rank_count`, with probabilities proportional to 1 / (rank + offset)."""
        return (offset * (1 + rank_count / offset) ** self.rng.random(shape) - offset).astype(int)

    def _generate_texts(self, text_count, word_count):
        """Return an iterator of texts in which, as in English, over half of the words are common words."""
        ranks = self._sample_zipf(len(self.words), (text_count, word_count))
        ranks = np.where(self.rng.random(ranks.shape) < 0.4, ranks % len(COMMON_WORDS), ranks)
        return (" ".join(self.words[row]) for row in ranks)

    def _get_director(self, item):
        """Return the director of `item`, who is shared by the items that are equal modulo a fifth of the catalogue."""
        return self.people[-1 - item % (self.counts["items"] // 5)]

    def generate_items(self):
        """Yield the header and the rows of the item CSV."""
        yield "item_id", "title", "uri", "genres", "description"
        for item, description in enumerate(self._generate_texts(self.counts["items"], WORDS_PER_DESCRIPTION)):
            genres = {GENRES[item % len(GENRES)], GENRES[item // 7 % len(GENRES)]}
            yield item, self.titles[item], f"{BASE_IRI}Film_{item}", "|".join(sorted(genres)), description

    def generate_facts(self):
        """Yield N-Triples lines: each item's director, then random links from items to people."""
        item_count, random_fact_count = self.counts["items"], self.counts["facts"] - self.counts["items"]
        for item in range(item_count):
            yield f"<{BASE_IRI}Film_{item}> <{BASE_IRI}director> <{BASE_IRI}{self._get_director(item)}> ."
        people = self._sample_zipf(len(self.people), random_fact_count, offset=len(self.people) / 300)
        items = self.rng.integers(item_count, size=random_fact_count)
        for index, (item, person) in enumerate(zip(items, people, strict=True)):
            predicate = PREDICATES[index % len(PREDICATES)]
            yield f"<{BASE_IRI}Film_{item}> <{BASE_IRI}{predicate}> <{BASE_IRI}{self.people[person]}> ."

    def generate_assertions(self):
        """Yield lines in ConceptNet's assertion format."""
        words, assertion_count = self.words[len(COMMON_WORDS) :], self.counts["assertions"]
        heads = self.rng.choice(words, assertion_count)
        tails = words[self._sample_zipf(len(words), assertion_count, len(words) / 100)]
        for index, (head, tail) in enumerate(zip(heads, tails, strict=True)):
            edge = f"/r/{RELATIONS[index % len(RELATIONS)]}", f"/c/en/{head}", f"/c/en/{tail}"
            yield "\t".join(["/a/[" + "/,".join(edge) + "/]", *edge, '{"weight": 1.0}'])

    def generate_reviews(self):
        """Yield reviews as JSON lines, for the first two thirds of the items."""
        items = self.rng.integers(self.counts["items"] * 2 // 3, size=self.counts["reviews"])
        for item, text in zip(items, self._generate_texts(len(items), WORDS_PER_REVIEW), strict=True):
            yield json.dumps({"item_id": str(item), "text": text})

    def generate_dialogues(self):
        """Yield dialogues as JSON lines, with each mentioned item tagged."""
        item_count, user_count, dialogue_count = self.counts["items"], self.counts["users"], self.counts["dialogues"]
        texts = self._generate_texts(dialogue_count * MESSAGES_PER_DIALOGUE, WORDS_PER_MESSAGE)
        for index, user in enumerate(self._sample_zipf(user_count, dialogue_count, user_count / 30)):
            popular_items = self._sample_zipf(item_count, MESSAGES_PER_DIALOGUE, item_count / 300)
            director_offsets = item_count // 5 * self.rng.integers(5, size=MESSAGES_PER_DIALOGUE)
            same_director_items = (popular_items[0] + director_offsets) % item_count
            genre_index = popular_items[0] % len(GENRES)
            same_genre_items = (popular_items - popular_items % len(GENRES) + genre_index) % item_count
            candidates = [popular_items, same_director_items, same_genre_items]
            items = np.choose(self.rng.integers(3, size=MESSAGES_PER_DIALOGUE), candidates)
            messages = []
            for turn, (item, draw) in enumerate(zip(items, self.rng.random(MESSAGES_PER_DIALOGUE), strict=True)):
                message = {"role": ("user", "assistant")[turn % 2], "text": next(texts), "items": []}
                if draw < ITEM_MENTION_PROBABILITY:
                    message |= {"text": f"{message['text']} {self.titles[item]}", "items": [str(item)]}
                elif draw > 1 - ITEM_MENTION_PROBABILITY / 3:
                    message["text"] += " " + self._get_director(item).replace("_", " ")
                messages.append(message)
            yield json.dumps({"id": f"d{index}", "user_id": f"u{user}", "messages": messages})


def generate_large_dataset(directory, scale=10, seed=0):
    """Write the source files and manifest of a dataset of `scale` times ReDial's size to `directory`."""
    generator = DatasetGenerator(scale, seed)
    directory.mkdir(parents=True, exist_ok=True)
    with (directory / "items.csv").open("w", newline="") as file:
        csv.writer(file).writerows(generator.generate_items())
    manifest_lines = [f'name = "generated-{scale:g}"'.replace(".", "-"), 'items = "items.csv"']
    for role, file_name, generate_lines in [
        ("knowledge", "facts.nt", generator.generate_facts),
        ("conceptnet", "assertions.csv", generator.generate_assertions),
        ("reviews", "reviews.jsonl", generator.generate_reviews),
        ("dialogues", "dialogues.jsonl", generator.generate_dialogues),
    ]:
        with (directory / file_name).open("w") as file:
            file.writelines(f"{line}\n" for line in generate_lines())
        manifest_lines.append(f'{role} = "{file_name}"')
    (directory / "dataset.toml").write_text("\n".join([*manifest_lines, ""]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--scale", type=float, default=10)
    generate_large_dataset(**vars(parser.parse_args()))
