"""The records that can be posted to a dataset: a change to an item, and one interaction of a user."""

from collections.abc import Iterable, Mapping
from functools import cache, lru_cache
from typing import Annotated, Any, get_args

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError, field_validator, model_validator

from graphstore.errors import InputError
from graphstore.events.fields import MAX_LIST_LENGTH, MAX_NUMBER, Cell, Id, Ids, Name, Names, Text, Timestamp
from graphstore.manifest.source import EventKind
from graphstore.readers.catalogue.vocabulary import get_status_kinds, normalize_word
from graphstore.readers.rows.columns import infer_columns, infer_event_columns, matches_alias
lazy from graphstore.text.attributes import format_attribute_name  # imports pandas

_MAX_FIELD_COUNT = 200
_KIND_COLUMNS = ("event", "type", "status")
_COLUMN_NAMES = TypeAdapter(list[Id])


class ItemRecord(BaseModel):
    """A new item, or new values for some fields of an item. Any other field is a column of the catalogue."""

    model_config = ConfigDict(extra="allow", frozen=True)
    __pydantic_extra__: dict[str, Cell] = Field(init=False)

    item_id: Id
    title: Name | None = None
    description: Text | None = None
    genres: Names | None = None
    skus: Ids | None = None
    sku: Id | None = None  # the variant that the catalogue columns describe, which may be new
    facts: dict[Id, Names] = Field(default_factory=dict, max_length=MAX_LIST_LENGTH)  # predicate -> names

    @model_validator(mode="before")
    @classmethod
    def _resolve_field_names(cls, values: Any) -> Any:
        """Spell each name as `Graph.item_attributes` does, and resolve aliases such as `id` and `name`."""
        if not isinstance(values, Mapping):
            return values
        fields = {format_attribute_name(name): value for name, value in _normalize_field_names(values).items()}
        if len(fields) < len(values) or "" in fields:
            raise ValueError("the names of the fields must differ in their letters and digits")
        if fields.get("facts", ()) is None:
            del fields["facts"]
        if "item_id" not in fields and (name := "id" if "id" in fields else infer_columns(fields).get("item_id")):
            fields["item_id"] = fields.pop(name)
        for field, name in _infer_item_fields(tuple(fields)).items():
            if fields[name] not in (None, ""):  # as in a file, a column such as `category` also stays a column
                fields[field] = fields[name] if field == "genres" else fields.pop(name)
        if fields.get("sku") == "":
            del fields["sku"]
        return fields

    @property
    def attributes(self) -> dict[str, str]:
        """The other fields, as the text of catalogue cells."""
        return self.__pydantic_extra__


class FeedbackRecord(BaseModel):
    """One interaction of a user with an item. A field may have any name that a file's column may have."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    user_id: Id
    item_id: Id  # or a SKU
    kind: EventKind = "purchase"
    rating: Annotated[float, Field(ge=-MAX_NUMBER, le=MAX_NUMBER)] | None = None
    quantity: Annotated[float, Field(gt=0, le=MAX_NUMBER)] | None = None
    timestamp: Timestamp | None = None  # None stands for the time of the post
    order_id: Id | None = None
    event_id: Id | None = None

    @model_validator(mode="before")
    @classmethod
    def _resolve_aliases(cls, values: Any) -> Any:
        if not isinstance(values, Mapping):
            return values
        values = {name: value for name, value in values.items() if value is not None}
        if not values.keys() <= cls.model_fields.keys():
            values = _normalize_field_names(values)
            field_by_name = _infer_feedback_fields(tuple(values))
            values = {field_by_name.get(name, name): value for name, value in values.items()}
        if isinstance(values.get("rating"), bool):
            raise ValueError("`rating` must be a number. For a like or a dislike, set `kind`")
        return values

    @field_validator("kind", mode="before")
    @classmethod
    def _resolve_kind_synonym(cls, word: Any) -> Any:
        if isinstance(word, int):  # the value of a field such as `liked`
            word = {1: "like", 0: "dislike", -1: "dislike"}.get(word)
        if isinstance(word, str) and (kind := _load_kind_words().get(normalize_word(word))):
            return kind.name.lower()
        raise ValueError(f"must be one of {', '.join(get_args(EventKind))}, positive or negative")


_load_kind_words = cache(get_status_kinds)


def _normalize_field_names(values: Mapping[Any, Any]) -> dict[str, Any]:
    if len(values) > _MAX_FIELD_COUNT:
        raise ValueError(f"a record has {len(values):,} fields, and the limit is {_MAX_FIELD_COUNT}")
    try:
        return dict(zip(_COLUMN_NAMES.validate_python(list(values)), values.values(), strict=True))
    except ValidationError as error:
        raise ValueError(f"a field name is invalid: {error.errors()[0]['msg']}") from None


@lru_cache(256)
def _infer_item_fields(names: tuple[str, ...]) -> dict[str, str]:
    """Map each absent field of `ItemRecord`, other than the id, to its alias among `names`."""
    name_by_column = infer_columns(name for name in names if "." not in name)
    fields = ("title", "description", "genres", "sku")
    return {field: name_by_column[field] for field in fields if field not in names and field in name_by_column}


@lru_cache(256)
def _infer_feedback_fields(names: tuple[str, ...]) -> dict[str, str]:
    """Map each of `names` that is an alias of an absent field of `FeedbackRecord` to that field."""
    aliases = [name for name in names if name not in FeedbackRecord.model_fields]
    name_by_column = infer_columns(aliases) | infer_event_columns(aliases, "")
    name_by_column["event_id"] = next((name for name in aliases if matches_alias(name, "eventid", "id")), "")
    field_by_name: dict[str, str] = {}
    for column, name in name_by_column.items():
        field = "kind" if column in _KIND_COLUMNS or matches_alias(name, "{feedback}", "label") else column
        field = "quantity" if matches_alias(name, "{count}") else field
        if name and field in FeedbackRecord.model_fields and field not in (*names, *field_by_name.values()):
            field_by_name[name] = field
    return field_by_name


def validate_records[Record: BaseModel](
    record_type: type[Record], records: Iterable[Record | Mapping[str, Any]]
) -> list[Record]:
    """Return `records` as instances of `record_type`. Raise InputError, with its index, for the first invalid one."""
    valid_records = []
    for index, record in enumerate(records):
        try:
            valid_records.append(record if isinstance(record, record_type) else record_type.model_validate(record))
        except ValidationError as error:
            raise InputError(f"The record at index {index} is invalid: {describe_error(error)}.") from None
    return valid_records


def describe_error(error: ValidationError) -> str:
    """Return the field and the message of the first error in `error`."""
    details = error.errors()[0]
    message = "unknown field" if details["type"] == "extra_forbidden" else details["msg"].removeprefix("Value error, ")
    return f"`{'.'.join(map(str, details['loc']))}`: {message}" if details["loc"] else message
