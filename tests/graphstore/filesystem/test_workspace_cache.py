"""Caches follow the workspace that a caller names."""

import pytest
import rdflib

from graphstore import steps
from graphstore.filesystem.cache import get_cache_directory, use_workspace_cache
from graphstore.workspace import Workspace
from tests.graphstore.knowledge_datasets import build_zip, write_knowledge_dataset


@pytest.fixture
def user_cache(tmp_path, server, monkeypatch):
    """Unset TAILGRAPH_HOME, and return the user's cache directory."""
    monkeypatch.delenv("TAILGRAPH_HOME")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "user"))
    return tmp_path / "user" / "tailgraph"


def test_steps_write_only_to_cache_of_named_workspace(tmp_path, server, user_cache):
    server.files["/facts.zip"] = build_zip({"a.tsv": "1\tby\tAnn\n"})
    source = {"url": f"{server.url}/facts.zip", "member": "a.tsv"}
    manifest = write_knowledge_dataset(tmp_path, {"1": "A"}, knowledge=source)
    steps.find_snapshot(Workspace.at(tmp_path / "caller"), manifest.with_graph(rdflib.Graph()))
    steps.ingest(Workspace.at(tmp_path / "caller"), manifest)
    assert sorted(path.name for path in tmp_path.glob("caller/cache/*/*/[!.]*")) == ["a.tsv", "facts.zip"]
    assert not user_cache.exists()
    assert get_cache_directory() == user_cache


def test_named_workspace_overrides_variable_and_default_workspace_uses_user_cache(tmp_path, user_cache, monkeypatch):
    with use_workspace_cache(Workspace.at().home):
        assert get_cache_directory() == user_cache
    monkeypatch.setenv("TAILGRAPH_HOME", str(tmp_path / "variable"))
    assert get_cache_directory() == tmp_path / "variable" / "cache"
    with use_workspace_cache(tmp_path / "flow"):
        assert get_cache_directory() == tmp_path / "flow" / "cache"
