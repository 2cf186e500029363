"""Write rdflib triples as sorted N-Triples, so that equal sets of triples give identical files."""

import atexit
import re
import shutil
import tempfile
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from urllib.parse import quote

import pyoxigraph
from rdflib import BNode, Graph, Literal
from rdflib.term import Node

from graphstore.schema import BASE_IRI

Triple = tuple[Node, Node, Node]


def format_iri(iri: str) -> str:
    """Return `iri` in angle brackets, percent-encoding the characters that N-Triples and SPARQL forbid there."""
    return "<" + re.sub(r'[\x00-\x20<>"{}|^`\\]', lambda match: quote(match[0]), iri) + ">"


def _format_term(node: Node) -> str:
    if isinstance(node, Literal):
        return str(pyoxigraph.Literal(str(node))) + (f"@{node.language}" if node.language else "")
    if isinstance(node, BNode):
        return f"_:b{node.encode().hex()}"
    return format_iri(str(node) if ":" in str(node) else BASE_IRI + str(node))


def write_triples(triples: Iterable[Triple], path: Path) -> None:
    """Write the distinct `triples` to `path` as sorted N-Triples, without the datatypes of literals."""
    with path.open("w", encoding="utf-8") as file:
        file.writelines(sorted({" ".join([*map(_format_term, triple), ".\n"]) for triple in triples}))


@cache
def _get_process_directory() -> str:
    # A forked child would finalize a `TemporaryDirectory`, and so remove the parent's files.
    directory = tempfile.mkdtemp(prefix="tailgraph-")
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    return directory


def save_graph(graph: Graph) -> Path:
    """Write `graph` to a file that is removed when the process exits, and return its path.

    The file is not cached, because a manifest belongs to no workspace.
    """
    path = Path(tempfile.mkdtemp(dir=_get_process_directory()), "graph.nt")
    write_triples(graph.triples((None, None, None)), path)
    return path
