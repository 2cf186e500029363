"""AWING's defaults on small shops whose order, ratings or facts determine the right recommendation."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from graphstore.snapshot import Snapshot
from graphstore.snapshot.types import TEST, TRAIN, VALID
from models.advisor import Advisor
from models.features.knowledge_graph import remove_knowledge
from models.metadata.plan import make_plan
from models.metadata.results import read_metrics
from models.ranking import reranker
from models.runs.evaluate import evaluate_ranker
from models.runs.fitting import fit_ranker
from models.runs.run import Run, make_ranker
from models.signals import retrieval
from models.studies.analysis.metric_estimator import MetricEstimator
from models.train import train_run
from tests.models.synthetic_shop import write_csv

FAST_OPTIONS = {"epochs": 2, "members": 1, "dim": 16, "ease": [20]}
GENRES = ["horror", "western", "comedy", "drama", "fantasy", "musical"]


@pytest.fixture(scope="module")
def build_shop(build_snapshot, tmp_path_factory):
    """Return a function from rows to a snapshot. Items 0 to 59 have six genres in turn, and `new` is horror."""

    def build_from_rows(header, rows):
        directory = tmp_path_factory.mktemp("shop")
        items = [(item, f"Film {item}", GENRES[item % 6]) for item in range(60)]
        write_csv(directory / "items.csv", ["item_id", "title", "genres"], [*items, ("new", "Unseen", "horror")])
        write_csv(directory / "orders.csv", header, rows)
        (directory / "dataset.toml").write_text('name = "shop"\nitems = "items.csv"\ninteractions = "orders.csv"\n')
        return build_snapshot(directory)

    return build_from_rows


@pytest.fixture(scope="module")
def genre_shop(build_shop):
    """Return a snapshot with given splits, in which user u buys six items of genre u modulo 6."""
    rng, splits = np.random.default_rng(0), [*["train"] * 4, "valid", "test"]
    rows = [
        (f"u{user}", 6 * index + user % 6, split)
        for user in range(120)
        for index, split in zip(rng.permutation(10), splits, strict=False)
    ]
    return build_shop(["user_id", "item_id", "split"], rows)


@pytest.fixture(scope="module")
def genre_run(genre_shop, tmp_path_factory):
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(reranker, "_MIN_TARGETS", 100)
        return train_run(genre_shop, tmp_path_factory.mktemp("runs"), make_plan("awing", None, FAST_OPTIONS), "cpu")


def compute_test_mrr(snapshot_directory, tmp_path, **options):
    plan = make_plan("awing", None, FAST_OPTIONS | {"refit": False} | options, tail=0)
    return read_metrics(train_run(snapshot_directory, tmp_path, plan, "cpu"))["new"]["mrr@10"]


def test_new_item_is_recommended_only_to_users_of_its_genre(genre_run):
    advisor = Advisor(genre_run)
    horror_list, western_list = advisor.recommend(user="u0", k=6, tail=0), advisor.recommend(user="u1", k=5, tail=0)
    (new_item,) = (item for item in horror_list if item.item_id == "new")
    assert "horror" in new_item.reasons[0]
    assert "new" not in [item.item_id for item in western_list]


def test_terms_sum_to_scores_that_do_not_depend_on_the_batch(genre_run):
    ranker = Run.load(genre_run, torch.device("cpu")).ranker
    pairs = ranker.interaction_splits.get_pairs(TRAIN)
    profiles = pairs.get_profiles(np.arange(5))
    with torch.no_grad():
        scores, blended = ranker.scores(profiles), ranker.apply_blend(ranker.compute_logits(profiles), profiles)
        terms = {name: blended.sum_terms([name]) for name in blended.term_names}
        is_new = torch.from_numpy(profiles.items.matrix(pairs.items).toarray()) == 0
        assert terms["reranker"].any() and terms["new item"].any()
        torch.testing.assert_close(sum(terms.values())[is_new], scores[is_new], atol=1e-3, rtol=0)
        decomposed = ranker.decompose_scores(profiles)
        torch.testing.assert_close(decomposed.scores[is_new], scores[is_new], atol=1e-3, rtol=0)
        means = scores - decomposed.compute_lifts(torch.arange(pairs.items).expand(5, -1)).sum(2)
        assert max(np.ptp(row[mask].numpy()) for row, mask in zip(means, is_new, strict=True)) < 2e-3
        torch.testing.assert_close(ranker.scores(pairs.get_profiles(np.array([3])))[0], scores[3], atol=1e-3, rtol=0)


def test_shortlist_of_all_new_items_gives_the_scores_of_the_full_catalogue(genre_run, monkeypatch):
    full_ranker = Run.load(genre_run, torch.device("cpu")).ranker
    monkeypatch.setattr(retrieval, "_MAX_FULLY_SCORED_ITEMS", 0)
    ranker = Run.load(genre_run, torch.device("cpu")).ranker
    profiles = ranker.interaction_splits.get_pairs(TRAIN).get_profiles(np.arange(6))
    is_new = torch.from_numpy(profiles.items.matrix(61).toarray()) == 0
    with torch.no_grad():
        expected = full_ranker.scores(profiles)
        monkeypatch.setattr(retrieval, "_SHORTLIST_LENGTH", 57)
        torch.testing.assert_close(
            ranker.scores(profiles).log_softmax(1)[is_new], expected.log_softmax(1)[is_new], atol=0.02, rtol=0
        )
        monkeypatch.setattr(retrieval, "_SHORTLIST_LENGTH", 20)
        blended = ranker.apply_blend(ranker.compute_logits(profiles), profiles)
    assert torch.equal(blended.scores.topk(20).indices.sort().values, blended.columns.items.sort().values)
    assert is_new.gather(1, blended.columns.items).all()
    assert (blended.columns.find_positions(expected.topk(5).indices) >= 0).all()
    offsets = blended.scores.gather(1, blended.columns.items) - blended.select_terms(blended.columns.items).sum(0)
    assert offsets.std(1).max() < 1e-3


def test_metrics_cover_a_seeded_sample_of_users_unless_all_are_requested(genre_shop, tmp_path):
    ranker = make_ranker(Snapshot.load(genre_shop), make_plan("popularity", None, {"evaluation_users": 60}))
    ranker.fit_baselines((TRAIN,))
    sampled, complete = (evaluate_ranker(tmp_path, ranker, 0, all_users=all_users) for all_users in (False, True))
    assert (sampled["new"]["users"], sampled["sample"]["all_users"], complete["new"]["users"]) == (60, 120, 120)
    assert "sample" not in complete
    estimator = MetricEstimator(ranker)  # reads the sampled users from the rankings of all users
    assert estimator.evaluator.compute_metrics(estimator.read_rankings(tmp_path))["new"] == sampled["new"]
    assert evaluate_ranker(tmp_path, ranker, 0) == sampled
    recall, margin = sampled["new"]["recall@20"], sampled["sample"]["margins"]["recall@20"]
    assert margin == pytest.approx(1.96 * (recall * (1 - recall) / 59 / 2) ** 0.5)  # each user has one target
    assert abs(recall - complete["new"]["recall@20"]) < margin


def test_given_validation_pairs_are_masked_but_neither_learned_nor_read(genre_run, genre_shop):
    ranker = Run.load(genre_run, torch.device("cpu"), Snapshot.load(genre_shop)).ranker
    evaluator = ranker.build_evaluator(TEST)
    assert ranker.popularity.counts.sum() == len(ranker.get_networks()[0].pairs.item) == 120 * 4
    assert set(evaluator.chunks[0].contexts.items.lengths) == {4}
    validation_items = ranker.interaction_splits.get_pairs(VALID).item
    assert not (evaluator.rank_items(ranker.scores)["new"] == validation_items[:, None]).any()


def test_latest_item_determines_the_next(build_shop, tmp_path):
    starts = np.random.default_rng(0).integers(60, size=150)
    rows = [(f"u{user}", (start + step) % 60, 1000 + step) for user, start in enumerate(starts) for step in range(7)]
    snapshot_directory = build_shop(["user_id", "item_id", "timestamp"], rows)
    # Without the order, the item before a user's first is as likely as the item after the last.
    assert compute_test_mrr(snapshot_directory, tmp_path) > 0.95
    assert compute_test_mrr(snapshot_directory, tmp_path, recency=False) < 0.8


def test_most_played_items_determine_the_next(build_shop, tmp_path):
    rng, rows = np.random.default_rng(0), []
    for user in range(300):
        favourites, others = (6 * rng.permutation(10) + genre for genre in rng.permutation(6)[:2])
        rows += [(f"u{user}", item, 1, "train") for item in others[:4]]
        splits = [*["train"] * 4, "valid", "test"]
        rows += [(f"u{user}", item, 90, split) for item, split in zip(favourites, splits, strict=False)]
    snapshot_directory = build_shop(["user_id", "item_id", "plays", "split"], rows)
    unweighted_mrr = compute_test_mrr(snapshot_directory, tmp_path, weighted=False)
    assert compute_test_mrr(snapshot_directory, tmp_path) > 1.3 * unweighted_mrr


@pytest.mark.parametrize("model", ["awing", "hycorec"])
def test_scores_without_the_graph_do_not_depend_on_facts_or_hyperedges(model, sample, tmp_path):
    def compute_scores(name, snapshot):
        options = {"graph": False, "epochs": 1, "members": 1, "dim": 8, "least_steps": 2, "refit": False}
        ranker = make_ranker(snapshot, make_plan(model, None, options, tail=0))
        fit_ranker(ranker, tmp_path / name)
        return ranker.scores(ranker.build_examples(ranker.select_samples(TEST), TEST)[0])

    assert len(sample.graph.facts.head) and sample.graph.hyperedges
    without_facts = replace(sample, graph=remove_knowledge(sample.graph))
    assert torch.equal(compute_scores("with", sample), compute_scores("without", without_facts))
