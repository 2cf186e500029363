"""Options of AWING."""

from typing import Literal, Self

from pydantic import Field, model_validator

from models.config import AttentionConfig, UserConfig, get_default_text_encoder


class AWINGConfig(UserConfig, AttentionConfig):
    """Options of AWING. The defaults extend the paper's model; the preset `paper` disables the extensions."""

    members: int = Field(5, ge=1, le=64)
    blend: bool = True
    content: bool = True
    recency: bool = True
    weighted: bool = True
    rerank: bool = True
    text_encoder: str = Field(default_factory=get_default_text_encoder)
    # Limits `members` and `epochs` on a large dataset, so that an ensemble reads about this many pairs; 0 for no limit.
    pair_budget: int = Field(40_000_000, ge=0)
    batch_size: int = Field(512, ge=1)
    least_steps: int = Field(12, ge=1)
    learning_rate: float = Field(1e-2, gt=0)
    weight_decay: float = Field(0.3, ge=0)
    patience: int = Field(2, ge=1)
    average_epochs: float = Field(1.0, ge=0)

    dropout: float = Field(0.5, ge=0, lt=1)
    align: float = Field(1e-4, ge=0)  # the paper's λ1, the weight of the alignment loss; λ2 is `weight_decay`
    aps: bool = False  # scale the popularity preference by the fraction of popular items in the user's profile
    negatives: int = Field(1, ge=1, le=1024)  # random items per pair with users=id; higher-scored ones get more weight
    graph_layers: int = Field(0, ge=0, le=4)  # HGT layers over the entire graph
    most_edges: int = Field(1_000_000, ge=0)  # above this edge count, use only the neighbourhoods sampled at export

    # Extensions to the paper.
    # `profile` encodes a user's items with one more HGT layer, and learns to predict masked items with a softmax.
    # `id` learns one embedding per user from single pairs, with the BPR loss.
    users: Literal["profile", "id"] = "profile"
    hidden_share: float = Field(0.45, gt=0, lt=1)  # the fraction of a profile that is masked in training
    smoothing: float = Field(4.0, ge=0)  # weight of the co-occurring items' embeddings in an item's embedding
    max_smoothing_gain: float = Field(4.0, ge=0)  # limits the sum of an item's smoothing weights; 0 for no limit
    spectral_start: bool = True  # initialize the items from the interaction matrix's singular vectors, not randomly
    reach: bool = True  # score each preference against the item's neighbours under that relation
    evidence: bool = True  # also score each fact by the number of the user's items that share it
    prune: bool = True  # drop entities adjacent to only one item

    @model_validator(mode="after")
    def _validate_graph_layers(self) -> Self:
        if self.users == "id" and not self.graph_layers:
            raise ValueError("users=id needs graph_layers of 1 or more")
        return self
