"""A marker that limits the fixture `workspace`, which otherwise runs a test on both engines."""

import pytest

# For behaviour that is implemented above the `Store` interface, in code that other tests run on Neo4j.
embedded_store_only = pytest.mark.parametrize("workspace", ["ladybug"], indirect=True)
