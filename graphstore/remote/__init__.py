"""Fetch remote sources into the cache, where the readers open them as local files."""
