"""Outputs and gradients of the HGT layer, compared with DGL's on a graph with explicit preference edges."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from benchmarks.dgl_awing import build_dgl_hgt, build_explicit_graph
from graphstore.snapshot import Ragged
from models.layers.hgt import HGT
from models.layers.typed_edges import EdgeChunks, FactEdges


def chunk_edges(sources, targets, target_rows, edge_types, types=None):
    edges_by_target = Ragged.from_pairs(targets - target_rows.start, np.arange(len(targets)), len(target_rows))
    return EdgeChunks(edges_by_target, sources, edge_types, torch.device("cpu"), types).select_all_edges(
        target_rows.start
    )


@pytest.mark.parametrize(("seed", "chunks_facts"), [(0, False), (1, False), (2, True)])
def test_hgt_matches_dgl(seed, chunks_facts):
    rng, nodes_per_type, node_count = np.random.default_rng(seed), [12, 8, 10], 30
    torch.manual_seed(seed)
    layer = HGT(12, 3, len(nodes_per_type), 9, 0.0)
    for weight in layer.parameters():
        torch.nn.init.normal_(weight, std=0.5)
    head, relation, tail = rng.integers(20, size=60), rng.integers(3, size=60), rng.integers(18, size=60)
    user, item = 20 + rng.integers(9, size=50), (12 * rng.random(50) ** 3).astype(np.int64)
    edges = [
        chunk_edges(head, tail, range(20), slice(0, 3), relation)
        if chunks_facts
        else FactEdges(head, relation, tail, node_count, 3),
        chunk_edges(user, item, range(12), slice(3, 6)),
        chunk_edges(item, user, range(20, 30), slice(6, 9)),
    ]
    x = torch.randn(node_count, 12, requires_grad=True)
    x_by_type = dict(enumerate(x.split(nodes_per_type)))
    actual = torch.cat(layer(x_by_type, x_by_type, edges))

    dgl_layer = build_dgl_hgt(layer)
    graph, edge_types = build_explicit_graph(head, relation, tail, user, item, node_count, 3, 3)
    node_types = torch.arange(3).repeat_interleave(torch.tensor(nodes_per_type))
    expected = dgl_layer(graph, x, node_types, edge_types, presorted=True)
    assert_close(actual, expected, rtol=1e-4, atol=1e-4)

    output_gradient = torch.randn_like(actual)
    (expected_x_gradient,) = torch.autograd.grad(expected, x, output_gradient, retain_graph=True)
    expected.backward(output_gradient)
    x.grad = None
    actual.backward(output_gradient)
    assert_close(x.grad, expected_x_gradient, rtol=1e-3, atol=1e-4)
    # Replace each parameter by its gradient, so that `build_dgl_hgt` converts the gradients to DGL's layout.
    for weight in layer.parameters():
        assert weight.grad.any()
        weight.data = weight.grad
    expected_gradients = {name: weight.grad for name, weight in dgl_layer.named_parameters()}
    assert_close(build_dgl_hgt(layer).state_dict(), expected_gradients, rtol=1e-3, atol=1e-4)
