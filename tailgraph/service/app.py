"""The FastAPI application: its middleware, error responses, page and monitoring routes.

The name and docstring of each route function are published in /openapi.json.
"""

import logging
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path

from fastapi import APIRouter, FastAPI, Request, Security
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, PlainTextResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from fastapi.telemetry import TelemetryConfig
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from graphstore.errors import DiskFullError, InputError, StoreUnavailableError
from graphstore.filesystem.format_versions import NewerFormatError
from models.advisor import UnknownItemError
from tailgraph.service import schemas
from tailgraph.service.binding import AccessPolicy
from tailgraph.service.event_routes import create_event_router
from tailgraph.service.metrics import Metrics, MetricsMiddleware
from tailgraph.service.middleware import SecurityMiddleware
from tailgraph.service.query_routes import add_query_routes
from tailgraph.service.run_manager import RunManager
from tailgraph.service.schemas import DataclassJsonResponse, Problem, make_problem_response

log = logging.getLogger(__name__)

_STATIC_DIRECTORY = Path(str(files("tailgraph") / "static"))
_NO_TELEMETRY = TelemetryConfig(tracing=False, metrics=False, logs=False, auto_configure=False)
# Any other `InputError` is the request's fault, and has the status 422.
_STATUS_BY_ERROR_TYPE = {UnknownItemError: 404, StoreUnavailableError: 503, NewerFormatError: 503, DiskFullError: 507}


def create_app(run_manager: RunManager, access: AccessPolicy, *, hide_counts: bool = False) -> ASGIApp:
    """Create the application that serves the current run of `run_manager` to the clients that `access` authorizes."""
    # /docs and /redoc are disabled because they load their scripts from a CDN.
    app = FastAPI(
        title="tailgraph", version=version("tailgraph"), docs_url=None, redoc_url=None, telemetry=_NO_TELEMETRY
    )
    app.add_middleware(SecurityMiddleware, access=access)
    app.add_exception_handler(InputError, _handle_error)
    app.add_exception_handler(RequestValidationError, _handle_error)
    app.add_exception_handler(HTTPException, _handle_error)
    app.mount("/static", StaticFiles(directory=_STATIC_DIRECTORY))
    metrics = Metrics(run_manager)
    api_router = APIRouter(
        # This dependency only declares the token in the OpenAPI schema. `SecurityMiddleware` checks it.
        dependencies=[Security(HTTPBearer(auto_error=False))] if access.token else [],
        responses={"4XX": {"model": Problem, "description": "Invalid request"}},
    )
    add_query_routes(api_router, run_manager, access, hide_counts)
    api_router.include_router(create_event_router(run_manager, access, metrics))

    @api_router.get("/metrics", response_class=PlainTextResponse)
    def get_metrics() -> PlainTextResponse:
        """Return the counters of all workers in Prometheus's text format. This does not wait for the model."""
        return PlainTextResponse(metrics.format_text(), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    @app.get("/", include_in_schema=False)
    async def get_page() -> FileResponse:
        return FileResponse(_STATIC_DIRECTORY / "index.html")

    @app.head("/health")
    @app.get("/health", response_model=schemas.Health)
    async def health(request: Request) -> DataclassJsonResponse:
        """Report that the service is up. This needs no token and does not wait for the model."""
        run_id = run_manager.current_run.directory.name if access.is_authorized(request.headers) else None
        return DataclassJsonResponse(schemas.Health("ok", run_id))

    app.router.routes[:0] = api_router.routes  # with `include_router`, a request would be matched once per level
    return MetricsMiddleware(app, metrics)  # `add_middleware` would not show it the 500 of an unhandled exception


async def _handle_error(_: Request, error: Exception) -> DataclassJsonResponse:
    """Convert `error` to a `Problem`. FastAPI's default response echoes the input, which may not be valid JSON."""
    if isinstance(error, HTTPException):
        return make_problem_response(error.detail, error.status_code, error.headers)
    if isinstance(error, RequestValidationError):
        first_error = error.errors()[0]
        location = ".".join(map(str, first_error["loc"][1:]))[: schemas.MAX_SEARCH_LENGTH] or first_error["loc"][0]
        if first_error["type"] == "json_invalid" and first_error["loc"][0] == "body":
            detail = f"The body is not JSON: {first_error['ctx']['error']} at character {location}."
            return make_problem_response(detail, 400)
        return make_problem_response(f"{location}: {first_error['msg'].removeprefix('Value error, ')}.", 422)
    status = next((status for base, status in _STATUS_BY_ERROR_TYPE.items() if isinstance(error, base)), 422)
    if status >= 500:
        log.warning("A request failed with status %d: %s", status, error)
    return make_problem_response(str(error), status)
