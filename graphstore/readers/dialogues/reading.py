"""Read the dialogues of all sources, resolve speaker roles and validate messages."""

import json
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise

from graphstore.errors import InputError
from graphstore.manifest.source import Source
from graphstore.readers.catalogue.items import Catalogue
from graphstore.readers.diagnostics import capture_file_errors, get_diagnostics
from graphstore.readers.dialogues.dialogue import Dialogue
from graphstore.readers.dialogues.formats import select_dialogue_reader
from graphstore.readers.dialogues.roles import RoleResolver

MAX_MESSAGE_LENGTH = 100_000  # characters


def read_dialogues(sources: Iterable[Source], catalogue: Catalogue) -> list[Dialogue]:
    """Return the dialogues of `sources` in reading order, which later steps treat as chronological."""
    dialogues_by_id: dict[str, Dialogue] = {}
    file_counts = Counter[str]()  # by file name, which files in different directories may share
    for source in sources:
        file_counts[name := source.path.name] += 1
        id_prefix = name if file_counts[name] == 1 else f"{name}~{file_counts[name]}"
        with capture_file_errors(source.path):
            _add_source_dialogues(source, id_prefix, catalogue, dialogues_by_id)
    dialogues = list(dialogues_by_id.values())
    get_diagnostics().record_counts["dialogues"] = len(dialogues)
    return dialogues


def _add_source_dialogues(
    source: Source, id_prefix: str, catalogue: Catalogue, dialogues_by_id: dict[str, Dialogue]
) -> None:
    """Add the dialogues of `source` to `dialogues_by_id`. `id_prefix` makes a missing or reused id unique."""
    initial_count, role_resolver, reported_labels = len(dialogues_by_id), RoleResolver(source), set[str]()
    dialogues = list(select_dialogue_reader(source)(source, catalogue.titles))
    roles = (role_resolver.resolve_role(message.role) for dialogue in dialogues for message in dialogue.messages)
    if not source.speakers and "assistant" not in roles:
        _relabel_system_replies(dialogues, role_resolver)
    for dialogue in dialogues:
        _assign_roles(dialogue, role_resolver, reported_labels)
        _validate_messages(dialogue, source, catalogue)
        dialogue.split = dialogue.split or source.split
        if not dialogue.id or _is_renumbered(dialogue, dialogues_by_id.get(dialogue.id)):
            dialogue.id = f"{id_prefix}:{dialogue.id or dialogue.location.number}"
        if existing := dialogues_by_id.get(dialogue.id):
            dialogue.location.report_error(f"the id '{dialogue.id}' is already used at {existing.location}.")
        dialogues_by_id.setdefault(dialogue.id, dialogue)
    if len(dialogues_by_id) == initial_count:
        raise InputError(f"{source.path}: contains no dialogues.")


def _relabel_system_replies(dialogues: list[Dialogue], role_resolver: RoleResolver) -> None:
    """Label each `system` message that answers the user as the assistant's, as task-oriented corpora mean it."""
    for dialogue in dialogues:
        for previous, message in pairwise(dialogue.messages):
            if message.role.lower() == "system" and role_resolver.resolve_role(previous.role) in ("user", "assistant"):
                message.role = "assistant"


def _is_renumbered(dialogue: Dialogue, existing: Dialogue | None) -> bool:
    """Return whether `existing`, which has the same id, is a different dialogue in the file of another split."""
    return (
        existing is not None
        and existing.location.file != dialogue.location.file
        and existing.split != dialogue.split
        and existing.messages != dialogue.messages
    )


def _assign_roles(dialogue: Dialogue, role_resolver: RoleResolver, reported_labels: set[str]) -> None:
    """Replace speaker labels with roles and drop skipped messages. Report each unknown label only once."""
    for message in dialogue.messages:
        if not (role := role_resolver.resolve_role(message.role)) and message.role not in reported_labels:
            reported_labels.add(message.role)
            quoted_label = json.dumps(message.role, ensure_ascii=False)
            dialogue.location.report_error(
                f"the role {quoted_label} is neither user nor assistant. On this source, set "
                f'speakers = {{ {quoted_label} = "assistant" }}, or "user" or "skip". The label "*" matches all others.'
            )
        message.role = role or "skip"
    dialogue.messages = [message for message in dialogue.messages if message.role != "skip"]


def _validate_messages(dialogue: Dialogue, source: Source, catalogue: Catalogue) -> None:
    """Check each message's length and items, and replace SKUs with item ids."""
    for message in dialogue.messages:
        if len(message.text) > MAX_MESSAGE_LENGTH:
            dialogue.location.report_error(f"a message is longer than {MAX_MESSAGE_LENGTH:,} characters.")
            message.text = ""
        if message.items:
            for item in message.items if source.unknown_items != "skip" else ():
                if item not in catalogue.item_by_alias:
                    hint = 'add it, or set unknown_items = "skip" on this source.'
                    dialogue.location.report_error(f"the item '{item}' is not in the catalogue; {hint}")
            message.items = [catalogue.item_by_alias[item] for item in message.items if item in catalogue.item_by_alias]
