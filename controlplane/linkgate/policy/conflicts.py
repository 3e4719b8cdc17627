"""The stored links that would lose to a stored rival under a policy."""

import json
from collections.abc import Iterator

from linkgate.database import Connection
from linkgate.plpython.rules import rivals
from linkgate.plpython.rules.evidence.reader import total_weight
from linkgate.plpython.rules.policy import Table
from linkgate.plpython.rules.rivals import Contender
from linkgate.plpython.rules.verdict import Rules
from linkgate.policy import cases


def losers(connection: Connection, table: Table, rules: Rules) -> dict[str, str]:
    """By key, the link that beats each in a best-first pass. It reads the whole table."""
    if not rivals.has_seats(table):
        return {}
    contenders = list(_contenders(connection, table, rules))
    keys = {each.key: key for key, each in contenders}
    beaten = rivals.best_first([each for _, each in contenders])
    return {keys[loser]: keys[winner.key] for loser, winner in sorted(beaten.items())}


def _contenders(
    connection: Connection, table: Table, rules: Rules
) -> Iterator[tuple[str, Contender]]:
    for case in cases.stored_links(connection, table, None, contested=True):
        claim, stored = case.claim, case.stored
        if stored or rules.appraise(claim, case.at, case.errors).stands:
            key = tuple(map(json.loads(case.key).get, table.key))
            score = rules.calibrated(claim.matcher, claim.context, claim.score)
            strength = (claim.matcher, claim.score, total_weight(claim.evidence), score)
            confirmed = bool(stored and stored.confirmed)
            yield case.key, Contender(key, case.seats, *strength, bool(stored), confirmed)
