"""Decide what to fetch from a SPARQL endpoint for a catalogue, and write it to an N-Triples file."""

import logging
from pathlib import Path

from graphstore.filesystem.cache import compute_cache_key, hash_file
from graphstore.linking.items import find_entities
from graphstore.linking.links import read_links
from graphstore.manifest import Manifest
from graphstore.manifest.source import Source
from graphstore.readers.catalogue.items import read_items
from graphstore.readers.triples.dump import KnowledgeDump
from graphstore.remote.endpoint import SparqlEndpoint
from graphstore.remote.sparql_crawler import Crawler

log = logging.getLogger(__name__)

_CRAWL_REVISION = 3  # increment this when a crawl would fetch other triples, so that cached files are replaced


class SparqlExtract:
    """The inputs of a crawl: the items' IRIs, the titles of the items that have none, and the knowledge files.

    `input_digest` is a hash of all three, so that a change to any of them invalidates the cached file.
    """

    def __init__(self, source: Source, manifest: Manifest) -> None:
        self._source, self._manifest = source, manifest
        self._items = items = read_items(manifest.iter_sources("items"))
        declared_pairs = [
            pair
            for knowledge_source in manifest.iter_sources("knowledge")
            if knowledge_source.links
            for pair in read_links(knowledge_source.links)
        ]
        item_iris = [
            *zip(items.index, items.index, strict=True),
            *zip(items.index, items["uri"], strict=True),
            *declared_pairs,
        ]
        item_iris = [(item, iri) for item, iri in item_iris if "://" in iri and item in items.index]
        self._seed_iris = {iri.strip("<>") for _, iri in item_iris}
        self._seed_iris |= {source.item_prefix + item for item in items.index if source.item_prefix}
        unlinked_titles = items["title"].drop(index=[item for item, _ in item_iris])
        self._titles = {str(item): title for item, title in unlinked_titles.items()} if manifest.link.titles else {}
        file_entries = tuple(entry for entry in manifest.knowledge if entry.format != "sparql")
        self._file_sources = list(manifest.model_copy(update={"knowledge": file_entries}).iter_sources("knowledge"))
        file_hashes = [hash_file(file_source.path) for file_source in self._file_sources]
        self.input_digest = compute_cache_key(
            _CRAWL_REVISION, source.item_text, sorted(self._seed_iris), self._titles, file_hashes
        )

    def write_file(self, target_path: Path, cached_version: str, has_cached_copy: bool) -> str:
        """Crawl the endpoint into `target_path`. Return "", as an endpoint has no version."""
        log.info("Querying %s", self._source.redacted_url)
        file_dump = KnowledgeDump(self._manifest.language, self._items.index.tolist())
        for file_source in self._file_sources:
            file_dump.read_source(file_source)
        links = find_entities(file_dump, self._items, {}, self._manifest)
        titles = {item: title for item, title in self._titles.items() if links.method_by_item.get(item) != "id"}
        endpoint = SparqlEndpoint(self._source, has_cached_copy)
        crawler = Crawler(endpoint, self._source, self._manifest, file_dump, target_path)
        crawler.crawl_to_file({*self._seed_iris, *links.entity_by_alias, *links.entity_by_item.values()}, titles)
        return ""
