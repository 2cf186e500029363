"""The head, tail and cold items of a catalogue, by which recall is broken down."""

from graphstore.snapshot import BoolArray, IntArray
from models.metrics.bias import compute_head_mask

ITEM_GROUPS = ("head", "tail", "cold")


def compute_group_masks(popularity: IntArray) -> dict[str, BoolArray]:
    """Return an `[item_count]` mask for each of `ITEM_GROUPS`. Cold items have popularity 0, and are in the tail."""
    is_head = compute_head_mask(popularity)
    return {"head": is_head, "tail": ~is_head, "cold": popularity == 0}


def get_item_group(metric_name: str) -> str | None:
    """Return the group of a metric such as `all/tail_recall@50`, or None if the metric covers all targets."""
    group = metric_name.rpartition("/")[2].partition("_recall@")[0]
    return group if group in ITEM_GROUPS else None
