"""An atomic write replaces a file completely or not at all."""

import pytest

from graphstore.filesystem.atomic import write_atomically


def test_destination_changes_only_when_block_ends(tmp_path):
    (destination := tmp_path / "run.json").write_text("old")
    with write_atomically(destination) as temporary_path:
        temporary_path.write_text("new")
        assert destination.read_text() == "old"
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"run.json": "new"}


def test_interrupted_write_keeps_old_content_and_no_temporary_file(tmp_path):
    (destination := tmp_path / "run.json").write_text("old")
    with pytest.raises(KeyboardInterrupt), write_atomically(destination) as temporary_path:
        temporary_path.write_text("ne")
        raise KeyboardInterrupt
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"run.json": "old"}
