"""What `adopt` and `rescore` share."""

from collections.abc import Callable

import click

from linkgate.cli.options import dsn_option, json_option, patience_option
from linkgate.cli.output import print_table, printable
from linkgate.errors import Refused
from linkgate.policy.sweeps import BATCH_SIZE, Count, Sweep


def sweep_options(function: Callable[..., None]) -> Callable[..., None]:
    for option in (
        json_option,
        dsn_option,
        patience_option,
        click.option(
            "--batch-size",
            type=click.IntRange(1, 100_000),
            default=BATCH_SIZE,
            show_default=True,
            metavar="ROWS",
            help="The most rows in a transaction. Slow batches are made smaller.",
        ),
        click.option("--dry-run", is_flag=True, help="Count what would happen, and write nothing."),
    ):
        function = option(function)
    return function


def print_counts(sweep: Sweep) -> None:
    if sweep.counts:
        print_table(
            ["outcome", "detail", "links", "example"],
            ([c.outcome, c.detail, f"{c.links:,}", _example(c)] for c in sweep.counts),
        )


def _example(count: Count) -> str:
    example = count.example
    if example is None:
        return ""
    key = printable(example["key"])
    if example["errors"]:
        return f"{key} {example['errors'][0]}"
    stored = f"{example['stored_score']} {example['stored_tier']}"
    judged = f"{example['score']} {example['tier']}"
    if example["score"] is None or stored == judged:
        return f"{key} {stored}"
    return f"{key} {stored} -> {judged}"


def require_complete(sweep: Sweep) -> None:
    if sweep.busy:
        raise Refused(
            f"Other transactions kept {sweep.busy:,} rows of {sweep.table} locked. Every other row "
            "is done. Look in pg_stat_activity for a long transaction, then run this again."
        )
    if not sweep.complete:
        raise Refused(
            f"Some rows of {sweep.table} are not done. If one of its own triggers or rules drops "
            "updates, let them through. Then run this again."
        )
