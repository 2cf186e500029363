"""The bzip2 reader accepts and rejects the same files as the standard library."""

import bz2
import random

import pytest

from graphstore.errors import InputError
from graphstore.filesystem.compression import open_bytes

CONTENT = random.Random(0).randbytes(60_000).hex().encode()  # two blocks at level 1
STREAM = bz2.compress(CONTENT, 1)
VALID_FILES = {
    "one stream": STREAM,
    "empty stream": bz2.compress(b""),
    "three streams": STREAM + bz2.compress(b"") + STREAM,
    "padded": STREAM + bytes(512),
}
INVALID_FILES = {
    "empty": b"",
    "not compressed": CONTENT,
    "truncated header": STREAM[:3],
    "truncated block": STREAM[:-1000],
    "truncated checksum": STREAM[:-1],
    "truncated second stream": STREAM + STREAM[:300],
    "flipped bit": STREAM[:5000] + bytes([STREAM[5000] ^ 4]) + STREAM[5001:],
}


@pytest.mark.parametrize("name", VALID_FILES)
def test_valid_file_is_read_and_seekable(tmp_path, name):
    (path := tmp_path / "file.bz2").write_bytes(VALID_FILES[name])
    with bz2.open(path) as reference, open_bytes(path) as file:
        expected = reference.read()
        assert file.read() == expected
        assert file.seek(0, 2) == len(expected)
        file.seek(len(expected) // 2)
        assert file.read() == expected[len(expected) // 2 :]


@pytest.mark.parametrize("name", INVALID_FILES)
def test_invalid_file_is_rejected(tmp_path, name):
    (path := tmp_path / "file.bz2").write_bytes(INVALID_FILES[name])
    with pytest.raises((OSError, EOFError)), bz2.open(path) as reference:
        reference.read()
    with pytest.raises(InputError, match=r"file\.bz2: cannot be read"), open_bytes(path) as file:
        file.read()
