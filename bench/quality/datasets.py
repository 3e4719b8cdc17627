"""A file of claims with the truth about each, and how a set of links is marked against it."""

import csv
import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import click

from linkgate.plpython.rules.claims import tier_of

Key = tuple[str, str]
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


def read(claims_path: Path, outcomes_path: Path) -> Dataset:
    try:
        lines = claims_path.read_text("utf-8-sig").split("\n")
        claims = [json.loads(line) for line in lines if line.strip()]
        with outcomes_path.open(encoding="utf-8-sig", newline="") as file:
            words = {key_of(row): row["outcome"] for row in csv.DictReader(file)}
        outcomes = {key: words.get(key, "") for key in map(key_of, claims)}
    except (OSError, ValueError, KeyError, TypeError, csv.Error) as error:
        raise click.ClickException(
            f"Cannot read {claims_path} with {outcomes_path}: {error!r}. See --help."
        ) from None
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
