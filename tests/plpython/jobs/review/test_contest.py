"""However few contenders are held at once, the same links win."""

import json
import random

import pytest

from linkgate.plpython.jobs.review import contest
from linkgate.plpython.jobs.review.contest import Contest, Entry
from linkgate.plpython.rules.rivals import Contender, best_first


def contenders(chance, records, count):
    """Scores often tie. The second matcher's are shrunk."""
    keys = {
        (f"s{chance.randrange(records)}", f"t{chance.randrange(records)}") for _ in range(count)
    }
    for key in sorted(keys):
        matcher, claimed = chance.choice("ab"), chance.randrange(80, 101, 2)
        score = claimed - 9 * (matcher == "b")
        yield Contender(key, key, matcher, claimed, 1.0, score, chance.random() < 0.3)


def losers(given, preferred=(), most_held=10**6):
    held = Contest(json.dumps)
    changes = {"as_winner": None, "as_loser": ("removed", "outranked")}
    held.enter([Entry(json.dumps(c.key), 0, seats=c.seats, contender=c, **changes) for c in given])
    for link, other in preferred:
        held.prefer(link, [other])
    held.settle(most_held)
    found = {tuple(json.loads(s.key)): tuple(json.loads(s.rival)) for s in held.steps("", "")}
    held.close()
    return found


@pytest.mark.parametrize("seed", range(20))
def test_rounds_give_what_one_pass_in_memory_gives(seed):
    chance = random.Random(seed)
    given = list(contenders(chance, 60, 200))
    beaten = best_first(given)
    preferred = [(key, beaten[key].key) for key in chance.sample(sorted(beaten), seed % 4)]
    at_once = losers(given, preferred)

    in_rounds = losers(given, preferred, most_held=0)

    assert in_rounds.keys() == at_once.keys()
    assert preferred or at_once.keys() == beaten.keys()
    assert all(set(key) & set(rival) and rival not in in_rounds for key, rival in in_rounds.items())


def test_a_large_contest_is_never_held_whole(monkeypatch):
    held = []
    monkeypatch.setattr(contest.rivals, "best_first", lambda rest: held.append(len(rest)) or {})

    assert len(losers(list(contenders(random.Random(0), 1000, 3000)), most_held=100)) > 2000
    assert held[0] <= 100
