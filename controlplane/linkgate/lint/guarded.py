"""Which names are the gate's concern: from the policy and, where there is one, the database."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from linkgate.database import Connection, records, scalar
from linkgate.errors import NoDatabase
from linkgate.lint.cursor import NAME_KINDS, Name
from linkgate.lint.tokens import Token
from linkgate.plpython.rules.names import ENTITIES, PUBLISHED
from linkgate.plpython.rules.policy import CLAIM_FIELDS, GATE_FIELDS, Policy, Table
from linkgate.policy.versions import stored_policy

GATE = "linkgate"  # the gate's schema, and a part of the name of its event triggers and roles
TRIGGER_PREFIX = "~linkgate_"
_OPTIONAL_FIELDS = ("matcher", "context")

_FAMILY = """
SELECT n.nspname AS schema, c.relname AS relation,
       ARRAY(SELECT attname::text FROM pg_attribute
             WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum) AS columns,
       ARRAY(SELECT attname::text FROM pg_attribute
             WHERE attrelid = c.oid AND atthasdef) AS defaults,
       ARRAY(SELECT x.relname::text FROM pg_index i JOIN pg_class x ON x.oid = i.indexrelid
             WHERE i.indrelid = c.oid AND i.indisunique AND i.indkey::int2[] && ARRAY(
                 SELECT attnum FROM pg_attribute
                 WHERE attrelid = c.oid AND attname = ANY (%(key)s))) AS key_indexes
FROM pg_class root
JOIN pg_namespace home ON home.oid = root.relnamespace
JOIN pg_class c ON c.oid = root.oid OR c.oid IN (SELECT relid FROM pg_partition_tree(root.oid))
JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE home.nspname = %(schema)s AND root.relname = %(relation)s
"""


@dataclass(frozen=True)
class Relation:
    """A guarded table or one of its partitions. What only a database can tell may be None."""

    name: Name
    table: Table
    columns: Sequence[str] | None = None
    key_indexes: Sequence[str] | None = None
    defaults: set[str] = field(default_factory=set)

    @property
    def required(self) -> list[str]:
        return [self._column(each) for each in CLAIM_FIELDS if each not in _OPTIONAL_FIELDS]

    @property
    def protected(self) -> set[str]:
        return {*self.table.identity, *map(self._column, (*CLAIM_FIELDS, *GATE_FIELDS))}

    @property
    def gates_own(self) -> set[str]:
        return set(map(self._column, GATE_FIELDS))

    def _column(self, claim_field: str) -> str:
        return self.table.columns.get(claim_field, claim_field)


class Guarded:
    """It learns from each statement read, as of a new partition, for those that follow."""

    def __init__(self, relations: Iterable[Relation]) -> None:
        self.relations = list(relations)
        self.views: set[str] = set()  # over guarded tables
        self.gate_in_search_path = False

    @classmethod
    def from_policy(cls, policy: Policy, connection: Connection | None = None) -> "Guarded":
        relations = []
        for table in policy.tables.values():
            names = {"schema": table.schema, "relation": table.relation, "key": list(table.key)}
            family = records(connection, _FAMILY, names) if connection else []
            relations += [
                Relation(
                    Name(row["schema"], row["relation"]),
                    table,
                    row["columns"],
                    row["key_indexes"],
                    set(row["defaults"]),
                )
                for row in family
            ] or [Relation(Name(table.schema, table.relation), table)]
        return cls(relations)

    @classmethod
    def from_database(cls, connection: Connection) -> "Guarded":
        query = "SELECT document FROM linkgate.policies ORDER BY version DESC LIMIT 1"
        if (document := scalar(connection, query)) is None:
            raise NoDatabase("This database has no policy. Deploy one, or pass --policy FILE.")
        return cls.from_policy(stored_policy(document), connection)

    def find(self, name: Name) -> list[Relation]:
        """A name with no schema could be any guarded table of that name."""
        return [
            relation
            for relation in self.relations
            if relation.name.own == name.own and name.schema in (None, relation.name.schema)
        ]

    def is_gates(self, name: Name) -> bool:
        """Whether the object is the gate's own, or by the search path could be."""
        for suffix in (PUBLISHED, ENTITIES):
            beside = self.find(Name(name.schema, name.own.removesuffix(suffix)))
            if name.own.endswith(suffix) and beside and not self.find(name):
                return suffix == PUBLISHED or any(each.table.ends for each in beside)
        if name.schema is None:
            return self.gate_in_search_path and not self.find(name)
        return name.schema == GATE

    def holds_tables(self, schema: str) -> bool:
        return any(relation.name.schema == schema for relation in self.relations)

    def named_in(self, tokens: Sequence[Token]) -> str | None:
        """Any guarded table, or the gate's schema, among these tokens."""
        watched = {GATE, *(relation.name.own for relation in self.relations)}
        return next((t.value for t in tokens if t.kind in NAME_KINDS and t.value in watched), None)
