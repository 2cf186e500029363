import pandas as pd
import pytest

from graphstore.schema.table_cache import CacheEntry, TableCache

FRAME = pd.DataFrame({"id": pd.Categorical(["é", "b\0", "é"]), "text": ["", "x", "y"], "number": [1, 2, 2**60]})


def test_entry_is_returned_only_for_latest_key(tmp_path):
    cache = TableCache(tmp_path)
    cache.write_entry("slot", 1, CacheEntry({"rows": FRAME[:1]}))
    cache.write_entry("slot", 2, CacheEntry({"rows": FRAME}, ["value"]))
    assert cache.read_entry("slot", 1) is None
    frames, values = cache.read_entry("slot", 2)
    pd.testing.assert_frame_equal(frames["rows"], FRAME)
    assert values == ["value"]
    assert len(list(tmp_path.iterdir())) == 1


def test_damaged_entry_never_gives_other_rows(tmp_path):
    cache = TableCache(tmp_path)
    cache.write_entry("slot", 1, CacheEntry({"rows": FRAME}))
    content = (tmp_path / "slot").read_bytes()
    for offset in range(0, len(content), 17):
        for damaged in (content[:offset], content[:offset] + bytes([content[offset] ^ 1]) + content[offset + 1 :]):
            (tmp_path / "slot").write_bytes(damaged)
            assert (entry := cache.read_entry("slot", 1)) is None or entry.frames["rows"].equals(FRAME)


def test_unwritable_directory_is_no_error(tmp_path):
    (tmp_path / "file").touch()
    assert TableCache(tmp_path / "file").memoize("slot", 1, lambda: CacheEntry({}, "value")).values == "value"


def test_deferred_entry_is_discarded_after_error(tmp_path):
    cache = TableCache(tmp_path)
    with pytest.raises(ZeroDivisionError), cache.defer_writes():
        cache.write_entry("slot", 1, CacheEntry({}))
        raise ZeroDivisionError
    assert cache.read_entry("slot", 1) is None
