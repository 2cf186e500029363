"""Find an encoder's files in the hub cache or in a directory. Only `fetch_encoder` uses the network.

A reference is `NAME`, `NAME@REVISION` or a directory. A pinned reference identifies the files' content: it is
`NAME@COMMIT`, or an absolute directory followed by `@DIGEST`.
"""

import logging
import os
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from importlib.resources import files
from pathlib import Path

from graphstore.errors import InputError
from graphstore.filesystem.cache import compute_cache_key, hash_file
from graphstore.filesystem.settings import read_toml

log = logging.getLogger(__name__)

AUTO = "auto"
_DEFAULTS_PATH = Path(str(files("models.text") / "encoders.toml"))
_DEFAULT_OWNER = "sentence-transformers"
_FILE_PATTERNS = ["*.safetensors", "*.json", "*.txt", "*.model"]  # neither code nor pickled weights
_IGNORED_PATTERNS = [".*", "onnx/*", "openvino/*", "checkpoint-*"]
_MAX_TIMEOUT_SECONDS = (2**31 - 1) // 1000  # `epoll_wait` takes milliseconds as a C int


class MissingEncoderError(InputError):
    """An encoder of the hub has not been downloaded."""


@dataclass(frozen=True)
class EncoderFiles:
    """The directory that holds an encoder, and its pinned reference."""

    reference: str
    directory: Path


def get_default_reference(language: str) -> str:
    """Return the pinned reference that `auto` selects for the language code `language`."""
    reference_by_language = read_toml(_DEFAULTS_PATH)
    return str(reference_by_language.get(language, reference_by_language["other"]))


def list_encoder_files(directory: Path) -> list[str]:
    """Return the sorted relative paths of the weights, configuration and tokenizer files in `directory`."""
    names = (path.relative_to(directory).as_posix() for path in directory.rglob("*") if path.is_file())
    return sorted(
        name
        for name in names
        if any(fnmatchcase(name, pattern) for pattern in _FILE_PATTERNS)
        and not any(fnmatchcase(name, pattern) for pattern in _IGNORED_PATTERNS)
    )


def find_encoder(reference: str) -> EncoderFiles:
    """Return the local files of `reference`. Raise `InputError` if they are missing, or differ from a pinned digest."""
    path, digest = _parse_directory_reference(reference)
    if path is None:
        return _find_hub_encoder(reference)
    if not os.path.isdir(path):  # noqa: PTH112 (`Path.is_dir` can raise PermissionError)
        raise InputError(f"text_encoder: {path} is not a directory.")
    _check_weights(path, path)
    actual_digest = compute_cache_key([(name, hash_file(path / name)) for name in list_encoder_files(path)])
    if digest and digest != actual_digest:
        raise InputError(f"The text encoder in {path} has changed since the run was trained. Train a new run.")
    return EncoderFiles(f"{path}@{actual_digest}", path)


def fetch_encoder(reference: str) -> EncoderFiles:
    """Return the local files of `reference`, after downloading them to the hub cache if they are missing."""
    with suppress(MissingEncoderError):
        return find_encoder(reference)
    name, revision = _parse_hub_reference(reference)
    log.info("Downloading the text encoder %s", name)
    logging.getLogger("huggingface_hub").propagate = False  # it has its own handler, so each retry would print twice
    try:
        directory = _get_hub_snapshot(name, revision, local_files_only=False)
    except Exception as error:  # the hub's client also raises the exceptions of its HTTP library
        cause = " ".join(str(error.__cause__ or error).split()).rstrip(".")
        raise InputError(f"The text encoder {name} cannot be downloaded: {cause}.") from None
    _check_weights(directory, name)
    return EncoderFiles(f"{name}@{directory.name}", directory)


def can_resolve_to(reference: str, pinned_reference: str) -> bool:
    """Return whether `reference`, as a user writes it, can have resolved to `pinned_reference`."""
    if reference in (AUTO, "", pinned_reference):
        return reference in (AUTO, pinned_reference)
    name, _, revision = pinned_reference.rpartition("@")
    if path := _parse_directory_reference(reference)[0]:
        return name == str(path)
    return _parse_hub_reference(reference) in ((name, revision), (name, None))


def _parse_directory_reference(reference: str) -> tuple[Path | None, str]:
    """Return the absolute directory and the digest, which may be empty. The directory is None for a hub name."""
    path, digest = os.path.expanduser(reference), ""  # noqa: PTH111 (`Path.expanduser` can raise RuntimeError)
    if not os.path.lexists(path):
        if not (path.startswith((".", "~")) or Path(path).is_absolute()):
            return None, ""
        if "@" in Path(path).name:
            path, _, digest = path.rpartition("@")
    return Path(path).resolve(), digest


def _parse_hub_reference(reference: str) -> tuple[str, str | None]:
    """Return the repository name and the revision. That of a default encoder defaults to its pinned one."""
    name, _, revision = reference.partition("@")
    name = name if "/" in name else f"{_DEFAULT_OWNER}/{name}"
    pinned_revisions = dict(default.split("@") for default in read_toml(_DEFAULTS_PATH).values())
    return name, revision or pinned_revisions.get(name)


def _find_hub_encoder(reference: str) -> EncoderFiles:
    name, revision = _parse_hub_reference(reference)
    try:
        directory = _get_hub_snapshot(name, revision, local_files_only=True)
        _check_weights(directory, name)
    except (OSError, InputError):
        argument = name if _parse_hub_reference(name) == (name, revision) else reference
        raise MissingEncoderError(
            f"The text encoder {name} is missing. Download it with `tailgraph fetch-encoder {argument}`."
        ) from None
    except ValueError:
        raise InputError(f"text_encoder: '{reference}' is neither a directory nor a valid hub name.") from None
    return EncoderFiles(f"{name}@{directory.name}", directory)


def disable_hub_telemetry() -> None:
    """Opt out of the hub client's telemetry. The client reads the variable when it is first imported."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"


def _get_hub_snapshot(name: str, revision: str | None, *, local_files_only: bool) -> Path:
    """Return the directory of the repository in the hub cache. Its name is the commit."""
    disable_hub_telemetry()
    from huggingface_hub import constants, snapshot_download

    # A larger timeout raises OverflowError in each request that opens a connection. No argument overrides these two.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _MAX_TIMEOUT_SECONDS)
    constants.HF_HUB_DOWNLOAD_TIMEOUT = min(constants.HF_HUB_DOWNLOAD_TIMEOUT, _MAX_TIMEOUT_SECONDS)
    directory = snapshot_download(
        name,
        revision=revision,
        allow_patterns=_FILE_PATTERNS,
        ignore_patterns=_IGNORED_PATTERNS,
        local_files_only=local_files_only,
    )
    return Path(directory)


def _check_weights(directory: Path, subject: str | Path) -> None:
    if not any(directory.glob("*.safetensors")) and not any(directory.glob("0_*/*.safetensors")):
        raise InputError(
            f"text_encoder: {subject} has no .safetensors file. Name a model that sentence-transformers has saved."
        )
