"""The cache directory, cache keys and cached file hashes."""

import hashlib
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from graphstore.errors import InputError
from graphstore.filesystem.hashing import hash_text

DEFAULT_WORKSPACE_NAME = ".tailgraph"
MIN_CACHED_HASH_BYTES = 2**24  # a smaller file is hashed in milliseconds
TIMESTAMP_RESOLUTION_SECONDS = 2.0  # two writes this far apart give a file different timestamps on any file system

_workspace_home = ContextVar[Path | None]("workspace_home", default=None)


@contextmanager
def use_workspace_cache(home: Path) -> Iterator[None]:
    """Make `get_cache_directory` return the cache of the workspace at the absolute path `home` until the block ends."""
    token = _workspace_home.set(home)
    try:
        yield
    finally:
        _workspace_home.reset(token)


def get_cache_directory() -> Path:
    """Return the cache of the workspace that `use_workspace_cache`, or else TAILGRAPH_HOME, selects.

    Without TAILGRAPH_HOME, default workspaces share the user's cache directory. They are recognized by name, so that a
    scheduled flow, which gets an absolute path, uses the same cache as a command in the workspace's parent directory.
    """
    home = _workspace_home.get()
    if configured_home := os.environ.get("TAILGRAPH_HOME"):
        return (home or Path(configured_home).expanduser().resolve()) / "cache"
    if home and home.name != DEFAULT_WORKSPACE_NAME:
        return home / "cache"
    user_cache_directory = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(os.path.expanduser(user_cache_directory), "tailgraph")  # noqa: PTH111 (a user may have no home)


def compute_cache_key(*parts: object) -> str:
    """Return a hash of the `repr` of `parts` that is usable as a file name."""
    return hash_text(repr(parts), 32)


def hash_file(path: Path) -> str:
    """Return the SHA-256 of a file. A large file's hash is cached until its inode, size or timestamps change."""
    try:
        stat = path.stat()
        # Unlike mtime, ctime cannot be reset by `touch` or `cp -p`.
        stat_key = compute_cache_key(stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
        is_cacheable = (
            stat.st_size >= MIN_CACHED_HASH_BYTES and time.time() - stat.st_ctime > TIMESTAMP_RESOLUTION_SECONDS
        )
        entry_path = get_cache_directory() / "hashes" / compute_cache_key(str(path.resolve()))
        with suppress(OSError):
            cached_stat_key, _, cached_digest = entry_path.read_text(encoding="utf-8").partition(" ")
            if cached_stat_key == stat_key and len(cached_digest) == 64:
                return cached_digest
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    if is_cacheable:
        with suppress(OSError):  # a missing entry only means that the file is hashed again
            entry_path.parent.mkdir(parents=True, exist_ok=True)
            entry_path.write_text(f"{stat_key} {digest}", encoding="utf-8")
    return digest
