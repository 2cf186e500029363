"""The initialization, activation and loss that the `paper` presets need in order to learn."""

import numpy as np
import pytest
import torch
from torch.nn import functional

from graphstore.snapshot import Snapshot
from graphstore.snapshot.types import TRAIN
from models.awing.node_types import ITEM, USER
from models.awing.pairwise_loss import _NEGATIVE_POOL_SIZE, _NEGATIVE_TEMPERATURE, PairSamples
from models.hycorec.model import HyCoRec
from models.metadata.plan import make_plan
from models.runs.fitting import train_member
from models.runs.run import make_ranker
from models.tensors.static_shapes import Capacities

ROWS = np.arange(0, 6000, 60)  # indices of training pairs of the `planted` dataset


@pytest.fixture(scope="module")
def snapshot(planted_dataset):
    return Snapshot.load(planted_dataset[0])


def make_awing(snapshot, **overrides):
    torch.manual_seed(0)
    return make_ranker(snapshot, make_plan("awing", "paper", {"dim": 16} | overrides)).add_member((TRAIN,)).eval()


def score_on_entire_graph(model, rows):
    encoded = model.encode_graph(torch.from_numpy(~np.isin(np.arange(len(model.pairs.user)), rows)))
    return encoded.node_embeddings[USER][model.pairs.user[rows]] @ model.layers[-1].q[USER] @ encoded.item_keys.T


def score_batch_both_ways(model, rows):
    """Return the scores of each pair's item and negatives, from the batch's edges and from the entire graph."""
    batch = model.structure.get_shared(PairSamples, model.device).prepare_batch(torch.from_numpy(rows), Capacities())
    items = batch.items[batch.cells % len(batch.items)]
    assert items[:, 0].tolist() == model.pairs.item[rows].tolist()
    return model.score_pair_batch(batch).take(batch.cells), score_on_entire_graph(model, rows).gather(1, items)


@pytest.mark.parametrize("overrides", [{}, {"graph_layers": 2}, {"most_edges": 1000}, {"smoothing": 1.0}], ids=str)
def test_awing_batch_scores_and_gradients_match_entire_graph(snapshot, overrides):
    model = make_awing(snapshot, **overrides)
    actual, expected = score_batch_both_ways(model, ROWS)
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4)
    weights = [*model.nodes, *model.layers.parameters()]
    gradients = [torch.autograd.grad(scores.square().mean(), weights) for scores in (actual, expected)]
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-5)


def test_awing_scores_batch_whose_pairs_are_all_masked(snapshot):
    model = make_awing(snapshot)
    actual, expected = score_batch_both_ways(model, np.arange(len(model.pairs.user)))
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4)


def test_awing_loss_weights_negatives_by_score_and_omits_own_items(snapshot):
    model = make_awing(snapshot, align=0)
    torch.manual_seed(1)
    actual = model.loss(ROWS).item()
    torch.manual_seed(1)
    pool = torch.randint(model.pairs.items, (_NEGATIVE_POOL_SIZE,))
    draws = pool[torch.randint(len(pool), (len(ROWS), model.config.negatives))].tolist()
    losses = []
    for row, scores, items in zip(ROWS, score_on_entire_graph(model, ROWS), draws, strict=True):
        own_items = model.pairs.items_by_user[model.pairs.user[row]]
        negative_scores = scores[[item for item in items if item not in own_items]]
        weights = (negative_scores / _NEGATIVE_TEMPERATURE).softmax(0)
        losses.append(-(weights @ functional.logsigmoid(scores[model.pairs.item[row]] - negative_scores)).item())
    assert actual == pytest.approx(np.mean(losses), rel=1e-4)


@pytest.mark.parametrize("dim", [16, 128])
def test_awing_initial_scores_do_not_saturate_loss(snapshot, dim):
    model = make_awing(snapshot, dim=dim, negatives=1, align=0)
    assert model.loss(ROWS).item() < 1.5  # equal scores give log 2
    assert model.layers[0].skip.sigmoid()[[ITEM, USER]].min() > 0.85


def test_awing_preset_learns_planted_preferences_in_one_epoch(snapshot, tmp_path):
    ranker = make_ranker(snapshot, make_plan("awing", "paper", {"dim": 32, "epochs": 1}))
    validation = ranker.build_validation_evaluator()
    train_member(ranker, "selection", ranker.plan.config, (TRAIN,), None, tmp_path)
    ranker.fit_baselines((TRAIN,))
    (recall,), (popularity_recall,) = (
        validation.compute_metric_values(model.scores, ["recall@20"])
        for model in (ranker.members[0], ranker.popularity)
    )
    assert recall > 1.3 * popularity_recall


@pytest.mark.parametrize(("model", "preset"), [("hycorec", "paper"), ("mhim", None), ("kbrd", None)])
def test_initial_entity_embeddings_are_not_parallel(sample, model, preset):
    torch.manual_seed(0)
    embeddings = functional.normalize(HyCoRec(sample.graph, make_plan(model, preset).config).encode_entities()[:200])
    assert (embeddings @ embeddings.T).mean() < 0.2


def test_sigmoid_is_centred_only_if_option_is_set(sample):
    model = HyCoRec(sample.graph, make_plan(overrides={"sigmoid": True, "dim": 8}).config)
    expected = model.rgcn[0](model.entities, model.structure.facts).sigmoid()
    torch.testing.assert_close(model.encode_entities(), expected)
    model.config = model.config.model_copy(update={"centre_sigmoid": True})
    torch.testing.assert_close(model.encode_entities(), 4 * (expected - 0.5))
