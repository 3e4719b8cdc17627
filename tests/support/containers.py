"""The image of docker/Dockerfile as a test server, through testcontainers."""

import os
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass

import pytest
from psycopg.conninfo import make_conninfo

from linkgate.database import connect
from linkgate.errors import NoDatabase
from linkgate.server.binaries import installation
from tests.support.paths import ROOT

WANTED = os.environ.get("LINKGATE_TEST_DOCKER") == "1"


@dataclass(frozen=True)
class ContainerServer:
    """The part of `Server` that a client needs."""

    port: int
    version: int

    def dsn(self, dbname="postgres", user="postgres"):
        return make_conninfo(host="127.0.0.1", port=self.port, dbname=dbname, user=user)

    def program(self, name):
        return installation(self.version) / "bin" / name


def require_engine():
    from docker.errors import DockerException
    from testcontainers.core.docker_client import DockerClient

    try:
        with closing(DockerClient().client) as client:
            client.ping()
    except (DockerException, OSError) as error:
        pytest.skip(f"No Docker engine answers: {error}")


def build(target, version):
    from testcontainers.core.image import DockerImage

    return DockerImage(
        ROOT,
        dockerfile_path="docker/Dockerfile",
        tag=f"linkgate-test-{target}:{version}",
        clean_up=False,
        target=target,
        buildargs={"POSTGRES_VERSION": str(version)},
    )


@contextmanager
def container_server(version, settings):
    from testcontainers.core.container import DockerContainer

    require_engine()
    with build("server", version) as image:
        container = DockerContainer(str(image))
        container.with_command([f"--{name}={value}" for name, value in settings.items()])
        # Tests log in as roles that have no password, so the port is open on loopback alone.
        container.with_env("POSTGRES_HOST_AUTH_METHOD", "trust")
        container.ports["5432"] = ("127.0.0.1", None)
        with container:
            server = ContainerServer(int(container.get_exposed_port(5432)), version)
            _await_connection(server.dsn())
            yield server


def _await_connection(dsn):
    deadline = time.monotonic() + 120
    while True:
        try:
            return connect(dsn).close()
        except NoDatabase:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.2)
