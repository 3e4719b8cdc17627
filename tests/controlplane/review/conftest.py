import json

import pytest

from tests.support.logins import login


@pytest.fixture
def review(cli, role):
    dsn = login(role("linkgate_reviewer"))

    def run(*arguments, input=None, exit_code=0):
        result = cli("review", *arguments, "--dsn", dsn, input=input)
        assert result.exit_code == exit_code, result.output
        return json.loads(result.stdout) if "--json" in arguments else result.output

    return run
