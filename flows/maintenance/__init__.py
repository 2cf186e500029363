"""List, prune and remove the contents of a workspace. This package imports neither Prefect nor torch."""
