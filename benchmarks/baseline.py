"""Run another commit of tailgraph, so that a benchmark measures a ratio in one run.

`git worktree add DIRECTORY 91dc16d` creates a checkout for `--baseline`. It runs with this environment's packages.
"""

import argparse
import os
from pathlib import Path

CURRENT_CHECKOUT = Path(__file__).resolve().parents[1]


def add_baseline_argument(parser: argparse.ArgumentParser) -> None:
    """Add the option `--baseline CHECKOUT` to `parser`."""
    parser.add_argument(
        "--baseline",
        type=lambda path: Path(path).resolve(strict=True),
        metavar="CHECKOUT",
        help="also measure the commit that is checked out in this directory",
    )


def make_environment(checkout: Path = CURRENT_CHECKOUT, **variables: str) -> dict[str, str]:
    """Return the environment of a subprocess that imports tailgraph from `checkout`, whatever its working directory."""
    return os.environ | {"PYTHONPATH": str(checkout), "PYTHONSAFEPATH": "1"} | variables
