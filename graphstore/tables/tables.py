"""The in-memory form of a dataset's graph, before it is loaded into the store."""

from collections.abc import Mapping

import pandas as pd

from graphstore.readers.diagnostics import Diagnostics
from graphstore.readers.frames import Rows, build_frame
from graphstore.schema import SOURCE_EDGES, SOURCE_NODES, Edge, build_node_keys
from graphstore.schema.digests import compute_table_digests


class GraphTables:
    """One DataFrame for each source node label and edge type of the schema."""

    def __init__(self, dataset: str, diagnostics: Diagnostics) -> None:
        self.dataset, self.diagnostics = dataset, diagnostics
        self.nodes: dict[str, pd.DataFrame] = {}
        self.edges: dict[Edge, pd.DataFrame] = {}
        self._known_digests: dict[str, str] = {}

    def add_built_tables(self, frames: Mapping[str, pd.DataFrame], digests: Mapping[str, str]) -> None:
        """Add the tables that are named in `digests`, taking them from `frames`."""
        self.nodes |= {label: frames[label] for label in SOURCE_NODES if label in digests}
        self.edges |= {edge: frames[str(edge)] for edge in SOURCE_EDGES if str(edge) in digests}
        self._known_digests |= digests

    def compute_digests(self) -> dict[str, str]:
        """Return the digest of each table by name."""
        tables = [*self.nodes.items(), *self.edges.items()]
        other_tables = {table: frame for table, frame in tables if str(table) not in self._known_digests}
        return compute_table_digests(other_tables) | self._known_digests

    def set_nodes(self, label: str, rows: Rows | pd.DataFrame) -> None:
        """Set the nodes of `label`. Each row has the id that forms the key, then the properties in schema order."""
        self.nodes[label] = self._build_table(rows, {"key": label}, SOURCE_NODES[label])

    def set_edges(self, source_label: str, edge_type: str, target_label: str, rows: Rows | pd.DataFrame) -> None:
        """Set the edges of one type. Each row has the source id, the target id, then the properties in schema order."""
        edge = Edge(source_label, edge_type, target_label)
        self.edges[edge] = self._build_table(rows, {"source": source_label, "target": target_label}, SOURCE_EDGES[edge])

    def _build_table(
        self, rows: Rows | pd.DataFrame, label_by_key_column: Mapping[str, str], properties: Mapping[str, type]
    ) -> pd.DataFrame:
        """Name and cast the columns of `rows`, and replace the ids in the key columns by node keys.

        A categorical key column stays categorical.
        """
        column_types = dict.fromkeys(label_by_key_column, str) | dict(properties)
        frame = rows if isinstance(rows, pd.DataFrame) else build_frame(rows, column_types)
        frame = frame.set_axis(list(column_types), axis=1).reset_index(drop=True)
        for column, label in label_by_key_column.items():
            indices, unique_ids = pd.factorize(frame[column])
            keys = pd.Index(build_node_keys(self.dataset, label, unique_ids.tolist()), dtype="str")
            if isinstance(frame[column].dtype, pd.CategoricalDtype):
                frame[column] = pd.Categorical.from_codes(indices, keys, validate=False)
                del column_types[column]
            else:
                frame[column] = keys.array.take(indices)
        return frame.astype(column_types)
