"""Stands in for a reviewer: fills in a sheet from the museums' own authority ids."""

import csv
import sys

import click

FILE = click.File(encoding="utf-8-sig")


def keys_of(file):
    rows = csv.DictReader(file)
    if not {"source_id", "target_id", "outcome"} <= set(rows.fieldnames or ()):
        raise click.ClickException(f"{file.name} needs source_id, target_id and outcome columns.")
    return {(row["source_id"], row["target_id"]): row["outcome"] for row in rows}


@click.command()
@click.argument("outcomes", type=FILE)
@click.argument("sheet", type=FILE, default="-")
def main(outcomes, sheet):
    """Print the links of SHEET, or of standard input, each with its word from OUTCOMES."""
    words = keys_of(outcomes)
    rows = [(*key, words.get(key, "")) for key in keys_of(sheet)]
    csv.writer(sys.stdout).writerows([("source_id", "target_id", "outcome"), *rows])


if __name__ == "__main__":
    main()
