"""Take rankings and scores from a finished run. No other module of this benchmark loads a model."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from benchmarks.accuracy.cache import write_json
from graphstore.snapshot.types import TEST
from models.metadata.results import read_metrics, read_run
from models.runs.run import Run, load_run_snapshot
from models.tensors.device import choose_device


@dataclass(frozen=True)
class FinishedRun:
    """A run directory in the benchmark's workspace, and the device that ranks with its evaluated model."""

    directory: Path
    device: str

    @cached_property
    def record(self):
        """The run's plan.json and run.json."""
        return read_run(self.directory)

    @cached_property
    def metrics(self):
        """The run's metrics.json."""
        return read_metrics(self.directory)

    @property
    def seed(self):
        """The run's seed."""
        return self.record["plan"]["seed"]

    @property
    def default_tail(self):
        """The tail that the run selected on validation data, or None if it was trained with `--tail`."""
        return self.record["chosen"]["tail"] if self.record["plan"]["tail"] is None else None

    def get_summary(self):
        """Return the run's name, inputs, training device and training time."""
        return {"run": self.directory.name} | {
            key: self.record[key] for key in ("snapshot", "plan", "device", "seconds")
        }

    def _load_test_ranker(self):
        ranker = Run.load(self.directory, choose_device(self.device), load_run_snapshot(self.directory)).ranker
        return ranker, ranker.build_evaluator(TEST)

    def load_rankings(self, tails):
        """Return the records of rankings.jsonl for each of `tails`. Those of other tails than the run's are cached."""
        cache_directory = self.directory.parents[1] / "rankings" / self.directory.name
        paths = {tail: cache_directory / f"tail-{tail:g}.json" for tail in tails if tail != self.metrics["tail"]}
        if missing_tails := [tail for tail, path in paths.items() if not path.exists()]:
            ranker, evaluator = self._load_test_ranker()
            for tail, rankings in evaluator.rank_items_by_tail(ranker.scores, missing_tails).items():
                write_json(paths[tail], list(ranker.iter_ranking_records(evaluator, rankings)))
        records = [json.loads(line) for line in (self.directory / "rankings.jsonl").read_bytes().splitlines()]
        return {tail: json.loads(paths[tail].read_bytes()) if tail in paths else records for tail in tails}

    @torch.no_grad()
    def compute_user_scores(self, tail):
        """Return the scores `[user_count, item_count]` of the test users at `tail`, their ids, and the item ids."""
        ranker, evaluator = self._load_test_ranker()
        all_contexts = [chunk.contexts for chunk in evaluator.chunks]
        scores = [ranker.rerank_scores(ranker.scores(contexts), contexts, tail).cpu() for contexts in all_contexts]
        user_ids = [ranker.interactions.user_ids[user] for user in evaluator.samples]
        return np.concatenate(scores), user_ids, list(ranker.graph.item_ids)
