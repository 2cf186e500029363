"""Scores for new items, which no validation target can speak for.

A cold item has no training interaction, either because it is new or because nobody chose it. Training and the blend
can only lower its score. A new item, however, is as likely to be chosen as a known item with the same content. A second
blend of the content signals alone gives that probability, and `share` of it is added to each cold item's.
"""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from graphstore.snapshot import IntArray
from models.ranking.blend import Blend

_MAX_RELATIVE_LOSS = 0.02  # of the validation quality, which counts no new item
_MAX_HALVINGS = 6


def estimate_new_share(popularity: IntArray) -> float:
    """Return the fraction of the cold items that are more than chance explains.

    With f_k items of popularity k, the series continues to f_0 = f_1² / f_2 items that were offered and not chosen.
    """
    cold_count, single_count, double_count = np.bincount(popularity, minlength=3)[:3].tolist()
    return float(max(0, 1 - single_count**2 / (double_count + 1) / cold_count)) if cold_count else 0.0


class NewItemPrior(nn.Module):
    """A blend of content signals, and the `share` of its probability that a cold item gets."""

    share: Tensor  # a scalar from 0 to 1

    def __init__(self, signal_names: Sequence[str]) -> None:
        super().__init__()
        self.blend = Blend(signal_names)
        self.register_buffer("share", torch.zeros(()))

    def limit_share(self, share: float, compute_quality: Callable[[], float]) -> None:
        """Set `share`, halved until it costs at most 2% of `compute_quality`. That bounds the harm of unsold stock."""
        self.share.zero_()
        min_quality = (1 - _MAX_RELATIVE_LOSS) * compute_quality()
        for halving_count in range(_MAX_HALVINGS):
            self.share.fill_(share / 2**halving_count)
            if compute_quality() >= min_quality:
                return
        self.share.zero_()

    def forward(self, scores: Tensor, content_scores: Tensor, is_cold: Tensor) -> Tensor:
        """Return the increase of `scores`, given those of `blend`. All three arguments are `[sample_count, width]`."""
        log_odds = content_scores.log_softmax(1).sub_(scores.log_softmax(1)).add_(self.share.log())
        # This is softplus, whose operator is several times slower on the CPU.
        return log_odds.abs().neg_().exp_().log1p_().add_(log_odds.relu_()).mul_(is_cold)
