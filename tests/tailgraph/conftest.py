"""Fixtures shared by the tests of the `tailgraph` package."""

import pytest

from tests.tailgraph.cli.maintenance.cli_helpers import unpack_fixture
from tests.tailgraph.forking_shell import ForkingShell


@pytest.fixture
def shell(tmp_path):
    return ForkingShell(tmp_path)


@pytest.fixture
def films_directory(tmp_path):
    """The directory of `films`: 36 films of the sample, with all of its kinds of source, which load much faster."""
    unpack_fixture("full-store-2", tmp_path, "films")
    return tmp_path / "films"
