"""`linkgate entities`."""

from pathlib import PurePath

import click

from linkgate.audit.crosswalk import export_crosswalk
from linkgate.cli.export_options import given_sssom, output, require_file_for_json, sssom_options
from linkgate.cli.options import database, dsn_option, json_option
from linkgate.cli.output import print_json, progress
from linkgate.database.tables import policy_name

_FORMATS = {"": "csv", ".csv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl", ".tsv": "sssom"}


def _format_of(file: str) -> str:
    suffix = PurePath(file.lower().removesuffix(".gz")).suffix
    if suffix not in _FORMATS:
        raise click.UsageError(f"No format ends in {suffix}. Use .csv or .jsonl, or give --format.")
    return _FORMATS[suffix]


@click.command("entities")
@click.argument("file", type=click.Path(allow_dash=True), default="-")
@click.option("--table", required=True, help="The guarded table.")
@click.option(
    "--format",
    "format_",
    type=click.Choice(["csv", "jsonl", "sssom"]),
    help="Default: jsonl for FILE.jsonl, sssom for FILE.tsv, else csv.",
)
@sssom_options
@dsn_option
@json_option
def command(
    file: str,
    table: str,
    format_: str | None,
    prefixes: tuple[tuple[str, str], ...],
    as_json: bool,
    **sssom: str | bool | None,
) -> None:
    """Write a crosswalk to FILE or stdout: a row for each entity and a column for each dataset.

    An entity with several records of one dataset takes further rows, under the same entity_id.
    It reads one snapshot, and FILE appears only once it is whole. FILE.gz is compressed.

    \b
    Example:
      linkgate entities crosswalk.csv --table db2.entity_links
    """
    format_ = format_ or _format_of(file)
    options = given_sssom(format_, bool(prefixes), sssom)
    require_file_for_json(file, as_json)
    connection = database()
    table = policy_name(connection, table)
    with output(file) as out, progress("Exporting") as advance:
        counts = export_crosswalk(
            connection, out, table, format_, dict(prefixes), advance, **options
        )
    if as_json:
        print_json({"path": file, "format": format_, **counts})
        return
    click.echo(
        f"Exported {counts['entities']:,} entities of {counts['records']:,} records.", err=True
    )
    if several := counts["with_several_of_a_dataset"]:
        click.echo(
            f"Entities that hold several records of one dataset, and so take several rows: "
            f"{several:,}. linkgate.entity_conflicts lists those that go against the cardinality.",
            err=True,
        )
