"""Read ReDial's targets and popularity from the source files that a manifest lists, and derive a smaller manifest."""

import csv
import gzip
import json
import re
import tomllib
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import tomlkit

HEAD_SHARE = 0.2
SOURCE_KEYS = "items", "dialogues", "reviews", "knowledge", "conceptnet"


@dataclass(frozen=True)
class RedialTargets:
    """The test targets by track, and then by (dialogue id, message index)."""

    by_track: dict
    head_item_ids: set
    item_count: int


def read_manifest(directory):
    """Return the directory's dataset.toml, with each source as a list of tables whose paths are absolute."""
    manifest = tomllib.loads((directory / "dataset.toml").read_text(encoding="utf-8"))
    for key in set(SOURCE_KEYS) & set(manifest):
        sources = manifest[key] if isinstance(manifest[key], list) else [manifest[key]]
        sources = [source if isinstance(source, dict) else {"path": source} for source in sources]
        manifest[key] = [source | {"path": str((directory / source["path"]).resolve())} for source in sources]
    return manifest


def render_manifest_without_extras(directory, name):
    """Return the directory's manifest under `name`, without the reviews and with ReDial's own item file only."""
    manifest = read_manifest(directory)
    manifest.pop("reviews", None)
    return tomlkit.dumps(manifest | {"name": name, "items": manifest["items"][:1]})


def iter_dialogues(manifest, split):
    """Yield each dialogue of `split` with the list of the item ids in each of its messages."""
    for path in (source["path"] for source in manifest["dialogues"] if source["split"] == split):
        with (gzip.open if path.endswith(".gz") else open)(path, "rt", encoding="utf-8") as file:
            for dialogue in map(json.loads, file):
                yield dialogue, [re.findall(r"@(\d+)", message["text"]) for message in dialogue["messages"]]


def read_redial_targets(directory):
    """Return the `RedialTargets` of the manifest in `directory`.

    A target is an item in a message of the recommender, other than the dialogue's first message. It is on the `new`
    track too if no earlier message has it. Popularity is the number of training dialogues that have an item.
    """
    manifest, by_track = read_manifest(directory), {"all": {}, "new": {}}
    for dialogue, mentions in iter_dialogues(manifest, "test"):
        for index, message in enumerate(dialogue["messages"][1:], 1):
            if message["senderWorkerId"] == dialogue["respondentWorkerId"]:
                key = str(dialogue["conversationId"]), index
                by_track["all"][key] = set(mentions[index])
                by_track["new"][key] = set(mentions[index]).difference(*mentions[:index])
    with Path(manifest["items"][0]["path"]).open(encoding="utf-8", newline="") as file:
        item_count = sum(1 for _ in csv.DictReader(file))
    popularity = Counter(item for _, mentions in iter_dialogues(manifest, "train") for item in set().union(*mentions))
    item_ids = sorted(sorted(popularity), key=popularity.get, reverse=True)  # ties are in the order of the ids
    return RedialTargets(by_track, set(item_ids[: int(item_count * HEAD_SHARE)]), item_count)
