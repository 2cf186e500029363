"""The route class of `/recommend` and `/chat`, for which FastAPI's parsing would cost as much as the model."""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import Request, Response
from fastapi.routing import APIRoute
from pydantic import ValidationError

from tailgraph.service.schemas import Question


class QuestionRoute(APIRoute):
    """A route whose function takes only a `Question` and returns a response. Its dependencies are not called."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        """Return a handler that validates the body directly. FastAPI's own handler describes an invalid one."""
        handle_invalid_request = super().get_route_handler()

        async def handle_request(request: Request) -> Response:
            try:
                question = Question.model_validate_json(await request.body())
            except ValidationError:
                return await handle_invalid_request(request)
            response: Response = await self.endpoint(question)
            return response

        return handle_request
