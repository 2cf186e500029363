"""Loading of the run to serve, and its replacement when a newer run appears."""

import ctypes
import gc
import logging
import platform
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path

from flows.jobs.run_selection import load_usable_run
from graphstore.errors import InputError
from graphstore.events import open_run_log
from graphstore.filesystem.format_versions import NewerFormatError
from graphstore.workspace import Workspace, is_latest_reference
from models.advisor import Advisor
from models.metadata.integrity import verify_run_files
from models.ranking.dialogue_ranker import DialogueRanker
from tailgraph.service.schemas import Description

log = logging.getLogger(__name__)

_POLL_SECONDS = 1.0


class LoadedRun:
    """A run that is ready to serve. The constructor makes test requests, which also fill the advisor's caches."""

    def __init__(self, workspace: Workspace, directory: Path) -> None:
        self.directory, self.event_log = directory, open_run_log(workspace, directory)
        self.advisor = advisor = Advisor(directory, self.event_log)
        ranker = advisor.ranker
        is_dialogue_model = isinstance(ranker, DialogueRanker)
        self.description = Description(**asdict(advisor.about()), run=directory.name, dialogues=is_dialogue_model)
        item_id, title = ranker.graph.item_ids[0], ranker.graph.titles[0]
        if not advisor.recommend(items=[item_id]):
            raise InputError(f"{directory}: the model gives no item a finite score. Train the run again.")
        advisor.chat([f"I liked {title}"], items=[item_id])
        advisor.search(title)
        advisor.hyperedges(item_id)
        advisor.similar_items(item_id)


class RunManager:
    """The owner of `current_run`. A request reads that attribute once, so a reload never affects one in progress."""

    def __init__(self, workspace: Workspace, run: str) -> None:
        """Load `run` from `workspace`. For `latest`, `watch_latest_run` switches to newer runs of the same dataset."""
        self._workspace, self._follows_latest = workspace, is_latest_reference(run)
        self._file_stats_by_rejected_run: dict[Path, object] = {}
        load_run = self._load_intact_run if self._follows_latest else partial(LoadedRun, workspace)
        self.current_run = load_usable_run(workspace, run, load_run)

    @contextmanager
    def watch_latest_run(self) -> Iterator[None]:
        """Poll for a newer run in a background thread while the context is open, if the run is `latest`."""
        stop_event = threading.Event()

        def poll_latest_run() -> None:
            while self._follows_latest and not stop_event.wait(_POLL_SECONDS):
                # The second wait lets requests on the previous run finish, so that its memory can be freed.
                if self.reload_latest_run() and not stop_event.wait(_POLL_SECONDS):
                    _release_memory()

        thread = threading.Thread(target=poll_latest_run, name="latest")
        thread.start()
        try:
            yield
        finally:
            stop_event.set()
            thread.join()

    def reload_latest_run(self) -> bool:
        """Switch to the dataset's newest intact run if that is another one, and return whether a load was attempted.

        A run that fails to load is retried only after its files change, as they do while it is being copied.
        """
        has_attempted_load, current_directory = False, self.current_run.directory
        for run in self._workspace.list_promoted_runs(self.current_run.description.dataset):
            if run.directory == current_directory:
                break
            if _read_file_stats(run.directory) == self._file_stats_by_rejected_run.get(run.directory):
                continue
            has_attempted_load = True
            try:
                self.current_run = self._load_intact_run(run.directory)
            except Exception as error:  # no failure of a new run may interrupt the current one
                log.warning(
                    "Still serving %s, because %s does not work: %s", current_directory.name, run.directory.name, error
                )
            else:
                log.info("Now serving %s", run.directory.name)
                break
        return has_attempted_load

    def _load_intact_run(self, directory: Path) -> LoadedRun:
        """Verify and load the run in `directory`. If that fails, its file stats stay recorded as rejected."""
        self._file_stats_by_rejected_run[directory] = _read_file_stats(directory)
        try:
            verify_run_files(directory)
        except NewerFormatError as error:  # a service must survive the upgrade of the host that trains
            raise InputError(str(error)) from None
        loaded_run = LoadedRun(self._workspace, directory)
        del self._file_stats_by_rejected_run[directory]
        return loaded_run


def _read_file_stats(directory: Path) -> set[tuple[Path, int, int]]:
    """Return the size and change time of each file in `directory`, or nothing if it is being deleted or unreadable."""
    try:
        return {(path, path.stat().st_size, path.stat().st_ctime_ns) for path in directory.iterdir()}
    except OSError:
        return set()


def _release_memory() -> None:
    """Return freed memory to the operating system. glibc otherwise retains about 100 MB per reload."""
    gc.collect()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
