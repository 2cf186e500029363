"""Find the items and entities that a message mentions. Ingest and serving share this package."""
