"""Gives every shard the outcomes of every other, as signed bundles."""

from dataclasses import dataclass

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from linkgate.calibration import federation
from linkgate.calibration.factors import calibrate
from linkgate.database import Connection
from linkgate.database.transactions import with_lock_retries
from linkgate.errors import LinkgateError, Refused
from linkgate.policy.file import to_toml
from linkgate.policy.versions import read_version
from linkgate.sharding.fleet import Attempt, Fleet
from linkgate.sharding.shard_list import Shard


@dataclass(frozen=True)
class Received:
    bundles: int
    outcomes: int
    cycles: int
    missed: dict[str, LinkgateError]  # by the shard whose outcomes did not arrive


def create_keys(shards: list[Shard]) -> dict[str, str]:
    """Makes each key that is missing. Returns every site's public key."""
    return {
        shard.site: federation.public_key(
            (federation.read_key if shard.key.exists() else federation.create_key)(shard.key)
        )
        for shard in shards
    }


def policy_section(public_keys: dict[str, str]) -> str:
    sites = {site: {"public_key": key} for site, key in public_keys.items()}
    return to_toml({"federation": {"sites": sites}})


def share(fleet: Fleet) -> list[Attempt[Received]]:
    """A bundle holds only its shard's own pairs and imports once, so each pair counts once."""
    keys = {shard.name: federation.read_key(shard.key) for shard in fleet.shards}

    def open_for_export(shard: Shard) -> Connection:
        connection = fleet.connection(shard)
        _require_listed(connection, shard, keys[shard.name])
        return connection

    opened = {each.shard.name: each for each in fleet.each(open_for_export)}

    def receive(target: Shard) -> Received:
        connection = _connection_or_raise(opened[target.name])

        def from_source(source: Shard) -> list[federation.Imported]:
            sender = _connection_or_raise(opened[source.name])
            return federation.share(sender, source.site, keys[source.name], connection)

        sent = fleet.each(from_source, (each for each in fleet.shards if each != target))
        imported = [bundle for each in sent for bundle in each.value or ()]
        cycles = with_lock_retries(connection, lambda: calibrate(connection)).cycles
        missed = {each.shard.name: each.error for each in sent if each.error}
        return Received(len(imported), sum(b.recorded for b in imported), len(cycles), missed)

    return fleet.each(receive)


def _connection_or_raise(attempt: Attempt[Connection]) -> Connection:
    if attempt.value is None:
        raise attempt.error or AssertionError
    return attempt.value


def _require_listed(connection: Connection, shard: Shard, key: Ed25519PrivateKey) -> None:
    listed = read_version(connection).policy.federation.sites.get(shard.site)
    if listed != key.public_key().public_bytes_raw():
        raise Refused(
            f"The policy does not list {shard.key} as the key of site {shard.site}. Put what "
            "`linkgate shards keygen` prints in the policy, and deploy it with --amend."
        )
