"""The embedded implementation of `Store`, in one Ladybug file."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, ExitStack, closing
from decimal import Decimal
from pathlib import Path
from typing import Any, Self

import ladybug
lazy import pandas as pd  # it would double the run time of `query` and `status`, which do not need it
lazy import pyarrow as pa

import queries
from graphstore.engines.ladybug_database import LadybugDatabase, is_legacy_file, remove_legacy_marker, remove_log_files
from graphstore.engines.store import (
    QueryError,
    QueryResult,
    Store,
    TemplateValues,
    build_edge_columns,
    build_node_columns,
    to_json_scalar,
)
from graphstore.errors import InputError
from graphstore.filesystem.atomic import write_atomically
from graphstore.schema import COMMON_PROPERTIES, DERIVED_PROPERTIES, EDGES, NODES, Edge, Properties
from graphstore.schema.statements import find_parameter_names

log = logging.getLogger(__name__)

_COLUMN_TYPES = {str: "STRING", int: "INT64", float: "DOUBLE", bool: "BOOL"}
_MAX_PAGE_COUNT = 6
# To delete this many nodes and this fraction of all nodes and interactions, copying the other rows is faster than
# DETACH DELETE.
_MIN_REBUILD_KEY_COUNT = 10_000
_MIN_REBUILD_FRACTION = 0.1
_INTERNAL_KEYS = ("_ID", "_LABEL", "_SRC", "_DST")


class _EmptyStoreError(InputError):
    """The store has no file or no tables."""


def _make_empty_store_error(path: Path) -> _EmptyStoreError:
    return _EmptyStoreError(f"{path.parent} contains no graph yet. Load one with `tailgraph ingest DATASET`.")


def _get_node_properties(label: str) -> Properties:
    return COMMON_PROPERTIES | NODES[label] | DERIVED_PROPERTIES.get(label, {})


def _format_column_definitions(properties: Properties) -> list[str]:
    return [f"`{name}` {_COLUMN_TYPES[python_type]}" for name, python_type in properties.items()]


def _quote_names(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)  # `options` is a keyword


def _drop_rows(frame: pd.DataFrame, **values_by_column: list[str]) -> pd.DataFrame:
    for column, values in values_by_column.items():
        frame = frame[~frame[column].isin(values)]
    return frame


def convert_query_result(result: ladybug.QueryResult) -> QueryResult:
    """Fetch all rows of a Ladybug result."""
    return QueryResult(result.get_column_names(), [list(row) for row in result.get_all()])


class LadybugStore(Store):
    """A store in a Ladybug file. The caller must hold the workspace's store lock while it is open."""

    engine_name = "ladybug"
    is_shared = False
    page_size = 10_000
    node_id_template = "offset(id({}))"

    def __init__(self, path: Path, *, read_only: bool = False) -> None:
        if read_only and not path.exists():
            raise _make_empty_store_error(path)
        self._path = path
        self._open_database(read_only=read_only)

    @classmethod
    def open_for_writing(cls, path: Path) -> Self:
        """Open `path` read-write. A missing file is created atomically with its schema, and a legacy one upgraded."""
        for partial_path in path.parent.glob(f"*{path.stem}*.partial*"):
            partial_path.unlink()
        if not path.exists():
            cls._write_file(path, {}, {})
        cls.upgrade_file(path)
        return cls(path)

    @classmethod
    def upgrade_file(cls, path: Path) -> None:
        """Rebuild a file of Ladybug 0.18.3, whose primary key index later releases cannot use for non-ASCII keys."""
        if is_legacy_file(path):
            log.info("Upgrading %s to the current version of Ladybug", path)
            try:
                cls._rebuild_file(path)
            except _EmptyStoreError:
                cls._write_file(path, {}, {})

    @classmethod
    def _rebuild_file(cls, path: Path, deleted_keys: Mapping[str, list[str]] | None = None) -> None:
        """Replace `path` atomically by a compact, reindexed copy. `deleted_keys` lists the nodes to omit, by label."""
        keys = defaultdict(list, deleted_keys or {})
        with closing(LadybugStore(path, read_only=True)) as store:
            store.read_datasets()  # rejects an unreadable store format
            nodes = {label: _drop_rows(store._read_all_nodes(label), key=keys[label]) for label in NODES}
            edges = {
                edge: _drop_rows(store._read_all_edges(edge), source=keys[edge.source], target=keys[edge.target])
                for edge in EDGES
            }
        cls._write_file(path, nodes, edges)

    @staticmethod
    def _write_file(path: Path, nodes: Mapping[str, pd.DataFrame], edges: Mapping[Edge, pd.DataFrame]) -> None:
        with write_atomically(path) as temporary_path:
            try:
                with closing(LadybugStore(temporary_path)) as store:
                    for label, frame in nodes.items():
                        store.create_nodes(label, frame)
                    for edge, frame in edges.items():
                        store.create_edges(edge, frame)
            finally:
                remove_log_files(temporary_path)
            remove_log_files(path)  # they belong to the file that is replaced, or that the user has deleted
        remove_legacy_marker(path)

    def _open_database(self, *, read_only: bool = False) -> None:
        """Open the file. A writer creates the schema if the file has no tables."""
        with ExitStack() as on_failure:
            self._database = on_failure.enter_context(closing(LadybugDatabase(self._path, read_only=read_only)))
            with self._execute_raw(queries.load_query("ladybug/count_tables"), {}) as result:
                has_tables = convert_query_result(result).rows != [[0]]
            if not has_tables:
                if read_only:
                    raise _make_empty_store_error(self._path)
                self.create_schema()
            on_failure.pop_all()

    def execute_query(self, cypher: str, parameters: Mapping[str, Any]) -> QueryResult:
        with self._execute_raw(cypher, parameters) as result:
            return convert_query_result(result)

    def _execute_raw(self, cypher: str, parameters: Mapping[str, Any]) -> AbstractContextManager[ladybug.QueryResult]:
        if missing_names := find_parameter_names(cypher) - parameters.keys():  # Ladybug would run without them
            raise QueryError(f"The query needs a value for the parameter ${min(missing_names)}.")
        return self._database.execute_statement(cypher, parameters)

    def to_json_value(self, value: Any) -> Any:
        if isinstance(value, dict) and "_NODES" in value:
            return self.to_json_value(value["_NODES"])
        if isinstance(value, dict):
            # A node that was matched without a single label has the properties of the other labels as nulls.
            null_keys = [key for key in value if value[key] is None] if "_LABEL" in value else []
            return {
                key: self.to_json_value(element)
                for key, element in value.items()
                if key not in (*_INTERNAL_KEYS, *null_keys)
            }
        if isinstance(value, list):
            return [self.to_json_value(element) for element in value]
        if isinstance(value, Decimal):
            return int(value) if value == int(value) else float(value)
        return to_json_scalar(value)

    def create_schema(self) -> None:
        for label in NODES:
            columns = _format_column_definitions(_get_node_properties(label))
            self.run_query(queries.load_query("ladybug/node_table", label=label, columns=", ".join(columns)))
        stored_names = self._list_column_names("Item")
        missing_properties = {name: type_ for name, type_ in NODES["Item"].items() if name not in stored_names}
        for column in _format_column_definitions(missing_properties):
            self.run_query(queries.load_query("ladybug/add_column", label="Item", column=column))
        edges_by_type = defaultdict(list)
        for edge in EDGES:
            edges_by_type[edge.type].append(edge)
        for edge_type, edges in edges_by_type.items():
            columns = [f"FROM {edge.source} TO {edge.target}" for edge in edges]
            columns += _format_column_definitions(
                {name: python_type for edge in edges for name, python_type in EDGES[edge].items()}
            )
            self.run_query(queries.load_query("ladybug/edge_table", type=edge_type, columns=", ".join(columns)))

    def _list_column_names(self, label: str) -> list[str]:
        """Return the columns of a node table, of which an earlier store format has fewer than the schema."""
        return [name for (name,) in self.run_query(queries.load_query("ladybug/column_names", label=label))]

    def _compute_page_count(self, node_count: int, *, has_high_fanout: bool) -> int:
        """Cap the page count: Ladybug has no range index, so every page scans entire tables."""
        return min(
            super()._compute_page_count(node_count, has_high_fanout=has_high_fanout),
            _MAX_PAGE_COUNT if has_high_fanout else 1,
        )

    def _run_bulk_query(
        self, query_name: str, frame: pd.DataFrame, parameters: Mapping[str, Any] | None = None, /, **slots: str
    ) -> None:
        if len(frame):
            table = pa.Table.from_pandas(frame, preserve_index=False).combine_chunks()
            self.run_query(queries.load_query(f"ladybug/{query_name}", **slots), frame=table, **parameters or {})

    def create_nodes(self, label: str, frame: pd.DataFrame) -> None:
        self._run_bulk_query("create_nodes", frame, label=label, columns=_quote_names(frame.columns))

    def update_nodes(self, label: str, frame: pd.DataFrame) -> None:
        assignments = ", ".join(f"n.`{name}` = new_{name}" for name in frame.columns[1:])
        self._run_bulk_query("update_nodes", frame.add_prefix("new_"), label=label, assignments=assignments)

    def delete_nodes(self, keys: Mapping[str, list[str]]) -> None:
        key_count = sum(map(len, keys.values()))
        if key_count >= _MIN_REBUILD_KEY_COUNT and key_count >= _MIN_REBUILD_FRACTION * self._count_rows():
            self._rebuild_without_nodes(keys)
            return
        for label, label_keys in keys.items():
            self._run_bulk_query("delete_nodes", pd.DataFrame({"deleted_key": label_keys}), label=label)

    def delete_dataset(self, dataset: str) -> None:
        """Rebuild the file without `dataset`, because DELETE neither shrinks it nor overwrites the deleted data."""
        self._rebuild_without_nodes({label: self.read_keys(dataset, label) for label in NODES})

    def _count_rows(self) -> int:
        """Count the nodes and interactions of all datasets. Other relationships are in proportion to the nodes."""
        cyphers = (queries.load_query(f"ladybug/{name}") for name in ("count_all_nodes", "count_all_interactions"))
        return sum(int(self.run_query(cypher)[0][0]) for cypher in cyphers)

    def _rebuild_without_nodes(self, keys: Mapping[str, list[str]]) -> None:
        self.close()
        self._rebuild_file(self._path, keys)
        self._open_database()

    def _read_all_nodes(self, label: str) -> pd.DataFrame:
        return self._read_frame(
            "ladybug/all_nodes", {"label": label}, build_node_columns(self._list_column_names(label))
        )

    def _read_all_edges(self, edge: Edge) -> pd.DataFrame:
        return self._read_frame("ladybug/all_edges", edge._asdict(), build_edge_columns(edge))

    def _read_frame(self, query_name: str, slots: TemplateValues, columns: TemplateValues) -> pd.DataFrame:
        """Return the query's result with Arrow dtypes, in which an integer column with nulls stays integer."""
        frame: pd.DataFrame = self._read_arrow_table(query_name, slots, columns, {}).to_pandas(
            types_mapper=pd.ArrowDtype
        )
        return frame

    def _read_page_columns(
        self, query_name: str, slots: TemplateValues, columns: TemplateValues, page: Mapping[str, Any]
    ) -> dict[str, Any]:
        table = self._read_arrow_table(query_name, slots, columns, page)
        return {name: table[name].drop_null().to_pandas() for name in columns}

    def _read_arrow_table(
        self, query_name: str, slots: TemplateValues, columns: TemplateValues, parameters: Mapping[str, Any]
    ) -> pa.Table:
        cypher = queries.load_query(query_name, columns=", ".join(columns.values()), **slots)
        with self._execute_raw(cypher, parameters) as result:
            return result.get_as_arrow().rename_columns(list(columns))

    def create_edges(self, edge: Edge, frame: pd.DataFrame) -> None:
        self._run_bulk_query("create_edges", frame, columns=_quote_names(frame.columns[2:]), **edge._asdict())

    def update_edges(self, edge: Edge, frame: pd.DataFrame) -> None:
        assignments = ", ".join(f"r.`{name}` = new_{name}" for name in frame.columns[2:])
        parameters = {"sources": frame["source"].unique().tolist()}
        self._run_bulk_query(
            "update_edges", frame.add_prefix("new_"), parameters, assignments=assignments, **edge._asdict()
        )

    def delete_edges(self, edge: Edge, frame: pd.DataFrame) -> None:
        self._run_bulk_query("delete_edges", frame, {"sources": frame["source"].unique().tolist()}, **edge._asdict())

    def close(self) -> None:
        self._database.close()
