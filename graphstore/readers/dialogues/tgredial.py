"""Read the dialogues of TG-ReDial's pickle files."""

from collections.abc import Iterator, Mapping

from pydantic import Field

from graphstore.manifest.source import Source
from graphstore.readers.dialogues.dialogue import Dialogue, Message
from graphstore.readers.dialogues.record_validator import RecordSchema
from graphstore.readers.rows.tgredial_films import load_pickled_dialogues


class _Message(RecordSchema):
    """The schema of a TG-ReDial message."""

    local_id: int
    role: str
    content: str


class _Dialogue(RecordSchema):
    """The schema of a TG-ReDial dialogue."""

    conv_id: str
    user_id: str
    messages: list[_Message]
    films: dict[int, tuple[str, str]] = Field(alias="mentionMovies")  # message's `local_id` -> (item id, title)


def read_tgredial(source: Source, titles: Mapping[str, str]) -> Iterator[Dialogue]:
    """Yield the dialogues of `source` in file order. Reject a pickle that references any class or function."""
    for location, record in _Dialogue.validate_records(load_pickled_dialogues(source.path)):
        messages = [
            Message(message.role, message.content, list(record.films.get(message.local_id, ())[:1]))
            for message in record.messages
        ]
        yield Dialogue(location, record.conv_id, record.user_id, None, messages)
