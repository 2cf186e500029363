"""Options of the baselines that are trained by gradient descent."""

from pydantic import Field

from models.config import AttentionConfig, DialogueConfig, UserConfig


class SASRecConfig(DialogueConfig, AttentionConfig):
    """Options of SASRec."""

    layers: int = Field(1, ge=1, le=12)
    length: int = Field(24, ge=1, le=512)  # maximum sequence length, in items


class BPRMFConfig(UserConfig):
    """Options of BPRMF and of the baselines derived from it."""

    l2: float = Field(1e-2, ge=0)  # weight of the L2 penalty on a batch's embeddings


class LightGCNConfig(BPRMFConfig):
    """Options of LightGCN."""

    l2: float = Field(1e-3, ge=0)
    layers: int = Field(3, ge=1, le=8)


class IPSConfig(BPRMFConfig):
    """Options of IPS-CN."""

    cap: float = Field(3.0, ge=1)  # maximum weight of a pair, where a pair of average item popularity has weight 1


class ESAMConfig(BPRMFConfig):
    """Options of ESAM: the weights of its three auxiliary losses."""

    alignment: float = Field(0.7, ge=0)
    clustering: float = Field(0.03, ge=0)
    self_training: float = Field(0.05, ge=0)


class KTUPConfig(BPRMFConfig):
    """Options of KTUP."""

    preferences: int = Field(8, ge=1, le=32)  # preference count; they are tied to the most frequent relations
    completion: float = Field(0.3, ge=0, lt=1)  # weight of the knowledge graph loss; the BPR loss has the remainder
