"""The command line in a Python that has lost what Windows lacks, and writes cp1252 to pipes."""

import json
import os
import subprocess
import sys

import pytest

from linkgate.audit.notes import public_key_path
from tests.support.links import TABLE, claim, insert

# The libraries load first, since their Linux builds need what is then taken away.
AS_ON_WINDOWS = """
import os, signal, sys
import click, filelock, psutil, psycopg, rich.progress, sqlglot, zoneinfo
import secrets, sqlite3, tempfile, uuid
sys.modules.update(dict.fromkeys(["fcntl", "grp", "pwd", "resource", "termios", "tty"]))
for name in ("chown", "fchmod", "fork", "getegid", "geteuid", "getuid", "O_DIRECTORY"):
    delattr(os, name)
del signal.SIGHUP, signal.SIGKILL, signal.SIGQUIT
sys.platform = "win32"
sys.stdout.reconfigure(encoding="cp1252", newline="\\r\\n")
from linkgate.cli import main
main()
"""


@pytest.fixture
def windows(dsn, tmp_path):
    def run(*arguments, exits=0):
        command = [sys.executable, "-c", AS_ON_WINDOWS, *arguments]
        environment = os.environ | {"LINKGATE_DSN": dsn}
        done = subprocess.run(command, capture_output=True, cwd=tmp_path, env=environment)
        assert done.returncode == exits, done.stderr.decode()
        return (done.stderr if exits > 1 else done.stdout).decode()

    return run


def test_help_lists_every_command_and_the_embedded_server_says_why_not(windows):
    assert {"server", "verify", "worker"} <= set(windows("--help").split())
    assert "does not run on Windows" in windows("server", "start", exits=3)
    assert "does not run on Windows" in windows("demo", exits=3)


def test_an_auditor_signs_and_verifies(windows, tmp_path):
    windows("checkpoint", "--key", "audit.key", "--new-key", "example.org/links")
    key = tmp_path / "audit.key"
    key.chmod(0o666)  # as Windows reports every file
    windows("checkpoint", "--key", key, "--dir", "signed")
    found = windows(
        "verify", "--checkpoint", "signed", "--public-key", public_key_path(key), "--json"
    )
    assert json.loads(found)["checkpoints"] == 1


def test_piped_output_is_utf8_with_its_own_line_ends(windows, db):
    insert(db, claim(1, 30, source_id="名前"))
    printed = windows("review", "list", "--db1", "--json")
    assert ("名前" in printed, "\r" in printed) == (True, False)


def test_lint_expands_a_pattern_as_the_shell_would(windows, tmp_path):
    (tmp_path / "2.sql").write_text("TRUNCATE part")
    (tmp_path / "1.sql").write_text(f"CREATE TABLE part PARTITION OF {TABLE} DEFAULT")
    assert windows("lint", "*.sql", exits=1).startswith("2.sql:1: truncate")
