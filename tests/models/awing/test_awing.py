"""AWING on a synthetic dataset in which each user's items have a known cause."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

from benchmarks.planted import CAUSES
from graphstore.manifest import list_built_in_manifests
from graphstore.snapshot import Ragged, Snapshot
from graphstore.snapshot.types import TEST, TRAIN
from models.advisor import Advisor
from models.awing.node_types import ITEM, USER
from models.awing.structure import UserGraphEdges
from models.metadata.plan import make_plan
from models.metadata.results import read_metrics
from models.metrics.accuracy import compute_user_metrics
from models.metrics.bias import compute_head_mask
from models.runs.evaluate import evaluate_run
from models.runs.fitting import fit_ranker
from models.runs.run import Run, make_ranker
from models.train import train_run

FAST_OPTIONS = {"epochs": 3, "dim": 16, "members": 1, "least_steps": 12, "learning_rate": 0.03}
ITEM_COUNT = 800  # of the `planted` dataset


@pytest.fixture(scope="module")
def snapshot(planted_dataset):
    return Snapshot.load(planted_dataset[0])


@pytest.fixture(scope="module")
def run_directory(planted_dataset, tmp_path_factory):
    return train_run(
        planted_dataset[0],
        tmp_path_factory.mktemp("runs"),
        make_plan("awing", overrides={"members": 1}),
        "cpu",
    )


def make_untrained_model(snapshot, model="awing", preset=None, **overrides):
    torch.manual_seed(0)
    return make_ranker(snapshot, make_plan(model, preset, {"dim": 16} | overrides)).add_member((TRAIN,))


def test_strongest_preference_matches_planted_cause(run_directory, planted_dataset, snapshot):
    ranker, cause_by_user = Run.load(run_directory, torch.device("cpu"), snapshot).ranker, planted_dataset[1]
    profiles, _ = ranker.build_examples(ranker.select_samples(TEST), TEST)
    with torch.no_grad():
        top_items = ranker.rerank_scores(ranker.scores(profiles), profiles, 0).topk(10).indices
        lifts = ranker.decompose_scores(profiles).compute_lifts(top_items)
        strongest = lifts[..., :-1].argmax(2).mode(1).values  # without the content term, which has no predicate
    predicted = np.array([*ranker.get_networks()[0].structure.knowledge_graph.predicates, "taste"])[strongest]
    expected = np.array([cause_by_user[user] for user in ranker.interaction_splits.interactions.user_ids])
    recall_by_cause = {cause: (predicted[expected == cause] == cause).mean() for cause in CAUSES}
    assert min(recall_by_cause.values()) >= 0.8, recall_by_cause


def test_reasons_cite_existing_graph_path(run_directory, snapshot):
    advisor, graph = Advisor(run_directory), snapshot.graph
    facts = Ragged.from_pairs(graph.facts.head, graph.facts.tail, graph.nodes).take_rows(graph.item_entity)
    recommendation = advisor.recommend(user="u1", tail=0)[0]
    fact_text, _, source_titles = recommendation.reasons[0].partition(", like ")
    assert fact_text.startswith("by ")
    author = graph.items + graph.entity_names.index(fact_text.removeprefix("by "))
    source_item = graph.titles.index(source_titles.partition(" and ")[0])
    assert author in facts[graph.item_ids.index(recommendation.item_id)] and author in facts[source_item]
    pairs = advisor.ranker.interaction_splits.interactions
    assert source_item in pairs.item[pairs.user == pairs.user_ids.index("u1")]


def test_unknown_user_gets_recommendations_from_mentioned_titles(run_directory):
    advisor = Advisor(run_directory)
    titles = [item.title for item in advisor.recommend(["I liked Book 7. I hated Book 9."], k=900)]
    assert len(titles) == ITEM_COUNT - 2 and not {"Book 7", "Book 9"} & set(titles)
    assert advisor.recommend()[0].reasons[0].startswith("popular")
    assert advisor.recommend(["something nice"]) == advisor.recommend()


def test_preferences_sum_to_score_and_aps_scales_popularity_term(run_directory):
    ranker = Advisor(run_directory).ranker
    profiles, _ = ranker.build_examples(np.arange(30), TEST)
    is_unseen = torch.from_numpy(profiles.items.matrix(ITEM_COUNT).toarray() == 0)
    decomposed = ranker.decompose_scores(profiles)
    lifts = decomposed.compute_lifts(torch.arange(ITEM_COUNT).expand(30, -1))
    assert torch.equal(decomposed.scores, ranker.scores(profiles))
    is_tail = ~compute_head_mask(ranker.popularity.counts.numpy())
    tail_shares = torch.tensor([is_tail[profiles.items[row]].mean() for row in range(30)])[:, None]
    assert tail_shares.any()
    for aps, expected in ((False, lifts.sum(2)), (True, lifts.sum(2) - tail_shares * lifts[..., 0])):
        differences = ranker.scores(profiles, aps=aps) - expected  # a lift omits its term's mean
        assert max(np.ptp(row[mask].numpy()) for row, mask in zip(differences, is_unseen, strict=True)) < 2e-3


def test_rankings_file_reproduces_metrics_and_excludes_seen_items(run_directory, snapshot):
    metrics = evaluate_run(run_directory, tail=1)
    records = [json.loads(line) for line in (run_directory / "rankings.jsonl").read_text().splitlines()]
    recalls = [len({*record["items"][:20]} & {*record["held_out"]}) / len(record["held_out"]) for record in records]
    assert metrics["new"]["recall@20"] == pytest.approx(np.mean(recalls))
    pairs, item_ids = snapshot.interactions, np.array(snapshot.graph.item_ids)
    for user, record in enumerate(records):
        assert {*record["held_out"]} == {*item_ids[pairs.item[(pairs.user == user) & (pairs.fold == 0)]]}
        assert not {*record["items"]} & {*item_ids[pairs.item[(pairs.user == user) & (pairs.fold != 0)]]}
    assert max(metrics["new"][f"delta_gap_{group}@10"] for group in ("niche", "diverse", "blockbuster")) <= 0


def test_scores_are_independent_of_held_out_pairs(tmp_path, snapshot):
    """Train twice, the second time with the test fold's items replaced after the folds are assigned."""
    pairs, scores = snapshot.interactions, []
    for items in (pairs.item, np.where(pairs.fold == 0, (pairs.item + 1) % ITEM_COUNT, pairs.item)):
        variant = replace(snapshot, interactions=replace(pairs, item=items))
        ranker = make_ranker(variant, make_plan("awing", None, FAST_OPTIONS))
        fit_ranker(ranker, tmp_path / str(len(scores)))
        with torch.no_grad():
            scores.append(ranker.scores(ranker.build_examples(np.arange(50), TEST)[0]))
    assert torch.equal(*scores)
    assert (ranker.interaction_splits.get_pairs(TRAIN).popularity == snapshot.graph.popularity).all()


@pytest.mark.parametrize("preset", [None, "paper"])
def test_masked_pairs_pass_no_message(snapshot, preset):
    model, item = make_untrained_model(snapshot, preset=preset), 5
    item_pairs = np.flatnonzero(model.pairs.item == item)
    other_items = np.setdiff1d(np.arange(ITEM_COUNT), item)
    source_embeddings = model.nodes[USER if preset else ITEM]

    def receives_message(masked_pairs):
        is_visible = torch.from_numpy(~np.isin(np.arange(len(model.pairs.item)), masked_pairs))
        output = model.encode_graph(is_visible).node_embeddings[ITEM][item, 0]
        (gradient,) = torch.autograd.grad(output, source_embeddings, allow_unused=False)
        return bool((gradient if preset else gradient[other_items]).any())

    assert receives_message(item_pairs[:0]) and not receives_message(item_pairs)


@pytest.mark.parametrize("dim", [16, 1024], ids=["dim_below_item_count", "dim_above_item_count"])
def test_spectral_initialization_makes_cooccurring_items_similar(snapshot, dim):
    model = make_untrained_model(snapshot, dim=dim)
    model.initialize_spectral_embeddings()
    embeddings, interactions = model.nodes[ITEM].detach().numpy(), model.pairs.items_by_user.matrix(ITEM_COUNT)
    assert np.isfinite(embeddings).all()
    if dim < ITEM_COUNT:
        cosines = embeddings @ embeddings.T / np.square(embeddings).sum(1).max()
        cooccurrences = (interactions.T @ interactions).toarray()
        np.fill_diagonal(cooccurrences, 1)
        assert cosines[cooccurrences > 2].mean() > cosines[cooccurrences == 0].mean() + 0.2


def test_alignment_loss_equals_distance_between_preference_and_relation_matrices(snapshot):
    losses = []
    for align in (0, 1):
        model = make_untrained_model(snapshot, align=align)
        losses.append(model.loss(np.arange(64)).item())
    layer, fact_type_count = model.layers[0], 2 * model.structure.relation_count
    distance = sum(
        (weights[:fact_type_count] - weights[fact_type_count:]).square().sum().item()
        for weights in (layer.w_att, layer.w_msg)
    )
    assert losses[1] - losses[0] == pytest.approx(distance, rel=1e-3)


def test_large_graph_passes_messages_only_along_sampled_edges(snapshot):
    facts, pairs = snapshot.graph.facts, snapshot.interactions
    _, groups, group_sizes = np.unique(facts.tail * 100 + facts.relation, return_inverse=True, return_counts=True)
    assert (np.bincount(groups, facts.sampled) == group_sizes.clip(max=8)).all()
    items, is_sampled = pairs.item[pairs.fold != 0], pairs.to_item[pairs.fold != 0]
    assert (np.bincount(items, is_sampled, ITEM_COUNT) == np.bincount(items, minlength=ITEM_COUNT).clip(max=48)).all()
    assert pairs.to_user[pairs.fold == 0].all()  # the served model learns these, and no user has more than 48 pairs

    full_model, sampled_model = (
        make_untrained_model(snapshot, preset="paper", most_edges=max_edges) for max_edges in (10**6, 1000)
    )
    assert len(sampled_model.structure.head) < len(full_model.structure.head)
    full_edges, sampled_edges = (
        UserGraphEdges(model.structure, model.device).to_items.select_all_edges(0)
        for model in (full_model, sampled_model)
    )
    full_degree, sampled_degree = (
        edges.targets.bincount((~edges.is_masked).sum((1, 2))).max() for edges in (full_edges, sampled_edges)
    )
    assert sampled_degree <= 48 < full_degree
    sampled_model.loss(np.arange(200)).backward()
    assert sampled_model.nodes[USER].grad.any()


def test_pair_budget_limits_members_and_epochs(snapshot):
    def make_limited_ranker(pass_count):
        options = {"dim": 16, "blend": False, "pair_budget": pass_count * len(snapshot.interactions.user)}
        return make_ranker(snapshot, make_plan("awing", None, options))

    rankers = [make_limited_ranker(pass_count) for pass_count in (0, 30, 1)]
    assert [(ranker.member_count, ranker.get_max_epochs(60)) for ranker in rankers] == [(5, 60), (2, 30), (1, 4)]
    rankers[1].add_networks()
    rankers[2].restore_weights(rankers[1].state_dict())
    assert len(rankers[2].members) == 2


def test_ktup_factorized_scores_match_pair_scores(snapshot):
    model = make_untrained_model(snapshot, "ktup")
    for weight in model.parameters():
        torch.nn.init.normal_(weight, std=0.4)
    items, preferences, normals = model._compute_tables()
    expected = torch.stack(
        [model.score_pairs(model.users[[user] * ITEM_COUNT], items, preferences, normals) for user in range(3)]
    )
    torch.testing.assert_close(model.scores(model.pairs.get_profiles(np.arange(3))), expected, rtol=1e-3, atol=1e-3)


def test_user_metrics_match_manual_calculation():
    metrics = compute_user_metrics(np.array([[4, 2, 7], [1, 0, -1]]), Ragged.from_lists([[7, 4, 9], [5]]))
    assert metrics["recall@20"] == pytest.approx(2 / 3 / 2)
    assert metrics["ndcg@20"] == pytest.approx(1.5 / (1.5 + 1 / np.log2(3)) / 2)


def test_awing_trains_on_dialogue_mentions_without_interactions(build_snapshot, tmp_path):
    dataset_directory = shutil.copytree(list_built_in_manifests()["sample"].parent, tmp_path / "data")
    manifest_path = dataset_directory / "dataset.toml"
    manifest_path.write_text(manifest_path.read_text().replace('interactions = "interactions.csv"', ""))
    snapshot = Snapshot.load(snapshot_directory := build_snapshot(dataset_directory))
    pairs, dialogues = snapshot.interactions, snapshot.dialogues
    training_pairs = {
        (dialogues.user[dialogue], item)
        for dialogue in np.flatnonzero(dialogues.split == TRAIN)
        for item in dialogues.hyperedge[dialogue]
    }
    held_out_pairs = {*zip(pairs.user[pairs.fold == 0], pairs.item[pairs.fold == 0], strict=True)}
    assert held_out_pairs and pairs.user_ids == dialogues.user_ids
    assert len(held_out_pairs & training_pairs) == 0
    metrics = read_metrics(train_run(snapshot_directory, tmp_path, make_plan("awing", None, FAST_OPTIONS), "cpu"))
    assert metrics["new"]["recall@20"] > metrics["beside"]["popularity"]["new"]["recall@20"]
