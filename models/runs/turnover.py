"""Tell a dataset's ordinary turnover from a corruption, such as shuffled item ids, when most old records are gone.

New users and new dialogues still combine related items and favour similar ones, whereas corrupt data does not. A
basket is the set of items of one user or of one dialogue.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse, stats

from graphstore.snapshot import IntArray, Snapshot
from models.dialogues.corpus import Corpus
from models.metrics.statistics import Estimate

MIN_SURVIVING_FRACTION = 0.5  # of a source's old pairs; with fewer in the new data, the source is checked
MIN_RETAINED_FRACTION = 1 / 3  # a regularity is lost if it is significantly weaker, and below this fraction
_MIN_UNIT_COUNT = 20  # baskets or items that a test needs
_PARTNERS_PER_ITEM = 8
_MAX_BASKET_COUNT, _MAX_PAIR_COUNT = 5_000, 20_000  # bound the time and memory


def list_basket_pairs(snapshot: Snapshot) -> dict[str, pd.DataFrame]:
    """Return the distinct (`basket`, `item`) id pairs of the snapshot's "dialogues" and "interactions", if present."""
    dialogues, interactions, item_ids = snapshot.dialogues, snapshot.interactions, pd.Index(snapshot.graph.item_ids)
    pairs_by_source = {}
    if dialogues.ids:
        baskets = Corpus(snapshot.graph, dialogues).baskets
        pairs_by_source["dialogues"] = pd.Index(dialogues.ids)[baskets.row_indices], item_ids[baskets.values]
    if snapshot.has_stored_pairs:
        pairs_by_source["interactions"] = (
            pd.Index(interactions.user_ids)[interactions.user],
            item_ids[interactions.item],
        )
    return {
        source: pd.DataFrame({"basket": basket_ids, "item": items})
        for source, (basket_ids, items) in pairs_by_source.items()
    }


def describe_corruption(old_pairs: pd.DataFrame, new_pairs: pd.DataFrame) -> str | None:
    """Return the evidence that `new_pairs` are a corrupt version of `old_pairs`, or None if there is none."""
    surviving_count = len(old_pairs.merge(new_pairs))
    if surviving_count >= MIN_SURVIVING_FRACTION * len(old_pairs):
        return None
    prefix = f"only {surviving_count:,} of {len(old_pairs):,} records remain"
    if associations := _estimate_associations(old_pairs, new_pairs):
        old, new = associations
        difference = new - old
        if difference.value + difference.margin < 0 < old.value and new.value < MIN_RETAINED_FRACTION * old.value:
            return f"{prefix}, and items that used to occur together no longer do"
        if new.value > new.margin:  # the ids still mean the same items, so any change in popularity is real
            return None
    if _is_popularity_unrelated(old_pairs["item"], new_pairs["item"]):
        return f"{prefix}, and the items' popularity is unrelated to their earlier popularity"
    return None


def _is_popularity_unrelated(old_items: "pd.Series[str]", new_items: "pd.Series[str]") -> bool:
    """Return whether half of the old records predict the new item counts far worse than the other half's counts.

    The result is False if the new records are mostly of new items, as the old items are then expected to decline.
    """
    if new_items.isin(old_items).mean() < MIN_SURVIVING_FRACTION:
        return False
    counts = pd.concat([old_items.value_counts(), new_items.value_counts()], axis=1).fillna(0)
    old_counts, new_counts = counts.to_numpy(np.int64).T
    probe_counts = np.random.default_rng(0).binomial(old_counts, 0.5)
    columns = np.stack([probe_counts, old_counts - probe_counts, new_counts])[:, old_counts > 0]
    if columns.shape[1] < _MIN_UNIT_COUNT or not np.ptp(columns, axis=1).all():
        return False
    # Each item's product of standard scores is its contribution to a correlation coefficient.
    probe, reference, new = stats.zscore(np.log1p(columns), axis=1)
    item_indices = np.arange(len(probe))
    difference = Estimate.from_gains(probe * (new - reference), item_indices, list(map(str, item_indices)))
    is_lost = abs(probe @ new) < MIN_RETAINED_FRACTION * (probe @ reference)
    return bool(is_lost and difference.value + difference.margin < 0)


def _estimate_associations(old_pairs: pd.DataFrame, new_pairs: pd.DataFrame) -> tuple[Estimate, Estimate] | None:
    """Return how far above chance the item pairs of half the old baskets occur in the other half, and in new ones.

    Only items that occur in both versions count. Return None if too few baskets have two of them.
    """
    rng = np.random.default_rng(0)
    item_ids = pd.Index(old_pairs["item"].unique()).intersection(pd.Index(new_pairs["item"].unique()))
    old_baskets, new_baskets = (_sample_baskets(pairs, item_ids, rng) for pairs in (old_pairs, new_pairs))
    probe_baskets, reference_baskets = old_baskets[::2], old_baskets[1::2]
    if min(reference_baskets.shape[0], new_baskets.shape[0]) < _MIN_UNIT_COUNT:
        return None

    # After a shuffle within each basket, nearby items are random pairs of that basket.
    is_scorable = (reference_baskets.sum(0) > 0) & (new_baskets.sum(0) > 0)
    basket_indices, items = probe_baskets.multiply(is_scorable).nonzero()
    order = np.lexsort((rng.random(len(items)), basket_indices))
    basket_indices, items = basket_indices[order], items[order]
    positions = np.arange(len(items)).repeat(_PARTNERS_PER_ITEM)
    partner_positions = positions + np.tile(np.arange(1, _PARTNERS_PER_ITEM + 1), len(items))
    is_pair = basket_indices[positions] == np.append(basket_indices, [-1] * _PARTNERS_PER_ITEM)[partner_positions]
    pair_indices = rng.permutation(np.flatnonzero(is_pair))[:_MAX_PAIR_COUNT]
    starts, ends = positions[pair_indices], partner_positions[pair_indices]
    if len(np.unique(basket_indices[starts])) < _MIN_UNIT_COUNT:
        return None
    first_items, partners = items[starts], items[ends]
    random_partners = rng.permutation(partners)  # as popular as the real partners
    old_gains, new_gains = (
        _compute_similarities(baskets, first_items, partners)
        - _compute_similarities(baskets, first_items, random_partners)
        for baskets in (reference_baskets, new_baskets)
    )
    unit_ids = [str(index) for index in range(probe_baskets.shape[0])]
    old, new = (Estimate.from_gains(gains, basket_indices[starts], unit_ids) for gains in (old_gains, new_gains))
    return old, new


def _sample_baskets(pairs: pd.DataFrame, item_ids: pd.Index, rng: np.random.Generator) -> sparse.csr_array:
    """Return the baskets that have at least two of `item_ids`, in random order, as `[basket_count, item_count]`."""
    items, (basket_indices, basket_ids) = item_ids.get_indexer(pd.Index(pairs["item"])), pd.factorize(pairs["basket"])
    entries = basket_indices[items >= 0], items[items >= 0]
    baskets = sparse.csr_array((np.ones(len(entries[0])), entries), (len(basket_ids), len(item_ids)))
    return baskets[rng.permutation(np.flatnonzero(baskets.sum(1) > 1))[:_MAX_BASKET_COUNT]]


def _compute_similarities(
    baskets: sparse.csr_array, first_items: IntArray, second_items: IntArray
) -> NDArray[np.float64]:
    """Return each pair's co-occurrence count over the geometric mean of its items' total co-occurrence counts.

    This does not depend on the number or the size of the baskets. An item has similarity 0 to itself.
    """
    baskets_by_item = baskets.T.tocsr()
    totals = baskets_by_item @ (baskets.sum(1) - 1)
    counts = baskets_by_item[first_items].multiply(baskets_by_item[second_items]).sum(1) * (first_items != second_items)
    return np.asarray(counts / np.sqrt(totals[first_items] * totals[second_items]))
