"""Prints tables, JSON and progress bars, with users' text made safe for a terminal."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date
from decimal import Decimal
from functools import partial
from typing import Any

import click
from rich.cells import cell_len
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn


def _plain(value: Any) -> Any:
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Decimal):
        return float(value)
    return value.hex() if isinstance(value, bytes) else str(value)


_to_json = json.JSONEncoder(indent=2, default=_plain, ensure_ascii=False).encode


def print_json(value: Any) -> None:
    click.echo(_to_json(value))


def print_long_json(members: dict[str, Any], name: str, items: Iterable[Any]) -> None:
    """An object whose last member is an array that is never held whole."""
    start, _, end = _to_json(members | {name: []}).rpartition("]")
    separator = ""
    click.echo(start, nl=False)
    for item in items:
        click.echo(separator + f"\n{_to_json(item)}".replace("\n", "\n    "), nl=False)
        separator = ","
    click.echo(f"\n  ]{end}" if separator else f"]{end}")


def printable(value: Any) -> str:
    """One line with control characters spelled out, so that data cannot drive the terminal."""
    if isinstance(value, dict | list):
        value = json.dumps(value, default=_plain, ensure_ascii=False)
    text = "" if value is None else str(value)
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    lines = [list(headers), *([printable(cell) for cell in row] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = (c + " " * (width - cell_len(c)) for c, width in zip(line, widths, strict=True))
        click.echo("  ".join(cells).rstrip())


@contextmanager
def progress(label: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances a bar, which is drawn only on a terminal."""
    with stages(label, total) as tell:
        yield partial(tell, label)


@contextmanager
def stages(first: str, total: int | None = None) -> Iterator[Callable[[str, int], None]]:
    """As progress, but the function names its stage, and the bar starts again with each."""
    console, current = Console(stderr=True), first

    def tell(stage: str, done: int) -> None:
        nonlocal current
        if stage != current:
            bar.reset(task, description=(current := stage))
        bar.advance(task, done)

    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn("{task.completed:,.0f}"),
        TimeElapsedColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    ) as bar:
        task = bar.add_task(first, total=total)
        yield tell
