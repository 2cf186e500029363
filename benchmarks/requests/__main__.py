"""Measure accuracy on model-written requests: `python -m benchmarks.requests RUN [--split held_out]`.

Film requests go to RUN, which must be a run of ReDial. Shop requests go to a run that is trained in a temporary
workspace. Failing cases are printed only for the development split.
"""

import argparse
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.requests.cases import SPLITS, read_cases, validate_titles
from benchmarks.requests.checks import run_case
from benchmarks.requests.shop import train_shop_advisor
from models.advisor import Advisor


def run_cases(advisor, cases, tail, prints_failures):
    """Yield the kind of each of `cases`, and whether it passes."""
    catalogue = advisor.recommend(k=advisor.about().items, tail=0, reasons=False)
    validate_titles(cases, [item.title for item in catalogue])
    for case in cases:
        answer, failures = run_case(advisor, case, tail)
        if failures and prints_failures:
            print(f"FAIL {case.kind} {case.steps}: {'; '.join(failures)}")
            print(f"  reply: {answer.reply}\n  list: {' | '.join(item.title for item in answer.items)}")
        yield case.kind, not failures


def main():
    """Run the cases that the command line selects, and print a table of accuracy by kind."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="the directory of a ReDial run")
    parser.add_argument("--split", choices=SPLITS, default="development")
    parser.add_argument("--kind", action="append", help="run only this kind; repeatable")
    parser.add_argument("--tail", type=float, help="the tail penalty; default: each run's own")
    arguments = parser.parse_args()
    cases = read_cases(arguments.split)
    kinds = list(dict.fromkeys(case.kind for case in cases))
    if unknown_kinds := set(arguments.kind or ()) - set(kinds):
        parser.error(f"unknown kind {min(unknown_kinds)!r}; use {', '.join(kinds)}")
    kinds = arguments.kind or kinds
    results_by_kind = defaultdict(list)
    with TemporaryDirectory() as workspace_directory:
        loaders = {"films": lambda: Advisor(arguments.run), "shop": lambda: train_shop_advisor(workspace_directory)}
        for catalogue, load_advisor in loaders.items():
            if selected_cases := [case for case in cases if case.catalogue == catalogue and case.kind in kinds]:
                prints_failures = arguments.split == "development"
                for kind, is_passed in run_cases(load_advisor(), selected_cases, arguments.tail, prints_failures):
                    results_by_kind[kind].append(is_passed)
                    results_by_kind["all"].append(is_passed)
    print("| kind | passed | cases | accuracy |\n|---|---|---|---|")
    for kind in [*kinds, "all"]:
        results = results_by_kind[kind]
        print(f"| {kind} | {sum(results)} | {len(results)} | {sum(results) / len(results):.0%} |")


if __name__ == "__main__":
    main()
