"""Infer a manifest from the files in a directory, for `tailgraph init`."""

from graphstore.discovery.scan import DRAFT_FILE_NAME, DirectoryScan, IncompleteScanError, scan_directory

__all__ = ["DRAFT_FILE_NAME", "DirectoryScan", "IncompleteScanError", "scan_directory"]
