"""Which records the links connect, and where that goes against a cardinality."""

import struct
from array import array
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple


class Record(NamedTuple):
    dataset: str | None
    id: str


class Link(NamedTuple):
    key: str
    score: int
    ends: tuple[Record, Record]


class Conflict(NamedTuple):
    records: dict[str, list[str]]  # by dataset
    weakest: Link


def _root(parents: "array[int] | list[int]", number: int) -> int:
    while (parent := parents[number]) != number:
        parents[number] = number = parents[parent]
    return number


def lowest_connected(ends: bytes) -> Sequence[int]:
    """For records 1, 2 and so on, the lowest record that links connect it to.

    `ends` has two big-endian int4 for each end of each link: the link's number and the record's.
    """
    count = len(ends) // 8
    parents = array("i", range(count + 1))
    other_ends = array("i", [0]) * (count // 2 + 1)
    for link, record in struct.iter_unpack(">ii", ends):
        if other := other_ends[link]:
            one, other = _root(parents, record), _root(parents, other)
            parents[max(one, other)] = min(one, other)
        else:
            other_ends[link] = record
    for number, parent in enumerate(parents):  # a parent is lower, so it is already done
        parents[number] = parents[parent]
    return parents[1:]


def conflict_in(links: Sequence[Link], limited_ends: tuple[int, ...]) -> Conflict | None:
    """`links` are one entity's, strongest first.

    They are joined in that order, and one that would bring two records of a dataset together is
    left out: it is the weakest on the strongest chain between them.
    """
    numbers: dict[Record, int] = {}
    for link in links:
        for record in link.ends:
            numbers.setdefault(record, len(numbers))
    # Under many_to_one, any number of records may point at one. Only those pointed at must differ.
    many = {link.ends[limited_ends[0]] for link in links} if len(limited_ends) == 1 else set()
    parents = list(range(len(numbers)))
    datasets = [set() if record in many else {record.dataset} for record in numbers]
    crowded: set[str | None] = set()
    weakest = None
    # A link within a dataset says outright that its records are one, and the gate allowed that.
    for link in sorted(links, key=lambda link: not _is_within_a_dataset(link)):
        roots = (_root(parents, numbers[record]) for record in link.ends)
        small, large = sorted(roots, key=lambda root: len(datasets[root]))
        if small == large:
            continue
        if not _is_within_a_dataset(link) and (shared := datasets[small] & datasets[large]):
            crowded |= shared
            weakest = link
        else:
            parents[small] = large
            datasets[large] |= datasets[small]
    records = defaultdict(list)
    for record in numbers:
        if record.dataset in crowded and record not in many:
            records[record.dataset or ""].append(record.id)
    return weakest and Conflict({name: sorted(ids) for name, ids in records.items()}, weakest)


def _is_within_a_dataset(link: Link) -> bool:
    return link.ends[0].dataset == link.ends[1].dataset
