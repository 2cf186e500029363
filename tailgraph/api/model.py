"""`tailgraph.Model`, which serves a run through DataFrames, and `tailgraph.load`."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, Unpack

import pandas as pd

from flows.jobs.run_selection import load_usable_run
from graphstore.events import open_run_log
from graphstore.filesystem.arguments import StrPath, convert_path
from graphstore.workspace import Workspace
from models.advisor import Advisor, ListOptions, Ranking
from models.advisor.arguments import Messages, convert_k, convert_messages
from models.metadata.results import read_metrics, read_plan
from models.metrics.accuracy import USER_CUTOFFS
from tailgraph.api.frame_schema import FrameSchema
from tailgraph.api.frames import EmptyFrameError, Frame
from tailgraph.api.ids import Id, Ids, IdType, encode_id, encode_ids, list_values
from tailgraph.api.lists import build_list_columns, build_list_frame
from tailgraph.api.staging import translate_errors
lazy from graphstore.steps.user_deletion import UserDeletion, delete_user
lazy from tailgraph.api.evaluation import evaluate_events
lazy from tailgraph.api.export import ExportSummary, export_lists, export_vectors
lazy from tailgraph.api.frame_reader import FrameReader
lazy from tailgraph.api.table_files import validate_output_path


def load(run: StrPath = "latest", home: StrPath | None = None) -> Model:
    """Return the model of `run`: a run's id or directory, `latest` or `latest:DATASET`.

    `home` is the workspace. It defaults to the one that contains the run, and else to that of the commands.
    """
    workspace, run = Workspace.at(home), run if isinstance(run, str) and run else str(convert_path(run, "run"))

    def load_model(run_directory: Path) -> Model:
        enclosing_workspace = Workspace(run_directory.parent.parent)
        is_enclosed = home is None and run_directory.parent == enclosing_workspace.runs_directory
        return Model(run_directory, enclosing_workspace if is_enclosed else workspace)

    return load_usable_run(workspace, run, load_model)


class Model:
    """A trained run, with the changes that were posted to its dataset. Threads may share an instance.

    An id is text or an integer, and one id may stand for a list. Ids are returned in the type that `fit` got. A list
    skips unknown ids, and has them in `attrs["unknown_ids"]`. Any other invalid argument raises `InputError`.

    The keyword `options` of a list are `include` (the only eligible ids), `filter` (conditions such as
    `{"price": {"lte": 50}}`), `reasons`, `show_counts` and `allow_repeats`.
    """

    def __init__(self, run_directory: Path, workspace: Workspace) -> None:
        """Load the run in `run_directory`, with the event log of `workspace`. Use `fit` or `load` instead."""
        self.run_directory = run_directory
        self._event_log = open_run_log(workspace, run_directory)
        self.advisor = Advisor(run_directory, self._event_log)
        self._schema = FrameSchema.load(run_directory)

    @property
    def dataset(self) -> str:
        """The name of the run's dataset."""
        return self._event_log.dataset

    @property
    def metrics(self) -> dict[str, Any]:
        """The results on the run's own held-out split, as `tailgraph evaluate --json` prints them."""
        return read_metrics(self.run_directory)

    def __repr__(self) -> str:
        model, item_count = read_plan(self.run_directory)["plan"]["model"], len(self.advisor.list_item_ids())
        return f"<tailgraph.Model {model} of {self.dataset}, {item_count:,} items, run {self.run_directory.name}>"

    @translate_errors()
    def recommend(
        self,
        users: Ids | None = None,
        k: int = 10,
        *,
        tail: float | None = None,
        items: Ids | None = None,
        exclude: Ids | None = None,
        messages: Messages = (),
        **options: Unpack[ListOptions],
    ) -> pd.DataFrame:
        """Return the top `k` items of each of `users`, as the columns user_id, rank, item_id, title, score and reasons.

        `items` extend each user's history, and `messages` are a conversation, oldest first. With either of them, no
        `users` means one anonymous user; otherwise it means all users. `tail` defaults to the run's tail penalty.
        """
        given_ids: dict[str, Any] = {}
        history, turns = _collect_ids(items, "items", given_ids), convert_messages(messages, "messages")
        excluded_ids, options = _encode_options(exclude, options, given_ids)

        def rank_items(user_id: str | None) -> Ranking:
            return self.advisor.recommend(turns, user_id, k, tail, history, excluded_ids, **options)

        if users is None and (items is not None or turns):
            return self._build_frame([None], [rank_items(None)], None, given_ids)
        user_values = None if users is None else list_values(users)
        user_ids = self._list_user_ids(user_values, given_ids)
        rankings = (
            map(rank_items, user_ids)
            if history or turns
            else self.advisor.recommend_to(user_ids, k, tail, excluded_ids, **options)
        )
        user_type = self._schema.user_id or IdType.from_values(user_values or ())
        return self._build_frame(user_ids, rankings, user_type, given_ids)

    @translate_errors()
    def similar_items(
        self, item_id: Id, k: int = 10, *, exclude: Ids | None = None, **options: Unpack[ListOptions]
    ) -> pd.DataFrame:
        """Return the `k` items that are most similar to `item_id`: rank, item_id, title, score and reasons."""
        given_ids: dict[str, Any] = {}
        excluded_ids, options = _encode_options(exclude, options, given_ids)
        ranking = self.advisor.similar_items(encode_id(item_id, "item_id"), k, excluded_ids, **options)
        return self._build_frame([None], [ranking], None, given_ids).drop(columns="user_id")

    def get_item_vectors(self) -> pd.DataFrame:
        """Return a row of numbers for each item, indexed by item_id."""
        item_ids, vectors = self.advisor.get_item_vectors()
        frame = pd.DataFrame(vectors, pd.Index(self._schema.item_id.restore_ids(item_ids), name="item_id"))
        return frame.sort_index() if pd.api.types.is_numeric_dtype(frame.index) else frame

    @translate_errors()
    def evaluate(
        self,
        interactions: Frame,
        k: int | Iterable[int] = USER_CUTOFFS,
        *,
        tail: float | None = None,
        **options: Unpack[ListOptions],
    ) -> dict[str, float]:
        """Return recall, MRR and NDCG at each `k`, and the popularity bias, on the positive pairs of `interactions`.

        Pairs that the model has already learned are no targets, and `trained_pairs` counts them. `unknown_users` get
        the list of a new user, and `unknown_items` are misses.
        """
        cutoffs = [convert_k(cutoff) for cutoff in list_values(k) or [k]]
        events = FrameReader(self._event_log, self._schema).read_events(interactions)
        return evaluate_events(self.advisor, events, cutoffs, tail, **_encode_options(None, options, {})[1])

    def add_items(self, items: Frame) -> int:
        """Durably add or change `items`, and return the count of those that changed. They count in the next call."""
        with suppress(EmptyFrameError):
            return self._event_log.add_items(FrameReader(self._event_log, self._schema).read_item_records(items))
        return 0

    def add_feedback(self, interactions: Frame) -> int:
        """Durably add `interactions`, and return the count of rows that were not repeats."""
        with suppress(EmptyFrameError):
            records = FrameReader(self._event_log, self._schema).read_feedback_records(interactions)
            return self._event_log.add_feedback(records)
        return 0

    def delete_user(self, user_id: Id) -> UserDeletion:
        """Delete the user `user_id` from the store, the event log and the later runs of the dataset."""
        return delete_user(self._event_log.workspace, self.dataset, encode_id(user_id, "user_id"))

    @translate_errors()
    def export_recommendations(
        self,
        path: StrPath,
        users: Ids | None = None,
        k: int = 10,
        *,
        tail: float | None = None,
        exclude: Ids | None = None,
        **options: Unpack[ListOptions],
    ) -> ExportSummary:
        """Stream the rows of `recommend` to `path`, a .parquet, .csv or .jsonl file. `users` defaults to all."""
        path, given_ids = validate_output_path(path, "path"), dict[str, Any]()
        excluded_ids, options = _encode_options(exclude, options, given_ids)
        user_ids = self._list_user_ids(users, given_ids)
        rankings = self.advisor.recommend_to(user_ids, k, tail, excluded_ids, **options)
        summary = export_lists(self.advisor, self._schema, path, user_ids, rankings)
        return summary._replace(unknown_ids=[given_ids.get(text_id, text_id) for text_id in summary.unknown_ids])

    def export_item_vectors(self, path: StrPath) -> tuple[int, int]:
        """Write item_id and vector to `path`, a .parquet, .csv or .jsonl file. Return the item count and dimension."""
        return export_vectors(self.advisor, self._schema, validate_output_path(path, "path"))

    def _list_user_ids(self, users: object, given_ids: dict[str, Any]) -> list[str]:
        return self.advisor.list_user_ids() if users is None else _collect_ids(users, "users", given_ids)

    def _build_frame(
        self,
        user_ids: Iterable[str | None],
        rankings: Iterable[Ranking],
        user_type: IdType | None,
        given_ids: dict[str, Any],
    ) -> pd.DataFrame:
        unknown_ids: dict[str, None] = {}

        def record_unknown_ids(ranking: Ranking) -> Ranking:
            unknown_ids.update(dict.fromkeys(ranking.unknown_ids))
            return ranking

        columns = build_list_columns(user_ids, map(record_unknown_ids, rankings))
        given_unknown_ids = [given_ids.get(text_id, text_id) for text_id in unknown_ids]
        return build_list_frame(columns, user_type, self._schema.item_id, given_unknown_ids)


def _collect_ids(values: object, parameter: str, given_ids: dict[str, Any]) -> list[str]:
    """Return the distinct text ids of `values`, and add each to `given_ids` with the value that it was given as."""
    given_ids |= (value_by_id := encode_ids(values, parameter))
    return list(value_by_id)


def _encode_options(exclude: object, options: ListOptions, given_ids: dict[str, Any]) -> tuple[list[str], ListOptions]:
    """Return `exclude` and `options` with text ids, which are added to `given_ids`."""
    if (include := options.get("include")) is not None:
        options = {**options, "include": _collect_ids(include, "include", given_ids)}
    return _collect_ids(exclude, "exclude", given_ids), options
