"""A reference implementation of HyCoRec's recommender: a loop over samples, with PyTorch Geometric's layers.

It copies its sizes and weights from a model with the `paper` preset, and computes the same scores.
Like that model, it runs the R-GCN once per training batch and once per evaluation.
"""

from unittest import mock

import torch
from torch import nn

from models.features.item_facts import map_facts_to_rows
from models.hycorec.structure import ITEM_ASPECT

# PyTorch Geometric 2.8 calls torch.jit.script on import, which torch 2.16 removed. These two layers do not use it.
with mock.patch.object(torch.jit, "script", lambda target: target, create=True):
    from torch_geometric import inspector
    from torch_geometric.nn import HypergraphConv, RGCNConv

# It also evaluates annotations, for TorchScript only, with a private function of `typing` that Python 3.15 changed.
inspector.eval_type = lambda annotation, _globals: annotation


def build_pyg_rgcn(layer):
    """Return an RGCNConv with a copy of the weights of `layer`."""
    (relation_count, basis_count), dim = layer.coefficients.shape, len(layer.bias)
    conv = RGCNConv(dim, dim, relation_count, num_bases=basis_count)
    conv.load_state_dict({"weight": layer.bases, "comp": layer.coefficients, "root": layer.root, "bias": layer.bias})
    return conv


def build_pyg_hconv(hconv):
    """Return one HypergraphConv per layer of `hconv`.

    Without attention a HypergraphConv has a single head, so it gets the mean of the heads' weights.
    """
    weights = hconv.weights.mean(1)  # [layer_count, dim, dim]
    layers = nn.ModuleList(HypergraphConv(len(weight), len(weight), bias=False) for weight in weights)
    for layer, weight in zip(layers, weights, strict=True):
        layer.load_state_dict({"lin.weight": weight.T})
    return layers


def build_torch_attention(layer):
    """Return an `nn.MultiheadAttention` with a copy of the weights of `layer`, and zeros for the biases it lacks."""
    dim = layer.query.in_features
    attention = nn.MultiheadAttention(dim, layer.head_count)
    weights = {
        "in_proj_weight": torch.cat([layer.query.weight, layer.key_value.weight]),
        "in_proj_bias": torch.cat([layer.query.bias, torch.zeros(2 * dim)]),
        "out_proj.weight": layer.out.weight,
        "out_proj.bias": torch.zeros(dim),
    }
    attention.load_state_dict(weights)
    return attention


class ReferenceHyCoRec(nn.Module):
    """An unbatched HyCoRec with a copy of the weights of `model`."""

    def __init__(self, model, graph):
        super().__init__()
        self.config, self.structure = model.config, model.structure
        head, relation, tail, _ = map(torch.from_numpy, map_facts_to_rows(graph, model.structure.rows_by_node))
        self.edge_index, self.edge_types = torch.stack([head, tail]), relation
        self.entities = nn.Parameter(model.entities.detach().clone())
        self.words = nn.Parameter(model.words.detach().clone())
        self.positions = nn.Parameter(model.reviews.positions.detach().clone())
        self.rgcn = nn.ModuleList(map(build_pyg_rgcn, model.rgcn))
        self.hconv = nn.ModuleList(map(build_pyg_hconv, model.hconv))
        self.reviews = nn.ModuleList(map(build_torch_attention, model.reviews.layers))

    def encode(self):
        """Return the R-GCN's entity embeddings followed by the word embeddings, as `[node_count, dim]`."""
        entities = self.entities
        for layer in self.rgcn:
            entities = layer(entities, self.edge_index, self.edge_types).sigmoid()
            entities = 4 * (entities - 0.5) if self.config.centre_sigmoid else entities
        return torch.cat([entities, self.words])

    def forward(self, contexts, samples, nodes):
        """Return the logits `[len(samples), item_count]` of those rows of `contexts`. `nodes` is from `encode`."""
        preferences = torch.stack([self._encode_preference(contexts, sample, nodes) for sample in samples])
        return preferences @ nodes[: self.structure.item_count].T

    def _encode_preference(self, contexts, sample, nodes):
        """Return the mean, `[dim]`, of the sample's mentioned nodes and of one vector that pools its history."""
        structure, histories = self.structure, contexts.histories
        dialogue_rows = histories.dialogues[histories.of_sample[sample]]
        items_by_dialogue = [histories.hyperedges[row].tolist() for row in dialogue_rows]
        history_items = list(dict.fromkeys(item for items in items_by_dialogue for item in items))
        recent_items = history_items[: self.config.history_items]
        history_embeddings = []
        for kind, layers in zip(structure.hyperedge_kinds, self.hconv, strict=True) if recent_items else ():
            if kind == ITEM_ASPECT:
                hyperedges = [[item for item in items if item in recent_items] for items in items_by_dialogue]
            else:
                hyperedges = [structure.item_hyperedges[kind][item].tolist() for item in recent_items]
            history_embeddings.append(self._convolve_hyperedges(hyperedges, layers, nodes))
        reviewed_items = [item for item in recent_items if structure.review_words[item, 0] >= 0]
        for item in reviewed_items[: self.config.review_items]:
            history_embeddings.append(self._encode_reviews(item).expand(self.config.review_words, -1))

        entities = [row for row in structure.first_row_by_node[contexts.entities.what[sample]].tolist() if row >= 0]
        embeddings = [nodes[contexts.items.what[sample].tolist()[:32] + entities[:8]]]
        if history_embeddings:
            embeddings.append(torch.cat(history_embeddings).mean(0, keepdim=True))
        return torch.cat(embeddings).sum(0) / max(sum(map(len, embeddings)), 1)

    def _convolve_hyperedges(self, hyperedges, layers, nodes):
        """Return the embeddings, `[member_count, dim]`, of the distinct members of `hyperedges` after `layers`."""
        local_indices = {}
        memberships = [
            (local_indices.setdefault(node, len(local_indices)), hyperedge_index)
            for hyperedge_index, members in enumerate(hyperedges)
            for node in members
        ]
        incidence, embeddings = torch.tensor(memberships).T, nodes[list(local_indices)]
        for layer in layers:
            embeddings = layer(embeddings, incidence)
        return embeddings

    def _encode_reviews(self, item):
        """Return the mean, `[dim]`, of the review words of `item` after self-attention."""
        words = self.structure.review_words[item]  # padded with negative values
        embeddings = self.words[words[words >= 0]] + self.positions[: (words >= 0).sum()]
        for layer in self.reviews:
            embeddings = embeddings + layer(embeddings, embeddings, embeddings, need_weights=False)[0]
        return embeddings.mean(0)
