import subprocess
import sys
import time

import pytest

from linkgate.database import connect


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


@pytest.fixture(name="until")
def _until():
    return until


@pytest.fixture
def db1(empty_database):
    with connect(empty_database) as connection:
        yield connection


@pytest.fixture
def worker(tmp_path):
    """Start `linkgate worker` as a process. Its `log()` is what it has printed so far."""
    started = []

    def start(dsn, *options):
        path = tmp_path / f"worker{len(started)}.log"
        command = ["-m", "linkgate", "worker", "--dsn", dsn, "--interval", "0.05", *options]
        with path.open("w") as file:
            process = subprocess.Popen([sys.executable, *command], stdout=file, stderr=file)
        process.log = path.read_text
        started.append(process)
        until(lambda: "started" in process.log() or process.poll() is not None)
        return process

    yield start
    for process in started:
        process.kill()
        process.wait()
