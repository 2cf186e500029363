"""The request and response bodies of the HTTP API, and their size limits.

Class names, docstrings and field descriptions are published in /openapi.json.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, Literal, Self

from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict, Field, Json, TypeAdapter, model_validator

from models.advisor import About, Hyperedge, Item, Recommendation

MAX_BODY_BYTES = 2**20
MAX_MESSAGES = 200
MAX_MESSAGE_LENGTH = 4_000  # characters in one message
MAX_TOTAL_MESSAGE_LENGTH = 20_000  # characters in all messages
MAX_K = 200
MAX_IDS = 10_000  # in each of `items`, `include` and `exclude`
MAX_RECORDS = 10_000  # in one post
MAX_ID_LENGTH = 2_000  # characters
MAX_SEARCH_LENGTH = 200  # characters
MAX_TAIL = 10

Id = Annotated[str, Field(max_length=MAX_ID_LENGTH, coerce_numbers_to_str=True)]

_K_DESCRIPTION = "The maximum number of items to return."
_FILTER_DESCRIPTION = (
    "A JSON object of conditions on genres, facts and catalogue columns that every returned item meets, such as "
    '{"in_stock": true, "price": {"lte": 50}}.'
)


class _StrictModel(BaseModel):
    """A model that rejects unknown fields and non-finite numbers."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Message(_StrictModel):
    """One message of a conversation."""

    role: Literal["user", "assistant"]
    text: str = Field(max_length=MAX_MESSAGE_LENGTH)
    shown: list[Id] = Field(
        default_factory=list,
        max_length=MAX_K,
        description="On a user's message, the ids or SKUs of the items that were on the screen when it was typed, in "
        "order. `The fourth one` then means the fourth of them, and `more` skips them all. An unknown id keeps its "
        "position. Default: the titles in the last reply.",
    )


class _ListRequest(_StrictModel):
    """The options of every request for a list of items."""

    exclude: list[Id] = Field(
        default_factory=list, max_length=MAX_IDS, description="Item ids that must not be returned."
    )
    include: list[Id] | None = Field(None, max_length=MAX_IDS, description="The only item ids that may be returned.")
    reasons: bool = Field(True, description="Whether to compute `reasons` and `paths`, which are otherwise empty.")
    show_counts: bool = Field(
        True, description="Whether reasons may state sales and mention counts. `serve --hide-counts` overrides it."
    )
    allow_repeats: bool = Field(False, description="Whether the items that the user already has may be returned.")


class SimilarItemsQuery(_ListRequest):
    """The query parameters of `/items/ID/similar`. Repeat `include` or `exclude` for each id."""

    k: int = Field(10, ge=1, le=MAX_K, description=_K_DESCRIPTION)
    filter: Json[dict[str, Any] | None] = Field(None, description=_FILTER_DESCRIPTION)


class Question(_ListRequest):
    """The body of `/recommend` and `/chat`. The service is stateless, so each request has the whole conversation."""

    messages: list[Message] = Field(
        default_factory=list, max_length=MAX_MESSAGES, description="The conversation, oldest message first."
    )
    user_id: Id | None = Field(None, description="A user of the run's dataset, whose stored history is then used.")
    k: int = Field(10, ge=1, le=MAX_K, strict=True, description=_K_DESCRIPTION)
    tail: float | None = Field(
        None,
        ge=0,
        le=MAX_TAIL,
        strict=True,
        description="The tail penalty. 0 keeps the model's ranking. A higher value never gives a more popular list, "
        "and from 1 it is no more popular than the user's own items. Default: the run's setting.",
    )
    items: list[Id] = Field(
        default_factory=list,
        max_length=MAX_IDS,
        description="Item ids that extend the history, for example that of a new user. They are not recommended.",
    )
    filter: dict[str, Any] | None = Field(None, description=_FILTER_DESCRIPTION)

    @model_validator(mode="after")
    def _validate_total_length(self) -> Self:
        if sum(len(message.text) for message in self.messages) > MAX_TOTAL_MESSAGE_LENGTH:
            raise ValueError(f"the messages exceed {MAX_TOTAL_MESSAGE_LENGTH:,} characters in total. Omit the oldest")
        return self


@dataclass(frozen=True)
class Recommendations:
    """The recommended items, best first, and the request's ids that were skipped because they are unknown."""

    items: list[Recommendation]
    unknown_ids: list[str]


@dataclass(frozen=True)
class Items:
    """The items that match a title search, best first."""

    items: list[Item]


@dataclass(frozen=True)
class Users:
    """The user ids that match a prefix."""

    users: list[str]


@dataclass(frozen=True)
class Hyperedges:
    """The hyperedges around one item."""

    item_id: str
    hyperedges: list[Hyperedge]


@dataclass(frozen=True)
class Receipt:
    """The numbers of posted records that were stored, and that were skipped as repeats of stored ones."""

    accepted: int
    repeated: int


@dataclass(frozen=True)
class FeedbackReceipt(Receipt):
    """A `Receipt` with the item ids that the catalogue lacks. Their feedback is stored, and counts once they exist."""

    unknown_ids: list[str]


@dataclass(frozen=True)
class Deletion:
    """The result of a user's deletion. If `store` is `pending`, `problem` states why, and the next ETL completes it."""

    dataset: str
    user_id: str
    erased_events: int
    store: Literal["deleted", "absent", "pending"]
    problem: str | None


@dataclass(frozen=True)
class Description(About):
    """A summary of the run that is being served."""

    run: str  # the run's id
    dialogues: bool  # True if the model was trained on dialogues, False if on interactions


@dataclass(frozen=True)
class Health:
    """The service's status. `run` is the id of the current run, or null for an unauthorized client."""

    status: str
    run: str | None


@dataclass(frozen=True)
class Problem:
    """An error response. `detail` states the cause."""

    detail: str


class DataclassJsonResponse(JSONResponse):
    """A JSON response whose content is a dataclass."""

    def render(self, content: Any) -> bytes:
        """Serialize `content` according to the type annotations of its fields."""
        content_type: type = type(content)
        return _get_type_adapter(content_type).dump_json(content)


@cache
def _get_type_adapter(content_type: type) -> TypeAdapter[Any]:
    return TypeAdapter(content_type)


def make_problem_response(detail: str, status: int, headers: Mapping[str, str] | None = None) -> DataclassJsonResponse:
    """Return a `Problem`. A lone surrogate that `detail` echoes from a request is escaped, as UTF-8 has none."""
    return DataclassJsonResponse(Problem(detail.encode(errors="backslashreplace").decode()), status, headers)
