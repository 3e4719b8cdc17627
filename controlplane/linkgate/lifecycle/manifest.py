"""Schema linkgate as the catalogue has it, by name, so that two readings can be compared."""

import hashlib
import json
from dataclasses import dataclass
from typing import Any

from linkgate.database import Connection, scalar
from linkgate.lifecycle import scripts
from linkgate.plpython.rules.link_keys import PINNED_SETTINGS

# For each object, named as DROP would name it, its aspects.
Manifest = dict[str, dict[str, Any]]

_SETTINGS = PINNED_SETTINGS | {
    "search_path": "pg_catalog, pg_temp",
    "quote_all_identifiers": "off",
    "standard_conforming_strings": "on",
    "jit": "off",
}

WITHOUT_ROWS = (
    "Schema linkgate is here without its rows, as on a logical copy of the links alone or after a "
    "schema-only restore. Run this on the database that has the lineage, or restore it here first."
)


@dataclass(frozen=True)
class Drift:
    object: str
    problem: str

    def __str__(self) -> str:
        return f"{self.object}: {self.problem}"


def pin_settings(connection: Connection) -> None:
    """For this transaction. The text of a definition depends on them."""
    connection.execute(
        "SELECT pg_catalog.set_config(key, value, true) FROM pg_catalog.json_each_text(%s)",
        [json.dumps(_SETTINGS)],
    )


def live(connection: Connection) -> Manifest:
    return dict(connection.execute(scripts.script("manifest.sql").text.encode()).fetchall())


def recorded(connection: Connection) -> Manifest:
    return dict(connection.execute("SELECT object, aspects FROM linkgate.manifest").fetchall())


def record(connection: Connection, manifest: Manifest) -> None:
    connection.execute("DELETE FROM linkgate.manifest")
    connection.execute(
        "INSERT INTO linkgate.manifest SELECT * FROM jsonb_each(%s)", [json.dumps(manifest)]
    )


def digest(manifest: Manifest) -> str:
    return hashlib.sha256(json.dumps(manifest, sort_keys=True).encode()).hexdigest()


def last_install(connection: Connection) -> dict[str, Any]:
    """The body of the latest install event, or nothing."""
    query = "SELECT body FROM linkgate.lineage WHERE kind = 'install' ORDER BY id DESC LIMIT 1"
    return scalar(connection, query) or {}


def server_major(connection: Connection) -> int:
    return connection.info.server_version // 10000


def differences(wanted: Manifest, found: Manifest, ignore: tuple[str, ...] = ()) -> list[Drift]:
    drift = []
    for name in sorted(wanted.keys() | found.keys()):
        if name not in found:
            drift.append(Drift(name, "is missing"))
        elif name not in wanted:
            drift.append(Drift(name, "is stray"))
        elif changed := [
            aspect
            for aspect, value in wanted[name].items()
            if aspect not in ignore and found[name].get(aspect) != value
        ]:
            drift.append(Drift(name, f"differs in its {', '.join(sorted(changed))}"))
    return drift


def drift(connection: Connection) -> list[Drift]:
    """How schema linkgate differs from what the latest install left."""
    release, wanted = last_install(connection), recorded(connection)
    if release.get("manifest") != digest(wanted):
        return [Drift("TABLE linkgate.manifest", "is not the one that the lineage records")]
    # Each major version prints stored queries in its own way.
    ignore = () if release.get("server") == server_major(connection) else ("query",)
    return differences(wanted, live(connection), ignore)


def is_subscriber(connection: Connection) -> bool:
    """Whether the lineage arrives by logical replication, so that no event may be added here."""
    query = "SELECT true FROM pg_subscription_rel WHERE srrelid = to_regclass('linkgate.lineage')"
    return bool(scalar(connection, query))


def lagging_ids(connection: Connection) -> int | None:
    """The highest event id, if the sequence is behind it, as on a promoted subscriber."""
    highest: int | None = scalar(connection, "SELECT max(id) FROM linkgate.lineage")
    issued = scalar(connection, "SELECT last_value - (NOT is_called)::int FROM linkgate.event_ids")
    return highest if highest and highest > issued and not is_subscriber(connection) else None
