"""Synthetic artists as three invented museums might have catalogued them, and claims on them."""

import unicodedata
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import combinations, product
from random import Random
from typing import Any, NamedTuple

from linkgate.plpython.rules.claims import tier_of

MUSEUMS = ("harbour", "upland", "civic")
_SEED = 4
_FORENAMES = (
    "Agnès Anselm Béla Cosima Dagny Edvard Elodie Ferran Greta Hélène Ilse Isidor Jonas Katrín "
    "Lucan Maren Matthias Noémi Odile Piet Renée Søren Tamsin Valentin"
)
_STEMS = "Alder Brenn Carra Dunmar Esker Falken Harl Ister Korven Lind Marr Ostra Quill Varn"
_ENDINGS = "beck court holm wick"
_PLACES = {
    "Danish": "Aarhus",
    "Dutch": "Leiden",
    "French": "Nantes",
    "German": "Bremen",
    "Irish": "Cork",
    "Swiss": "Basel",
}
_CRAFTS = ("Painter", "Printmaker", "Sculptor", "Photographer", "Painter and printmaker", "Weaver")


class Entry(NamedTuple):
    """A row of a museum's catalogue. `person` is the truth, which no matcher reads."""

    museum: str
    id: int
    person: int
    name: str
    born: int | None
    died: int | None
    nationality: str
    birthplace: str | None
    craft: str


def catalogue() -> list[Entry]:
    """Each family has two artists, and some children are named after a parent."""
    random = Random(_SEED)
    surnames = ["".join(parts) for parts in product(_STEMS.split(), _ENDINGS.split())]
    ids, entries = iter(random.sample(range(1000, 9999), len(surnames) * 6)), []
    for family, surname in enumerate(random.sample(surnames, len(surnames))):
        parent, child = random.sample(_FORENAMES.split(), 2)
        nationality, born = random.choice(list(_PLACES)), random.randint(1820, 1890)
        for generation, forename in enumerate((parent, parent if family % 11 == 0 else child)):
            born += generation * random.randint(22, 34)
            died, craft = born + random.randint(48, 88), random.choice(_CRAFTS)
            for museum in MUSEUMS[: 3 if random.random() < 0.3 else 2]:
                name = f"{forename} {surname}"
                if museum != MUSEUMS[0]:
                    name = _respelled(random, forename, surname)
                entries.append(
                    Entry(
                        museum,
                        next(ids),
                        family * 2 + generation,
                        name,
                        born + (random.random() < 0.2),
                        died if random.random() < 0.85 else None,
                        nationality,
                        _PLACES[nationality] if random.random() < 0.7 else None,
                        craft if random.random() < 0.8 else random.choice(_CRAFTS),
                    )
                )
    return entries


def _respelled(random: Random, forename: str, surname: str) -> str:
    unaccented = unicodedata.normalize("NFKD", forename.replace("ø", "o")).encode("ascii", "ignore")
    middle = f"{forename} {random.choice('ABEJLM')}."
    return f"{random.choice([forename, unaccented.decode(), middle])} {surname}"


def candidates(entries: list[Entry]) -> Iterator[tuple[Entry, Entry]]:
    """The pairs from two museums that share a surname."""
    for one, other in combinations(entries, 2):
        if one.museum != other.museum and one.name.split()[-1] == other.name.split()[-1]:
            in_order = MUSEUMS.index(one.museum) < MUSEUMS.index(other.museum)
            yield (one, other) if in_order else (other, one)


def key_of(one: Entry, other: Entry) -> dict[str, str]:
    return {"source_id": f"{one.museum}:{one.id}", "target_id": f"{other.museum}:{other.id}"}


def by_name(one: Entry, other: Entry, trust: int = 94) -> dict[str, Any]:
    """It cannot tell a parent from a child of the same name."""
    likeness = SequenceMatcher(None, one.name, other.name).ratio()
    signals = {"full_name": round(likeness, 2), "nationality": 0.2}
    return _claim(one, other, "names", round(trust * likeness**2), signals)


def by_dates(one: Entry, other: Entry) -> dict[str, Any]:
    """It takes a year's difference too much to heart."""
    signals, score = {"surname": 0.5}, 60
    for name, first, second in (("birth", one.born, other.born), ("death", one.died, other.died)):
        if first and second:
            signals[f"{name}_year"] = 0.25 if first == second else -0.25
            score += 18 if first == second else -22
    return _claim(one, other, "dates", score, signals)


def _claim(
    one: Entry, other: Entry, matcher: str, score: int, signals: dict[str, float]
) -> dict[str, Any]:
    return key_of(one, other) | {
        "matcher": matcher,
        "confidence_score": score,
        "confidence_tier": tier_of(score),
        "evidence": [{"signal_name": name, "weight": weight} for name, weight in signals.items()],
        "match_method": "fuzzy",
        "last_reviewed": "now",
        "requires_review": False,
    }
