"""Atomic writes, locks, the cache, TOML files and format versions."""
