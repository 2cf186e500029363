"""The routes that read from the current run. They call the same `Advisor` as the commands.

The name and docstring of each route function are published in /openapi.json.
"""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from functools import partial
from heapq import nsmallest
from typing import Annotated, Any
from urllib.parse import quote

import fastapi
from fastapi import APIRouter

from graphstore.snapshot.types import ROLES
from models.advisor import Answer, ListOptions, Query, Ranking, Turn
from tailgraph.service import schemas
from tailgraph.service.batching import MicroBatcher
from tailgraph.service.binding import AccessPolicy
from tailgraph.service.middleware import require_configured_token
from tailgraph.service.question_route import QuestionRoute
from tailgraph.service.run_manager import LoadedRun, RunManager
from tailgraph.service.schemas import DataclassJsonResponse, Question, SimilarItemsQuery

# With two threads, one slow request does not block the others. More would contend for the GIL and use more memory.
_THREAD_COUNT = 2

SearchQuery = Annotated[str, fastapi.Query(max_length=schemas.MAX_SEARCH_LENGTH)]
CountQuery = Annotated[int, fastapi.Query(ge=1, le=schemas.MAX_K)]


def add_query_routes(router: APIRouter, run_manager: RunManager, access: AccessPolicy, hide_counts: bool) -> None:
    """Add the routes to `router`. With `hide_counts`, no request can turn `show_counts` on."""
    executor = ThreadPoolExecutor(_THREAD_COUNT, "advisor")

    async def run_in_thread(compute_body: Callable[[LoadedRun], Any]) -> DataclassJsonResponse:
        """Call `compute_body` on the current run and serialize its result, both outside the event loop."""

        def build_response() -> DataclassJsonResponse:
            run = run_manager.current_run
            return _build_responses(run, [compute_body(run)])[0]

        return await asyncio.wrap_future(executor.submit(build_response))

    def build_options(request: Question | SimilarItemsQuery) -> ListOptions:
        return ListOptions(
            include=request.include,
            filter=request.filter,
            reasons=request.reasons,
            show_counts=request.show_counts and not hide_counts,
            allow_repeats=request.allow_repeats,
        )

    def build_query(question: Question) -> Query:
        said = [Turn(message.text, ROLES.index(message.role), message.shown) for message in question.messages]
        return Query(
            said, question.user_id, question.k, question.tail, question.items, question.exclude, build_options(question)
        )

    def recommend_batch(questions: Sequence[Question]) -> list[DataclassJsonResponse]:
        run = run_manager.current_run
        return _build_responses(run, map(_convert_ranking, run.advisor.recommend_batch(map(build_query, questions))))

    def chat_batch(questions: Sequence[Question]) -> list[DataclassJsonResponse]:
        run = run_manager.current_run
        return _build_responses(run, run.advisor.chat_batch(map(build_query, questions)))

    recommend_batcher, chat_batcher = MicroBatcher(recommend_batch, executor), MicroBatcher(chat_batch, executor)

    async def recommend(question: Question) -> DataclassJsonResponse:
        """Return ranked items with their reasons, in the format of `tailgraph recommend --json`."""
        return await recommend_batcher.submit_item(question)

    async def chat(question: Question) -> DataclassJsonResponse:
        """Return the assistant's next message, with the items that `/recommend` returns for the same body.

        To continue, append the unchanged `reply` to `messages` as an assistant message, then the user's next message.
        """
        return await chat_batcher.submit_item(question)

    add_question_route = partial(router.add_api_route, methods=["POST"], route_class_override=QuestionRoute)
    add_question_route("/recommend", recommend, response_model=schemas.Recommendations)
    add_question_route("/chat", chat, response_model=Answer)

    @router.get("/items", response_model=schemas.Items)
    async def search_items(q: SearchQuery, k: CountQuery = 10) -> DataclassJsonResponse:
        """Return up to `k` items whose titles match `q`, best first. `q` may be partial or misspelled."""
        return await run_in_thread(lambda run: schemas.Items(run.advisor.search(q, k)))

    @router.get("/items/{item_id:path}/hyperedges", response_model=schemas.Hyperedges)
    async def hyperedges(item_id: str) -> DataclassJsonResponse:
        """Return the hyperedges of an item, of its entity and of its keywords. An unknown `item_id` gives 404."""
        return await run_in_thread(lambda run: schemas.Hyperedges(item_id, run.advisor.hyperedges(item_id)))

    @router.get("/items/{item_id:path}/similar", response_model=schemas.Recommendations)
    async def similar_items(
        item_id: str, query: Annotated[SimilarItemsQuery, fastapi.Query()]
    ) -> DataclassJsonResponse:
        """Return the items that are most similar to an item, with their reasons. An unknown `item_id` gives 404."""
        return await run_in_thread(
            lambda run: _convert_ranking(
                run.advisor.similar_items(item_id, query.k, query.exclude, **build_options(query))
            )
        )

    @router.get("/users", response_model=schemas.Users)
    async def search_users(q: SearchQuery = "", k: CountQuery = 10) -> DataclassJsonResponse:
        """Return up to `k` user ids that start with `q` in any case, shortest first. Without a token, this is 403."""
        require_configured_token(access, "User ids are listed")  # they are often e-mail addresses

        def find_users(run: LoadedRun) -> schemas.Users:
            prefix = q.casefold()
            matching_ids = (user_id for user_id in run.advisor.list_user_ids() if user_id.casefold().startswith(prefix))
            return schemas.Users(nsmallest(k, matching_ids, key=lambda user_id: (len(user_id), user_id != q, user_id)))

        return await run_in_thread(find_users)

    @router.get("/about", response_model=schemas.Description)
    async def about() -> DataclassJsonResponse:
        """Return a summary of the run that is being served. `items` includes the posted ones."""
        return await run_in_thread(lambda run: replace(run.description, **asdict(run.advisor.about())))


def _build_responses(run: LoadedRun, bodies: Iterable[Any]) -> list[DataclassJsonResponse]:
    headers = {"Tailgraph-Run": quote(run.directory.name)}
    return [DataclassJsonResponse(body, headers=headers) for body in bodies]


def _convert_ranking(ranking: Ranking) -> schemas.Recommendations:
    return schemas.Recommendations(ranking, ranking.unknown_ids)
