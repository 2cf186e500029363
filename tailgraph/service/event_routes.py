"""The routes that write to the event log of the current run's dataset. Each responds once its write is durable.

The name and docstring of each route function are published in /openapi.json.
"""

import asyncio
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any

from fastapi import APIRouter, Body, Depends
from pydantic import SkipValidation

from graphstore.errors import InputError
from graphstore.events import FeedbackRecord, ItemRecord, validate_records
from tailgraph.service import schemas
from tailgraph.service.binding import AccessPolicy
from tailgraph.service.metrics import Metrics
from tailgraph.service.middleware import require_configured_token
from tailgraph.service.run_manager import RunManager
from tailgraph.service.schemas import DataclassJsonResponse, FeedbackReceipt, Problem, Receipt
lazy from graphstore.steps import user_deletion  # imports DGL and both engines

_WRITER_THREAD_COUNT = 4  # the log has one writer at a time, but the others can validate their records meanwhile

# These types only document the bodies. The records are validated outside the event loop.
ItemsBody = Annotated[SkipValidation[ItemRecord | list[ItemRecord] | dict[str, list[ItemRecord]]], Body()]
FeedbackBody = Annotated[
    SkipValidation[FeedbackRecord | list[FeedbackRecord] | dict[str, list[FeedbackRecord]]], Body()
]


def create_event_router(run_manager: RunManager, access: AccessPolicy, metrics: Metrics) -> APIRouter:
    """Create the routes. They have their own threads, so a write waits neither for scoring nor for a deletion."""

    async def check_token() -> None:
        require_configured_token(access, "Posts and deletions are accepted")

    router = APIRouter(
        dependencies=[Depends(check_token)],
        responses={"5XX": {"model": Problem, "description": "Not stored, or not known to be. Retry the request"}},
    )
    write_executor = ThreadPoolExecutor(_WRITER_THREAD_COUNT, "writer")
    deletion_executor = ThreadPoolExecutor(1, "deletion")

    def count_records(kind: str, record_count: int, accepted_count: int) -> tuple[int, int]:
        """Add the numbers of accepted and of repeated records to the metrics, and return them."""
        metrics.events.labels(kind, "accepted").inc(accepted_count)
        metrics.events.labels(kind, "repeated").inc(record_count - accepted_count)
        return accepted_count, record_count - accepted_count

    @router.post("/items", response_model=Receipt)
    async def post_items(body: ItemsBody) -> DataclassJsonResponse:
        """Add or change items. The body is one record, a list of records, or an object with the list in `items`.

        If one record is invalid, none is stored.
        """

        def store_items() -> Receipt:
            records = validate_records(ItemRecord, _unwrap_records(body, ["items"]))
            return Receipt(*count_records("item", len(records), run_manager.current_run.event_log.add_items(records)))

        return DataclassJsonResponse(await asyncio.wrap_future(write_executor.submit(store_items)))

    @router.post("/feedback", response_model=FeedbackReceipt)
    async def post_feedback(body: FeedbackBody) -> DataclassJsonResponse:
        """Add interactions. The body is one record, a list of records, or an object with the list in `feedback`.

        `interactions` and `events` are aliases of `feedback`. If one record is invalid, none is stored.
        """

        def store_feedback() -> FeedbackReceipt:
            run = run_manager.current_run
            records = validate_records(FeedbackRecord, _unwrap_records(body, ["feedback", "interactions", "events"]))
            counts = count_records("feedback", len(records), run.event_log.add_feedback(records))
            return FeedbackReceipt(*counts, run.advisor.find_unknown_items([record.item_id for record in records]))

        return DataclassJsonResponse(await asyncio.wrap_future(write_executor.submit(store_feedback)))

    @router.delete("/users/{user_id:path}", response_model=schemas.Deletion)
    async def delete_user(user_id: str) -> DataclassJsonResponse:
        """Delete a user from the log, the store and all later runs. An unknown `user_id` is no error."""

        def run_deletion() -> schemas.Deletion:
            event_log = run_manager.current_run.event_log
            deletion = user_deletion.delete_user(event_log.workspace, event_log.dataset, user_id)
            metrics.events.labels("deletion", "accepted").inc()
            return schemas.Deletion(**deletion._asdict())

        return DataclassJsonResponse(await asyncio.wrap_future(deletion_executor.submit(run_deletion)))

    return router


def _unwrap_records(body: Any, list_keys: Collection[str]) -> list[Any]:
    """Return the records in `body`. An object whose only key is in `list_keys` contains them, and any other is one."""
    if isinstance(body, dict) and len(body) == 1 and (key := next(iter(body))) in list_keys:
        body = body[key]
    records = body if isinstance(body, list) else [body]
    if len(records) > schemas.MAX_RECORDS:
        raise InputError(f"The body has {len(records):,} records. Send at most {schemas.MAX_RECORDS:,} per request.")
    return records
