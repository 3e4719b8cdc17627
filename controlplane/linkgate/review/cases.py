"""All that a person needs in order to judge one link: its records, claims, rivals and past."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from hashlib import sha256

from psycopg.types.json import Jsonb

from linkgate.database import Connection
from linkgate.files.json_text import to_json
from linkgate.plpython.rules.policy import Policy, Table
from linkgate.review.guarded import standing_rivals
from linkgate.review.history import Outcome, histories, outcomes_in
from linkgate.review.queue import Item, documents
from linkgate.review.records import Key, Record, records_of

_OF_THE_LINK = "WHERE link_table = %s AND link_key = %s"
_SETTLING = ("confirm", "unconfirm", "retract", "reinstate")


@dataclass(frozen=True)
class Link:
    table: str
    key: Key
    records: list[Record]
    claims: list[Item]  # each matcher's latest
    history: list[Item]
    item: Item | None  # its open review item
    row: Item | None  # what is stored
    known_false: bool

    @property
    def stored(self) -> bool:
        return self.row is not None

    @property
    def published(self) -> bool:
        return self.row is not None and not (self.row["legacy"] or self.known_false)

    @property
    def score(self) -> int | None:
        """As stored, or else the highest that a matcher's claim has earned."""
        found = self.row or next(iter(self.claims), None)
        return found["score"] if found else None

    @property
    def outcomes(self) -> list[Outcome]:
        return outcomes_in(self.history)

    @property
    def outcome(self) -> str | None:
        return self.outcomes[-1].outcome if self.outcomes else None

    @property
    def confirmed(self) -> bool:
        return self.stored and self._settled == "confirm"

    @property
    def stands(self) -> bool:
        is_claimed = any(not claim["withdrawn"] for claim in self.claims)
        return is_claimed and not (self.retracted or self.known_false)

    @property
    def retracted(self) -> bool:
        return self._settled == "retract"

    @property
    def _settled(self) -> str | None:
        actions = (each["result"] for each in reversed(self.history) if each["kind"] == "review")
        return next((action for action in actions if action in _SETTLING), None)


@dataclass(frozen=True)
class Contest:
    """A record that several links want, with the record that each offers it."""

    record: Record
    offers: list[tuple[Link, Record]]

    @property
    def links(self) -> list[Link]:
        return [link for link, _ in self.offers]


@dataclass(frozen=True)
class Case:
    link: Link
    rivals: list[Link]
    contests: list[Contest]  # the first is the one that a reviewer is asked about

    @property
    def links(self) -> list[Link]:
        return [self.link, *self.rivals]

    @property
    def is_contest(self) -> bool:
        """Whether the question is which of the rivals is right."""
        in_conflict = bool(self.link.item and self.link.item["reason"] == "conflict")
        return in_conflict and any(self.link in each.links for each in self.contests)

    def displaced_by(self, winner: Link) -> list[Link]:
        """The published links that would give way to it."""
        met = [link for each in self.contests if winner in each.links for link in each.links]
        return [link for link in self.links if link.published and link in met and link != winner]

    def confirmed_against(self, winner: Link) -> list[Link]:
        """Rivals that keep it from being confirmed: another verdict is not overruled unseen."""
        asked = self.contests[0].links if self.is_contest else []
        return [link for link in self.displaced_by(winner) if link.confirmed and link not in asked]

    @property
    def version(self) -> str:
        """It changes with anything that the reviewer was shown."""
        shown = [
            (each.records, [event["event_id"] for event in each.history]) for each in self.links
        ]
        return sha256(ascii(shown).encode()).hexdigest()


def read_case(connection: Connection, policy: Policy, table: str, key: Key) -> Case:
    def read(keys: Iterable[Key]) -> list[Link]:
        new = {to_json(each): each for each in keys if each not in (link.key for link in links)}
        return read_links(connection, policy, table, list(new.values())) if new else []

    links = read_links(connection, policy, table, [key])
    shown = (links[0].item or {}).get("rivals") or ()
    challengers = read(each["key"] for each in shown if not each["stored"])
    links += [each for each in challengers if each.stands]
    if policy.tables[table].limited_ends:
        standing = [standing_rivals(connection, policy.tables[table], each.key) for each in links]
        links += read(key for own in standing for key in own)
    return Case(links[0], links[1:], _contests(policy.tables[table], links))


def _contests(table: Table, links: Sequence[Link]) -> list[Contest]:
    """Those for the first link's records come first."""
    contests: dict[object, Contest] = {}
    for link in links:
        for side in table.limited_ends:
            record, offered = link.records[side], link.records[1 - side]
            seat = (
                record.end,
                None if table.shares_ids and len(table.limited_ends) == 2 else side,
                offered.end.dataset if table.dataset else None,
            )
            contests.setdefault(seat, Contest(record, [])).offers.append((link, offered))
    return [each for each in contests.values() if len(each.offers) > 1]


def read_links(
    connection: Connection, policy: Policy, table: str, keys: Sequence[Key]
) -> list[Link]:
    def select(view: str, key: Key, order: str = "") -> list[Item]:
        query = f"SELECT * FROM linkgate.{view} {_OF_THE_LINK} {order}"
        return documents(connection, query, [table, Jsonb(key)])

    # The history comes first: whatever changes after it makes the version out of date.
    pasts = histories(connection, table, keys)
    shown = records_of(connection, policy, table, keys)
    return [
        Link(
            table,
            key,
            records,
            select("link_claims", key, "ORDER BY score DESC, matcher"),
            history,
            item=next(iter(select("review_queue", key)), None),
            row=next(iter(select("stored_claims", key)), None),
            known_false=bool(select("known_false_links", key)),
        )
        for key, records, history in zip(keys, shown, pasts, strict=True)
    ]
