"""A dataset's state in the store, incremental writes and consistent reads."""
