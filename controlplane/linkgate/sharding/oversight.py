"""Reads every shard, and finds what shows only when they are compared."""

import json
from dataclasses import dataclass
from hashlib import sha256

from linkgate.audit.checkpoint_lag import add_checkpoint_lag
from linkgate.audit.checkpoints import read_checkpoints
from linkgate.audit.notes import read_public_key
from linkgate.audit.verify import Progress, Verification, verify
from linkgate.database import Connection, scalar
from linkgate.lifecycle import manifest
from linkgate.lifecycle.status import Status, status
from linkgate.plpython.rules.link_keys import quote
from linkgate.plpython.rules.shards import belongs_sql, route_table
from linkgate.policy.versions import history, stored_policy
from linkgate.sharding.fleet import Attempt, Fleet
from linkgate.sharding.shard_list import Shard


@dataclass(frozen=True)
class ShardStatus:
    status: Status
    policy_digest: str | None  # equal where the policies are, whatever their version numbers
    policy_deployed: float
    code_hash: str
    exported: int  # its last bundle
    imported: dict[str, int]  # the last bundle of each site
    problems: list[str]
    warnings: list[str]


@dataclass(frozen=True)
class ShardVerification:
    verification: Verification
    strays: dict[str, int]  # stored links of another shard, by table

    @property
    def ok(self) -> bool:
        return self.verification.ok and not self.strays


def compare(fleet: Fleet) -> list[Attempt[ShardStatus]]:
    attempts = fleet.each(lambda shard: _status(fleet.connection(shard), shard))
    found = {each.shard: each.value for each in attempts if each.value}
    if not found:
        return attempts
    newest = max(found, key=lambda shard: found[shard].policy_deployed)
    for shard, own in found.items():
        if own.policy_digest != found[newest].policy_digest:
            own.problems.append(
                f"Its policy is not that of shard {newest.name}, which was deployed last. "
                "Run `linkgate shards deploy`."
            )
        if own.code_hash != found[newest].code_hash:
            own.problems.append(
                f"Its gate code is not that of shard {newest.name}. Run `linkgate shards install`."
            )
        own.warnings.extend(
            f"It lacks bundles of shard {other.name}. Run `linkgate shards share`."
            for other, theirs in found.items()
            if other != shard and own.imported.get(other.site, 0) < theirs.exported
        )
        own.warnings.extend(
            f"It has lost bundles that it gave to shard {other.name}. Give it a new site name."
            for other, theirs in found.items()
            if theirs.imported.get(shard.site, 0) > own.exported
        )
    return attempts


def _status(connection: Connection, shard: Shard) -> ShardStatus:
    latest = next(iter(history(connection, 1)), None)
    document = json.dumps(latest.document, sort_keys=True) if latest else None
    found = status(connection)
    if shard.checkpoints:
        add_checkpoint_lag(found, connection, shard.checkpoints)
    return ShardStatus(
        status=found,
        policy_digest=document and sha256(document.encode()).hexdigest(),
        policy_deployed=latest.deployed_at.timestamp() if latest else 0,
        code_hash=manifest.last_install(connection).get("code", ""),
        exported=_last_bundles(connection, "export").get(shard.site, 0),
        imported=_last_bundles(connection, "import"),
        problems=[f"{each}. Run `linkgate shards install`." for each in found.drift],
        warnings=list(found.warnings),
    )


def _last_bundles(connection: Connection, direction: str) -> dict[str, int]:
    query = "SELECT site, max(sequence) FROM linkgate.bundles WHERE direction = %s GROUP BY site"
    return dict(connection.execute(query, [direction]).fetchall())


def verify_shards(fleet: Fleet, progress: Progress) -> list[Attempt[ShardVerification]]:
    def verify_one(shard: Shard) -> ShardVerification:
        checkpoints = []
        if shard.checkpoints and shard.checkpoint_public_key:
            key = read_public_key(shard.checkpoint_public_key)
            checkpoints = read_checkpoints(shard.checkpoints, key)
        connection = fleet.connection(shard)
        result = verify(
            connection,
            checkpoints,
            progress=lambda label, total: progress(f"{shard.name}: {label}", total),
        )
        # A damaged log may name tables that are not there, and is reported as it is.
        return ShardVerification(result, _misplaced_links(connection, shard) if result.ok else {})

    return fleet.each(verify_one)


def _misplaced_links(connection: Connection, shard: Shard) -> dict[str, int]:
    document = scalar(connection, "SELECT document FROM linkgate.policies ORDER BY version DESC")
    counts = {}
    for table in stored_policy(document or {}).tables.values():
        belongs = belongs_sql(table.name, shard.modulus, shard.remainder, map(quote, table.key))
        name = f"{quote(table.schema)}.{quote(table.relation)}"
        # A detached table has no route. It takes no writes, and `attach` looks for strays.
        routed = scalar(connection, "SELECT to_regclass(%s)", [route_table(table.name)])
        if count := routed and scalar(
            connection, f"SELECT count(*) FROM {name} WHERE NOT {belongs}"
        ):
            counts[table.name] = count
    return counts
