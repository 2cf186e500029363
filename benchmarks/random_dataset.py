"""A small random dataset with every source role, and random edits to it."""

import json
import random

from graphstore.manifest import load_manifest

FILE_NAMES_BY_ROLE = {
    "items": "items.csv",
    "dialogues": "dialogues.jsonl",
    "interactions": "interactions.csv",
    "reviews": "reviews.jsonl",
    "knowledge": "facts.tsv",
    "conceptnet": "words.tsv",
}
OPTION_VALUES = {
    "graph.hops": range(3),
    "graph.members": range(1, 7),
    "graph.popularity_levels": range(1, 6),
    "split.fold": range(5),
}
EDIT_TARGETS = (*FILE_NAMES_BY_ROLE, "options")


class RandomDataset:
    """An editable dataset of `size` items, stored as a list of record tuples for each role.

    Interactions, reviews and item tags that refer to a removed item are omitted from the written files.
    """

    def __init__(self, seed, size=30):
        self.random, self._size, self._generated_count = random.Random(seed), size, 0
        self._records_by_role, self._overrides, self._disabled_roles = {}, {}, set()
        for role in FILE_NAMES_BY_ROLE:
            record_count = size if role in ("items", "dialogues", "reviews") else 4 * size
            self._records_by_role[role] = [self._generate_record(role) for _ in range(record_count)]

    def _choose_item_id(self):
        return self.random.choice(self._records_by_role["items"])[0]

    def _generate_text(self, word_count=3):
        return " ".join(f"w{self.random.randrange(2 * self._size)}x" for _ in range(word_count))

    def _choose_node_id(self):
        """Return an item or entity id. Low indices are more likely, which creates hubs."""
        index = int(self.random.random() ** 2 * self._size)
        return self.random.choice([self._choose_item_id(), f"Person_p{index}", f"thing{index}"])

    def _generate_record(self, role):
        choose = self.random.choice
        self._generated_count += 1
        user_id = f"u{self.random.randrange(self._size // 3)}"
        match role:
            case "items":
                title, genres = f"Film {self._generate_text(2)}", choose(["", "drama", "drama|war"])
                return f"i{self._generated_count}", title, genres, self._generate_text()
            case "dialogues":
                turns = [
                    (f"{self._generate_text()} {self._choose_node_id()}".replace("_", " "), self._choose_item_id())
                    for _ in range(choose([2, 3]))
                ]
                return f"d{self._generated_count}", choose([user_id, None]), turns
            case "interactions":
                return user_id, self._choose_item_id(), choose([1, 2.5, 5]), self._generated_count
            case "reviews":
                return self._choose_item_id(), self._generate_text(6)
            case "knowledge":
                return self._choose_node_id(), choose(["director", "starring"]), self._choose_node_id()
        return *self._generate_text(2).split(), choose(["RelatedTo", "IsA"]), choose([1.0, 2.0])

    def apply_random_edit(self, target=None):
        """Apply one random operation to `target`, which is one of `EDIT_TARGETS` and random by default."""
        choose = self.random.choice
        if (target := target or choose(EDIT_TARGETS)) == "options":
            key = choose(list(OPTION_VALUES))
            self._overrides[key] = choose(OPTION_VALUES[key])
            return
        records = self._records_by_role[target]
        operation = choose(["add", "remove", "alter", "alter", "move", "toggle"])
        is_optional = target in ("reviews", "knowledge", "conceptnet")
        if target in self._disabled_roles or (operation == "toggle" and is_optional):
            self._disabled_roles ^= {target}
            return
        for _ in range(choose([1, 2, self._size // 6])):
            index, new_record = self.random.randrange(len(records)), self._generate_record(target)
            if operation == "remove" and len(records) > self._size // 2:
                del records[index]
            elif operation == "alter":
                field = self.random.randrange(len(new_record))
                records[index] = (*records[index][:field], new_record[field], *records[index][field + 1 :])
            else:
                records.insert(index, records.pop() if operation == "move" else new_record)

    def _format_lines(self, role):
        item_ids, records = {item_id for item_id, *_ in self._records_by_role["items"]}, self._records_by_role[role]
        match role:
            case "items":
                return ["item_id,title,genres,description", *map(",".join, records)]
            case "dialogues":
                return [
                    json.dumps({"id": dialogue_id, "user_id": user_id, "messages": _build_messages(turns, item_ids)})
                    for dialogue_id, user_id, turns in records
                ]
            case "interactions":
                rows = (",".join(map(str, record)) for record in records if record[1] in item_ids)
                return ["user_id,item_id,rating,timestamp", *rows]
            case "reviews":
                return [
                    json.dumps({"item_id": item_id, "text": text}) for item_id, text in records if item_id in item_ids
                ]
            case "knowledge":
                return list(map("\t".join, records))
        return [
            f'/a/x\t/r/{relation}\t/c/en/{head}\t/c/en/{tail}\t{{"weight": {weight}}}'
            for head, tail, relation, weight in records
        ]

    def write_files(self, directory):
        """Write the source files and dataset.toml to `directory`, and return the manifest with the edited options."""
        directory.mkdir(parents=True, exist_ok=True)
        manifest_text = 'name = "shop"\n'
        for role, file_name in FILE_NAMES_BY_ROLE.items():
            if role not in self._disabled_roles and (lines := self._format_lines(role)):
                (directory / file_name).write_text("\n".join(lines) + "\n", encoding="utf-8")
                manifest_text += f'{role} = "{file_name}"\n'
        (directory / "dataset.toml").write_text(manifest_text + "[graph]\nhub_degree = 5\n", encoding="utf-8")
        return load_manifest(directory, overrides=self._overrides)


def _build_messages(turns, item_ids):
    """Convert (text, item id) pairs to message records, tagging only the items that are in `item_ids`."""
    return [
        {"role": role, "text": text, "items": [item_id] if item_id in item_ids else []}
        for role, (text, item_id) in zip(("user", "assistant", "user"), turns, strict=False)
    ]
