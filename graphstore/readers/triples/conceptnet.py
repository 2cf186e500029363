"""Read relations between words from a ConceptNet assertions file.

A line has five tab-separated columns: assertion URI, relation, start concept, end concept, and JSON with the `weight`.
"""

import math
from collections.abc import Collection, Iterator

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pydantic_core import from_json

from graphstore.manifest import Manifest
from graphstore.readers.diagnostics import capture_file_errors, get_diagnostics
from graphstore.readers.triples.blocks import BlockReader, to_numpy_mask
from graphstore.readers.triples.neighbourhood import extract_neighbourhood
from graphstore.readers.triples.spill import SpillTable
from graphstore.readers.triples.terms import to_string_array

MAX_NEW_WORDS_PER_HOP = 50_000  # without a limit, two hops reach nearly every word of a language
_INVALID_LINE_MESSAGE = "not a ConceptNet assertion, which has five tab-separated columns with JSON in the last"

Assertion = tuple[str, str, str, float]  # head, predicate, tail, weight


class ConceptNet:
    """The ConceptNet relations in the manifest's language, with the senses of each word merged."""

    def __init__(self, manifest: Manifest) -> None:
        self._manifest = manifest
        self._relations = SpillTable(head=pa.string(), predicate=pa.string(), tail=pa.string(), weight=pa.float64())
        self.words: set[str] = set()  # the single-word concepts
        for source in manifest.iter_sources("conceptnet"):
            with capture_file_errors(source.path):
                block_reader = BlockReader(source)
                for rows in filter(None, _read_assertions(block_reader, f"/c/{manifest.language}/")):
                    self._relations.append(pa.table(list(zip(*rows, strict=True)), self._relations.schema))
                    self.words.update(word for row in rows for word in (row[0], row[2]) if " " not in word)
                block_reader.report_skipped_lines()
        get_diagnostics().record_counts["conceptnet"] = self._relations.row_count

    def extract_neighbourhood(self, seed_words: Collection[str]) -> tuple[list[str], pd.DataFrame]:
        """Return the concepts reachable from `seed_words`, and their relations (head, predicate, tail, weight)."""
        neighbourhood = extract_neighbourhood(
            self._relations, to_string_array(list(seed_words)), self._manifest.graph, MAX_NEW_WORDS_PER_HOP
        ).to_pandas()
        # The rows are sorted, so the last duplicate has the largest weight.
        relations: pd.DataFrame = neighbourhood.drop_duplicates(["head", "predicate", "tail"], keep="last")
        if self._manifest.conceptnet:
            get_diagnostics().counts |= {
                "word relations read": self._relations.row_count,
                "word relations kept": len(relations),
            }
        return sorted({*seed_words, *relations["head"].unique(), *relations["tail"].unique()}), relations


def _read_assertions(block_reader: BlockReader, language_prefix: str) -> Iterator[list[Assertion]]:
    """Yield the assertions of each block whose two concepts both start with `language_prefix`.

    About 90% of the lines are in other languages. Only their column count is validated.
    """
    for block in block_reader:
        has_five_columns = to_numpy_mask(pc.equal(pc.list_value_length(pc.split_pattern(block.lines, "\t")), 5))
        assertions = []
        for line_number, line in block.filter_lines(
            ~has_five_columns | block.match_lines(rf"^[^\t]*\t[^\t]*\t{language_prefix}[^\t]*\t{language_prefix}")
        ):
            try:
                assertions += [_parse_assertion(line)] if line.strip() else []
            except ValueError, AttributeError, TypeError, OverflowError:
                block_reader.skip_line(line_number, _INVALID_LINE_MESSAGE)
        yield assertions


def _parse_assertion(line: str) -> Assertion:
    _, relation, start_uri, end_uri, metadata = line.split("\t")
    head, tail = start_uri.split("/")[3].replace("_", " "), end_uri.split("/")[3].replace("_", " ")
    weight = float(from_json(metadata).get("weight", 1))
    if not (head and tail and math.isfinite(weight)):
        raise ValueError(line)
    return head, relation.removeprefix("/r/"), tail, weight
