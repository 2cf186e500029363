"""Outputs and gradients of HyCoRec's layers, compared with those of PyTorch, PyTorch Geometric and DGL."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from benchmarks.reference_hycorec import ReferenceHyCoRec, build_pyg_hconv, build_pyg_rgcn, build_torch_attention
from graphstore.export.heterograph import dgl
from graphstore.snapshot import Ragged
from graphstore.snapshot.types import TEST
from models.hycorec.model import HyCoRec
from models.layers.attention import MultiHeadAttention
from models.layers.hconv import HConv, HypergraphBatch
from models.layers.rgcn import RGCN, RelationalEdges
from models.layers.sparse import Sparse
from models.matrices import normalized
from models.metadata.plan import make_plan

NODE_COUNT, DIM = 30, 8


def assert_outputs_and_gradients_close(actual, actual_inputs, expected, expected_inputs):
    assert_close(actual, expected, rtol=1e-4, atol=1e-4)
    output_gradient = torch.randn_like(actual)
    actual_gradients = torch.autograd.grad(actual, actual_inputs, output_gradient)
    expected_gradients = torch.autograd.grad(expected, expected_inputs, output_gradient)
    assert all(gradient.any() for gradient in actual_gradients)
    assert_close(actual_gradients, expected_gradients, rtol=1e-3, atol=1e-3)


@pytest.fixture(params=range(3))
def rng(request):
    """Seed torch, and return a NumPy generator with the same seed."""
    torch.manual_seed(request.param)
    return np.random.default_rng(request.param)


@pytest.fixture
def rgcn_case(rng):
    """Run an R-GCN on a random graph with self-loops, duplicate edges, isolated nodes and an unused relation."""
    head, tail = rng.integers(NODE_COUNT - 4, size=(2, 150))
    relation = rng.integers(4, size=150)
    layer, x = RGCN(DIM, 5, 3), torch.randn(NODE_COUNT, DIM, requires_grad=True)
    torch.nn.init.normal_(layer.root)
    torch.nn.init.normal_(layer.bias)
    output = layer(x, RelationalEdges(head, relation, tail, NODE_COUNT, 5))
    return layer, x, output, *map(torch.from_numpy, (head, relation, tail))


def test_rgcn_matches_pyg(rgcn_case):
    layer, x, actual, head, relation, tail = rgcn_case
    pyg_layer = build_pyg_rgcn(layer)
    pyg_weights = [pyg_layer.weight, pyg_layer.comp, pyg_layer.root, pyg_layer.bias]
    expected = pyg_layer(x, torch.stack([head, tail]), relation)
    assert_outputs_and_gradients_close(actual, [x, *layer.parameters()], expected, [x, *pyg_weights])


def test_rgcn_matches_dgl(rgcn_case):
    layer, x, actual, head, relation, tail = rgcn_case
    dgl_layer = dgl.nn.RelGraphConv(DIM, DIM, 5, "basis", 3)
    dgl_weights = [dgl_layer.linear_r.W, dgl_layer.linear_r.coeff, dgl_layer.loop_weight, dgl_layer.h_bias]
    for dgl_weight, weight in zip(dgl_weights, layer.parameters(), strict=True):
        dgl_weight.data = weight.detach().clone()
    neighbour_counts = ((tail[:, None] == tail) & (relation[:, None] == relation)).sum(1, keepdim=True)
    expected = dgl_layer(dgl.graph((head, tail), num_nodes=NODE_COUNT), x, relation, 1 / neighbour_counts)
    assert_outputs_and_gradients_close(actual, [x, *layer.parameters()], expected, [x, *dgl_weights])


def apply_dgl_hconv(x, incidence, weight):
    """Compute one head's convolution as two mean aggregations: from nodes to hyperedges, and back."""
    node, edge = incidence
    counts = {"node": len(x), "edge": int(edge.max()) + 1}
    graph = dgl.heterograph({("node", "in", "edge"): (node, edge), ("edge", "has", "node"): (edge, node)}, counts)
    mean_layer = dgl.nn.GraphConv(DIM, DIM, norm="right", weight=False, bias=False)
    hyperedge_means = mean_layer(graph["in"], (x, x.new_zeros(counts["edge"], DIM)), weight=weight)
    return mean_layer(graph["has"], (hyperedge_means, x))


@pytest.mark.parametrize("library", ["pyg", "dgl"])
@pytest.mark.parametrize("layer_count", [1, 2, 3])
def test_batched_hconv_matches_loop_over_hypergraphs(rng, layer_count, library):
    hyperedges = Ragged.from_lists([rng.choice(NODE_COUNT, rng.integers(1, 7), False).tolist() for _ in range(12)])
    hyperedge_rows = Ragged.from_lists([rng.choice(12, size, False).tolist() for size in (4, 0, 1, 9)])
    hconv, x = HConv(DIM, 3, layer_count), torch.randn(NODE_COUNT, DIM, requires_grad=True)
    batch = HypergraphBatch(hyperedge_rows, hyperedges, NODE_COUNT)
    nodes_by_hypergraph = hyperedge_rows.expand_values(hyperedges).deduplicate_values()
    means = Sparse(normalized(hyperedges.matrix(NODE_COUNT))) @ x
    readouts = batch.build_node_readout(nodes_by_hypergraph), batch.build_mean_readout()
    actual = torch.cat([hconv(Sparse(batch.propagate_readout(readout, layer_count)) @ means) for readout in readouts])

    node_outputs, mean_outputs = [], []
    for index in range(len(hyperedge_rows)):
        nodes, members = nodes_by_hypergraph[index].tolist(), hyperedges.take_rows(hyperedge_rows[index])
        incidence = torch.tensor([[nodes.index(node) for node in members.values], members.row_indices.tolist()])
        features = x[nodes]
        for pyg_layer, head_weights in zip(build_pyg_hconv(hconv), hconv.weights, strict=True) if nodes else ():
            if library == "pyg":
                head_outputs = [
                    torch.func.functional_call(pyg_layer, {"lin.weight": weight.T}, (features, incidence))
                    for weight in head_weights
                ]
            else:
                head_outputs = [apply_dgl_hconv(features, incidence, weight) for weight in head_weights]
            features = torch.stack(head_outputs).mean(0)
        node_outputs.append(features)
        mean_outputs.append(features.sum(0, keepdim=True) / max(len(nodes), 1))
    expected = torch.cat(node_outputs + mean_outputs)
    assert_outputs_and_gradients_close(actual, [x, hconv.weights], expected, [x, hconv.weights])


def test_attention_matches_torch_and_returns_zeros_for_fully_masked_memory(rng):
    layer = MultiHeadAttention(DIM, 2)
    queries, memory = torch.randn(2, 3, DIM), torch.randn(2, 4, DIM, requires_grad=True)
    actual = layer(queries, layer.project_memory(memory, torch.tensor([[True, True, False, True], [False] * 4])))
    unmasked_memory = memory[0, [0, 1, 3]]
    assert_close(actual[0], build_torch_attention(layer)(queries[0], unmasked_memory, unmasked_memory)[0])
    assert not actual[1].any()
    assert torch.autograd.grad(actual.sum(), memory)[0].isfinite().all()


def test_batched_hycorec_matches_reference_implementation(sample, corpus):
    torch.manual_seed(0)
    model = HyCoRec(sample.graph, make_plan(preset="paper", overrides={"dim": 16, "history_items": 6}).config)
    torch.nn.init.normal_(model.entities)
    torch.nn.init.normal_(model.words)
    reference, contexts = ReferenceHyCoRec(model, sample.graph), corpus.build_contexts(corpus.select_samples(TEST)[:40])
    assert contexts.histories.items.lengths.max() > 6
    expected = reference(contexts, range(40), reference.encode())
    assert_outputs_and_gradients_close(
        model.scores(contexts), [model.entities, model.words], expected, [reference.entities, reference.words]
    )
