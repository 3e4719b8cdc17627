"""A file of claims with the truth about each, and how a set of links is marked against it."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any, NamedTuple, TypeVar

import click

from linkgate.errors import LinkgateError
from linkgate.files import Unreadable, read_claims, read_outcomes
from linkgate.files.reader import RowFile
from linkgate.files.rows import Skipped
from linkgate.plpython.rules.claims import tier_of

T = TypeVar("T")
Key = tuple[str, str]
KEY = ("source_id", "target_id")
OUTCOMES = ("success", "failure", "partial", "indeterminate")


class Mark(NamedTuple):
    f1: float
    false: int


@dataclass(frozen=True)
class Dataset:
    path: Path
    claims: list[dict[str, Any]]
    outcomes: dict[Key, str]

    def mark(self, links: Iterable[Key]) -> Mark:
        """A link that is neither true nor false counts for nothing."""
        found = [self.outcomes[link] for link in links]
        true, false = found.count("success"), found.count("failure")
        return Mark(
            2 * true / (true + false + list(self.outcomes.values()).count("success")), false
        )


def key_of(row: dict[str, Any]) -> Key:
    return row["source_id"], row["target_id"]


def _rows(file: RowFile[T]) -> Iterator[T]:
    with file:
        for row in file:
            if isinstance(row, Unreadable):
                raise click.ClickException(f"{file.name}, line {row.line}: {row.reason}.")
            if not isinstance(row, Skipped):
                yield row


def read(claims_path: Path, outcomes_path: Path) -> Dataset:
    try:
        claims = [
            claim.fields | {"evidence": json.loads(claim.fields.get("evidence", "[]"))}
            for claim in _rows(read_claims(claims_path, KEY))
        ]
        words = {key_of(row.key): row.outcome for row in _rows(read_outcomes(outcomes_path, KEY))}
    except LinkgateError as error:
        raise click.ClickException(str(error)) from None
    outcomes = {key: words.get(key, "").lower() for key in map(key_of, claims)}
    for key, word in outcomes.items():
        if word not in OUTCOMES:
            raise click.ClickException(
                f"Give {key} one of {', '.join(OUTCOMES)} in {outcomes_path}."
            )
    if "success" not in outcomes.values():
        raise click.ClickException(f"No claim in {claims_path} is true, so there is no F1.")
    return Dataset(claims_path, claims, outcomes)


def synthetic(folder: Path, seed: int, records: int) -> Dataset:
    """The seed also draws how many records have a match, and how well scores tell it apart."""
    random = Random(seed)
    matched, true_mean = random.uniform(0.45, 1), random.uniform(72, 97)
    false_mean, spread = true_mean - random.uniform(12, 38), random.uniform(6, 14)
    claims, outcomes = [], {}
    for n in range(records):
        targets = set(random.sample(range(records), 2)) - {n}
        for target in sorted(targets | {n} if random.random() < matched else targets):
            likeness = random.gauss(true_mean if target == n else false_mean, spread)
            score = max(0, min(100, round(likeness)))
            weight = round(random.uniform(0.1, 1), 1)
            claim = {
                "source_id": f"a:{n}",
                "target_id": f"b:{target}",
                "matcher": "synthetic",
                "confidence_score": score,
                "confidence_tier": tier_of(score),
                "match_method": "fuzzy",
                "evidence": [{"signal_name": name, "weight": weight} for name in ("name", "year")],
            }
            claims.append(claim)
            outcomes[key_of(claim)] = "success" if target == n else "failure"
    random.shuffle(claims)
    path = folder / f"synthetic_{seed}.jsonl"
    path.write_text("".join(json.dumps(claim) + "\n" for claim in claims), "utf-8")
    return Dataset(path, claims, outcomes)
