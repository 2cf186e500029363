"""Check the properties of a model that the evaluator and the advisor rely on. Training checks every custom model."""

from typing import Any

import torch
from torch import Tensor

from graphstore.errors import InputError
from graphstore.snapshot import IntArray
from graphstore.snapshot.types import VALID
from models.ranking.ranker import Ranker

_CHECKED_SAMPLE_COUNT = 8


@torch.no_grad()
def check_contract(trained: Ranker[Any], untrained: Ranker[Any]) -> None:
    """Raise `InputError` unless `trained` has valid scores that depend neither on the batch nor on being reloaded.

    `untrained` is a new ranker of the same plan, into which the state dict of `trained` is loaded.
    """
    model_name, samples = trained.plan.model, trained.select_samples(VALID)[:_CHECKED_SAMPLE_COUNT]

    def score_samples(ranker: Ranker[Any], batch: IntArray) -> Tensor:
        return ranker.scores(ranker.build_examples(batch, VALID)[0])

    scores, expected_shape = score_samples(trained, samples), (len(samples), trained.graph.items)
    if scores.shape != expected_shape or scores.dtype != torch.float32 or not scores.isfinite().all():
        raise InputError(f"{model_name}: `scores` must return a finite float32 tensor of shape [samples, items].")
    if not _is_close(score_samples(trained, samples[-1:]), scores[-1:]):
        raise InputError(
            f"{model_name}: a sample's scores change with its batch, or between calls. "
            "`scores` must be deterministic, and must score each sample independently."
        )
    untrained.restore_weights({key: tensor.cpu() for key, tensor in trained.state_dict().items()})
    try:
        is_restored = _is_close(score_samples(untrained.to(trained.device), samples), scores)
    except AttributeError:  # `learn` set an attribute that is not saved
        is_restored = False
    if not is_restored:
        raise InputError(
            f"{model_name}: the scores change after the model is saved and loaded. Store its learned state in "
            "parameters and buffers or, in a Counting model, in public attributes that are NumPy arrays or SciPy "
            "sparse arrays."
        )


def _is_close(actual: Tensor, expected: Tensor) -> bool:
    return bool((actual - expected).abs().max() <= 1e-3 * expected.abs().max())
