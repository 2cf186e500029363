"""Recognize the names of the training, validation and test splits in labels and file paths."""

import os
import re
import tomllib
from collections.abc import Collection, Iterator
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from graphstore.errors import InputError
from graphstore.snapshot.types import SPLITS

_RULES = tomllib.loads((files("graphstore.readers") / "split_names.toml").read_text(encoding="utf-8"))
SPLIT_BY_ALIAS: dict[str, str] = {alias: split for split, aliases in _RULES["aliases"].items() for alias in aliases}
_NEUTRAL_WORDS, _EVALUATION_WORDS, _UNION_WORDS = (
    frozenset(_RULES["file_words"][name]) for name in ("neutral", "evaluation", "union")
)
_WORD_PATTERN = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+")  # also splits `chatsTest` and `test2`
_COMPOUND_PATTERN = re.compile(f"({'|'.join(SPLIT_BY_ALIAS)})({'|'.join(_NEUTRAL_WORDS)})")  # as in `testset`
_EXTENSION_PATTERN = re.compile(r"\.(\w+)(?:\.(?:gz|bz2|bzip2|xz|zip))?$", re.IGNORECASE)


class _SplitMatch(NamedTuple):
    """An alias of a split in the name of a file or directory."""

    split: str
    other_words: tuple[str, ...]  # of the name, except neutral ones
    is_last_word: bool  # otherwise it may be an adjective, as in `training_shoes`
    alias: str


def find_named_splits(paths: Collection[Path]) -> dict[Path, str | None]:
    """Return the split that each of `paths` is named after, if any. A file's name outranks its directories."""
    root = os.path.commonpath([path.parent for path in paths]) if paths else ""
    words_by_path = {path: list(map(_split_words, _iter_names(path.relative_to(root)))) for path in paths}
    matches_by_path = {path: list(filter(None, map(_match_split, names))) for path, names in words_by_path.items()}
    all_matches = [match for matches in matches_by_path.values() for match in matches]
    unnamed_words = {_drop_neutral_words(words_by_path[path][0]) for path in paths if not matches_by_path[path]}

    def is_confirmed(match: _SplitMatch) -> bool:
        """Return whether `match` ends its name, or another file's name supports reading it as a split."""
        return (
            match.is_last_word
            or match.other_words in unnamed_words
            or any(
                other.is_last_word
                or other.other_words == match.other_words
                or (match.alias in SPLITS and other.alias in SPLITS)
                for other in all_matches
                if other.split != match.split
            )
        )

    confirmed_matches = {path: next(filter(is_confirmed, matches), None) for path, matches in matches_by_path.items()}
    other_splits = {
        match.split for match in confirmed_matches.values() if match and match.alias not in _EVALUATION_WORDS
    }
    validation_words = _EVALUATION_WORDS if other_splits - {"train"} == {"test"} else frozenset()
    return {
        path: match and ("valid" if match.alias in validation_words else match.split)
        for path, match in confirmed_matches.items()
    }


def infer_file_splits(paths: Collection[Path]) -> dict[Path, str | None]:
    """Return the split of each of `paths`, ordered by split. All are None unless the names divide the files.

    Beside a validation or test file, a file without a split's name is for training.
    """
    named_splits = find_named_splits(paths)
    for path in paths if {"train", "test"} <= {*named_splits.values()} else ():
        if not named_splits[path] and _UNION_WORDS.intersection(_split_words(_get_stem(path))):
            raise InputError(
                f"{path}: may repeat the test data of the files beside it. Move it out of the directory, or list it "
                "in the manifest with its `split`."
            )
    splits = {path: split or "train" for path, split in named_splits.items()}
    is_divided = len(set(splits.values())) > 1
    ordered_paths = sorted(paths, key=lambda path: (SPLITS.index(splits[path]), not named_splits[path]))
    return {path: splits[path] if is_divided else None for path in ordered_paths}


def _iter_names(relative_path: Path) -> Iterator[str]:
    """Yield the file's name without its extensions, then the names of its directories from the innermost."""
    yield _get_stem(relative_path)
    yield from reversed(relative_path.parent.parts)


def _get_stem(path: Path) -> str:
    """Return the file name without its extensions. One that names a split, as in `u1.base`, becomes that name."""
    return _EXTENSION_PATTERN.sub(lambda match: "." + _RULES["extensions"].get(match[1].lower(), ""), path.name)


def _split_words(name: str) -> list[str]:
    words = (word.lower() for word in _WORD_PATTERN.findall(name))
    return [compound[1] if (compound := _COMPOUND_PATTERN.fullmatch(word)) else word for word in words]


def _drop_neutral_words(words: list[str]) -> tuple[str, ...]:
    return tuple(word for word in words if word not in _NEUTRAL_WORDS)


def _match_split(all_words: list[str]) -> _SplitMatch | None:
    """Return the last alias in `all_words`, if any. `train_val` is training data."""
    words = _drop_neutral_words(all_words)
    if not (indices := [index for index, word in enumerate(words) if word in SPLIT_BY_ALIAS]):
        return None
    splits, index = [SPLIT_BY_ALIAS[words[index]] for index in indices], indices[-1]
    split = "train" if splits[-2:] == ["train", "valid"] else splits[-1]
    return _SplitMatch(split, words[:index] + words[index + 1 :], index == len(words) - 1, words[index])
