"""A write that lacks space raises an error that names its disk, and leaves no partial file."""

import errno
import re
import tempfile

import pyarrow as pa
import pytest

from benchmarks.full_disk import limit_file_size
from graphstore.errors import DiskFullError, InputError
from graphstore.filesystem.atomic import stage_files
from graphstore.filesystem.cache import get_cache_directory
from graphstore.filesystem.disk_space import probe_disk_on_error, translate_disk_errors
from graphstore.readers.triples import spill
from graphstore.remote.fetch import fetch_sources
from tests.graphstore.knowledge_datasets import write_knowledge_dataset


def expect_full_disk(directory):
    return pytest.raises(DiskFullError, match=re.escape(f"space on the disk of {directory}"))


@pytest.mark.parametrize("error_number", [errno.ENOSPC, errno.EDQUOT, errno.EFBIG])
def test_innermost_block_names_disk_behind_wrapping_error(tmp_path, error_number):
    (inner_directory := tmp_path / "inner").mkdir()
    with expect_full_disk(f"{inner_directory} "), translate_disk_errors(tmp_path):
        try:
            with translate_disk_errors(inner_directory / "missing" / "file"):
                try:
                    raise OSError(error_number, "failed")
                except OSError:
                    raise InputError("cannot be read") from None
        except InputError:
            raise InputError("cannot be loaded") from None


def test_other_os_error_is_not_translated(tmp_path):
    with pytest.raises(FileNotFoundError), translate_disk_errors(tmp_path):
        (tmp_path / "missing").read_bytes()


def test_probe_reports_full_disk_only_without_space(tmp_path):
    with pytest.raises(ConnectionError), probe_disk_on_error(tmp_path):
        raise ConnectionError
    with limit_file_size(1000), expect_full_disk(tmp_path), probe_disk_on_error(tmp_path):
        raise ConnectionError
    assert not list(tmp_path.iterdir())


def test_failed_staged_write_replaces_no_file(tmp_path):
    (tmp_path / "first").write_text("old")
    with limit_file_size(10), expect_full_disk(tmp_path), stage_files(tmp_path) as staging_directory:
        (staging_directory / "first").write_text("new")
        (staging_directory / "second").write_text("x" * 11)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"first": "old"}


def test_staging_in_unwritable_directory_is_input_error(tmp_path):
    with pytest.raises(InputError, match="missing: cannot be written"), stage_files(tmp_path / "missing"):
        pass


@pytest.mark.parametrize("row_count", [100, 100_000], ids=["buffered", "unbuffered"])
def test_spill_file_names_temporary_directory(tmp_path, monkeypatch, row_count):
    monkeypatch.setattr(spill, "PAGE_ROWS", row_count)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    table = spill.SpillTable(value=pa.int64())
    with limit_file_size(10), expect_full_disk(tmp_path):
        table.append(pa.table({"value": range(row_count)}))


def test_lack_of_any_usable_temporary_directory_names_tmpdir(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", None)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with limit_file_size(0), expect_full_disk(tmp_path), translate_disk_errors(tmp_path.parent):
        tempfile.gettempdir()


def test_download_is_not_retried_and_succeeds_with_space(tmp_path, server):
    server.files["/facts.tsv"] = content = b"1\tby\tAnn\n" * 1000
    manifest = write_knowledge_dataset(tmp_path, {"1": "A"}, knowledge={"url": f"{server.url}/facts.tsv"})
    with limit_file_size(5000), expect_full_disk(get_cache_directory()):
        fetch_sources(manifest, "missing")
    assert len(server.responses) == 1
    assert not list(get_cache_directory().rglob("*.tsv"))
    fetch_sources(manifest, "missing")
    assert [path.read_bytes() for path in get_cache_directory().rglob("*.tsv")] == [content]
