"""`linkgate export`."""

from datetime import UTC, datetime

import click

from linkgate.audit.export import export_audit_csv, export_lineage, export_links_csv, export_sssom
from linkgate.cli.export_options import given_sssom, output, require_file_for_json, sssom_options
from linkgate.cli.options import database, dsn_option, json_option
from linkgate.cli.output import print_json, progress
from linkgate.database.tables import known_name, policy_name


def _format_of(name: str) -> str:
    name = name.lower().removesuffix(".gz")
    return "csv" if name.endswith(".csv") else "sssom" if name.endswith(".tsv") else "lineage"


def _time(_context: click.Context, _option: click.Parameter, given: str | None) -> datetime | None:
    if given is None:
        return None
    try:
        moment = datetime.fromisoformat(given)
    except ValueError:
        raise click.BadParameter("write it like 2026-03-03 or 2026-03-03T14:30+01:00.") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


@click.command("export")
@click.argument("file", type=click.Path(allow_dash=True), default="-")
@click.option(
    "--format",
    "format_",
    type=click.Choice(["lineage", "csv", "sssom"]),
    help="lineage: all that `verify --file` needs. csv: the audit rows. sssom: a table's published "
    "links. Default: csv for FILE.csv, sssom for FILE.tsv, else lineage.",
)
@click.option("--table", help="The table, for sssom or --at; otherwise a filter, for csv.")
@click.option(
    "--at",
    metavar="TIME",
    callback=_time,
    help="Write the links that were published then, as csv or sssom. UTC unless it has an offset. "
    "A write counts from when its statement ran, not from its commit.",
)
@sssom_options
@click.option("--subject-prefix", metavar="PREFIX", help="For SSSOM subjects that have none.")
@click.option("--object-prefix", metavar="PREFIX", help="For SSSOM objects that have none.")
@dsn_option
@json_option
def command(
    file: str,
    format_: str | None,
    table: str | None,
    at: datetime | None,
    prefixes: tuple[tuple[str, str], ...],
    as_json: bool,
    **sssom: str | bool | None,
) -> None:
    """Write the lineage, the audit rows or the published links to FILE, or to stdout.

    It reads one snapshot, and FILE appears only once it is whole. FILE.gz is compressed.

    \b
    Example:
      linkgate export lineage.jsonl.gz
      linkgate export audit.csv
      linkgate export march.csv --table db2.entity_links --at 2026-03-03
      linkgate export links.sssom.tsv --table db2.entity_links \\
          --prefix shop https://example.org/shop/ --subject-prefix shop --object-prefix shop
    """
    format_ = format_ or ("csv" if at and file == "-" else _format_of(file))
    if at and (format_ == "lineage" or not table):
        raise click.UsageError("--at needs --table, and the format csv or sssom.")
    curie_map = dict(prefixes)
    options = given_sssom(format_, bool(prefixes), sssom)
    if format_ == "lineage" and table:
        raise click.UsageError("Part of a lineage cannot be verified. Leave out --table.")
    if format_ == "sssom" and not table:
        raise click.UsageError("--format sssom needs --table.")
    require_file_for_json(file, as_json)
    connection = database()
    if table:  # a reader, who may export links, cannot see which tables were once guarded
        published = format_ == "sssom"
        table = policy_name(connection, table) if published else known_name(connection, table)
    with output(file) as out, progress("Exporting") as advance:
        if format_ == "sssom" and table:
            links = export_sssom(connection, out, table, curie_map, advance, at, **options)
            counts = {"links": links}
        elif at and table:
            counts = {"links": export_links_csv(connection, out, table, at, advance)}
        elif format_ == "csv":
            counts = {"audit_rows": export_audit_csv(connection, out, table, advance)}
        else:
            counts = export_lineage(connection, out, advance)
    if as_json:
        print_json({"path": file, "format": format_, **counts})
    else:
        said = (f"{count:,} {name.replace('_', ' ')}" for name, count in counts.items())
        click.echo(f"Exported {', '.join(said)}.", err=True)
