"""The order that sends a file's strongest claims first, as the server does within one batch."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from linkgate.database import Connection, scalar
from linkgate.database.tables import GuardedTable
from linkgate.files import Claim
from linkgate.files.reader import base_type
from linkgate.loading.spool import Strength
from linkgate.plpython.rules.calibration.scopes import SCORES
from linkgate.plpython.rules.evidence.reader import total_weight

_INTEGERS = ("smallint", "integer", "bigint")
_SCALES_KEPT = 1000


def best_first(
    connection: Connection, table: GuardedTable, defaults: Mapping[str, Any]
) -> Strength[Claim] | None:
    """None where no claim can stand in another's way."""
    if table.cardinality == "many_to_many" and table.keep == "latest":
        return None
    key = [(name, base_type(kind) in _INTEGERS) for name, kind in table.key_types.items()]

    @lru_cache(_SCALES_KEPT)
    def ranks(matcher: str | None, context: str | None) -> Any:
        query = "SELECT linkgate.ranks(%s::oid, %s, %s)"
        return scalar(connection, query, [table.oid, matcher, context])

    def strength(claim: Claim) -> tuple[float, float, bytes]:
        fields = {**defaults, **claim.fields}
        try:
            score = SCORES.index(int(fields["confidence_score"]))
            weight = total_weight(fields["evidence"])
            parts = [
                b"%020d" % (int(fields[name]) + 2**63) if is_integer else fields[name].encode()
                for name, is_integer in key
            ]
        except (ArithmeticError, KeyError, RecursionError, TypeError, ValueError):
            return -1, 0, b""  # an invalid claim is nobody's rival
        rank = ranks(fields.get("matcher"), fields.get("context"))[score]
        return rank * len(SCORES) + score, weight, b"\0".join(parts)

    return strength
