"""Download one file over HTTP, with conditional requests, resumption and validation."""

import logging
import time
import zipfile
from contextlib import suppress
from email.utils import parsedate_to_datetime
from pathlib import Path

import requests

from graphstore.errors import InputError
from graphstore.filesystem.cache import TIMESTAMP_RESOLUTION_SECONDS, hash_file
from graphstore.filesystem.compression import open_bytes
from graphstore.manifest.source import Source
from graphstore.remote.errors import FetchError, TransientError
from graphstore.remote.http_client import call_with_retries, reject_html_response, send_request

log = logging.getLogger(__name__)

_CHUNK_BYTES = 2**16
_PROGRESS_INTERVAL_SECONDS = 5


def download_file(source: Source, target_path: Path, cached_version: str, has_cached_copy: bool) -> str:
    """Download `source` to `target_path`, unless the server's version is still `cached_version`.

    Return the server's version: an ETag, a Last-Modified date, or "" if it sends no usable one.
    """
    download = _ResumableDownload(source, target_path, cached_version)
    return call_with_retries(source, download.run_attempt, has_cached_copy, download.get_resume_offset)


def _get_version(response: requests.Response) -> str:
    """Return the ETag, or else a Last-Modified date that is old enough to differ after any further change."""
    if etag := response.headers.get("ETag"):
        return etag
    with suppress(KeyError, ValueError, TypeError):
        now, modified = (parsedate_to_datetime(response.headers[name]) for name in ("Date", "Last-Modified"))
        if (now - modified).total_seconds() >= TIMESTAMP_RESOLUTION_SECONDS:
            return response.headers["Last-Modified"]
    return ""


class _ResumableDownload:
    """The state that the attempts of one download share."""

    def __init__(self, source: Source, target_path: Path, cached_version: str) -> None:
        self._source, self._target_path, self._cached_version = source, target_path, cached_version
        self._partial_version = ""  # of the partial file at `target_path`; "" if there is nothing to resume

    def get_resume_offset(self) -> int:
        """Return the count of downloaded bytes that the next attempt can reuse."""
        return self._target_path.stat().st_size if self._partial_version else 0

    def run_attempt(self) -> str:
        """Send one request, write and validate the file, and return its version."""
        headers = {"Accept-Encoding": "identity"}
        if self.get_resume_offset():
            headers |= {"Range": f"bytes={self.get_resume_offset()}-", "If-Range": self._partial_version}
        elif self._cached_version:
            headers["If-Modified-Since" if self._cached_version.endswith("GMT") else "If-None-Match"] = (
                self._cached_version
            )
        with send_request(self._source, headers) as response:
            if response.status_code == 304 and self._cached_version:
                self._target_path.unlink(missing_ok=True)
                return self._cached_version
            version = self._write_body(response)
        self._partial_version = ""  # if validation fails, the next attempt starts at byte 0
        self._validate_file(
            has_known_end=bool({"Content-Length", "Transfer-Encoding"} & set(map(str.title, response.headers)))
        )
        return version

    def _write_body(self, response: requests.Response) -> str:
        """Write the body to the target file, appending if it is a range, and return its version."""
        byte_count, version = 0, _get_version(response)
        if response.status_code == 206:
            byte_count, version = self.get_resume_offset(), version or self._partial_version
            content_range = response.headers.get("Content-Range", "")
            if version != self._partial_version or not content_range.startswith(f"bytes {byte_count}-"):
                self._partial_version = ""
                raise TransientError("the server sent a byte range or file version that was not requested")
        # Some servers declare the compression of a .gz file as its Content-Encoding.
        decode_content = "Content-Encoding" in response.headers and self._target_path.suffix != ".gz"
        self._partial_version = "" if decode_content else version
        content_length = response.headers.get("Content-Length", "")
        total_text = f" of {(byte_count + int(content_length)) / 1e6:,.1f}" if content_length.isdigit() else ""
        log.info("Downloading %s", self._source.redacted_url)
        last_log_time = time.monotonic()
        with self._target_path.open("ab" if byte_count else "wb") as file:
            for chunk in response.raw.stream(_CHUNK_BYTES, decode_content=decode_content):
                byte_count += file.write(chunk)
                if time.monotonic() - last_log_time >= _PROGRESS_INTERVAL_SECONDS:
                    log.info("%s: %s%s MB", self._target_path.name, f"{byte_count / 1e6:,.1f}", total_text)
                    last_log_time = time.monotonic()
        return version

    def _validate_file(self, has_known_end: bool) -> None:
        """Reject an HTML page, an empty file, a wrong checksum or an invalid archive.

        Without `has_known_end`, HTTP cannot detect a truncated body, so the file is decompressed to its end.
        """
        with self._target_path.open("rb") as file:
            reject_html_response(prefix := file.read(1024))
        if not prefix:
            raise TransientError("the server sent an empty file")
        if self._source.sha256 and (digest := hash_file(self._target_path)) != self._source.sha256:
            raise FetchError(f"its SHA-256 is {digest}, but the manifest's `sha256` is {self._source.sha256}")
        try:
            if self._target_path.suffix.lower() == ".zip":
                zipfile.ZipFile(self._target_path).close()  # reads the central directory, at the end of the file
            else:
                with open_bytes(self._target_path) as content:
                    while content.read(_CHUNK_BYTES) and not has_known_end:
                        pass
        except InputError, zipfile.BadZipFile:
            raise TransientError(f"the server sent a truncated or invalid {self._target_path.suffix} file") from None
