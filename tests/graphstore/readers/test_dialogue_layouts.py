"""Chat logs in the layouts of OpenAI, ShareGPT and others, with an inferred and with a hand-written manifest."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from graphstore.discovery.file_types import inspect_file
from graphstore.errors import InputError
from graphstore.manifest.source import Source
from graphstore.readers.catalogue.items import Catalogue
from graphstore.readers.dialogues import read_dialogues
from tests.graphstore.inferred_tables import build_inferred_tables

QUESTION, ANSWER = "I liked Alien", "Try The Thing"
EXPECTED_MESSAGES = [("user", QUESTION), ("assistant", ANSWER)]
USER_MESSAGE, REPLY = {"role": "user", "content": QUESTION}, {"role": "assistant", "content": ANSWER}
IMAGE_PART = {"type": "image_url", "image_url": {"url": "https://shop.test/a.png"}}
TOOL_CALL = {"id": "call_1", "type": "function", "function": {"name": "search", "arguments": "{}"}}
OPENAI_MESSAGES = [
    {"role": "developer", "content": "Be brief"},
    {"role": "user", "content": [IMAGE_PART]},
    {"role": "user", "content": [{"type": "text", "text": QUESTION}, IMAGE_PART]},
    {"role": "assistant", "content": None, "tool_calls": [TOOL_CALL]},
    {"role": "assistant", "tool_calls": [TOOL_CALL]},
    {"role": "tool", "tool_call_id": "call_1", "content": "Heat"},
    REPLY,
]


def build_sharegpt_messages(*pairs):
    return [{"from": label, "value": text} for label, text in pairs]


def build_export_node(parent, role, content):
    return {"parent": parent, "message": {"author": {"role": role}, "content": content}}


RECORDS = {
    "native without id": {"messages": [{"role": role, "text": text} for role, text in EXPECTED_MESSAGES]},
    "openai": {"messages": OPENAI_MESSAGES, "tools": []},
    "bare list": OPENAI_MESSAGES,
    "openai request": {"request": {"messages": [USER_MESSAGE]}, "response": {"choices": [{"message": REPLY}]}},
    "openai responses": {
        "input": [{"role": "user", "content": [{"type": "input_text", "text": QUESTION}]}],
        "output": [
            {"type": "function_call", "name": "search"},
            {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": ANSWER}]},
        ],
    },
    "text reply": {"messages": [USER_MESSAGE], "output": ANSWER},
    "arena": {"conversation_id": "c", "conversation": [USER_MESSAGE, REPLY]},
    "sharegpt": {
        "conversations": build_sharegpt_messages(
            ("system", "Be brief"),
            ("human", QUESTION),
            ("function_call", "{}"),
            ("observation", "Heat"),
            ("gpt", f"<div><p>{ANSWER}</p></div>"),
        )
    },
    "sharegpt variant": {"id": 7, "conversation": build_sharegpt_messages(("user", QUESTION), ("GPT-4o", ANSWER))},
    "sharegpt with role": {"conversations": [{"role": role, "value": text} for role, text in EXPECTED_MESSAGES]},
    "system as assistant": {
        "conversations": build_sharegpt_messages(("SYSTEM", "Be brief"), ("USER", QUESTION), ("SYSTEM", ANSWER))
    },
    "gemini": {
        "contents": [{"role": "user", "parts": [{"text": QUESTION}]}, {"role": "model", "parts": [{"text": ANSWER}]}]
    },
    "chatgpt export": {
        "id": "c",
        "title": "Films",
        "current_node": "e",
        "mapping": {
            "a": {"parent": None, "message": None},
            "b": build_export_node("a", "user", {"content_type": "text", "parts": [QUESTION]}),
            "d": build_export_node("b", "assistant", {"content_type": "code", "text": "search()"}),
            "e": build_export_node("d", "assistant", {"content_type": "text", "parts": [ANSWER]}),
            "c": build_export_node("b", "assistant", {"content_type": "text", "parts": ["A regenerated answer"]}),
        },
    },
}


def write_records(path, records):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(records) if path.suffix == ".json" else "\n".join(map(json.dumps, records)))
    return path


def read_sources(*sources):
    return read_dialogues(sources, Catalogue({}, {}))


def list_messages(dialogue):
    return [(message.role, message.text) for message in dialogue.messages]


def assert_is_detected_and_read(path):
    (detected,) = inspect_file(path).sources
    assert (detected.role, detected.columns) == ("dialogues", {})
    assert list(map(list_messages, read_sources(Source(path=path)))) == [EXPECTED_MESSAGES]


@pytest.mark.parametrize("name", RECORDS)
@pytest.mark.parametrize("extension", ["json", "jsonl"])
def test_layout_is_detected_and_read(tmp_path, name, extension):
    assert_is_detected_and_read(write_records(tmp_path / f"chats.{extension}", [RECORDS[name]]))


def test_parquet_records_are_read(tmp_path):
    messages = [message | {"text": None} for message in RECORDS["sharegpt"]["conversations"]]
    pq.write_table(pa.Table.from_pylist([{"conversations": messages}]), tmp_path / "chats.parquet")
    assert_is_detected_and_read(tmp_path / "chats.parquet")


@pytest.mark.parametrize("document", [OPENAI_MESSAGES, {"model": "m", "messages": OPENAI_MESSAGES}], ids=type)
def test_document_with_one_conversation_is_one_dialogue(tmp_path, document):
    assert_is_detected_and_read(write_records(tmp_path / "chat.json", document))


def test_object_of_message_lists_gives_every_dialogue(tmp_path):
    path = write_records(tmp_path / "chats.json", {"a": [USER_MESSAGE, REPLY], "b": [USER_MESSAGE]})
    assert {dialogue.id: len(dialogue.messages) for dialogue in read_sources(Source(path=path))} == {"a": 2, "b": 1}


def test_content_parts_are_read_with_column_mapping(tmp_path):
    path = write_records(tmp_path / "chats.jsonl", [{"id": "c", "messages": OPENAI_MESSAGES}])
    columns = {"dialogue_id": "id", "role": "messages.role", "text": "messages.content"}
    assert list(map(list_messages, read_sources(Source(path=path, columns=columns)))) == [EXPECTED_MESSAGES]


def test_text_parts_are_joined_and_empty_conversation_is_accepted(tmp_path):
    parts = [{"type": "text", "text": "A | B"}, {"type": "text", "text": "C"}]
    records = [{"conversations": []}, {"messages": [{"role": "user", "content": parts}]}]
    dialogues = read_sources(Source(path=write_records(tmp_path / "chats.jsonl", records)))
    assert list(map(list_messages, dialogues)) == [[], [("user", "A | B\nC")]]


def test_message_without_content_is_rejected(tmp_path):
    path = write_records(tmp_path / "chats.jsonl", [{"messages": [USER_MESSAGE, {"role": "assistant", "body": "Hi"}]}])
    with pytest.raises(InputError, match=r"line 1: messages\.1\.text"):
        read_sources(Source(path=path))


def test_users_and_timestamps_are_read_under_other_names(tmp_path):
    records = [
        {"thread_id": name, "created_at": date, "metadata": {"customer_id": user}, "messages": [USER_MESSAGE, REPLY]}
        for name, date, user in [("new", "2025-02-01", 7.0), ("old", "2025-01-01", "bob")]
    ]
    dialogues = read_sources(Source(path=write_records(tmp_path / "chats.jsonl", records)))
    assert [(dialogue.id, dialogue.user) for dialogue in dialogues] == [("old", "bob"), ("new", "7")]
    assert list(map(list_messages, dialogues)) == [EXPECTED_MESSAGES] * 2


def test_missing_ids_are_unique_across_files_of_one_name(write_directory):
    log = f"{json.dumps(RECORDS['openai'])}\n" * 2
    files = {"items.csv": "item_id,title\n1,Alien\n"} | {
        f"{name}/chats.jsonl": log for name in ("train", "dev", "test")
    }
    dialogues = build_inferred_tables(write_directory(files)).nodes["Dialogue"]
    assert dialogues["id"].tolist() == [f"chats.jsonl{suffix}:{line}" for suffix in ("", "~2", "~3") for line in (1, 2)]
    assert dialogues["split"].tolist() == ["train", "train", "valid", "valid", "test", "test"]


def test_ids_may_restart_in_each_split_but_dialogue_may_not_recur(tmp_path):
    def read_splits(test_messages):
        return read_sources(
            *(
                Source(path=write_records(tmp_path / f"{split}.jsonl", [{"id": 0, "messages": messages}]), split=split)
                for split, messages in (("train", [USER_MESSAGE]), ("test", test_messages))
            )
        )

    assert [dialogue.id for dialogue in read_splits([USER_MESSAGE, REPLY])] == ["0", "test.jsonl:0"]
    with pytest.raises(InputError, match="the id '0' is already used"):
        read_splits([USER_MESSAGE])
