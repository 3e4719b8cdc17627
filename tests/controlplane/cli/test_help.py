import re

import click
from click.testing import CliRunner

from linkgate.cli import main
from tests.support.paths import ROOT

SOURCES = (".py", ".sql", ".html", ".toml", ".md")


def test_help_lists_each_command_once_in_a_group_with_the_main_job_first():
    lines = CliRunner().invoke(main, ["--help"], terminal_width=78).output.splitlines()
    start = lines.index("The main job, from claims to a certified table:")
    listed = [line.split()[0] for line in lines[start:] if line.startswith(" ")]

    assert sorted(listed) == main.list_commands(click.Context(main)), "see cli/sections.py"
    assert listed[:2] == ["load", "review"]


def test_every_command_and_flag_that_a_message_names_exists():
    folders = ("controlplane", "plpython", "sql")
    files = (f for name in folders for f in (ROOT / name).rglob("*") if f.suffix in SOURCES)
    named = {
        each for f in files for each in re.findall("`linkgate ([^`\n]+)`", f.read_text("utf-8"))
    }
    assert len(named) > 50
    assert [each for each in sorted(named) if not exists(each.split())] == []


def exists(words):
    command, context = main, click.Context(main)
    while command and isinstance(command, click.Group) and words and words[0].isalpha():
        command = command.get_command(context, words.pop(0))
    flags = {word for word in words if word.startswith("--")}
    return command and flags <= {flag for p in command.get_params(context) for flag in p.opts}
