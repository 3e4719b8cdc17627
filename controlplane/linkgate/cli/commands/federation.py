"""`linkgate federation`: exchange signed outcomes with other sites."""

from dataclasses import asdict
from pathlib import Path

import click

from linkgate.calibration import federation
from linkgate.cli.options import database, dsn_option, json_option
from linkgate.cli.output import print_json, printable
from linkgate.errors import Refused

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.group("federation")
def command() -> None:
    """Exchange signed bundles of outcomes with other sites.

    \b
    Example:
      linkgate federation export london-1.json --site london --key london.pem
    """


@command.command()
@click.argument("file", type=_FILE)
@json_option
def keygen(file: Path, as_json: bool) -> None:
    """Write a new private key to FILE, and print the public key for other sites' policies.

    \b
    Example:
      linkgate federation keygen london.pem
    """
    public_key = federation.public_key(federation.create_key(file))
    if as_json:
        print_json({"file": file, "public_key": public_key})
    else:
        click.echo(f"Keep {file} secret. Other sites list this as your public_key:", err=True)
        click.echo(public_key)


@command.command()
@click.argument("file", type=_FILE)
@click.option("--site", required=True, help="This site's name in other sites' policies.")
@click.option("--key", "key_file", type=_FILE, required=True, help="This site's private key.")
@click.option("--sequence", type=click.IntRange(1, 2**63 - 1), help="Write this bundle again.")
@dsn_option
@json_option
def export(file: Path, site: str, key_file: Path, sequence: int | None, as_json: bool) -> None:
    """Write the outcomes recorded since the last export to FILE, as a signed bundle.

    \b
    Example:
      linkgate federation export london-1.json --site london --key london.pem
    """
    key = federation.read_key(key_file)
    connection = database()
    with connection.transaction():  # a file that cannot be written uses up no number
        bundle = federation.export_bundle(connection, site, key, sequence)
        if bundle:
            federation.write_bundle(file, bundle)
    pairs = len(bundle.payload["pairs"]) if bundle else 0
    more = bool(bundle) and sequence is None and federation.has_more_to_export(connection, site)
    if as_json:
        position = bundle.position._asdict() if bundle else {"sequence": None, "digest": None}
        print_json(
            {"file": bundle and file, "site": site, **position, "pairs": pairs, "more": more}
        )
    elif bundle:
        click.echo(f"Wrote bundle {bundle.position.sequence} to {file}. Outcomes: {pairs:,}.")
        if more:
            click.echo("More are waiting. Export again, to another file.")
    else:
        click.echo("No outcome is new since the last export, so no file was written.")


def _sequence(file: Path) -> int:
    try:
        return federation.read_bundle(file).position.sequence
    except federation.BundleRefused:  # reported with the other results
        return 0


@command.command("import")
@click.argument("files", type=_FILE, nargs=-1, required=True)
@dsn_option
@json_option
def import_(files: tuple[Path, ...], as_json: bool) -> None:
    """Import bundles, each site's in sequence. A refused bundle changes nothing.

    \b
    Example:
      linkgate federation import london-*.json
    """
    ordered = sorted(files, key=_sequence)
    connection = database()
    results = []
    for file in ordered:
        try:
            done = federation.import_bundle(connection, federation.read_bundle(file))
            result = {"status": "imported", **asdict(done)}
            line = f"bundle {done.sequence} of {done.site}. Outcomes: {done.recorded:,}."
        except federation.BundleRefused as refusal:
            result = {"status": "refused", "reason": refusal.reason, "error": str(refusal)}
            line = f"refused ({refusal.reason}): {refusal}"
        results.append({"file": str(file), **result})
        if not as_json:
            click.echo(printable(f"{file}: {line}"))
    if as_json:
        print_json(results)
    if refused := sum(result["status"] == "refused" for result in results):
        raise Refused(f"{refused} of {len(results)} bundles refused. Those changed nothing.")
