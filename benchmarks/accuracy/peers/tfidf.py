"""Rank cold items by the TF-IDF cosine of their facts and those of a user's items, on a dataset in KGAT's layout."""

import numpy as np
from scipy import sparse

from benchmarks.accuracy.interaction_files import (
    COLD_ITEM_SHARE,
    group_items_by_user,
    read_adjacency_file,
    read_kgat_item_ids,
)
from benchmarks.accuracy.peers.protocol import Split, expand_grid
from benchmarks.accuracy.scoring import compute_user_recall, rank_items

CUTOFF, VALIDATION_FOLD_COUNT = 10, 3
PLAIN_SETTINGS = {"uses_relations": True, "min_item_count": 1, "idf_exponent": 1}
GRID = expand_grid(uses_relations=[True, False], min_item_count=[1, 2, 3], idf_exponent=[0.5, 1, 1.5, 2, 3])


def build_item_vectors(triples, item_ids, uses_relations, min_item_count, idf_exponent):
    """Return a unit vector for each item. A term is a neighbouring entity, with its relation if `uses_relations`."""
    heads, relations, tails = triples.T
    relations = np.concatenate([2 * relations, 2 * relations + 1]) * uses_relations  # one for each direction
    terms = np.unique(relations * (triples.max() + 1) + np.concatenate([tails, heads]), return_inverse=True)[1]
    counts = sparse.csr_matrix((np.ones(len(terms)), (np.concatenate([heads, tails]), terms)))
    has_term = counts[list(map(int, item_ids))].sign()
    item_counts = has_term.sum(0).A1
    weights = np.log(len(item_ids) / item_counts.clip(1)) ** idf_exponent * (item_counts >= min_item_count)
    vectors = has_term @ sparse.diags(weights)
    return sparse.diags(1 / np.sqrt(vectors.power(2).sum(1).A1).clip(1e-12)) @ vectors


def hold_out_items(item_ids, profile_pairs, target_pairs, cold_ids):
    """Return the `Split` whose targets are in `cold_ids` and whose profiles are not, and `cold_ids`."""
    profiles = group_items_by_user(profile_pairs[~profile_pairs["item_id"].isin(cold_ids)])
    targets = group_items_by_user(target_pairs[target_pairs["item_id"].isin(cold_ids)])
    return Split(item_ids, {user: items for user, items in profiles.items() if user in targets}, targets), cold_ids


def compute_cold_recall(vectors, split, cold_ids):
    """Return the recall at `CUTOFF` when only `cold_ids` are ranked, by their summed cosine to each profile."""
    cold_vectors = vectors[[split.item_ids.index(item_id) for item_id in cold_ids]]
    scores = split.build_matrix() @ (vectors @ cold_vectors.T).toarray()
    return compute_user_recall(
        rank_items(scores, list(split.profiles), cold_ids, split.targets, {}), split.targets, CUTOFF
    )


def evaluate_tfidf(directory):
    """Return the validation trials, best first, and the test recalls of the best settings and of `PLAIN_SETTINGS`.

    Each validation fold takes other items of the training file as cold.
    """
    item_ids, triples = read_kgat_item_ids(directory), np.loadtxt(directory / "kg_final.txt", np.int64)
    train, test = (read_adjacency_file(directory / f"{name}.txt") for name in ("train", "test"))
    warm_ids = np.random.default_rng(0).permutation(sorted(set(train["item_id"])))
    fold_size = round(len(item_ids) * COLD_ITEM_SHARE)
    fold_ids = warm_ids[: VALIDATION_FOLD_COUNT * fold_size].reshape(-1, fold_size).tolist()
    validation_folds = [hold_out_items(item_ids, train, train, cold_ids) for cold_ids in fold_ids]
    test_folds = [hold_out_items(item_ids, train, test, sorted(set(item_ids) - set(warm_ids)))]

    def compute_mean_recall(settings, folds):
        vectors = build_item_vectors(triples, item_ids, **settings)
        return float(np.mean([compute_cold_recall(vectors, *fold) for fold in folds]))

    trials = [{"settings": settings, "recall": compute_mean_recall(settings, validation_folds)} for settings in GRID]
    trials.sort(key=lambda trial: -trial["recall"])
    settings_by_name = {"tuned": trials[0]["settings"], "plain": PLAIN_SETTINGS}
    recalls = {name: compute_mean_recall(settings, test_folds) for name, settings in settings_by_name.items()}
    return {"trials": trials, "recalls": recalls}
