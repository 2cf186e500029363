"""Count the lines of the hand-written language rules: `python -m benchmarks.rule_lines [CHECKOUT]`.

Every file that matches `RULE_PATTERNS` counts, with its comments and blank lines, unless `OTHER_PATTERNS` matches it.
A new file therefore counts until it is listed there.
"""

import argparse
from pathlib import Path

RULE_PATTERNS = (
    "graphstore/mentions/*.py",
    "graphstore/text/english.py",
    "graphstore/text/languages/en.toml",
    "models/chat/*.py",
    "models/parsing/*.py",
)
# These have no rule about a message's wording: they hold types, ingest's id tags, the learned network and replies.
OTHER_PATTERNS = (
    "__init__.py",
    "mentions/item_codes.py",
    "mentions/linker.py",
    "mentions/tagger.py",
    "chat/reply.py",
    "chat/state.py",
    "parsing/types.py",
)


def count_rule_lines(checkout):
    """Return the line count of each rule file, by its path relative to `checkout`."""
    paths = sorted(path for pattern in RULE_PATTERNS for path in checkout.glob(pattern))
    return {
        path.relative_to(checkout): len(path.read_bytes().splitlines())
        for path in paths
        if not any(map(path.match, OTHER_PATTERNS))
    }


def main():
    """Print each rule file's line count, and the total."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", nargs="?", type=Path, default=Path(__file__).parents[1])
    line_counts = count_rule_lines(parser.parse_args().checkout)
    for name, line_count in [*line_counts.items(), ("total", sum(line_counts.values()))]:
        print(f"{line_count:6,} {name}")


if __name__ == "__main__":
    main()
