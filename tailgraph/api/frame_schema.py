"""What a run records about the frames that it was fitted on, so that later frames are read and written alike."""

from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, Field, ValidationError

from graphstore.errors import InputError
from graphstore.filesystem.format_versions import read_header
from models.metadata.results import write_json
from tailgraph.api.ids import IdType

FRAME_SCHEMA_FORMAT = 1
_FILE_NAME = "frames.json"


class FrameSchema(BaseModel):
    """The id types and the reader options of a run's frames. A run that was trained on files has the defaults."""

    format: int = FRAME_SCHEMA_FORMAT
    user_id: IdType | None = None
    item_id: IdType = IdType()
    columns: dict[str, dict[str, str]] = Field(default_factory=dict)  # by role: the columns that the caller named
    reader_options: dict[str, dict[str, Any]] = Field(default_factory=dict)  # by role: the caller's keys of a `Source`

    @classmethod
    def load(cls, run_directory: Path) -> Self:
        """Read the schema of the run in `run_directory`."""
        if not (path := run_directory / _FILE_NAME).exists():
            return cls()
        try:
            return cls.model_validate(read_header(path, "run", FRAME_SCHEMA_FORMAT))
        except ValidationError as error:
            raise InputError(f"{path} is damaged: {error.errors()[0]['msg']}.") from None

    def save(self, run_directory: Path) -> None:
        """Write the schema to the run in `run_directory`."""
        write_json(run_directory / _FILE_NAME, self.model_dump(mode="json"))
