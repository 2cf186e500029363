"""Extract the text of a chat message whose content is a list of typed parts, as in the APIs of language models."""

import tomllib
from importlib.resources import files
from typing import Any

_RULES = tomllib.loads((files("graphstore.readers.rows") / "content_parts.toml").read_text(encoding="utf-8"))


def has_content_parts(elements: list[Any]) -> bool:
    """Return whether `elements` are the parts of a message rather than a list of values, such as categories."""
    types = (_get_part_type(element) for element in elements if isinstance(element, dict))
    return any(part_type in _RULES["text_types"] or part_type in _RULES["other_types"] for part_type in types)


def extract_text(content: Any) -> str:
    """Return the text parts of `content`, one per line. Images, audio, tool calls and null give no text."""
    if isinstance(content, list):
        return "\n".join(filter(None, map(extract_text, content)))
    if not isinstance(content, dict):
        return "" if content is None else str(content)
    if _get_part_type(content) not in (None, *_RULES["text_types"]):
        return ""
    return extract_text(_get_first_value(content, _RULES["text_keys"]))


def _get_part_type(part: dict[str, Any]) -> Any:
    return _get_first_value(part, _RULES["type_keys"])


def _get_first_value(part: dict[str, Any], keys: list[str]) -> Any:
    return next((part[key] for key in keys if part.get(key) is not None), None)
