"""`linkgate install`: install, upgrade or repair the gate."""

from dataclasses import asdict

import click

from linkgate.cli.options import database, dsn_option, json_option
from linkgate.cli.output import print_json, printable
from linkgate.cli.policy_output import starter_lines, warn_of_audit
from linkgate.lifecycle.install import install


@click.command("install")
@click.option("--starter", is_flag=True, help="Also create and guard three tables in schema db2.")
@click.option(
    "--audit-role",
    metavar="ROLE",
    help="The login that durable audit connects as. '' goes back to the default.",
)
@dsn_option
@json_option
def command(starter: bool, audit_role: str | None, as_json: bool) -> None:
    """Install the gate, upgrade it, or repair what `status` reports.

    Needs a superuser. It is one transaction, and safe to repeat while writers run.

    \b
    Example:
      linkgate install --starter
    """
    result = install(database(), starter, audit_role)
    warn_of_audit(result)
    if as_json:
        print_json(asdict(result))
        return
    for repair in result.repairs:
        click.echo(f"Repaired: {printable(repair)}")
    state = "Installed" if result.code_changed else "Up to date:"
    click.echo(f"{state} linkgate, code {result.code_hash[:12]}.")
    for line in starter_lines(result):
        click.echo(line)
    if result.policy_version is None:
        click.echo("No table is guarded yet. Next: `linkgate policy init`.")
    else:
        click.echo(f"Policy version {result.policy_version} is in force.")
