"""`make bench ARGS=...` reaches the benchmark that it names."""

import subprocess
import sys

from tests.support.paths import ROOT


def bench(*words):
    command = [sys.executable, "-m", "bench", *words]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=60)


def test_options_go_to_the_named_benchmark():
    done = bench("writes", "--rows", "many")
    assert (done.returncode, "'--rows': 'many' is not" in done.stderr) == (2, True)


def test_an_unknown_name_lists_the_benchmarks_and_runs_none():
    done = bench("baseline")
    assert (done.returncode, done.stdout) == (2, "")
    assert all(f"'{name}'" in done.stderr for name in ("faults", "lookup", "writes"))
    assert "contenders" not in done.stderr


def test_an_option_without_a_name_is_not_ignored():
    assert bench("--rows", "10").returncode == 2
