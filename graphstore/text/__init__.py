"""Tokenize and normalize text. Ingest and serving share this package, so it does not access the store."""
