"""Skip a stage of reading whose inputs have not changed, and report its diagnostics as if it had run."""

import json
from collections.abc import Callable, Collection

from pydantic import TypeAdapter

from graphstore.filesystem.progress import show_progress
from graphstore.manifest import SOURCE_ROLES, Manifest
from graphstore.readers.diagnostics import Diagnostics, collect_diagnostics, get_diagnostics
from graphstore.schema.table_cache import CacheEntry, TableCache

_DIAGNOSTICS_ADAPTER = TypeAdapter(Diagnostics)


class StageRunner:
    """Runs the stages of one build. `source_hashes_json` is the result of `compute_source_hashes` for `manifest`."""

    def __init__(self, manifest: Manifest, source_hashes_json: str, cache: TableCache) -> None:
        self._manifest, self._source_hashes, self._cache = manifest, json.loads(source_hashes_json or "{}"), cache

    def run_stage(
        self, name: str, roles: Collection[str], other_inputs: object, compute_entry: Callable[[], CacheEntry]
    ) -> CacheEntry:
        """Return the result of `compute_entry`, which reads only options, the files of `roles` and `other_inputs`."""
        compute_entry = show_progress(f"Reading the {name} of {self._manifest.name}")(compute_entry)
        if not self._source_hashes:
            return compute_entry()

        def compute_with_diagnostics() -> CacheEntry:
            with collect_diagnostics(Diagnostics()) as diagnostics:
                frames, values = compute_entry()
            return CacheEntry(frames, [values, _DIAGNOSTICS_ADAPTER.dump_python(diagnostics, mode="json")])

        other_sources = {*SOURCE_ROLES, "events"}.difference(roles)
        hashes = {key: value for key, value in self._source_hashes.items() if key not in other_sources}
        # The notes name the files.
        paths = [str(source.path) for role in ("items", *roles) for source in self._manifest.iter_sources(role)]
        frames, (values, diagnostics) = self._cache.memoize(
            name, (hashes, paths, other_inputs), compute_with_diagnostics
        )
        get_diagnostics().merge(_DIAGNOSTICS_ADAPTER.validate_python(diagnostics))
        return CacheEntry(frames, values)
