"""The manifest model: a dataset's sources and the options for building its graph."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator
lazy import rdflib

import queries
from graphstore.errors import InputError
from graphstore.filesystem.arguments import make_type_error
from graphstore.filesystem.cache import compute_cache_key, get_cache_directory
from graphstore.filesystem.compression import read_text
from graphstore.filesystem.dataset_references import MANIFEST_FILE_NAME, NAME_PATTERN
from graphstore.filesystem.hashing import hash_text
from graphstore.filesystem.settings import Settings
from graphstore.manifest.options import GraphOptions, LinkOptions, SplitOptions
from graphstore.manifest.source import ORDER_LINE_ATTRIBUTES, Source
lazy from graphstore.manifest.ntriples_writer import save_graph

SOURCE_ROLES = ("items", "dialogues", "interactions", "reviews", "knowledge", "conceptnet")

Sources = Annotated[tuple[Source, ...], BeforeValidator(lambda entry: entry if isinstance(entry, list) else [entry])]


class Manifest(Settings):
    """The validated contents of a dataset.toml."""

    name: str = Field(pattern=NAME_PATTERN)
    language: str = Field("en", pattern=r"^[a-z]{2,3}$")
    items: Sources = Field(min_length=1)
    dialogues: Sources = ()
    interactions: Sources = ()
    reviews: Sources = ()
    knowledge: Sources = ()
    conceptnet: Sources = ()
    graph: GraphOptions = GraphOptions()
    link: LinkOptions = LinkOptions()
    split: SplitOptions = SplitOptions()
    schedule: str | None = None  # cron expression of the `etl` deployment
    retrain: bool = False  # whether `etl` trains a model when the snapshot changes
    origin: str = ""  # where to obtain the files that have no `url`; appended to error messages
    base_directory: Path | None = None  # for relative paths; None for a built-in dataset with no data directory
    _reference: str | None = None

    @model_validator(mode="after")
    def _validate_sources(self) -> Self:
        if not (self.dialogues or self.interactions):
            raise ValueError("name a `dialogues` or an `interactions` file")
        if not self.interactions and (self.split.base_method not in (None, "folds") or self.split.cold_item_share):
            raise ValueError(
                "`split.method` applies to `interactions`. To divide dialogues, set `split` on their sources"
            )
        if any(
            source.format == "sparql" for role in SOURCE_ROLES if role != "knowledge" for source in getattr(self, role)
        ):
            raise ValueError("only `knowledge` can come from a SPARQL endpoint")
        return self

    @property
    def reference(self) -> str:
        """The DATASET argument that loads this manifest from any directory: its absolute path, or `name:NAME`."""
        return self._reference or str((self.base_directory or Path()).resolve() / MANIFEST_FILE_NAME)

    @property
    def has_given_splits(self) -> bool:
        """Whether a source of interactions has a `split`, or maps such a column."""
        return any(source.split or source.columns.get("split") for source in self.interactions)

    def with_reference(self, reference: str) -> Self:
        """Return a copy of this manifest that has `reference`."""
        manifest = self.model_copy()
        manifest._reference = reference
        return manifest

    def iter_sources(self, role: str) -> Iterator[Source]:
        """Yield the sources of `role` with resolved paths, omitting optional sources whose file is missing.

        Nothing is downloaded: a source with a `url` or `member` gets the cache path that `fetch_sources` writes.
        """
        for source in getattr(self, role):
            if (
                source.optional
                and (self.base_directory or source.url)
                and not self.resolve_source_path(source).is_file()
            ):
                continue
            links = source.links and self._resolve_source(source.links, "links")
            update: dict[str, object] = {"links": links}
            if role == "items" and source.attributes is None and self._has_user_data(source):
                update["attributes"] = ORDER_LINE_ATTRIBUTES
            yield self._resolve_source(source, role).model_copy(update=update)

    def _has_user_data(self, source: Source) -> bool:
        """Return whether the file of `source` is also a source of interactions, dialogues or reviews."""
        return any(
            (other.path, other.url, other.member) == (source.path, source.url, source.member)
            for other in (*self.interactions, *self.dialogues, *self.reviews)
        )

    def resolve_source_path(self, source: Source) -> Path:
        """Return the local path of `source`, one of this manifest's entries. A download may not exist yet."""
        if source.format == "sparql":  # the extracted triples depend on all of these values
            options = self.graph.ingest_hops, self.graph.hub_degree, self.link, source.predicates
            cache_key = compute_cache_key(
                source.unredacted_url, self.base_directory, self.name, self.language, *options
            )
        elif source.url:
            cache_key = compute_cache_key(source.unredacted_url)
        elif self.base_directory or source.path.is_absolute():
            return (self.base_directory or Path()) / source.path.expanduser()
        else:
            required_paths = [
                str(entry.path) for role in SOURCE_ROLES for entry in getattr(self, role) if not entry.optional
            ]
            raise InputError(
                f"The dataset '{self.name}' has no direct download. Put {', '.join(dict.fromkeys(required_paths))} "
                f"in a directory, and pass that directory with --data or TAILGRAPH_DATA. {self.origin}".strip()
            )
        return get_cache_directory() / "downloads" / cache_key / source.path.name

    def _resolve_source(self, source: Source, role: str) -> Source:
        """Return a copy of `source` with the path and format of the local file to read."""
        path = self.resolve_source_path(source)
        if not (source.url or path.is_file()):
            raise InputError(
                f"{path}: no such file. The dataset '{self.name}' lists it under `{role}`. {self.origin}".strip()
            )
        file_format = "nt" if source.format == "sparql" else source.format
        return source.model_copy(
            update={"path": self.resolve_member_path(source) if source.member else path, "format": file_format}
        )

    def resolve_member_path(self, source: Source) -> Path:
        """Return the cache path to which `source.member` is extracted from its archive."""
        return (
            get_cache_directory()
            / "members"
            / compute_cache_key(self.resolve_source_path(source), source.member)
            / Path(source.member or "").name
        )

    def list_cached_sources(self) -> list[Source]:
        """Return the entries that have a `url` or `member`, including `links` files, in the order of `SOURCE_ROLES`."""
        entries = [entry for role in SOURCE_ROLES for source in getattr(self, role) for entry in (source.links, source)]
        return [source for source in entries if source and (source.url or source.member)]

    def with_graph(self, graph: rdflib.Graph, **options: Any) -> Self:
        """Return a copy of this manifest with the current triples of `graph` as an additional knowledge source.

        `options` are keys of that source, such as `predicates`.
        """
        if not isinstance(graph, rdflib.Graph):
            raise make_type_error("graph", "an rdflib.Graph, such as rdflib.Graph().parse(PATH)", graph)
        source = Source.validate_values({"path": save_graph(graph)} | options, "with_graph")
        return self.model_copy(update={"knowledge": (*self.knowledge, source)})

    def load_hyperedge_queries(self) -> dict[str, str]:
        """Load the Cypher query of each hyperedge kind.

        An entry of `graph.hyperedges` is a built-in kind, or a .cypher file whose stem is the name of the kind.
        """
        query_by_kind = {}
        for entry in self.graph.hyperedges:
            if entry in queries.list_query_names("hyperedges"):
                query_by_kind[entry] = queries.load_query(f"hyperedges/{entry}")
            elif re.fullmatch(r"[a-z][a-z0-9_]*\.cypher", Path(entry).name):
                query_by_kind[Path(entry).stem] = read_text((self.base_directory or Path()) / entry)
            else:
                raise InputError(
                    f"graph.hyperedges: unknown kind '{entry}'. Use one of "
                    f"{', '.join(queries.list_query_names('hyperedges'))}, or a file such as my_kind.cypher."
                )
        return query_by_kind

    def serialize_options(self) -> str:
        """Return JSON of the options and hyperedge query hashes that determine the result of materialization."""
        query_hashes = {kind: hash_text(query, 64) for kind, query in self.load_hyperedge_queries().items()}
        split_options = self.split.model_dump(include={"fold", "min_rating", "core"})  # the source hashes have the rest
        options = self.graph.model_dump() | split_options | {"hyperedges": query_hashes}
        return json.dumps(options, sort_keys=True)
