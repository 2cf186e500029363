"""A cache of JSON values that several processes can share."""

import json

from filelock import FileLock

from graphstore.filesystem.atomic import write_atomically


def lock_path(path):
    """Return an inter-process lock for `path`, and create its parent directory."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return FileLock(path.with_name(f".{path.name}.lock"))


def write_json(path, value, indent=None):
    """Write `value` to `path` atomically."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(json.dumps(value, indent=indent) + "\n", encoding="utf-8")


def call_with_cache(path, function, *arguments):
    """Return the JSON value in `path`. If the file is missing, first write `function(*arguments)` to it."""
    with lock_path(path):
        if not path.exists():
            write_json(path, function(*arguments))
    return json.loads(path.read_bytes())
