"""The Neo4j implementation of `Store`, and its read-only variant with query limits."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import batched
from pathlib import Path
from typing import Any

import neo4j
import pandas as pd
from neo4j import graph, vector

import queries
from graphstore.engines.bolt import BoltConnection
from graphstore.engines.lease import Lease
from graphstore.engines.store import QueryLimits, QueryResult, Store, build_ownership_condition, to_json_scalar
from graphstore.errors import StoreUnavailableError
from graphstore.schema import EDGES, NODES, Edge

_WRITER_THREAD_COUNT = 2  # the lease serializes commits, so one batch can run while another commits
_INDEXED_PROPERTIES = {"lookup": ("key",), "page": ("dataset", "hash")}  # by the suffix of the index name


def _format_property_map(frame: pd.DataFrame, first_column: int = 0) -> str:
    """Return the entries of a Cypher map that reads the columns from `first_column` on from the list `row`."""
    return ", ".join(f"{name}: row[{index}]" for index, name in enumerate(frame.columns) if index >= first_column)


def _encode_rows(frame: pd.DataFrame) -> dict[str, Any]:
    return {"rows": frame.to_numpy(dtype=object).tolist()}


def _encode_edges(frame: pd.DataFrame, endpoints: Mapping[str, pd.Series[int]]) -> dict[str, Any]:
    """Return the parameters of neo4j/match_endpoints.

    The columns `source` and `target` of `frame` are positions in `endpoints`, whose series map keys to node ids.
    """
    parameters: dict[str, Any] = {}
    for column, node_ids in endpoints.items():
        codes, positions = frame[column].factorize(sort=True)
        frame, batch_ids = frame.assign(**{column: codes}), node_ids.take(pd.Index(positions).to_numpy())
        parameters |= {f"{column}_ids": batch_ids.tolist(), f"{column}_keys": batch_ids.index.tolist()}
    return parameters | _encode_rows(frame)


def load_node_query(query_name: str, label: str, **slots: str) -> str:
    """Return a query of queries/neo4j that looks up nodes of `label` by key."""
    match_node = queries.load_query("neo4j/match_node", label=label)
    return queries.load_query(f"neo4j/{query_name}", match_node=match_node, **slots)


def build_incident_ownership_condition(label: str, edges: Iterable[Edge]) -> str:
    """Return a Cypher condition that `(n)-[r]-(m)` is one of `edges` within the dataset of `n`, which has `label`."""
    alternatives = [
        f"(r:{edge.type} AND {endpoint}(r) = n AND m:{other_label} AND {build_ownership_condition(edge)})"
        for edge in edges
        for endpoint, own_label, other_label in (
            ("startNode", edge.source, edge.target),
            ("endNode", edge.target, edge.source),
        )
        if own_label == label
    ]
    return f"coalesce(m.dataset = n.dataset AND m.hash >= 0 AND ({' OR '.join(alternatives) or 'false'}), false)"


class Neo4jStore(Store):
    """A store in a Neo4j database, which other hosts and applications may use concurrently."""

    engine_name = "neo4j"
    is_shared = True
    page_size = 2_000
    batch_size = 10_000  # rows per write transaction

    def __init__(self, environment: Mapping[str, str], *, read_only: bool = False) -> None:
        self._bolt = BoltConnection(environment)
        self._read_only = read_only
        self._lease: Lease | None = None
        self._created_ids: dict[str, pd.Series[int]] = {}  # by label and key: the nodes of the last `create_nodes`

    def execute_query(self, cypher: str, parameters: Mapping[str, Any]) -> QueryResult:
        """Run one statement as one transaction. Under a lease, a write commits only if the lease is still held."""
        lease = self._lease

        @neo4j.unit_of_work(metadata={"tailgraph_lease": lease.token} if lease else None)
        def run_transaction(transaction: neo4j.ManagedTransaction) -> QueryResult:
            cursor = transaction.run(cypher, dict(parameters))
            result = QueryResult(list(cursor.keys()), [list(record) for record in cursor])
            if lease and cursor.consume().counters.contains_updates:
                lease.renew(lambda renewal, values: transaction.run(renewal, dict(values)).values(), has_written=True)
            return result

        with self._bolt.open_session(read_only=self._read_only) as session:
            return session.execute_read(run_transaction) if self._read_only else session.execute_write(run_transaction)

    def _run_autocommit(self, cypher: str, parameters: Mapping[str, Any]) -> list[list[Any]]:
        with self._bolt.open_session(read_only=self._read_only) as session:
            return session.run(cypher, dict(parameters)).values()

    @contextmanager
    def hold_lease(self, dataset: str, journal_path: Path) -> Iterator[None]:
        lease = Lease(self._run_autocommit, dataset)
        with lease.hold(journal_path):
            self._lease = lease
            try:
                yield
            finally:
                self._lease = None

    def confirm_lease(self) -> None:
        assert self._lease
        self._lease.renew()

    def is_leased(self, dataset: str) -> bool:
        return Lease(self._run_autocommit, dataset).is_held()

    def to_json_value(self, value: Any) -> Any:
        if isinstance(value, graph.Path):
            return self.to_json_value(list(value.nodes))
        if isinstance(value, vector.Vector):
            return self.to_json_value(value.to_native())
        if isinstance(value, dict | graph.Node | graph.Relationship):
            return {key: self.to_json_value(element) for key, element in value.items()}
        if isinstance(value, list):
            return [self.to_json_value(element) for element in value]
        return to_json_scalar(value)

    def create_schema(self) -> None:
        """Create the missing indexes. They are matched by label and properties, so a foreign index is reused."""
        index_rows = self.run_query(queries.load_query("neo4j/indexes"))
        existing_indexes = {(label, *properties) for _, label, properties in index_rows}
        statements = []
        for label in NODES:
            for suffix, properties in _INDEXED_PROPERTIES.items():
                if (label, *properties) not in existing_indexes:
                    slots = {
                        "index": f"tailgraph_{label}_{suffix}",
                        "properties": ", ".join(f"n.{name}" for name in properties),
                    }
                    statements.append(queries.load_query("neo4j/index", label=label, **slots))
        if ("Dataset", "key", "dataset", "hash") not in existing_indexes:
            statements.append(queries.load_query("neo4j/constraint"))
        for statement in [*statements, queries.load_query("neo4j/await_indexes")] if statements else ():
            self.run_query(statement)

    def _run_batches(
        self,
        cypher: str,
        frame: pd.DataFrame,
        encode_batch: Callable[[pd.DataFrame], dict[str, Any]] = _encode_rows,
        thread_count: int = 1,
    ) -> list[list[Any]]:
        """Run `cypher` with the parameters of each batch of `frame`, and return all result rows in order."""

        def run_batch(start: int) -> list[list[Any]]:
            return self.run_query(cypher, **encode_batch(frame.iloc[start : start + self.batch_size]))

        with ThreadPoolExecutor(thread_count) as pool:
            return [row for rows in pool.map(run_batch, range(0, len(frame), self.batch_size)) for row in rows]

    def _find_node_ids(self, label: str, keys: pd.Index[str]) -> pd.Series[int]:
        """Return the id of the node with each of the distinct `keys`, or -1. An id is only a hint, as it can be reused.

        The key index is searched only for nodes that were not just created, because a search costs as much as a write.
        """
        node_ids = self._created_ids.get(label, pd.Series(dtype=int)).reindex(keys, fill_value=-1)
        unknown_keys = pd.DataFrame({"key": keys[node_ids.to_numpy() < 0].sort_values()})
        for found_keys, found_ids in self._run_batches(load_node_query("find_node_ids", label), unknown_keys):
            node_ids.iloc[keys.get_indexer(found_keys)] = found_ids
        return node_ids

    def run_edge_query(
        self, query_name: str, edge: Edge, frame: pd.DataFrame, thread_count: int = 1, **parameters: Any
    ) -> list[list[Any]]:
        """Run a query of queries/neo4j on the rows of the edge frame `frame` in batches, and return all result rows."""
        if frame.empty:
            return []
        cypher = queries.load_query(
            f"neo4j/{query_name}",
            match_endpoints=queries.load_query("neo4j/match_endpoints"),
            type=edge.type,
            properties=_format_property_map(frame, 2),
            ownership_condition=build_ownership_condition(edge),
        )
        endpoints = {}
        for column, label in (("source", edge.source), ("target", edge.target)):
            codes, keys = frame[column].factorize(sort=True)
            frame = frame.assign(**{column: codes})
            endpoints[column] = self._find_node_ids(label, pd.Index(keys).astype(str))
        frame = frame.sort_values(["source", "target"])
        return self._run_batches(
            cypher, frame, lambda batch: _encode_edges(batch, endpoints) | parameters, thread_count
        )

    def create_nodes(self, label: str, frame: pd.DataFrame) -> None:
        cypher = queries.load_query("neo4j/create_nodes", label=label, properties=_format_property_map(frame))
        frame = frame.sort_values("key")  # a batch modifies few pages of the key index
        rows = self._run_batches(cypher, frame, thread_count=_WRITER_THREAD_COUNT)
        self._created_ids[label] = pd.Series([node_id for (ids,) in rows for node_id in ids], frame["key"], dtype=int)

    def update_nodes(self, label: str, frame: pd.DataFrame) -> None:
        self._run_batches(load_node_query("update_nodes", label, properties=_format_property_map(frame, 1)), frame)

    def delete_nodes(self, keys: Mapping[str, list[str]]) -> None:
        """Delete nodes in batches. Raise StoreUnavailableError if one has a foreign relationship, which is kept."""
        self._delete_in_steps(keys, is_foreign=False)

    def delete_foreign_edges(self, keys: Mapping[str, list[str]]) -> None:
        """Delete the relationships that other clients created on the nodes in `keys`, which lists them by label."""
        self._delete_in_steps(keys, is_foreign=True)

    def _delete_in_steps(self, keys: Mapping[str, list[str]], *, is_foreign: bool) -> None:
        """Delete a bounded number of relationships per transaction, as a transaction keeps its deletions in memory."""
        parameters = {"max_edges": self.batch_size * 5, "keeps_nodes": is_foreign}
        for label, label_keys in keys.items():
            condition = build_incident_ownership_condition(label, EDGES)
            cypher = load_node_query("delete_nodes", label, condition=f"NOT {condition}" if is_foreign else condition)
            for batch in batched(dict.fromkeys(label_keys), self.batch_size // 5, strict=False):
                while not self.run_query(cypher, keys=list(batch), **parameters)[0][0]:
                    pass

    def create_edges(self, edge: Edge, frame: pd.DataFrame) -> None:
        count_rows = self.run_edge_query("create_edges", edge, frame, _WRITER_THREAD_COUNT)
        if (created_count := sum(count for (count,) in count_rows)) != len(frame):
            raise StoreUnavailableError(
                f"Neo4j created {created_count} of {len(frame)} {edge.type} relationships: another client is "
                "modifying this dataset's nodes. Run the command again once it has stopped."
            )

    def update_edges(self, edge: Edge, frame: pd.DataFrame) -> None:
        self.run_edge_query("update_edges", edge, frame)

    def delete_edges(self, edge: Edge, frame: pd.DataFrame) -> None:
        self.run_edge_query("delete_edges", edge, frame)

    def delete_dataset(self, dataset: str) -> None:
        """Delete `dataset`. Its Dataset node stores the lease, so it only loses its state until that is released."""
        labels = [label for label in reversed(NODES) if label != "Dataset"]  # most relationships go with their source
        self.delete_nodes({label: self.read_keys(dataset, label) for label in labels})
        self.run_query(queries.load_query("neo4j/clear_state"), dataset=dataset)

    def close(self) -> None:
        self._bolt.close()


class Neo4jReader(Neo4jStore):
    """A read-only Neo4j store that enforces `limits` on each statement."""

    def __init__(self, environment: Mapping[str, str], limits: QueryLimits) -> None:
        super().__init__(environment, read_only=True)
        self._limits = limits
        self._futures: list[Future[Any]] = []

    def _read_dataset_nodes(self) -> QueryResult:
        return super().execute_query(queries.load_query("store/datasets"), {})

    def execute_query(self, cypher: str, parameters: Mapping[str, Any]) -> QueryResult:
        def fetch_rows(cursor: neo4j.Result) -> QueryResult:
            columns = list(cursor.keys())
            rows = [list(record) for record in cursor.fetch(self._limits.max_rows + 1)]
            self._limits.check_row_count(len(rows))
            return QueryResult(columns, rows)

        return self._run_with_timeout(cypher, parameters, fetch_rows)

    def explain_query(self, cypher: str, parameters: Mapping[str, Any]) -> str | None:
        """Plan `cypher` without running it, and return its query type, which is "r" if it only reads."""
        return self._run_with_timeout(f"EXPLAIN {cypher}", parameters, lambda cursor: cursor.consume().query_type)

    def _run_with_timeout[T](
        self, cypher: str, parameters: Mapping[str, Any], read_result: Callable[[neo4j.Result], T]
    ) -> T:
        """Run the statement in a thread, and stop waiting for it at the timeout.

        The server also receives the timeout, but checks it only every 2 s and never within an expression.
        """
        future: Future[T] = Future()

        def run_statement() -> None:
            """Resolve `future` only after the session has closed, so that the caller can then close the driver."""
            try:
                with (
                    self._bolt.open_session(read_only=True) as session,
                    session.begin_transaction(timeout=self._limits.timeout_seconds) as transaction,
                ):
                    result = read_result(transaction.run(cypher, dict(parameters)))
                future.set_result(result)
            except Exception as error:
                future.set_exception(error)

        self._futures = [*self._list_pending_futures(), future]
        threading.Thread(target=run_statement, daemon=True).start()
        try:
            return future.result(self._limits.timeout_seconds)
        except TimeoutError:
            raise self._limits.make_timeout_error() from None

    def _list_pending_futures(self) -> list[Future[Any]]:
        return [future for future in self._futures if not future.done()]

    def close(self) -> None:
        """Close the driver once every timed-out statement has ended, because closing a busy connection is unsafe."""
        if pending_futures := self._list_pending_futures():
            pending_futures[0].add_done_callback(lambda _: self.close())
        else:
            super().close()
