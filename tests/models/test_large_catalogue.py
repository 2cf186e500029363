"""The code paths for large catalogues, exercised on small catalogues by lowering the size thresholds."""

import numpy as np
import pytest
import torch

from graphstore.snapshot import Ragged
from graphstore.snapshot.types import TEST, TRAIN, VALID
from models import matrices
from models.awing import softmax_loss
from models.baselines import ease_solver
from models.hycorec import inputs
from models.metadata.plan import make_plan
from models.metadata.results import read_metrics
from models.ranking import blend
from models.runs.run import make_ranker
from models.tensors import sampled_softmax
from models.tensors.sampled_softmax import SampledCandidates
from models.train import train_run


@pytest.fixture
def lowered_thresholds(monkeypatch):
    """Treat every catalogue as large, with sample sizes scaled down to match."""
    monkeypatch.setattr(sampled_softmax, "_LARGE_CATALOGUE_SIZE", 0)
    monkeypatch.setattr(sampled_softmax, "_SAMPLED_ITEM_COUNT", 20)
    monkeypatch.setattr(sampled_softmax, "_ITEMS_PER_BATCH", 60)
    monkeypatch.setattr(softmax_loss, "_MAX_FULL_SOFTMAX_ITEMS", 0)
    monkeypatch.setattr(softmax_loss, "_SAMPLED_ITEM_COUNT", 20)
    monkeypatch.setattr(blend, "_SUBSAMPLED_ITEM_COUNT", 80)


def test_sampled_softmax_denominator_is_unbiased(lowered_thresholds):
    torch.manual_seed(0)
    logits, samples, targets = torch.randn(2, 300), torch.tensor([0, 0, 1, 1]), torch.tensor([7, 250, 3, 7])
    candidate_sets = [SampledCandidates(300, targets) for _ in range(300)]
    losses = torch.tensor(
        [
            [
                candidates.compute_loss(candidates.rows(logits.T).T, samples, targets, weights)
                for weights in torch.eye(4)
            ]
            for candidates in candidate_sets
        ]
    )
    assert {len(candidates.items.unique()) for candidates in candidate_sets} == {24}
    # A target's inverse probability is proportional to the denominator.
    torch.testing.assert_close(losses.exp().mean(0), 1 / logits.softmax(1)[samples, targets], rtol=0.05, atol=0)


@pytest.mark.parametrize("model", ["hycorec", "sasrec"])
def test_candidate_logits_match_full_catalogue_scores(model, sample, lowered_thresholds):
    ranker = make_ranker(sample, make_plan(model, None, {"dim": 16}))
    network = ranker.add_member((TRAIN,)).eval()
    contexts, targets = ranker.build_examples(ranker.select_samples(TEST)[:6], TEST)
    for weight in network.parameters():
        torch.nn.init.normal_(weight, std=0.2)
    candidates = SampledCandidates(sample.graph.items, torch.from_numpy(targets.values))
    logits = network.logits(*network.select_all(contexts), candidates)
    assert len(candidates.items) < sample.graph.items
    torch.testing.assert_close(logits, network.scores(contexts)[:, candidates.items], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("model", ["hycorec", "awing"])
def test_sampled_softmax_training_outperforms_popularity(model, sample_directory, tmp_path, lowered_thresholds):
    options = {"epochs": 2, "members": 1, "dim": 16, "batch_size": 8, "least_steps": 1, "refit": False}
    metrics = read_metrics(train_run(sample_directory, tmp_path, make_plan(model, None, options, tail=0), "cpu"))
    popularity_recall, network_recall = (
        metrics["beside"][name]["new"]["recall@10"] for name in ("popularity", "one network alone")
    )
    assert min(metrics["new"]["recall@10"], network_recall) > 1.2 * popularity_recall


def test_blend_recovers_true_weights_from_subsampled_items(lowered_thresholds):
    torch.manual_seed(0)
    signals, true_weights = torch.randn(3, 2000, 400), torch.tensor([0.5, 1.5, -0.5])
    targets = torch.multinomial(torch.tensordot(true_weights, signals, 1).softmax(1), 1)
    fitted_weights = blend.Blend("abc").fit_weights(
        blend.build_examples(
            list(signals[:, rows]), Ragged.from_lists([[]] * len(rows)), Ragged.from_lists(targets[rows].tolist())
        )
        for rows in np.split(np.arange(2000), 20)
    )
    assert [*fitted_weights.values()] == pytest.approx(true_weights.tolist(), abs=0.1)


@pytest.mark.parametrize("model", ["ease", "item-knn"])
def test_estimated_weights_of_rare_items_preserve_quality(model, sample, monkeypatch):
    def fit_and_evaluate():
        ranker = make_ranker(sample, make_plan(model, None, {"dialogues": False} if model == "ease" else {}))
        ranker.fit_baselines((TRAIN,))
        evaluator = ranker.build_validation_evaluator()
        return ranker.scores(evaluator.chunks[0].contexts), evaluator.compute_quality(ranker.scores)

    exact_scores, exact_quality = fit_and_evaluate()
    monkeypatch.setattr(ease_solver, "_MAX_DENSE_ENTRIES", 0)
    monkeypatch.setattr(ease_solver, "_MIN_CORE_COUNT", 15)
    monkeypatch.setattr(matrices, "_ENTRIES_PER_CHUNK", 1000)
    estimated_scores, estimated_quality = fit_and_evaluate()
    assert estimated_quality > 0.9 * exact_quality
    if model == "item-knn":  # its estimates are exact, so only tie-breaking can differ
        assert torch.isclose(estimated_scores, exact_scores, atol=1e-5).float().mean() > 0.95


@pytest.mark.parametrize("pooling", ["gated", "attention"])
def test_chunked_inputs_give_identical_scores(pooling, sample, corpus, make_fast_plan, monkeypatch):
    network = make_ranker(sample, make_fast_plan(pooling=pooling)).add_member((TRAIN,)).eval()
    contexts = corpus.build_contexts(corpus.select_samples(TEST))
    expected = network.scores(contexts)
    monkeypatch.setattr(inputs, "_SAMPLES_PER_CHUNK", 25)
    assert torch.equal(network.scores(contexts), expected)


def test_large_validation_split_is_subsampled(sample, monkeypatch):
    ranker = make_ranker(sample, make_plan("ease"))
    monkeypatch.setattr("models.ranking.ranker._MAX_VALIDATION_SCORES", 1)
    assert ranker.build_validation_evaluator().samples.tolist() == ranker.select_samples(VALID).tolist()
    monkeypatch.setattr("models.ranking.ranker._MIN_VALIDATION_SAMPLES", 20)
    assert 20 <= len(ranker.build_validation_evaluator().samples) < 40
