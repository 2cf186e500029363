"""Read N-Triples and Turtle.

Nearly every line of a dump is one triple without escapes or prefixes. One regular expression detects these simple
lines, and they are split with vectorized operations. All other lines go to a full parser in batches of statements.
A batch that fails is bisected until the invalid lines are isolated, because the parser loses the valid lines that
follow an error.
"""

import re
from collections.abc import Iterator
from itertools import count

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyoxigraph import BlankNode, Literal, NamedNode, RdfFormat, parse

from graphstore.readers.triples.blocks import BlockReader, LineBlock
from graphstore.readers.triples.terms import build_triple_table, slice_strings, to_string_array
from graphstore.schema import BASE_IRI

_MAX_STATEMENT_LENGTH = 2**26  # characters

_IRI = r'<[A-Za-z][A-Za-z0-9+.-]*:[^\x00-\x20<>"{}|^`\\]*>'
_SIMPLE_TRIPLE_PATTERN = rf'^{_IRI} {_IRI} (?:{_IRI}|"[^"\\]*"(?:@[A-Za-z]{{2,3}}(?:-[A-Za-z]{{2}})?|\^\^{_IRI})?) \.$'
# A dot at the end of a line terminates a statement, unless it is inside a string, an IRI or a comment.
_TOKEN_PATTERN = re.compile(
    "|".join(
        [
            r"<[^<>\s]*>|#[^\n]*|\\[^\n]",  # IRI, comment or escape
            *(rf"{q * 3}[^{q}\\]*(?:(?:\\.|{q}(?!{q * 2}))[^{q}\\]*)*(?:{q * 3}|\Z)" for q in "\"'"),  # long string
            *(rf"{q}[^{q}\\\n]*(?:\\[^\n][^{q}\\\n]*)*{q}" for q in "\"'"),  # single-line string
            r"\.[ \t]*(?:#[^\n]*)?(?P<end>\n)",  # statement terminator
        ]
    ),
    re.DOTALL,
)
_RANDOM_LABEL_PATTERN = re.compile("[0-9a-f]{20,32}")

Statement = list[tuple[int, str]]  # (line number, line) pairs
TripleRow = tuple[str, str, str, str | None]  # the columns of `TRIPLE_SCHEMA`


def read_ntriples(block_reader: BlockReader) -> Iterator[pa.Table]:
    """Yield tables of the triples in an N-Triples file, skipping invalid lines."""
    parser = _StatementParser(block_reader, RdfFormat.N_TRIPLES)
    for block in block_reader:
        is_simple = block.match_lines(_SIMPLE_TRIPLE_PATTERN)
        yield _split_simple_triples(block.filter_lines(is_simple))
        yield parser.parse_statements([[line] for line in block.filter_lines(~is_simple)])


def read_turtle(block_reader: BlockReader) -> Iterator[pa.Table]:
    """Yield tables of the triples in a Turtle file, skipping invalid statements."""
    parser = _StatementParser(block_reader, RdfFormat.TURTLE)
    pending_lines: Statement = []
    for block in block_reader:
        is_simple = block.match_lines(_SIMPLE_TRIPLE_PATTERN)
        if _has_long_string([*pending_lines, *block.filter_lines(~is_simple)]):  # its content may look like a triple
            is_simple[:] = False
        # The line after a complex line also goes to the parser, so a truncated statement cannot merge with a later one.
        is_simple &= np.concatenate([[not pending_lines], is_simple[:-1]])
        yield _split_simple_triples(block.filter_lines(is_simple))
        statements, pending_lines = _split_statements([*pending_lines, *block.filter_lines(~is_simple)])
        yield parser.parse_statements(statements)
    yield parser.parse_statements([pending_lines])


def _has_long_string(lines: Statement) -> bool:
    return any('"""' in line or "'''" in line for _, line in lines)


def _join_lines(lines: Statement) -> str:
    return "".join(f"{line}\n" for _, line in lines)


def _split_statements(lines: Statement) -> tuple[list[Statement], Statement]:
    """Return the complete statements in `lines`, and the remaining lines.

    A remainder longer than `_MAX_STATEMENT_LENGTH` is returned as a statement, which bounds memory use.
    """
    text, statements, offset, line_index = _join_lines(lines), [], 0, 0
    for terminator in (token for token in _TOKEN_PATTERN.finditer(text) if token.lastgroup):
        line_count = text.count("\n", offset, terminator.end())
        statements.append(lines[line_index : line_index + line_count])
        offset, line_index = terminator.end(), line_index + line_count
    remainder = lines[line_index:]
    return ([*statements, remainder], []) if len(text) - offset > _MAX_STATEMENT_LENGTH else (statements, remainder)


def _split_simple_triples(block: LineBlock) -> pa.Table:
    """Parse lines that match `_SIMPLE_TRIPLE_PATTERN`, whose IRIs contain no spaces and whose literals no quotes."""
    data, offsets = block.get_bytes()
    spaces, quotes = np.flatnonzero(data == ord(" ")), np.flatnonzero(data == ord('"'))
    space_indices = spaces.searchsorted(offsets[:-1])
    first_spaces, second_spaces, last_spaces = spaces[space_indices], spaces[space_indices + 1], offsets[1:] - 2
    is_literal = data[second_spaces + 1] == ord('"')
    tail_ends = last_spaces - 1
    tail_ends[is_literal] = quotes[quotes.searchsorted(second_spaces[is_literal] + 2)]
    tag_starts = np.where(data[tail_ends + 1] == ord("@"), tail_ends + 2, last_spaces)
    return build_triple_table(
        slice_strings(data, offsets[:-1] + 1, first_spaces - 1),
        slice_strings(data, first_spaces + 2, second_spaces - 1),
        slice_strings(data, second_spaces + 2, tail_ends),
        pc.if_else(is_literal, pc.ascii_lower(slice_strings(data, tag_starts, last_spaces)), None),
    )


class _StatementParser:
    """A wrapper of the pyoxigraph parser that skips invalid lines and keeps the base IRI and prefixes between calls."""

    def __init__(self, block_reader: BlockReader, rdf_format: RdfFormat) -> None:
        self._block_reader, self._rdf_format = block_reader, rdf_format
        self._base_iri, self._prefix_declarations = BASE_IRI, ""
        self._blank_node_counter = count()

    def parse_statements(self, statements: list[Statement]) -> pa.Table:
        """Return the triples of the valid `statements`."""
        rows = self._parse_or_bisect(statements)
        return build_triple_table(*(to_string_array([row[column] for row in rows]) for column in range(4)))

    def _parse_or_bisect(self, statements: list[Statement], cause: tuple[int, str] | None = None) -> list[TripleRow]:
        """Parse `statements`, recursing on failure. `cause` is (line number, reason) of the statement's error."""
        lines = [line for statement in statements for line in statement]
        try:
            return self._parse_text(_join_lines(lines))
        except SyntaxError as error:
            error_line, reason = error.lineno or 1, re.sub(r"^Parser error [^:]*: ", "", error.msg).rstrip(".")
        if middle := len(statements) // 2:
            return self._parse_or_bisect(statements[:middle], cause) + self._parse_or_bisect(statements[middle:], cause)
        if len(lines) > 1:  # some of the statement's lines may be complete statements themselves
            return self._parse_or_bisect(
                [[line] for line in lines], (lines[min(error_line, len(lines)) - 1][0], reason)
            )
        line_number = lines[0][0]
        if cause and cause[0] != line_number:
            reason = f"its statement has a syntax error on line {cause[0]}"
        self._block_reader.skip_line(line_number, f"not valid {self._rdf_format.name}: {reason}")
        return []

    def _parse_text(self, text: str) -> list[TripleRow]:
        blank_node_names: dict[str, str] = {}

        def get_node_name(node: NamedNode | BlankNode) -> str:
            if isinstance(node, NamedNode):
                return node.value
            # The parser gives `[]` a random label. A counter makes the name depend only on the order of the lines.
            if node.value not in blank_node_names:
                is_random = _RANDOM_LABEL_PATTERN.fullmatch(node.value) and node.value not in explicit_labels
                blank_node_names[node.value] = (
                    f"_:#{next(self._blank_node_counter)}" if is_random else f"_:{node.value}"
                )
            return blank_node_names[node.value]

        explicit_labels = set(re.findall(f"_:({_RANDOM_LABEL_PATTERN.pattern})", text))
        parser = parse(self._prefix_declarations + text, self._rdf_format, base_iri=self._base_iri)
        rows: list[TripleRow] = []
        for triple in list(parser):
            head, tail = triple.subject, triple.object
            if isinstance(head, NamedNode | BlankNode):
                if isinstance(tail, Literal):
                    rows.append((get_node_name(head), triple.predicate.value, tail.value, tail.language or ""))
                elif isinstance(tail, NamedNode | BlankNode):
                    rows.append((get_node_name(head), triple.predicate.value, get_node_name(tail), None))
        self._base_iri = parser.base_iri or BASE_IRI
        self._prefix_declarations = "".join(f"@prefix {prefix}: <{iri}> . " for prefix, iri in parser.prefixes.items())
        return rows
