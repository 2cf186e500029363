"""Estimate the metrics of a split's rankings and replies, with dialogues or users as the sampling units."""

import hashlib
import json
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from graphstore.snapshot import BoolArray, IntArray, Ragged
from graphstore.snapshot.types import UNKNOWN_INDEX
from graphstore.text.tokens import tokenize_message
from models.metadata.results import read_metrics
from models.metrics.bias import compute_bias_metrics
from models.metrics.item_groups import get_item_group
from models.metrics.statistics import Estimate, estimate_by_jackknife
from models.metrics.text import compute_reply_metrics, tokenize_vocabulary
from models.ranking.dialogue_ranker import DialogueRanker
from models.ranking.evaluator import Rankings
from models.ranking.ranker import Ranker
from models.ranking.sampling_units import SamplingUnits


class MetricEstimator:
    """An estimator for the metrics of `ranker` on `split`, which defaults to the split that a run reports."""

    def __init__(self, ranker: Ranker[Any], split: int | None = None) -> None:
        self.ranker = ranker
        self.split = split or ranker.reported_split
        samples = ranker.subsample_users(ranker.select_samples(self.split))
        self.evaluator = ranker.build_evaluator(self.split, samples=samples)
        self._units = units = SamplingUnits.from_samples(ranker, self.evaluator.samples)
        self.unit_kind, self.unit_ids, self.unit_by_sample = units.kind, units.ids, units.index_by_sample

    def compute_fingerprint(self) -> str:
        """Return a digest of the split's samples and target items. Runs can be paired only if theirs are equal."""
        item_ids, targets = self.ranker.graph.item_ids, next(iter(self.evaluator.targets.values()))
        rows = [
            (self.unit_ids[unit], [item_ids[item] for item in targets[row]])
            for row, unit in enumerate(self.unit_by_sample)
        ]
        return hashlib.sha256(json.dumps([self.unit_kind, self.split, rows]).encode()).hexdigest()

    def read_rankings(self, run_directory: Path) -> Rankings:
        """Read a run's rankings.jsonl as item indices, `[sample_count, list_length]` per track, padded with -1."""
        index_by_id = {item_id: index for index, item_id in enumerate(self.ranker.graph.item_ids)}
        records = _read_json_lines(run_directory / "rankings.jsonl")
        if self.unit_kind == "user":  # the file can have more users than the sample
            record_by_user = {record["user"]: record for record in records}
            records = [record_by_user[self.unit_ids[unit]] for unit in self.unit_by_sample]
        key_by_track = {track: track if self.unit_kind == "dialogue" else "items" for track in self.evaluator.targets}
        return {
            track: Ragged.from_lists(
                [[index_by_id[item_id] for item_id in record[key]] for record in records]
            ).to_padded(-1)
            for track, key in key_by_track.items()
        }

    def estimate_ranking_metrics(self, rankings: Rankings, metric_names: Collection[str]) -> dict[str, Estimate]:
        """Return an estimate for each metric in `metric_names` that can be computed from `rankings` on this split."""
        estimates = {}
        for track, targets in self.evaluator.targets.items():
            track_prefix = "" if track == "new" else f"{track}/"
            targets_by_prefix = {track_prefix: targets} | {
                f"{track_prefix}{group}_": group_targets
                for group, group_targets in self.evaluator.split_targets_by_group(track).items()
            }
            for prefix, selected_targets in targets_by_prefix.items():
                gains_by_metric, unit_indices = self._units.compute_gains(rankings[track], selected_targets)
                for name, gains in gains_by_metric.items():
                    if prefix + name in metric_names and len(gains):
                        estimates[prefix + name] = Estimate.from_gains(gains, unit_indices, self.unit_ids)
        if any(name not in estimates and "/" not in name and not get_item_group(name) for name in metric_names):
            estimates |= self._estimate_bias_metrics(rankings["new"])
        return {name: estimates[name] for name in metric_names if name in estimates}

    def _estimate_bias_metrics(self, top_items: IntArray) -> dict[str, Estimate]:
        evaluator = self.evaluator
        rows_with_targets = np.flatnonzero(evaluator.targets["new"].lengths)

        def compute_metrics(row_mask: BoolArray) -> dict[str, float]:
            rows = rows_with_targets[row_mask]
            return compute_bias_metrics(top_items[rows], evaluator.popularity, evaluator.profiles[rows])

        return estimate_by_jackknife(compute_metrics, self.unit_by_sample[rows_with_targets], self.unit_ids)

    def estimate_reply_metrics(self, run_directory: Path) -> dict[str, Estimate]:
        """Return estimates for the replies in a run's replies.jsonl, or none if the run has no reply model.

        Perplexity is stored only for the entire split, so its estimate has no variance between dialogues.
        """
        if not (isinstance(self.ranker, DialogueRanker) and self.ranker.plan.has_replies):
            return {}
        corpus, vocabulary = self.ranker.corpus, self.ranker.graph.vocabulary
        messages, tokens_by_word = corpus.select_messages(self.split), tokenize_vocabulary(vocabulary)
        index_by_word = {word: index for index, word in enumerate(vocabulary)}
        texts = (record["reply"] for record in _read_json_lines(run_directory / "replies.jsonl"))
        words_by_reply = (
            tokenize_message(text, [(match.start(), len(match[0])) for match in re.finditer(r"@[\w-]+", text)])
            for text in texts
        )
        generated_replies = Ragged.from_lists(
            [[index_by_word.get(word, UNKNOWN_INDEX) for word in words] for words in words_by_reply]
        ).expand_values(tokens_by_word)
        reference_replies = corpus.dialogues.words.take_rows(messages).expand_values(tokens_by_word)

        def compute_metrics(row_mask: BoolArray) -> dict[str, float]:
            rows = np.flatnonzero(row_mask)
            return compute_reply_metrics(generated_replies.take_rows(rows), reference_replies.take_rows(rows))

        estimates = estimate_by_jackknife(compute_metrics, corpus.dialogue_by_message[messages], self.unit_ids)
        estimates["perplexity"] = Estimate.from_value(read_metrics(run_directory)["replies"]["perplexity"], {})
        return {f"replies/{name}": estimate for name, estimate in estimates.items()}


def _read_json_lines(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_bytes().splitlines()]
