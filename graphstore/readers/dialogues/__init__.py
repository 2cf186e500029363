"""Read dialogues. Each file format has one module."""

from graphstore.readers.dialogues.dialogue import Dialogue, Message
from graphstore.readers.dialogues.reading import read_dialogues

__all__ = ["Dialogue", "Message", "read_dialogues"]
