"""`linkgate prove`."""

from pathlib import Path

import click

from linkgate.audit.checkpoints import read_checkpoint
from linkgate.audit.notes import PublicKey
from linkgate.audit.proofs import Proof, read_proof
from linkgate.audit.prove import latest_decision, prove_consistency, prove_inclusion
from linkgate.cli.audit_options import PATH, archive_option, public_key_option, required_key
from linkgate.cli.options import database, dsn_option, json_option
from linkgate.cli.output import print_json, printable
from linkgate.database.tables import known_name

_checkpoint_option = click.option(
    "--checkpoint",
    type=PATH,
    required=True,
    help="The checkpoint to prove it against, or a folder for its latest.",
)


@click.group("prove")
def command() -> None:
    """Make and check proofs against signed checkpoints.

    \b
    Example:
      linkgate prove event 42 --checkpoint checkpoints > 42.tlog-proof
      linkgate prove check 42.tlog-proof --public-key audit.key.pub
    """


def _print(proof: Proof, as_json: bool) -> None:
    if as_json:
        print_json({**proof.facts(), "proof": str(proof)})
    else:
        click.echo(str(proof).encode(), nl=False)


@command.command()
@click.argument("event_id", type=click.IntRange(1, 2**63 - 1), metavar="ID")
@_checkpoint_option
@archive_option
@dsn_option
@json_option
def event(event_id: int, checkpoint: Path, archives: tuple[Path, ...], as_json: bool) -> None:
    """Prove that an event is in the log.

    \b
    Example:
      linkgate prove event 42 --checkpoint checkpoints > 42.tlog-proof
    """
    signed = read_checkpoint(checkpoint, None)
    _print(prove_inclusion(database(), event_id, signed, archives), as_json)


@command.command()
@click.argument("table")
@click.argument("key")
@_checkpoint_option
@dsn_option
@json_option
def link(table: str, key: str, checkpoint: Path, as_json: bool) -> None:
    """Prove that the latest decision on a link is in the log.

    \b
    Example:
      linkgate prove link db2.entity_links '{"source_id": "a", "target_id": "b"}' \\
          --checkpoint checkpoints > a-b.tlog-proof
    """
    signed, connection = read_checkpoint(checkpoint, None), database()
    event = latest_decision(connection, known_name(connection, table), key)
    _print(prove_inclusion(connection, event, signed), as_json)


@command.command()
@click.argument("old", type=PATH)
@click.argument("new", type=PATH)
@dsn_option
@json_option
def consistency(old: Path, new: Path, as_json: bool) -> None:
    """Prove that checkpoint NEW only appends to OLD.

    \b
    Example:
      linkgate prove consistency january.checkpoint checkpoints > since-january.proof
    """
    both = read_checkpoint(old, None), read_checkpoint(new, None)
    _print(prove_consistency(database(), *both), as_json)


@command.command()
@click.argument("file", type=PATH)
@public_key_option
@json_option
def check(file: Path, public_key: PublicKey | None, as_json: bool) -> None:
    """Check a proof of either kind, and print what it proves. It needs no database.

    \b
    Example:
      linkgate prove check 42.tlog-proof --public-key audit.key.pub
    """
    proof = read_proof(file)
    proof.check(required_key(public_key))
    facts = proof.facts()
    if as_json:
        print_json({"ok": True, **facts})
        return
    click.echo("The proof holds.")
    for name, value in facts.items():
        if value is not None:
            click.echo(f"  {name}: {printable(value)}")
