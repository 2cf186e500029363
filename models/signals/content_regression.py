"""Kernel ridge regression that predicts any per-item value from the values of items with similar content.

With K the content similarity among the anchors, which are the most popular training items, and P = (K + λI)⁻¹, an item
with similarities k has the weights `k P`. An anchor gets its leave-one-out weights, `-P_i / P_ii`. No prediction
therefore uses the item's own value, and one calibration holds for items with and without interactions.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from graphstore.filesystem.progress import track_progress
from graphstore.snapshot import FloatArray, IntArray, Ragged
from models.features.item_content import ItemContent
from models.signals.item_table import ItemTable
from models.tensors.columns import Columns
from models.tensors.device import to_device, to_tensor_index
from models.tensors.functions import apply_asinh

_MAX_WEIGHTS = 2**24  # item_count × anchor_count, as far as _MIN_ANCHORS allows
_MIN_ANCHORS = 2048
_RIDGE_PENALTY = 1.0  # λ
_ROWS_PER_CHUNK = 512
_PROBABILITY_FLOOR = 0.03  # relative to the uniform probability


class ContentRegression(ItemTable):
    """The regression's weights, and the signals that follow from them."""

    SIGNAL_NAMES = ("similar content", "content of profile", "expected popularity")  # keys of run.json

    is_anchor: Tensor  # [item_count]
    expected_popularity: Tensor  # [item_count]: the predicted log popularity, less the anchors' mean
    # These follow from the stored buffers. An anchor's slot is its index in `anchors`, and other items have slot 0.
    anchors: Tensor  # [1 + anchor_count], starting with a placeholder
    slots: Tensor  # [item_count]
    neighbour_slots: Tensor  # [item_count, width]

    def __init__(self, item_count: int) -> None:
        super().__init__(item_count)
        self.register_buffer("is_anchor", torch.zeros(item_count))
        self.register_buffer("expected_popularity", torch.zeros(item_count))
        self._index_anchors()
        nn.Module.register_load_state_dict_post_hook(self, ContentRegression._index_anchors)

    def _index_anchors(self, *_: object) -> None:
        slots = (self.is_anchor.cumsum(0) * self.is_anchor).long()
        self.register_buffer("slots", slots, persistent=False)
        self.register_buffer("anchors", nn.functional.pad(slots.nonzero()[:, 0], (1, 0)), persistent=False)
        self.register_buffer("neighbour_slots", slots.int()[self.neighbours], persistent=False)

    def learn(self, content: ItemContent, popularity: IntArray) -> None:
        """Select the anchors by `popularity`, `[item_count]`, and solve every item's weights."""
        device, order = self.weights.device, np.argsort(-popularity, kind="stable")
        anchor_count = min(int(np.count_nonzero(popularity)), max(_MAX_WEIGHTS // len(order), _MIN_ANCHORS))
        anchors, other_items = np.split(order, [anchor_count])
        columns, gram = to_device(anchors, device), content.compute_similarities(anchors, anchors).to(device)
        gram.diagonal().add_(_RIDGE_PENALTY)
        inverse = torch.cholesky_inverse(torch.linalg.cholesky(gram)).T  # symmetric; `.T` makes it row-major
        self.set_rows(columns, (inverse / -inverse.diagonal()[:, None]).fill_diagonal_(0), columns)
        compute_weights = content.make_similarity_product(anchors, inverse)
        for start in track_progress(range(0, len(other_items), _ROWS_PER_CHUNK), "Fitting the content regression"):
            items = other_items[start : start + _ROWS_PER_CHUNK]
            self.set_rows(to_device(items, device), compute_weights(items), columns)
        self.is_anchor.zero_()[columns] = 1
        self._index_anchors()
        log_popularity = to_device(popularity, device)[self.anchors].float().log1p()[None]
        all_items = Columns(1, len(popularity), device)
        self.expected_popularity.copy_(
            self.predict_values(_subtract_anchor_mean(log_popularity)[None], all_items)[0, 0]
        )

    def predict_values(self, values: Tensor, columns: Columns) -> Tensor:
        """Return `[value_count, sample_count, width]` for `values`, `[value_count, sample_count, len(anchors)]`."""
        return columns.sum_neighbours(self.neighbour_slots, self.weights, values)

    def compute_signals(self, logits: Tensor, items: Ragged, weights: FloatArray, columns: Columns) -> Iterator[Tensor]:
        """Yield the signals of `SIGNAL_NAMES`, each `[sample_count, width]`, for profiles of `items` with `weights`.

        The first is the network's log probability as content predicts it, with a profile's items as the most probable.
        `logits` is `[sample_count, item_count]`, and its softmax is normalized over `columns`.
        """
        seen_index = to_tensor_index(columns.locate_items(items), logits.device)
        new_logits = columns.take_values(logits).index_put(seen_index, logits.new_tensor(-1e4))
        max_logits = new_logits.amax(1, keepdim=True)
        max_probabilities = new_logits.softmax(1).amax(1, keepdim=True)
        rows, seen_items = to_tensor_index(items, logits.device)
        seen_index = rows, self.slots[seen_items]
        values = logits.new_zeros(2, len(logits), len(self.anchors))
        values[1].index_put_(seen_index, to_device(weights, logits.device), accumulate=True)
        log_ratios = logits.gather(1, self.anchors.expand(len(logits), -1)).sub_(max_logits)
        probabilities = log_ratios.index_put_(seen_index, logits.new_zeros(())).exp_().mul_(max_probabilities)
        values[0] = _subtract_anchor_mean(probabilities.add_(_PROBABILITY_FLOOR / logits.shape[1]).log_())
        similar_content, profile_content = self.predict_values(values, columns)
        yield similar_content
        yield apply_asinh(profile_content.mul_(10))
        yield columns.take_values(self.expected_popularity)


def _subtract_anchor_mean(values: Tensor) -> Tensor:
    """Return `values`, `[sample_count, len(anchors)]`, less each row's mean without the placeholder."""
    return values - values[:, 1:].sum(1, keepdim=True) / max(values.shape[1] - 1, 1)
