"""`linkgate export`."""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import IO

import click

from linkgate.audit.disk import atomic_file
from linkgate.audit.export import compressed, export_audit_csv, export_lineage, export_sssom
from linkgate.cli.options import database, dsn_option, json_option
from linkgate.cli.output import print_json, progress
from linkgate.database.tables import describe, lineage_name


def _format_of(name: str) -> str:
    name = name.lower().removesuffix(".gz")
    return "csv" if name.endswith(".csv") else "sssom" if name.endswith(".tsv") else "lineage"


@click.command("export")
@click.argument("file", type=click.Path(allow_dash=True), default="-")
@click.option(
    "--format",
    "format_",
    type=click.Choice(["lineage", "csv", "sssom"]),
    help="lineage: all that `verify --file` needs. csv: the audit rows. sssom: a table's published "
    "links. Default: csv for FILE.csv, sssom for FILE.tsv, else lineage.",
)
@click.option("--table", help="The table, for sssom; a filter, for csv.")
@click.option(
    "--prefix",
    "prefixes",
    type=(str, str),
    metavar="PREFIX IRI",
    multiple=True,
    help="An entry of SSSOM's CURIE map. Repeatable.",
)
@click.option("--subject-prefix", metavar="PREFIX", help="For SSSOM subjects that have none.")
@click.option("--object-prefix", metavar="PREFIX", help="For SSSOM objects that have none.")
@click.option("--mapping-set-id", metavar="IRI", help="SSSOM's id of the set. Default: a new one.")
@click.option("--license", metavar="IRI", help="SSSOM's license of the set.")
@click.option(
    "--ascii-only",
    is_flag=True,
    default=None,
    help="Percent-encode accents in SSSOM ids, for tools such as sssom-py that drop such rows.",
)
@dsn_option
@json_option
def command(
    file: str,
    format_: str | None,
    table: str | None,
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
      linkgate export links.sssom.tsv --table db2.entity_links \\
          --prefix shop https://example.org/shop/ --subject-prefix shop --object-prefix shop
    """
    format_ = format_ or _format_of(file)
    curie_map = dict(prefixes)
    options = {name: value for name, value in sssom.items() if value is not None}
    if format_ != "sssom" and (curie_map or options):
        raise click.UsageError(
            "Prefixes, a license, a set's id and --ascii-only go with --format sssom."
        )
    if format_ == "lineage" and table:
        raise click.UsageError("Part of a lineage cannot be verified. Leave out --table.")
    if format_ == "sssom" and not table:
        raise click.UsageError("--format sssom needs --table.")
    if as_json and file == "-":
        raise click.UsageError("With --json, stdout holds the summary. Give a FILE.")
    connection = database()
    if table:  # a reader, who may export links, cannot see which tables were once guarded
        published = format_ == "sssom"
        table = describe(connection, table).name if published else lineage_name(connection, table)
    with ExitStack() as stack:
        out: IO[bytes] = sys.stdout.buffer
        if file != "-":
            out = stack.enter_context(atomic_file(Path(file)))
        if file.lower().endswith(".gz"):
            out = stack.enter_context(compressed(out))
        advance = stack.enter_context(progress("Exporting"))
        if format_ == "sssom" and table:
            counts = {"links": export_sssom(connection, out, table, curie_map, advance, **options)}
        elif format_ == "csv":
            counts = {"audit_rows": export_audit_csv(connection, out, table, advance)}
        else:
            counts = export_lineage(connection, out, advance)
    if as_json:
        print_json({"path": file, "format": format_, **counts})
    else:
        said = (f"{count:,} {name.replace('_', ' ')}" for name, count in counts.items())
        click.echo(f"Exported {', '.join(said)}.", err=True)
