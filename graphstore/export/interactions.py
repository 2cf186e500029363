"""Build a snapshot's interactions from the stored pairs or, if there are none, from dialogue mentions."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from graphstore.export.heterograph import sample_edges
from graphstore.schema.split_records import (
    FOLD_BY_SPLIT,
    GIVEN_TEST_COUNT_NAME,
    GIVEN_VALIDATION_COUNT_NAME,
    POSTED_COUNT_NAME,
)
from graphstore.snapshot import BoolArray, Dialogues, Graph, IntArray, Interactions, Ragged
from graphstore.snapshot.types import ANONYMOUS_DIALOGUE_PREFIX, NO_FOLD, TEST, TRAIN, USER, VALID
from graphstore.splitting.folds import assign_folds

_PAIR_FANOUT = 48  # sampled pairs per user, and per item


def _derive_pairs_from_mentions(graph: Graph, dialogues: Dialogues) -> pd.DataFrame:
    """Pair each user with the items that their dialogues mention with positive polarity.

    A dialogue without a user counts as its own user. A pair that occurs in a training dialogue is never held out,
    because popularity counts those dialogues. The pairs are sorted by user id and item.
    """
    mentions = dialogues.mentions.filter_values((dialogues.mentions.values < graph.items) & (dialogues.polarity > 0))
    dialogue_indices = dialogues.dialogue_by_message[mentions.row_indices]
    user_ids = [
        dialogues.user_ids[user] if user >= 0 else ANONYMOUS_DIALOGUE_PREFIX + dialogue_id
        for user, dialogue_id in zip(dialogues.user, dialogues.ids, strict=True)
    ]
    columns = {
        "user_id": pd.array(user_ids, "str")[dialogue_indices],
        "item_id": pd.array(graph.item_ids, "str")[mentions.values],
        "item": mentions.values,
        "split": dialogues.split[dialogue_indices],
    }
    pairs = pd.DataFrame(columns).groupby(["user_id", "item_id", "item"], as_index=False).min()
    folds = np.where(pairs["split"] == TRAIN, NO_FOLD, assign_folds(pairs))
    return pairs.assign(weight=1.0, timestamp=0, is_validation=False, fold=folds)


def _find_rejected_items(graph: Graph, dialogues: Dialogues) -> pd.DataFrame:
    """Return `user_id` and `item` of the items whose latest mention by a known user is a rejection."""
    messages = dialogues.mentions.row_indices
    mentions = pd.DataFrame(
        {
            "user": dialogues.user[dialogues.dialogue_by_message[messages]],
            "item": dialogues.mentions.values,
            "polarity": dialogues.polarity,
        }
    )
    mentions = mentions[(dialogues.role[messages] == USER) & (mentions["user"] >= 0) & (mentions["item"] < graph.items)]
    rejections = mentions.drop_duplicates(["user", "item"], keep="last").query("polarity < 0")
    return rejections.assign(user_id=pd.array(dialogues.user_ids, "str")[rejections["user"].to_numpy()])


def _sample_pairs(user: IntArray, item: IntArray, is_test: BoolArray) -> BoolArray:
    """Return masks `[2, pair_count]` that sample each user's and each item's pairs.

    The test pairs do not affect the choice among the others.
    """
    is_sampled = np.stack([sample_edges(nodes, _PAIR_FANOUT) for nodes in (user, item)])
    for mask, nodes in zip(is_sampled, (user, item), strict=True):
        mask[~is_test] = sample_edges(nodes[~is_test], _PAIR_FANOUT)
    return is_sampled


def _encode_splits(stored_pairs: pd.DataFrame, test_fold: int) -> pd.DataFrame:
    """Express the column `split` by `fold` and `is_validation`, from which `Interactions.split` restores it."""
    folds, split = stored_pairs["fold"], stored_pairs["split"]
    snapshot_folds = np.select([split == TEST, folds == FOLD_BY_SPLIT[VALID]], [test_fold, NO_FOLD], folds)
    return stored_pairs.assign(fold=snapshot_folds, is_validation=split == VALID)


def build_interactions(
    stored_pairs: pd.DataFrame, graph: Graph, dialogues: Dialogues, test_fold: int, counts: Mapping[str, int]
) -> Interactions:
    """Convert `stored_pairs` to arrays, and add the items that users rejected in dialogues to their dislikes.

    `stored_pairs` has the columns `user_id`, `item` (an index), `weight`, `timestamp`, `fold` and `split`, and is
    sorted by the first two. `counts` are the diagnostic counts of the ingest.
    """
    stored_pairs = _encode_splits(stored_pairs, test_fold)
    is_positive = stored_pairs["weight"] > 0
    has_source = bool(is_positive.any()) and POSTED_COUNT_NAME not in counts
    pairs = stored_pairs[is_positive] if has_source else _derive_pairs_from_mentions(graph, dialogues)
    if POSTED_COUNT_NAME in counts:  # a posted pair replaces the derived one, and is dropped with it if it is negative
        posted_pairs = stored_pairs.astype({"user_id": "str"}).assign(is_posted=True)
        pairs = pd.concat([posted_pairs, pairs.assign(is_posted=False)]).drop_duplicates(["user_id", "item"])
        pairs = pairs[pairs["weight"] > 0].sort_values(["user_id", "item"])
    dislike_frames = [stored_pairs.loc[~is_positive, ["user_id", "item"]], _find_rejected_items(graph, dialogues)]
    dislikes = (
        pd.concat(dislike_frames)[["user_id", "item"]].astype({"user_id": "str"}).drop_duplicates().sort_values("item")
    )
    user_codes, pair_user_ids = pairs["user_id"].factorize()
    users, user_ids = pd.factorize(
        pd.Index(pair_user_ids).astype("str").append(pd.Index(dislikes["user_id"])), sort=True
    )
    user, disliking_user = users[user_codes], users[len(pair_user_ids) :]
    item, timestamp, fold = (pairs[name].to_numpy(np.int64) for name in ("item", "timestamp", "fold"))
    to_user, to_item = _sample_pairs(user, item, fold == test_fold)
    return Interactions(
        user_ids=user_ids.tolist(),
        test_fold=test_fold,
        user=user,
        item=item,
        weight=pairs["weight"].to_numpy(np.float32),
        timestamp=timestamp,
        fold=fold,
        to_user=to_user,
        to_item=to_item,
        is_validation=pairs["is_validation"].to_numpy(bool),
        disliked=Ragged.from_pairs(disliking_user, dislikes["item"].to_numpy(np.int64), len(user_ids)),
        has_source=has_source,
        is_posted=pairs["is_posted"].to_numpy(bool) if "is_posted" in pairs else np.zeros(0, bool),
        is_test_given=GIVEN_TEST_COUNT_NAME in counts,
        is_validation_given=GIVEN_VALIDATION_COUNT_NAME in counts,
    )
