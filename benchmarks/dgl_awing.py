"""A reference for AWING's layer: DGL's HGTConv, on a graph that stores every preference edge explicitly."""

import numpy as np
import torch

from graphstore.export.heterograph import dgl


def build_dgl_hgt(layer):
    """Return an HGTConv with a copy of the weights of `layer`."""
    (node_type_count, dim, _), (edge_type_count, head_count, head_dim, _) = layer.k.shape, layer.w_att.shape
    dgl_layer = dgl.nn.HGTConv(dim, head_dim, head_count, node_type_count, edge_type_count, dropout=0.0, use_norm=True)
    weights = {f"linear_{name}.W": getattr(layer, name) for name in "kqva"}
    weights |= {"skip": layer.skip, "norm.weight": layer.norm.weight, "norm.bias": layer.norm.bias}
    for head in range(head_count):
        weights[f"relation_pri.{head}"] = layer.priority[:, head]
        weights[f"relation_att.{head}.W"] = layer.w_att[:, head]
        weights[f"relation_msg.{head}.W"] = layer.w_msg[:, head]
    dgl_layer.load_state_dict(weights)
    return dgl_layer


def build_explicit_graph(head, relation, tail, user, item, node_count, fact_type_count, preference_count):
    """Return a DGL graph whose edges are sorted by type, and their types as `[edge_count]`.

    `head`, `relation` and `tail` are `[fact_count]`. `user` and `item` are the nodes of each interaction, as
    `[interaction_count]`. An interaction becomes one edge per preference in each direction.
    """
    sources = np.concatenate([head, np.tile(user, preference_count), np.tile(item, preference_count)])
    targets = np.concatenate([tail, np.tile(item, preference_count), np.tile(user, preference_count)])
    edge_types = np.concatenate([relation, fact_type_count + np.arange(2 * preference_count).repeat(len(user))])
    order = np.argsort(edge_types, kind="stable")
    return dgl.graph((sources[order], targets[order]), num_nodes=node_count), torch.from_numpy(edge_types[order])
