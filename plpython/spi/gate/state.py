"""The policy and factors of one epoch, read from the lineage and checked against their hashes."""

from typing import TYPE_CHECKING

from ...rules.calibration.factors import FactorTable
from ...rules.verdict import Rules
from .. import lineage, policies
from ..backend import Backend
from ..errors import BAD_ARGUMENT, GateError
from .judge import Judge

if TYPE_CHECKING:
    from .triggers import Gate

# One statement, so one snapshot.
_STATE_SQL = f"""
    SELECT epoch, {policies.CURRENT_ID_SQL} AS policy,
           ARRAY(SELECT event_id FROM linkgate.factor_heads) AS factors
    FROM linkgate.settings
"""


class State:
    def __init__(self, db: Backend, gate: "Gate", before: "State | None") -> None:
        self._db, self._gate = db, gate
        row = db.query(_STATE_SQL)[0]
        if row["policy"] is None:
            raise policies.no_policy()
        self.epoch: int = row["epoch"]

        # Ids are never used twice, so an event that passed its hash need not be read again.
        ids = [row["policy"], *row["factors"]]
        known = before._events if before else {}
        fetched = lineage.read(db, [id for id in ids if id not in known])
        self._events: dict[int, lineage.Event] = {id: known.get(id) or fetched[id] for id in ids}

        self.deployed: policies.Deployed = (
            before.deployed
            if before and before.deployed.event_id == row["policy"]
            else policies.from_event(self._events[row["policy"]])
        )
        policy = self.deployed.policy
        heads = {id: self._events[id].body for id in row["factors"]}
        try:
            self.rules = Rules(policy, FactorTable(policy, heads))
        except (KeyError, ValueError):
            raise lineage.corrupt("the factors in force do not fit the policy") from None

        self.judges: dict[str, Judge] = {}

    def table(self, name: str) -> Judge:
        judge = self.judges.get(name)
        if judge is None:
            table = self.deployed.policy.tables.get(name)
            if table is None:
                guarded = ", ".join(self.deployed.policy.tables) or "none"
                raise GateError(
                    BAD_ARGUMENT,
                    f"linkgate does not guard {name}",
                    f"Add it to the policy, or name a guarded table: {guarded}.",
                )
            judge = self.judges[name] = Judge(self._db, self._gate, self, table)
        return judge
