"""Training and inference, each compared with a plain implementation that scores one profile at a time."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from graphstore.snapshot import Ragged, Snapshot
from graphstore.snapshot.types import TRAIN
from models.awing import scorer, softmax_loss
from models.awing.node_types import ITEM, USER
from models.awing.pairwise_loss import PairSamples
from models.awing.profile_layer import AGE_SCALES
from models.awing.softmax_loss import ProfileSamples
from models.layers.typed_edges import EdgeChunks, to_block_diagonal
from models.metadata.plan import make_plan
from models.runs.run import make_ranker
from models.tensors.static_shapes import Capacities
from models.training.network_stack import NetworkStack


@pytest.fixture(scope="module")
def snapshot(planted_dataset):
    snapshot = Snapshot.load(planted_dataset[0])
    timestamps = np.random.default_rng(0).integers(6, size=len(snapshot.interactions.user))
    return replace(snapshot, interactions=replace(snapshot.interactions, timestamp=timestamps))


def make_random_ranker(snapshot, preset=None, **overrides):
    torch.manual_seed(0)
    options = {"dim": 8, "heads": 2, "members": 1, "blend": False, "refit": False, "align": 0}
    options |= {"max_smoothing_gain": 1.2} | overrides
    ranker = make_ranker(snapshot, make_plan("awing", preset, options))
    ranker.add_networks()
    for weight in ranker.parameters():
        torch.nn.init.normal_(weight, std=0.4)
    return ranker.eval()


def score_evidence(model, items):
    facts, mlp = model.structure.item_facts, model.evidence
    counts = Counter(fact for item in items for fact in facts.facts_by_evidence[item])
    lifts = {fact: np.log(count / len(items) / facts.base_rates[fact]) for fact, count in counts.items()}
    scores = torch.zeros(model.pairs.items)
    for fact, count in counts.items():
        preference, size = facts.preference_index[fact], len(items)
        rivals = [other for other in counts if facts.preference_index[other] == preference]
        max_lift = max(0, *((counts[other] - 1) / size * lifts[other] for other in rivals))
        log_rate = np.log(facts.base_rates[fact])
        features = [np.log(count), np.log(size) - 2, lifts[fact] / 2, log_rate / 2 + 2, 2 * count / size, max_lift]
        hidden = mlp.traits(torch.tensor(features).float()) + mlp.kinds[2 * preference + facts.is_direct[fact]]
        scores = scores + mlp.out(hidden.relu()) / 2 * torch.from_numpy(facts.fact_weights[:, [fact]].toarray()[:, 0])
    return scores


def compute_item_keys(model, is_visible):
    pairs, structure, layer = model.pairs, model.structure, model.layers[0]
    matrix = torch.zeros(pairs.users, pairs.items)
    weights = (pairs.items_by_user.lengths[pairs.user] * pairs.popularity[pairs.item]) ** -0.5
    matrix[pairs.user, pairs.item] = torch.from_numpy(weights).float()
    scales = model.config.smoothing * (model.config.max_smoothing_gain / (matrix.T @ matrix.sum(1))).clamp(max=1)
    assert scales.min() < model.config.smoothing == scales.max()
    matrix[pairs.user, pairs.item] *= is_visible
    items = model.nodes[ITEM] + scales[:, None] * (matrix.T @ (matrix @ model.nodes[ITEM]))
    node_keys = torch.cat([nodes @ k for nodes, k in zip([items, *model.nodes[1:]], layer.k, strict=False)])
    keys = items
    for preference, w_att in enumerate(
        to_block_diagonal(layer.compute_attention_weights())[structure.to_user_edge_types]
    ):
        mask = (structure.relation % structure.relation_count == preference) & (structure.tail < pairs.items)
        adjacency = torch.zeros(pairs.items, len(node_keys))
        np.add.at(adjacency.numpy(), (structure.tail[mask], structure.head[mask]), 1)
        keys = keys + adjacency / adjacency.sum(1, keepdim=True).clamp(min=1) @ node_keys @ w_att
    return keys


def score_profile(model, keys, user, items):
    """Return the scores of all items for the non-empty `items` of `user`, with the general HGT layer."""
    layer, profile = model.layers[0], model.pairs.build_profiles(np.array([user]), Ragged.from_lists([items]))
    neighbours = np.array(items)
    if model.structure.is_sampled:
        unsampled_items = model.pairs.item[(model.pairs.user == user) & ~model.pairs.to_user]
        neighbours = np.setdiff1d(items, unsampled_items)
    edge_lists = Ragged.from_lists([range(len(neighbours))])
    edges = EdgeChunks(edge_lists, np.append(neighbours, 0), model.structure.to_user_edge_types, model.device)
    (users,) = layer({ITEM: keys}, {USER: keys[items].mean(0, keepdim=True)}, [edges.select_all_edges(0)])
    recent_means = [(-torch.from_numpy(profile.ages) / scale).softmax(0) @ keys[items] for scale in AGE_SCALES]
    query = users[0] @ layer.q[USER] + model.recent_items(torch.cat(recent_means))
    log_popularity = torch.from_numpy(model.pairs.popularity).log1p()
    return keys @ query + model.liking(query) * log_popularity + score_evidence(model, items)


@pytest.mark.parametrize("most_edges", [10**6, 0], ids=["all_edges", "sampled_edges"])
def test_ensemble_scores_match_reference(snapshot, most_edges, monkeypatch):
    monkeypatch.setattr(scorer, "_MAX_CHUNK_CELLS", 40)
    monkeypatch.setattr(scorer, "_SCATTERED_ENTRIES_PER_CHUNK", 100)
    pairs = snapshot.interactions
    is_sampled = (np.arange(len(pairs.user)) % 3 > 0) & (pairs.user != 2)
    snapshot = replace(snapshot, interactions=replace(pairs, to_user=is_sampled))
    ranker = make_random_ranker(snapshot, members=2, most_edges=most_edges)
    pairs, users = ranker.interaction_splits.get_pairs(TRAIN), [0, 1, 2, -1]
    lists = [[*pairs.items_by_user[0], 7], pairs.items_by_user[1][:3].tolist(), pairs.items_by_user[2].tolist(), [5]]
    scores = ranker.scores(pairs.build_profiles(np.array([*users, -1]), Ragged.from_lists([*lists, []])))
    with torch.no_grad():
        keys_by_member = {member: compute_item_keys(member, 1) for member in ranker.members}
        for row, (user, items) in enumerate(zip(users, lists, strict=True)):
            expected = sum(score_profile(member, keys, user, items) for member, keys in keys_by_member.items()) / 2
            torch.testing.assert_close(scores[row], expected, rtol=1e-3, atol=1e-3)
    assert scores.isfinite().all()


@pytest.mark.parametrize("is_sampled", [False, True], ids=["full_softmax", "sampled_softmax"])
def test_loss_and_gradients_match_reference(snapshot, is_sampled, monkeypatch):
    monkeypatch.setattr("models.awing.masking._WINDOW_RANGE", (99, 99))
    monkeypatch.setattr(softmax_loss, "_MAX_FULL_SOFTMAX_ITEMS", 0 if is_sampled else 10**6)
    monkeypatch.setattr(softmax_loss, "_SAMPLED_ITEM_COUNT", 30)
    model, rows = make_random_ranker(snapshot, batch_size=3).members[0], torch.tensor([4, 9, 2, 30, 17])
    torch.manual_seed(1)
    actual = model.compute_batch_loss(batch := model.prepare_batch(rows))

    torch.manual_seed(1)
    samples = model.structure.get_shared(ProfileSamples, model.device)
    masked, expected = samples.masker.mask_profiles(rows), 0
    keys = compute_item_keys(model, masked.is_visible)
    for group_rows, group in zip(torch.arange(5).split(3), batch.groups, strict=True):
        log_weights = torch.zeros(model.pairs.items)
        if is_sampled:
            log_weights.fill_(-1e4)[group.candidates.items] = group.candidates._log_weights
        for row in group_rows:
            inputs = masked.items[row, masked.is_input[row]]
            logits = score_profile(model, keys, samples.masker.users[rows[row]], inputs.tolist()) + log_weights
            expected -= (
                logits.index_fill(0, inputs, -1e4).log_softmax(0)[masked.items[row]] @ masked.target_weights[row]
            )
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4)
    gradients = [torch.autograd.grad(loss, list(model.parameters())) for loss in (actual, expected)]
    torch.testing.assert_close(*gradients, rtol=1e-2, atol=1e-3)


def test_pair_batch_reads_evidence_of_unmasked_pairs(snapshot):
    model = make_random_ranker(snapshot, "paper", evidence=True).members[0]
    pairs, rows = model.pairs, torch.tensor([0, 2, 100])
    samples = model.structure.get_shared(PairSamples, model.device)
    batch = samples.prepare_batch(rows, samples.get_capacities(40))
    scores = model.score_pair_batch(batch) - model.score_pair_batch(batch._replace(evidence=None))
    for row, cells in zip(rows.tolist(), batch.cells, strict=True):
        inputs = pairs.item[np.setdiff1d(pairs.indices_by_user[pairs.user[row]], rows)]
        expected = score_evidence(model, inputs)[batch.items[cells % len(batch.items)]]
        torch.testing.assert_close(scores.take(cells), expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(("preset", "max_full_items"), [(None, 10**6), (None, 0), ("paper", 0)])
@pytest.mark.filterwarnings("error:There is a performance drop")
def test_stacked_members_get_their_own_gradients(snapshot, preset, max_full_items, monkeypatch):
    monkeypatch.setattr(softmax_loss, "_MAX_FULL_SOFTMAX_ITEMS", max_full_items)
    ranker, rows = make_random_ranker(snapshot, preset, members=2), torch.arange(0, 100, 9)
    gradients_by_member = []
    for member in ranker.members:
        torch.manual_seed(1)
        gradients_by_member.append(
            torch.autograd.grad(member.loss(rows) / 2, list(member.parameters()), materialize_grads=True)
        )
    stack = NetworkStack(ranker.get_networks())
    torch.manual_seed(1)
    loss = ranker.make_loss_factory((TRAIN,))(stack)[1](rows)
    expected = [torch.stack(gradients) for gradients in zip(*gradients_by_member, strict=True)]
    actual = torch.autograd.grad(loss, list(stack.weights), materialize_grads=True)
    torch.testing.assert_close(list(actual), expected, rtol=1e-3, atol=1e-4)


class OperatorRecorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
        self.calls.append((operator.overloadpacket.__name__, [getattr(value, "shape", None) for value in arguments]))
        return operator(*arguments, **(keywords or {}))


@pytest.mark.parametrize(
    ("preset", "overrides", "max_full_items"),
    [
        (None, {}, 10**6),
        (None, {"graph_layers": 1}, 0),
        ("paper", {}, 0),
        ("paper", {"reach": True, "evidence": True}, 0),
    ],
    ids=["default", "sampled_softmax", "paper", "paper_with_extensions"],
)
def test_step_has_fixed_shapes_and_no_host_transfer(snapshot, preset, overrides, max_full_items, monkeypatch):
    monkeypatch.setattr(softmax_loss, "_MAX_FULL_SOFTMAX_ITEMS", max_full_items)
    model, calls_by_step = make_random_ranker(snapshot, preset, **overrides).members[0].train(), []
    for rows in torch.randint(model.samples, (3, 16)):
        model.zero_grad()
        with OperatorRecorder() as recorder:
            model.loss(rows).backward()
        calls_by_step.append(recorder.calls)
    assert calls_by_step[1] == calls_by_step[2]  # the first step calibrates the capacities
    assert not {name for name, _ in calls_by_step[1]} & {"_local_scalar_dense", "lift_fresh", "nonzero", "_unique2"}


@pytest.mark.parametrize("preset", [None, "paper"])
def test_batch_past_its_capacities_has_finite_loss_and_gradients(snapshot, preset, monkeypatch):
    monkeypatch.setattr(softmax_loss, "_MAX_FULL_SOFTMAX_ITEMS", 0)
    model = make_random_ranker(snapshot, preset, evidence=True).members[0]
    monkeypatch.setattr(Capacities, "get_capacity", lambda _, name, counts: int(counts.sum()) // 2 + 1)
    (loss := model.loss(torch.arange(0, 100, 5))).backward()
    assert loss.isfinite() and all(weight.grad.isfinite().all() for weight in model.evidence.parameters())
