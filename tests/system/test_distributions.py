"""An installed linkgate carries everything that it needs, and runs away from the checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from zipfile import ZipFile

import pytest

from tests.support.paths import ROOT


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def pip(action, *arguments):
    offline = ("--no-deps", "--no-build-isolation", "--no-index", "--no-cache-dir")
    run(sys.executable, "-m", "pip", action, *offline, "--disable-pip-version-check", *arguments)


def demo_installed_from(source, folder, *options):
    target = folder / "installed"
    pip("install", "--no-compile", "--target", target, source)
    # Under -S no .pth file is read, so this borrows the dependencies but cannot reach the checkout.
    path = [str(target), sysconfig.get_path("purelib"), sysconfig.get_path("platlib")]
    away = {"cwd": folder, "env": os.environ | {"PYTHONPATH": os.pathsep.join(path)}}
    where = "import linkgate, os; print(os.path.realpath(linkgate.__path__[0] + '/sql'))"
    assert Path(run(sys.executable, "-S", "-c", where, **away).strip()).is_relative_to(target)
    output = run(sys.executable, "-S", target / "bin/linkgate", "demo", *options, **away)
    assert "=> Verified" in output
    assert "=> FAILED, as it should" in output


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    pip("wheel", "--wheel-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_the_sql_and_the_servers_python(wheel):
    sources = [*ROOT.glob("sql/**/*.sql"), *ROOT.glob("plpython/**/*.py")]
    assert {path.suffix for path in sources} == {".sql", ".py"}
    with ZipFile(wheel) as archive:
        for path in sources:
            assert (
                archive.read(f"linkgate/{path.relative_to(ROOT).as_posix()}") == path.read_bytes()
            )


def test_the_wheel_holds_the_skill(wheel):
    with ZipFile(wheel) as archive:
        assert archive.read("linkgate/agents/linking-records/SKILL.md").startswith(b"---\n")


def test_the_wheel_runs_the_demo(wheel, tmp_path):
    demo_installed_from(wheel, tmp_path, "--report", "demo.html")
    assert "Verified: no problems" in (tmp_path / "demo.html").read_text("utf-8")


@pytest.mark.skipif(
    not ((ROOT / ".git").exists() and shutil.which("git")),
    reason="installing from git needs git and a git checkout",
)
def test_an_install_of_the_last_commit_runs_the_demo(tmp_path):
    demo_installed_from(f"git+{ROOT.as_uri()}", tmp_path)


def test_a_clone_without_symbolic_links_builds_the_same_wheel(wheel, tmp_path):
    """Git for Windows writes a link as a file that holds its target."""
    clone = tmp_path / "clone"
    for folder in ("controlplane", "plpython", "sql"):
        shutil.copytree(ROOT / folder, clone / folder, symlinks=True)
    for file in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / file, clone)
    for name in ("plpython", "sql"):
        link = clone / "controlplane/linkgate" / name
        link.unlink()
        link.write_text(f"../../{name}")
    pip("wheel", "--wheel-dir", tmp_path, clone)
    with ZipFile(wheel) as usual, ZipFile(tmp_path / wheel.name) as built:
        assert sorted(built.namelist()) == sorted(usual.namelist())
