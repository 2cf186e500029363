"""Read the official ReDial JSON Lines files."""

import html
import re
from collections.abc import Iterator, Mapping

from pydantic import Field

from graphstore.manifest.source import Source
from graphstore.mentions.linker import Mention
from graphstore.readers.dialogues.dialogue import Dialogue, Message
from graphstore.readers.dialogues.record_validator import RecordSchema
from graphstore.readers.rows.json_records import read_json_records

_ITEM_REFERENCE_PATTERN = re.compile(r"@(\d+)")


class _Message(RecordSchema):
    """The schema of a ReDial message."""

    text: str
    sender: str = Field(alias="senderWorkerId")


class _Dialogue(RecordSchema):
    """The schema of a ReDial dialogue."""

    id: int = Field(alias="conversationId")
    seeker: str = Field(alias="initiatorWorkerId")
    respondent: str = Field(alias="respondentWorkerId")
    messages: list[_Message]


def read_redial(source: Source, titles: Mapping[str, str]) -> Iterator[Dialogue]:
    """Yield the dialogues in order of `conversationId`, without the questionnaires and the respondent's id."""
    for location, record in sorted(
        _Dialogue.validate_records(read_json_records(source.path, encoding=source.encoding)),
        key=lambda pair: pair[1].id,
    ):
        messages = [
            _parse_message("assistant" if message.sender == record.respondent else "user", message.text, titles)
            for message in record.messages
        ]
        yield Dialogue(location, str(record.id), record.seeker, None, messages)


def _parse_message(role: str, raw_text: str, titles: Mapping[str, str]) -> Message:
    """Replace each `@123` with that item's title. A number that is not an item id, as in `@10 pm`, is unchanged."""
    text, *segments = _ITEM_REFERENCE_PATTERN.split(html.unescape(raw_text))
    spans = []
    for item_id, following_text in zip(segments[::2], segments[1::2], strict=True):
        if item_id in titles:
            spans.append(Mention("Item", item_id, len(text), len(titles[item_id])))
        text += titles.get(item_id, f"@{item_id}") + following_text
    return Message(role, text, [span.id for span in spans], spans)
