import json
import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from click.testing import CliRunner

from linkgate.cli import main
from linkgate.database import connect, scalar
from linkgate.errors import BadInput, NoDatabase
from linkgate.server import Server, temporary_server
from tests.support.servers import SETTINGS, VERSION


def ask(server, query):
    with connect(server.dsn()) as connection:
        return scalar(connection, query)


def linkgate_server(*arguments):
    return CliRunner().invoke(main, ["server", *map(str, arguments)])


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """Data in an awkward place: a long path, odd characters, and a parent closed to others."""
    directory = tmp_path_factory.mktemp("server") / ('it\'s a, "long" path é ' + "x" * 100)
    (directory / "data.unfinished").mkdir(parents=True)
    (directory / "data.unfinished/PG_VERSION").write_text("from an interrupted initdb")
    server = Server(directory, VERSION)
    try:
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(lambda _: Server(directory, VERSION).start(SETTINGS), range(2)))
        with connect(server.dsn()) as connection:
            connection.execute("CREATE TABLE kept AS SELECT 'é' AS word")
        yield server
    finally:
        server.stop("immediate")
        shutil.rmtree(directory)


@pytest.fixture
def own(stored):
    stored.start(SETTINGS)
    return stored


def test_listens_on_a_private_socket_alone(own):
    assert ask(own, "SHOW listen_addresses") == ""
    assert ask(own, "SHOW server_encoding") == "UTF8"
    socket_directory = Path(ask(own, "SHOW unix_socket_directories")).stat()
    assert socket_directory.st_mode & 0o777 == 0o700
    assert socket_directory.st_uid == psutil.Process(own.pid).uids().real != 0


def test_data_and_dsn_survive_a_restart(own):
    dsn, socket_directory = own.dsn(), Path(ask(own, "SHOW unix_socket_directories"))
    own.stop()
    assert (own.running, own.pid, socket_directory.exists()) == (False, None, False)
    again = Server(own.directory)
    again.start({**SETTINGS, "cluster_name": "a b'c"})
    assert (again.dsn(), again.version, ask(again, "TABLE kept")) == (dsn, VERSION, "é")
    assert ask(again, "SHOW cluster_name") == "a b'c"


def test_a_socket_directory_that_is_no_longer_private_is_not_reused(own):
    taken = Path(ask(own, "SHOW unix_socket_directories"))
    own.stop()
    taken.mkdir(0o755)
    try:
        own.start(SETTINGS)
        assert ask(own, "SHOW unix_socket_directories") != str(taken)
    finally:
        taken.rmdir()


def test_a_stale_pid_file_is_not_believed(own):
    postmaster = psutil.Process(own.pid)
    family = [postmaster, *postmaster.children()]
    postmaster.send_signal(signal.SIGKILL)
    while any(map(_alive, family)):
        time.sleep(0.02)
    pid_file = own.data_directory / "postmaster.pid"
    with subprocess.Popen(["sleep", "60"]) as bystander:
        try:
            pid_file.write_text(
                pid_file.read_text().replace(str(postmaster.pid), str(bystander.pid), 1)
            )
            assert not own.running
            own.stop()
            own.start(SETTINGS)
            assert ask(own, "TABLE kept") == "é"
            assert bystander.poll() is None
        finally:
            bystander.kill()


def _alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_plpython_ignores_the_callers_python(own, monkeypatch):
    own.stop()
    for variable in ("PYTHONHOME", "PYTHONPATH", "VIRTUAL_ENV", "PGDATA"):
        monkeypatch.setenv(variable, sys.prefix)
    own.start(SETTINGS)
    with connect(own.dsn()) as connection:
        connection.execute(
            "CREATE EXTENSION plpython3u; CREATE FUNCTION paths() RETURNS text[] "
            "LANGUAGE plpython3u AS 'import sys, hashlib; return [sys.prefix, *sys.path]'"
        )
        paths = scalar(connection, "SELECT paths()")
    assert all(Path(path).is_relative_to(own.program("postgres").parents[1]) for path in paths)


def test_a_bad_setting_is_reported_from_the_log(own):
    own.stop()
    with pytest.raises(NoDatabase, match=r"(?s)did not start.*no_such_setting"):
        own.start({"no_such_setting": "1"})


def test_clone_and_promote(own):
    with temporary_server(VERSION, start=False) as standby:
        standby.clone(own.dsn(), "-R", "--no-sync")
        standby.start(SETTINGS)
        assert ask(standby, "SELECT pg_is_in_recovery() FROM kept") is True
        standby.run("pg_ctl", "promote", "-D", standby.data_directory)
        assert ask(standby, "SELECT pg_is_in_recovery()") is False
    assert not standby.directory.exists()


def test_another_version_is_refused(own):
    other = 15 if VERSION != 15 else 18
    result = linkgate_server("start", "--dir", own.directory, "--version", other)
    assert result.exit_code == 2
    assert f"holds the data of PostgreSQL {VERSION}" in result.stderr


def test_someone_elses_files_are_left_alone(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/claims.csv").write_text("mine")
    with pytest.raises(BadInput, match="already holds files"):
        Server(tmp_path, VERSION).start()
    assert (tmp_path / "data/claims.csv").read_text() == "mine"


def test_commands(own):
    where = ("--dir", own.directory)
    assert linkgate_server("start", *where, "--set", "work_mem=7MB").exit_code == 2
    assert json.loads(linkgate_server("stop", *where, "--json").stdout)["was_running"] is True
    assert linkgate_server("dsn", *where).exit_code == 3
    started = linkgate_server("start", *where, "--set", "work_mem=7MB", "--set", "fsync=off")
    assert started.stdout == linkgate_server("dsn", *where).stdout == own.dsn() + "\n"
    shown = subprocess.check_output(
        [sys.executable, "-m", "linkgate", "server", "psql", *where, "-XAtc", "SHOW work_mem"],
        env={**os.environ, "PGDATABASE": "absent"},
    )
    assert shown == b"7MB\n"
    assert linkgate_server("stop", "--dir", own.directory / "typo").exit_code == 2
