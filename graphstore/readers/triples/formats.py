"""The registry of knowledge formats. To add a format, add a function from line blocks to triple tables to `FORMATS`."""

from collections.abc import Callable, Iterator

import pyarrow as pa

from graphstore.errors import InputError
from graphstore.filesystem.compression import get_extension
from graphstore.readers.rows.json_records import JSON_EXTENSIONS
from graphstore.readers.triples.blocks import BlockReader
from graphstore.readers.triples.delimited import read_delimited_triples, read_recbole_triples, read_table_triples
from graphstore.readers.triples.id_lists import read_entity_names, read_relation_names
from graphstore.readers.triples.rdf import read_ntriples, read_turtle

FORMATS: dict[str, Callable[[BlockReader], Iterator[pa.Table]]] = {
    "nt": read_ntriples,
    "ttl": read_turtle,
    **dict.fromkeys(("tsv", "csv"), read_delimited_triples),
    "kg": read_recbole_triples,
    **dict.fromkeys((*JSON_EXTENSIONS, "parquet"), read_table_triples),
    "entity_names": read_entity_names,
    "relation_names": read_relation_names,
}
_FORMAT_ALIASES = {"ntriples": "nt", "turtle": "ttl", "txt": "tsv", "dat": "tsv"}


def read_triples(block_reader: BlockReader) -> Iterator[pa.Table]:
    """Iterate over non-empty tables of `TRIPLE_SCHEMA`, parsed according to the source's format or file extension."""
    source = block_reader.source
    file_format = source.format or get_extension(source.path)
    if reader := FORMATS.get(_FORMAT_ALIASES.get(file_format, file_format)):
        return filter(len, reader(block_reader))
    raise InputError(f"{source.path}: unknown format '{file_format}'. Set `format` to one of {', '.join(FORMATS)}.")
