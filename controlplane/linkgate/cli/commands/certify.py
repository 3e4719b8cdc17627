"""`linkgate certify`: draw a sample of the published links, and say what its outcomes prove."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import IO, Any

import click

from linkgate import certificates
from linkgate.certificates import USUAL_SIZE, Certificate, Movement, reaches
from linkgate.cli.options import database, dsn_option, json_option
from linkgate.cli.output import print_json, print_table, printable
from linkgate.database import Connection
from linkgate.database.tables import describe, known_name
from linkgate.errors import BadInput, Refused
from linkgate.plpython.rules.certificates import bounds
from linkgate.plpython.rules.certificates.draws import LEAST_CONFIDENCE, TIERS, exactly
from linkgate.plpython.rules.certificates.results import percent
from linkgate.review.sample import what_to_do_with, write_sheet

_ID = click.IntRange(1, 2**63 - 1)
_PRECISION = click.FloatRange(0, 1, min_open=True)
_tier_option = click.option(
    "--tier", type=click.Choice(TIERS, case_sensitive=False), help="Only the links of this tier."
)
_output_option = click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A new CSV file. Default: standard output.",
)


@click.group("certify")
def command() -> None:
    """Say how many published links are false, with a guarantee that `verify` can check.

    \b
    Example:
      linkgate certify draw --table db2.entity_links -n 300 -o sheet.csv
      linkgate outcomes sheet.csv --table db2.entity_links
      linkgate certify show --table db2.entity_links
    """


@command.command("draw")
@click.option("--table", required=True, help="The guarded table.")
@click.option(
    "-n",
    "--size",
    type=click.IntRange(1, bounds.LARGEST_SAMPLE),
    help=f"How many links to sample. Default: {USUAL_SIZE}, unless there is a target.",
)
@click.option("--target", type=_PRECISION, help="Choose the size to certify this precision.")
@click.option(
    "--assume",
    type=_PRECISION,
    help="The precision that you expect, for --target. Default: a quarter of the target's errors.",
)
@click.option(
    "--confidence",
    type=click.FloatRange(LEAST_CONFIDENCE, 1, max_open=True),
    default=0.95,
    show_default=True,
)
@_tier_option
@click.option("--nonce", metavar="TEXT", help="An auditor's own words, which go into the seed.")
@_output_option
@dsn_option
@json_option
def draw(table: str, output: Path | None, as_json: bool, **request: Any) -> None:
    """Fix the set of published links, and write a random sample of it as a sheet.

    Fill in the sheet's outcome column, and give it to `linkgate outcomes`. Every draw stays on
    record, also one that is never finished.

    \b
    Example:
      linkgate certify draw --table db2.entity_links --target 0.98 -o sheet.csv
    """
    connection = database()
    name = describe(connection, table).name
    with _sheet(output, as_json) as out:
        drawn = certificates.draw(connection, name, **request)
        _write(connection, drawn, out, output, as_json)


@command.command("sheet")
@click.argument("id", type=_ID)
@_output_option
@dsn_option
@json_option
def sheet(id: int, output: Path | None, as_json: bool) -> None:
    """Write a certificate's sheet again, with the outcomes so far, or go on with a cut-short draw.

    \b
    Example:
      linkgate certify sheet 5120 -o rest.csv
    """
    connection = database()
    drawn = certificates.find(connection, id)
    with _sheet(output, as_json) as out:
        if drawn.sampled is None:
            drawn = certificates.take_sample(connection, id)
        _write(connection, drawn, out, output, as_json)


@contextmanager
def _sheet(output: Path | None, as_json: bool) -> Iterator[IO[str]]:
    """The file is made first, since a draw cannot be taken back."""
    if output is None:
        yield io.StringIO() if as_json else sys.stdout
        return
    try:  # an old sheet may hold someone's work
        out = output.open("x", encoding="utf-8-sig", newline="")
    except OSError as error:
        raise BadInput(f"Cannot write {output}: {error.strerror}. Give a new name.") from None
    try:
        with out:
            yield out
    except BaseException:
        output.unlink()
        raise


def _write(
    connection: Connection, drawn: Certificate, out: IO[str], path: Path | None, as_json: bool
) -> None:
    table = describe(connection, drawn.link_table)
    rows = certificates.sample(connection, table, drawn.id)
    write_sheet(out, table, rows)
    if as_json:
        print_json({**asdict(drawn), "sample": rows})
    for line in _about_the_sheet(drawn, len(rows), path):
        click.echo(printable(line), err=True)


def _about_the_sheet(drawn: Certificate, rows: int, path: Path | None) -> Iterator[str]:
    links, sampled = drawn.links or 0, drawn.sampled or 0
    if not links:
        yield drawn.sentence
        return
    yield f"Certificate {drawn.id}: drew {sampled:,} of {links:,} published links."
    if drawn.target and drawn.assumed:
        target = percent(drawn.target)
        found = bounds.most_found(links, sampled, exactly(drawn.target), exactly(drawn.confidence))
        if found < 0:
            yield f"That is the largest sample, and it is too small to certify {target}."
        else:
            yield f"They certify {target} if at most {found:,} are false or unanswered."
        if sampled < bounds.LARGEST_SAMPLE:
            yield (
                f"The size assumes a real precision of {percent(drawn.assumed)}, at which that "
                f"happens in at least {percent(float(bounds.POWER))} of draws."
            )
    if labelled := sampled - (drawn.unlabelled or 0):
        yield f"Outcomes already recorded, and filled in: {labelled:,}."
    if rows < sampled:
        yield f"Erased since, and left off the sheet: {sampled - rows:,}."
    yield what_to_do_with(path, drawn.link_table)


@command.command("show")
@click.argument("id", type=_ID, required=False)
@click.option("--table", help="Show this table's latest certificate.")
@_tier_option
@click.option(
    "--require",
    type=_PRECISION,
    metavar="PRECISION",
    help="Exit 1 unless this precision is certified, both at the draw and of today's links.",
)
@dsn_option
@json_option
def show(
    id: int | None, table: str | None, tier: str | None, require: float | None, as_json: bool
) -> None:
    """Print a certificate as one sentence. How far the table has moved since goes to stderr.

    \b
    Example:
      linkgate certify show --table db2.entity_links --require 0.98
    """
    if (id is None) == (table is None) or (id and tier):
        raise click.UsageError("Give a certificate's id, or --table and perhaps --tier.")
    connection = database()
    found = certificates.find(connection, id) if id else _latest(connection, table or "", tier)
    since = None if found.sampled is None else certificates.moved_since(connection, found.id)
    shortfall = None if require is None else _shortfall(found, since, require)
    if as_json:
        met = None if require is None else shortfall is None
        print_json({**asdict(found), "since": since and asdict(since), "certified": met})
    else:
        click.echo(printable(found.sentence))
        if since:
            click.echo(since.sentence, err=True)
        if found.unlabelled or since is None:
            click.echo(f"`linkgate certify sheet {found.id}` writes what is left to do.", err=True)
    if shortfall:
        raise Refused(shortfall)


def _latest(connection: Connection, table: str, tier: str | None) -> Certificate:
    name = known_name(connection, table)
    if found := certificates.latest(connection, name, tier):
        return found
    which, option = (f"the {tier} links", f" --tier {tier}") if tier else ("all the links", "")
    raise Refused(
        f"There is no certificate of {which} of {name}. "
        f"Run `linkgate certify draw --table {name}{option}`."
    )


def _shortfall(found: Certificate, since: Movement | None, precision: float) -> str | None:
    wanted = f"A precision of {percent(precision)} is not certified"
    if since is None:
        return f"{wanted}. Finish the sheet of certificate {found.id}."
    if not reaches(found, precision):
        return f"{wanted}. {_way_to(found, precision)}"
    if not reaches(since, precision):
        return f"{wanted} of today's links, as the table has moved too far. Draw again."
    return None


def _way_to(found: Certificate, precision: float) -> str:
    if not (found.links and found.sampled):
        return "Draw again when the table has published links."
    target, confidence = exactly(precision), exactly(found.confidence)
    allowed = bounds.most_found(found.links, found.sampled, target, confidence)
    if allowed < 0:
        return f"The sample is too small for that. Draw again, with --target {precision}."
    if (found.false or 0) > allowed:
        return (
            f"The sample has more than {allowed:,} false. Mend the table with `linkgate reconcile` "
            f"and more labels, and draw again with --target {precision}."
        )
    if found.unlabelled:
        return f"Finish the sheet of certificate {found.id}."
    return (
        f"Its partial and indeterminate outcomes count as false: {found.unanswered:,}. Look at "
        f"them again, in `linkgate certify sheet {found.id}`."
    )


@command.command("list")
@click.option("--table", help="Only this table's.")
@dsn_option
@json_option
def list_draws(table: str | None, as_json: bool) -> None:
    """List every draw, newest first, also the unfinished and the failed.

    \b
    Example:
      linkgate certify list --table db2.entity_links
    """
    connection = database()
    draws = certificates.listed(connection, table and known_name(connection, table))
    if as_json:
        print_json([asdict(each) for each in draws])
    elif draws:
        counts = ("links", "sampled", "false", "unanswered", "at_most_false")
        rows = (
            [each.id, each.link_table, each.tier or "all", f"{each.drawn_at:%Y-%m-%d}", each.state]
            + [getattr(each, name) for name in counts]
            + [percent(each.confidence)]
            for each in draws
        )
        print_table(["id", "table", "tier", "drawn", "state", *counts, "confidence"], rows)
    else:
        click.echo("Nothing has been drawn. Run `linkgate certify draw`.")
