"""Build the DGL heterograph and derive index arrays from it. No other module imports DGL."""

import os
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from graphstore.filesystem.disk_space import write_through_pipe
from graphstore.schema import Edge
from graphstore.snapshot import BoolArray, IntArray, Ragged, Relations

os.environ["DGLBACKEND"] = "pytorch"  # if unset, DGL prints to standard output and writes to the home directory
import dgl

DGL_VERSION: str = dgl.__version__  # DGL is bundled (see hatch_build.py), so importlib.metadata does not list it
_RELATION_FANOUT = 8  # sampled incoming edges per node and relation


def load_graph(path: Path) -> dgl.DGLGraph:
    """Load the graph that `Heterograph.save` wrote to `path`."""
    return dgl.load_graphs(str(path))[0][0]


def sample_edges(targets: IntArray, fanout: int) -> BoolArray:
    """Return a mask that selects up to `fanout` random edges per target. `targets` and the mask are `[edge_count]`.

    The sample is the top-k of seeded random weights, as the result of `sample_neighbors` depends on the threads.
    """
    is_sampled = np.ones(len(targets), bool)
    target_indices = pd.factorize(targets)[0]
    if len(edges := np.flatnonzero((np.bincount(target_indices) > fanout)[target_indices])):
        endpoints = torch.from_numpy(target_indices[edges])
        graph = dgl.graph((endpoints, endpoints))
        graph.edata["priority"] = torch.from_numpy(_draw_priorities(len(targets))[edges])
        is_sampled[edges] = False
        is_sampled[edges[dgl.sampling.select_topk(graph, fanout, "priority").edata[dgl.EID].numpy()]] = True
    return is_sampled


@lru_cache(maxsize=1)  # the pairs are sampled by user and then by item
def _draw_priorities(edge_count: int) -> NDArray[np.float64]:
    return np.random.default_rng(0).permutation(edge_count).astype(np.float64)


class Heterograph:
    """A dataset's graph in DGL, with one node type per label.

    In the frames of `edges`, `source` and `target` are row indices within their label, and all columns are numeric.
    """

    def __init__(self, node_counts: Mapping[str, int], edges: Mapping[Edge, pd.DataFrame]) -> None:
        def to_tensor(frame: pd.DataFrame, column: str) -> torch.Tensor:
            return torch.from_numpy(frame[column].to_numpy(copy=True))

        endpoints = {
            tuple(edge): (to_tensor(frame, "source"), to_tensor(frame, "target")) for edge, frame in edges.items()
        }
        self._graph = dgl.heterograph(endpoints, num_nodes_dict=dict(node_counts))
        for edge, frame in edges.items():
            for column in frame.columns[2:]:
                self._graph.edges[tuple(edge)].data[column] = to_tensor(frame, column)
        self._node_offsets = {  # a row index plus its label's offset is the snapshot's node index
            "Item": 0,
            "Entity": node_counts["Item"],
            "Concept": node_counts["Item"] + node_counts["Entity"],
        }

    def save(self, path: Path) -> None:
        """Write the graph to `path` in DGL's binary format."""
        with write_through_pipe(path) as pipe_path:  # DGL ignores a failure of its last write
            dgl.save_graphs(str(pipe_path), [self._graph])

    def get_edge_targets(self, edge: Edge) -> IntArray:
        """Return each source node's target row, or -1, as `[source_count]`. A source has at most one such `edge`."""
        sources, targets = self._graph.edges(etype=tuple(edge))
        target_by_source = np.full(self._graph.num_nodes(edge.source), -1)
        target_by_source[sources.numpy()] = targets.numpy()
        return target_by_source

    def build_relations(self, label: str, predicates: list[str]) -> Relations:
        """Return the RELATED edges between the nodes of `label`, followed by their reverses."""
        forward = self._graph.edge_type_subgraph([(label, "RELATED", label)])
        bidirectional = dgl.add_reverse_edges(forward, copy_ndata=False, copy_edata=True)
        head, tail = (rows.numpy() + self._node_offsets[label] for rows in bidirectional.edges())
        is_reverse = np.arange(bidirectional.num_edges()) >= forward.num_edges()
        relation = bidirectional.edata["predicate"].numpy() + len(predicates) * is_reverse
        return Relations(
            predicates, head, relation, tail, sample_edges(tail * 2 * len(predicates) + relation, _RELATION_FANOUT)
        )

    def build_incidence(
        self, source_label: str, edge_type: str, target_labels: list[str], order_by: str
    ) -> tuple[Ragged, pd.DataFrame]:
        """Return the node indices of each source's targets, as `[source_count, *]`, and the edges' properties.

        Each row is sorted by the edge property `order_by`, then by node. The frame is aligned with the values.
        """
        frames = []
        for label in target_labels:
            canonical_type = (source_label, edge_type, label)
            sources, targets = (rows.numpy() for rows in self._graph.edges(etype=canonical_type))
            properties = {name: values.numpy() for name, values in self._graph.edges[canonical_type].data.items()}
            frames.append(pd.DataFrame({"source": sources, "node": targets + self._node_offsets[label]} | properties))
        edges = pd.concat(frames).sort_values(["source", order_by, "node"])
        source_count = self._graph.num_nodes(source_label)
        return Ragged.from_pairs(edges["source"].to_numpy(), edges["node"].to_numpy(), source_count), edges
