"""Build the Dialogue and Message tables, and link the mentions in each message."""

from collections.abc import Iterator

from graphstore.mentions.linker import Mention, MentionLinker
from graphstore.readers.dialogues import Dialogue, Message
from graphstore.readers.frames import build_frame
from graphstore.tables.tables import GraphTables

_MENTION_COLUMNS = {"message": str, "label": str, "id": str, "position": int, "length": int, "polarity": int}


def add_dialogues(tables: GraphTables, dialogues: list[Dialogue], linker: MentionLinker) -> None:
    """Add the Dialogue and Message nodes and their HAD, HAS_MESSAGE and MENTIONS edges to `tables`."""

    def iter_messages() -> Iterator[tuple[str, Dialogue, int, Message]]:
        return (
            (f"{dialogue.id}:{turn}", dialogue, turn, message)
            for dialogue in dialogues
            for turn, message in enumerate(dialogue.messages)
        )

    tables.set_nodes(
        "Dialogue",
        ((dialogue.id, dialogue.id, dialogue.split, position) for position, dialogue in enumerate(dialogues)),
    )
    tables.set_nodes(
        "Message", ((message_id, turn, message.role, message.text) for message_id, _, turn, message in iter_messages())
    )
    tables.set_edges(
        "User", "HAD", "Dialogue", ((dialogue.user, dialogue.id) for dialogue in dialogues if dialogue.user)
    )
    tables.set_edges(
        "Dialogue",
        "HAS_MESSAGE",
        "Message",
        ((dialogue.id, message_id) for message_id, dialogue, _, _ in iter_messages()),
    )
    mentions_by_message = linker.link_messages(
        (message.text, _locate_items(message, linker)) for *_, message in iter_messages()
    )
    mentions = build_frame(
        (
            (message_id, *mention)
            for (message_id, *_), message_mentions in zip(iter_messages(), mentions_by_message, strict=True)
            for mention in message_mentions
        ),
        _MENTION_COLUMNS,
    )
    labels = mentions.pop("label")
    for label in ("Item", "Entity", "Concept"):
        tables.set_edges("Message", "MENTIONS", label, mentions[labels == label])


def _locate_items(message: Message, linker: MentionLinker) -> list[Mention] | None:
    """Return the mentions of the items that the file lists for `message`, or None if the linker must detect them."""
    if message.spans is None and message.items is not None:
        return [linker.locate_item(message.text, item) for item in dict.fromkeys(message.items)]
    return message.spans
