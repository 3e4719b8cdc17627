"""Two seeded synthetic matchers, one of them overconfident, write links and learn the truth."""

from collections.abc import Callable
from random import Random
from typing import Any, NamedTuple

from psycopg.types.json import Jsonb

from linkgate.calibration.factors import calibrate
from linkgate.database import Connection, scalar
from linkgate.demo.narration import TABLE, Say, require
from linkgate.plpython.rules.claims import tier_of

# The chance that a claim of each score is true.
ACCURACY: dict[str, Callable[[int], float]] = {
    "overconfident": lambda score: 0.97 if score >= 95 else 0.25 * (score / 100) ** 3,
    "careful": lambda score: score / 100,
}
_SEED = 1
ROUNDS = 5
_CLAIMS = 200
_BAND = 80


class Round(NamedTuple):
    false_let_in: int
    true_let_in: int
    true: int


class Claimed(NamedTuple):
    key: dict[str, str]
    is_true: bool
    passed: bool


def claim_links(connection: Connection, matcher: str, number: int, random: Random) -> list[Claimed]:
    links: list[dict[str, Any]] = []
    keys, truths = [], []
    for n in range(_CLAIMS):
        score = random.randint(95, 100) if random.random() < 0.4 else random.randint(40, 94)
        key = {"source_id": f"{matcher}:{number}", "target_id": f"record:{n}"}
        signals = ("name", "birth_year")[: 1 if random.random() < 0.1 else 2]
        links.append(
            key
            | {
                "matcher": matcher,
                "confidence_score": score,
                "confidence_tier": tier_of(score),
                "evidence": [{"signal_name": name, "weight": 0.5} for name in signals],
                "match_method": "fuzzy",
                "last_reviewed": "now",
                "requires_review": False,
            }
        )
        truths.append(random.random() < ACCURACY[matcher](score))
        keys.append(key)
    reports = connection.execute("SELECT linkgate.submit_many(%s, %s)", [TABLE, Jsonb(links)])
    passed = [report["status"] == "PASSED" for (report,) in reports]
    return list(map(Claimed, keys, truths, passed))


def _play(connection: Connection, matcher: str, number: int, random: Random) -> Round:
    """The gate sees only the claims. The outcomes come once it has judged them."""
    links = claim_links(connection, matcher, number, random)
    outcomes = [{"key": link.key, "outcome": link.is_true} for link in links]
    connection.execute("SELECT linkgate.record_outcomes(%s, %s)", [TABLE, Jsonb(outcomes)])
    let_in = [link.is_true for link in links if link.passed]
    return Round(let_in.count(False), let_in.count(True), sum(link.is_true for link in links))


def show_calibration(connection: Connection, say: Say) -> None:
    say(
        f"\n6. An overconfident synthetic matcher claims {_CLAIMS} links a round. After each round "
        "the outcomes\n   are recorded, and calibration tightens the factors on its scores."
    )
    say(f"   round  factor for claims of {_BAND}  true links let in  false links let in")
    query = "SELECT factor FROM linkgate.factors WHERE matcher = 'overconfident' AND band = %s"
    random, rounds, factors = Random(_SEED), [], []
    for number in range(1, ROUNDS + 1):
        factors.append(scalar(connection, query, [_BAND]))
        result = _play(connection, "overconfident", number, random)
        _play(connection, "careful", number, random)
        calibrate(connection)
        rounds.append(result)
        kept, bar = f"{result.true_let_in} of {result.true}", "#" * -(-result.false_let_in // 3)
        say(f"   {number:5}  {factors[-1]:23}  {kept:>17}  {result.false_let_in:3} {bar}".rstrip())

    require(factors[-1] < factors[0], "the factor to fall", factors)
    first, last = rounds[0], rounds[-1]
    require(last.false_let_in * 5 < first.false_let_in, "false links to fall fivefold", rounds)
    lowest = scalar(
        connection, "SELECT min(factor) FROM linkgate.factors WHERE matcher = 'careful'"
    )
    require(lowest == 1, "the careful matcher's factors to stay at 1", lowest)
    kept_out = sum(_CLAIMS - each.false_let_in - each.true_let_in for each in rounds)
    staged = "SELECT count(*) FROM linkgate.db1_links WHERE matcher = 'overconfident'"
    waiting = scalar(connection, staged)
    require(waiting == kept_out, f"{kept_out} claims in DB1", waiting)
    say("   The true links now kept out had the same scores as the false ones. They wait in DB1.")
    say(f"   A careful matcher ran beside it, and its lowest factor is still {lowest}.")
