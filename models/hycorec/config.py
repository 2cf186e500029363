"""Options of HyCoRec and of its reply model."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from models.config import AttentionConfig, DialogueConfig, get_default_text_encoder

# Also accepts a comma-separated string, as in `--set hyperedges=dialogue,entity`.
HyperedgeKinds = Annotated[
    tuple[str, ...] | None,
    BeforeValidator(lambda kinds: [kind for kind in kinds.split(",") if kind] if isinstance(kinds, str) else kinds),
]


class HyCoRecConfig(DialogueConfig, AttentionConfig):
    """Options of HyCoRec. The defaults extend the paper's model; the preset `paper` disables the extensions."""

    members: int = Field(3, ge=1, le=64)
    batch_size: int = Field(1024, ge=1)  # large, since each step encodes the entire graph
    least_steps: int = Field(24, ge=1)
    blend: bool = True
    content: bool = True
    recency: bool = True
    rerank: bool = True
    text_encoder: str = Field(default_factory=get_default_text_encoder)
    heads: int = Field(4, ge=1)

    # The knowledge aspect.
    rgcn_layers: int = Field(1, ge=0, le=4)
    bases: int = Field(8, ge=1)  # basis matrices per R-GCN layer
    sigmoid: bool = False  # apply a sigmoid after each R-GCN layer, instead of a ReLU between layers
    centre_sigmoid: bool = False  # use 4 · (sigmoid − ½); uncentred, all embeddings are positive and nearly parallel
    pretrain_epochs: int = Field(5, ge=0)

    # The item, entity and word aspects, plus one aspect per additional hyperedge kind.
    hyperedges: HyperedgeKinds = None  # None selects the snapshot's kinds; `dialogue` is the item aspect
    skip_hyperedges: HyperedgeKinds = ("dialogue", "word", "review")  # the kinds that None does not select
    hconv_layers: int = Field(2, ge=1, le=8)
    hyperedge_size: int = Field(32, ge=1)  # maximum member count of an item's or a keyword's hyperedge
    history_items: int = Field(48, ge=1, le=256)  # maximum item count of a history

    # The review aspect.
    review_items: int = Field(0, ge=0, le=256)  # items whose reviews are encoded, per sample
    review_words: int = Field(16, ge=1)  # words per item
    review_layers: int = Field(1, ge=1, le=8)

    # `mean` is HyCoRec's and `attention` is MHIM's and KBRD's. `gated` weights mentions by age, speaker and polarity.
    pooling: Literal["mean", "attention", "gated"] = "gated"

    # Extensions to the paper.
    prune: bool = True  # drop entities with only one fact, and concepts that are not in the vocabulary
    item_text: bool = True  # add an item's word embeddings and hyperedge means to its embedding
    item_facts: bool = True  # add the embeddings of an item's facts, weighted by TF-IDF
    item_dropout: float = Field(0.3, ge=0, lt=1)  # rate at which an item's own embedding is dropped, leaving those
    item_bias: bool = False  # learn a bias per item
    popularity_offset: bool = True  # add log popularity to the logits, so that the embeddings need not learn it
    recent_words: bool = True  # add a bag of the dialogue's latest words
    keywords: bool = False  # add the `word` hyperedges of the current dialogue's keywords
    history_copy: bool = True  # learn a score bonus for the items of earlier dialogues
    repeats: bool = True  # learn a separate score for the items already mentioned in the dialogue
    input_dropout: float = Field(0.2, ge=0, lt=1)  # dropout rate of entire mentions, words and history items

    # The reply model.
    replies: bool = False
    reply_dim: int = Field(128, ge=4, le=4096)
    reply_layers: int = Field(2, ge=1, le=12)
    reply_epochs: int = Field(8, ge=1)
    reply_learning_rate: float = Field(2e-3, gt=0)
    reply_dropout: float = Field(0.1, ge=0, lt=1)
    beta: float = Field(0.9, ge=0, le=1)  # the decoder's weight of P_c; P_h has the remainder
    reply_candidates: int = Field(48, ge=1, le=256)  # replies sampled before one is selected
    reply_temperature: float = Field(1.0, ge=0)
    reply_crossover_parts: int = Field(12, ge=0, le=32)  # first sentences, and remainders, that are recombined
    # The terms of the utility in models/replies/selection.py.
    reply_bleu_weight: float = Field(3.0, ge=0, le=100)  # the weight of F1 is 1
    reply_length_bonus: float = Field(0.008, ge=0, le=1)  # per token; lengthens replies whose candidates disagree
    reply_length_exponent: float = Field(0.0, ge=0, le=2)  # lengthens replies whose candidates agree, too

    def get_attention_widths(self) -> dict[str, int]:
        return super().get_attention_widths() | ({"reply_dim": self.reply_dim} if self.replies else {})
