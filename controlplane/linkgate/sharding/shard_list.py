"""The TOML file that lists the shards."""

import re
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from linkgate.audit.disk import read_text
from linkgate.errors import BadInput
from linkgate.worker.endpoint import read_dsn

_NAME = re.compile("[a-z][a-z0-9_]{0,39}")
_SETTINGS = {
    "dsn": str,
    "remainder": int,
    "key": str,
    "site": str,
    "checkpoints": str,
    "checkpoint_public_key": str,
}
_SHAPE = 'Give each shard a section such as [shards.east], with dsn = "host=..." and remainder = 0.'


@dataclass(frozen=True)
class Shard:
    name: str
    remainder: int
    modulus: int
    dsn: str = field(repr=False)  # it may hold a password
    key: Path  # signs its bundles
    site: str  # its name in the policy's federation
    checkpoints: Path | None
    checkpoint_public_key: Path | None


def read_shards(path: Path) -> list[Shard]:
    """In the order of their remainders. No error repeats a value, which might be a password."""
    try:
        document = tomllib.loads(read_text(path, "a list of shards"))
    except (ValueError, RecursionError) as error:
        place = re.search(r"line \d+", str(error))
        raise BadInput(f"{path}: {place[0] if place else 'it'} is not TOML. {_SHAPE}") from None
    sections = document.get("shards")
    if document.keys() != {"shards"} or not isinstance(sections, dict) or not sections:
        raise BadInput(f"{path} must hold shards and nothing else. {_SHAPE}")
    shards = [_shard(path, name, values, len(sections)) for name, values in sections.items()]
    if missing := set(range(len(shards))) - {shard.remainder for shard in shards}:
        raise BadInput(
            f"{path}: no shard has remainder {min(missing)}. "
            f"Use each number from 0 to {len(shards) - 1} once."
        )
    for setting in ("site", "key"):
        if len({getattr(shard, setting) for shard in shards}) < len(shards):
            raise BadInput(f"{path}: two shards have the same {setting}. Give each its own.")
    return sorted(shards, key=lambda shard: shard.remainder)


def _shard(path: Path, name: str, values: Any, modulus: int) -> Shard:
    if not _NAME.fullmatch(name):
        raise BadInput(
            f"{path}: {name[:50]!r} cannot name a shard. Use up to 40 small letters, digits and "
            "underscores, starting with a letter."
        )
    where = f"{path}: shard {name}"
    if not isinstance(values, dict) or not {"dsn", "remainder"} <= values.keys():
        raise BadInput(f"{where} lacks its dsn or its remainder. {_SHAPE}")
    for setting, value in values.items():
        if setting not in _SETTINGS:
            raise BadInput(f"{where} has {setting[:50]!r}. Use only {', '.join(_SETTINGS)}.")
        if type(value) is not _SETTINGS[setting]:
            kind = "a whole number" if _SETTINGS[setting] is int else "text in quotes"
            raise BadInput(f"{where}: write {setting} as {kind}.")
        if isinstance(value, str) and (not value.strip() or "\0" in value):
            raise BadInput(f"{where}: {setting} is blank or holds a null character. Correct it.")
    if ("checkpoints" in values) != ("checkpoint_public_key" in values):
        raise BadInput(f"{where}: give checkpoints and checkpoint_public_key together.")
    read_dsn(values["dsn"], f"shard {name}")

    def beside(setting: str) -> Path | None:
        return path.parent / values[setting] if setting in values else None

    return Shard(
        name,
        values["remainder"],
        modulus,
        values["dsn"],
        beside("key") or path.parent / f"{name}.pem",
        values.get("site", name),
        beside("checkpoints"),
        beside("checkpoint_public_key"),
    )
