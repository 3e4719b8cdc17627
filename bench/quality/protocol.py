"""What a user does, with linkgate's own commands: load, label four sheets, and reconcile."""

import csv
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import tomli_w
from click.testing import CliRunner

from bench.quality.datasets import KEY, Dataset, Mark, key_of
from linkgate.cli import main
from linkgate.database import connect
from linkgate.server import Server

TABLE = "db2.entity_links"


def run(
    server: Server,
    folder: Path,
    dataset: Dataset,
    policy: dict[str, Any],
    seeds: range,
    sheets: int,
    size: int,
) -> Iterator[Mark]:
    """Yields the mark with no labels, and then one for each seed."""
    loaded = _fresh(server, "loaded", "template0")
    policy_path = folder / "policy.toml"
    policy_path.write_text(tomli_w.dumps(_for(dataset, policy)), "utf-8")
    _linkgate(loaded, "install", "--starter")
    _linkgate(loaded, "policy", "deploy", policy_path, "--amend", "-m", "One link for a record")
    _linkgate(loaded, "load", dataset.path, "--table", TABLE)
    yield _mark(loaded, dataset)
    for seed in seeds:
        dsn = _fresh(server, "labelled", "loaded")
        for number in range(sheets):
            options = ("--table", TABLE, "-n", size, "--seed", f"{seed}.{number}")
            sheet = list(csv.DictReader(io.StringIO(_linkgate(dsn, "review", "sample", *options))))
            if sheet:
                _linkgate(dsn, "outcomes", "-", "--table", TABLE, input=_filled(sheet, dataset))
                _linkgate(dsn, "calibrate")
        _linkgate(dsn, "reconcile", "--table", TABLE, "--apply", "-m", "After the spot checks")
        yield _mark(dsn, dataset)


def _for(dataset: Dataset, policy: dict[str, Any]) -> dict[str, Any]:
    table = {"key": list(KEY), "cardinality": "one_to_one"}
    names = {claim["matcher"] for claim in dataset.claims if "matcher" in claim}
    return policy | {
        "tables": {TABLE: policy.get("tables", {}).get(TABLE, {}) | table},
        "matchers": {name: {} for name in names} | policy.get("matchers", {}),
    }


def _filled(sheet: list[dict[str, str]], dataset: Dataset) -> str:
    out = io.StringIO()
    writer = csv.DictWriter(out, list(sheet[0]))
    writer.writeheader()
    writer.writerows(row | {"outcome": dataset.outcomes[key_of(row)]} for row in sheet)
    return out.getvalue()


def _fresh(server: Server, name: str, template: str) -> str:
    with connect(server.dsn()) as db:
        db.execute(f"DROP DATABASE IF EXISTS {name}".encode())
        db.execute(f"CREATE DATABASE {name} TEMPLATE {template}".encode())
    return server.dsn(name)


def _mark(dsn: str, dataset: Dataset) -> Mark:
    with connect(dsn) as db:
        return dataset.mark(db.execute(f"SELECT source_id, target_id FROM {TABLE}_published"))


def _linkgate(dsn: str, *words: object, input: str | None = None) -> str:
    done = CliRunner().invoke(main, ["--dsn", dsn, *map(str, words)], input, catch_exceptions=False)
    if done.exit_code:
        raise click.ClickException(f"linkgate {words[0]} failed:\n{done.output}")
    return done.stdout
