"""Storage for a study's snapshots, runs and trial results: a directory shared by all workers, or an fsspec URL."""

import json
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from fsspec import url_to_fs
from fsspec.implementations.local import LocalFileSystem

from graphstore.errors import InputError
from graphstore.filesystem.atomic import write_atomically
from models.metadata.results import write_text_atomically

# For each kind of directory, the file that is uploaded last. A directory is complete once it contains this file.
_COMPLETION_FILE_NAMES = {"snapshots": "snapshot.json", "studies/runs": "run.json"}


class StudyStorage:
    """A file system with a workspace's layout. In its methods, `kind` is "snapshots" or "studies/runs"."""

    def __init__(self, url: str) -> None:
        # Checked first, so that no error message or flow parameter can repeat the credentials.
        if "://" in url and ("@" in url or "?" in url):
            raise InputError("--storage must not contain credentials. Set the environment variables that fsspec reads.")
        try:
            self._filesystem, self._root = url_to_fs(url)
        except (ImportError, ValueError, OSError) as error:
            raise InputError(f"--storage {url}: {error}") from None
        self._is_local = isinstance(self._filesystem, LocalFileSystem)
        self.url = self._root if self._is_local else url

    def has_directory(self, kind: str, name: str) -> bool:
        """Return whether the directory `kind/name` has been uploaded completely."""
        self._filesystem.invalidate_cache()
        return bool(self._filesystem.exists(f"{self._root}/{kind}/{name}/{_COMPLETION_FILE_NAMES[kind]}"))

    def upload_directory(self, kind: str, name: str, directory: Path) -> None:
        """Copy the top-level files of `directory` to `kind/name`, unless that is already complete."""
        if not self.has_directory(kind, name):
            paths = filter(Path.is_file, directory.iterdir())
            for path in sorted(paths, key=lambda path: path.name == _COMPLETION_FILE_NAMES[kind]):
                self._upload_file(path, f"{kind}/{name}/{path.name}")

    @contextmanager
    def open_directory(self, kind: str, name: str) -> Iterator[Path]:
        """Yield the local path of the directory `kind/name`. From remote storage, that is a temporary copy."""
        if not self.has_directory(kind, name):
            raise InputError(
                f"{kind}/{name} was not found in {self.url} from this host. "
                "Pass a --storage that every worker can reach."
            )
        if self._is_local:
            yield Path(self._root, kind, name)
            return
        with TemporaryDirectory(prefix="tailgraph-") as scratch_directory:
            self._filesystem.get(f"{self._root}/{kind}/{name}", scratch_directory, recursive=True)
            yield Path(scratch_directory, name)

    def read_result(self, key: str) -> dict[str, Any] | None:
        """Return the result stored under `key`, or None if there is none."""
        self._filesystem.invalidate_cache()
        path = f"{self._root}/studies/trials/{key}.json"
        return dict(json.loads(self._filesystem.cat_file(path))) if self._filesystem.exists(path) else None

    def write_result(self, key: str, result: dict[str, Any]) -> None:
        """Store `result` as JSON under `key`."""
        with TemporaryDirectory(prefix="tailgraph-") as scratch_directory:
            write_text_atomically(path := Path(scratch_directory, "result"), json.dumps(result))
            self._upload_file(path, f"studies/trials/{key}.json")

    def _upload_file(self, source_path: Path, relative_path: str) -> None:
        """Upload under a temporary name and then rename, because a worker can be killed at any time."""
        directory, _, file_name = f"{self._root}/{relative_path}".rpartition("/")
        try:
            self._filesystem.makedirs(directory, exist_ok=True)
            if self._is_local:
                with write_atomically(Path(directory, file_name)) as temporary_path:
                    self._filesystem.put_file(str(source_path), str(temporary_path))
            else:
                temporary_url = f"{directory}/.{file_name}.{secrets.token_hex(4)}"
                self._filesystem.put_file(str(source_path), temporary_url)
                self._filesystem.mv(temporary_url, f"{directory}/{file_name}")
        except (OSError, NotImplementedError) as error:
            raise InputError(f"Cannot write to {self.url}: {error}. Pass another --storage.") from None
