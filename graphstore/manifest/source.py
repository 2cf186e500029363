"""One source entry of a manifest: a file, a URL or a SPARQL endpoint, with its options."""

import io
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import unquote, urlsplit

from pydantic import BeforeValidator, Field, SecretStr, field_validator, model_validator

from graphstore.filesystem.settings import Settings

NameList = Annotated[
    tuple[str, ...], BeforeValidator(lambda names: names.split(",") if isinstance(names, str) else names)
]
EventKind = Literal["purchase", "view", "like", "neutral", "dislike", "return", "skip", "cancel"]
# The default `attributes` of items that come from an interaction file, whose other columns may describe customers
ORDER_LINE_ATTRIBUTES = ("*brand", "*manufacturer", "*vendor")


class Source(Settings):
    """The location of one input file and the options for reading it."""

    path: Path  # with a `url`: the file name of the download, which determines its format
    url: SecretStr | None = None  # may contain a password or a token
    member: str | None = None  # the file to read from a zip archive
    sha256: str | None = Field(None, pattern="^[0-9a-f]{64}$")  # expected checksum of a download
    refresh: Annotated[float, Field(ge=0)] | Literal["never"] | None = None  # seconds before revalidating a download
    format: str | None = None
    columns: dict[str, str] = Field(default_factory=dict)  # standard column name -> header name
    split: Literal["train", "valid", "test"] | None = None
    optional: bool = False
    unknown_items: Literal["error", "skip", "add"] = "error"  # with "add", a later `items` source extends the catalogue
    unknown_users: Literal["error", "skip"] = "error"  # interactions only: applies to rows with no user id
    skip: dict[str, NameList] = Field(default_factory=dict)  # header name -> values whose rows are dropped
    # Interactions only: the lowest and highest rating, or "count" for play counts and the like. Inferred if None.
    rating_scale: tuple[float, float] | Literal["count"] | None = None
    unrated: float | None = None  # interactions only: the value that marks an interaction without a rating
    guest_ids: NameList | None = None  # interactions only: the user ids that stand for any guest. Inferred if None.
    statuses: dict[str, EventKind] = Field(default_factory=dict)  # status or event -> meaning; "*" matches unknown ones
    kind: EventKind | None = None  # interactions only: what the rows record, such as "return". Inferred if None.
    day_first: bool | None = None  # whether the day precedes the month in a date such as 03/04/2020
    speakers: dict[str, Literal["user", "assistant", "skip"]] = Field(default_factory=dict)  # speaker label -> role
    encoding: str = "utf-8"  # the Python codec that decodes a text file
    separator: str | None = Field(None, pattern=r'^[^"\r\n]+$')  # between the fields of a delimited file
    header: NameList | None = Field(None, min_length=1)  # the column names of a delimited file without a header line
    # Whether quotes enclose fields in a delimited file. If None, they do except in RecBole's tab-separated files.
    quotes: bool | None = None
    escape: str | None = Field(None, pattern=r'^[^"\s]$')  # precedes a quote inside a quoted field
    genre_columns: NameList = ()  # items only: columns that are named after a genre and contain 0 or 1
    # Items only: the other columns to keep. `*` matches any text, and a leading `!` excludes. Inferred if None.
    attributes: NameList | None = None
    item_prefix: str = ""  # knowledge only: the prefix of nodes that are item ids
    links: Source | None = None  # knowledge only: a file that maps item ids to nodes
    predicates: NameList = ("*",)  # knowledge only: the predicates to keep as facts
    item_text: bool = True  # knowledge only: whether abstracts and categories become the items' text
    bad_share: float = Field(0.05, ge=0, le=1)  # maximum fraction of invalid lines in a knowledge or ConceptNet file

    @model_validator(mode="before")
    @classmethod
    def _expand_entry(cls, entry: Any) -> Any:
        """Convert a bare path or URL to a table, and derive the default `path` of a `url`."""
        if isinstance(entry, str | Path):
            entry = {"url" if re.match("(?i)https?://", str(entry)) else "path": entry}
        if not isinstance(entry, dict):
            return entry
        if "://" in str(entry.get("path")):
            raise ValueError("pass a URL as `url`, not as `path`. It must start with http:// or https://")
        if isinstance(url := entry.get("url"), str):
            file_name = "extract.nt" if entry.get("format") == "sparql" else _derive_file_name(url)
            return {"path": file_name} | entry
        return entry

    @field_validator("encoding")
    @classmethod
    def _validate_encoding(cls, encoding: str) -> str:
        try:
            io.TextIOWrapper(io.BytesIO(), encoding)
        except LookupError:
            raise ValueError(f"unknown text encoding '{encoding}'. Use a Python codec name, such as cp1252") from None
        return encoding

    @model_validator(mode="after")
    def _validate_options(self) -> Self:
        if self.format == "sparql" and not self.url:
            raise ValueError("a SPARQL source needs its endpoint's `url`")
        if self.member and self.path.suffix.lower() != ".zip":
            raise ValueError("`member` is for a .zip archive")
        if isinstance(self.rating_scale, tuple) and self.rating_scale[0] >= self.rating_scale[1]:
            raise ValueError("`rating_scale` is the lowest rating followed by the highest")
        if self.escape and self.escape in (self.separator or ",;|"):
            raise ValueError("`escape` must differ from the separator")
        return self

    @property
    def unredacted_url(self) -> str:
        """Return the full URL, or an empty string if there is none. It may contain credentials, so never log it."""
        return self.url.get_secret_value() if self.url else ""

    @property
    def redacted_url(self) -> str:
        """Return the URL without its user name, password and query, any of which may be secret."""
        parts = urlsplit(self.unredacted_url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def _derive_file_name(url: str) -> str:
    """Validate `url` and return its last path segment as a safe file name."""
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:  # its message would disclose part of the URL
        is_valid = False
    if not is_valid:
        raise ValueError("`url` has to be an http:// or https:// URL, with any password in it percent-encoded")
    return re.sub(r"[^\w.=-]", "_", unquote(parts.path).rpartition("/")[2])[-120:].lstrip(".") or "download"
