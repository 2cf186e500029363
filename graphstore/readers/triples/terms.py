"""The Arrow schema of triples, and the normalization of node names."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

# `language` is null if the tail is a node, and empty if it is a literal without a language tag.
TRIPLE_SCHEMA = pa.schema(dict.fromkeys(["head", "predicate", "tail", "language"], pa.string()))


def build_triple_table(
    head: pa.Array, predicate: pa.Array, tail: pa.Array, language: pa.Array | None = None
) -> pa.Table:
    """Build a table of `TRIPLE_SCHEMA` from [triple_count] arrays. Without `language`, every tail is a node."""
    return pa.table([head, predicate, tail, pa.nulls(len(head)) if language is None else language], TRIPLE_SCHEMA)


def to_string_array(values: Sequence[str | None]) -> pa.Array:
    """Convert `values` to an Arrow array that has the string type even if it is empty or all null."""
    return pa.array(values, pa.string())


def slice_strings(data: NDArray[np.uint8], starts: NDArray[np.integer], ends: NDArray[np.integer]) -> pa.Array:
    """Return the strings `data[starts[i] : ends[i]]`. The ranges ascend, do not overlap, and each is valid UTF-8."""
    offsets = np.zeros(2 * len(starts) + 1, np.int32)
    offsets[1::2], offsets[2::2] = starts, ends
    gaps_and_strings = pa.StringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(data))
    return gaps_and_strings.take(np.arange(1, len(gaps_and_strings), 2))


def get_unique_nodes(table: pa.Table, *columns: str) -> pa.Array:
    """Return the distinct values across `columns` of `table`."""
    return pc.unique(pa.chunked_array([chunk for column in columns for chunk in table[column].chunks], pa.string()))


def canonicalize_iri(name: str) -> str:
    """Strip angle brackets from `name`, percent-decode it if it is an IRI, and normalize it to NFC."""
    name = name[1:-1] if name.startswith("<") and name.endswith(">") else name
    if "%" in name and "://" in name:
        decoded = unquote(name)
        name = name if "\ufffd" in decoded else decoded
    return unicodedata.normalize("NFC", name)


def canonicalize_iris(names: pa.Array) -> pa.Array:
    """Apply `canonicalize_iri` to `names`. Most names are already canonical and never become Python strings."""
    may_change = pc.invert(pc.string_is_ascii(names))
    if names.nbytes and b"%" in names.buffers()[2].to_pybytes():
        may_change = pc.or_(may_change, pc.match_substring_regex(names, "%"))
    may_change = pc.or_(may_change, pc.starts_with(names, "<"))
    return (
        pc.replace_with_mask(names, may_change, map_unique_values(canonicalize_iri, names.filter(may_change)))
        if may_change.true_count
        else names
    )


def map_unique_values(function: Callable[[str], str | None], names: pa.Array) -> pa.Array:
    """Apply `function` to each element of `names`, calling it once per distinct value."""
    encoded = names.dictionary_encode()
    return to_string_array([function(name) for name in encoded.dictionary.to_pylist()]).take(encoded.indices)


def get_local_name(iri: str) -> str:
    """Return the local part of `iri`: `AC/DC` for `http://dbpedia.org/resource/AC/DC`. A non-IRI is unchanged."""
    if "://" not in iri:
        return iri
    return iri.partition("/resource/")[2] or re.split("[/#]", iri.rstrip("/#"))[-1]
