"""Every command, flag, SQL name and variable that the manual shows exists."""

import pkgutil
import re

import click
import pytest

import linkgate
from linkgate.cli import main
from tests.support.manual import FENCED, PAGES, blocks
from tests.support.paths import ROOT

WRITTEN = [page for page in PAGES if "<!-- Generated" not in page.read_text()]
OTHER_PROGRAMS_FLAGS = {"--no-owner"}
SETTINGS = {"run"}


def subcommands(command):
    if not isinstance(command, click.Group):
        return {}
    context = click.Context(command)
    return {name: command.get_command(context, name) for name in command.list_commands(context)}


def flags(command):
    return {
        "--help",
        *(name for each in command.params for name in each.opts + each.secondary_opts),
    }


def all_flags(command):
    return flags(command).union(*map(all_flags, subcommands(command).values()))


def command_lines(text):
    """What follows `linkgate`. Prose may also start at the command's name, or at a flag."""
    spans = re.findall(r"`([^`]+)`", FENCED.sub("", text))
    scripts = [each.text for each in blocks(text) if each.language in ("sh", "console")]
    for code in spans + scripts:
        code = re.sub(r"""\\\n|'[^']*'|"(?!\$\()[^"\n]*"| #.*""", " ", code)
        yield from re.findall(r"(?:^|[ (])linkgate +([^\n|>)]+)", code, re.MULTILINE)
    names = "|".join(subcommands(main))
    yield from (span for span in spans if re.match(rf"({names}) [a-z-]|--[a-z]", span))


def unknown_words(line):
    command, words = main, line.split()
    if words[0].startswith("-"):
        known = all_flags(main) | OTHER_PROGRAMS_FLAGS
        known |= set(re.findall(r'"(--[a-z-]+)"', source("bench", "examples")))
    else:
        while words and (choices := subcommands(command)) and words[0][0].islower():
            if words[0] not in choices:
                return [words[0]]
            command = choices[words.pop(0)]
        if command.context_settings.get("ignore_unknown_options"):
            return []
        known = flags(command)
    return [word for word in words if re.match("--?[a-z]", word) and word not in known]


def source(*folders):
    files = (file for folder in folders for file in (ROOT / folder).rglob("*"))
    return "".join(file.read_text() for file in files if file.suffix in (".py", ".sql", ".yaml"))


@pytest.mark.parametrize("page", WRITTEN, ids=lambda page: str(page.relative_to(ROOT)))
def test_commands_and_flags(page):
    unknown = {line: unknown_words(line) for line in command_lines(page.read_text())}
    assert {line: words for line, words in unknown.items() if words} == {}


def test_a_wrong_command_or_flag_is_found():
    text = """Run `linkgate frobnicate`, `policy revoke`, `load --apply` or `--sideways`.
```sh
export DSN="$(linkgate server begin)"
linkgate reconcile -m "--fine" \\
    --force  # --fine
```"""
    found = {word for line in command_lines(text) for word in unknown_words(line)}
    assert found == {"frobnicate", "revoke", "--apply", "--sideways", "begin", "--force"}


def shown(pattern):
    return {name for page in WRITTEN for name in re.findall(pattern, page.read_text())}


def test_names_in_the_schema_or_the_package(db):
    rows = db.execute(
        "SELECT proname FROM pg_proc WHERE pronamespace = 'linkgate'::regnamespace UNION"
        " SELECT relname FROM pg_class WHERE relnamespace = 'linkgate'::regnamespace"
    )
    modules = (module.name for module in pkgutil.iter_modules(linkgate.__path__))
    known = {*(name for (name,) in rows), *linkgate.__all__, *modules, *SETTINGS}
    assert shown(r"(?<![\w/.-])linkgate\.(\w+)") - known == set()


def test_variables_and_benchmarks():
    code = source("controlplane", "docker", "tests/support", "tests/system")
    assert {name for name in shown(r"\bLINKGATE_\w+") if name not in code} == set()
    benchmarks = {module.name for module in pkgutil.iter_modules([ROOT / "bench"])}
    assert shown(r"\bbench\.([a-z_]+)") - benchmarks == set()
