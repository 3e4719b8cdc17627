import os
import subprocess
import sys

import pytest

from tests.support.paths import ROOT


@pytest.fixture
def examples():
    return ROOT / "examples"


@pytest.fixture
def script(examples):
    """Run an example as its reader would, and return what it prints."""

    def run(name, *arguments, dsn="", program=(sys.executable,), exit_code=0):
        result = subprocess.run(
            [*program, examples / name, *map(str, arguments)],
            env=os.environ | {"LINKGATE_DSN": dsn},
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert result.returncode == exit_code, result.stderr
        return result.stderr if exit_code else result.stdout

    return run
