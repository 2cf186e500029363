"""Read files with one record per dialogue: the native format, and the layouts of OpenAI, ShareGPT and others."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache
from itertools import chain, islice
from typing import Any, NamedTuple

import pandas as pd

from graphstore.filesystem.compression import get_extension
from graphstore.manifest.source import Source
from graphstore.readers.diagnostics import SourceLocation
from graphstore.readers.dialogues.chat_log import sort_chronologically
from graphstore.readers.dialogues.dialogue import Dialogue, Message
from graphstore.readers.dialogues.layouts import (
    EVENT_KEYS,
    LAYOUTS,
    KeyPath,
    Layout,
    MessageList,
    find_messages,
    get_first_value,
    get_value,
    is_plain_message,
)
from graphstore.readers.dialogues.record_validator import RecordSchema
from graphstore.readers.dialogues.roles import RoleResolver
from graphstore.readers.frames import iter_rows
from graphstore.readers.rows.columns import infer_columns
from graphstore.readers.rows.content_parts import extract_text
from graphstore.readers.rows.ids import normalize_id
from graphstore.readers.rows.json_records import JSON_EXTENSIONS, read_json_records
from graphstore.readers.rows.nested import Record
from graphstore.readers.rows.parquet import read_parquet_records
from graphstore.text.markup import strip_markup

RECORD_FORMATS = (*JSON_EXTENSIONS, "parquet")
_SAMPLE_SIZE = 200  # records whose keys are searched for the id, user and timestamp

_LocatedRecord = tuple[SourceLocation, Record]


class _Message(RecordSchema):
    """The schema of a message in the native format, to which the other layouts are converted."""

    role: str
    text: str
    items: list[str] | None = None


class _Dialogue(RecordSchema):
    """The schema of a dialogue in the native format."""

    id: str | None = None
    user_id: str | None = None
    split: str | None = None
    messages: list[_Message]


class _InferredPaths(NamedTuple):
    """The key paths of the fields whose names no layout fixes. Each list is empty if the field was not found."""

    id: list[KeyPath]
    user_id: list[KeyPath]
    timestamp: list[KeyPath]
    message_user_id: list[KeyPath]
    message_timestamp: list[KeyPath]


def has_dialogue_records(source: Source) -> bool:
    """Return whether `source` should be read by `read_dialogue_records`, rather than as a table with `columns`."""
    if (source.format or get_extension(source.path)) not in RECORD_FORMATS:
        return False
    sample = [record for _, record in islice(_read_records(source, skip_invalid=True), _SAMPLE_SIZE)]
    if not (message_list := next(filter(None, map(find_messages, sample)), None)):
        return False
    # Plain text with ids and further fields is a help desk's export, whose HTML only the chat log reader removes.
    paths = _infer_paths(sample)
    has_other_fields = paths.timestamp or paths.message_timestamp or set(paths.user_id) - {("user_id",)}
    return not (message_list.layout.text and paths.id and has_other_fields)


def read_dialogue_records(source: Source, titles: Mapping[str, str]) -> Iterator[Dialogue]:
    """Return the dialogues of `source`, in chronological order if it has timestamps. A missing id is empty."""
    records = _read_records(source)
    sample = list(islice(records, _SAMPLE_SIZE))
    paths, role_resolver = _infer_paths(record for _, record in sample), RoleResolver(source)
    dialogues, timestamps = list[Dialogue](), list[Any]()  # one timestamp per message
    normalize_item_id = cache(normalize_id)
    has_native_fields = {*chain(*paths)} <= {("id",), ("user_id",)} and not paths.message_user_id
    for location, record in chain(sample, records):
        is_native = has_native_fields and _starts_with_text_message(record)
        converted = record if is_native else _convert_record(record, paths, role_resolver)
        for _, valid in _Dialogue.validate_records([(location, converted)]):
            messages = [
                Message(message.role, message.text, message.items and list(map(normalize_item_id, message.items)))
                for message in valid.messages
            ]
            dialogue_id, user_id = normalize_id(valid.id or ""), normalize_id(valid.user_id or "")
            dialogues.append(Dialogue(location, dialogue_id, user_id, valid.split, messages))
            if paths.timestamp or paths.message_timestamp:
                start_time = get_first_value(record, paths.timestamp)
                timestamps += [message.get("timestamp") or start_time for message in converted["messages"]]
    return iter(_sort_dialogues(source, dialogues, timestamps) if any(timestamps) else dialogues)


def _read_records(source: Source, skip_invalid: bool = False) -> Iterator[_LocatedRecord]:
    """Yield the records of `source`. A JSON document that lists only messages gives one record."""
    if (source.format or get_extension(source.path)) == "parquet":
        yield from read_parquet_records(source.path)
        return
    records = read_json_records(source.path, encoding=source.encoding, skip_invalid=skip_invalid, list_key="messages")
    first_records = list(islice(records, 1))
    if any(location.unit == "record" and is_plain_message(record) for location, record in first_records):
        yield first_records[0][0], {"messages": [record for _, record in chain(first_records, records)]}
    else:
        yield from chain(first_records, records)


def _infer_paths(sample: Iterable[Record]) -> _InferredPaths:
    record_names, message_names = dict[str, None](), dict[str, None]()
    for record in sample:
        record_names |= dict.fromkeys(_iter_scalar_names(record))
        for message in message_list.messages if (message_list := find_messages(record)) else ():
            message_names |= dict.fromkeys(_iter_scalar_names(message) if isinstance(message, dict) else ())
    record_columns, message_columns = infer_columns(record_names), infer_columns(message_names)

    def build_paths(*names: str | None) -> list[KeyPath]:
        return [tuple(name.split(".")) for name in names if name]

    return _InferredPaths(
        build_paths("id" if "id" in record_names else record_columns.get("dialogue_id")),
        *(
            build_paths(columns.get(name))
            for columns in (record_columns, message_columns)
            for name in ("user_id", "timestamp")
        ),
    )


def _iter_scalar_names(record: Record) -> Iterator[str]:
    """Yield the dotted names of the non-null scalars in `record` and in its child objects, such as `customer.id`."""
    for key, value in record.items():
        fields = (
            [(f"{key}.{name}", child) for name, child in value.items()] if isinstance(value, dict) else [(key, value)]
        )
        yield from (name for name, field in fields if not isinstance(field, dict | list | None))


def _starts_with_text_message(record: Record) -> bool:
    """Return whether the first message is native. This is much faster than `find_messages`."""
    message = get_value(record, ("messages", "0"))
    return isinstance(message, dict) and "role" in message and message.get("text") is not None


def _convert_record(record: Record, paths: _InferredPaths, role_resolver: RoleResolver) -> Record:
    """Return `record` in the native layout. An invalid field is passed on, for the schema to report."""
    converted = {
        "id": get_first_value(record, [("id",), *paths.id]),
        "user_id": get_first_value(record, [("user_id",), *paths.user_id]),
        "split": record.get("split"),
    }
    if not (message_list := find_messages(record) or _find_textless_messages(record)):
        return converted | ({"messages": record["messages"]} if "messages" in record else {})
    if message_list.layout.text and not (paths.message_user_id or paths.message_timestamp):
        return converted | {"messages": message_list.messages}  # already native
    messages = (_convert_message(message, message_list.layout, paths) for message in message_list.messages)
    converted["messages"] = messages_with_text = [message for message in messages if message is not None]
    if paths.message_user_id and converted["user_id"] is None:  # an assistant's message may have the agent's id
        user_messages = (
            message
            for message in messages_with_text
            if isinstance(message, dict) and role_resolver.resolve_role(str(message["role"])) == "user"
        )
        converted["user_id"] = next(filter(None, (message["user_id"] for message in user_messages)), None)
    return converted


def _find_textless_messages(record: Record) -> MessageList | None:
    """Return the message list of a record in which no message has a text, such as an empty conversation."""
    for layout in LAYOUTS:
        for path in layout.messages:
            if (messages := get_first_value(record, [path])) == [] or (layout.tree and isinstance(messages, dict)):
                return MessageList(layout, [])
            if isinstance(messages, list) and any(_is_event(message, layout) for message in messages):
                return MessageList(layout, messages)
    return None


def _is_event(message: Any, layout: Layout) -> bool:
    """Return whether `layout` allows `message` to have no text: it has null content, or is a tool call."""
    if not (layout.content and isinstance(message, dict)):
        return False
    return any(path[0] in message for path in layout.content) or not EVENT_KEYS.isdisjoint(message)


def _convert_message(message: Any, layout: Layout, paths: _InferredPaths) -> Any:
    """Return `message` in the native layout, or None if it has only images or tool calls."""
    if not isinstance(message, dict):
        return str(message)
    content = get_first_value(message, layout.content)
    text = message.get("text") if content is None else strip_markup(extract_text(content)).strip()
    if not text and not message.get("items") and _is_event(message, layout):
        return None
    return {
        "role": get_first_value(message, layout.role),
        "text": text,
        "items": message.get("items"),
        "user_id": paths.message_user_id and get_first_value(message, paths.message_user_id),
        "timestamp": paths.message_timestamp and get_first_value(message, paths.message_timestamp),
    }


def _sort_dialogues(source: Source, dialogues: list[Dialogue], timestamps: list[Any]) -> Iterable[Dialogue]:
    """Order `dialogues` and their messages as a chat log's. `timestamps` has one element per message."""
    indices = [(index, turn) for index, dialogue in enumerate(dialogues) for turn in range(len(dialogue.messages))]
    numbers = pd.Index([dialogues[index].location.number for index, _ in indices], name=dialogues[0].location.unit)
    table = pd.DataFrame(indices, numbers, ["dialogue_id", "turn"])
    table["timestamp"] = pd.array([str(timestamp or "") for timestamp in timestamps], "str")
    sorted_dialogues = {index: dialogue for index, dialogue in enumerate(dialogues) if not dialogue.messages}
    for index, turn in iter_rows(sort_chronologically(source, table), "dialogue_id", "turn"):
        if index not in sorted_dialogues:
            sorted_dialogues[index] = replace(dialogues[index], messages=[])
        sorted_dialogues[index].messages.append(dialogues[index].messages[turn])
    return sorted_dialogues.values()
