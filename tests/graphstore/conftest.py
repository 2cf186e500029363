"""Fixtures that write small datasets, build their snapshots and read the store."""

import json

import pytest

from graphstore import steps
from graphstore.engines import open_store
from graphstore.manifest import load_manifest
from graphstore.schema import EDGES, NODES
from graphstore.snapshot import Snapshot
from tests.graphstore.loopback_server import run_loopback_server

FILE_NAMES = {
    "items": "items.csv",
    "dialogues": "dialogues.jsonl",
    "interactions": "interactions.csv",
    "reviews": "reviews.jsonl",
    "knowledge": "facts.tsv",
    "conceptnet": "words.tsv",
}


def _format_source(role, content):
    if isinstance(content, str):
        return content
    if role == "conceptnet":
        lines = [f'/a/x\t/r/RelatedTo\t/c/en/{head}\t/c/en/{tail}\t{{"weight": 1.0}}' for head, tail in content]
    elif role == "knowledge":
        lines = ["\t".join(fact) for fact in content]
    else:
        lines = [json.dumps(record) for record in content]
    return "".join(f"{line}\n" for line in lines)


@pytest.fixture
def write_dataset(tmp_path):
    """Return a function that writes a dataset and loads its manifest. A source is file text or a list of records."""

    def write_sources(sources, name="shop", language="en", overrides=None):
        directory = tmp_path / name
        directory.mkdir(exist_ok=True)
        manifest_text = f'name = "{name}"\nlanguage = "{language}"\n'
        for role, content in sources.items():
            (directory / FILE_NAMES[role]).write_text(_format_source(role, content), encoding="utf-8")
            manifest_text += f'{role} = "{FILE_NAMES[role]}"\n'
        (directory / "dataset.toml").write_text(manifest_text, encoding="utf-8")
        return load_manifest(directory, overrides=overrides)

    return write_sources


@pytest.fixture
def write_directory(tmp_path):
    """Return a function that writes `files`, a mapping from relative path to content, and returns their directory."""

    def write_files(files, name="My Shöp"):
        for relative_path, content in files.items():
            (tmp_path / name / relative_path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name / relative_path).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write_files


@pytest.fixture
def shop():
    """Return the sources of a dataset that is small enough to compute its results by hand."""

    def make_dialogue(dialogue_id, user_id, split, user_text, assistant_text):
        messages = [{"role": "user", "text": user_text}, {"role": "assistant", "text": assistant_text}]
        return {"id": dialogue_id, "user_id": user_id, "split": split, "messages": messages}

    return {
        "items": "item_id,title,uri,genres,description\n"
        "007,Alien (1979),http://x.test/resource/Alien,horror|science fiction,A monster in space\n"
        "NA,The Thing (1982),,horror,A monster in the snow\n"
        "3,Toy Story (1995),,comedy,\n"
        "4,Blade Runner (1982),,,\n",
        "dialogues": [
            make_dialogue("d1", "ann", "train", "I loved Alien, so scary", "Try The Thing (1982), so scary"),
            make_dialogue("d2", "bob", "train", "Anything by Ridley Scott?", "Alien or Blade Runner"),
            make_dialogue("d3", "ann", "valid", "No horror please", "Toy Story"),
            make_dialogue("d4", None, "test", "Something funny", "Toy Story"),
        ],
        "interactions": "user_id,item_id,rating,timestamp\nann,007,5,10\nann,3,3.5,20\ncyd,NA,4,30\ncyd,4,4,40\n",
        "reviews": [{"item_id": "007", "text": "A scary monster"}, {"item_id": "NA", "text": "Snow, and a monster"}],
        "knowledge": [
            ("http://x.test/resource/Alien", "director", "http://x.test/resource/Ridley_Scott"),
            ("4", "director", "http://x.test/resource/Ridley_Scott"),
            ("NA", "director", "http://x.test/resource/John_Carpenter"),
        ],
        "conceptnet": [("scary", "monster"), ("space", "star"), ("funny", "joke"), ("snow", "cold")],
    }


@pytest.fixture
def build_snapshot():
    """Return a function that runs the three ETL steps separately and loads the snapshot."""

    def run_etl(workspace, manifest):
        steps.ingest(workspace, manifest)
        steps.materialize_dataset(workspace, manifest)
        return Snapshot.load(steps.export(workspace, manifest))

    return run_etl


@pytest.fixture
def read_store_contents():
    """Return a function that reads all nodes and relationships of a dataset as sorted rows, keyed by table."""

    def read_rows(workspace, dataset="shop"):
        with open_store(workspace, read_only=True) as store:
            frames = {label: store.read_nodes(dataset, label) for label in NODES}
            frames |= {edge: store.read_edges(dataset, edge) for edge in EDGES}
        return {name: sorted(frame.to_numpy().tolist()) for name, frame in frames.items()}

    return read_rows


@pytest.fixture
def use_neo4j(empty_neo4j, monkeypatch):
    """Return a function that selects an empty Neo4j as the store. Its keyword arguments override NEO4J_* variables."""

    def set_neo4j_variables(**overrides):
        for name, value in (empty_neo4j | overrides).items():
            monkeypatch.setenv(name, value)

    return set_neo4j_variables


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Yield a loopback HTTP server that is also the download mirror, with an empty cache and no retry delays."""
    with run_loopback_server() as loopback_server:
        monkeypatch.setenv("TAILGRAPH_HOME", str(tmp_path / "workspace"))
        monkeypatch.setenv("TAILGRAPH_MIRROR", loopback_server.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr("graphstore.remote.http_client.RETRY_DELAY_SECONDS", (0, 0))
        yield loopback_server
