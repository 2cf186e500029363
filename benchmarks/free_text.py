"""Measure title linking and recommendation accuracy on noisy text: `python -m benchmarks.free_text RUN`.

The run's snapshot must exist, and its dialogues must be tagged with their items. A link is correct if its message is
tagged with the same item. Users also type titles without tagging them, so the strict F1 counts some correct links as
errors. The second F1, an estimate, ignores links to an item that is tagged elsewhere in the dialogue.
Both Recall@10 values are computed without user histories, because the run's histories contain these dialogues.
"""

import argparse
import json
from collections import Counter
from pathlib import Path
from random import Random

import numpy as np
import torch

from benchmarks.noisy_dialogues import generate_noisy_dialogues
from graphstore.mentions.titles import TitleMatcher
from graphstore.snapshot import Ragged, Snapshot
from graphstore.snapshot.types import SPLITS
from graphstore.text.names import split_normalized_words, strip_article
from graphstore.text.phrases import TokenizedText, make_phrase_key
from graphstore.text.title_parser import parse_title
from models.advisor import Advisor, Turn
from models.chat.state_tracker import ConversationParser
from models.dialogues.corpus import Corpus
from models.explanation.catalogue import Catalogue
from models.explanation.facts import CatalogueFacts
from models.metadata.results import read_plan, read_run
from models.runs.run import Run


def _split_title_words(title):
    """Return the normalized words of `title`, without its year and leading article."""
    return strip_article(split_normalized_words(parse_title(title).name))


def measure_title_linking(graph, popularity, dialogues):
    """Return the counts, precision, recall and F1 of the items linked in `dialogues`, against their tags."""
    facts, catalogue = CatalogueFacts(graph, popularity), Catalogue(graph, Ragged.from_lists([]))
    message_parser = ConversationParser(facts, catalogue, uses_message_text=True).message_parser
    names, counts = [" ".join(_split_title_words(title)) for title in graph.titles], Counter()
    for _, messages in dialogues:
        previous_items, dialogue_items = set(), {item for _, _, items in messages for item in items}
        for text, _, items in messages:
            title_stances = message_parser.parse_message(text, previous_items).titles
            linked_items, tagged_items = {title.items[0] for title, _ in title_stances if title.items}, set(items)
            previous_items |= linked_items
            counts.update(found=len(linked_items), tagged=len(tagged_items), right=len(linked_items & tagged_items))
            untagged_items, tagged_names = linked_items - tagged_items, {names[item] for item in tagged_items}
            counts["other item of the same name"] += sum(names[item] in tagged_names for item in untagged_items)
            counts["tagged elsewhere"] += len(untagged_items & dialogue_items)
    correct_count, linked_count, tagged_count = counts["right"], counts["found"], counts["tagged"]
    lenient_linked_count = linked_count - counts["tagged elsewhere"]
    return dict(counts) | {
        "precision": correct_count / linked_count,
        "recall": correct_count / tagged_count,
        "f1": 2 * correct_count / (linked_count + tagged_count),
        "f1 without those tagged elsewhere": 2 * correct_count / (lenient_linked_count + tagged_count),
    }


def count_false_links(graph):
    """Remove every tenth title from the catalogue, and count how often its mention is linked to another item.

    Items with the same name are removed too. "With no note" counts exact matches, about which the user gets no warning.
    """
    name_keys = [make_phrase_key(_split_title_words(title)) for title in graph.titles]
    removed_keys = set(name_keys[::10])
    remaining_rows = [row for row, key in enumerate(name_keys) if key not in removed_keys]
    matcher = TitleMatcher(
        [graph.titles[row] for row in remaining_rows],
        graph.popularity[remaining_rows].tolist(),
    )
    counts = {"absent titles": len(name_keys[::10])}
    for case_name, convert_case in {"as written": str, "in lower case": str.lower}.items():
        texts = (TokenizedText(f"I loved {convert_case(parse_title(title).name)}") for title in graph.titles[::10])
        is_exact_by_text = [
            [mention.is_exact for mention in matcher.find_titles(text) if mention.items] for text in texts
        ]
        counts[f"linked to another, {case_name}"] = sum(map(bool, is_exact_by_text))
        counts[f"of those, with no note, {case_name}"] = sum(map(any, is_exact_by_text))
    return counts


def compare_recall(run_directory, snapshot, split, dialogues):
    """Return Recall@10 of new items on `split`, from the tagged item ids and from the text of `dialogues`."""
    run, advisor = Run.load(run_directory, torch.device("cpu"), snapshot), Advisor(run_directory)
    evaluator = run.ranker.build_evaluator(split, use_history=False)
    top_items = evaluator.rank_items(run.ranker.scores, run.tail)["new"][:, :10]  # [sample_count, 10]
    item_ids, counts, messages_by_dialogue = np.array(snapshot.graph.item_ids), Counter(), dict(dialogues)
    dialogue_starts, dialogue_by_message = snapshot.dialogues.starts, snapshot.dialogues.dialogue_by_message
    for row, message in enumerate(evaluator.samples):
        dialogue = dialogue_by_message[message]
        if dialogue in messages_by_dialogue and (target_ids := set(item_ids[evaluator.targets["new"][row]])):
            previous_messages = messages_by_dialogue[dialogue][: message - dialogue_starts[dialogue]]
            recommendations = advisor.recommend(
                [Turn(text, role) for text, role, _ in previous_messages], reasons=False
            )
            counts.update(
                targets=len(target_ids),
                ids=len(target_ids & {*item_ids[top_items[row]]}),
                text=len(target_ids & {recommendation.item_id for recommendation in recommendations}),
            )
    recalls = {f"new recall@10 from {source}": counts[source] / counts["targets"] for source in ("ids", "text")}
    return {"targets": counts["targets"], **recalls, "ratio": counts["text"] / counts["ids"]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--snapshot", type=Path, help="the snapshot directory (default: the run's training snapshot)")
    parser.add_argument("--split", choices=SPLITS, default="valid")
    parser.add_argument("--limit", type=int, help="the number of dialogues to sample (default: all of the split)")
    arguments = parser.parse_args()
    if "served" in read_run(arguments.run):
        parser.error("the run's served model has learned the test dialogues; train it with serve_all=false")
    snapshot_directory = arguments.snapshot or Path(read_plan(arguments.run)["snapshot"])
    snapshot, split = Snapshot.load(snapshot_directory), SPLITS.index(arguments.split)
    dialogues = list(generate_noisy_dialogues(snapshot_directory, split))
    dialogues = Random(0).sample(dialogues, min(arguments.limit or len(dialogues), len(dialogues)))
    popularity = Corpus(snapshot.graph, snapshot.dialogues).compute_popularity(*range(max(split, 1)))
    print(json.dumps(measure_title_linking(snapshot.graph, popularity, dialogues), indent=2), flush=True)
    print(json.dumps(count_false_links(snapshot.graph), indent=2), flush=True)
    print(json.dumps(compare_recall(arguments.run, snapshot, split, dialogues), indent=2))


if __name__ == "__main__":
    main()
