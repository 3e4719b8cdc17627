"""Find pgTAP, run a file of it with psql, and judge the TAP that comes out."""

import os
import re
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from linkgate.server.binaries import cache_directory
from tests.support.requirements import unavailable

SYSTEM_PLACES = (
    "usr/share/postgresql/*/extension",
    "usr/share/postgresql/extension",
    "usr/share/pgsql/extension",
    "usr/pgsql-*/share/extension",
    "usr/local/share/postgresql*/extension",
    "opt/homebrew/share/postgresql*/extension",
)


def find_under(root):
    """pgTAP's install script. It is plain SQL, so any version's copy suits any server."""
    for place in SYSTEM_PLACES:
        for path in sorted(root.glob(f"{place}/pgtap--*.sql"), reverse=True):
            if path.name.count("--") == 1:  # the others are upgrades
                return path
    return None


def download(target):
    """Unpack the script from Debian's package, which needs no root. False if it can't be had."""
    if not all(map(shutil.which, ("apt-cache", "apt-get", "dpkg-deb"))):
        return False
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:

        def run(*command):
            return subprocess.run(command, cwd=scratch, capture_output=True, text=True).stdout

        offered = run("apt-cache", "search", "--names-only", "^postgresql-[0-9]+-pgtap$").split()
        if offered:
            run("apt-get", "download", offered[0])
        for package in Path(scratch).glob("*.deb"):
            run("dpkg-deb", "--extract", package, "unpacked")
        script = find_under(Path(scratch, "unpacked"))
        if script:
            script.resolve().replace(target)
        return script is not None


@cache
def _locate():
    if named := os.environ.get("LINKGATE_TEST_PGTAP"):
        return Path(named)
    if installed := find_under(Path("/")):
        return installed
    cached = cache_directory() / "pgtap.sql"
    return cached if cached.exists() or download(cached) else None


def install_script():
    return _locate() or unavailable(
        "pgTAP is not installed and `apt-get download` could not fetch it, so the pgTAP suite did "
        "not run. Install postgresql-15-pgtap, or point LINKGATE_TEST_PGTAP at pgtap.sql."
    )


def psql(server, dsn, *arguments):
    options = ["--no-psqlrc", "--quiet", "--no-align", "--tuples-only", "--set=ON_ERROR_STOP=1"]
    return subprocess.run(
        [server.program("psql"), *options, "--dbname", dsn, *arguments],
        env={**os.environ, "PGCLIENTENCODING": "UTF8"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
    )


def load(server, dsn):
    script = install_script()
    done = psql(server, dsn, "-1", "-c", "SET search_path = public", "-f", script)
    assert done.returncode == 0, f"{script} did not load:\n{done.stderr}"


def problems(server, dsn, path):
    """Run one test file. The result is empty only if it passed."""
    done = psql(server, dsn, "-f", path)
    found = re.findall(r"^not ok\b.*(?:\n#.*)*", done.stdout, re.MULTILINE)
    if done.returncode:
        return [*found, f"psql stopped: {done.stderr.strip()}"]
    ran = len(re.findall(r"^(?:not )?ok \d+", done.stdout, re.MULTILINE))
    plans = [int(count) for count in re.findall(r"^1\.\.(\d+)", done.stdout, re.MULTILINE)]
    if not ran:
        found.append("no tests ran")
    elif plans != [ran]:
        found.append(f"ran {ran} tests, but planned {plans[0] if len(plans) == 1 else plans}")
    return found
