"""Hatch build hook that bundles DGL 1.1.3 into tailgraph's wheel.

DGL publishes no wheel for Python 3.15. Its CPython 3.11 wheel falls back to ctypes when its Cython extension does
not load, so the same files run on 3.15.
"""

import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any, override

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from packaging.tags import platform_tags

DGL_REQUIREMENT = "dgl==1.1.3"  # the latest release that imports with current torch
DGL_SHA256_BY_PLATFORM = {
    "manylinux1_x86_64": "3fa4dde6e07768a2ca73f04fb8d3e585513f74987be911c4c1e97b94fedfcbe0",
    "manylinux2014_aarch64": "a8930e9de0d9cc38dc2b9c6d96023c2ce59fc5ee08e9bca028bb04f0e622244e",
    "macosx_11_0_arm64": "dfc13441376b47de7c7bba243bc3edfbcbe78e72c4d4d9cdb502b86d4db41ee4",
    "macosx_11_0_x86_64": "4ec1292af37adc3d357290067789fa37b7acaaaf9b3ade6b183e10641c29ecd3",
}


def select_platform(compatible_platforms: Iterable[str]) -> str:
    """Return the first platform tag in `compatible_platforms` for which DGL has a wheel."""
    for platform in compatible_platforms:
        if platform in DGL_SHA256_BY_PLATFORM:
            return platform
    raise RuntimeError(
        f"tailgraph needs {DGL_REQUIREMENT}, which has no wheel for this platform. "
        f"Supported platforms: {', '.join(DGL_SHA256_BY_PLATFORM)}."
    )


def download_dgl_wheel(platform: str, output_directory: Path) -> Path:
    """Download DGL's wheel from pip's configured index, and return its path. pip verifies the SHA-256."""
    requirements_file = output_directory / "requirements.txt"
    requirements_file.write_text(f"{DGL_REQUIREMENT} --hash=sha256:{DGL_SHA256_BY_PLATFORM[platform]}\n", "utf-8")
    options = ["--no-deps", "--only-binary=:all:", "--python-version=3.11", f"--platform={platform}"]
    paths = [f"--requirement={requirements_file}", f"--dest={output_directory}"]
    subprocess.run([sys.executable, "-m", "pip", "download", "--require-hashes", *options, *paths], check=True)
    (wheel,) = output_directory.glob("*.whl")
    return wheel


def fix_invalid_escapes(module: Path) -> None:
    """Escape the backslashes of DGL's one docstring that raises a SyntaxWarning, and mark `module` as modified."""
    source = module.read_bytes().replace(rb"\Phi", rb"\\Phi").replace(rb"\mathrm{offsets}", rb"\\mathrm{offsets}")
    module.write_bytes(source + b"\n# Modified by tailgraph: escaped the backslashes in segment_reduce's docstring.\n")


class BundleDglHook(BuildHookInterface[Any]):
    """Adds the `dgl` package and its licence to standard and editable wheels."""

    @override
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        platform = select_platform(platform_tags())
        self._temporary_directory = tempfile.TemporaryDirectory()
        directory = Path(self._temporary_directory.name)
        with zipfile.ZipFile(download_dgl_wheel(platform, directory)) as archive:
            archive.extractall(directory)
        package = directory / "dgl"
        fix_invalid_escapes(package / "backend" / "backend.py")
        # DGL's wheel names its licence but does not include the text.
        shutil.copyfile(Path(self.root, "licenses", "Apache-2.0.txt"), package / "LICENSE")
        build_data["force_include"][str(package)] = "dgl"
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-{platform}"

    @override
    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._temporary_directory.cleanup()
