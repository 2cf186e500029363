"""The reranker, on targets that are drawn from known probabilities."""

import pytest
import torch

from graphstore.snapshot import Ragged
from models.ranking import reranker
from models.ranking.reranker import Reranker, select_candidates
from models.tensors.columns import Columns

ITEM_COUNT = 40


def make_examples(sample_count):
    """Return candidates, targets and true logits. A signal's weight is 1 for odd items and -1 for even ones."""
    scores, signal = torch.randn(2, sample_count, ITEM_COUNT)
    signs = torch.arange(ITEM_COUNT) % 2 * 2.0 - 1
    true_logits = scores + signal * signs
    targets = Ragged.from_lists(torch.multinomial(true_logits.softmax(1), 1).tolist())
    candidates = select_candidates(
        scores, [scores, signal], signs[:, None], torch.ones(sample_count, 1), Columns(sample_count, ITEM_COUNT, "cpu")
    )
    return candidates, targets, true_logits - scores


@pytest.fixture(autouse=True)
def few_candidates(monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr(reranker, "_CANDIDATE_COUNT", 20)


def test_reranker_learns_a_weight_that_depends_on_the_item():
    model = Reranker(5)
    model.fit_weights([make_examples(3000)[:2]], ITEM_COUNT)
    candidates, _, expected = make_examples(200)
    corrections = model(candidates, ITEM_COUNT)
    pairs = torch.stack([values.gather(1, candidates.positions).flatten() for values in (corrections, expected)])
    assert torch.corrcoef(pairs)[0, 1] > 0.9
    assert not corrections.scatter(1, candidates.positions, 0).any()


def test_reranker_is_not_fitted_on_few_targets():
    model = Reranker(5)
    model.fit_weights([make_examples(900)[:2]], ITEM_COUNT)
    assert not model.is_fitted
