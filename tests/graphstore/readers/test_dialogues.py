"""Reading of the native, ReDial and TG-ReDial dialogue formats."""

import json
import pickle
from pathlib import Path

import pytest

from graphstore.errors import InputError
from graphstore.manifest import load_manifest
from graphstore.manifest.source import Source
from graphstore.readers.catalogue.items import Catalogue, read_items
from graphstore.readers.dialogues import read_dialogues
from graphstore.splitting.dialogues import assign_splits

TITLES = {"1": "Alien (1979)", "2": "功夫(2004)"}


def read_and_split_dialogues(sources, catalogue):
    dialogues = read_dialogues(sources, catalogue)
    assign_splits(dialogues)
    return dialogues


@pytest.fixture
def read_records(tmp_path):
    """Return a function that writes records or bytes to a source file and reads its dialogues."""

    def write_and_read(records, **options):
        content = records if isinstance(records, bytes) else "\n".join(map(json.dumps, records)).encode()
        (tmp_path / "dialogues").write_bytes(content)
        sources = [Source(path=tmp_path / "dialogues", **options)]
        return read_and_split_dialogues(sources, Catalogue(TITLES, {item_id: item_id for item_id in TITLES}))

    return write_and_read


def build_record(dialogue_id=1, split=None, **message_fields):
    return {"id": dialogue_id, "split": split, "messages": [{"role": "user", "text": "Hi"} | message_fields]}


def test_numeric_ids_and_role_and_split_aliases_are_normalized(read_records):
    first, second = read_records(
        [build_record(7, "Train", role=" Recommender", items=[1]) | {"user_id": 0}, build_record(8, "dev")]
    )
    assert (first.id, first.user, first.split, second.split) == ("7", "0", "train", "valid")
    assert (first.messages[0].role, first.messages[0].items, second.messages[0].items) == ("assistant", ["1"], None)


@pytest.mark.parametrize(
    ("records", "error_pattern"),
    [
        ([], "contains no dialogues"),
        ([build_record(), build_record()], "line 2: the id '1' is already used at .*line 1"),
        ([build_record(role="narrator")], 'line 1: the role "narrator" is neither .*speakers = { "narrator"'),
        ([build_record(text=None)], "line 1: messages.0.text"),
        ([build_record(text="a" * 100_001)], "line 1: a message is longer"),
        ([build_record(items=["9"])], "line 1: the item '9' is not in the catalogue"),
        ([{"id": 1}], "line 1: messages: Field required"),
    ],
)
def test_invalid_dialogue_is_rejected(read_records, records, error_pattern):
    with pytest.raises(InputError, match=error_pattern):
        read_records(records)


def test_unknown_items_option_skips_unknown_items(read_records):
    assert read_records([build_record(items=["9", "1"])], unknown_items="skip")[0].messages[0].items == ["1"]


def test_redial_reader_sorts_dialogues_and_substitutes_titles(read_records):
    def build_redial_record(dialogue_id, *texts):
        messages = [{"text": text, "senderWorkerId": 5 + turn % 2} for turn, text in enumerate(texts)]
        workers = {"initiatorWorkerId": 5, "respondentWorkerId": 6}
        return {"conversationId": dialogue_id, "movieMentions": [], "messages": messages} | workers

    first, second = read_records(
        [build_redial_record("10"), build_redial_record("9", "Free @10 pm", "&quot;@1&quot; or @2")], format="redial"
    )
    assert (first.id, first.user, second.id) == ("9", "5", "10")
    user_message, assistant_message = first.messages
    assert (user_message.role, user_message.text, user_message.items) == ("user", "Free @10 pm", [])
    assert (assistant_message.role, assistant_message.text) == ("assistant", '"Alien (1979)" or 功夫(2004)')
    assert [assistant_message.text[span.position :][: span.length] for span in assistant_message.spans] == list(
        TITLES.values()
    )


TGREDIAL_RECORD = {
    "conv_id": 3,
    "user_id": "u",
    "messages": [
        {"local_id": 1, "role": "Seeker", "content": "你好"},
        {"local_id": 2, "role": "Recommender", "content": "推荐《功夫》"},
    ],
    "mentionMovies": {2: ("2", "功夫(2004)")},
}


@pytest.mark.parametrize("protocol", [2, 5])
def test_tgredial_reader_parses_roles_and_items(read_records, protocol):
    (dialogue,) = read_records(pickle.dumps([TGREDIAL_RECORD], protocol), format="tgredial")
    assert [(message.role, message.text, message.items) for message in dialogue.messages] == [
        ("user", "你好", []),
        ("assistant", "推荐《功夫》", ["2"]),
    ]


def test_tgredial_reader_does_not_execute_pickled_code(read_records, tmp_path):
    class FileCreator:
        def __reduce__(self):
            return Path.touch, (tmp_path / "touched",)

    with pytest.raises(InputError, match="not a pickled list of built-in containers: it references the global"):
        read_records(pickle.dumps([FileCreator()]), format="tgredial")
    assert not (tmp_path / "touched").exists()


@pytest.mark.parametrize(
    "content", [b"", b"plain text", pickle.dumps([TGREDIAL_RECORD])[:-9], pickle.dumps(3)], ids=len
)
def test_corrupt_pickle_error_names_file(read_records, content):
    with pytest.raises(InputError, match="dialogues: "):
        read_records(content, format="tgredial")


def read_built_in_dialogues(name, real_data):
    manifest = load_manifest(name, real_data)
    return read_and_split_dialogues(
        manifest.iter_sources("dialogues"), Catalogue.from_items(read_items(manifest.iter_sources("items")))
    )


def test_redial_test_split_has_expected_target_count(real_data):
    test_dialogues = [dialogue for dialogue in read_built_in_dialogues("redial", real_data) if dialogue.split == "test"]
    replies = [
        message for dialogue in test_dialogues for message in dialogue.messages[1:] if message.role == "assistant"
    ]
    assert sum(len(set(reply.items)) for reply in replies) == 4975


def test_tgredial_has_expected_recommendation_count(real_data):
    dialogues = read_built_in_dialogues("tgredial", real_data)
    assert sum(len(message.items) for dialogue in dialogues for message in dialogue.messages) == 4514
