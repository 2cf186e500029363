"""A score may depend only on the training data, the user's earlier dialogues and the dialogue's earlier messages."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

from graphstore.manifest import list_built_in_manifests
from graphstore.snapshot import Snapshot
from graphstore.snapshot.types import TEST, TRAIN, VALID
from models.dialogues.corpus import Corpus
from models.runs.run import Run
from models.train import train_run

REPLACEMENT_MESSAGE = {"text": "Zebra zebra: a western with Clint Eastwood, like Titanic or Jaws", "items": ["3", "77"]}


@pytest.fixture(scope="module")
def score_after_edit(sample, sample_directory, build_snapshot, make_fast_plan, tmp_path_factory):
    """Return a function that edits the test dialogues, runs the pipeline, and scores turns 3 and 4 of one of them.

    The function takes the message categories to replace: `history`, `other_users` and `future`, which starts at turn 3.
    """
    dialogues = sample.dialogues
    test_dialogues = np.flatnonzero(dialogues.split == TEST)
    # A dialogue with more than four messages, whose user has both an earlier and a later test dialogue.
    scored_dialogue = next(
        dialogue
        for dialogue in test_dialogues
        if dialogues.starts[dialogue + 1] - dialogues.starts[dialogue] > 4
        and (dialogues.user[test_dialogues[test_dialogues < dialogue]] == dialogues.user[dialogue]).any()
        and (dialogues.user[test_dialogues[test_dialogues > dialogue]] == dialogues.user[dialogue]).any()
    )

    def classify_message(dialogue, turn):
        if dialogue == scored_dialogue:
            return "context" if turn < 3 else "future"
        if dialogues.user[dialogue] != dialogues.user[scored_dialogue]:
            return "other_users"
        return "history" if dialogue < scored_dialogue else "future"

    def build_edited_snapshot(edited_categories):
        dataset_directory = tmp_path_factory.mktemp("edited") / "data"
        shutil.copytree(list_built_in_manifests()["sample"].parent, dataset_directory)
        dialogues_path = dataset_directory / "dialogues.jsonl"
        records = [json.loads(line) for line in dialogues_path.read_text().splitlines()]
        for dialogue in test_dialogues:
            for turn, message in enumerate(records[dialogue]["messages"]):
                if classify_message(dialogue, turn) in edited_categories:
                    message |= REPLACEMENT_MESSAGE
        dialogues_path.write_text("".join(json.dumps(record) + "\n" for record in records))
        return build_snapshot(dataset_directory)

    def compute_scores(edited_categories):
        snapshot_directory = build_edited_snapshot(edited_categories) if edited_categories else sample_directory
        snapshot, plan = Snapshot.load(snapshot_directory), make_fast_plan(epochs=1, interactions=False)
        run_directory = train_run(snapshot_directory, tmp_path_factory.mktemp("runs"), plan, "cpu")
        ranker = Run.load(run_directory, torch.device("cpu"), snapshot).ranker
        messages = snapshot.dialogues.starts[scored_dialogue] + np.array([3, 4])
        contexts = Corpus(snapshot.graph, snapshot.dialogues).build_contexts(messages)
        with torch.no_grad():
            return ranker.rerank_scores(ranker.scores(contexts), contexts, 0.5)

    return compute_scores


def test_scores_depend_on_context_and_history_but_not_on_other_held_out_messages(score_after_edit):
    original_scores, edited_scores = score_after_edit([]), score_after_edit(["future", "other_users"])
    assert torch.equal(edited_scores[0], original_scores[0])
    assert not torch.allclose(edited_scores[1], original_scores[1])  # the context of turn 4 has an edited message
    assert not torch.allclose(score_after_edit(["history"])[0], original_scores[0])


def test_scores_are_independent_of_batch(trained_run, corpus):
    ranker, messages = Run.load(trained_run, torch.device("cpu")).ranker, corpus.select_samples(TEST)
    with torch.no_grad():
        batch_scores = ranker.scores(corpus.build_contexts(messages))
        single_scores = [ranker.scores(corpus.build_contexts(messages[[row]])) for row in range(0, len(messages), 9)]
    torch.testing.assert_close(torch.cat(single_scores), batch_scores[::9], rtol=1e-4, atol=1e-4)


def test_contexts_match_reference_loop_with_random_splits(sample):
    rng = np.random.default_rng(0)
    split = rng.choice([TRAIN, VALID, TEST], len(sample.dialogues.ids))
    user = np.where(rng.random(len(split)) < 0.2, -1, sample.dialogues.user)
    dialogues = replace(sample.dialogues, split=split, user=user)
    corpus = Corpus(sample.graph, dialogues)
    messages = rng.choice(len(dialogues.role), 200)
    contexts = corpus.build_contexts(messages)
    histories = contexts.histories
    for row, message in enumerate(messages):
        dialogue = corpus.dialogue_by_message[message]
        earlier_messages = range(message - 1, dialogues.starts[dialogue] - 1, -1)
        nodes = [node for index in earlier_messages for node in dialogues.mentions[index][::-1]]
        expected_items = list(dict.fromkeys(node for node in nodes if node < sample.graph.items))
        assert contexts.items.what[row].tolist() == expected_items
        expected_words = [word for index in earlier_messages for word in dialogues.words[index][::-1]][:96]
        assert contexts.words.what[row].tolist() == expected_words
        expected_history = [
            dialogues.hyperedge[index].tolist()
            for index in range(dialogue - 1, -1, -1)
            if user[index] == user[dialogue] >= 0 and split[index] <= split[dialogue]
        ]
        history = [histories.hyperedges[index].tolist() for index in histories.dialogues[histories.of_sample[row]]]
        assert history == expected_history
    assert not len(corpus.build_contexts(messages, use_history=False).histories.items.values)
