"""`linkgate factors`: what each matcher claims, against what came of it."""

from dataclasses import asdict
from itertools import groupby

import click

from linkgate.calibration.factors import BandReport, factors
from linkgate.cli.options import database, dsn_option, json_option
from linkgate.cli.output import print_json, print_table, printable

_STEPS = 20
_HEADERS = ["band", "n", "claimed", "observed (95%)", "0" + "1".rjust(_STEPS), "factor"]


def _chart(band: BandReport) -> str:
    if band.interval is None or band.observed is None or band.claimed is None:
        return ""
    low, high, observed, claimed = (
        round(share * _STEPS) for share in (*band.interval, band.observed, band.claimed)
    )
    cells = ["-" if low <= step <= high else "." for step in range(_STEPS + 1)]
    cells[observed] = "o"
    cells[claimed] = "*" if claimed == observed else "|"
    return "".join(cells)


def _last_move(band: BandReport) -> str:
    origin = "" if band.moved_from is None else f" from {band.moved_from:.4f}"
    return f"{band.moved_by.replace('_', ' ')}{origin}, {band.moved_at:%Y-%m-%d}"


def _notes(band: BandReport) -> str:
    notes = [
        band.too_few and "too few outcomes to judge",
        band.waiting and f"{band.waiting:,} waiting",
        band.capped_by and f"capped by {band.capped_by}",
        band.frozen_until and f"flooded: no rise until {band.frozen_until:%Y-%m-%d %H:%M %Z}",
    ]
    return "; ".join(note for note in notes if isinstance(note, str))


def _row(band: BandReport) -> list[str]:
    claimed = observed = ""
    if band.interval:
        claimed = f"{band.claimed:.2f}"
        observed = f"{band.observed:.2f} ({band.interval[0]:.2f}-{band.interval[1]:.2f})"
    measured = [f"{band.band}-{band.top}", str(band.outcomes), claimed, observed, _chart(band)]
    return [*measured, f"{band.factor:.4f}", _last_move(band), _notes(band)]


@click.command("factors")
@click.option("--matcher", help="Show only the factors that govern this matcher.")
@dsn_option
@json_option
def command(matcher: str | None, as_json: bool) -> None:
    """Show each matcher's factors, with its claimed and observed accuracy by band.

    \b
    Example:
      linkgate factors --matcher name_similarity
    """
    bands = factors(database(), matcher)
    if as_json:
        print_json([asdict(band) for band in bands])
        return
    for _, group in groupby(bands, key=lambda band: band.scope):
        own = list(group)
        label = printable(own[0].label)
        is_idle = not any(band.outcomes or band.waiting for band in own)
        if is_idle and len({(band.factor, band.capped_by) for band in own}) == 1:
            click.echo(f"{label}: factor {own[0].factor:.4f}; {printable(_notes(own[0]))}\n")
            continue
        click.echo(label)
        print_table([*_HEADERS, "last move", "note"], map(_row, own))
        click.echo()
    if any(band.outcomes for band in bands):
        click.echo("| claimed   o observed   * both   --- 95% interval")
