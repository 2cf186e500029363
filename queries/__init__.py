"""The project's Cypher queries, one per file, and their loader."""

import re
from importlib.resources import files


def load_query(name: str, /, **slots: str) -> str:
    """Return the text of `name`.cypher with each `{{slot}}` replaced by its entry in `slots`.

    Slots are not escaped, so build them only from the schema's labels and property names. Pass data as parameters.
    """
    template = (files(__name__) / f"{name}.cypher").read_text(encoding="utf-8")
    return re.sub(r"\{\{(\w+)\}\}", lambda match: slots[match[1]], template)


def list_query_names(directory: str) -> list[str]:
    """Return the sorted names of the queries in `directory`, without their extension."""
    return sorted(file.name.removesuffix(".cypher") for file in (files(__name__) / directory).iterdir())
