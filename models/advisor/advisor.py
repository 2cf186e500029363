"""The `Advisor`, which serves recommendations, reasons and chat replies from a trained run."""

from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from itertools import batched
from typing import NamedTuple, Unpack

import numpy as np
import torch

from graphstore.filesystem.arguments import (
    Identifier,
    StrPath,
    convert_id,
    convert_ids,
    convert_number,
    make_type_error,
)
from graphstore.snapshot import FloatArray
from graphstore.snapshot.changes import ChangeFeed
from models.advisor.adapters import make_adapter
from models.advisor.answers import compose_answer
from models.advisor.arguments import Identifiers, Messages, convert_k, convert_messages, convert_run_directory
from models.advisor.catalogue_view import CatalogueView, ContentIndexes
from models.advisor.examples import generate_example_messages
from models.advisor.list_builder import ListRequest, build_lists, build_request, build_similar_list, get_batch_size
from models.advisor.list_options import ListOptions, convert_list_options
from models.advisor.live_data import LiveData, LiveUser
from models.advisor.scoring import score_model_request
from models.chat.reply import generate_title_warnings
from models.chat.state import DialogueState
from models.explanation.types import About, Answer, Hyperedge, Item, Ranking
from models.metadata.plan import check_tail
from models.metadata.results import read_plan
from models.runs.run import Run
from models.similarity import factorize_similarity


class Query(NamedTuple):
    """The arguments of one call of `Advisor.recommend` or `Advisor.chat`."""

    said: Messages = ()
    user: Identifier | None = None
    k: int = 10
    tail: float | None = None
    items: Identifiers = ()
    exclude: Identifiers = ()
    options: ListOptions | None = None


class Advisor:
    """A recommender that serves one trained run on the CPU.

    It stores no state between requests: each call takes the whole conversation, and threads may share an instance.
    An id is text or an integer, and a SKU names its item. One message or id may stand for a sequence of them. An
    unknown id is skipped and listed in the result's `unknown_ids`. An invalid argument raises `InputError`.
    """

    def __init__(self, run: StrPath, changes: ChangeFeed | None = None) -> None:
        """Load the run directory `run`, without the store or the snapshot. Each call applies the latest `changes`."""
        run_directory = convert_run_directory(run)
        self._run = Run.load(run_directory, torch.device("cpu"))
        self._dataset_name = read_plan(run_directory)["dataset"]
        self.ranker = self._run.ranker
        self._adapter = make_adapter(self.ranker, self._run.text_encoder)
        self._live_data = LiveData(self._adapter, changes, self._run.text_encoder)

    def recommend(
        self,
        said: Messages = (),
        user: Identifier | None = None,
        k: int = 10,
        tail: float | None = None,
        items: Identifiers = (),
        exclude: Identifiers = (),
        **options: Unpack[ListOptions],
    ) -> Ranking:
        """Return up to `k` items that the conversation has not mentioned, best first, each with its reasons.

        `said` is the conversation, oldest message first. A string is a user's message, and a `Turn` has its own role.
        `user` is a user's id, whose stored and posted history is then used.
        `tail` is the tail penalty: 0 keeps the model's ranking, and a higher value never gives a more popular list.
        From 1, the top 10 is no more popular than the user's own items. None selects the run's default.
        `items` are item ids that extend the history, for example that of a user whom the run does not know.
        Neither `items` nor the item ids in `exclude` are recommended.
        """
        return self.recommend_batch([Query(said, user, k, tail, items, exclude, options)])[0]

    def recommend_batch(self, queries: Iterable[Query]) -> list[Ranking]:
        """Return the result of `recommend` for each of `queries`, apart from rounding errors.

        This is several times faster than separate calls. If any query is invalid, it raises `InputError`.
        """
        view = self._live_data.read_view()
        return [ranked.ranking for ranked in build_lists(view.content, self._convert_queries(view, queries))]

    def chat(
        self,
        said: Messages = (),
        user: Identifier | None = None,
        k: int = 10,
        tail: float | None = None,
        items: Identifiers = (),
        exclude: Identifiers = (),
        **options: Unpack[ListOptions],
    ) -> Answer:
        """Return the assistant's next message, with the items that `recommend` returns for the same arguments.

        To continue, append `Turn(answer.reply, ASSISTANT)` and the user's next message to `said`. Pass the reply
        unchanged, because earlier suggestions are recognized by its quotation marks.
        """
        return self.chat_batch([Query(said, user, k, tail, items, exclude, options)])[0]

    def chat_batch(self, queries: Iterable[Query]) -> list[Answer]:
        """Return the result of `chat` for each of `queries`, as `recommend_batch` does for `recommend`."""
        view = self._live_data.read_view()
        requests = self._convert_queries(view, queries)
        # A reply is composed of the reasons.
        explained_requests = [
            request._replace(settings=request.settings._replace(reasons=True)) for request in requests
        ]
        return list(map(partial(compose_answer, view.content), requests, build_lists(view.content, explained_requests)))

    @torch.no_grad()
    def reply(self, said: Messages, user: Identifier | None = None, tail: float | None = None) -> str:
        """Return the reply model's unedited message, generated as in evaluation. The arguments are as in `recommend`.

        Unlike `chat`, it does not apply the conversation's exclusions. A run without a reply model raises `InputError`.
        """
        view = self._live_data.read_view()
        (request,) = self._convert_queries(view, [Query(said, user, tail=tail)])
        return self._adapter.generate_reply(score_model_request(view.content, request.scoring), request.tail)

    def get_title_warnings(self, messages: Messages) -> list[str]:
        """Return the warnings that `chat` gives for unknown or guessed titles, parsing each message separately."""
        content = self._live_data.read_view().content
        states = _parse_conversations(content, convert_messages(messages, "messages"))
        return [warning for state in states for warning in generate_title_warnings(state, content.graph.titles)]

    def recommend_to(
        self,
        users: Identifiers,
        k: int = 10,
        tail: float | None = None,
        exclude: Identifiers = (),
        **options: Unpack[ListOptions],
    ) -> Iterator[Ranking]:
        """Return an iterator over the result of `recommend` for each user id in `users`, in order.

        All arguments are validated before this method returns. Users are then scored in batches, on demand.
        """
        if users is None:
            raise make_type_error("users", "an iterable of user ids", users)
        view, tail = self._live_data.read_view(), self._resolve_tail(tail)
        settings = convert_list_options(view, k, exclude, options)

        def build_user_request(user: LiveUser) -> ListRequest:
            scoring = build_request(DialogueState(), user, allow_repeats=settings.allow_repeats)
            return ListRequest(scoring, settings, tail, user.unknown_ids)

        batches = batched(convert_ids(users, "users"), get_batch_size(view.content))
        user_batches = (self._live_data.read_users(view, user_ids) for user_ids in batches)
        return (
            ranked.ranking
            for live_users in user_batches
            for ranked in build_lists(view.content, list(map(build_user_request, live_users)))
        )

    def similar_items(
        self, item_id: Identifier, k: int = 10, exclude: Identifiers = (), **options: Unpack[ListOptions]
    ) -> Ranking:
        """Return up to `k` items that are similar to the item `item_id`. An unknown one raises `UnknownItemError`."""
        view = self._live_data.read_view()
        item = view.content.catalogue.get_item_row(convert_id(item_id, "item_id"))
        return build_similar_list(view.content, item, convert_list_options(view, k, exclude, options))

    def get_item_vectors(self) -> tuple[list[str], FloatArray]:
        """Return the item ids and a vector of each, `[item_count, dim]`. Similar items have a high cosine."""
        content = self._live_data.read_view().content
        vectors = np.pad(self._known_item_vectors, ((0, content.graph.items - self.ranker.graph.items), (0, 0)))
        vectors[content.neighbours.rows] = content.neighbours.average_vectors(self._known_item_vectors)
        return list(content.graph.item_ids), vectors

    @cached_property
    def _known_item_vectors(self) -> FloatArray:
        return factorize_similarity(self._live_data.run_view.content.similarity)

    def search(self, text: str, k: int = 10) -> list[Item]:
        """Return up to `k` items whose titles match `text`, best first. `text` may be partial or misspelled."""
        return self._live_data.read_view().content.catalogue.search_items(convert_id(text, "text"), convert_k(k))

    def hyperedges(self, item_id: Identifier) -> list[Hyperedge]:
        """Return the hyperedges of the item `item_id`, of its entity and of its keywords, up to six of each kind."""
        catalogue = self._live_data.read_view().content.catalogue
        return list(catalogue.iter_hyperedges(catalogue.get_item_row(convert_id(item_id, "item_id"))))

    def list_item_ids(self) -> list[str]:
        """Return the ids of the run's items, then of the posted ones."""
        return list(self._live_data.read_view().graph.item_ids)

    def list_user_ids(self) -> list[str]:
        """Return the ids of the run's users, then of the posted ones, without guests and deleted users."""
        return self._live_data.list_user_ids()

    def resolve_item_ids(self, item_ids: Identifiers) -> list[str | None]:
        """Return the item id that each id or SKU in `item_ids` names, or None if there is none."""
        catalogue = self._live_data.read_view().content.catalogue
        rows = map(catalogue.find_item_row, convert_ids(item_ids, "item_ids"))
        return [None if row is None else catalogue.graph.item_ids[row] for row in rows]

    def find_unknown_items(self, item_ids: Identifiers) -> list[str]:
        """Return the distinct ids in `item_ids` that are neither an item's id nor its SKU."""
        return self._live_data.read_view().content.catalogue.find_item_rows(convert_ids(item_ids, "item_ids"))[1]

    def get_histories(self, users: Identifiers) -> list[list[str]]:
        """Return the item ids of each user's stored and posted positive interactions."""
        view = self._live_data.read_view()
        live_users = self._live_data.read_users(view, convert_ids(users, "users"))
        histories = (self._adapter.list_history(build_request(DialogueState(), user)) for user in live_users)
        return [[view.graph.item_ids[item] for item in dict.fromkeys(history)] for history in histories]

    def about(self) -> About:
        """Return the run's dataset, model, catalogue size and default tail penalty, with example messages."""
        graph = self._live_data.read_view().graph
        level_count = int(graph.popularity_level.max())
        return About(
            self._dataset_name, self.ranker.plan.model, graph.items, self._run.tail, level_count, self._example_messages
        )

    @cached_property
    def _example_messages(self) -> list[str]:
        content = self._live_data.read_view().content
        return list(generate_example_messages(content.facts, lambda said: _parse_conversations(content, [said])[0]))

    def _resolve_tail(self, tail: float | None) -> float:
        """Validate `tail` and return it, or the run's default if it is None."""
        tail = self._run.tail if tail is None else convert_number(tail, "tail")
        check_tail(tail)
        return tail

    def _convert_queries(self, view: CatalogueView, queries: Iterable[Query]) -> list[ListRequest]:
        """Validate `queries`, and read their users and parse their conversations in one batch."""
        queries = list(queries)
        tails = [self._resolve_tail(query.tail) for query in queries]
        all_settings = [convert_list_options(view, query.k, query.exclude, query.options or {}) for query in queries]
        histories = [view.content.catalogue.find_item_rows(convert_ids(query.items, "items")) for query in queries]
        user_ids = [convert_id(query.user, "user") for query in queries if query.user is not None]
        live_users = iter(self._live_data.read_users(view, user_ids))
        states = _parse_conversations(view.content, [query.said for query in queries])
        requests = []
        for query, tail, settings, (history, unknown_item_ids), state in zip(
            queries, tails, all_settings, histories, states, strict=True
        ):
            user = LiveUser() if query.user is None else next(live_users)
            scoring = build_request(state, user, history, allow_repeats=settings.allow_repeats)
            requests.append(ListRequest(scoring, settings, tail, [*user.unknown_ids, *unknown_item_ids]))
        return requests


def _parse_conversations(content: ContentIndexes, conversations: Iterable[Messages]) -> list[DialogueState]:
    all_turns = [convert_messages(said, "said") for said in conversations]
    if not any(all_turns):  # avoids building the parser
        return [DialogueState() for _ in all_turns]
    return content.parser.parse_conversations(all_turns)
