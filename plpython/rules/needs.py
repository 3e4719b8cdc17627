"""Which of a link's events its state rests on. The others can be archived."""

from collections.abc import Callable, Iterable, Sequence

from .known_false import FAILED_OUTCOME
from .lineage.remnants import ARCHIVABLE_KINDS
from .stories import Story, Told, identity_of

_RESCORED = ("rescored", "reconciled")


def needed(events: Sequence[Told]) -> set[int]:
    """`events` are all of the link's up to some moment, by id. Those needed tell the same story."""
    story = Story()
    for event in events:
        story.add(event)
    kept = [each for each in events if each.kind not in ARCHIVABLE_KINDS]
    kept += [*story.claims.values(), *_row(events)]
    # What puts it in DB1 or takes it out, and the columns with which it would be offered again.
    kept += _last(events, lambda each: each.kind in ("application", "stage"))
    kept += _last(events, lambda each: "audit" in each.body and "stamp" in each.body)
    queued = _queue(story, {identity_of(each.body) for each in kept if each.kind == "hold"})
    return {
        *(each.id for each in (*kept, *queued)),
        *(each.body.get("claim", each.id) for each in kept),
        *(each.body.get("item", each.id) for each in queued),
    }


def _last(events: Iterable[Told], fits: Callable[[Told], bool]) -> list[Told]:
    return list(filter(fits, events))[-1:]


def _row(events: Sequence[Told]) -> list[Told]:
    """The stored version, and the one that says whether a reviewer vouched for its claim."""
    removed = max((each.id for each in events if each.kind == "removal"), default=0)
    life = [each for each in events if each.kind in ("application", "legacy") and each.id > removed]
    return [
        *life[-1:],
        *sorted(life, key=lambda each: each.body["version"])[-1:],
        *_last(life, lambda each: each.kind == "legacy"),
        *_last(life, lambda each: "stamp" in each.body and each.body["stamp"][-1] not in _RESCORED),
    ]


def _queue(story: Story, held: set[tuple[object, ...]]) -> list[Told]:
    """The open item, what reviewers rejected or saw, and the proposals that prove holds."""
    proposals = {
        identity_of(each.body["proposal"]): each
        for each in reversed(story.events)
        if "proposal" in each.body
    }
    return [
        *story.item,
        *story.rejected,
        *(each for each in story.shown if "rivals" in each.body),
        *(e for e in story.events if e.kind == "queue" and e.body["reason"] == FAILED_OUTCOME),
        *(proposals[claim] for claim in held & proposals.keys()),
    ]
