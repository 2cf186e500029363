"""Read bzip2 with indexed_bzip2, whose decoder is several times as fast as the standard library's."""

import io
from collections.abc import Buffer, Iterator
from contextlib import contextmanager
from typing import IO


@contextmanager
def _translate_decoder_errors() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, ValueError) as error:
        raise OSError("it is truncated, damaged or not a bzip2 file") from error


class _Bzip2Reader(io.RawIOBase):
    """The decompressed content of `file`. Invalid data raises OSError, as it does in the standard library."""

    def __init__(self, file: IO[bytes]) -> None:
        import indexed_bzip2  # training imports this module, on hosts that lack the package

        self._file = file
        self._decoder = indexed_bzip2.IndexedBzip2FileRaw(file, parallelization=1)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._file.seekable()

    def readinto(self, buffer: Buffer) -> int:
        with _translate_decoder_errors():
            return int(self._decoder.readinto(buffer))

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        with _translate_decoder_errors():
            return int(self._decoder.seek(offset, whence))

    def close(self) -> None:
        self._decoder.close()
        super().close()


def open_bzip2(file: io.BufferedReader) -> io.BufferedReader:
    """Return the decompressed content of `file`, which may have several streams."""
    if not file.peek(1):  # the decoder accepts a file without any stream
        raise EOFError("the file is empty")
    return io.BufferedReader(_Bzip2Reader(file))
