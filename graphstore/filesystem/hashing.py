"""Hashes of text, for cache keys and fingerprints."""

import hashlib


def hash_text(text: str, length: int) -> str:
    """Return the first `length` hexadecimal digits of the SHA-256 of `text` in UTF-8."""
    return hashlib.sha256(text.encode()).hexdigest()[:length]
