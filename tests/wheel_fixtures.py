"""Fixtures that build the wheel, and install it without the dev extra."""

import os
import sys
import sysconfig
from importlib.metadata import distributions
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from uv import find_uv_bin

from tests.tailgraph.shell import Shell

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    """The wheel's path. uv builds it from the sdist, which checks that the sdist is complete."""
    shell = Shell(tmp_path_factory.mktemp("built"))
    shell.run_expecting_success(find_uv_bin(), "build", "--python", sys.executable, "--out-dir", "dist", ROOT)
    (wheel,) = shell.working_directory.glob("dist/*.whl")
    return wheel


def link_bytecode(venv_directory):
    """Let the packages in `venv_directory` use the bytecode caches of the same packages in this environment.

    Python ignores a cached file unless its source has the same size and modification time.
    """
    own_directory = Path(sysconfig.get_path("purelib"))
    new_directory = Path(sysconfig.get_path("purelib", vars={"base": venv_directory}))
    for cache_directory in own_directory.glob("*/**/__pycache__"):
        link_path = new_directory / cache_directory.relative_to(own_directory)
        if link_path.parent.is_dir() and not link_path.is_relative_to(new_directory / "dgl"):  # DGL is in the wheel
            link_path.symlink_to(cache_directory)


@pytest.fixture(scope="session")
def venv_directory():
    """An empty directory on this environment's file system, where uv links its cached files instead of copying them."""
    with TemporaryDirectory(dir=sys.prefix) as directory:
        yield Path(directory)


@pytest.fixture(scope="session")
def wheel_variables(wheel, venv_directory, tmp_path_factory):
    """The environment variables that select a new virtual environment with the wheel and its dependencies."""
    directory = tmp_path_factory.mktemp("installed")
    shell, constraints_path = Shell(directory), directory / "constraints.txt"
    # The versions that the other tests use, which are already in uv's cache.
    packages = (package for package in distributions() if package.name != "tailgraph")
    constraints_path.write_text("".join(f"{package.name}=={package.version}\n" for package in packages))
    shell.run_expecting_success(find_uv_bin(), "venv", "--python", sys.executable, venv_directory)
    shell.run_expecting_success(
        find_uv_bin(), "pip", "install", "--python", venv_directory, "--constraints", constraints_path, wheel
    )
    link_bytecode(venv_directory)
    shell.environment |= (variables := {"PATH": f"{venv_directory / 'bin'}:{os.defpath}", "PYTHONPATH": ""})
    models_path = shell.run_expecting_success("python", "-Pc", "import models; print(models.__file__)").stdout
    assert Path(models_path).is_relative_to(venv_directory)
    assert "No module named 'pytest'" in shell.run_command("python", "-c", "import pytest").stderr
    return variables
