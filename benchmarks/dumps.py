"""Generate a dataset whose knowledge source is a triple dump shaped like DBpedia's.

    python -m benchmarks.dumps DIRECTORY --triples 20000000 [--compression bz2] [--titles]

One subject in twenty is a film, with a crew, a studio, a country, a language and a genre. The others are people,
places, organisations and works. The objects of facts follow a power law, so the largest country occurs in about 4% of
all triples, and is one hop from most films. A third of the triples are types, labels, dates and redirects, and one line
in 100,000 is truncated.
"""

import argparse
import bz2
import gzip
from functools import partial
from pathlib import Path

import numpy as np

RESOURCE_PREFIX, ONTOLOGY_PREFIX = "http://dbpedia.org/resource/", "http://dbpedia.org/ontology/"
RDF_TYPE = "http://www.w3.org/1999/02/22-rdf-syntax-ns#type"
RDFS_LABEL = "http://www.w3.org/2000/01/rdf-schema#label"
XSD_DATE = "http://www.w3.org/2001/XMLSchema#date"
SUBJECT_FRACTIONS = {"Film": 0.05, "Person": 0.4, "Place": 0.25, "Company": 0.1, "Album": 0.2}
FIXED_ENTITY_COUNTS = {"Country": 200, "Language": 100, "Genre": 1000}  # types that occur only as objects
# For each subject type: "predicate, object type, facts per subject".
_FACT_PATTERN_TEXTS = {
    "Film": "starring Person 5, director Person 1, writer Person 1, musicComposer Person 1, distributor Company 1, "
    "country Country 1, language Language 1, genre Genre 1",
    "Person": "birthPlace Place 1, deathPlace Place 1, nationality Country 1, employer Company 1, spouse Person 1",
    "Place": "country Country 1, isPartOf Place 2, language Language 1",
    "Company": "location Place 1, foundedBy Person 1, parentCompany Company 1, country Country 1",
    "Album": "artist Person 1, producer Person 1, recordLabel Company 1, genre Genre 2",
}
FACT_PATTERNS = {
    subject_type: [pattern.split() for pattern in text.split(", ")]
    for subject_type, text in _FACT_PATTERN_TEXTS.items()
}
SYLLABLES = [consonant + vowel for consonant in "bdfghklmnprstvz" for vowel in "aeiou"]
OPENERS_BY_COMPRESSION = {"": open, "gz": partial(gzip.open, compresslevel=1), "bz2": bz2.open}
_BATCH_SIZE = 20_000


def make_entity_name(entity_type, index):
    """Return a name of two synthetic words. One name in fifty has an accent, and one film in four has a qualifier."""
    code = (index * 8 + [*SUBJECT_FRACTIONS, *FIXED_ENTITY_COUNTS].index(entity_type)) * 7919 % len(SYLLABLES) ** 5
    syllables = [SYLLABLES[code // len(SYLLABLES) ** position % len(SYLLABLES)] for position in range(5)]
    name = f"{''.join(syllables[:2])}_{''.join(syllables[2:])}".title() + ("é" if index % 50 == 7 else "")
    return name + (f"_({compute_release_year(index)}_film)" if entity_type == "Film" and index % 4 == 0 else "")


def compute_release_year(index):
    """Return the release year of the entity with this `index`."""
    return 1930 + index % 90


def sample_power_law(rank_count, offset, sample_count, rng):
    """Draw `sample_count` ranks below `rank_count`, with probabilities proportional to 1 / (rank + 1 + offset)."""
    ranks = (offset + 1) * ((rank_count / (offset + 1) + 1) ** rng.random(sample_count) - 1)
    return np.minimum(ranks, rank_count - 1).astype(int)


def generate_triple_lines(triple_count, rng):
    """Yield slightly more than `triple_count` lines of N-Triples, grouped by subject."""
    # Besides its facts, a subject has 3.3 triples: a type, a label, a date and, in 30% of cases, a redirect.
    triples_per_subject = sum(
        SUBJECT_FRACTIONS[subject_type] * (3.3 + sum(int(fact_count) for *_, fact_count in patterns))
        for subject_type, patterns in FACT_PATTERNS.items()
    )
    entity_counts = {
        subject_type: int(1.01 * fraction * triple_count / triples_per_subject) + 1
        for subject_type, fraction in SUBJECT_FRACTIONS.items()
    } | FIXED_ENTITY_COUNTS
    iris_by_type = {
        entity_type: np.array(
            [f"<{RESOURCE_PREFIX}{make_entity_name(entity_type, index)}>" for index in range(entity_count)], object
        )
        for entity_type, entity_count in entity_counts.items()
    }
    for subject_type, patterns in FACT_PATTERNS.items():
        for start in range(0, entity_counts[subject_type], _BATCH_SIZE):
            heads = iris_by_type[subject_type][start : start + _BATCH_SIZE]
            fact_columns = []
            for predicate, object_type, fact_count in patterns:
                for _ in range(int(fact_count)):
                    offset = 0 if object_type in FIXED_ENTITY_COUNTS else 100 if object_type == "Person" else 3
                    ranks = sample_power_law(entity_counts[object_type], offset, len(heads), rng)
                    tails = iris_by_type[object_type][ranks]
                    fact_columns.append(heads + f" <{ONTOLOGY_PREFIX}{predicate}> " + tails + " .\n")
            for index, (head, *fact_lines) in enumerate(zip(heads, *fact_columns, strict=True), start):
                label = head[len(RESOURCE_PREFIX) + 1 : -1].replace("_", " ")
                yield from fact_lines
                yield f"{head} <{RDF_TYPE}> <{ONTOLOGY_PREFIX}{subject_type}> .\n"
                yield f'{head} <{RDFS_LABEL}> "{label}"@en .\n'
                yield f'{head} <{ONTOLOGY_PREFIX}releaseDate> "{compute_release_year(index)}-01-01"^^<{XSD_DATE}> .\n'
                if index % 10 < 3:
                    yield f"{head[:-1]}_Two> <{ONTOLOGY_PREFIX}wikiPageRedirects> {head} .\n"


def make_concept_term(index):
    """Return a synthetic ConceptNet term: one word for an odd `index`, a two-word phrase for an even one."""
    return make_entity_name("Genre", index).lower().replace("_", "" if index % 2 else "_")


def write_conceptnet(path, assertion_count, rng):
    """Write a gzipped ConceptNet file of `assertion_count` lines, rounded down to a multiple of 200,000.

    As in ConceptNet 5.7, one assertion in ten is in English, and there is one English term per three of those.
    """
    metadata = '{"dataset": "/d/wiktionary/en", "sources": [{"process": "/s/x"}], "weight": 1.0}'
    terms = [make_concept_term(index) for index in range(assertion_count // 30)]

    def generate_gzip_block(language, line_count):
        heads, tails = rng.integers(len(terms), size=line_count), sample_power_law(len(terms), 100, line_count, rng)
        uri_pairs = (
            (f"/c/{language}/{terms[head]}/n", f"/c/{language}/{terms[tail]}")
            for head, tail in zip(heads, tails, strict=True)
        )
        text = "".join(
            f"/a/[/r/RelatedTo/,{head}/,{tail}/]\t/r/RelatedTo\t{head}\t{tail}\t{metadata}\n"
            for head, tail in uri_pairs
        )
        return gzip.compress(text.encode(), 1)

    french_block = generate_gzip_block("fr", 9 * _BATCH_SIZE)
    with path.open("wb") as file:
        for _ in range(assertion_count // (10 * _BATCH_SIZE)):
            file.write(generate_gzip_block("en", _BATCH_SIZE) + french_block)


def write_dataset(
    directory, triple_count, compression="bz2", item_count=7000, omit_uris=False, truncate_lines=True, assertion_count=0
):
    """Write the dataset to `directory` and return the path of its dump.

    With `omit_uris`, the items have no `uri`, so ingest has to link their titles. `truncate_lines` makes one line in
    100,000 invalid. If `assertion_count` is positive, the dataset also has item descriptions and a ConceptNet file.
    """
    rng = np.random.default_rng(0)
    directory.mkdir(parents=True, exist_ok=True)
    dump_path = directory / f"dump.ttl.{compression}".rstrip(".")
    with OPENERS_BY_COMPRESSION[compression](dump_path, "wt", encoding="utf-8") as file:
        for line_number, line in zip(
            range(1, triple_count + 1), generate_triple_lines(triple_count, rng), strict=False
        ):
            file.write(line[:50] + "\n" if truncate_lines and line_number % 100_000 == 0 else line)
    item_count = min(item_count, triple_count // 200)
    with (directory / "items.csv").open("w", encoding="utf-8") as file:
        file.write("item_id,title,uri,description\n")
        for index in range(item_count):
            title = make_entity_name("Film", index).partition("_(")[0].replace("_", " ")
            uri = "" if omit_uris else RESOURCE_PREFIX + make_entity_name("Film", index)
            word_ranks = sample_power_law(20_000, 10, 20 if assertion_count else 0, rng)
            description = " ".join(make_concept_term(2 * rank + 1) for rank in word_ranks)
            file.write(f"{index},{title} ({compute_release_year(index)}),{uri},{description}\n")
    interactions = "".join(f"u{index // 10},{item}\n" for index, item in enumerate(rng.integers(item_count, size=1000)))
    (directory / "interactions.csv").write_text(f"user_id,item_id\n{interactions}", encoding="utf-8")
    manifest = (
        f'name = "dump"\nitems = "items.csv"\ninteractions = "interactions.csv"\nknowledge = "{dump_path.name}"\n'
    )
    if assertion_count:
        write_conceptnet(directory / "assertions.csv.gz", assertion_count, rng)
        manifest += 'conceptnet = "assertions.csv.gz"\n'
    (directory / "dataset.toml").write_text(manifest, encoding="utf-8")
    return dump_path


def add_dump_arguments(parser):
    """Add the command-line options of `write_dataset` to `parser`, stored under its parameter names."""
    parser.add_argument("--triples", dest="triple_count", type=int, default=2_000_000)
    parser.add_argument("--compression", choices=OPENERS_BY_COMPRESSION, default="bz2")
    parser.add_argument("--items", dest="item_count", type=int, default=7000)
    parser.add_argument("--titles", dest="omit_uris", action="store_true", help="omit each item's `uri`")
    parser.add_argument(
        "--assertions",
        dest="assertion_count",
        type=int,
        default=0,
        help="the line count of a generated ConceptNet file",
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directory", type=Path)
    add_dump_arguments(parser)
    print(write_dataset(**vars(parser.parse_args())))
