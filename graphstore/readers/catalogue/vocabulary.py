"""Load vocabulary.toml, and classify statuses and file names with it."""

import re
import tomllib
import unicodedata
from collections.abc import Iterable
from enum import IntEnum
from importlib.resources import files
from itertools import pairwise
from typing import Any

VOCABULARY: dict[str, Any] = tomllib.loads(files().joinpath("vocabulary.toml").read_text("utf-8"))


class Kind(IntEnum):
    """What a row of interactions records. If its columns disagree, the highest value wins."""

    UNKNOWN = 0
    PURCHASE = 1
    VIEW = 2  # positive, but a return cannot be netted against it
    LIKE = 3
    NEUTRAL = 4  # withdraws an earlier like or dislike
    DISLIKE = 5
    RETURN = 6
    SKIP = 7
    CANCEL = 8


def normalize_word(text: str) -> str:
    """Normalize `text`, so that `On hold`, `on_hold` and WooCommerce's `wc-on-hold` are equal."""
    return re.sub(r"^wc-|[\s_.,:/()'\"-]", "", unicodedata.normalize("NFKC", text).lower())


def get_words(name: str) -> set[str]:
    """Return the normalized words of the list `name`."""
    return set(map(normalize_word, VOCABULARY[name]))


def get_status_kinds(statuses: Iterable[str] = ()) -> dict[str, Kind]:
    """Return the kind of each known normalized status, including those of the dialects that `statuses` identify."""
    kinds = {word: kind for kind, words in VOCABULARY["statuses"].items() for word in words}
    present_words = set(statuses)
    for dialect in VOCABULARY["dialects"]:
        if not present_words.isdisjoint(map(normalize_word, dialect["markers"])):
            kinds |= dialect["statuses"]
    return {normalize_word(word): Kind[kind.upper()] for word, kind in kinds.items()}


def match_status_pattern(status: str, context: str) -> Kind | None:
    """Return the kind of the first pattern in `status_patterns.<context>` that `status` contains."""
    text = " ".join(re.findall(r"[^\W_]+", status.lower()))
    patterns = VOCABULARY["status_patterns"].get(context, ())
    return next((Kind[kind.upper()] for kind, pattern in patterns if re.search(rf"\b(?:{pattern})\b", text)), None)


def split_file_name(name: str) -> set[str]:
    """Return the lower-case words of `name`, alone and in pairs: `credit` and `creditnotes` for `CreditNotes-1.csv`."""
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]
    return {*words, *map("".join, pairwise(words))}


def has_file_name_word(name: str, list_name: str) -> bool:
    """Return whether the file name `name` contains a word of the list `file_name_words.<list_name>`."""
    return not split_file_name(name).isdisjoint(VOCABULARY["file_name_words"][list_name])


def infer_file_kind(name: str) -> Kind:
    """Return the kind of rows that the file name `name` announces."""
    words = split_file_name(name)
    kinds = [Kind[kind.upper()] for kind, names in VOCABULARY["file_names"].items() if not words.isdisjoint(names)]
    choose_kind = min if has_file_name_word(name, "connectors") else max
    return choose_kind(kinds, default=Kind.UNKNOWN)
