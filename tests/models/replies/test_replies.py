"""Tests of the reply network, decoding, the text metrics and slot filling."""

import json
import math
import re
from collections import Counter

import numpy as np
import pytest
import torch

from graphstore.errors import InputError
from graphstore.snapshot import Ragged
from graphstore.snapshot.types import SLOT_INDEX, SPECIAL_WORDS, TEST, UNKNOWN_INDEX
from models.advisor import Advisor
from models.hycorec.config import HyCoRecConfig
from models.hycorec.model import HyCoRec
from models.metadata.results import read_metrics
from models.metrics.text import compute_pairwise_overlaps, compute_reply_metrics, tokenize_vocabulary
from models.ranking.slot_filling import fill_slots
from models.replies.decoder import AttentionSource, DecoderLayer, KeyValueCache
from models.replies.decoding import sample_replies
from models.replies.network import ReplyNetwork
from models.replies.prompts import END_TOKEN, MAX_REPLY_WORDS, build_prompts
from models.replies.selection import Hypothesis, build_crossovers, find_terminators, select_minimum_risk_replies
from models.train import train_run


@pytest.fixture
def network_and_prompts(corpus, make_fast_plan):
    """Return an untrained reply network and 12 prompts."""
    torch.manual_seed(0)
    config = make_fast_plan(reply_dim=16).config
    network = ReplyNetwork(len(corpus.graph.vocabulary), config).eval()
    network.fit_vocabulary(corpus.dialogues.words.values)
    contexts = corpus.build_contexts(corpus.select_messages(TEST)[:12])
    return network, build_prompts(HyCoRec(corpus.graph, config).eval(), contexts)


def test_cached_decoding_matches_full_forward_pass(network_and_prompts):
    network, prompts = network_and_prompts
    encoded, words = network.encode_prompts(prompts), torch.randint(50, (12, 2, 5))
    caches = [KeyValueCache() for _ in network.layers]
    cached_logits = torch.stack(
        [network(encoded, words[..., position], torch.tensor(position), caches) for position in range(5)], 2
    )
    expected = torch.stack([network(encoded, words[:, candidate], torch.arange(5)) for candidate in range(2)], 1)
    torch.testing.assert_close(cached_logits, expected, rtol=1e-4, atol=1e-4)


def test_removing_finished_prompts_from_batch_preserves_replies(network_and_prompts):
    network, prompts = network_and_prompts
    with torch.no_grad():
        network.bias.weight[END_TOKEN].normal_(std=10)  # makes the reply length vary between prompts
        batched_replies = sample_replies(network, prompts, 1, 0, torch.Generator())
        individual_replies = [
            sample_replies(network, prompts.take_rows(torch.tensor([row])), 1, 0, torch.Generator())
            for row in range(12)
        ]
    assert len(set((batched_replies != END_TOKEN).sum(2).flatten().tolist())) > 1
    assert torch.equal(batched_replies, torch.cat(individual_replies))


def test_removing_finished_candidates_from_batch_preserves_their_prefixes(network_and_prompts, monkeypatch):
    """With a top-k of 2, each sampled word must be among the two best of an uncached pass over its own prefix."""
    network, prompts = network_and_prompts
    monkeypatch.setattr("models.replies.decoding._SAMPLING_TOP_K", 2)
    with torch.no_grad():
        network.words.weight[END_TOKEN] *= 10  # makes the reply length vary between candidates
        replies = sample_replies(network, prompts, 4, 100, torch.Generator().manual_seed(0))
        previous_words = torch.nn.functional.pad(replies.flatten(0, 1), (1, -1), value=END_TOKEN)
        prompts = prompts.take_rows(torch.arange(12).repeat_interleave(4))
        logits = network(network.encode_prompts(prompts), previous_words, torch.arange(MAX_REPLY_WORDS))
    lengths = (replies != END_TOKEN).sum(2)
    assert (lengths.amax(1) > lengths.amin(1) + 2).any()
    logits[..., UNKNOWN_INDEX] = -torch.inf
    logits[prompts.mentioned_item_count == 0, :, network.row_of[network.repeat_slot]] = -torch.inf
    word_by_column = torch.cat([network.written.expand(48, -1), prompts.words], 1)
    top_words = word_by_column[:, None].take_along_dim(logits.topk(2).indices, 2)
    assert (top_words == replies.flatten(0, 1)[..., None]).any(2)[previous_words != END_TOKEN].all()


def test_next_word_probabilities_sum_to_one(network_and_prompts):
    network, prompts = network_and_prompts
    # Shrink the output vocabulary, so that some context words can only be copied.
    network.written, network.bias = network.written[:20], torch.nn.Linear(32, 20)
    copy_only_words = set(prompts.words[0].tolist()) - set(network.written.tolist())
    assert copy_only_words
    prompt = prompts.take_rows(torch.tensor([0]))
    words = [*network.written.tolist(), *copy_only_words]
    assert UNKNOWN_INDEX in words
    losses = [network.compute_negative_log_likelihood(prompt, Ragged.from_lists([[word]])).item() for word in words]
    assert sum(math.exp(-loss) for loss in losses) == pytest.approx(1, 1e-4)


@pytest.mark.parametrize(("beta", "unused_source_index"), [(1.0, 3), (0.0, 2)])
def test_beta_interpolates_current_and_historical_preference(beta, unused_source_index):
    layer, rows = DecoderLayer(8, 2, beta, 0.0), torch.randn(2, 3, 8)
    sources = [
        AttentionSource(torch.randn(2, 4, 8, requires_grad=True), torch.ones(2, 4, dtype=bool)) for _ in range(4)
    ]
    layer(rows, layer.project_memories(sources)).square().sum().backward()
    assert [bool(source.rows.grad.any()) for source in sources] == [index != unused_source_index for index in range(4)]


def count_shared_ngrams(hypothesis, reference, n):
    def count_ngrams(text):
        return Counter(zip(*(text[offset:] for offset in range(n)), strict=False))

    return (count_ngrams(hypothesis) & count_ngrams(reference)).total()


def test_pairwise_overlaps_match_reference_implementation():
    rng = np.random.default_rng(0)
    texts = [rng.integers(4, size=rng.integers(7)).tolist() for _ in range(30)]
    bleu, f1 = compute_pairwise_overlaps(Ragged.from_lists(texts), 3, 2)
    for group, i, j in np.ndindex(10, 3, 2):
        hypothesis, reference = texts[3 * group + i], texts[3 * group + j]
        expected_f1 = 2 * count_shared_ngrams(hypothesis, reference, 1) / max(len(hypothesis) + len(reference), 1)
        assert f1[group, i, j] == pytest.approx(expected_f1)
        expected_bleu = 0
        if len(hypothesis) > 1:
            brevity_penalty = min(1, math.exp(1 - len(reference) / len(hypothesis)))
            expected_bleu = brevity_penalty * count_shared_ngrams(hypothesis, reference, 2) / (len(hypothesis) - 1)
        assert bleu[group, i, j] == pytest.approx(expected_bleu)


def test_reply_metrics_match_manual_calculation():
    replies = Ragged.from_lists([[1, 2, 3, 4], [2, 3, 4]])
    expected = {"replies": 2, "bleu2": 1, "f1": 1, "dist2": 1.5, "dist3": 1, "dist4": 0.5}
    assert compute_reply_metrics(replies, replies) == expected


def select_replies(groups, **options):
    """Return the reply selected for each group of texts. The utility defaults to the mean F1; word 10 is a period."""
    padded = np.stack([Ragged.from_lists(texts).to_padded(END_TOKEN, min_width=MAX_REPLY_WORDS) for texts in groups])
    config = HyCoRecConfig(**{"reply_bleu_weight": 0, "reply_length_bonus": 0} | options)
    vocabulary = [*SPECIAL_WORDS, *"abcdefg."]
    replies = select_minimum_risk_replies(
        torch.from_numpy(padded), tokenize_vocabulary(vocabulary), find_terminators(vocabulary), config
    )
    return [replies[row].tolist() for row in range(len(replies))]


def select_reply(texts, **options):
    return select_replies([texts], **options)[0]


def test_minimum_risk_decoding_selects_highest_overlap_candidate():
    assert select_reply([[9, 8], [3, 4, 6], [3, 4, 5], [7, 4, 5]]) == [3, 4, 5]


def test_bleu_weight_favours_shared_word_order():
    texts = [[5, 4, 3], [3, 4, 6], [7, 3, 4], [5, 8, 9]]
    assert select_reply(texts) == [5, 4, 3]
    assert select_reply(texts, reply_bleu_weight=1) == [3, 4, 6]


@pytest.mark.parametrize(
    ("options", "expected_length"),
    [
        ({"reply_length_bonus": 0.08}, 2),
        ({"reply_length_bonus": 0.09}, 4),
        ({"reply_length_exponent": 0.3}, 2),
        ({"reply_length_exponent": 0.35}, 4),
    ],
)
def test_length_reward_selects_longer_candidate_above_threshold(options, expected_length):
    """The mean F1 is 5/6 for length 2 and 2/3 for length 4, so the thresholds are 1/12 and log2(5/4)."""
    assert len(select_reply([[3, 4], [3, 4], [3, 4, 5, 6]], **options)) == expected_length


def test_crossover_joins_most_agreed_sentences_of_its_own_prompt():
    texts = [[3, 4, 10], [3, 4, 10], [7, 10, 5, 6], [8, 10, 5, 6], [9, 10, 5, 6], [3, 4]]
    other_texts = [[7, 8]] * 6
    assert select_replies([other_texts, texts]) == [[7, 8], [3, 4, 10, 5, 6]]
    assert select_reply(texts, reply_crossover_parts=0) in texts


@pytest.mark.parametrize(
    ("texts", "part_count", "expected"),
    [
        (["ab.", "c.d", "e.f"], 3, ["ab.d", "ab.f", "c.f", "e.d"]),
        (["ab.", "ab.", "c.d", "e.f"], 1, ["ab.d"]),
        (["ab", "c.d"], 2, []),  # an unterminated sentence cannot be continued
        (["ab.", "c...", ".d"], 2, []),  # nor can a part start with a terminator
        (["ab.", "c.abd"], 2, []),  # the parts share a bigram
        (["a" * 20 + ".", "b." + "c" * 11], 2, []),  # the result has MAX_REPLY_WORDS words
        (["a.", "bbb." + "c" * 28], 2, []),  # the second candidate is truncated
    ],
)
def test_crossovers_join_first_sentences_with_remainders(texts, part_count, expected):
    candidates = [Hypothesis(tuple(text.encode()), (index, index)) for index, text in enumerate(texts)]
    assert [bytes(words).decode() for words, _ in build_crossovers(candidates, {ord(".")}, part_count)] == expected


def test_single_candidate_is_selected():
    assert select_reply([[3, 10, 4]]) == [3, 10, 4]


def test_truncated_candidate_is_selected_only_if_all_are_truncated():
    truncated_texts = [[word] * MAX_REPLY_WORDS for word in (3, 4, 4)]
    assert select_reply([*truncated_texts, [5]], reply_length_bonus=1) == [5]
    assert select_reply(truncated_texts) == truncated_texts[1]


def test_slots_are_filled_in_rank_order():
    vocabulary = [*SPECIAL_WORDS, "i", "liked", ".", "try", "or", "试试", "吧"]
    words = [3, 4, len(vocabulary), 5, 6, SLOT_INDEX, 7, SLOT_INDEX]
    reply = fill_slots(words, vocabulary, [1, 2, 3], [0], lambda item: f"\\{item}")
    assert (reply.text, reply.items) == ("I liked \\0. Try \\1 or \\2", [0, 1, 2])
    assert fill_slots([8, SLOT_INDEX, 9], vocabulary, [1], [], "《{}》".format).text == "试试《1》吧"


def test_trained_replies_mention_top_ranked_items(sample_directory, corpus, make_fast_plan, trained_run, tmp_path):
    plan = make_fast_plan(
        replies=True, reply_epochs=3, reply_dim=32, reply_layers=1, reply_learning_rate=0.01, reply_candidates=16
    )
    run_directory = train_run(sample_directory, tmp_path, plan, "cpu")
    replies, rankings = (
        map(json.loads, (run_directory / f"{name}.jsonl").read_text().splitlines()) for name in ("replies", "rankings")
    )
    reply_items = {(row["dialogue"], row["turn"]): re.findall(r"@(\w+)", row["reply"]) for row in replies}
    assert len(reply_items) == len(corpus.select_messages(TEST))
    assert np.mean([reply_items[row["dialogue"], row["turn"]][:1] == row["new"][:1] for row in rankings]) > 0.7
    metrics = read_metrics(run_directory)["replies"]
    assert metrics["perplexity"] < 12
    assert metrics["f1"] > 0.3

    advisor, messages = Advisor(run_directory), ["I loved Alien (1979). What else is good?"]
    assert advisor.recommend(messages)[0].title in advisor.reply(messages)
    response = advisor.chat([*messages, "no horror"])
    assert f"“{response.items[0].title}”" in response.reply
    assert response == advisor.chat([*messages, "no horror"])
    with pytest.raises(InputError, match="replies=true"):
        Advisor(trained_run).reply(messages)
