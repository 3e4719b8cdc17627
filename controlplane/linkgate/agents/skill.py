"""The skill that teaches an agent to claim honestly, in the Agent Skills format."""

from importlib.resources import files
from pathlib import Path

from linkgate.errors import BadInput

_NAME = "linking-records"  # the format wants a folder of the skill's own name


def _text() -> str:
    return (files("linkgate.agents") / _NAME / "SKILL.md").read_text("utf-8")


def instructions() -> str:
    """Its body, for clients that load no skills."""
    return _text().split("---\n", 2)[2].strip()


def install_skill(folder: Path) -> Path:
    path = folder / _NAME / "SKILL.md"
    try:
        if path.exists() and path.read_bytes() != _text().encode():
            raise BadInput(f"{path} differs from this release's. Move it away, and try again.")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(_text().encode())
    except OSError as error:
        raise BadInput(f"Cannot write {path}: {error.strerror}.") from None
    return path
