"""Load the word lists in `languages/`, which has one TOML file for each language."""

import tomllib
from functools import cache
from importlib.resources import files


@cache
def load_word_lists(language: str) -> dict[str, list[str]]:
    """Load the word lists of `language`, an ISO 639-1 code, by list name."""
    resource = files("graphstore.text") / "languages" / f"{language}.toml"
    return {name: words.split() for name, words in tomllib.loads(resource.read_text(encoding="utf-8")).items()}
