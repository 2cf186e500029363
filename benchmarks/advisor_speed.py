"""Time warm `Advisor` requests and the model's forward pass alone.

    python -m benchmarks.advisor_speed RUN [--baseline CHECKOUT --baseline-run DIRECTORY] [--varied-only]

Times are on one thread, and a request returns ten items with reasons. The varied requests are those of
`benchmarks.serving`, and their times are means. The others repeat one request at `--tail 0.5`, and give the median.
"""

import argparse
import json
import random
import subprocess
import sys
import time
from itertools import batched, islice
from pathlib import Path
from statistics import median

import numpy as np
import torch

from benchmarks import advisor_calls
from benchmarks.baseline import CURRENT_CHECKOUT, add_baseline_argument, make_environment
from benchmarks.request_mix import generate_bodies
from graphstore.mentions.linker import MentionLinker
from graphstore.snapshot import Ragged
from graphstore.snapshot.types import ASSISTANT
from graphstore.text.title_parser import split_title
from models.advisor import Advisor, Query, Turn
from models.interactions.splits import Profiles
from models.ranking.dialogue_ranker import DialogueRanker

SINGLE_CALL_COUNT, BATCHED_CALL_COUNT, BATCH_SIZE = 80, 160, 16


def measure_milliseconds(function, repeat_count=30):
    """Return the median CPU time of `repeat_count` calls of `function`, after one warm-up call."""
    durations = []
    for _ in range(repeat_count + 1):
        start_time = time.process_time()
        function()
        durations.append(time.process_time() - start_time)
    return round(1000 * median(durations[1:]), 2)


@torch.no_grad()
def measure_requests(advisor):
    """Return the CPU milliseconds of the forward pass and of each kind of request."""
    ranker = advisor.ranker
    if isinstance(ranker, DialogueRanker):
        user_ids = ranker.corpus.dialogues.user_ids
        contexts = ranker.corpus.build_contexts(ranker.select_samples(0)[-1:])
    else:
        user_ids = ranker.interaction_splits.interactions.user_ids
        contexts = Profiles(np.array([0]), Ragged.from_lists([range(20)]))
    examples, conversation = advisor.about().examples, []
    for text in [*examples, "more", "not that one"]:
        conversation.append(Turn(text))
        conversation.append(Turn(advisor.chat(conversation).reply, ASSISTANT))
    milliseconds = {
        "forward pass": measure_milliseconds(lambda: ranker.scores(contexts)),
        "one message": measure_milliseconds(lambda: advisor.recommend(examples[:1], tail=0.5)),
        "a known user": measure_milliseconds(lambda: advisor.recommend(user=user_ids[0], tail=0.5)),
        f"both, after {len(conversation)} messages": measure_milliseconds(
            lambda: advisor.recommend(conversation[:-1], user_ids[0], tail=0.5)
        ),
        "chat": measure_milliseconds(lambda: advisor.chat(examples[:1], tail=0.5)),
    }
    bulk_milliseconds = measure_milliseconds(lambda: list(advisor.recommend_to(user_ids[:500], tail=0.5)), 1)
    return milliseconds | {"bulk, a user": round(bulk_milliseconds / len(user_ids[:500]), 2)}


def measure_linking(titles, item_count):
    """Time mention linking on a catalogue of `item_count` titles, generated from random words of `titles`."""
    rng, words = random.Random(0), [word for title in titles for word in split_title(title)[0].split()]
    titles_by_id = {str(index): " ".join(rng.choices(words, k=rng.randint(1, 4))) for index in range(item_count)}
    # With 1,000 messages, the total in seconds equals the milliseconds per message.
    messages = [
        f"i really liked {titles_by_id[str(index)].lower()}, do you have anything else like that?"
        for index in range(1000)
    ]
    linker, start_time = MentionLinker(titles_by_id, {}, ()), time.process_time()
    linker.link_mentions("")  # the first call builds the title index
    indexed_time = time.process_time()
    for message in messages:
        linker.link_mentions(message)
    return {
        "seconds to index": round(indexed_time - start_time, 2),
        "ms a message": round(time.process_time() - indexed_time, 2),
    }


def measure_single_calls(checkout, run_directory, bodies):
    """Return the milliseconds per call of `Advisor.recommend`, in a process that imports it from `checkout`."""
    command = [sys.executable, advisor_calls.__file__, run_directory]
    environment = make_environment(checkout, OMP_NUM_THREADS="1")
    return json.loads(subprocess.check_output(command, input=json.dumps(bodies), env=environment, text=True))


def measure_varied_requests(advisor, run_directory, baseline, baseline_run_directory):
    """Return the milliseconds per request of single calls, of those of the `baseline` if any, and of batches."""
    bodies = generate_bodies(advisor, seed=0)
    single_bodies = list(islice(bodies, SINGLE_CALL_COUNT))
    results = {"single calls": measure_single_calls(CURRENT_CHECKOUT, run_directory, single_bodies)}
    if baseline:
        results["baseline"] = measure_single_calls(baseline, baseline_run_directory or run_directory, single_bodies)
    for label, reasons in [("warm-up", True), ("batches", True), ("batches without reasons", False)]:
        calls = map(advisor_calls.convert_body, islice(bodies, BATCHED_CALL_COUNT))
        batches = list(
            batched((Query(**call, options={"reasons": reasons}) for call in calls), BATCH_SIZE, strict=True)
        )
        results[label] = advisor_calls.measure_calls(advisor.recommend_batch, batches, BATCHED_CALL_COUNT)
    del results["warm-up"]
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", type=Path)
    add_baseline_argument(parser)
    parser.add_argument("--baseline-run", type=Path, metavar="DIRECTORY", help="the baseline's run; by default RUN")
    parser.add_argument("--varied-only", action="store_true", help="skip the repeated requests and the linker")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    advisor = Advisor(arguments.run)
    report = {"varied": measure_varied_requests(advisor, arguments.run, arguments.baseline, arguments.baseline_run)}
    if not arguments.varied_only:
        report["milliseconds"] = measure_requests(advisor)
        report["linking"] = {
            f"{item_count:,} titles": measure_linking(advisor.ranker.graph.titles, item_count)
            for item_count in (10_000, 100_000)
        }
    print(json.dumps(report, indent=2))


if __name__ == "__main__":
    main()
