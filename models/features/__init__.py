"""Item features that are computed from a snapshot."""
