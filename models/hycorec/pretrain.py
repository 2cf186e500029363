"""Contrastive pre-training of the R-GCN. Two random walks from the same entity form a positive pair."""

import math
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from graphstore.snapshot import IntArray, Ragged
from models.hycorec.model import HyCoRec
from models.layers.sparse import Sparse
from models.matrices import normalized
from models.tensors.sampled_softmax import compute_batches_per_step
from models.training.trainer import BatchLoss, TrainingTask, fit_model

_BATCH_SIZE = 1024
_WALK_LENGTH = 16  # steps
_RESTART_PROBABILITY = 0.5
_TEMPERATURE = 0.07


def sample_random_walks(neighbours: Ragged, starts: IntArray) -> Ragged:
    """Return the distinct nodes of one random walk with restarts per start node. Each start must have a neighbour."""
    neighbour_draws, restart_draws = torch.rand(2, _WALK_LENGTH, len(starts), dtype=torch.float64).numpy()
    degrees = neighbours.lengths
    visited = [starts]
    for neighbour_draw, restart_draw in zip(neighbour_draws, restart_draws, strict=True):
        nodes = np.where(restart_draw < _RESTART_PROBABILITY, starts, visited[-1])
        positions = (neighbour_draw * degrees[nodes]).astype(np.int64)
        visited.append(neighbours.values[neighbours.offsets[nodes] + positions])
    walks = Ragged.from_lengths(np.full(len(starts), _WALK_LENGTH + 1), np.column_stack(visited).ravel())
    return walks.deduplicate_values()


def make_contrastive_loss(model: HyCoRec) -> BatchLoss:
    """Return the sample count and the InfoNCE loss function, which uses in-batch negatives.

    A sample is an entity that has a neighbour.
    """
    neighbours = model.structure.neighbours
    connected_entities = np.flatnonzero(neighbours.lengths)

    def compute_info_nce(subgraphs: Tensor) -> Tensor:
        """Return the loss of `[2 * batch_size, dim]` embeddings, whose two halves are aligned positive pairs."""
        queries, keys = functional.normalize(subgraphs - subgraphs.mean(0)).chunk(2)
        return functional.cross_entropy(
            queries @ keys.T / _TEMPERATURE, torch.arange(len(queries), device=queries.device)
        )

    def compute_loss(rows: IntArray) -> Tensor:
        batches = np.array_split(connected_entities[rows], math.ceil(len(rows) / _BATCH_SIZE))
        walks = sample_random_walks(neighbours, np.concatenate([np.tile(starts, 2) for starts in batches]))
        subgraphs = Sparse(normalized(walks.matrix(len(neighbours)))) @ model.encode_entities()
        return torch.stack([*map(compute_info_nce, subgraphs.split([2 * len(starts) for starts in batches]))]).mean()

    return len(connected_entities), compute_loss


def pretrain_entities(model: HyCoRec, name: str, seed: int, checkpoint_path: Path) -> None:
    """Pre-train the entity embeddings and R-GCN of `model` for `pretrain_epochs`. `name` labels the progress output."""
    config, task = model.config, TrainingTask(name, *make_contrastive_loss(model))
    if config.pretrain_epochs and task.sample_count:
        row_count = _BATCH_SIZE * compute_batches_per_step(model.structure.item_count)
        overrides = {"epochs": config.pretrain_epochs, "batch_size": row_count, "least_steps": 1, "average_epochs": 0.0}
        fit_model(model, task, config.model_copy(update=overrides), seed, checkpoint_path)
