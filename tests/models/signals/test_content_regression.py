"""The content regression, against one dense solution per item."""

import numpy as np
import pytest
import torch

from models.features.item_content import ItemContent, centre_vectors
from models.signals import content_regression
from models.signals.content_regression import ContentRegression
from models.tensors.columns import Columns


@pytest.mark.parametrize("max_anchors", [4096, 40])
def test_prediction_equals_ridge_regression_without_the_item(sample, monkeypatch, max_anchors):
    monkeypatch.setattr(content_regression, "_MAX_WEIGHTS", 0)
    monkeypatch.setattr(content_regression, "_MIN_ANCHORS", max_anchors)
    monkeypatch.setattr(content_regression, "_ROWS_PER_CHUNK", 7)
    content, items = ItemContent(sample.graph), np.arange(sample.graph.items)
    popularity = (len(items) - 20 - items).clip(min=0)  # the last 20 items are cold
    regression = ContentRegression(len(items))
    regression.learn(content, popularity)

    values, similarities = np.random.default_rng(0).normal(size=len(items)), content.compute_similarities(items, items)
    similarities, expected = similarities.double().numpy(), []
    for item in items:
        anchors = np.setdiff1d(items[: min(len(items) - 20, max_anchors)], item)
        gram = similarities[np.ix_(anchors, anchors)] + np.eye(len(anchors))
        expected.append(similarities[item, anchors] @ np.linalg.solve(gram, values[anchors]))
    anchor_values = torch.tensor(values).float()[regression.anchors][None, None]
    assert regression.predict_values(anchor_values, Columns(1, len(items), "cpu"))[0, 0].tolist() == pytest.approx(
        expected, abs=1e-4
    )


def test_centred_vectors_lose_their_common_direction_and_keep_zero_rows():
    vectors = np.array([[0.6, 0.8], [0, 0], [0.6, -0.8]], np.float16)
    np.testing.assert_allclose(centre_vectors(vectors), [[0, 1], [0, 0], [0, -1]], atol=1e-6)
