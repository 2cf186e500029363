"""Tests of `Advisor` on trained runs: ranking, constraints, chat, reasons and input validation."""

import json
import re
import shutil
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

from graphstore.errors import InputError
from graphstore.manifest import list_built_in_manifests
from graphstore.snapshot import Dialogues, Interactions, archive
from graphstore.snapshot.types import ASSISTANT, ROLES, TEST
from graphstore.text.names import format_entity_name
from models.advisor import Advisor, Member, Turn
from models.explanation.templates import format_predicate
from models.metadata.plan import make_plan
from models.metadata.results import read_metrics
from models.ranking.evaluator import mask_items
from models.ranking.tail_penalty import apply_tail_penalty
from models.runs.run import Run
from models.train import train_run
from tailgraph.cli import app

SAMPLE_DIRECTORY = list_built_in_manifests()["sample"].parent


@pytest.fixture(scope="module")
def facts_by_item(sample):
    """Return the set of `(predicate, entity name)` pairs of each item id."""
    graph, facts = sample.graph, defaultdict(set)
    item_id_by_entity = dict(zip(graph.item_entity.tolist(), graph.item_ids, strict=True))
    for head, relation, tail in zip(graph.facts.head, graph.facts.relation, graph.facts.tail, strict=True):
        predicate = graph.facts.predicates[relation % len(graph.facts.predicates)].rpartition("/")[2]
        facts[item_id_by_entity.get(head)].add((predicate, graph.entity_names[tail - graph.items]))
    return facts


def get_ids(items):
    return [item.item_id for item in items]


def get_titles(items):
    return [item.title for item in items]


def penalize_scores(advisor, contexts, user_id, tail):
    """Return the `new` track's scores without the items of the user's dialogues, after the served tail penalty."""
    ranker, adapter = advisor.ranker, advisor._adapter
    profiles, seen_items = ranker.get_profiles_and_seen_items(contexts)
    scores = mask_items(ranker.scores(contexts), seen_items)
    scores[0, adapter.get_dialogue_items(adapter.index_by_user_id[user_id])[0]] = -torch.inf
    return apply_tail_penalty(scores, ranker.graph.popularity, profiles, tail)


def read_sample_dialogues():
    return [json.loads(line) for line in (SAMPLE_DIRECTORY / "dialogues.jsonl").read_text().splitlines()]


def run_conversation(advisor, *user_messages, **options):
    """Send `user_messages` as successive turns of one chat, and return the answer to each."""
    conversation, answers = [], []
    for message in user_messages:
        answers.append(advisor.chat([*conversation, message], **options))
        conversation += [message, Turn(answers[-1].reply, ASSISTANT)]
    return answers


def test_liked_item_is_excluded_and_similar_item_ranks_high_with_reason(hycorec_advisor):
    items_by_title = {item.title: item for item in hycorec_advisor.recommend(["I loved Alien (1979)"], k=120, tail=0)}
    assert len(items_by_title) == 119 and "Alien (1979)" not in items_by_title
    assert "Aliens (1986)" in list(items_by_title)[:10]
    assert "like Alien (1979)" in items_by_title["Aliens (1986)"].reasons[0]
    assert all(item.reasons for item in items_by_title.values())


@pytest.mark.parametrize(
    ("text", "expected_fact"),
    [
        ("I am in the mood for horror", ("genre", "horror")),
        ("something like the matrix but funnier", ("genre", "comedy")),
        ("I loved Alien. Now a film by nolan", ("director", "Christopher Nolan")),
    ],
)
def test_items_matching_requested_topic_rank_first(advisor, facts_by_item, text, expected_fact):
    assert all(expected_fact in facts_by_item[item_id] for item_id in get_ids(advisor.recommend([text], k=3)))


def test_same_director_resolves_to_last_mentioned_item(advisor, facts_by_item):
    items = advisor.recommend(["I loved Alien", "anything by the same director?"], k=2)
    assert all(("director", "Ridley Scott") in facts_by_item[item_id] for item_id in get_ids(items))


def test_year_constraint_ranks_matching_items_before_all_others(advisor):
    titles = get_titles(advisor.recommend(["I loved Toy Story, but something from the 80s"], k=200, tail=1))
    is_in_period = [bool(re.search(r"\(198\d\)", title)) for title in titles]
    assert len(titles) == 119 and sum(is_in_period) > 5 and is_in_period == sorted(is_in_period, reverse=True)


def test_exclusion_persists_until_revoked(advisor, facts_by_item):
    messages = "I loved Alien, but no horror and nothing with Keanu Reeves", "more", "scarier", "horror is fine"
    *earlier_results, last_result = (
        [facts_by_item[item_id] for item_id in get_ids(answer.items)]
        for answer in run_conversation(advisor, *messages, k=200, tail=2)
    )
    horror, keanu = ("genre", "horror"), ("starring", "Keanu Reeves")
    assert all(len(result) > 50 and not any({horror, keanu} & facts for facts in result) for result in earlier_results)
    assert any(horror in facts for facts in last_result) and not any(keanu in facts for facts in last_result)


def test_dislike_lowers_rank_of_similar_item(advisor):
    liked_rank, neutral_rank, disliked_rank = (
        get_titles(advisor.recommend([text], k=200, tail=0)).index("Toy Story 2 (1999)")
        for text in ("I loved Toy Story", "", "I hated Toy Story")
    )
    assert liked_rank < neutral_rank < disliked_rank


def test_follow_up_messages_page_skip_and_describe_items(advisor):
    messages = "hi", "I loved Alien", "more", "not that one", "I've seen it", "the second one", "thanks"
    greeting, first_page, second_page, after_rejection, after_seen, description, closing = run_conversation(
        advisor, *messages, k=10, tail=0
    )
    assert "“" not in greeting.reply + closing.reply
    for answer in (first_page, second_page, after_rejection, after_seen):
        assert re.findall("“(.+?)”", answer.reply) == get_titles(answer.items[:3])
    assert get_ids(second_page.items)[:7] == get_ids(first_page.items)[3:]
    assert second_page.items[0].item_id not in get_ids(after_rejection.items) + get_ids(after_seen.items)
    assert after_rejection.items[0].item_id not in get_ids(after_seen.items)
    assert description.reply.startswith(f"“{after_seen.items[1].title}”")
    assert description.items == closing.items == after_seen.items


def test_seen_series_and_follow_up_reference_are_excluded(advisor):
    assert "Toy Story 2 (1999)" in get_titles(advisor.recommend(["I've seen toy story"], k=200))
    assert "Toy Story 2 (1999)" not in get_titles(advisor.recommend(["I've seen all the toy story films"], k=200))
    _, second_answer, third_answer = run_conversation(
        advisor, "I loved Alien", "I've seen it", "and that one too", k=200
    )
    assert second_answer.items[0].item_id not in get_ids(third_answer.items)


def test_excluding_intense_mood_keeps_requested_genre(advisor, facts_by_item):
    assert ("genre", "horror") in facts_by_item[advisor.recommend(["something scary but not gory"])[0].item_id]


def test_unknown_title_is_reported_and_does_not_affect_ranking(awing_advisor):
    first_page, second_page = run_conversation(awing_advisor, "I loved Alien 5", "more", tail=0)
    assert 'I can\'t find "Alien 5"' in first_page.reply and first_page.items == awing_advisor.recommend(tail=0)
    assert get_ids(second_page.items)[:7] == get_ids(first_page.items)[3:]


def test_ambiguous_title_is_reported_and_can_be_corrected(build_snapshot, tmp_path):
    (tmp_path / "dataset.toml").write_text('name = "flies"\nitems = "items.csv"\ninteractions = "interactions.csv"\n')
    titles = ["The Fly (1958)", "The Fly (1986)", "<b>Bold</b> {0} “Odd”", "Plain"]
    item_rows = (f"{item},{title}\n" for item, title in enumerate(titles))
    (tmp_path / "items.csv").write_text("item_id,title\n" + "".join(item_rows))
    interaction_rows = (
        f"u{user},{item}\n" for user in range(30) for item in ((0, 2, 3), (1, 2, 3), (1, 2, 3))[user % 3]
    )
    (tmp_path / "interactions.csv").write_text("user_id,item_id\n" + "".join(interaction_rows))
    advisor = Advisor(train_run(build_snapshot(tmp_path), tmp_path, make_plan("ease"), "cpu"))
    guessed, corrected, exhausted = run_conversation(advisor, "I loved the fly", "no, the 1958 one", "more")
    assert 'I took "the fly" as The Fly (1986); tell me if you meant The Fly (1958)' in guessed.reply
    assert sorted(get_ids(guessed.items)) == ["0", "2", "3"] and sorted(get_ids(corrected.items)) == ["1", "2", "3"]
    assert exhausted.items == [] and exhausted.reply.startswith("Nothing is left")


def test_every_reason_path_exists_in_graph(advisor, sample, corpus, facts_by_item):
    graph, interactions = advisor.ranker.graph, sample.interactions
    row_by_id = {item_id: row for row, item_id in enumerate(graph.item_ids)}
    baskets_by_edge = {
        "named together with": [set(corpus.baskets[dialogue]) for dialogue in range(len(sample.dialogues.ids))],
        "chosen with": [
            set(interactions.item[interactions.user == user]) for user in range(len(interactions.user_ids))
        ],
    }

    def has_edge(item_node, edge, neighbour):
        row = row_by_id[item_node.item_id]
        if edge in baskets_by_edge:
            return any({row, row_by_id[neighbour.item_id]} <= basket for basket in baskets_by_edge[edge])
        if edge == "popularity":
            return neighbour.name == f"level {graph.popularity_level[row]}"
        if edge == "mentions":
            return graph.vocabulary.index(neighbour.name) in graph.item_words[row]
        facts = facts_by_item[item_node.item_id]
        return (edge, neighbour.name) in {(format_predicate(label), format_entity_name(name)) for label, name in facts}

    checked_edges = set()
    for messages, user_id in [
        (["I loved Alien and Heat"], None),
        (["a comedy about a wedding"], None),
        ([], "u1"),
        ([], None),
    ]:
        for item in advisor.recommend(messages, user_id, k=120):
            assert item.reasons and item.popularity_level == graph.popularity_level[row_by_id[item.item_id]]
            for reason, path in zip(item.reasons, item.paths, strict=True):
                assert path.nodes[0].item_id == item.item_id
                assert all(
                    format_entity_name(node.name) in reason for node in path.nodes[1:] if node.label != "Popularity"
                )
                for endpoints, edge in zip(pairwise(path.nodes), path.edges, strict=True):
                    item_node, neighbour = endpoints if endpoints[0].item_id else endpoints[::-1]
                    assert has_edge(item_node, edge, neighbour), (item.title, reason)
                    checked_edges.add(edge)
    assert {"director", "genre", "popularity"} <= checked_edges and checked_edges & {*baskets_by_edge}


def test_popularity_reason_counts_dialogues_and_users_separately(hycorec_advisor):
    item = hycorec_advisor.recommend("something popular", k=1)[0]
    counts = re.search(r": named in (\d+) dialogues and chosen by (\d+) users$", item.reasons[0]).groups()
    graph = hycorec_advisor.ranker.graph
    assert sum(map(int, counts)) == graph.popularity[graph.item_ids.index(item.item_id)]


def test_removing_input_cited_in_reason_lowers_score(hycorec_advisor):
    def compute_centred_scores(items):
        mean_score = np.mean([item.score for item in items])
        return {item.title: item.score - mean_score for item in items}

    items = hycorec_advisor.recommend(["I loved Toy Story, Alien"], k=200, tail=0)
    scores = compute_centred_scores(items)
    ablated_scores = compute_centred_scores(hycorec_advisor.recommend(["I loved Toy Story"], k=200, tail=0))
    citing_titles = [item.title for item in items[:30] if "Alien (1979)" in item.reasons[0]]
    assert len(citing_titles) > 3 and all(scores[title] > ablated_scores[title] for title in citing_titles)


def test_ranking_without_constraints_matches_evaluation(hycorec_advisor, trained_run, sample):
    ranker = Run.load(trained_run, torch.device("cpu"), sample).ranker
    messages_by_dialogue = {dialogue["id"]: dialogue["messages"] for dialogue in read_sample_dialogues()}
    served_ranker = hycorec_advisor.ranker
    evaluator = replace(ranker.build_evaluator(TEST, use_history=False), popularity=served_ranker.graph.popularity)
    constraint_pattern = re.compile(  # the sample dataset's phrases for a dislike or a request
        r"didn't like|hated|Nothing like|bored|directed|starring"
        r"|\b(?:for|about|by|with|of|in|[Ss]omething|anything|watch) (?!like|else|that|my|next|tonight)"
    )
    compared_count = 0
    for key, expected_rows in zip(
        ranker.corpus.get_message_keys(evaluator.samples),
        evaluator.rank_items(served_ranker.scores, 0.5)["new"],
        strict=True,
    ):
        messages = messages_by_dialogue[key["dialogue"]][: key["turn"]]
        turns = [Turn(message["text"], ROLES.index(message["role"])) for message in messages]
        if not any(constraint_pattern.search(text) for text, role, _ in turns if role != ASSISTANT):
            expected_ids = [sample.graph.item_ids[row] for row in expected_rows[:10]]
            assert get_ids(hycorec_advisor.recommend(turns, tail=0.5)) == expected_ids, turns
            compared_count += 1
    assert compared_count > 30


def test_awing_served_scores_match_forward_pass(awing_advisor):
    ranker = awing_advisor.ranker
    user_index = ranker.interaction_splits.interactions.user_ids.index("u1")
    profiles = ranker.interaction_splits.get_pairs(*range(TEST + 1)).get_profiles(np.array([user_index]))
    with torch.no_grad():
        expected = penalize_scores(awing_advisor, profiles, "u1", 0.5)[0].topk(10)
    items = awing_advisor.recommend(user="u1", tail=0.5)
    assert get_ids(items) == [ranker.graph.item_ids[row] for row in expected.indices]
    assert [item.score for item in items] == pytest.approx(expected.values.tolist(), abs=1e-3)


def test_items_argument_is_history_of_unknown_user(advisor, facts_by_item):
    items = advisor.recommend(items=["1", "3"], exclude=["2"], k=200, tail=0)
    assert len(items) == 117 and not {"1", "2", "3"} & {*get_ids(items)}
    assert sum(("genre", "science fiction") in facts_by_item[item_id] for item_id in get_ids(items[:5])) >= 3


def test_batched_and_concurrent_requests_match_sequential_requests(advisor):
    def recommend_to_user(user_id):
        return advisor.recommend(user=user_id, tail=0.5, exclude=["5"])

    user_ids = ["u1", "u2", "u7", "u1"]
    expected_results = [recommend_to_user(user_id) for user_id in user_ids]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(recommend_to_user, user_ids)) == expected_results
    batched_results = advisor.recommend_to(user_ids, tail=0.5, exclude=["5"])
    for actual, expected in zip(batched_results, expected_results, strict=True):
        assert [(item.item_id, item.reasons) for item in actual] == [(item.item_id, item.reasons) for item in expected]


@pytest.mark.parametrize(
    ("model", "preset"), [("hycorec", "paper"), ("mhim", None), ("sasrec", None), ("repeat", None)]
)
def test_chat_supports_each_model_family(sample_directory, tmp_path, model, preset):
    overrides = {"epochs": 1, "members": 1, "dim": 8, "refit": False, "least_steps": 2} if model != "repeat" else {}
    overrides |= {"pretrain_epochs": 0} if model in ("hycorec", "mhim") else {}
    advisor = Advisor(train_run(sample_directory, tmp_path, make_plan(model, preset, overrides, tail=0), "cpu"))
    answer = advisor.chat(["I loved Alien, but no ghosts"], "u1")
    assert answer.items[0].title in answer.reply and all(item.reasons for item in answer.items)


def test_search_tolerates_typo(hycorec_advisor):
    assert hycorec_advisor.search("the matirx")[0].title == "The Matrix (1999)"


def test_hyperedges_include_entity_neighbours_and_dialogues_of_item(hycorec_advisor):
    hyperedges = hycorec_advisor.hyperedges("1")
    entity_edge = next(edge for edge in hyperedges if edge.kind == "entity")
    assert entity_edge.anchor == "Alien (1979)" and Member("Ridley Scott", "Entity", None, 1) in entity_edge.members
    assert all("1" in get_ids(edge.members) for edge in hyperedges if edge.kind == "dialogue")


def test_example_messages_parse_without_title_warnings(hycorec_advisor):
    examples = hycorec_advisor.about().examples
    assert len(examples) >= 3 and not hycorec_advisor.get_title_warnings(examples)


def test_cli_writes_batch_recommendations_and_chat_turns_as_json(trained_run, tmp_path):
    def run_command(command, *arguments, stdin=None):
        return CliRunner().invoke(app, [command, str(trained_run), *arguments], stdin, catch_exceptions=False).stdout

    (tmp_path / "users.txt").write_text("u1\r\n\nu2\n")
    batch_output = run_command("recommend", f"--users={tmp_path}/users.txt", "-k2")
    records = [json.loads(line) for line in batch_output.splitlines()]
    assert [(record["user_id"], len(record["items"])) for record in records] == [("u1", 2), ("u2", 2)]
    chat_output = run_command("chat", "--json", "--exclude=2", stdin="I loved Alien\n\nmore\nquit\nx")
    first_turn, second_turn = json.loads(chat_output)["turns"]
    assert {"items": first_turn["items"], "unknown_ids": []} == json.loads(
        run_command("recommend", "--say=I loved Alien", "--exclude=2", "-k3", "--json")
    )
    next_item = second_turn["items"][0]
    assert next_item["title"] in second_turn["reply"] and next_item not in first_turn["items"]
    with pytest.raises(InputError, match="cannot read"):
        run_command("recommend", f"--users={tmp_path}/absent.txt")


def test_known_user_scores_match_evaluation(trained_run, sample, corpus, tmp_path):
    dialogue_index = len(sample.dialogues.ids) - 1
    dialogue = read_sample_dialogues()[dialogue_index]
    assert [message["role"] for message in dialogue["messages"][:2]] == ["user", "assistant"]
    # The run stores this dialogue. Assign it to the unknown user, so that it is not part of its own history.
    run_directory = shutil.copytree(trained_run, tmp_path / "run")
    histories = archive.read_archive(run_directory, "histories", Dialogues)
    user_indices = np.r_[histories.user[:dialogue_index], -1]
    archive.write_archive(run_directory, "histories", replace(histories, user=user_indices))
    # Give the interactions to other users, because `corpus` has only the dialogues.
    interactions = archive.read_archive(run_directory, "interactions", Interactions)
    other_user_ids = [f"other-{user_id}" for user_id in interactions.user_ids]
    archive.write_archive(run_directory, "interactions", replace(interactions, user_ids=other_user_ids))
    advisor, contexts = Advisor(run_directory), corpus.build_contexts(sample.dialogues.starts[[dialogue_index]] + 1)
    with torch.no_grad():
        expected = penalize_scores(advisor, contexts, dialogue["user_id"], 0.5)[0].topk(10).values
    items = advisor.recommend([Turn(dialogue["messages"][0]["text"])], dialogue["user_id"], tail=0.5)
    assert [item.score for item in items] == pytest.approx(expected.tolist(), abs=1e-4)


def test_run_directory_contains_no_dialogue_text(trained_run):
    assert not len(Run.load(trained_run, torch.device("cpu")).ranker.corpus.dialogues.words.values)
    assert not any(b"one of my favorites" in path.read_bytes() for path in trained_run.iterdir())


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ({"k": 0}, "-k"),
        ({"tail": -1}, "--tail"),
        ({"filters": {}}, "Unknown option 'filters'"),
        ({"reasons": "no"}, "reasons must be True or False"),
    ],
)
def test_invalid_argument_is_named_in_error(hycorec_advisor, arguments, expected_message):
    with pytest.raises(InputError, match=expected_message):
        hycorec_advisor.recommend(["hello"], **arguments)


def test_cold_start_item_is_ranked_by_facts(build_snapshot, make_fast_plan, tmp_path):
    dataset_directory = shutil.copytree(SAMPLE_DIRECTORY, tmp_path / "data")
    with (dataset_directory / "items.csv").open("a") as file:
        file.write("new,Alien Nest (2030),,science fiction|horror,A crew in deep space finds a deadly alien.\n")
    plan = make_fast_plan(epochs=4, interactions=False, serve_all=False)
    advisor = Advisor(train_run(build_snapshot(dataset_directory), tmp_path, plan, "cpu"))

    def get_new_item_rank(text):
        return get_ids(advisor.recommend([text], k=200, tail=0)).index("new")

    assert get_new_item_rank("I loved Alien (1979)") < 15 < get_new_item_rank("I loved Toy Story (1995)")


def test_dataset_with_only_items_and_dialogues_trains_and_serves(build_snapshot, make_fast_plan, tmp_path):
    (tmp_path / "dataset.toml").write_text('name = "minimal"\nitems = "items.csv"\ndialogues = "dialogues.jsonl"\n')
    (tmp_path / "items.csv").write_text("item_id,title\n" + "".join(f"{item},Thing{item}\n" for item in range(6)))
    dialogues = [
        {
            "id": str(index),
            "messages": [
                {"role": role, "text": "", "items": [str((index + turn) % 6)]}
                for turn, role in enumerate(["user", "assistant"])
            ],
        }
        for index in range(60)
    ]
    (tmp_path / "dialogues.jsonl").write_text("".join(json.dumps(dialogue) + "\n" for dialogue in dialogues))
    plan = make_fast_plan(epochs=5, replies=True, reply_epochs=1, reply_dim=8, reply_candidates=4)
    run_directory = train_run(build_snapshot(tmp_path), tmp_path, plan, "cpu")
    assert read_metrics(run_directory)["new"]["recall@1"] > 0.8  # a random ranking gives 0.2
    assert np.isfinite([item.score for item in Advisor(run_directory).recommend(["Thing2 is good"])]).all()
