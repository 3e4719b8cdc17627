"""Which links are rivals, and which of them wins.

A link takes a seat for each record that may have only one link. Links that share a seat are rivals.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cmp_to_key
from typing import Any, NamedTuple

from .link_keys import literal, quote, spelling
from .policy import Table

SEPARATOR = "\x1f"
Values = Mapping[str, Any]  # of a table's identity columns, as the lineage spells them


class Contender(NamedTuple):
    key: tuple[Any, ...]  # in the order of the table's key
    seats: tuple[str, ...]
    matcher: str | None
    claimed_score: int
    weight: float
    score: int  # under today's factor
    stored: bool = False
    confirmed: bool = False
    context: str | None = None


def has_seats(table: Table) -> bool:
    return bool(table.limited_ends) or table.symmetric


def seat_parts(table: Table) -> list[list[tuple[str, str]]]:
    """What spells each seat: ("word", text), ("value", column) or ("prefix", column)."""
    own = [[("value", column) for column in end] for end in table.ends]
    if not table.limited_ends:  # a symmetric link is then the rival only of its own reverse
        return [own[0] + own[1], own[1] + own[0]] if table.symmetric else []
    if table.dataset == "prefix":
        datasets = [[("prefix", end[0])] for end in table.ends]
    else:
        datasets = [[("value", column)] for column in table.dataset_columns] or [[], []]
    either_end = table.shares_ids and len(table.limited_ends) == 2
    return [
        [("word", "" if either_end else str(end)), *own[end], *datasets[end], *datasets[1 - end]]
        for end in table.limited_ends
    ]


def seats_of(table: Table) -> Callable[[Values], tuple[str, ...]]:
    """A function from a link's identity to its seats."""
    parts = seat_parts(table)
    slots = list(dict.fromkeys(part for seat in parts for part in seat if part[0] != "word"))
    patterns = [
        SEPARATOR.join(p[1] if p[0] == "word" else f"{{{slots.index(p)}}}" for p in seat).format
        for seat in parts
    ]

    def seats(values: Values) -> tuple[str, ...]:
        given = [values[name] if kind == "value" else _prefix(values[name]) for kind, name in slots]
        return tuple([pattern(*given) for pattern in patterns])

    return seats


def _prefix(id: object) -> str:
    dataset, colon, _ = str(id).partition(":")
    return dataset if colon else ""


def seats_sql(table: Table, types: Mapping[str, str], pinned: bool = False) -> str:
    """A list of the seats of the row `link`, spelled as `seats_of` does. `types` is by column."""

    def spelled(kind: str, text: str) -> str:
        if kind == "word":
            return literal(text)
        value = f"concat({spelling(f'link.{quote(text)}', types[text], pinned)})"
        return value if kind == "value" else f"left({value}, greatest(strpos({value}, ':') - 1, 0))"

    seats = (", ".join(spelled(*part) for part in seat) for seat in seat_parts(table))
    return ", ".join(f"concat_ws(chr({ord(SEPARATOR)}), {seat})" for seat in seats)


def turned(table: Table, values: Values) -> dict[str, Any]:
    """Those of a link's identity columns that `values` has, with its ends exchanged."""
    pairs = [*zip(*table.ends, strict=True), *filter(None, [table.dataset_columns])]
    other = {a: b for one, two in pairs for a, b in ((one, two), (two, one))}
    return {name: values[other.get(name, name)] for name in table.identity if name in values}


def compare(one: Contender, other: Contender) -> int:
    """Above zero if `one` is the stronger, and zero for a full tie."""
    if one.confirmed or other.confirmed:
        return one.confirmed - other.confirmed
    if one.matcher != other.matcher:
        return one.score - other.score
    ours, theirs = (one.claimed_score, one.weight), (other.claimed_score, other.weight)
    return (ours > theirs) - (ours < theirs)


def precedes(one: Contender, other: Contender) -> bool:
    """A full tie goes to the stored link, and else to the lower key."""
    return (compare(one, other) or one.stored - other.stored or one.key < other.key) > 0


def strongest(contenders: Iterable[Contender]) -> Contender:
    """The best of each matcher first, so that the order in which they are given is no matter."""
    best: dict[str | None, Contender] = {}
    for each in contenders:
        if each.matcher not in best or precedes(each, best[each.matcher]):
            best[each.matcher] = each
    return min(best.values(), key=lambda c: (*_rank(c), c.matcher or ""))


def best_first(contenders: Sequence[Contender]) -> dict[tuple[Any, ...], Contender]:
    """For the key of each link that loses, the winner that took its seat.

    Strength is no total order: a matcher's higher claim can calibrate lower than its next. So a
    link wins once it is the strongest left on all its seats, and the calibrated score decides only
    where no link is.
    """
    losers: dict[tuple[Any, ...], Contender] = {}
    queues = _queues(contenders)
    won: set[tuple[Any, ...]] = set()

    def leader(seat: str) -> Contender | None:
        for queue in queues[seat]:
            while queue and queue[-1].key in losers:
                queue.pop()
        heads = [queue[-1] for queue in queues[seat] if queue]
        return min(heads, key=_rank) if heads else None

    def win(winner: Contender) -> Iterable[Contender | None]:
        """Returns the links that may now lead."""
        won.add(winner.key)
        beaten = [
            each
            for seat in winner.seats
            for queue in queues.get(seat, ())
            for each in queue
            if each is not winner and each.key not in losers
        ]
        losers.update((each.key, winner) for each in beaten)
        return [leader(seat) for each in beaten for seat in each.seats if seat in queues]

    def settle(candidates: list[Contender | None]) -> None:
        while candidates:
            each = candidates.pop()
            if each is None or each.key in won or each.key in losers:
                continue
            if all(leader(seat) is each for seat in each.seats if seat in queues):
                candidates += win(each)

    settle(list(contenders))
    for each in sorted((c for c in contenders if c.key not in won), key=_rank):
        if each.key not in won and each.key not in losers:
            settle(list(win(each)))
    return losers


def _order(one: Contender, other: Contender) -> int:
    return 1 if precedes(one, other) else -1


def _rank(contender: Contender) -> tuple[Any, ...]:
    return not contender.confirmed, -contender.score, not contender.stored, contender.key


def _queues(contenders: Sequence[Contender]) -> dict[str, list[list[Contender]]]:
    """For each seat that several want, each matcher's claims with the strongest last."""
    wanting = defaultdict(list)
    for each in contenders:
        for seat in each.seats:
            wanting[seat].append(each)
    weakest_first = cmp_to_key(_order)
    queues = {}
    for seat, rivals in wanting.items():
        if len(rivals) > 1:
            by_matcher = defaultdict(list)
            for each in rivals:
                by_matcher[each.matcher].append(each)
            queues[seat] = [sorted(own, key=weakest_first) for own in by_matcher.values()]
    return queues
