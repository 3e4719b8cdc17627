"""Makes claims and outcomes from museums' open lists of artists."""

import csv
import json
import random
import re
import unicodedata
from collections import defaultdict
from difflib import SequenceMatcher
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import click

from linkgate.plpython.rules.claims import tier_of

# Each museum's columns for the id, the name, the two years, and its ULAN and Wikidata ids.
COLUMNS = {
    "moma": ("ConstituentID", "DisplayName", "BeginDate", "EndDate", "ULAN", "Wiki QID"),
    "nga": ("constituentid", "forwarddisplayname", "beginyear", "endyear", "ulanid", "wikidataid"),
    "whitney": ("id", "display_name", "begin_date", "end_date", "getty_ulan_id", "wikidata_id"),
}
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


class Artist(NamedTuple):
    """All that a matcher sees."""

    id: str
    shown: str
    name: str
    years: dict[str, int]


def plain(name):
    letters = (c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    return " ".join(re.findall(r"\w+", "".join(letters).casefold()))


def read_artists(museum, path):
    """Yields each artist that has a name and an authority id, with those ids by kind."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = csv.DictReader(file, restval="")
        if missing := [name for name in COLUMNS[museum] if name not in (rows.fieldnames or ())]:
            raise click.ClickException(f"{path} has no column {missing[0]}. Is it --{museum}'s?")
        for row in rows:
            id, name, born, died, *ids = (row[column].strip() for column in COLUMNS[museum])
            years = {"birth_year": born, "death_year": died}
            known = {kind: int(year) for kind, year in years.items() if year.isdecimal()}
            authority = {kind: value for kind, value in enumerate(ids) if value}
            if plain(name) and authority:
                known = {kind: year for kind, year in known.items() if year}  # 0 is no year
                yield Artist(f"{museum}:{id}", name, plain(name), known), authority


def likeness(one, other):
    return SequenceMatcher(None, one.name, other.name).ratio()


def shared_years(one, other):
    return {
        kind: abs(year - other.years[kind])
        for kind, year in one.years.items()
        if kind in other.years
    }


def name_similarity(one, other):
    """Careless: it takes the names' likeness for a probability, and omits years that differ."""
    weights = {"full_name": likeness(one, other), "surname": 0.5}
    weights |= {kind: 0.5 for kind, gap in shared_years(one, other).items() if gap == 0}
    return weights["full_name"], weights


def name_and_dates(one, other):
    """Careful: a name must be close to count for much, and years can speak against a link."""
    weights = {"full_name": 0.7 * likeness(one, other) ** 3}
    weights |= {kind: 0.15 if gap <= 1 else -0.2 for kind, gap in shared_years(one, other).items()}
    return sum(weights.values()), weights


def claim(matcher, one, other):
    confidence, weights = matcher(one, other)
    score = max(0, min(100, round(100 * confidence)))
    return {
        "source_id": one.id,
        "target_id": other.id,
        "matcher": matcher.__name__,
        "confidence_score": score,
        "confidence_tier": tier_of(score),
        "match_method": "exact" if one.name == other.name else "fuzzy",
        "evidence": [{"signal_name": n, "weight": round(w, 3)} for n, w in weights.items()],
    }


def outcome(ids, other_ids):
    agree = {ids[kind] == other_ids[kind] for kind in ids.keys() & other_ids.keys()}
    if len(agree) == 1:
        return "success" if True in agree else "failure"
    return "partial" if agree else "indeterminate"


def candidates(artists, others):
    by_surname = defaultdict(list)
    for other, ids in others:
        by_surname[other.name.split()[-1]].append((other, ids))
    for one, ids in artists:
        for other, other_ids in by_surname[one.name.split()[-1]]:
            yield one, other, outcome(ids, other_ids)


def write_csv(path, header, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *rows])


@click.command()
@click.option("--moma", type=FILE, required=True, help="MoMA's Artists.csv.")
@click.option("--nga", type=FILE, required=True, help="The Gallery's constituents.csv.")
@click.option("--whitney", type=FILE, help="The Whitney's artists.csv.")
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), required=True)
@click.option("--seed", default=0, show_default=True, help="For the order of the pairs.")
def main(out, seed, **files):
    """Pair artists whose names end alike. Write two matchers' claims, outcomes and the artists."""
    museums = [list(read_artists(name, files[name])) for name in COLUMNS if files[name]]
    pairs = [pair for two in combinations(museums, 2) for pair in candidates(*two)]
    random.Random(seed).shuffle(pairs)

    out.mkdir(parents=True, exist_ok=True)
    for matcher in (name_similarity, name_and_dates):
        with (out / f"{matcher.__name__}.jsonl").open("w", encoding="utf-8") as file:
            file.writelines(json.dumps(claim(matcher, *pair[:2])) + "\n" for pair in pairs)
    outcomes = ((one.id, other.id, word) for one, other, word in pairs)
    write_csv(out / "outcomes.csv", ("source_id", "target_id", "outcome"), outcomes)
    artists = (
        (each.id, each.shown, each.years.get("birth_year"), each.years.get("death_year"))
        for museum in museums
        for each, _ in museum
    )
    write_csv(out / "artists.csv", ("id", "name", "born", "died"), artists)
    click.echo(f"Wrote {len(pairs):,} pairs to {out}.")


if __name__ == "__main__":
    main()
