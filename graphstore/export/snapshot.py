"""Convert the node and edge frames that were read from the store to a snapshot directory."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from graphstore.errors import InputError
from graphstore.events.fingerprint import get_event_sequence
from graphstore.export.catalogue import build_attribute_columns, index_skus
from graphstore.export.heterograph import Heterograph
from graphstore.export.interactions import build_interactions
from graphstore.export.text import Lexicon, join_unknown_words, map_to_vocabulary, select_top_tfidf_words
from graphstore.filesystem.atomic import move_atomically
from graphstore.filesystem.format_versions import SNAPSHOT_FORMAT
from graphstore.manifest import Manifest
from graphstore.readers.frames import to_categorical
from graphstore.schema import EDGES, INTERACTED, Edge
from graphstore.schema.digests import strip_catalogue_digest
from graphstore.schema.sorting import argsort_rows
from graphstore.schema.table_cache import CacheEntry, TableCache
from graphstore.snapshot import BoolArray, Dialogues, Graph, Hyperedges, IntArray, Ragged, archive
from graphstore.snapshot.types import ROLES, SPLITS, TRAIN
from graphstore.splitting.dialogues import UNLABELLED_COUNT_NAME
from graphstore.splitting.folds import find_splits
from graphstore.store.state import DatasetState
from graphstore.text.item_words import extract_item_words
from graphstore.text.tokens import tokenize_message
from graphstore.workspace import Workspace

_MEMBER_LABELS = ["Item", "Entity", "Concept"]
_SORT_COLUMNS = {  # other labels are sorted by `id`
    "Dialogue": ["position"],
    "Message": ["position", "turn"],
    "Review": ["key"],
    "Hyperedge": ["kind", "id", "key"],
    "Popularity": ["level"],
}


@dataclass
class _IndexedTables:
    """The graph's frames in an order that does not depend on the engine. Edges refer to nodes by row index."""

    nodes: dict[str, pd.DataFrame]
    edges: dict[Edge, pd.DataFrame]
    predicates: dict[str, list[str]]  # by label: the names that the `predicate` column of its edges indexes

    def get_column(self, label: str, column: str) -> list[Any]:
        """Return one property of all nodes of `label`."""
        return self.nodes[label][column].tolist()

    def encode_column(self, label: str, column: str, categories: tuple[str, ...]) -> IntArray:
        """Return one property of all nodes of `label`, as indices into `categories`."""
        return pd.Index(categories).get_indexer(pd.Index(self.nodes[label][column]))


def _index_tables(nodes: dict[str, pd.DataFrame], edges: dict[Edge, pd.DataFrame]) -> _IndexedTables:
    """Sort the frames, and replace node keys and predicates by indices. The arguments are modified."""
    if len(duplicates := nodes["Hyperedge"][nodes["Hyperedge"]["key"].duplicated()]):
        raise InputError(
            f"The hyperedge kind '{duplicates['kind'].iloc[0]}' creates two hyperedges with the same key. "
            "Correct its Cypher."
        )
    has_message = Edge("Dialogue", "HAS_MESSAGE", "Message")
    dialogue_position_by_message = (
        edges[has_message].set_index("target")["source"].map(nodes["Dialogue"].set_index("key")["position"])
    )
    nodes["Message"]["position"] = nodes["Message"]["key"].map(dialogue_position_by_message)
    nodes = {
        label: frame.sort_values(_SORT_COLUMNS.get(label, ["id"]), ignore_index=True) for label, frame in nodes.items()
    }
    keys = {label: pd.Index(frame["key"]) for label, frame in nodes.items()}
    predicates = {}
    for edge, frame in edges.items():
        for column, label in (("source", edge.source), ("target", edge.target)):
            endpoints = to_categorical(frame[column])
            frame[column] = keys[label].get_indexer(endpoints.categories)[endpoints.codes]
        if "predicate" in frame:
            frame["predicate"], predicate_names = pd.factorize(frame["predicate"], sort=True)
            predicates[edge.source] = predicate_names.tolist()
        if edge == INTERACTED:  # its endpoints determine the order
            pair_codes = frame["source"].to_numpy() * len(keys[edge.target]) + frame["target"].to_numpy()
            edges[edge] = frame.take(argsort_rows(pair_codes)).reset_index(drop=True)
        else:
            edges[edge] = frame.sort_values(list(frame.columns), ignore_index=True)
    return _IndexedTables(nodes, edges, predicates)


def _build_hyperedges(tables: _IndexedTables, heterograph: Heterograph) -> tuple[dict[str, Hyperedges], Ragged]:
    """Return the hyperedges of each kind except `dialogue`, and each dialogue's items as `[dialogue_count, *]`."""
    members, member_edges = heterograph.build_incidence("Hyperedge", "HAS_MEMBER", _MEMBER_LABELS, order_by="hop")
    hops = Ragged(members.offsets, member_edges["hop"].to_numpy())
    anchors = members.filter_values(hops.values == 0).to_padded(-1)[:, 0]
    hyperedges_by_kind = {}
    dialogue_item_pairs = np.zeros(0, np.int64), np.zeros(0, np.int64)
    for kind, group in tables.nodes["Hyperedge"].groupby("kind"):
        rows = group.index.to_numpy()
        if kind == "dialogue":
            dialogue_rows = pd.Index(tables.nodes["Dialogue"]["id"]).get_indexer(pd.Index(group["id"]))
            dialogue_item_pairs = dialogue_rows[members.take_rows(rows).row_indices], members.take_rows(rows).values
        else:
            hyperedges_by_kind[str(kind)] = Hyperedges(
                anchors[rows], members.take_rows(rows), hops.take_rows(rows).values
            )
    return hyperedges_by_kind, Ragged.from_pairs(*dialogue_item_pairs, len(tables.nodes["Dialogue"]))


def _list_item_genres(tables: _IndexedTables, heterograph: Heterograph) -> list[list[str]]:
    entity_ids, entity_names = tables.get_column("Entity", "id"), tables.get_column("Entity", "name")
    facts = tables.edges[Edge("Entity", "RELATED", "Entity")]
    is_genre = np.array([entity_id.startswith("genre:") for entity_id in entity_ids], bool)
    genres_by_entity = defaultdict(list)
    for head, tail in facts.loc[is_genre[facts["target"].to_numpy()], ["source", "target"]].to_numpy().tolist():
        genres_by_entity[head].append(entity_names[tail])
    return [genres_by_entity[entity] for entity in heterograph.get_edge_targets(Edge("Item", "SAME_AS", "Entity"))]


def _iter_item_words(tables: _IndexedTables, heterograph: Heterograph) -> Iterator[Iterable[str]]:
    titles, descriptions = tables.get_column("Item", "name"), tables.get_column("Item", "description")
    return map(extract_item_words, titles, _list_item_genres(tables, heterograph), descriptions, strict=True)


def _iter_message_words(tables: _IndexedTables) -> Iterator[list[str]]:
    title_spans = defaultdict(list)
    item_mentions = tables.edges[Edge("Message", "MENTIONS", "Item")]
    for message, position, length in item_mentions[["source", "position", "length"]].to_numpy().tolist():
        title_spans[message].append((position, length))
    return (
        tokenize_message(text, title_spans.get(row, ()))
        for row, text in enumerate(tables.get_column("Message", "text"))
    )


def _reindex_users(tables: _IndexedTables, user_rows: IntArray) -> tuple[list[str], IntArray]:
    """Return the ids of the distinct users in `user_rows`, and `user_rows` as indices into them. -1 is preserved."""
    unique_rows = np.unique(user_rows[user_rows >= 0])
    return (
        tables.nodes["User"]["id"].iloc[unique_rows].tolist(),
        np.where(user_rows < 0, -1, unique_rows.searchsorted(user_rows)),
    )


def _encode_words(tables: _IndexedTables, heterograph: Heterograph, is_training_message: BoolArray) -> CacheEntry:
    """Return the vocabulary as the values, and the word indices of each item, item's reviews and message as frames."""
    lexicon, item_by_review = Lexicon(), heterograph.get_edge_targets(Edge("Review", "REVIEWS", "Item"))
    message_words = lexicon.encode_texts(_iter_message_words(tables))
    item_words = lexicon.encode_texts(_iter_item_words(tables, heterograph))
    reviews_by_item = Ragged.from_pairs(item_by_review, np.arange(len(item_by_review)), len(item_words))
    review_words = select_top_tfidf_words(lexicon, reviews_by_item, tables.get_column("Review", "text"))
    vocabulary, vocabulary_indices = lexicon.build_vocabulary(
        item_words, review_words, message_words.take_rows(np.flatnonzero(is_training_message))
    )
    frames = {"rare": pd.DataFrame({"words": join_unknown_words(item_words, lexicon, vocabulary_indices)}, dtype=str)}
    for name, words in (("item", item_words), ("review", review_words), ("message", message_words)):
        encoded = map_to_vocabulary(words, vocabulary_indices, keep_unknown=name == "message")
        frames |= {f"{name} {field}": pd.DataFrame({field: getattr(encoded, field)}) for field in ("offsets", "values")}
    return CacheEntry(frames, vocabulary)


def _build_graph_and_dialogues(
    tables: _IndexedTables, heterograph: Heterograph, state: DatasetState, cache: TableCache
) -> tuple[Graph, Dialogues]:
    item_count, dialogue_count = len(tables.nodes["Item"]), len(tables.nodes["Dialogue"])
    item_entity_rows = heterograph.get_edge_targets(Edge("Item", "SAME_AS", "Entity"))
    split = tables.encode_column("Dialogue", "split", SPLITS)
    dialogue_by_message = tables.edges[Edge("Dialogue", "HAS_MESSAGE", "Message")]["source"].to_numpy()

    text_digests = {name: strip_catalogue_digest(digest) for name, digest in state.tables.items() if "User" not in name}
    word_frames, vocabulary = cache.memoize(
        "words",
        (json.loads(state.sources)["revision"], text_digests),
        lambda: _encode_words(tables, heterograph, split[dialogue_by_message] == TRAIN),
    )

    def get_words(name: str) -> Ragged:
        return Ragged(*(word_frames[f"{name} {field}"][field].to_numpy() for field in ("offsets", "values")))

    hyperedges, dialogue_hyperedges = _build_hyperedges(tables, heterograph)
    keywords, keyword_edges = heterograph.build_incidence("Item", "MENTIONS", ["Concept"], order_by="weight")
    popularity_edges = tables.edges[Edge("Item", "HAS_POPULARITY", "Popularity")]
    graph = Graph(
        language=state.language,
        event_sequence=get_event_sequence(state.sources),
        item_ids=tables.get_column("Item", "id"),
        titles=tables.get_column("Item", "name"),
        entity_ids=tables.get_column("Entity", "id"),
        entity_names=tables.get_column("Entity", "name"),
        nameable=np.flatnonzero(tables.nodes["Entity"]["nameable"]) + item_count,
        concepts=tables.get_column("Concept", "id"),
        vocabulary=vocabulary,
        item_entity=item_entity_rows + item_count,
        item_words=get_words("item"),
        item_keywords=keywords.filter_values(keyword_edges["weight"].to_numpy() >= 1),  # excludes the description's
        review_words=get_words("review"),
        rare_item_words=word_frames["rare"]["words"].tolist(),
        facts=heterograph.build_relations("Entity", tables.predicates["Entity"]),
        word_relations=heterograph.build_relations("Concept", tables.predicates["Concept"]),
        hyperedges=hyperedges,
        popularity=popularity_edges["count"].to_numpy(),
        popularity_level=popularity_edges["target"].to_numpy() + 1,
        item_attributes=build_attribute_columns(tables.get_column("Item", "attributes")),
        item_id_by_sku=index_skus(tables.get_column("Item", "id"), tables.get_column("Item", "skus")),
    )

    user_edges = tables.edges[Edge("User", "HAD", "Dialogue")]
    user_rows = np.full(dialogue_count, -1)
    user_rows[user_edges["target"]] = user_edges["source"]
    user_ids, user = _reindex_users(tables, user_rows)
    mentions, mention_edges = heterograph.build_incidence("Message", "MENTIONS", _MEMBER_LABELS, order_by="position")
    return graph, Dialogues(
        ids=tables.get_column("Dialogue", "id"),
        user_ids=user_ids,
        user=user,
        split=split,
        hyperedge=dialogue_hyperedges,
        starts=dialogue_by_message.searchsorted(np.arange(dialogue_count + 1)),
        role=tables.encode_column("Message", "role", ROLES),
        words=get_words("message"),
        mentions=mentions,
        polarity=mention_edges["polarity"].to_numpy(),
        is_split_given=UNLABELLED_COUNT_NAME not in state.counts,
    )


def _get_stored_pairs(tables: _IndexedTables, test_fold: int) -> pd.DataFrame:
    edges = tables.edges[INTERACTED]

    def get_endpoints(column: str, label: str, name: str) -> pd.Series[str]:
        return pd.Series(pd.Categorical.from_codes(edges[column], pd.Index(tables.nodes[label][name]), validate=False))

    user_keys, item_keys = get_endpoints("source", "User", "key"), get_endpoints("target", "Item", "key")
    split = find_splits(edges["fold"].to_numpy(), user_keys, item_keys, test_fold)
    return edges.assign(user_id=get_endpoints("source", "User", "id"), item=edges["target"], split=split)


def _build_rows(tables: _IndexedTables, heterograph: Heterograph) -> dict[str, dict[str, list[Any]]]:
    """Return rows.json: the texts, and the nodes of graph.dgl that graph.json and dialogues.json do not describe."""
    rows = {label: {"text": tables.get_column(label, "text")} for label in ("Message", "Review")}
    rows["Review"]["item"] = heterograph.get_edge_targets(Edge("Review", "REVIEWS", "Item")).tolist()
    rows["Hyperedge"] = {column: tables.get_column("Hyperedge", column) for column in ("kind", "id")}
    rows["User"] = {"id": tables.get_column("User", "id")}
    descriptions = tables.get_column("Item", "description")
    return rows | {"Item": {"genres": _list_item_genres(tables, heterograph), "description": descriptions}}


def export_snapshot(
    nodes: dict[str, pd.DataFrame],
    edges: dict[Edge, pd.DataFrame],
    manifest: Manifest,
    state: DatasetState,
    workspace: Workspace,
    cache: TableCache,
) -> Path:
    """Write the snapshot of `nodes` and `edges` atomically, and return its directory. Both arguments are modified.

    The snapshot's name ends with a hash of its content, so an identical existing snapshot is reused.
    """
    tables, snapshots_directory = _index_tables(nodes, edges), workspace.snapshots_directory
    node_counts = {label: len(frame) for label, frame in tables.nodes.items()}
    heterograph = Heterograph(node_counts, tables.edges)
    graph, dialogues = _build_graph_and_dialogues(tables, heterograph, state, cache)
    with workspace.create_staging_directory() as staging_directory:
        directory = staging_directory / "snapshot"
        directory.mkdir()
        archive.write_archive(directory, "graph", graph)
        archive.write_archive(directory, "dialogues", dialogues)
        test_fold = manifest.split.fold
        stored_pairs = _get_stored_pairs(tables, test_fold)
        interactions = build_interactions(stored_pairs, graph, dialogues, test_fold, state.counts)
        archive.write_archive(directory, "interactions", interactions)
        rows = _build_rows(tables, heterograph)
        (directory / "rows.json").write_text(json.dumps(rows, ensure_ascii=False), encoding="utf-8")
        digest = hashlib.sha256()
        for path in sorted(directory.iterdir()):
            digest.update(path.read_bytes())
        for edge in EDGES:
            digest.update(pd.util.hash_pandas_object(tables.edges[edge]).to_numpy().tobytes())
        name = f"{manifest.name}-{digest.hexdigest()[:16]}"
        if not (snapshots_directory / name).exists():
            heterograph.save(directory / "graph.dgl")
            header = {
                "format": SNAPSHOT_FORMAT,
                "name": name,
                "dataset": manifest.name,
                "nodes": node_counts,
                "edges": {str(edge): len(tables.edges[edge]) for edge in EDGES},
                "sources": json.loads(state.sources),
                "options": json.loads(state.options),
            }
            (directory / "snapshot.json").write_text(json.dumps(header, indent=2), encoding="utf-8")
            move_atomically(directory, snapshots_directory / name)
    return snapshots_directory / name
