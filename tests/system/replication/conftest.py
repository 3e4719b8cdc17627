import pytest

from tests.support.clusters import linkgate


class Checkpoints:
    def __init__(self, folder):
        self.key, self.folder = folder / "audit.key", folder / "checkpoints"
        linkgate("checkpoint", "--key", self.key, "--new-key", "example.org/links")

    def write(self, dsn, expect=0):
        options = ["--key", self.key, "--dir", self.folder]
        return linkgate("checkpoint", "--dsn", dsn, *options, expect=expect)

    def verify(self, dsn, expect=0):
        options = ["--checkpoint", self.folder, "--public-key", f"{self.key}.pub"]
        return linkgate("verify", "--dsn", dsn, *options, expect=expect)


@pytest.fixture
def checkpoints(tmp_path):
    return Checkpoints(tmp_path)
