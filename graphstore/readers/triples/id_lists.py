"""Read KGAT's entity_list.txt and relation_list.txt, which name the numbers in kg_final.txt."""

from collections.abc import Callable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from graphstore.readers.triples import predicates
from graphstore.readers.triples.blocks import BlockReader
from graphstore.readers.triples.terms import build_triple_table, canonicalize_iri, get_local_name, map_unique_values

_IGNORED_LINE_PATTERN = r"^\s*(\w+_id\s+remap_id\s*)?$"  # the header, or a blank line
_LINE_PATTERN = r"^\s*(?P<name>.*\S)\s+(?P<number>\d+)\s*$"  # the name may contain spaces


def read_entity_names(block_reader: BlockReader) -> Iterator[pa.Table]:
    """Yield tables with one label triple for each `org_id remap_id` line."""
    return _read_labels(block_reader, "", lambda name: get_local_name(canonicalize_iri(name)).replace("_", " "))


def read_relation_names(block_reader: BlockReader) -> Iterator[pa.Table]:
    """Yield tables with one triple that labels a predicate for each `org_id remap_id` line."""
    return _read_labels(block_reader, predicates.PREDICATE_NODE_PREFIX, get_local_name)


def _read_labels(block_reader: BlockReader, node_prefix: str, format_label: Callable[[str], str]) -> Iterator[pa.Table]:
    for block in block_reader:
        block = block.filter_lines(~block.match_lines(_IGNORED_LINE_PATTERN))
        is_valid = block.match_lines(_LINE_PATTERN)
        for line_number in block.line_numbers[~is_valid]:
            block_reader.skip_line(int(line_number), "expected a name and a number, separated by a space")
        fields = pc.extract_regex(block.filter_lines(is_valid).lines, _LINE_PATTERN)
        yield build_triple_table(
            pc.utf8_replace_slice(fields.field("number"), 0, 0, node_prefix),
            pa.repeat(predicates.RDFS_LABEL, len(fields)),
            map_unique_values(format_label, fields.field("name")),
            pa.repeat("", len(fields)),
        )
