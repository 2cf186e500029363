"""The types that every dialogue reader returns."""

from dataclasses import dataclass

from graphstore.mentions.linker import Mention
from graphstore.readers.diagnostics import SourceLocation


@dataclass(slots=True)
class Message:
    """One message of a dialogue, with the items that it mentions."""

    role: str  # the file's speaker label, until `read_dialogues` replaces it with "user" or "assistant"
    text: str
    items: list[str] | None = None  # item ids; None lets the linker detect them
    spans: list[Mention] | None = None  # positions of the items in `text`, if the format provides them


@dataclass(slots=True)
class Dialogue:
    """One dialogue and its location in the source file."""

    location: SourceLocation
    id: str  # empty if the file has none, until `read_dialogues` generates one
    user: str  # user id; empty if unknown
    split: str | None
    messages: list[Message]
