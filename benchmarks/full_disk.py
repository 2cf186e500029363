"""Fill the disk at many moments of each command: `python -m benchmarks.full_disk [--mount DIRECTORY]`.

DIRECTORY must be a small, empty file system of its own, such as `mount -t tmpfs -o size=128m tmpfs DIRECTORY`, and is
filled to leave a varying number of bytes. Without it, the file size limit varies instead. Each failure must be an exit
with code 2 and one message, and the same command must then succeed. The first mismatch raises AssertionError.
"""

import argparse
import multiprocessing
import os
import resource
import shutil
import sys
import tempfile
from collections import Counter
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np

from benchmarks.random_dataset import RandomDataset
from graphstore import steps
from graphstore.engines import open_store
from graphstore.manifest import load_manifest
from graphstore.schema import EDGES, NODES
from graphstore.schema.digests import compute_table_digests
from graphstore.workspace import Workspace
from tailgraph import cli

_MAX_MOUNT_BYTES = 2**30  # a larger file system is probably in use
_TINY_OPTIONS = ["--device=cpu", "--model=bprmf", "--set=epochs=2", "--set=members=1", "--set=least_steps=4"]
_PRELOADED_MODULES = [
    "flows.jobs.training",
    "graphstore.engines.ladybug",
    "graphstore.export.snapshot",
    "graphstore.ingest.sources",
    "graphstore.store.load",
    "models.train",
]


@contextmanager
def limit_file_size(byte_count):
    """Make each write of this process beyond the offset `byte_count` fail with EFBIG."""
    previous_limits, previous_flag = resource.getrlimit(resource.RLIMIT_FSIZE), sys.dont_write_bytecode
    sys.dont_write_bytecode = True
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, previous_limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, previous_limits)
        sys.dont_write_bytecode = previous_flag


@contextmanager
def limit_free_space(directory, byte_count):
    """Fill the file system of `directory`, except for `byte_count` bytes."""
    with tempfile.TemporaryFile(dir=directory) as file:
        with suppress(OSError):  # the file's own metadata may take the last blocks
            os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(directory).free - byte_count)
        yield


def _run_in_child(arguments, output_descriptor, limit):
    sys.argv = ["tailgraph", *arguments]
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    os.dup2(output_descriptor, 2)
    sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__  # pytest replaces them
    with limit:
        cli.main()


def run_command(arguments, limit):
    """Run `tailgraph` in a forked process, within the context `limit`. Return its exit code and standard error."""
    read_descriptor, write_descriptor = os.pipe()
    process = multiprocessing.get_context("fork").Process(
        target=_run_in_child, args=(arguments, write_descriptor, limit)
    )
    process.start()
    os.close(write_descriptor)
    with os.fdopen(read_descriptor) as output:
        stderr = output.read()
    process.join()
    return process.exitcode, stderr


def _run_expecting_success(*arguments):
    exit_code, stderr = run_command(arguments, nullcontext())
    assert exit_code == 0, stderr


def read_dataset_digests(workspace, dataset):
    """Return the digest of each table of `dataset` in the store."""
    with open_store(workspace, read_only=True) as store:
        nodes = {label: store.read_nodes(dataset, label) for label in NODES}
        edges = {edge: store.read_edges(dataset, edge) for edge in EDGES}
    return compute_table_digests(nodes) | compute_table_digests(edges)


def _read_output_files(workspace):
    directories = workspace.snapshots_directory, workspace.runs_directory
    return {path: path.read_bytes() for directory in directories for path in directory.glob("*/*") if path.is_file()}


def _run_under_each_limit(workspace, arguments, limits_by_size, dataset):
    """Run a command from one state of `workspace` under each limit, and return the number of each exit code.

    The workspace is left as an undisturbed command leaves it. If `dataset` is set, its snapshots are compared.
    """
    files_before, digests_before = _read_output_files(workspace), read_dataset_digests(workspace, "shop")
    exit_codes, snapshot_names = Counter(), set()
    with tempfile.TemporaryDirectory() as backup_directory:
        shutil.copytree(workspace.home, backup_directory, dirs_exist_ok=True)

        def restore_workspace():
            shutil.rmtree(workspace.home)
            shutil.copytree(backup_directory, workspace.home)

        for byte_count, make_limit in [*limits_by_size.items(), ("unlimited", nullcontext)]:
            for _ in range(2):  # the second attempt has to recover without enough space
                exit_code, stderr = run_command(arguments, make_limit())
                context = f"{arguments[0]} with {byte_count} bytes exited with {exit_code}: {stderr}"
                exit_codes[exit_code] += 1
                if exit_code == 0:
                    break
                assert exit_code == 2 and stderr.count("Error") == 1 and "Traceback" not in stderr, context
                assert f"Not enough space on the disk of {workspace.home}" in stderr.splitlines()[-1], context
                assert files_before.items() <= _read_output_files(workspace).items(), context
                assert not [*workspace.home.rglob("*.partial*"), *workspace.home.rglob(".tmp*")], context
            else:
                _run_expecting_success(*arguments)
            assert read_dataset_digests(workspace, "shop") == digests_before, context
            if dataset:
                _run_expecting_success("export", dataset)
                snapshot_names.add(steps.find_snapshot(workspace, load_manifest(dataset)).name)
                assert len(snapshot_names) == 1, context
            restore_workspace()
    _run_expecting_success(*arguments)
    return dict(exit_codes)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mount", type=Path, metavar="DIRECTORY")
    parser.add_argument("--count", type=int, default=20, help="the number of limits for each command")
    parser.add_argument("--only", nargs="+", metavar="COMMAND", help="the commands to limit; by default, all")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.mount and not (options.mount.is_mount() and shutil.disk_usage(options.mount).total <= _MAX_MOUNT_BYTES):
        parser.error(f"--mount must be the mount point of a file system of at most {_MAX_MOUNT_BYTES:,} bytes")
    make_limit = partial(limit_free_space, options.mount) if options.mount else limit_file_size
    for name in _PRELOADED_MODULES:
        import_module(name)
    with tempfile.TemporaryDirectory(dir=options.mount) as home, tempfile.TemporaryDirectory() as sources:
        os.environ.update(NEO4J_URI="", TAILGRAPH_HOME=home)
        workspace, rng = Workspace.at(), np.random.default_rng(options.seed)
        shop, other = Path(sources, "shop"), Path(sources, "other")
        RandomDataset(0).write_files(shop)
        _run_expecting_success("train", str(shop), *_TINY_OPTIONS)

        def write_other_dataset(seed):
            RandomDataset(seed, 100).write_files(other)
            manifest_path = other / "dataset.toml"
            manifest_path.write_text(manifest_path.read_text().replace('"shop"', '"other"'))

        # The edit seed, the command, and about the most bytes that it writes.
        for seed, arguments, max_bytes in [
            (1, ["ingest", str(other)], 8e6),
            (1, ["materialize", str(other)], 6e6),
            (1, ["export", str(other)], 1e6),
            (2, ["ingest", str(other), "--force"], 8e6),
            (2, ["export", str(other)], 6e6),
            (2, ["train", str(other), *_TINY_OPTIONS], 4e6),
            (2, ["evaluate", "latest", "--tail=2", "--device=cpu"], 1e5),
            (2, ["remove", "dataset", "other", "--yes"], 2e7),
        ]:
            write_other_dataset(seed)
            if options.only and arguments[0] not in options.only:
                _run_expecting_success(*arguments)
                continue
            if not options.mount and max_bytes > 5e6:  # the command writes the store, and the limit is an offset in it
                max_bytes += workspace.store_path.stat().st_size
            byte_counts = [0, *sorted((max_bytes * rng.random(options.count - 1) ** 2).astype(int).tolist())]
            dataset = str(other) if arguments[0] in ("ingest", "materialize", "export") else None
            limits_by_size = {byte_count: partial(make_limit, byte_count) for byte_count in byte_counts}
            exit_codes = _run_under_each_limit(workspace, arguments, limits_by_size, dataset)
            print(f"{arguments[0]}, all recovered. Attempts by exit code: {exit_codes}", flush=True)


if __name__ == "__main__":
    main()
