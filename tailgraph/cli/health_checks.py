"""The checks of `tailgraph doctor`.

A check returns a description of what it found, or raises an exception whose message gives the cause and the fix.
Slow or fragile packages are imported lazily, so an import error fails only the check that needs the package.
"""

import os
import platform
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Literal, NamedTuple

from packaging.version import Version
from rich.filesize import decimal
lazy import numpy as np
lazy import torch

from graphstore.errors import InputError
from graphstore.workspace import Workspace, uses_neo4j
lazy from flows.maintenance.store_listing import inspect_store
lazy from flows.runtime.server import check_configured_server, get_prefect_home
lazy from graphstore.engines import neo4j_checks
lazy from graphstore.engines.bolt import DEDICATED_DATABASE_HINT, BoltConnection
lazy from graphstore.export.heterograph import DGL_VERSION, sample_edges
lazy from graphstore.filesystem.cache import get_cache_directory
lazy from graphstore.filesystem.usage_locks import is_locked
lazy from graphstore.manifest import resolve_data_directory
lazy from models.config import get_default_text_encoder
lazy from models.tensors.device import choose_device
lazy from models.text.encoder_files import AUTO, MissingEncoderError, find_encoder, get_default_reference

# Both limits are in addition to the space for one copy of the embedded store.
_MIN_FREE_BYTES = 5 * 10**8
_RECOMMENDED_FREE_BYTES = 5 * 10**9


class HealthCheckResult(NamedTuple):
    """The result of one check. The field names are keys of `doctor --json`."""

    check: str
    result: Literal["ok", "warning", "failed"]
    detail: str


class _CheckWarning(Exception):
    """Raised by a check whose subject works, but is degraded or may fail later."""


def run_health_checks(workspace: Workspace, device: str, data_directory: str | None) -> Iterator[HealthCheckResult]:
    """Run every check and yield its result. `device` and `data_directory` are the values of --device and --data."""
    yield _run_check("Python", _describe_python)
    yield _run_check("device", lambda: _check_device(device))
    yield _run_check("DGL", _check_dgl)
    yield _run_check("text encoder", _check_text_encoder)
    yield _run_check("workspace", lambda: _check_writable(workspace.home, "TAILGRAPH_HOME"))
    yield _run_check("disk", lambda: _check_disk_space(workspace))
    yield _run_check("data", lambda: _check_data_directory(data_directory))
    yield _run_check("store", lambda: _check_store(workspace))
    yield from _run_neo4j_checks() if uses_neo4j() else ()
    yield _run_check("Prefect", _check_prefect)


def _run_check(name: str, check: Callable[[], str]) -> HealthCheckResult:
    try:
        return HealthCheckResult(name, "ok", check())
    except _CheckWarning as warning:
        return HealthCheckResult(name, "warning", str(warning))
    except InputError as error:
        return HealthCheckResult(name, "failed", str(error))
    except PermissionError as error:
        return HealthCheckResult(name, "failed", f"{error.filename}: {error.strerror}. Check its permissions.")
    except Exception as error:  # a broken installation can raise anything, and the remaining checks must still run
        cause = f"{type(error).__name__}: {str(error).strip()}".splitlines()[0].rstrip(".")
        return HealthCheckResult(name, "failed", f"{cause}. Reinstall tailgraph in a new Python 3.15 environment.")


def _describe_python() -> str:
    return f"{platform.python_version()}, {sys.executable}"


def _check_device(device_name: str) -> str:
    """Compute on the device. With `auto`, warn if there is an NVIDIA driver but torch finds no GPU that it supports."""
    device = choose_device(device_name)
    try:
        torch.ones(2, 2, device=device).square().sum().item()
    except RuntimeError as error:
        raise InputError(
            f"A test computation on {device} failed: {str(error).splitlines()[0].rstrip('.')}. "
            "Free the GPU's memory, install a build of torch that supports it, or pass --device cpu."
        ) from None
    if device.type == "cuda":
        return f"torch {torch.__version__} on {device}, {torch.cuda.get_device_name(device)}"
    if device_name == "auto" and shutil.which("nvidia-smi"):
        raise _CheckWarning(
            f"An NVIDIA driver is installed, but torch {torch.__version__} finds no GPU that it supports, so "
            "training uses the CPU. Check CUDA_VISIBLE_DEVICES, or install a build of torch for the GPU and the CUDA "
            "version that nvidia-smi shows."
        )
    return f"torch {torch.__version__} on the CPU, threads: {torch.get_num_threads()}"


def _check_dgl() -> str:
    sample_edges(np.zeros(2, np.int64), 1)  # calls DGL's compiled library
    return DGL_VERSION


def _check_text_encoder() -> str:
    """Look for the encoder that an English dataset gets by default. Training works without that of `auto`."""
    if not (reference := get_default_text_encoder()):
        return "disabled by TAILGRAPH_TEXT_ENCODER"
    if reference != AUTO:
        return find_encoder(reference).reference
    try:
        return find_encoder(get_default_reference("en")).reference
    except MissingEncoderError as error:
        raise _CheckWarning(f"{error} Training works without it, but is less accurate.") from None


def _find_existing_ancestor(path: Path) -> Path:
    """Return `path` if it exists, or else its nearest parent that does."""
    return next(filter(os.path.lexists, [path, *path.parents]))


def _check_writable(directory: Path, variable_name: str) -> str:
    """Check that `directory` is writable or can be created. `variable_name` is the environment variable for it."""
    try:
        with tempfile.TemporaryFile(dir=_find_existing_ancestor(directory)):
            return str(directory)
    except OSError as error:
        raise InputError(f"{directory}: {error.strerror}. Set {variable_name} to a writable directory.") from None


def _check_disk_space(workspace: Workspace) -> str:
    """Check the workspace's free space, less the size of the embedded store, which a rebuild copies."""
    free_bytes = shutil.disk_usage(_find_existing_ancestor(workspace.home)).free
    has_embedded_store = os.path.lexists(workspace.store_path) and not uses_neo4j()
    store_bytes = workspace.store_path.stat().st_size if has_embedded_store else 0
    if free_bytes < store_bytes + _RECOMMENDED_FREE_BYTES:
        raise (InputError if free_bytes < store_bytes + _MIN_FREE_BYTES else _CheckWarning)(
            f"Only {decimal(free_bytes)} is free. Run `tailgraph remove old`, or set TAILGRAPH_HOME to a larger disk."
        )
    return f"{decimal(free_bytes)} free"


def _check_data_directory(data_directory: str | None) -> str:
    if (directory := resolve_data_directory(data_directory)) is None:
        return f"built-in datasets are downloaded to {_check_writable(get_cache_directory(), 'TAILGRAPH_HOME')}"
    if not (os.access(directory, os.R_OK | os.X_OK) and directory.is_dir()):
        raise InputError(
            f"{directory} is not a readable directory. "
            "Correct --data or TAILGRAPH_DATA, or omit both to download the datasets."
        )
    return f"built-in datasets are read from {directory}"


def _check_store(workspace: Workspace) -> str:
    """List the store's datasets. Warn of an interrupted write, a locked store, or NEO4J_* without NEO4J_URI."""
    if not uses_neo4j():
        import_module("ladybug")  # `inspect_store` imports it only if the store exists
        neo4j_variables = "NEO4J_USERNAME", "NEO4J_PASSWORD", "NEO4J_DATABASE"
        if unused_variables := [name for name in neo4j_variables if os.environ.get(name)]:
            raise _CheckWarning(
                f"{unused_variables[0]} is set, but the embedded store is used. To use Neo4j, also set NEO4J_URI."
            )
        if is_locked(workspace.get_lock_path("store")):
            raise _CheckWarning("Another process has locked the embedded store, so it was not checked. Retry later.")
    store = inspect_store(workspace)
    if problem := store.problem or next((dataset.problem for dataset in store.datasets if dataset.problem), None):
        raise InputError(problem)
    if interrupted_names := [dataset.name for dataset in store.datasets if dataset.state == "interrupted"]:
        raise _CheckWarning(
            f"The dataset '{interrupted_names[0]}' is partially written. "
            "Run `tailgraph ingest` on it, or delete it with `tailgraph remove dataset`."
        )
    return f"{store.engine}, {store.place}: {', '.join(dataset.name for dataset in store.datasets) or 'no dataset yet'}"


def _run_neo4j_checks() -> Iterator[HealthCheckResult]:
    try:
        connection = BoltConnection(os.environ)
    except InputError:
        return  # the store check has reported the cause
    with closing(connection):
        yield _run_check("Neo4j version", lambda: _check_neo4j_version(connection))
        yield _run_check("Neo4j rights", lambda: _check_neo4j_privileges(connection))
        yield _run_check("Neo4j constraints", lambda: _check_neo4j_constraints(connection))


def _check_neo4j_version(connection: BoltConnection) -> str:
    server_version, edition = neo4j_checks.get_server_version(connection)
    if Version(server_version.partition("-")[0]).release < neo4j_checks.MIN_TESTED_VERSION:  # Aura reports 5.27-aura
        raise _CheckWarning(f"Neo4j {server_version} is older than any tested version. Upgrade to 5.26 or later.")
    return f"{server_version}, {edition}"


def _check_neo4j_privileges(connection: BoltConnection) -> str:
    neo4j_checks.check_privileges(connection)
    return f"'{connection.user}' has write access, and the indexes exist or can be created"


def _check_neo4j_constraints(connection: BoltConnection) -> str:
    if constraints := neo4j_checks.find_conflicting_constraints(connection):
        raise _CheckWarning(
            f"{'; '.join(constraints)} would also apply to tailgraph's nodes: if tailgraph and another application "
            f"write the same value, the second write fails. {DEDICATED_DATABASE_HINT}"
        )
    return "no constraint of another application applies to tailgraph's nodes"


def _check_prefect() -> str:
    # The first use of a name from `flows.runtime.server` imports Prefect, which creates its home directory.
    with _remove_if_created(Path(os.environ.get("PREFECT_HOME") or "~/.prefect").expanduser()):
        if server_url := check_configured_server():
            return f"{version('prefect')}, with the server at {server_url}"
        return f"{version('prefect')}, with a local server in {_check_writable(get_prefect_home(), 'PREFECT_HOME')}"


@contextmanager
def _remove_if_created(directory: Path) -> Iterator[None]:
    """Remove `directory` on exit if it did not exist on entry and is empty."""
    existed = os.path.lexists(directory)
    try:
        yield
    finally:
        if not existed:
            with suppress(OSError):
                directory.rmdir()
