"""Load and run the queries in queries/saved. Each file's header declares its purpose, parameters and defaults."""

import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import queries
from graphstore.engines.store import QueryResult
from graphstore.errors import InputError
from graphstore.explore.dataset import StoredDataset, open_dataset
from graphstore.explore.node_search import find_nodes
from graphstore.schema.statements import inline_parameters
from graphstore.store.consistent_read import DEFAULT_TIMEOUT_SECONDS
from graphstore.store.query import run_read_query
from graphstore.workspace import Workspace

log = logging.getLogger(__name__)

MAX_PARAMETER_VALUE = 10**6  # for integer parameters
_NODE_TYPE_BY_PARAMETER = {"item": "item", "other": "item", "entity": "entity", "word": "word", "user": "user"}
_DERIVED_DATA_PATTERN = re.compile(r":(?:Hyperedge|Popularity)\b|\.degree\b")  # such a query needs materialization


@dataclass(frozen=True)
class SavedQuery:
    """A read-only Cypher query that is bundled with the package."""

    name: str
    purpose: str
    parameters: dict[str, int | None]  # name -> integer default, or None for a text parameter
    cypher: str

    @classmethod
    def from_name(cls, name: str) -> Self:
        """Load the saved query `name` and parse its header."""
        if name not in (available_names := queries.list_query_names("saved")):
            raise InputError(f"No saved query '{name}'. The saved queries are: {', '.join(available_names)}.")
        cypher = queries.load_query(f"saved/{name}")
        declarations = re.findall(
            r"\$(\w+)(?: = (\d+))?", "".join(re.findall(r"^// Parameters:.*", cypher, re.MULTILINE))
        )
        defaults = {key: int(default) if default else None for key, default in declarations}
        return cls(name, cypher.splitlines()[0].removeprefix("// "), defaults, cypher)

    @property
    def usage(self) -> str:
        """Return the parameters with their defaults, as in `dataset, limit=25`."""
        return ", ".join(key if default is None else f"{key}={default}" for key, default in self.parameters.items())

    def run_query(
        self, workspace: Workspace, arguments: Mapping[str, Any], timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS
    ) -> QueryResult:
        """Resolve the user's `arguments` and run the query."""
        return run_read_query(
            workspace, self.cypher, self.resolve_parameters(workspace, arguments, timeout_seconds), timeout_seconds
        )

    def fetch_rows(self, graph: StoredDataset, **values: Any) -> list[dict[str, Any]]:
        """Run the query on an open dataset. `values` are not validated or resolved, so nodes must be passed by id."""
        columns, rows = graph.store.execute_query(self.cypher, self.parameters | {"dataset": graph.name} | values)
        return [dict(zip(columns, row, strict=True)) for row in rows]

    def resolve_parameters(
        self, workspace: Workspace, arguments: Mapping[str, Any], timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS
    ) -> dict[str, Any]:
        """Validate `arguments` and return a value for every parameter.

        Defaults are filled in, `dataset` defaults to the store's only dataset, and node names are resolved to ids.
        """
        usage_message = f"'{self.name}' takes {self.usage or 'no parameters'}"
        if unknown_keys := arguments.keys() - self.parameters.keys():
            raise InputError(f"{usage_message}, not {min(unknown_keys)}.")
        values = {
            key: self._convert_argument(key, arguments.get(key, default)) for key, default in self.parameters.items()
        }
        if missing_keys := [key for key in values if values[key] is None and key != "dataset"]:
            raise InputError(f"{usage_message}. Pass {missing_keys[0]}=NAME.")
        if "dataset" in values:
            with open_dataset(workspace, values["dataset"], timeout_seconds) as graph:
                if _DERIVED_DATA_PATTERN.search(self.cypher):
                    graph.require_hyperedges()
                values["dataset"] = graph.name
                for key in [key for key in values if key in _NODE_TYPE_BY_PARAMETER]:
                    match = find_nodes(graph, values[key], _NODE_TYPE_BY_PARAMETER[key])[0]
                    log.info("%s: %s", key, match.name)
                    values[key] = match.id
        return values

    def _convert_argument(self, key: str, value: Any) -> Any:
        if self.parameters[key] is None:
            return None if value is None else str(value)
        if not (re.fullmatch(r"[0-9]{1,7}", str(value)) and 1 <= int(value) <= MAX_PARAMETER_VALUE):
            raise InputError(f"{key} must be an integer from 1 to {MAX_PARAMETER_VALUE:,}, not '{value}'.")
        return int(value)

    def format_for_browser(self, values: Mapping[str, Any]) -> str:
        """Return one statement with `values` inlined, since Neo4j Browser displays no rows after a `:param` line."""
        return inline_parameters(self.cypher.rstrip(), values)


def list_saved_queries() -> list[SavedQuery]:
    """Load all saved queries."""
    return [SavedQuery.from_name(name) for name in queries.list_query_names("saved")]
