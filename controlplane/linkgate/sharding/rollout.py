"""Installs the gate on every shard, and puts one policy in force on them all."""

from linkgate.database import Connection, scalar
from linkgate.database.transactions import PATIENCE, with_lock_retries
from linkgate.errors import BadInput, NoDatabase, Refused
from linkgate.lifecycle.install import Installed, install
from linkgate.plpython.rules.policy import Policy
from linkgate.policy.deploy import Deployed, deploy
from linkgate.sharding.fleet import Attempt, Fleet, is_installed_as
from linkgate.sharding.shard_list import Shard


def install_shards(
    fleet: Fleet, starter: bool = False, audit_role: str | None = None
) -> list[Attempt[Installed]]:
    """Raises, with nothing changed, if the list contradicts the databases that answer."""

    def survey(shard: Shard) -> tuple[str, str]:
        connection = fleet.unchecked_connection(shard)
        is_installed_as(connection, shard)
        return scalar(connection, "SHOW server_encoding"), _identity(connection)

    def install_one(shard: Shard) -> Installed:
        connection = fleet.unchecked_connection(shard)

        def work() -> Installed:
            installed = install(connection, starter, audit_role, patience=0)
            connection.execute(
                "SELECT linkgate._become_shard(%s, %s, %s)",
                [shard.name, shard.remainder, shard.modulus],
            )
            return installed

        return with_lock_retries(connection, work)

    surveyed = fleet.each(survey)
    for attempt in surveyed:
        if isinstance(attempt.error, BadInput):
            raise BadInput(f"Shard {attempt.shard.name}: {attempt.error} Nothing was changed.")
    found = [attempt.value for attempt in surveyed if attempt.value]
    if len({encoding for encoding, _ in found}) > 1:
        raise BadInput("The shards would hash text differently. Give them all one encoding.")
    if len(set(found)) < len(found):
        raise BadInput("Two shards are the same database. Correct the list of shards.")
    return fleet.each(install_one)


def _identity(connection: Connection) -> str:
    """Not the system identifier, which the clones of one server share."""
    query = "SELECT concat(extract(epoch FROM pg_postmaster_start_time()), ' ', current_database())"
    return str(scalar(connection, query))


def roll_out(
    fleet: Fleet,
    policy: Policy,
    reason: str,
    *,
    source: str | None = None,
    amend: bool = False,
    dry_run: bool = False,
    patience: float = PATIENCE,
) -> list[Attempt[Deployed]]:
    """Rehearses everywhere first, and raises with nothing changed if any shard refuses.

    A shard that cannot be reached is left for the next call, and holds up no other.
    """

    def deploy_one(shard: Shard) -> Deployed:
        connection = fleet.connection(shard)
        return deploy(connection, policy, reason, source=source, amend=amend, patience=patience)

    def rehearse(shard: Shard) -> Deployed:
        connection = fleet.connection(shard)
        with connection.transaction(force_rollback=True):
            connection.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
            return deploy_one(shard)

    rehearsed = fleet.each(rehearse)
    refusals = [each for each in rehearsed if each.error and not isinstance(each.error, NoDatabase)]
    if refusals:
        kind = BadInput if isinstance(refusals[0].error, BadInput) else Refused
        lines = (f"Shard {each.shard.name}: {each.error}" for each in refusals)
        raise kind("\n".join(["No shard was changed.", *lines]))
    if dry_run:
        return rehearsed
    return [each if each.error else fleet.each(deploy_one, [each.shard])[0] for each in rehearsed]
