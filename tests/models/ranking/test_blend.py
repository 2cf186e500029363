"""The blend's fit, on targets that are drawn from known weights."""

import pytest
import torch

from graphstore.snapshot import Ragged
from models.ranking.blend import Blend, build_examples


def test_excluded_item_with_huge_signal_does_not_affect_the_weights():
    torch.manual_seed(0)
    signals = torch.randn(2, 2000, 30)
    targets = 1 + torch.multinomial((0.5 * signals[0] + signals[1])[:, 1:].softmax(1), 1)
    signals[1, :, 0] = 1e6
    examples = [build_examples(list(signals), Ragged.from_lists([[0]] * 2000), Ragged.from_lists(targets.tolist()))]
    assert [*Blend("ab").fit_weights(examples).values()] == pytest.approx([0.5, 1], abs=0.1)
