"""The retrieval of a shortlist."""

import numpy as np
import torch

from graphstore.snapshot import Ragged
from models.signals import retrieval
from models.signals.retrieval import EXCLUDED_SCORE, RelatedItems, retrieve_shortlist


def test_shortlist_has_the_best_new_related_and_cold_items(monkeypatch):
    monkeypatch.setattr(retrieval, "_SHORTLIST_LENGTH", 4)
    monkeypatch.setattr(retrieval, "_COLD_ITEM_COUNT", 1)
    original_logits = -0.1 * torch.arange(10.0).repeat(2, 1)
    logits, profiles = original_logits.clone(), Ragged.from_lists([[0], []])
    source = RelatedItems(torch.full((10, 1), 6, dtype=torch.int32), torch.full((10, 1), 0.01), np.float32([1]))
    shortlist = retrieve_shortlist(logits, profiles, [source], torch.arange(10) >= 8)
    assert shortlist.items.sort().values.tolist() == [[1, 2, 6, 8], [0, 1, 2, 8]]
    original_logits[0, 0] = EXCLUDED_SCORE
    assert torch.equal(logits, original_logits)
