"""Decide which of the files that no source reads would change the model, so that `init` has to stop for them."""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

from graphstore.discovery.file_types import DetectedSource, InspectedFile, is_data_row
from graphstore.discovery.id_columns import has_known_ids, read_ids, sample_columns
from graphstore.discovery.name_hints import get_base_name, has_foreign_extension, infer_role_from_name
from graphstore.readers.rows.columns import infer_columns
from graphstore.readers.rows.formats import WORKBOOK_EXTENSIONS

_REQUIRED_COLUMNS_BY_ROLE = {
    "items": ("item_id", "title"),
    "interactions": ("user_id", "item_id"),
    "reviews": ("item_id", "text"),
    "dialogues": ("dialogue_id", "role", "text"),
    "knowledge": ("head", "relation", "tail"),
}


class UnusedFileClassifier:
    """Infers the role that an unused file was meant to have, from its name and the ids in the selected sources."""

    def __init__(self, sources_by_role: Mapping[str, Sequence[DetectedSource]]) -> None:
        self._item_sources, self._interaction_sources = sources_by_role["items"], sources_by_role["interactions"]
        self._has_catalogue = any(source.role == "items" for source in self._item_sources)
        self._lacks_titles = not any("title" in source.columns for source in self._item_sources)
        self._base_names = {get_base_name(source.path) for sources in sources_by_role.values() for source in sources}

    def infer_intended_role(self, file: InspectedFile) -> str | None:
        """Return the role of the data in `file`, or None if the dataset is complete without it."""
        is_foreign = has_foreign_extension(file.path) and not file.header
        is_understood = any("item_id" in source.columns for source in file.sources)
        if file.is_recognized or is_understood or (is_foreign and get_base_name(file.path) in self._base_names):
            return None
        is_data_file = is_foreign or file.header or file.has_invalid_content
        if is_data_file and not file.sources and (role := infer_role_from_name(file.path)):
            return role
        if file.path.suffix.lower().lstrip(".") in WORKBOOK_EXTENSIONS and self._lacks_titles:
            return "items"
        columns = sample_columns(file.source, file.header)
        if self._has_interactions(file, columns):
            return "interactions"
        return "items" if not self._has_catalogue and self._lists_items(file, columns) else None

    @cached_property
    def _item_ids(self) -> set[str]:
        return read_ids(self._item_sources, "item_id", "sku")

    @cached_property
    def _user_ids(self) -> set[str]:
        return read_ids(self._interaction_sources, "user_id")

    def _has_interactions(self, file: InspectedFile, columns: list[list[str]]) -> bool:
        """Return whether one of `columns` has item ids, and another has user ids or order ids."""
        inferred_columns = {} if is_data_row(file.header) else infer_columns(file.header)
        names = [name.strip() for name in file.header]

        def find_indices(id_columns: Sequence[str], get_known_ids: Callable[[], set[str]]) -> set[int]:
            if indices := {names.index(inferred_columns[name]) for name in id_columns if name in inferred_columns}:
                return indices
            # Small numbers occur in any table, as quantities for example, so in a partly known one they prove nothing.
            return {
                index
                for index, values in enumerate(columns)
                if (not all(map(str.isdecimal, values)) or (not inferred_columns and len(set(values)) < len(values)))
                and has_known_ids(values, get_known_ids())
            }

        if not (columns and (item_indices := find_indices(["item_id"], lambda: self._item_ids))):
            return False
        user_indices = find_indices(["user_id", "order_id"], lambda: self._user_ids)
        return bool(user_indices) and len(item_indices | user_indices) > 1

    def _lists_items(self, file: InspectedFile, columns: list[list[str]]) -> bool:
        """Return whether one of `columns` has distinct item ids, and another has text that may be the titles."""
        if len(columns) < 2 or not infer_columns(file.header).keys().isdisjoint({"user_id", "order_id"}):
            return False
        distinct_columns = [values for values in columns if values and len(set(values)) >= 0.9 * len(values)]
        has_text = any(all(any(map(str.isalpha, value)) for value in values) for values in distinct_columns)
        return (
            has_text
            and len(distinct_columns) > 1
            and any(
                has_known_ids(values, self._item_ids) or has_known_ids(self._item_ids, set(values))
                for values in distinct_columns
            )
        )


def suggest_entry(file: InspectedFile, relative_path: str, role: str) -> str:
    """Return a sentence with the manifest entry that would read the table `file` as a source of `role`."""
    required_columns, path = _REQUIRED_COLUMNS_BY_ROLE[role], json.dumps(relative_path, ensure_ascii=False)
    if is_data_row(file.header):
        alternative = ' (or format = "adjacency", if a line lists a user\'s items)' if role == "interactions" else ""
        return (
            f"Name its {len(file.header)} columns in file order, including {', '.join(required_columns)}: "
            f'{role} = {{ path = {path}, header = ["...", "..."] }}{alternative}'
        )
    inferred_columns = infer_columns(file.header)
    mapping = ", ".join(
        f"{column} = {json.dumps(inferred_columns.get(column, '...'), ensure_ascii=False)}"
        for column in required_columns
    )
    return f"Map its columns, or set `header` if it has none: {role} = {{ path = {path}, columns = {{ {mapping} }} }}"
