"""Time AWING against two baselines in one process: `python -m benchmarks.awing_speed SNAPSHOT`.

The first result is the time that the default model and LightGCN take to reach LightGCN's best validation Recall@20.
The second compares a training step of the `paper` preset with the same step on DGL's HGTConv.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

from benchmarks.dgl_awing import build_dgl_hgt, build_explicit_graph
from graphstore.snapshot import Snapshot
from graphstore.snapshot.types import TRAIN, VALID
from models.awing.node_types import ITEM, USER
from models.interactions.network import compute_bpr_loss
from models.layers.typed_edges import to_block_diagonal
from models.metadata.plan import make_plan
from models.runs.run import make_ranker
from models.training.trainer import TrainingTask, fit_model


def measure_step_seconds(parameters, compute_loss, step_count):
    """Return the median duration of `step_count` optimizer steps, after one warm-up step."""
    optimizer, durations = torch.optim.AdamW(parameters, 1e-3, fused=True), []
    for _ in range(step_count + 1):
        start_time = time.perf_counter()
        optimizer.zero_grad()
        compute_loss().backward()
        optimizer.step()
        durations.append(time.perf_counter() - start_time)
    return float(np.median(durations[1:]))


def compare_with_dgl(snapshot, dim):
    """Time a training step of AWING and of HGTConv, after asserting that their node embeddings agree.

    DGL's graph is built once, outside the timing, whereas AWING selects its edges in every step. DGL encodes every
    node in a step, and AWING only the batch's users and items.
    """
    options = {"dim": dim, "dropout": 0.0, "negatives": 1, "prune": False}
    model = make_ranker(snapshot, make_plan("awing", "paper", options)).add_member((TRAIN,))
    structure, pairs, layer = model.structure, model.pairs, model.layers[0]
    batch_rows = np.random.default_rng(0).permutation(len(pairs.user))[: model.config.batch_size]
    user_offset, relation_count = structure.knowledge_graph.node_count, structure.relation_count
    # As in AWING, the graph omits the interactions of the batch.
    user_nodes, item_nodes = user_offset + np.delete(pairs.user, batch_rows), np.delete(pairs.item, batch_rows)
    facts = structure.head, structure.relation, structure.tail
    graph, edge_types = build_explicit_graph(
        *facts, user_nodes, item_nodes, user_offset + pairs.users, 2 * relation_count, relation_count
    )
    node_types = torch.arange(4).repeat_interleave(torch.tensor([len(embeddings) for embeddings in model.nodes]))
    dgl_layer = build_dgl_hgt(layer)

    def encode_with_dgl():
        return dgl_layer(graph, torch.cat(list(model.nodes)), node_types, edge_types, presorted=True)

    def compute_dgl_loss():
        nodes, (users, positive_items, negative_items) = encode_with_dgl(), model.sample_triples(batch_rows)
        attention_matrix = to_block_diagonal(layer.compute_attention_weights()[structure.to_user_edge_types]).sum(0)
        keys = (nodes[positive_items] - nodes[negative_items]) @ layer.k[ITEM] @ attention_matrix
        return compute_bpr_loss((keys * (nodes[user_offset + users] @ layer.q[USER])).sum(1)).mean()

    with torch.no_grad():
        is_visible = torch.from_numpy(~np.isin(np.arange(len(pairs.user)), batch_rows))
        node_embeddings = torch.cat(model.encode_graph(is_visible).node_embeddings)
        torch.testing.assert_close(node_embeddings, encode_with_dgl(), rtol=1e-3, atol=1e-3)
    dgl_seconds = measure_step_seconds([*dgl_layer.parameters(), *model.parameters()], compute_dgl_loss, 2)
    awing_seconds = measure_step_seconds(model.parameters(), lambda: model.loss(batch_rows), 10)
    return {"edges": graph.num_edges(), "ours": awing_seconds, "dgl": dgl_seconds, "ratio": dgl_seconds / awing_seconds}


def measure_learning_curve(snapshot, model, overrides, seed):
    """Return (cumulative seconds, validation Recall@20) for each epoch.

    The seconds include the setup and one tuning of the blend, and exclude validation.
    """
    ranker, validations = make_ranker(snapshot, make_plan(model, None, overrides)), []
    evaluator, start_time = ranker.build_evaluator(VALID), time.perf_counter()
    if ranker.blend:
        ranker.tune_baselines(evaluator)
    torch.manual_seed(seed)
    member = ranker.add_member((TRAIN,))
    ranker.pretrain_member(member, model, seed, Path())
    setup_seconds = time.perf_counter() - start_time

    def validate_epoch():
        blend_start_time = time.perf_counter()
        ranker.tune_blend(evaluator)
        blend_seconds = time.perf_counter() - blend_start_time
        (recall,) = evaluator.compute_metric_values(ranker.scores, ["recall@20"])
        validations.append((blend_seconds, recall))
        return recall

    with tempfile.TemporaryDirectory() as checkpoint_directory:
        task = TrainingTask(model, *ranker.make_loss_factory((TRAIN,))(member), validate_epoch)
        epochs = fit_model(member, task, ranker.plan.config, seed, Path(checkpoint_directory) / "state")
    cumulative_seconds = setup_seconds + np.cumsum([epoch["seconds"] for epoch in epochs])
    return [
        (seconds + blend_seconds, recall)
        for seconds, (blend_seconds, recall) in zip(cumulative_seconds, validations, strict=True)
    ]


def compare_with_lightgcn(snapshot, lightgcn_overrides, seed):
    """Return LightGCN's best recall and the seconds that each model takes to reach it, None if it never does."""
    lightgcn_curve = measure_learning_curve(snapshot, "lightgcn", lightgcn_overrides, seed)
    lightgcn_seconds, best_recall = max(lightgcn_curve, key=lambda point: point[1])
    result = {"recall@20": best_recall, "lightgcn": lightgcn_seconds}
    for name, overrides in {"default": {}, "network alone": {"blend": False}}.items():
        curve = measure_learning_curve(snapshot, "awing", overrides, seed)
        result[name] = next((seconds for seconds, recall in curve if recall >= best_recall), None)
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("snapshot", type=Path)
    parser.add_argument("--dim", type=int, default=64, help="the embedding size in the comparison with DGL; 0 skips it")
    parser.add_argument("--lightgcn", type=json.loads, default={}, help="LightGCN's tuned options, as a JSON object")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    snapshot, thread_count = Snapshot.load(arguments.snapshot), torch.get_num_threads()
    seconds_by_model = compare_with_lightgcn(snapshot, arguments.lightgcn, arguments.seed)
    print(json.dumps({"threads": thread_count, "seconds to LightGCN's best": seconds_by_model}), flush=True)
    if arguments.dim:
        print(json.dumps({"seconds a step": compare_with_dgl(snapshot, arguments.dim)}))


if __name__ == "__main__":
    main()
