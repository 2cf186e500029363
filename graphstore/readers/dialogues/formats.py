"""The registry of dialogue formats. To add a format, write a `DialogueReader` and add it to `FORMATS`."""

from collections.abc import Callable, Iterator, Mapping

from graphstore.errors import InputError
from graphstore.filesystem.compression import get_extension
from graphstore.manifest.source import Source
from graphstore.readers.dialogues.chat_log import read_chat_log
from graphstore.readers.dialogues.dialogue import Dialogue
from graphstore.readers.dialogues.records import has_dialogue_records, read_dialogue_records
from graphstore.readers.dialogues.redial import read_redial
from graphstore.readers.dialogues.tgredial import read_tgredial
from graphstore.readers.rows.formats import FORMATS as TABLE_FORMATS
from graphstore.readers.rows.formats import WORKBOOK_EXTENSIONS
from graphstore.readers.rows.json_records import JSON_EXTENSIONS

DialogueReader = Callable[[Source, Mapping[str, str]], Iterator[Dialogue]]  # the mapping is item id -> title

# Keyed by `Source.format`, which defaults to the file extension.
FORMATS: dict[str, DialogueReader] = {
    **dict.fromkeys(JSON_EXTENSIONS, read_dialogue_records),
    "redial": read_redial,
    "tgredial": read_tgredial,
}


def select_dialogue_reader(source: Source) -> DialogueReader:
    """Return the reader for `source`. A source with `columns`, or a table with a message per row, is a chat log."""
    file_format = source.format or get_extension(source.path)
    if source.columns:
        return read_chat_log
    if file_format not in FORMATS and file_format in (*TABLE_FORMATS, *WORKBOOK_EXTENSIONS):
        return read_dialogue_records if has_dialogue_records(source) else read_chat_log
    if source.format and file_format not in FORMATS:
        raise InputError(f"{source.path}: unknown format '{file_format}'. Use {', '.join(FORMATS | TABLE_FORMATS)}.")
    return FORMATS.get(file_format, read_dialogue_records)
