"""Three shards on two servers, and a coordinator on a third."""

import json
import secrets
from contextlib import ExitStack

import pytest

from linkgate.policy.file import starter_policy
from tests.support.clusters import PASSWORD, linkgate, node

NAMES = ("east", "west", "north")


class Cluster:
    def __init__(self, nodes, folder, stack):
        first, second, self.hub = nodes
        self.nodes = dict(zip(NAMES, (first, first, second), strict=True))
        self.folder, self._stack = folder, stack
        self.path = folder / "shards.toml"
        suffix = secrets.token_hex(4)
        self.dsns = {}
        for name, server in {**self.nodes, "hub": self.hub}.items():
            with server.connect() as connection:
                connection.execute(f"CREATE DATABASE {name}_{suffix} STRATEGY file_copy")
            self.dsns[name] = server.dsn(f"{name}_{suffix}")
        self._databases = {name: f"{name}_{suffix}" for name in self.dsns}
        self.write_list(self.path)

    def write_list(self, path, **changes):
        sections = {
            name: {"dsn": self.dsns[name], "remainder": remainder} | changes.get(name, {})
            for remainder, name in enumerate(NAMES)
        }
        path.write_text(
            "".join(
                f"[shards.{name}]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in each.items())
                for name, each in sections.items()
            )
        )
        return path

    def connect(self, name, user="postgres"):
        server = self.nodes.get(name, self.hub)
        return self._stack.enter_context(server.connect(self._databases[name], user))

    def connections(self):
        return {name: self.connect(name) for name in NAMES}

    def run(self, *words, path=None, expect=0):
        return linkgate(*words, "--shards", path or self.path, expect=expect)

    def json(self, *words, **options):
        entries = json.loads(self.run("shards", *words, "--json", **options).stdout)
        return {entry["shard"]: entry for entry in entries}

    def deploy(self, policy=None, *options, **more):
        path = self.folder / "policy.toml"
        path.write_text((policy or starter_policy()) + self.run("shards", "keygen").stdout)
        return self.json("deploy", path, "-m", "test", "--amend", *options, **more)

    def coordinator(self):
        self.run("shards", "coordinator", "--apply", self.dsns["hub"])
        hub = self.connect("hub")
        self.map_user(hub, "postgres", "postgres")
        return hub

    @staticmethod
    def map_user(hub, local, remote):
        for name in NAMES:
            hub.execute(
                f"CREATE USER MAPPING IF NOT EXISTS FOR {local} SERVER linkgate_{name}"
                f" OPTIONS (user '{remote}', password '{PASSWORD}')"
            )


@pytest.fixture(scope="session")
def nodes():
    with node() as first, node() as second, node() as hub:
        yield first, second, hub


@pytest.fixture
def bare(nodes, tmp_path):
    with ExitStack() as stack:
        yield Cluster(nodes, tmp_path, stack)


@pytest.fixture(scope="module")
def cluster(nodes, tmp_path_factory):
    """Shared by a module's tests, which each keep to their own links."""
    with ExitStack() as stack:
        made = Cluster(nodes, tmp_path_factory.mktemp("shards"), stack)
        made.run("shards", "install", "--starter")
        yield made
