"""Validate the records of a dialogue file against a Pydantic schema."""

from collections.abc import Iterable, Iterator
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from graphstore.readers.diagnostics import SourceLocation


class RecordSchema(BaseModel):
    """The base class of record schemas. It accepts numbers in string fields, as ids are often numeric."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    @classmethod
    def validate_records(cls, records: Iterable[tuple[SourceLocation, Any]]) -> Iterator[tuple[SourceLocation, Self]]:
        """Yield each valid record with its location, and report an error for each invalid field."""
        for location, record in records:
            try:
                yield location, cls.model_validate(record)
            except ValidationError as error:
                for field_error in error.errors():
                    location.report_error(f"{'.'.join(map(str, field_error['loc']))}: {field_error['msg']}.")
