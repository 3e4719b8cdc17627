"""The policy and factors in force, read from the lineage and checked against their hashes."""

from ..pg.backend import Backend
from ..pg.errors import BAD_ARGUMENT, RETRY, GateError
from ..rules.calibration.factors import FactorTable
from ..rules.policy import Table
from ..rules.verdict import Rules
from ..store import lineage, policies
from ..store.layout import Layout
from ..store.table_names import current_name
from .judge import Judge

# One statement, so one snapshot.
_EPOCH_SQL = f"""
    SELECT epoch, {policies.CURRENT_ID_SQL} AS policy,
           ARRAY(SELECT event_id FROM linkgate.factor_heads) AS factors
    FROM linkgate.settings
"""


class Epoch:
    """Its `id` is that of the last event that changed how the gate judges."""

    def __init__(self, db: Backend, before: "Epoch | None") -> None:
        self._db = db
        row = db.query(_EPOCH_SQL)[0]
        if row["policy"] is None:
            raise policies.no_policy()
        self.id: int = row["epoch"]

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
        self.policy = self.deployed.policy
        heads = {id: self._events[id].body for id in row["factors"]}
        try:
            self.rules = Rules(self.policy, FactorTable(self.policy, heads))
        except (KeyError, ValueError):
            raise lineage.corrupt("the factors in force do not fit the policy") from None
        self._judges: dict[str, Judge] = {}

    def table(self, name: str) -> Table | None:
        return self.policy.tables.get(current_name(self._db, name))

    def judge(self, name: str) -> Judge:
        """`name` is the lineage's."""
        judge = self._judges.get(name)
        if judge is None:
            table = self.table(name)
            if table is None:
                guarded = ", ".join(self.policy.tables) or "none"
                raise GateError(
                    BAD_ARGUMENT,
                    f"linkgate does not guard {current_name(self._db, name)}",
                    f"Add it to the policy, or name a guarded table: {guarded}.",
                )
            layout = Layout(self._db, table)
            if layout.name != name:
                raise GateError(RETRY, f"{table.name} was renamed just now", "Retry it.")
            judge = Judge(self._db, layout, self.rules, self.id, self.deployed.version)
            self._judges[name] = judge
        return judge
