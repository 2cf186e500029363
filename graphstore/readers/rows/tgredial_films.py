"""Load TG-ReDial's pickle files without executing code from them, and read the films that they mention as a table."""

import pickle
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NoReturn

from graphstore.errors import InputError
from graphstore.filesystem.compression import open_bytes
from graphstore.manifest.source import Source
from graphstore.readers.diagnostics import SourceLocation
from graphstore.readers.rows.nested import Record, build_nested_table
from graphstore.readers.rows.table_candidate import TableCandidate


class _RestrictedUnpickler(pickle.Unpickler):
    """An unpickler of built-in containers, strings and numbers. Executing code would require `find_class`."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"it references the global {module}.{name}")


def load_pickled_dialogues(path: Path) -> list[tuple[SourceLocation, Any]]:
    """Return the elements of a pickled list with their locations. Reject a pickle that references any global."""
    with open_bytes(path) as file:
        try:
            records = list(_RestrictedUnpickler(file).load())
        except (pickle.UnpicklingError, ValueError, TypeError, AttributeError, IndexError) as error:
            raise InputError(f"{path}: not a pickled list of built-in containers: {error}.") from None
    return [(SourceLocation(path, number, "dialogue"), record) for number, record in enumerate(records, 1)]


def find_tgredial_tables(source: Source) -> list[TableCandidate]:
    """Return a table with the `item_id` and the first `title` of each film, as TG-ReDial has no catalogue file."""
    films: dict[str, tuple[SourceLocation, Record]] = {}
    for location, dialogue in load_pickled_dialogues(source.path):
        match dialogue:
            case {"mentionMovies": dict(mentions)}:
                for mention in mentions.values():
                    match mention:  # the dialogue reader reports all other shapes
                        case [str() | int() as item_id, str(title)]:
                            films.setdefault(str(item_id), (location, {"item_id": item_id, "title": title}))
    if not films:
        raise InputError(f"{source.path}: no dialogue has a film in `mentionMovies`.")

    def read_records() -> Iterator[tuple[SourceLocation, Record]]:
        return iter(films.values())

    return [build_nested_table(read_records, islice(read_records(), 1))]
