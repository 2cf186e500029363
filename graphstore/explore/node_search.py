"""Find an item, entity, word or user by its id or by an approximate name."""

from dataclasses import dataclass

import queries
from graphstore.errors import InputError
from graphstore.explore.dataset import StoredDataset
from graphstore.schema import build_node_keys
lazy from graphstore.text.names import NameIndex  # imports NumPy and RapidFuzz, which only a name search needs

# The keys are the user-facing node types. Matches with equal scores are listed in this order.
LABELS_BY_NODE_TYPE = {"item": "Item", "entity": "Entity", "word": "Concept", "user": "User"}
_TIE_BREAK_PROPERTIES = {"item": "popularity", "entity": "degree", "word": "degree", "user": "hash"}
# `NameIndex` scores a full-name match at least this high. Without the cap, `alien` would rank the word above the film.
_MAX_NAME_SCORE = 0.98
_ID_MATCH_SCORE = 2.0
_MAX_MATCHES = 6


@dataclass(frozen=True)
class NodeMatch:
    """A node that matches a search text."""

    type: str  # a key of LABELS_BY_NODE_TYPE
    id: str
    name: str

    def get_node_key(self, dataset: str) -> str:
        """Return the node's key in `dataset`."""
        return build_node_keys(dataset, LABELS_BY_NODE_TYPE[self.type], [self.id])[0]


def find_nodes(graph: StoredDataset, text: str, node_type: str | None = None) -> list[NodeMatch]:
    """Return the best matches for `text`, best first, or raise `InputError` if there is none."""
    if node_type and node_type not in LABELS_BY_NODE_TYPE:
        raise InputError(f"'{node_type}' is not one of {', '.join(LABELS_BY_NODE_TYPE)}.")
    scored_matches = [
        scored_match
        for searched_type in ([node_type] if node_type else LABELS_BY_NODE_TYPE)
        for scored_match in _score_matches(graph, text, searched_type)
    ]
    if not scored_matches:
        type_description = node_type or "item, entity, word or user"
        raise InputError(f"'{graph.name}' has no {type_description} like '{text}'. Try part of its name, or its id.")
    matches = list(dict.fromkeys(match for _, match in sorted(scored_matches, key=lambda pair: -pair[0])))
    # An item's entity has the item's title as its name, so it would appear as a duplicate.
    titles = {match.name for match in matches if match.type == "item"}
    return [match for match in matches if match.type != "entity" or match.name not in titles][:_MAX_MATCHES]


def _score_matches(graph: StoredDataset, text: str, node_type: str) -> list[tuple[float, NodeMatch]]:
    slots = {
        "label": LABELS_BY_NODE_TYPE[node_type],
        "name": "id" if node_type == "user" else "name",
        "weight": _TIE_BREAK_PROPERTIES[node_type],
    }
    (columns,) = graph.store.run_query(queries.load_query("explore/names", **slots), dataset=graph.name)
    ids, names, weights = (column or [] for column in columns)
    # A word's id equals its name, so it gets no bonus for an id match.
    scored_rows = [(ids.index(text), _ID_MATCH_SCORE)] if node_type != "word" and text in ids else []
    if node_type != "user":  # users match only exactly, as a similar id is a different user
        scored_rows += [
            (row, min(score, _MAX_NAME_SCORE))
            for row, score in NameIndex(names, weights).find_matches(text, _MAX_MATCHES)
        ]
    return [(score, NodeMatch(node_type, ids[row], names[row])) for row, score in scored_rows]
