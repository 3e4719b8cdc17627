"""The cache of installations, with the download itself replaced."""

import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from linkgate.errors import BadInput, NoDatabase
from linkgate.server import binaries


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("LINKGATE_CACHE", str(tmp_path / "parent/cache"))
    monkeypatch.delenv("LINKGATE_SERVER_PYTHON", raising=False)
    return tmp_path / "parent/cache"


@pytest.fixture
def downloads(cache, monkeypatch):
    made = []

    def download(version, prefix, lock):
        made.append(version)
        prefix.mkdir()
        time.sleep(0.05)
        (prefix / "whole").touch()

    monkeypatch.setattr(binaries, "download", download)
    return made


def test_concurrent_first_uses_download_once(downloads):
    with ThreadPoolExecutor(4) as pool:
        seen = list(pool.map(lambda _: (binaries.installation(18) / "whole").exists(), range(4)))
    assert seen == [True] * 4
    assert downloads == [18]


def test_an_interrupted_download_starts_afresh(cache, downloads):
    (cache / "postgresql-17-python-3.11").mkdir(parents=True)
    (cache / "postgresql-17-python-3.11/half").touch()
    assert {path.name for path in binaries.installation(17).iterdir()} == {"whole", ".complete"}


def test_a_failed_download_says_what_to_do_and_is_not_kept(cache, tmp_path, monkeypatch):
    monkeypatch.setenv("LINKGATE_CONDA_CHANNEL", (tmp_path / "no-channel").as_uri())
    with pytest.raises(NoDatabase, match=r"(?s)Cannot download PostgreSQL 18: .*mirror"):
        binaries.installation(18)
    assert not (cache / "postgresql-18-python-3.11/.complete").exists()


@pytest.mark.parametrize(("folder", "mode"), [(".", 0o777), (".", 0o1777), ("..", 0o777)])
def test_a_cache_that_others_can_write_is_refused(cache, downloads, folder, mode):
    binaries.installation(18)
    (cache / folder).chmod(mode)
    with pytest.raises(NoDatabase, match="Another user can write"):
        binaries.installation(18)


def test_unsupported_version(downloads):
    with pytest.raises(BadInput, match="15 to 18"):
        binaries.installation(14)


def test_each_python_has_its_own_installation(downloads, monkeypatch):
    usual = binaries.installation(18)
    monkeypatch.setenv("LINKGATE_SERVER_PYTHON", "3.14")
    assert binaries.installation(18) != usual
    monkeypatch.setenv("LINKGATE_SERVER_PYTHON", "../2.7")
    with pytest.raises(BadInput, match=r"LINKGATE_SERVER_PYTHON .* 3\.10, 3\.11"):
        binaries.installation(18)
    assert downloads == [18, 18]


def test_a_pair_without_a_build_is_not_offered(downloads, monkeypatch):
    monkeypatch.setenv("LINKGATE_SERVER_PYTHON", "3.14")
    with pytest.raises(BadInput, match=r"PostgreSQL 15 has no build .* 3\.12, 3\.13\.$"):
        binaries.installation(15)
    assert downloads == []


def failure(channel, monkeypatch):
    monkeypatch.setenv("LINKGATE_CONDA_CHANNEL", channel)
    with pytest.raises(NoDatabase) as raised:
        binaries.installation(18)
    return str(raised.value).splitlines()[-1]


def test_the_network_is_blamed_only_when_it_failed(cache, tmp_path, monkeypatch):
    (tmp_path / "empty/noarch").mkdir(parents=True)
    (tmp_path / "empty/noarch/repodata.json").write_text('{"packages": {}}')
    assert "no such build" in failure((tmp_path / "empty").as_uri(), monkeypatch)
    assert "network" not in failure((tmp_path / "absent").as_uri(), monkeypatch)
    assert "network" not in failure("::no channel", monkeypatch)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        channel = f"http://127.0.0.1:{deaf.getsockname()[1]}/conda-forge"
        assert "Check the network" in failure(channel, monkeypatch)
