"""What differs between two policies, and which differences are amendments."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ..names import dotted, normalise
from . import Origin, Policy, Signal, keys
from .keys import Key, Loosens, Section


@dataclass(frozen=True)
class Change:
    key: str
    before: Any  # None where the key is new
    after: Any  # None where it is gone
    amendment: bool
    why: str


def changes(before: Policy | None, after: Policy) -> list[Change]:
    """Empty only if the two documents are equal. A whole entry added or removed is one change."""
    if before is None:
        return [
            Change(dotted(path), None, entry, False, "the first policy")
            for section in keys.SECTIONS
            for path, entry in _entries(after, section).items()
        ]
    comparison = _Comparison(before, after)
    return [change for section in keys.SECTIONS for change in comparison.of_section(section)]


def _entries(policy: Policy, section: Section) -> dict[tuple[str, ...], dict[str, Any]]:
    found = policy.document
    for step in section.path:
        found = found.get(step, {})
    if section.named:
        return {(*section.path, name): entry for name, entry in found.items()}
    return {section.path: found}


def _change(path: tuple[str, ...], old: object, new: object, risk: str | None) -> Change:
    return Change(dotted(path), old, new, risk is not None, risk or "loosens nothing")


@dataclass(frozen=True)
class _Comparison:
    before: Policy
    after: Policy

    def of_section(self, section: Section) -> Iterator[Change]:
        olds, news = _entries(self.before, section), _entries(self.after, section)
        for path in sorted(olds.keys() | news.keys()):
            old, new = olds.get(path), news.get(path)
            if old is None or new is None:
                risk = section.adding if old is None else section.removing
                yield _change(path, old, new, risk or self._risk_of_listing(section, path[-1]))
            else:
                yield from self._of_keys(path, section.keys, old, new)

    def _of_keys(
        self,
        path: tuple[str, ...],
        section: tuple[Key, ...],
        olds: dict[str, Any],
        news: dict[str, Any],
    ) -> Iterator[Change]:
        for key in section:
            old, new = olds.get(key.name), news.get(key.name)
            if isinstance(old, dict) and isinstance(new, dict):
                yield from self._of_keys((*path, key.name), keys.COLUMNS, old, new)
            elif old != new:
                risk = key.risk if self._loosens(path, key, old, new) else None
                yield _change((*path, key.name), old, new, risk)

    def _risk_of_listing(self, section: Section, name: str) -> str | None:
        """A signal or an origin has settings whether or not it is listed, so compare those."""
        name, policies = normalise(name), (self.before, self.after)
        if section.keys is keys.SIGNAL:
            old, new = (vars(policy.signals.get(name, Signal())) for policy in policies)
        elif section.keys is keys.ORIGIN:
            old, new = (vars(policy.origins.get(name, Origin())) for policy in policies)
        else:
            return None
        found = self._of_keys((), section.keys, old, new)
        return "; ".join(change.why for change in found if change.amendment) or None

    def _loosens(self, path: tuple[str, ...], key: Key, old: Any, new: Any) -> bool:
        """Whether going from one document value to a different one is an amendment."""
        match key.loosens:
            case tuple() as strictest_first:
                return strictest_first.index(new) > strictest_first.index(old)
            case Loosens.LOWER | Loosens.OFF:
                return bool(key.kind.read(new) < key.kind.read(old))
            case Loosens.HIGHER | Loosens.ON:
                return bool(key.kind.read(new) > key.kind.read(old))
            case Loosens.REMOVAL:
                return not set(old) <= set(new) if isinstance(old, list) else old is not None
            case Loosens.WIDER:
                return bool(old) and not (new and set(new) <= set(old))
            case Loosens.CLASS:
                left = self.before.document["classes"][old]
                joined = self.after.document["classes"][new]
                return any(each.amendment for each in self._of_keys((), keys.CLASS, left, joined))
            case Loosens.UNSOURCED:
                was, now = (each.unsourced_of(path[-1]) for each in (self.before, self.after))
                return keys.LEVELS.index(now) > keys.LEVELS.index(was)
            case Loosens.CARDINALITY:
                return not set(keys.LIMITED_ENDS[old]) <= set(keys.LIMITED_ENDS[new])
            case Loosens.RIVALS:
                return bool(self.before.tables[path[-1]].limited_ends)
            case Loosens.ON_BLOCK:
                # The error of "reject" rolls a transactional audit row back with the statement.
                return bool(new == "skip") or self.after.gate.audit == "transactional"
            case Loosens.NEVER:
                return False
            case Loosens.ANY:
                return True
