import os
import subprocess

import pytest
import yaml

from linkgate.database import connect, scalar
from tests.support import containers
from tests.support.servers import VERSION

needs_docker = pytest.mark.skipif(
    not containers.WANTED, reason="needs a Docker engine and LINKGATE_TEST_DOCKER=1"
)


@needs_docker
def test_server_image_has_plpython_and_pgtap(empty_database):
    with connect(empty_database) as connection:
        connection.execute("CREATE EXTENSION plpython3u; CREATE EXTENSION pgtap")
        connection.execute("CREATE FUNCTION two() RETURNS int LANGUAGE plpython3u AS 'return 2'")
        assert scalar(connection, "SELECT plan(1)") == "1..1"
        assert scalar(connection, "SELECT is(two(), 2)") == "ok 1"


@needs_docker
def test_worker_image_runs_the_worker_command():
    containers.require_engine()
    with containers.build("worker", VERSION) as image:
        engine = image.get_docker_client().client
        assert b"linkgate worker" in engine.containers.run(str(image), "worker -h", remove=True)


def test_a_missing_engine_is_a_skip_with_the_reason(monkeypatch, tmp_path):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent.sock")
    with pytest.raises(pytest.skip.Exception, match="No Docker engine answers"):
        containers.require_engine()


def test_entrypoint_reads_the_password_from_its_secret(tmp_path):
    (tmp_path / "secret").write_text("p@ss $word'\n")
    (tmp_path / "linkgate").write_text('#!/bin/sh\nprintf "%s|" "$PGPASSWORD" "$@"\n')
    (tmp_path / "linkgate").chmod(0o755)
    printed = subprocess.check_output(
        ["sh", containers.ROOT / "docker/entrypoint.sh", "status", "a b"],
        env={"PATH": f"{tmp_path}:{os.defpath}", "PGPASSWORD_FILE": str(tmp_path / "secret")},
    )
    assert printed == b"p@ss $word'|status|a b|"


def test_a_command_in_the_workers_image_starts_nothing_but_the_server():
    """`compose run` starts a service's dependencies, and `install` would repair any drift."""
    services = yaml.safe_load((containers.ROOT / "docker/compose.yaml").read_text())["services"]
    assert list(services["worker"]["depends_on"]) == ["server"]
    assert "depends_on" not in services["server"]
