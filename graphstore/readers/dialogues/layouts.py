"""Find the messages in a dialogue record, according to the layouts in `layouts.toml`."""

import tomllib
from collections.abc import Iterable
from importlib.resources import files
from typing import Any, NamedTuple

from graphstore.readers.rows.nested import Record

KeyPath = tuple[str, ...]

_RULES = tomllib.loads((files("graphstore.readers.dialogues") / "layouts.toml").read_text(encoding="utf-8"))
EVENT_KEYS = frozenset(_RULES["messages"]["event_keys"])


class Layout(NamedTuple):
    """The key paths of one layout, as described in `layouts.toml`."""

    messages: list[KeyPath]
    role: list[KeyPath]
    text: list[KeyPath]
    content: list[KeyPath]
    reply: list[KeyPath]
    tree: dict[str, str]


LAYOUTS = [
    Layout._make(
        [
            *([tuple(path.split(".")) for path in rules.get(name, ())] for name in Layout._fields[:-1]),
            rules.get("tree", {}),
        ]
    )
    for rules in _RULES["layouts"].values()
]
_MESSAGE_KEYS = {
    *EVENT_KEYS,
    *_RULES["messages"]["other_keys"],
    *(path[0] for layout in LAYOUTS for path in (*layout.role, *layout.text, *layout.content)),
}


class MessageList(NamedTuple):
    """The messages of one record, with their layout."""

    layout: Layout
    messages: list[Any]


def get_value(value: Any, path: KeyPath) -> Any:
    """Return the value at `path` in nested objects and lists, or None if there is none."""
    for key in path:
        if isinstance(value, dict):
            value = value.get(key)
        elif isinstance(value, list) and key.isdigit() and int(key) < len(value):
            value = value[int(key)]
        else:
            return None
    return value


def get_first_value(record: Any, paths: Iterable[KeyPath]) -> Any:
    """Return the first non-null value at one of `paths`, or None."""
    for path in paths:
        if (value := get_value(record, path)) is not None:
            return value
    return None


def find_messages(record: Record) -> MessageList | None:
    """Return the messages of `record` in the first layout that finds a message with a role and a text or content."""
    for layout in LAYOUTS:
        for path in layout.messages:
            messages = get_value(record, path)
            if layout.tree and isinstance(messages, dict):
                messages = _list_current_branch(messages, record.get(layout.tree["leaf"]), layout.tree)
            if isinstance(messages, list) and any(_is_message(message, layout) for message in messages):
                return MessageList(layout, messages + _list_replies(record, layout))
    return None


def is_plain_message(record: Record) -> bool:
    """Return whether `record` is a message, and has no unknown key that could identify its dialogue."""
    return record.keys() <= _MESSAGE_KEYS and any(get_first_value(record, layout.role) for layout in LAYOUTS)


def _list_replies(record: Record, layout: Layout) -> list[Any]:
    if (reply := get_first_value(record, layout.reply)) is None:
        return []
    if isinstance(reply, str):
        return [{layout.role[0][0]: "assistant", layout.content[0][0]: reply}]
    return [message for message in (reply if isinstance(reply, list) else [reply]) if _is_message(message, layout)]


def _is_message(message: Any, layout: Layout) -> bool:
    has_role = isinstance(get_first_value(message, layout.role), str)
    return has_role and get_first_value(message, layout.text + layout.content) is not None


def _list_current_branch(nodes: dict[str, Any], leaf_id: Any, tree_keys: dict[str, str]) -> list[Any]:
    """Return the messages from the root to `leaf_id`, by default the last node. Other branches were regenerated."""
    unvisited_nodes, messages = dict(nodes), []
    node_id = leaf_id or next(reversed(nodes), None)
    while isinstance(node := unvisited_nodes.pop(str(node_id), None), dict):
        messages.append(node.get(tree_keys["message"]))
        node_id = node.get(tree_keys["parent"])
    return [message for message in reversed(messages) if message]
