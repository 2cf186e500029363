"""The AWING network. A score is a sum of preferences: one per relation p, and a last one for the item itself.

    s_p(u, i) = K(r_ip) W_att^p Q(h_u)ᵀ / √head_dim

h_u is the user's embedding, and r_ip is the mean embedding of item i's neighbours under p. In the paper, and with
`reach` off, r_ip is the item's embedding h_i for every p, so the score does not tie a preference to its relation.
"""

import math
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from graphstore.snapshot import Graph
from models.awing.config import AWINGConfig
from models.awing.evidence import FactEvidence, StrengthNetwork
from models.awing.evidence_table import compute_logits
from models.awing.node_types import ITEM, USER
from models.awing.pairwise_loss import PairBatch, PairSamples, compute_pairwise_loss
from models.awing.profile_layer import AGE_SCALES, ProfileLayer
from models.awing.scorer import EnsembleScorer, MemberTables, update_scorer
from models.awing.smoothing import Smoothing
from models.awing.softmax_loss import ProfileBatch, ProfileSamples, compute_softmax_loss
from models.awing.structure import AWINGStructure, UserGraphEdges
from models.interactions.network import UserNetwork
from models.interactions.splits import Pairs, Profiles
from models.interfaces.recommender import RowIds, Rows
from models.layers.hgt import HGT
from models.layers.typed_edges import ChunkedEdges, FactEdges, to_block_diagonal

_INITIAL_SCALE = 0.05  # standard deviation of the initial embeddings
_POWER_ITERATIONS = 10
_INITIAL_SCORE_RANGE = 6.0  # with `users=id`, the initial score of a user and an item whose embeddings are parallel
_INITIAL_SKIP_LOGITS = {ITEM: 2.0, USER: 5.0}  # with `users=id`; the messages' initial weights are 0.88 and 0.99


class EncodedGraph(NamedTuple):
    """The embeddings that a step computes once for all its users."""

    node_embeddings: list[Tensor]  # by node type, each [nodes_of_type, dim]
    item_keys: Tensor  # [item_count, dim], summed over the preferences; a user's query is multiplied by these
    attention_weights: Tensor  # the last layer's `μ W_att^p / √head_dim` for each preference p


class AWING(UserNetwork):
    """A network that scores an item by a sum of per-relation preferences.

    Ensemble members that train on the same `pairs` can share one `structure`.
    """

    Config = AWINGConfig
    has_static_step = True
    config: AWINGConfig

    def __init__(
        self, graph: Graph, pairs: Pairs, config: AWINGConfig, structure: AWINGStructure | None = None
    ) -> None:
        super().__init__(graph, pairs, config)
        dim = config.dim
        self.structure = structure = structure or AWINGStructure(graph, pairs, config)
        self.serves_strangers = config.users == "profile"
        self.preference_count = structure.relation_count + 1
        node_counts = [*structure.node_counts, pairs.users] if config.users == "id" else structure.node_counts
        self.nodes = nn.ParameterList(torch.randn(node_count, dim) * _INITIAL_SCALE for node_count in node_counts)
        layer_count = config.graph_layers + (config.users == "profile")
        self.layers = nn.ModuleList(
            HGT(dim, config.heads, 4, 4 * structure.relation_count, config.dropout) for _ in range(layer_count)
        )
        if config.users == "id":
            self._initialize_output_layer()
        self.evidence = FactEvidence(structure.relation_count) if config.evidence else None
        # Maps a user's query to the coefficient of log popularity, which also orders items within a popularity node.
        self.liking = nn.Linear(dim, 1)
        nn.init.zeros_(self.liking.weight)
        nn.init.constant_(self.liking.bias, 0.5)
        if structure.uses_order:  # maps means of a profile's latest items to an addition to the user's query
            self.recent_items = nn.Linear(len(AGE_SCALES) * dim, dim, bias=False)
            nn.init.zeros_(self.recent_items.weight)
        self._tables: MemberTables | None = None
        self._scorer: EnsembleScorer | None = None

    @torch.no_grad()
    def _initialize_output_layer(self) -> None:
        """Set the last HGT layer's LayerNorm gain and skip gates for the BPR loss.

        At gain 1, embeddings have norm √dim and every preference adds their product, so scores in the hundreds saturate
        the loss. With gates at 0.5, a node's own embedding outweighs the mean of its messages and memorizes its pairs.
        """
        layer, dim = self._get_hgt_layers()[-1], self.config.dim
        unit_gain_score = self.structure.relation_count * dim / math.sqrt(dim / self.config.heads)
        layer.norm.weight.fill_(math.sqrt(_INITIAL_SCORE_RANGE / unit_gain_score))
        for node_type, logit in _INITIAL_SKIP_LOGITS.items():
            layer.skip[node_type] = logit

    @torch.no_grad()
    def initialize_spectral_embeddings(self) -> None:
        """Initialize the items from the normalized interaction matrix's leading singular vectors, to save epochs."""
        items, smoothing = self.nodes[ITEM], self.structure.get_shared(Smoothing, torch.device("cpu"))
        basis = items.cpu()  # on the CPU, so that the result does not depend on the device
        for _ in range(_POWER_ITERATIONS):
            basis = torch.linalg.qr(smoothing.smooth_items(basis)).Q
        # A random rotation distributes the singular vectors evenly over the heads.
        rotation = torch.linalg.qr(torch.randn(self.config.dim, basis.shape[1])).Q.T
        for embeddings in self.nodes:
            embeddings.mul_(0.2)  # otherwise the other nodes' random embeddings would dominate the items'
        items.copy_(functional.normalize(basis @ rotation, eps=1e-5) * _INITIAL_SCALE * self.config.dim**0.5)

    def list_row_ids(self, graph: Graph, user_ids: Sequence[str]) -> RowIds:
        knowledge_graph = self.structure.knowledge_graph
        node_ids = graph.item_ids, knowledge_graph.entity_ids, range(knowledge_graph.level_count), user_ids
        row_ids: RowIds = {f"nodes.{node_type}": node_ids[node_type] for node_type in range(len(self.nodes))}
        for index, name in product(range(len(self.layers)), ("w_att", "w_msg", "priority")):
            row_ids[f"layers.{index}.{name}"] = list(product(range(4), knowledge_graph.predicate_ids))
        return row_ids | {"evidence.kinds": list(product(knowledge_graph.predicate_ids, range(2)))}

    def train(self, mode: bool = True) -> Self:
        """Set the training mode and clear what inference has cached."""
        self._tables = self._scorer = None
        return super().train(mode)

    def _get_hgt_layers(self) -> list[HGT]:
        return [layer for layer in self.layers if isinstance(layer, HGT)]

    def encode_graph(self, is_visible: Tensor | None = None) -> EncodedGraph:
        """Encode the graph. `is_visible`, `[pair_count]`, is False for the pairs that this step predicts."""
        nodes = self._apply_graph_layers(is_visible, self.config.graph_layers)
        if self.config.smoothing:
            smoothing = self.structure.get_shared(Smoothing, self.device)
            nodes[ITEM] = nodes[ITEM].addcmul(smoothing.smooth_items(nodes[ITEM], is_visible), smoothing.scales)
        return self._compute_item_keys(nodes)

    def _apply_graph_layers(self, is_visible: Tensor | None, layer_count: int) -> list[Tensor]:
        """Return one tensor per node type, after the first `layer_count` HGT layers over the entire graph."""
        nodes: list[Tensor] = list(self.nodes)
        if layer_count:
            edges: list[FactEdges | ChunkedEdges] = [self.structure.fact_edges]
            if self.config.users == "id":
                user_edges = self.structure.get_shared(UserGraphEdges, self.device)
                edges.append(user_edges.to_items.select_all_edges(0, is_visible))
                edges.append(user_edges.to_users.select_all_edges(sum(self.structure.node_counts), is_visible))
            for layer in self._get_hgt_layers()[:layer_count]:
                nodes = layer(dict(enumerate(nodes)), dict(enumerate(nodes)), edges)
        return nodes

    def _compute_item_keys(self, nodes: list[Tensor]) -> EncodedGraph:
        """Return `nodes` with the keys `Σ_p K(r_ip) W_att^p / √head_dim`, plus h_i if `reach` is on."""
        layer = self._get_hgt_layers()[-1]
        attention_weights = layer.compute_attention_weights()[self.structure.to_user_edge_types]
        if self.config.reach:
            neighbours, matrices = self.structure.item_neighbours, self._compute_key_matrices(attention_weights)
            keys = neighbours.sum_of_means @ neighbours.compute_slot_keys(nodes[:USER], matrices) + nodes[ITEM]
        else:
            keys = nodes[ITEM] @ (layer.k[ITEM] @ to_block_diagonal(attention_weights.sum(0, keepdim=True))[0])
        return EncodedGraph(nodes, keys, attention_weights)

    def _compute_key_matrices(self, attention_weights: Tensor) -> Tensor:
        """Return `key_matrices` of `MemberTables`."""
        return self._get_hgt_layers()[-1].k[:USER, None] @ to_block_diagonal(attention_weights)

    def _fold_profile_layer(self, encoded: EncodedGraph) -> ProfileLayer:
        recent = self.recent_items.weight if self.structure.uses_order else None
        layer, edge_types = self._get_hgt_layers()[-1], self.structure.to_user_edge_types
        return ProfileLayer.fold(layer, edge_types, encoded.attention_weights, recent)

    def get_tables(self) -> MemberTables:
        """Return the inputs of an `EnsembleScorer`. In evaluation mode they are cached until the mode is set again."""
        if self._tables is None or self.training:
            self._tables = self._compute_tables()
        return self._tables

    @torch.no_grad()
    def _compute_tables(self) -> MemberTables:
        encoded, layer = self.encode_graph(), self._get_hgt_layers()[-1]
        nodes = encoded.node_embeddings
        return MemberTables(
            nodes,
            encoded.item_keys,
            self._compute_key_matrices(encoded.attention_weights),
            nodes[USER] @ layer.q[USER] if self.config.users == "id" else self._fold_profile_layer(encoded),
            (self.liking.weight, self.liking.bias),
            self._build_strength_network(),
        )

    @torch.no_grad()
    def scores(self, contexts: Profiles) -> Tensor:
        self._scorer = update_scorer(self._scorer, self.structure, [self.get_tables()])
        return self._scorer.score_items(self._scorer.encode_profiles(contexts))

    @property
    def samples(self) -> int:
        """Return the number of users with at least two items, or with `users=id` the number of pairs."""
        return len(self.pairs.maskable_users) if self.config.users == "profile" else super().samples

    def loss(self, rows: Rows) -> Tensor:
        return self.compute_batch_loss(self.prepare_batch(torch.as_tensor(rows, device=self.device)))

    def prepare_batch(self, rows: Tensor) -> ProfileBatch | PairBatch:
        """Return the part of a step on the samples `rows` that does not depend on the weights."""
        if self.config.users == "profile":
            return self.structure.get_shared(ProfileSamples, self.device).prepare_batch(rows)
        samples = self.structure.get_shared(PairSamples, self.device)
        return samples.prepare_batch(rows, samples.get_capacities(len(rows)))

    def compute_batch_loss(self, batch: ProfileBatch | PairBatch) -> Tensor:
        """Return the ranking loss plus `align` times the squared distance of preference and relation matrices."""
        if isinstance(batch, ProfileBatch):
            loss = compute_softmax_loss(batch, *self._compute_factors(batch), self._build_strength_network())
        else:
            loss = compute_pairwise_loss(batch, self.score_pair_batch(batch))
        matrices: list[Tensor] = [weights for layer in self._get_hgt_layers() for weights in (layer.w_att, layer.w_msg)]
        relations, preferences = torch.stack(matrices).chunk(2, 1)
        differences = (preferences - relations).flatten()
        return loss.add(differences @ differences, alpha=self.config.align)

    def _compute_factors(self, batch: ProfileBatch) -> tuple[Tensor, Tensor]:
        """Return the queries of the masked profiles of `batch`, and the keys of all items."""
        encoded, window = self.encode_graph(batch.is_visible), batch.window
        window_keys = encoded.item_keys.index_select(0, window.items.view(-1)).view(*window.items.shape, -1)
        dropout = self.config.dropout if self.training else 0
        queries = self._fold_profile_layer(encoded).compute_queries(window_keys, window, dropout)
        return self._append_popularity(queries, encoded.item_keys)

    def score_pair_batch(self, batch: PairBatch) -> Tensor:
        """Return the scores of the users and the items of `batch`, with its pairs masked. This needs `users=id`.

        Unless an extension reads other nodes, the last layer computes only these users and items.
        """
        config, layer = self.config, self._get_hgt_layers()[-1]
        if config.reach or config.smoothing:
            encoded = self.encode_graph(batch.is_visible)
            users = encoded.node_embeddings[USER].index_select(0, batch.users)
            queries, keys = self._append_popularity(users @ layer.q[USER], encoded.item_keys)
            keys = keys.index_select(0, batch.items)
        else:
            nodes = self._apply_graph_layers(batch.is_visible, config.graph_layers - 1)
            targets = {ITEM: nodes[ITEM].index_select(0, batch.items), USER: nodes[USER].index_select(0, batch.users)}
            items, users = layer(dict(enumerate(nodes)), targets, batch.edges)
            queries, keys = users @ layer.q[USER], self._compute_item_keys([items]).item_keys
        return compute_logits(queries, keys, batch.evidence, self._build_strength_network())

    def _append_popularity(self, queries: Tensor, keys: Tensor) -> tuple[Tensor, Tensor]:
        """With `reach`, append the coefficient of log popularity to `queries`, and log popularity to all `keys`."""
        if not self.config.reach:
            return queries, keys
        log_popularity = self.structure.get_log_popularity(self.device)
        return torch.cat([queries, self.liking(queries)], 1), torch.cat([keys, log_popularity], 1)

    def _build_strength_network(self) -> StrengthNetwork | None:
        return self.evidence.build_network() if self.evidence else None
