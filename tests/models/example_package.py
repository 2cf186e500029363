"""The example package of docs/python-api.md, which registers two custom models."""

import sys
import tomllib
from contextlib import contextmanager

import pytest

from models.registry import ENTRY_POINT_GROUP
from tests.docs.pages import REPOSITORY_ROOT, find_code_blocks

PAGE_PATH = REPOSITORY_ROOT / "docs" / "python-api.md"
# Contents by path. A code block that is a file starts with the comment "# PATH".
EXAMPLE_FILES = {block.content.split()[1]: block.content for block in find_code_blocks(PAGE_PATH, "python", "toml")}
ENTRY_POINTS = tomllib.loads(EXAMPLE_FILES["mine/pyproject.toml"])["project"]["entry-points"][ENTRY_POINT_GROUP]


@contextmanager
def install_example_package(directory, source=EXAMPLE_FILES["mine/my_models.py"], entry_points=ENTRY_POINTS):
    """Write the files that pip would install to `directory`, and keep it on `sys.path` within the context."""
    metadata_directory = directory / "my_models-0.1.dist-info"
    metadata_directory.mkdir(parents=True, exist_ok=True)
    (metadata_directory / "METADATA").write_text("Name: my-models\nVersion: 0.1\n")
    (metadata_directory / "entry_points.txt").write_text(
        "\n".join([f"[{ENTRY_POINT_GROUP}]", *map(" = ".join, entry_points.items())])
    )
    (directory / "my_models.py").write_text(source)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(directory)
        try:
            yield
        finally:
            sys.modules.pop("my_models", None)
