"""Validate and run the Cypher that creates each kind of hyperedge."""

import re
from typing import Any

import queries
from graphstore.engines.store import Store
from graphstore.errors import InputError, StoreUnavailableError
from graphstore.manifest import GraphOptions, Manifest
from graphstore.schema import COMMON_PROPERTIES, DERIVED_NODES
from graphstore.schema.statements import find_parameter_names, normalize_statement, parse_safe_statements

ANCHOR_LABELS = ("Item", "Entity", "Concept", "Dialogue")  # the labels that a kind's statements may page over
GROWABLE_LABELS = ("Entity", "Concept")  # the labels along whose RELATED edges a hyperedge can grow
_GROWS_PATTERN = re.compile(r"^// Grows: *(\w+)", re.MULTILINE)
_REQUIRED_PROPERTIES = (*COMMON_PROPERTIES, *DERIVED_NODES["Hyperedge"], "hop")


def parse_growth_labels(cypher: str) -> list[str]:
    """Return the labels that the `// Grows:` comments of a kind's `cypher` name."""
    return _GROWS_PATTERN.findall(cypher)


def load_growth_fragments(label: str) -> dict[str, str]:
    """Return, by slot name, the Cypher that selects the nodes of `label` by which a hyperedge can grow."""
    return {name: queries.load_query(f"materialize/{name}", label=label) for name in ("expanded_members", "candidates")}


def load_custom_kinds(manifest: Manifest) -> dict[str, str]:
    """Return the Cypher of each of the manifest's kinds that is not identical to a built-in kind."""
    built_in_kinds = {kind: queries.load_query(f"hyperedges/{kind}") for kind in queries.list_query_names("hyperedges")}
    return {
        kind: cypher for kind, cypher in manifest.load_hyperedge_queries().items() if cypher != built_in_kinds.get(kind)
    }


def validate_custom_kinds(store: Store, manifest: Manifest) -> None:
    """Check each custom kind and run it on an empty page, to raise its errors before any hyperedge is deleted."""
    for kind, cypher in load_custom_kinds(manifest).items():
        try:
            _validate_kind_cypher(cypher)
            _run_statements(store, kind, cypher, manifest.graph, [{"dataset": manifest.name, "low": 0, "high": 0}])
        except StoreUnavailableError:
            raise
        except InputError as error:
            raise InputError(f"The hyperedge kind '{kind}': {error}") from None


def _validate_kind_cypher(cypher: str) -> None:
    if set(parse_growth_labels(cypher)) - set(GROWABLE_LABELS):
        raise InputError("`Grows:` must be Entity or Concept.")
    statements = parse_safe_statements(cypher)
    if not all({"dataset", "low", "high"} <= find_parameter_names(statement) for statement in statements):
        raise InputError("each statement must filter on one page: n.dataset = $dataset, $low <= n.hash < $high.")
    normalized_cypher = normalize_statement(" ".join(statements))
    if " DELETE " in normalized_cypher:
        raise InputError("it may not DELETE. The old hyperedges are removed before it runs.")
    for name in _REQUIRED_PROPERTIES:  # a hyperedge without them could be neither exported nor deleted
        if not re.search(rf"[{{,] {name.upper()} :", normalized_cypher):
            raise InputError(f"its CREATE sets no `{name}`. It must set {', '.join(_REQUIRED_PROPERTIES)}.")


def materialize_kind(store: Store, manifest: Manifest, kind: str, cypher: str, pages: list[dict[str, Any]]) -> None:
    """Run the `cypher` of `kind` on each of `pages`, then grow its hyperedges as its `// Grows:` comments request."""
    _run_statements(store, kind, cypher, manifest.graph, pages)
    for label in parse_growth_labels(cypher):
        _grow_hyperedges(store, manifest.name, kind, label, manifest.graph)


def _run_statements(store: Store, kind: str, cypher: str, options: GraphOptions, pages: list[dict[str, Any]]) -> None:
    for statement in parse_safe_statements(cypher):
        for page in pages:
            store.run_query(statement, **page, kind=kind, hub_degree=options.hub_degree, members=options.members)


def _grow_hyperedges(store: Store, dataset: str, kind: str, label: str, options: GraphOptions) -> None:
    cypher = queries.load_query(f"{store.engine_name}/grow", label=label, **load_growth_fragments(label))
    pages = store.iter_pages(dataset, label, has_high_fanout=True)
    hops = [{"hop": hop, "previous": hop - 1} for hop in range(1, options.hops + 1)]
    _run_statements(store, kind, cypher, options, [page | hop for page in pages for hop in hops])
