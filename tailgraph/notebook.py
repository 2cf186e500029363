"""Access to a stored graph from Python, as DataFrames, py2neo subgraphs, rdflib graphs and the DGL graph."""

import math
import os
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import asdict, fields
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
lazy import py2neo
lazy import rdflib

from graphstore.errors import InputError
from graphstore.explore.dataset import StoredDataset, open_dataset
from graphstore.explore.node_view import DEFAULT_HYPEREDGES_PER_KIND, HyperedgeMember, NodeView, build_node_view
from graphstore.explore.saved_queries import SavedQuery
from graphstore.explore.selection import GraphSelection, select_by_keys, select_knowledge_graph, select_view_nodes
from graphstore.filesystem.arguments import (
    Identifier,
    StrPath,
    convert_id,
    convert_ids,
    convert_integer,
    convert_number,
    convert_path,
    make_type_error,
)
from graphstore.filesystem.dataset_references import NAME_PREFIX
from graphstore.store.consistent_read import DEFAULT_TIMEOUT_SECONDS
from graphstore.store.query import run_read_query
from graphstore.workspace import Workspace
from tailgraph.reports.drawing import HyperedgeDrawing
lazy from graphstore.explore.rdf import to_rdf
lazy from graphstore.explore.subgraph import to_subgraph
lazy from graphstore.export.heterograph import load_graph  # imports torch and DGL

if TYPE_CHECKING:  # at run time, only heterograph.py imports DGL, after selecting its backend
    import dgl


class Explorer:
    """A read-only view of one dataset in the store. Environment variables select the store, as for the commands.

    The store is open only during a call, so an idle notebook never blocks the pipeline.
    """

    def __init__(
        self, dataset: StrPath | None = None, home: StrPath | None = None, seconds: float = DEFAULT_TIMEOUT_SECONDS
    ) -> None:
        """Check that the store contains `dataset`, or raise `InputError`.

        `dataset` is a name or a manifest's path; None selects the store's only dataset.
        `home` is the workspace directory; None selects the one that the commands use.
        `seconds` is the timeout of each statement, and of the wait for a writer to finish.
        """
        self._workspace, self._timeout_seconds = Workspace.at(home), convert_number(seconds, "seconds")
        if not 0 < self._timeout_seconds < math.inf:
            raise InputError(f"seconds must be a finite number above 0, not {seconds}.")
        if not isinstance(dataset, str | None):
            dataset = os.fspath(convert_path(dataset, "dataset"))
        with open_dataset(self._workspace, dataset, self._timeout_seconds) as graph:
            self.dataset = graph.name

    def query(self, cypher: str, /, **parameters: Any) -> pd.DataFrame:
        """Run the read-only statement `cypher` with `parameters`, and return its rows.

        `$dataset` defaults to this dataset's name. An iterable, such as a DataFrame's column, is passed as a list.
        """
        if not isinstance(cypher, str):
            raise make_type_error("cypher", "the text of a statement", cypher)
        parameters = _convert_parameter(parameters)
        columns, rows = run_read_query(
            self._workspace, cypher, {"dataset": self.dataset} | parameters, self._timeout_seconds
        )
        return pd.DataFrame(rows, columns=columns)

    def saved(self, name: str, /, **parameters: Any) -> pd.DataFrame:
        """Run the saved query `name`, and return its rows. `parameters` may give items, entities and words by name."""
        saved_query = SavedQuery.from_name(name)
        default_parameters = {"dataset": NAME_PREFIX + self.dataset} if "dataset" in saved_query.parameters else {}
        columns, rows = saved_query.run_query(self._workspace, default_parameters | parameters, self._timeout_seconds)
        return pd.DataFrame(rows, columns=columns)

    def hyperedges(
        self, name: Identifier, type: str | None = None, limit: int = DEFAULT_HYPEREDGES_PER_KIND
    ) -> pd.DataFrame:
        """Return the hyperedges that `tailgraph show` prints for a node, with one row per member of each hyperedge.

        `name` is the node's id or approximate name.
        `type` restricts the search to "item", "entity", "word" or "user".
        `limit` is the maximum number of hyperedges of each kind.
        """
        edges = self._build_node_view(name, type, limit).hyperedges
        rows = [(edge.kind, edge.name, *asdict(member).values()) for edge in edges for member in edge.members]
        columns = ["kind", "hyperedge", *(field.name for field in fields(HyperedgeMember))]
        return pd.DataFrame(rows, columns=columns).astype({"level": "Int64"})

    def draw(
        self, name: Identifier, type: str | None = None, limit: int = DEFAULT_HYPEREDGES_PER_KIND
    ) -> HyperedgeDrawing:
        """Return an interactive drawing of `hyperedges(name, type, limit)`, which a notebook displays inline."""
        return HyperedgeDrawing(self._build_node_view(name, type, limit))

    def subgraph(
        self,
        around: Identifier | Iterable[str] | None = None,
        type: str | None = None,
        limit: int = DEFAULT_HYPEREDGES_PER_KIND,
    ) -> py2neo.Subgraph:
        """Return the part of the graph that `around` selects, as a py2neo subgraph.

        A name or id selects one node, its hyperedges and their members; `type` and `limit` are as in `hyperedges`.
        An iterable of node keys selects those nodes and the edges between them.
        None selects all items and entities with their facts.
        """
        return to_subgraph(self._select_nodes(around, type, limit))

    def rdf(
        self,
        around: Identifier | Iterable[str] | None = None,
        type: str | None = None,
        limit: int = DEFAULT_HYPEREDGES_PER_KIND,
    ) -> rdflib.Graph:
        """Return the same part of the graph as `subgraph(around, type, limit)`, as RDF triples."""
        return to_rdf(self._select_nodes(around, type, limit))

    def dgl(self) -> dgl.DGLGraph:
        """Load the DGL heterograph from the snapshot of the dataset's current state.

        Raise `InputError` if that state has not been exported.
        """
        with self._open_dataset() as graph:
            snapshot_directory = self._workspace.find_snapshot(graph.name, graph.sources, graph.options)
        if not snapshot_directory:
            raise InputError(f"The graph of '{self.dataset}' has no snapshot yet. Run `tailgraph export` on it.")
        return load_graph(snapshot_directory / "graph.dgl")

    def _open_dataset(self) -> AbstractContextManager[StoredDataset]:
        return open_dataset(self._workspace, NAME_PREFIX + self.dataset, self._timeout_seconds)

    def _build_node_view(self, name: Identifier, node_type: str | None, limit: int) -> NodeView:
        with self._open_dataset() as graph:
            return _find_node_view(graph, convert_id(name, "name"), node_type, limit)

    def _select_nodes(
        self, around: Identifier | Iterable[str] | None, node_type: str | None, limit: int
    ) -> GraphSelection:
        with self._open_dataset() as graph:
            if around is None:
                return select_knowledge_graph(graph)
            if isinstance(around, Iterable) and not isinstance(around, str):
                return select_by_keys(graph, convert_ids(around, "around"))
            return select_view_nodes(graph, _find_node_view(graph, convert_id(around, "around"), node_type, limit))


def _find_node_view(graph: StoredDataset, text: str, node_type: object, limit: object) -> NodeView:
    if not isinstance(node_type, str | None):
        raise make_type_error("type", "text or None", node_type)
    return build_node_view(graph, text, node_type, convert_integer(limit, "limit"))


def _convert_parameter(value: Any) -> Any:
    """Return `value` with its NumPy values and its collections converted to the types that both engines accept."""
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Mapping):
        return {key: _convert_parameter(element) for key, element in value.items()}
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        return [_convert_parameter(element) for element in value]
    return value
