"""Resolving an encoder's reference to local files, and the commands that fetch and report it."""

import json

import pytest

from graphstore.errors import InputError
from models.metadata.plan import Plan, make_plan
from models.text.encoder import TextEncoder
from models.text.encoder_files import can_resolve_to, fetch_encoder, find_encoder, get_default_reference
from tailgraph.cli import health_checks
from tests.graphstore.loopback_server import LoopbackHandler, run_loopback_server
from tests.tailgraph.cli.maintenance.cli_helpers import get_cli_json

ENGLISH = get_default_reference("en")


@pytest.fixture
def model_directory(tmp_path):
    (directory := tmp_path / "my@model").mkdir()
    (directory / "model.safetensors").write_bytes(b"weights")
    return directory


def test_default_depends_on_language_model_and_environment(monkeypatch):
    assert "all-MiniLM-L6-v2@" in ENGLISH
    assert "multilingual" in get_default_reference("zh")
    assert make_plan().text_encoder == ""
    monkeypatch.delenv("TAILGRAPH_TEXT_ENCODER")
    assert [make_plan(model).text_encoder for model in ("hycorec", "awing")] == ["auto", "auto"]
    assert {make_plan(model).text_encoder for model in ("mhim", "kbrd", "bprmf", "ease")} == {""}
    assert {make_plan(model, "paper").text_encoder for model in ("hycorec", "awing")} == {""}
    released_plan = make_plan().to_json()
    del released_plan["config"]["text_encoder"]
    assert Plan.from_json(released_plan).text_encoder == ""


@pytest.mark.parametrize("reference", ["all-MiniLM-L6-v2", "sentence-transformers/all-MiniLM-L6-v2", ENGLISH])
def test_default_encoder_name_resolves_to_pinned_revision(encoder, reference):
    assert find_encoder(reference).reference == ENGLISH
    assert can_resolve_to(reference, ENGLISH)
    assert not can_resolve_to(reference, "")


def test_directory_is_pinned_by_content(model_directory, monkeypatch):
    monkeypatch.chdir(model_directory.parent)
    files = find_encoder("my@model")
    assert files.directory == model_directory
    assert can_resolve_to("./my@model", files.reference)
    assert not can_resolve_to("all-MiniLM-L6-v2", files.reference)
    (model_directory / "notes.md").write_text("This file is not part of the model.")
    assert find_encoder(files.reference) == files
    (model_directory / "model.safetensors").write_bytes(b"other weights")
    with pytest.raises(InputError, match="has changed since the run was trained"):
        find_encoder(files.reference)


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ("someone/model@v2", "is missing. Download it with `tailgraph fetch-encoder someone/model@v2`"),
        (ENGLISH, "`tailgraph fetch-encoder sentence-transformers/all-MiniLM-L6-v2`"),
        ("./absent", "absent is not a directory"),
        (".", "has no .safetensors file"),
        ("two words", "neither a directory nor a valid hub name"),
    ],
)
def test_unusable_reference_is_explained(empty_hub_cache, tmp_path, monkeypatch, reference, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        find_encoder(reference)


def test_only_fetching_contacts_the_hub(empty_hub_cache, monkeypatch):
    with run_loopback_server() as hub:
        monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", hub.url)
        with pytest.raises(InputError, match="is missing"):
            find_encoder("someone/model")
        assert hub.responses == []
        with pytest.raises(InputError, match=r"someone/model cannot be downloaded: .*404"):
            fetch_encoder("someone/model")


@pytest.mark.parametrize("setting", ["HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"])
def test_download_succeeds_with_timeout_above_system_limit(empty_hub_cache, monkeypatch, setting):
    commit, listing = "1" * 40, [{"type": "file", "path": "model.safetensors", "size": 7, "oid": "2" * 40}]
    monkeypatch.setattr(f"huggingface_hub.constants.{setting}", 1_500_000_000)
    monkeypatch.setattr(LoopbackHandler, "do_HEAD", LoopbackHandler.do_GET, raising=False)
    with run_loopback_server() as hub:
        monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", hub.url)
        monkeypatch.setattr(
            "huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", hub.url + "/{repo_id}/{revision}/{filename}"
        )
        hub.files[f"/api/models/someone/model/tree/{commit}"] = json.dumps(listing).encode()
        hub.files[f"/someone/model/{commit}/model.safetensors"] = b"weights"
        hub.faults = ["", (200, {"X-Repo-Commit": commit})]  # the second request reads the file's metadata
        files = fetch_encoder(f"someone/model@{commit}")
    assert (files.directory / "model.safetensors").read_bytes() == b"weights"


def test_code_in_encoder_directory_is_not_run(model_directory, tmp_path):
    (model_directory / "custom.py").write_text(f"open({str(tmp_path / 'executed')!r}, 'w')\nclass Module: ...\n")
    module = {"idx": 0, "name": "0", "path": "", "type": "custom.Module"}
    (model_directory / "modules.json").write_text(json.dumps([module]))
    with pytest.raises(InputError, match="cannot be loaded"):
        TextEncoder(find_encoder(str(model_directory))).encode_messages(["hello"])
    assert not (tmp_path / "executed").exists()


def test_fetch_command_and_doctor_report_the_encoder(encoder, request, monkeypatch):
    def check_encoder():
        return health_checks._run_check("text encoder", health_checks._check_text_encoder)

    assert get_cli_json("fetch-encoder") == {"encoder": ENGLISH, "directory": str(encoder.files.directory)}
    monkeypatch.delenv("TAILGRAPH_TEXT_ENCODER")
    assert check_encoder()[1:] == ("ok", ENGLISH)
    request.getfixturevalue("empty_hub_cache")
    assert check_encoder().result == "warning"
    assert "tailgraph fetch-encoder" in check_encoder().detail
