"""The `Store` interface that each engine implements, with the paged reads that both engines share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

lazy import pandas as pd  # it would double the run time of `query` and `status`, which do not need it

import queries
from graphstore.errors import InputError
from graphstore.filesystem.format_versions import check_format
from graphstore.schema import EDGES, HASH_LIMIT, INTERACTED, MIN_STORE_FORMAT, NODES, SOURCE_EDGES, STORE_FORMAT, Edge
lazy from graphstore.readers.frames import to_categorical

TemplateValues = Mapping[str, str]  # Cypher fragments by name


class QueryError(InputError):
    """The engine rejected a statement, or the statement exceeded a limit."""


class QueryLimits(NamedTuple):
    """The timeout and the maximum row count of each read-only statement."""

    timeout_seconds: float
    max_rows: int = 1_000_000

    def make_timeout_error(self) -> QueryError:
        """Return the error for a statement that exceeded `timeout_seconds`."""
        return QueryError(f"The query timed out after {self.timeout_seconds:g} s. Narrow it, or increase the timeout.")

    def check_row_count(self, row_count: int) -> None:
        """Raise QueryError if `row_count` exceeds `max_rows`."""
        if row_count > self.max_rows:
            raise QueryError(f"The query returns over {self.max_rows:,} rows. Aggregate them, or use SKIP and LIMIT.")


class QueryResult(NamedTuple):
    """The column names and rows that a statement returned."""

    columns: list[str]
    rows: list[list[Any]]


def to_json_scalar(value: Any) -> Any:
    """Return `value` if JSON can represent it, and otherwise its string form, as for a date or an infinity."""
    is_json_scalar = math.isfinite(value) if isinstance(value, float) else isinstance(value, str | int | None)
    return value if is_json_scalar else str(value)


def build_ownership_condition(edge: Edge) -> str:
    """Return a Cypher condition that distinguishes a dataset's relationship `r` from a foreign one between its nodes.

    It requires every property of a source edge, and is `true` for any other edge.
    """
    return " AND ".join(f"r.{name} IS NOT NULL" for name in SOURCE_EDGES.get(edge, ())) or "true"


def _build_read_condition(edge: Edge) -> str:
    """Return the condition on `r` and its target `t` under which `Store.read_edges` reads a relationship.

    A derived edge that lacks its property is read, and raises an error, only if its target is in the dataset.
    """
    if edge in SOURCE_EDGES:
        return build_ownership_condition(edge)
    (name,) = EDGES[edge]
    return f"CASE WHEN r.{name} IS NULL THEN t.dataset = $dataset ELSE true END"


def _concatenate_frames(frames: Iterable[pd.DataFrame], column_types: dict[str, type]) -> pd.DataFrame:
    frames = [frame.astype(column_types) for frame in frames]
    return pd.concat(frames or [pd.DataFrame(columns=list(column_types)).astype(column_types)], ignore_index=True)


def check_store_format(dataset: str, store_format: int) -> None:
    """Raise InputError unless `store_format`, the `format` of a Dataset node, is one that this version reads."""
    subject = f"The store's dataset '{dataset}'"
    check_format(subject, store_format, STORE_FORMAT)
    if store_format < MIN_STORE_FORMAT:
        raise InputError(
            f"{subject} is in format {store_format}, and this tailgraph reads formats {MIN_STORE_FORMAT} to "
            f"{STORE_FORMAT}. Delete the workspace's graph.lbug, or use an empty Neo4j database, and ingest again. "
            "Snapshots and runs are kept."
        )


def build_node_columns(names: Iterable[str]) -> dict[str, str]:
    """Map each property in `names` to the Cypher expression that reads it from the node `n`."""
    return {name: f"n.`{name}`" for name in names}


def build_edge_columns(edge: Edge) -> dict[str, str]:
    """Map each column of an edge frame to the Cypher expression that reads it from `(s)-[r]->(t)`."""
    return {"source": "s.key", "target": "t.key"} | {name: f"r.{name}" for name in EDGES[edge]}


class Store(ABC):
    """A graph database that contains datasets.

    The first column of a node frame is `key`. An edge frame starts with the key columns `source` and `target`.
    """

    engine_name: str
    is_shared: bool  # whether other processes can write while the store is open
    page_size: int  # the approximate number of nodes that one paged statement starts from
    node_id_template = "id({})"  # the Cypher for an integer that identifies a node among those with its label
    _keys_by_table: dict[tuple[str, str], pd.Series[str]] | None = None  # by dataset and label; see `cache_node_keys`

    @abstractmethod
    def execute_query(self, cypher: str, parameters: Mapping[str, Any]) -> QueryResult:
        """Run one statement as one transaction."""

    @abstractmethod
    def to_json_value(self, value: Any) -> Any:
        """Convert a result value to JSON types. A node or relationship becomes its properties, a path its nodes."""

    @abstractmethod
    def create_schema(self) -> None:
        """Create the tables, indexes and constraints that are missing."""

    @abstractmethod
    def create_nodes(self, label: str, frame: pd.DataFrame) -> None:
        """Create one node for each row of `frame`."""

    @abstractmethod
    def update_nodes(self, label: str, frame: pd.DataFrame) -> None:
        """Set the properties in each row of `frame` on the node with that row's key."""

    @abstractmethod
    def delete_nodes(self, keys: Mapping[str, list[str]]) -> None:
        """Delete nodes and the dataset's relationships on them. `keys` maps a label to the keys of its nodes."""

    @abstractmethod
    def create_edges(self, edge: Edge, frame: pd.DataFrame) -> None:
        """Create one relationship for each row of `frame`."""

    @abstractmethod
    def update_edges(self, edge: Edge, frame: pd.DataFrame) -> None:
        """Set the properties in each row of `frame` on the dataset's `edge` relationship between its two nodes."""

    @abstractmethod
    def delete_edges(self, edge: Edge, frame: pd.DataFrame) -> None:
        """Delete all of the dataset's `edge` relationships between each source and target in `frame`."""

    @abstractmethod
    def close(self) -> None:
        """Release the connection or the file."""

    def hold_lease(self, dataset: str, journal_path: Path) -> AbstractContextManager[None]:
        """Prevent other runs from writing `dataset` during the block. Only a shared engine needs a lease."""
        return nullcontext()

    def confirm_lease(self) -> None:  # noqa: B027
        """Raise StoreUnavailableError if another run may have written the leased dataset."""

    def is_leased(self, dataset: str) -> bool:
        """Return whether a run holds an unexpired lease on `dataset`."""
        return False

    def delete_dataset(self, dataset: str) -> None:
        """Delete all nodes and relationships of `dataset`. The caller must hold its lease."""
        self.delete_nodes({label: self.read_keys(dataset, label) for label in NODES})

    def run_query(self, cypher: str, **parameters: Any) -> list[list[Any]]:
        """Run one statement with keyword `parameters` and return its rows."""
        return self.execute_query(cypher, parameters).rows

    def read_datasets(self, *, allow_other_formats: bool = False) -> dict[str, dict[str, Any]]:
        """Return the properties of each Dataset node, keyed by dataset name.

        Unless `allow_other_formats` is set, raise InputError if any dataset's format is unreadable, as all datasets
        share their tables and indexes.
        """
        nodes = {node["dataset"]: node for (node,) in self.to_json_value(self._read_dataset_nodes().rows)}
        for name, node in () if allow_other_formats else nodes.items():
            check_store_format(name, node.get("format", STORE_FORMAT))
        return nodes

    def _read_dataset_nodes(self) -> QueryResult:
        return self.execute_query(queries.load_query("store/datasets"), {})

    def count_nodes(self, dataset: str, label: str) -> int:
        """Count the nodes of `dataset` that have `label`."""
        return int(self.run_query(queries.load_query("store/count_nodes", label=label), dataset=dataset)[0][0])

    def iter_pages(self, dataset: str, *labels: str, has_high_fanout: bool = False) -> Iterator[dict[str, Any]]:
        """Yield the parameters `dataset`, `low` and `high` of hash ranges, sized for the largest of `labels`.

        Set `has_high_fanout` for a statement that produces hundreds of intermediate rows per node.
        """
        page_count = self._compute_page_count(
            max(self.count_nodes(dataset, label) for label in labels), has_high_fanout=has_high_fanout
        )
        for low, high in pairwise(HASH_LIMIT * index // max(page_count, 1) for index in range(page_count + 1)):
            yield {"dataset": dataset, "low": low, "high": high}

    def run_paged_query(self, cypher: str, dataset: str, label: str, **parameters: Any) -> None:
        """Run a write statement once for each page of the nodes of `dataset` that have `label`."""
        for page in self.iter_pages(dataset, label):
            self.run_query(cypher, **page, **parameters)

    def _compute_page_count(self, node_count: int, *, has_high_fanout: bool) -> int:
        return -(-node_count // self.page_size)

    @contextmanager
    def cache_node_keys(self) -> Iterator[None]:
        """Read each label's keys at most once for all edge tables of the block, which must not write to the store."""
        self._keys_by_table = {}
        try:
            yield
        finally:
            self._keys_by_table = None

    def read_keys(self, dataset: str, label: str) -> list[str]:
        """Return the keys of the nodes of `dataset` that have `label`, in storage order."""
        return self._read_keys_by_id(dataset, label).sort_index().tolist()

    def _read_keys_by_id(self, dataset: str, label: str) -> pd.Series[str]:
        if self._keys_by_table and (dataset, label) in self._keys_by_table:
            return self._keys_by_table[dataset, label]
        return self._read_nodes_by_id(dataset, label, {"key": str})["key"]

    def read_nodes(self, dataset: str, label: str) -> pd.DataFrame:
        """Return the node frame of `label` in `dataset`, without derived properties and in no particular order."""
        return self.read_node_properties(dataset, label, {"key": str} | NODES[label])

    def read_node_properties(self, dataset: str, label: str, column_types: dict[str, type]) -> pd.DataFrame:
        """Return the properties in `column_types` of the nodes of `dataset` that have `label`."""
        return self._read_nodes_by_id(dataset, label, column_types).reset_index(drop=True)

    def _read_nodes_by_id(self, dataset: str, label: str, column_types: dict[str, type]) -> pd.DataFrame:
        columns = build_node_columns(column_types) | {"node_id": self.node_id_template.format("n")}
        pages = self._iter_page_frames("store/read_nodes", {"label": label}, columns, dataset, label)
        nodes = _concatenate_frames(pages, column_types | {"node_id": int}).set_index("node_id")
        if self._keys_by_table is not None and "key" in nodes:
            self._keys_by_table[dataset, label] = nodes["key"]
        return nodes

    def read_edges(self, dataset: str, edge: Edge) -> pd.DataFrame:
        """Return the edge frame of `edge` in `dataset`, in no particular order. Interactions have categorical keys.

        The endpoints are read as node ids, because reading their properties costs several times as much as the rest.
        """
        sources, targets = (self._read_keys_by_id(dataset, label) for label in (edge.source, edge.target))

        def select_own_edges(page: pd.DataFrame) -> pd.DataFrame:
            """Replace the ids by positions in `sources` and `targets`, and drop the edges to other nodes."""
            page["source"] = sources.index.get_indexer(pd.Index(page["source"]))
            page["target"] = targets.index.get_indexer(pd.Index(page["target"]))
            return page[(page["source"] >= 0) & (page["target"] >= 0)]

        slots = {"condition": _build_read_condition(edge), **edge._asdict()}
        endpoints = {"source": self.node_id_template.format("s"), "target": self.node_id_template.format("t")}
        columns = build_edge_columns(edge) | endpoints
        pages = self._iter_page_frames("store/read_edges", slots, columns, dataset, edge.source)
        own_pages = map(select_own_edges, pages) if len(targets) else ()
        frame = _concatenate_frames(own_pages, {"source": int, "target": int} | EDGES[edge])
        for column, node_keys in (("source", sources), ("target", targets)):
            keys = to_categorical(node_keys) if edge == INTERACTED and len(frame) else node_keys.array
            frame[column] = keys.take(frame[column].to_numpy())
        return frame

    def _read_page_columns(
        self, query_name: str, slots: TemplateValues, columns: TemplateValues, page: Mapping[str, Any]
    ) -> dict[str, Any]:
        """Return the non-null values of each expression in `columns` for one page."""
        aggregates = ", ".join(f"collect({expression})" for expression in columns.values())
        cypher = queries.load_query(query_name, columns=aggregates, **slots)
        return {name: values or [] for name, values in zip(columns, self.run_query(cypher, **page)[0], strict=True)}

    def _iter_page_frames(
        self, query_name: str, slots: TemplateValues, columns: TemplateValues, dataset: str, label: str
    ) -> Iterator[pd.DataFrame]:
        """Run a query on every page of `label` and yield its results. Raise InputError on a null value."""
        for page in self.iter_pages(dataset, label):
            values_by_column = self._read_page_columns(query_name, slots, columns, page)
            row_count = max(map(len, values_by_column.values()))
            if incomplete_columns := [name for name, values in values_by_column.items() if len(values) < row_count]:
                raise InputError(
                    f"A {label} of '{dataset}', or a relationship from one, has no `{incomplete_columns[0]}`. "
                    "Fix the Cypher that created or modified it."
                )
            if row_count:
                yield pd.DataFrame(values_by_column)
