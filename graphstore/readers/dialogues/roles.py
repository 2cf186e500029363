"""Map the speaker label of a message to a role."""

import re
import tomllib
from functools import lru_cache
from importlib.resources import files

from graphstore.manifest.source import Source
from graphstore.readers.rows.columns import normalize_column_name

_LABELS_BY_ROLE = tomllib.loads((files("graphstore.readers.dialogues") / "roles.toml").read_text(encoding="utf-8"))
_ROLE_BY_LABEL: dict[str, str] = {label: role for role, labels in _LABELS_BY_ROLE.items() for label in labels}
_LABEL_SUFFIX_PATTERN = re.compile(r"\s*[\d(:#].*")  # as in `Visitor 17`, `Agent (Maria)` and `gpt-4o`


class RoleResolver:
    """The speaker roles of one source. `resolve_role` is the cached lookup."""

    def __init__(self, source: Source) -> None:
        self._configured_roles = {normalize_column_name(label): role for label, role in source.speakers.items()}
        self.resolve_role = lru_cache(None)(self._look_up_role)

    def _look_up_role(self, label: str) -> str | None:
        """Return "user", "assistant" or "skip", or None for an unknown `label`."""
        normalized_label = normalize_column_name(label)
        return (
            self._configured_roles.get(normalized_label)
            or _ROLE_BY_LABEL.get(_LABEL_SUFFIX_PATTERN.sub("", normalized_label))
            or self._configured_roles.get("*")
        )
