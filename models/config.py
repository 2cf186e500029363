"""Options shared by several models. Like every config module, this one does not import torch."""

import os
from typing import Annotated, Self

from pydantic import Field, model_validator

from graphstore.filesystem.settings import Settings


def get_default_text_encoder() -> str:
    """Return the default `text_encoder` of the models that use one: TAILGRAPH_TEXT_ENCODER if it is set, or `auto`."""
    return os.environ.get("TAILGRAPH_TEXT_ENCODER", "auto")


class ModelConfig(Settings):
    """Options of every model."""

    history: bool = True  # use the user's earlier dialogues
    interactions: bool = True  # a model that learns from dialogues also learns from the dataset's interactions
    refit: bool = True  # after tuning, fit again on the training and validation splits together
    serve_all: bool = True  # after evaluation, fit the served model on the test split too; requires `refit`
    ease: tuple[Annotated[float, Field(ge=0)], ...] = ()  # EASE's settings, as in run.json; tuned if empty
    evaluation_users: int = Field(10_000, ge=0)  # above this count, metrics come from a seeded sample; 0 for all


class DataSourceConfig(ModelConfig):
    """Options of the baselines that can learn from either dialogues or interactions."""

    dialogues: bool = True  # if the dataset has dialogues, learn from them instead of its interactions


class TrainingSchedule(Settings):
    """Options of the gradient training loop."""

    epochs: int = Field(30, ge=1)  # maximum; early stopping may end training sooner
    patience: int = Field(2, ge=1)  # epochs without a validation improvement before early stopping
    batch_size: int = Field(512, ge=1)
    least_steps: int = Field(40, ge=1)  # minimum steps per epoch; on small datasets the batches shrink to reach it
    learning_rate: float = Field(6e-3, gt=0)
    weight_decay: float = Field(0.5, ge=0)
    average_epochs: float = Field(1.0, ge=0)  # horizon of the weights' exponential moving average, in epochs


class NetworkConfig(ModelConfig, TrainingSchedule):
    """Options of every model that is trained by gradient descent."""

    dim: int = Field(64, ge=4, le=4096)  # embedding dimension
    members: int = Field(1, ge=1, le=64)  # number of networks in the ensemble
    blend: bool = False  # add EASE and other signals, with weights fitted on the validation split
    content: bool = False  # the blend also scores items by their content, which lets new items rank
    recency: bool = False  # use the order of the interactions or dialogues
    rerank: bool = False  # an MLP, fitted on the validation split, corrects the blend's top items
    graph: bool = True  # use the knowledge graph and the hyperedges
    text_encoder: str = ""  # the sentence encoder: `auto`, a hub name with an optional @REVISION, or a directory


class AttentionConfig(NetworkConfig):
    """Options of networks with multi-head attention."""

    heads: int = Field(2, ge=1)

    def get_attention_widths(self) -> dict[str, int]:
        """Return the dimensions that must be divisible by `heads`, by option name."""
        return {"dim": self.dim}

    @model_validator(mode="after")
    def _validate_attention_widths(self) -> Self:
        for name, width in self.get_attention_widths().items():
            if width % self.heads:
                raise ValueError(f"{name} must be a multiple of heads")
        return self


class DialogueConfig(NetworkConfig):
    """Options of networks that learn from dialogues."""

    dropout: float = Field(0.3, ge=0, lt=1)
    both_speakers: bool = True  # items mentioned by the user are training targets too, not only the assistant's


class UserConfig(NetworkConfig):
    """Options of networks that learn from interactions.

    An epoch is the smallest number of complete passes over the data that gives `least_steps` steps.
    """

    weighted: bool = False  # the blend uses the interactions' ratings or counts
    epochs: int = Field(60, ge=1)
    patience: int = Field(3, ge=1)
    batch_size: int = Field(4096, ge=1)
    least_steps: int = Field(60, ge=1)
    learning_rate: float = Field(1e-2, gt=0)
    weight_decay: float = Field(0.0, ge=0)
    average_epochs: float = Field(0.5, ge=0)
