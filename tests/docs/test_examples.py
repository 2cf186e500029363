"""Tests of the code examples in the README and the docs.

| language             | check                                                                           |
| sh, python, cypher   | a page's blocks run in order in a temporary directory (see `fork_server.py`)    |
| console              | parsed by the program's argument parser, but not run                            |
| toml, json           | parsed; a manifest or a study is also validated                                 |
| inline `tailgraph …` | the command and its options must exist                                          |

If a page uses `shop/` without creating it, that directory is a copy of the sample.
"""

import json
import re
import shlex
import tomllib
from urllib.parse import urlsplit

import pytest
from typer.main import get_command

from graphstore.manifest import list_built_in_manifests, load_manifest
from graphstore.workspace import Workspace
from models.studies.study import load_study
from tailgraph.cli import app
from tests.docs.command_validation import split_commands, validate_command
from tests.docs.pages import (
    REPOSITORY_ROOT,
    find_code_blocks,
    find_inline_tokens,
    parametrize_pages,
    parse_markdown_tokens,
)

EXECUTABLE_LANGUAGES = ("sh", "python", "cypher")
# If a Python example refers to one of these files, only its imports are run.
USER_SUPPLIED_FILES = ("ontology.owl",)


def adapt_example(text, shell):
    """Return `text` with the sample in place of each built-in dataset, and test servers in place of default ports."""
    addresses_by_port = {
        "4200": urlsplit(shell.environment["PREFECT_API_URL"]).netloc,
        "8000": f"127.0.0.1:{shell.environment['DOCS_PORT']}",
    }
    text = re.sub(r"(?:127\.0\.0\.1|localhost):(4200|8000)", lambda match: addresses_by_port[match[1]], text)
    requested_addresses = re.findall(
        r"(?:NEO4J_URI=|PREFECT_API_URL=|curl |wget ).*?://([\w.:-]+)", text.replace("\\\n", "")
    )
    assert set(requested_addresses) <= set(addresses_by_port.values()), "use a console block for other servers"
    return re.sub(rf"\b({'|'.join(list_built_in_manifests())})\b", "sample", text)


def build_script(page, shell):
    """Return a bash script that runs the examples of `page`, each at its line number in the page."""
    workspace, lines = Workspace.at(shell.home), []
    paths = {
        "run_directory": workspace.find_run("latest"),
        "snapshot_directory": next(workspace.snapshots_directory.iterdir()),
    }
    python_source = "".join(f"{name} = {str(path)!r}\n" for name, path in paths.items())
    for block in find_code_blocks(page, *EXECUTABLE_LANGUAGES):
        text, file_path = (
            adapt_example(block.content, shell),
            shell.working_directory.with_name(f"line{block.map[0]}.{block.info}"),
        )
        if block.info == "sh":
            command = text.replace(" && ", "; ")  # `set -e` ignores a failure before &&
        elif block.info == "python":
            is_runnable = not any(name in text for name in USER_SUPPLIED_FILES)
            python_source += text if is_runnable else "".join(re.findall(r"^(?:from|import) .*\n", text, re.MULTILINE))
            # The earlier examples of the page are included, because this one may use their variables.
            text, command = python_source, f"python {file_path}"
        elif "$kind" in text:
            command = f"""tailgraph materialize sample --set 'graph.hyperedges=["entity", "{file_path}"]'"""
        else:
            command = f'tailgraph query "$(< {file_path})" -p dataset=sample'
        file_path.write_text(text)
        lines += [""] * (block.map[0] + 1 - len(lines)) + command.splitlines()
    error_handler = shlex.quote(f'echo "{page.name}, line $LINENO failed" >&2')
    return f"set -euo pipefail; trap {error_handler} ERR" + "\n".join(lines)


def run_examples(page, shell):
    """Run the examples of `page` in `shell`, and return the exit code and the output."""
    script = build_script(page, shell)
    if "shop/" in page.read_text() and not re.search(r"mkdir|cp -r", script):  # the page assumes existing user files
        shop_directory = shell.copy_sample()
        if "tailgraph init" in script:
            (shop_directory / "dataset.toml").unlink()
    (file_path := shell.working_directory.with_name("page.sh")).write_text(script)
    log_path = file_path.with_suffix(".log")  # background servers would keep a pipe open
    return shell.run_command("bash", "-c", f"bash {file_path} > {log_path} 2>&1").returncode, log_path.read_text()


@parametrize_pages
def test_executable_examples_succeed(page, docs_shell):
    exit_code, output = run_examples(page, docs_shell)
    assert exit_code == 0, output[-3000:]


@pytest.mark.parametrize(
    ("language", "example", "expected_error"),
    [
        ("sh", "tailgraph show sample zzzz && true", "has no item"),
        ("sh", "tailgraph serve latest\ncurl http://127.0.0.1:8000/nothing", "404"),
        ("sh", "tailgraph experiment awing --set study.fold=1", "study.fold|unknown option"),
        ("sh", "prefect deployment run nothing/sample", "not found"),
        ("python", "from tailgraph.notebook import Browser", "ImportError"),
        ("cypher", "MATCH (i:Item) RETURN j", "rejected a query"),
    ],
)
def test_invalid_example_fails_with_line_number(docs_shell, tmp_path, language, example, expected_error):
    (page := tmp_path / "wrong.md").write_text(f"# Wrong\n\n```{language}\n{example}\n```\n")
    exit_code, output = run_examples(page, docs_shell)
    assert exit_code != 0
    assert re.search(expected_error, output)
    assert f"wrong.md, line {3 + len(example.splitlines())} failed" in output


@parametrize_pages
def test_console_json_and_toml_examples_parse(page, tmp_path):
    languages = {token.info for token in parse_markdown_tokens(page) if token.type == "fence"}
    assert not languages & {"bash", "shell", "py"}, "only sh, console and python blocks are tested"
    for block in find_code_blocks(page, "console"):
        for words in split_commands(block.content):
            validate_command(words)
    for block in find_code_blocks(page, "json"):
        json.loads(block.content)
    for block in find_code_blocks(page, "toml"):
        (file_path := tmp_path / "example.toml").write_text(block.content)
        keys = tomllib.loads(block.content).keys()
        if keys >= {"name", "items"}:
            load_manifest(file_path)
        elif "title" in keys:
            load_study(str(file_path))


@parametrize_pages
def test_inline_commands_and_options_exist(page):
    commands = get_command(app).commands
    for span in find_inline_tokens(page, "code_inline"):
        if match := re.match(r"tailgraph ([a-z][a-z-]*)\b(.*)", span.content):
            options = {"--help", *(name for parameter in commands[match[1]].params for name in parameter.opts)}
            assert set(re.findall(r"(?<!\S)--?[a-z][\w-]*", match[2])) <= options, span.content


@pytest.mark.parametrize(
    ("transcript", "expected_error"),
    [
        ("$ A=1 tailgraph train sample --sed 1\nits output", "--sed"),
        ("cd x && docker compose exec worker tailgraph recommend --sai hi", "--sai"),
        ("prefect worker start --poll gpu", "--poll"),
        ("dask worker tcp://scheduler:8786 \\\n --nthreads one", "'one'"),
        ("make dem", "Makefile"),
        ("python -m benchmarks.nothing", "no module"),
    ],
)
def test_invalid_command_is_rejected(transcript, expected_error):
    with pytest.raises(Exception, match=expected_error):
        for words in split_commands(transcript):
            validate_command(words)


def test_command_table_lists_every_command():
    documented_commands = re.findall(
        r"^\| `([a-z][a-z-]*)\b.*` \|.*\|.*\|$", (REPOSITORY_ROOT / "docs/cli.md").read_text(), re.MULTILINE
    )
    assert sorted(documented_commands) == sorted(get_command(app).commands)
