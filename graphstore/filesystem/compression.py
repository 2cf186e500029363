"""Read files with transparent decompression. Every read error becomes an InputError that names the file."""

import codecs
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import IO, Any, cast

from graphstore.errors import InputError
from graphstore.filesystem.bzip2 import open_bzip2

_BLOCK_CHARACTERS = 2**22


class EncodingError(InputError):
    """A file is not text in the encoding with which it was read."""


def _open_zip(file: IO[bytes], member: str = "") -> IO[bytes]:
    """Open `member`, whose parent directories may be omitted. If it is empty, open the archive's only file."""
    with zipfile.ZipFile(file) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
        matches = [member] if member in names else [name for name in names if not member or name.endswith(f"/{member}")]
        if len(matches) != 1:
            raise OSError(f"the archive contains {len(names)} files ({', '.join(names)[:300]}). Name one as `member`")
        try:
            return archive.open(matches[0])
        except RuntimeError:
            raise OSError("it is encrypted, or its compression method is unsupported. Extract it first") from None


_OPENERS_BY_SUFFIX: dict[str, Callable[[io.BufferedReader], Any]] = {
    ".gz": gzip.open,
    ".bz2": open_bzip2,
    ".bzip2": open_bzip2,
    ".xz": lzma.open,
    ".zip": _open_zip,
}


def get_extension(path: Path) -> str:
    """Return the lowercase extension of the decompressed content, such as `ttl` for `facts.TTL.bz2`.

    For a zip archive, return the extension of its only file.
    """
    if path.suffix.lower() == ".zip" and zipfile.is_zipfile(path):
        with open_bytes(path) as member:
            return Path(member.name).suffix.lower().lstrip(".")
    return Path(get_decompressed_name(path)).suffix.lower().lstrip(".")


def get_decompressed_name(path: Path) -> str:
    """Return the file name without a compression suffix, such as `facts.ttl` for `facts.ttl.bz2`."""
    return path.stem if path.suffix.lower() in _OPENERS_BY_SUFFIX else path.name


@contextmanager
def _translate_read_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError as error:
        excerpt = error.object[max(0, error.start - 20) : error.end + 20]
        raise EncodingError(
            f"{path}: not {error.encoding.upper()} text, near {excerpt!r}. Set this source's `encoding` in the "
            'manifest, such as encoding = "cp1252", or save the file as UTF-8.'
        ) from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: cannot be read: {getattr(error, 'strerror', None) or error}.") from None


@contextmanager
def open_bytes(path: Path, member: str | None = None) -> Iterator[io.BufferedReader]:
    """Open `path` as a decompressed binary stream. `member` selects a file of a zip archive."""
    opener = partial(_open_zip, member=member) if member else _OPENERS_BY_SUFFIX.get(path.suffix.lower(), nullcontext)
    with _translate_read_errors(path), path.open("rb") as file, opener(file) as stream:
        yield cast(io.BufferedReader, stream)


@contextmanager
def open_text(path: Path, *, encoding: str = "utf-8") -> Iterator[IO[str]]:
    """Open `path` as decompressed text in `encoding`. The default also accepts UTF-16 with a byte order mark."""
    with open_bytes(path) as file:
        if codecs.lookup(encoding).name == "utf-8":
            is_utf16 = file.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)  # Excel's "Unicode Text"
            encoding = "utf-16" if is_utf16 else "utf-8-sig"
        yield io.TextIOWrapper(file, encoding, newline="")


def read_text(path: Path, *, encoding: str = "utf-8") -> str:
    """Return the decompressed text of `path`."""
    with open_text(path, encoding=encoding) as file:
        return file.read()


def iter_text_blocks(path: Path, *, encoding: str = "utf-8") -> Iterator[str]:
    """Yield the decompressed text of `path` in blocks of whole lines."""
    with open_text(path, encoding=encoding) as file:
        while block := file.read(_BLOCK_CHARACTERS):
            yield block + file.readline()


def read_numbered_lines(path: Path, *, encoding: str = "utf-8") -> Iterator[tuple[int, str]]:
    """Yield the 1-based line number and the text of each non-blank line."""
    with open_text(path, encoding=encoding) as file:
        for line_number, line in enumerate(file, 1):
            if not line.isspace():
                yield line_number, line.rstrip("\r\n")
