"""The label, definition and preferred direction of each metric in a report."""

from typing import Literal, NamedTuple


class MetricDescription(NamedTuple):
    """How a report presents a metric. `best` says whether high values, low values or values near 0 are better."""

    label: str
    best: Literal["high", "low", "zero"]
    meaning: str
    decimals: int = 3


def _describe_delta_gap(group_name: str, group_definition: str) -> MetricDescription:
    meaning = (
        f"The relative increase in mean popularity from the users' profiles to their lists, for {group_definition}. "
        "At 1 the lists are twice as popular."
    )
    return MetricDescription(f"ΔGAP {group_name}", "zero", meaning, 2)


def _describe_distinct_ngrams(n: int) -> MetricDescription:
    meaning = f"The number of distinct word {n}-grams in all replies, divided by the number of replies."
    return MetricDescription(f"Dist-{n}", "high", meaning)


_ACCURACY_METRICS = {
    "recall": ("Recall", "The fraction of the held-out target items that are in the top {k}."),
    "ndcg": ("NDCG", "Like recall in the top {k}, but a target item's gain is discounted by its rank."),
    "mrr": ("MRR", "The mean of 1 ÷ the rank of the first target item, counting only the top {k}."),
    "head_recall": ("Head recall", "Recall in the top {k} of the targets among the most popular 20% of items."),
    "tail_recall": ("Tail recall", "Recall in the top {k} of the targets outside the most popular 20% of items."),
    "cold_recall": ("Cold recall", "Recall in the top {k} of the targets that never occur in the training data."),
}
# For each track: the prefix of the metric's name, and the suffixes of its label and its meaning.
_TRACK_AFFIXES = (("", "", ""), ("all/", ", all", " It includes items that the dialogue has already mentioned."))
_DESCRIPTION_BY_NAME = {
    **{
        f"{prefix}{name}@{k}": MetricDescription(
            f"{label}@{k}{label_suffix}", "high", meaning.format(k=k) + meaning_suffix
        )
        for prefix, label_suffix, meaning_suffix in _TRACK_AFFIXES
        for name, (label, meaning) in _ACCURACY_METRICS.items()
        for k in (1, 10, 20, 50)
    },
    **{
        f"coverage@{k}": MetricDescription(
            f"Coverage@{k}", "high", f"The fraction of the catalogue that is in at least one top-{k} list."
        )
        for k in (5, 10, 15, 20)
    },
    "ad@10": MetricDescription("AD@10", "high", "The number of distinct items in all top-10 lists.", 0),
    "tail_share@10": MetricDescription(
        "APT@10", "high", "The fraction of the top 10 that is outside the most popular 20% of items."
    ),
    "gini@10": MetricDescription(
        "Gini@10", "low", "The inequality of item exposure: 0 if it is uniform, near 1 if a few items get all of it."
    ),
    "iso_index@10": MetricDescription("Iso-Index", "low", "The mean overlap of two top-10 lists, from 0 to 1."),
    "delta_gap_niche@10": _describe_delta_gap("niche", "the 20% of users with the lowest fraction of popular items"),
    "delta_gap_diverse@10": _describe_delta_gap("diverse", "the middle 60% of users"),
    "delta_gap_blockbuster@10": _describe_delta_gap(
        "blockbuster", "the 20% of users with the highest fraction of popular items"
    ),
    "replies/bleu2": MetricDescription(
        "BLEU-2", "high", "The fraction of a reply's word bigrams that also occur in the human reply."
    ),
    "replies/f1": MetricDescription("F1", "high", "The word overlap between a reply and the human reply."),
    **{f"replies/dist{n}": _describe_distinct_ngrams(n) for n in (2, 3, 4)},
    "replies/perplexity": MetricDescription(
        "Perplexity", "low", "The exponential of the mean negative log-likelihood of the human replies' words.", 1
    ),
    "utility": MetricDescription(
        "Utility", "high", "The expected number of items that a simulated user accepts from a list."
    ),
    "data_gini": MetricDescription(
        "Gini of the data", "low", "The inequality of item popularity in the data after a round.", 4
    ),
}


def get_metric_description(name: str) -> MetricDescription:
    """Return the description of the metric `name`, or raise `ValueError` if it is unknown."""
    if name not in _DESCRIPTION_BY_NAME:
        raise ValueError(f"unknown metric '{name}'. Try recall@10, tail_recall@50, all/ndcg@50 or coverage@10")
    return _DESCRIPTION_BY_NAME[name]
