"""Score ranked lists of item ids. This module shares no code with tailgraph, and a missing list is a miss."""

import numpy as np

LIST_LENGTH = 50
PERMUTATION_COUNT = 20_000


def rank_items(scores, row_keys, item_ids, targets, excluded_items):
    """Return the top `LIST_LENGTH` item ids by row key, for `scores` of shape `[len(row_keys), len(item_ids)]`.

    `targets` and `excluded_items` map a row key to item ids. A target ranks below the other items of equal score.
    """
    item_ids = np.asarray(item_ids, object)
    column_by_id = {item_id: column for column, item_id in enumerate(item_ids)}

    def build_mask(items_by_key):
        mask = np.zeros(scores.shape, bool)
        for row, key in enumerate(row_keys):
            mask[row, [column_by_id[item] for item in items_by_key.get(key, ()) if item in column_by_id]] = True
        return mask

    scores = np.where(build_mask(excluded_items), -np.inf, scores)
    top_columns = np.lexsort((build_mask(targets), -scores))[:, :LIST_LENGTH]
    return {
        key: item_ids[columns[row_scores[columns] > -np.inf]].tolist()
        for key, row_scores, columns in zip(row_keys, scores, top_columns, strict=True)
    }


def filter_targets(targets, predicate):
    """Return `targets` with only the item ids that satisfy `predicate`."""
    return {key: list(filter(predicate, item_ids)) for key, item_ids in targets.items()}


def count_hits(lists, targets, cutoff):
    """Return how many targets are in the top `cutoff` of their list, for each key that has a target."""
    return {key: len(set(items) & set(lists.get(key, ())[:cutoff])) for key, items in targets.items() if items}


def compute_user_recall(lists, targets, cutoff):
    """Return the mean recall at `cutoff` over the users that have a target."""
    return float(np.mean([hits / len(targets[user]) for user, hits in count_hits(lists, targets, cutoff).items()]))


def compute_target_recall(lists, targets, cutoff):
    """Return the share of all targets that are in the top `cutoff` of their list."""
    return sum(count_hits(lists, targets, cutoff).values()) / sum(map(len, targets.values()))


def compute_coverage(lists, targets, cutoff, item_count):
    """Return the share of the `item_count` items that are in the top `cutoff` of a list that has a target."""
    return len({item for key, items in targets.items() if items for item in lists.get(key, ())[:cutoff]}) / item_count


def compute_paired_p_value(differences):
    """Return the two-sided p-value of a sign-flip permutation test on one difference for each independent unit."""
    differences = np.asarray(differences, float)
    differences = differences[differences != 0]
    signs = np.random.default_rng(0).choice(np.array([-1, 1], np.int8), (PERMUTATION_COUNT, len(differences)))
    extreme_count = np.sum(np.abs(signs @ differences) >= abs(differences.sum()) - 1e-9)
    return float((extreme_count + 1) / (PERMUTATION_COUNT + 1))
