"""HyCoRec's recommendation network (Zheng et al., 2024)."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from graphstore.snapshot import Graph
from models.dialogues.contexts import Contexts
from models.dialogues.network import DialogueNetwork
from models.hycorec.batches import HyCoRecBatch, SampleTables
from models.hycorec.config import HyCoRecConfig
from models.hycorec.fusion import AspectPreferences, make_fusion
from models.hycorec.inputs import (
    COPY_FEATURE_COUNT,
    MENTION_FEATURE_COUNT,
    MESSAGE_GROUP_COUNT,
    WORD_GROUP_COUNT,
    build_inputs,
)
from models.hycorec.reviews import ReviewEncoder
from models.hycorec.structure import ITEM_ASPECT, HyCoRecStructure
from models.interfaces.recommender import RowIds, Rows
from models.layers.hconv import HConv
from models.layers.ragged_batch import RaggedBatch
from models.layers.rgcn import RGCN
from models.tensors.sampled_softmax import SampledCandidates

_INITIAL_SCALE = 0.05  # standard deviation of the initial embeddings
_INITIAL_POPULARITY_WEIGHT = 0.7
_FACT_WEIGHT = 0.5


class EmbeddingTables(NamedTuple):
    """The embeddings that a step computes once for all its samples."""

    entities: Tensor  # [entity_count, dim]; the items come first
    keys: Tensor  # [item_count, key_dim]: the item embeddings, then log popularity and the bias if they are used
    hyperedge_means: dict[str, Tensor]  # by kind, [item_count, dim]: the mean of each item's hyperedge


class HyCoRec(DialogueNetwork):
    """A network that fuses five aspects of a user's preference into P_rec, and scores each item by a dot product.

    The aspects are knowledge, item, entity, word and review. Ensemble members can share one `structure`.
    """

    Config = HyCoRecConfig
    takes_shortlist = True
    has_static_step = True
    config: HyCoRecConfig
    log_popularity: Tensor  # [item_count]
    text_vectors: Tensor  # [item_count, text_dim]

    def __init__(self, graph: Graph, config: HyCoRecConfig, structure: HyCoRecStructure | None = None) -> None:
        super().__init__(graph, config)
        dim = config.dim
        self.structure = structure = structure or HyCoRecStructure(graph, config)
        self.entities = nn.Parameter(torch.randn(structure.entity_count, dim) * _INITIAL_SCALE)
        self.words = nn.Parameter(torch.randn(structure.row_count - structure.entity_count, dim) * _INITIAL_SCALE)
        self.rgcn = nn.ModuleList(
            RGCN(dim, structure.facts.relation_count, config.bases) for _ in range(config.rgcn_layers)
        )
        self.hconv = nn.ModuleList(HConv(dim, config.heads, config.hconv_layers) for _ in structure.hyperedge_kinds)
        self.reviews = ReviewEncoder(structure.review_words, dim, config.heads, config.review_layers)
        self.fusion = make_fusion(config)

        self.keyword_hconv = HConv(dim, config.heads, config.hconv_layers)
        self.recent_words = nn.Linear(WORD_GROUP_COUNT * dim, dim, bias=False)
        self.item_bias = nn.Parameter(torch.zeros(graph.items), requires_grad=config.item_bias)
        # Maps a history item's features and the next speaker to a score bonus.
        self.copy = nn.Sequential(nn.Linear(COPY_FEATURE_COUNT + 1, 16), nn.ReLU(), nn.Linear(16, 1))
        # An MLP that scores an already mentioned item from its mention features (`repeat_traits`) and from P_rec.
        self.repeat_traits = nn.Linear(MENTION_FEATURE_COUNT, 32)
        self.repeat_context = nn.Linear(dim, 32)
        self.repeat = nn.Linear(32, 1)
        if config.popularity_offset:
            self.register_buffer("log_popularity", torch.from_numpy(graph.popularity).float().log1p())
            self.popularity_weight = nn.Linear(dim, 1)  # maps P_rec to the coefficient of log popularity
            nn.init.zeros_(self.popularity_weight.weight)
            nn.init.constant_(self.popularity_weight.bias, _INITIAL_POPULARITY_WEIGHT)
        if text_dim := structure.text_vectors.shape[1]:
            self.register_buffer("text_vectors", structure.text_vectors, persistent=False)
            self.item_sentences = nn.Linear(text_dim, dim, bias=False)
            self.message_sentences = nn.Linear(MESSAGE_GROUP_COUNT * text_dim, dim, bias=False)
        self._cached_tables: EmbeddingTables | None = None

    def list_row_ids(self, graph: Graph, user_ids: Sequence[str]) -> RowIds:
        structure = self.structure
        row_ids: RowIds = {
            "entities": [*product(["item"], graph.item_ids), *product(["entity"], structure.entity_ids)],
            "words": structure.words,
            "item_bias": graph.item_ids,
            "reviews.positions": range(len(self.reviews.positions)),
        }
        for index in range(len(self.rgcn)):
            row_ids[f"rgcn.{index}.coefficients"] = list(product(range(2), graph.facts.predicates)) or [None]
        for index, kind in enumerate(structure.hyperedge_kinds):
            row_ids[f"hconv.{index}.weights"] = list(product([kind], range(self.config.hconv_layers)))
        return row_ids

    def train(self, mode: bool = True) -> Self:
        """Set the training mode and clear the cache of `encode_tables`."""
        self._cached_tables = None
        return super().train(mode)

    def encode_entities(self) -> Tensor:
        """Return the entity embeddings after the R-GCN layers, `[entity_count, dim]`."""
        x: Tensor = self.entities
        for depth, layer in enumerate(self.rgcn):
            x = layer(x.relu() if depth and not self.config.sigmoid else x, self.structure.facts)
            if self.config.sigmoid:
                x = 4 * x.sigmoid() - 2 if self.config.centre_sigmoid else x.sigmoid()
        return x

    def encode_tables(self) -> EmbeddingTables:
        """Compute the embedding tables. In evaluation mode without gradients, they are cached until the mode is set."""
        if self._cached_tables is not None:
            return self._cached_tables
        structure = self.structure
        entities = self.encode_entities()
        means = {
            kind: of_entities @ entities + of_words @ self.words if of_words else of_entities @ entities
            for kind, (of_entities, of_words) in structure.item_means.items()
        }
        items, other_entities = entities.split([structure.item_count, structure.entity_count - structure.item_count])
        if self.training and self.config.item_dropout:
            items = items * functional.dropout(items.new_ones(len(items), 1), self.config.item_dropout)
        if self.config.item_text:
            items = sum(means.values(), items + structure.item_words @ self.words)
        if self.config.item_facts:
            items = items.add(structure.item_facts @ entities, alpha=_FACT_WEIGHT)
        if structure.text_vectors.numel():
            items = items + self.item_sentences(self.text_vectors)
        keys = [items]
        keys += [self.log_popularity[:, None]] if self.config.popularity_offset else []
        keys += [self.item_bias[:, None]] if self.config.item_bias else []
        tables = EmbeddingTables(torch.cat([items, other_entities]), torch.cat(keys, 1), means | {ITEM_ASPECT: items})
        if not (self.training or torch.is_grad_enabled()):
            self._cached_tables = tables
        return tables

    def scores(self, contexts: Contexts) -> Tensor:
        return self.logits(*self.select_all(contexts), SampledCandidates(self.structure.item_count))

    def prepare(self, contexts: Contexts) -> SampleTables:
        return SampleTables(build_inputs(contexts, self.structure, self.config), self.device)

    def select_batch(self, prepared: SampleTables, rows: Rows) -> HyCoRecBatch:
        return prepared.take_batch(torch.as_tensor(rows, device=self.device), self.config.input_dropout * self.training)

    def logits(self, prepared: HyCoRecBatch, rows: Rows, candidates: SampledCandidates) -> Tensor:
        tables = self.encode_tables()
        fused = self.encode_preferences(prepared, tables)[1]
        columns = [fused]
        columns += [self.popularity_weight(fused)] if self.config.popularity_offset else []
        columns += [torch.ones_like(fused[:, :1])] if self.config.item_bias else []
        queries = torch.cat(columns, 1)
        logits = queries @ candidates.rows(tables.keys).T
        if (history_items := prepared.copy_candidates) is not None:
            features = torch.cat([history_items.features, prepared.speaker[history_items.rows, None]], 1)
            bonuses = self.copy(features).squeeze(1) * (3 * history_items.weights)
            candidates.add_to_logits(logits, history_items.rows, history_items.columns, bonuses)
        if self.config.repeats:
            candidates.add_to_logits(logits, *self._compute_repeat_offsets(prepared.mentions, fused, queries, tables))
        return logits

    def encode_preferences(self, batch: HyCoRecBatch, tables: EmbeddingTables) -> tuple[AspectPreferences, Tensor]:
        """Return the encoded aspects of `batch`, and their fusion P_rec, `[batch_size, dim]`."""
        config, mentions = self.config, batch.mentions
        mention_weights = mentions.weights
        if self.training and config.input_dropout:
            is_kept = torch.rand(len(mention_weights), device=mention_weights.device) >= config.input_dropout
            mention_weights = mention_weights * is_kept
        preferences = AspectPreferences(
            mentions=mentions,
            current=tables.entities.index_select(0, mentions.columns),
            current_weight=mention_weights,
            history=self._encode_history(batch, tables),
            history_weight=batch.history_weights,
            speaker=batch.speaker,
        )
        text_vectors = []
        if config.recent_words:
            text_vectors.append(self.recent_words((batch.words @ self.words).view(len(mentions), -1)))
        if batch.keywords is not None:
            text_vectors.append(self.keyword_hconv(batch.keywords @ self.words))
        if batch.messages is not None:
            text_vectors.append(self.message_sentences(batch.messages))
        return preferences, self.fusion(preferences, text_vectors)

    def _encode_history(self, batch: HyCoRecBatch, tables: EmbeddingTables) -> Tensor:
        """Return `P_h = [P_i; P_e; P_w; P_r]`, `[batch_size, history_row_count, dim]`."""
        batch_size, dim = len(batch.speaker), self.config.dim
        aspects = [
            hconv(batch.aspects[kind] @ tables.hyperedge_means[kind]).view(batch_size, -1, dim)
            for kind, hconv in zip(self.structure.hyperedge_kinds, self.hconv, strict=True)
        ]
        if batch.reviewed_items is not None:
            aspects.append(self.reviews(batch.reviewed_items, self.words)[:, None])
        return torch.cat(aspects, 1) if aspects else self.words.new_zeros(batch_size, 0, dim)

    def _compute_repeat_offsets(
        self, mentions: RaggedBatch, fused: Tensor, queries: Tensor, tables: EmbeddingTables
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the samples, the mentioned items, and the offsets that replace their logits with a repeat score.

        A repeat depends on how an item was mentioned, not on its match.
        """
        samples, items = mentions.rows, mentions.columns.clamp(max=self.structure.item_count - 1)
        hidden = self.repeat_traits(mentions.features[:, :-1]) + self.repeat_context(fused).index_select(0, samples)
        matches = (queries.index_select(0, samples) * tables.keys.index_select(0, items)).sum(1)
        offsets = 5 + 3 * self.repeat(hidden.relu()).squeeze(1) - matches
        return samples, items, offsets * (mentions.features[:, -1] * mentions.weights)
