"""Bare `linkgate review`: one item at a time, one key for each decision."""

import sys
from collections import Counter
from dataclasses import replace

import click

from linkgate.cli.output import printable
from linkgate.cli.review_output import QUEUED_AGAIN, print_item
from linkgate.database import Connection
from linkgate.review.cases import described
from linkgate.review.decide import Decision, decide, outcome_words
from linkgate.review.queue import Filters, Item, find

_ACTIONS = {"a": "approve", "r": "reject", "x": "retract"}
_OUTCOMES = {"y": "success", "n": "failure", "p": "partial", "u": "indeterminate"}
_SKIP, _QUIT = "s", "q"
_ASK_ACTION = {
    True: "[a]pprove the proposal  [r]eject it  [x] retract the link  [s]kip  [q]uit",
    False: "[a]pprove the link  [x] retract it  [s]kip  [q]uit",
}
_ASK_OUTCOME = "Is the link true? [y]es  [n]o  [p]artly  [u]nsure  [s] record nothing  [b]ack"


def _key(question: str, keys: str) -> str:
    """Waits for one of `keys`. The end of input is a quit."""
    click.echo(f"{question} ", nl=False)
    while True:
        # An arrow key arrives as several characters at once, and so matches nothing.
        key = (click.getchar() if sys.stdin.isatty() else sys.stdin.read(1)).lower()
        if not key:
            raise EOFError
        if len(key) == 1 and key in keys:
            click.echo(key)
            return key


class Pass:
    def __init__(self, connection: Connection, filters: Filters, note: str | None) -> None:
        self._connection, self._filters = connection, filters
        self._given_note = note
        self._last_note: str | None = None
        self._words = outcome_words(connection)
        self._tally = Counter[str]()

    def run(self) -> None:
        ids = [item["id"] for item in find(self._connection, self._filters)]
        if not ids:
            click.echo("Nothing is waiting for review.")
            return
        try:
            for place, id in enumerate(ids, 1):
                self._visit(id, f"{place:,} of {len(ids):,}")
        except (EOFError, KeyboardInterrupt, click.Abort):
            click.echo()
        done = ", ".join(f"{name} {count:,}" for name, count in self._tally.items())
        click.echo(f"Finished: {done or 'nothing decided'}.")

    def _visit(self, id: int, place: str) -> None:
        """Reads the item only now, as another reviewer or a matcher may have been at it."""
        while items := find(self._connection, replace(self._filters, ids=[id]), whole=True):
            click.echo(f"\n--- {place} ---")
            print_item(described(self._connection, items[0]))
            if self._settle(items[0]):
                return
        self._tally["decided or changed elsewhere"] += 1

    def _settle(self, item: Item) -> bool:
        key = _key(f"\n{_ASK_ACTION[item['held']]}", "".join(_ACTIONS) + _SKIP + _QUIT)
        if key == _QUIT:
            raise EOFError
        if key == _SKIP:
            self._tally["skip"] += 1
            return True
        keys = "".join(each for each, outcome in _OUTCOMES.items() if self._words[outcome])
        answer = _key(_ASK_OUTCOME, f"{keys}{_SKIP}b")
        if answer == "b":
            return False
        outcome = None if answer == _SKIP else self._words[_OUTCOMES[answer]][0]
        decision = Decision(_ACTIONS[key], self._note(), outcome)
        (result,) = decide(self._connection, decision, [item])
        if result.error:
            click.echo(f"Not decided: {printable(result.error)}")
            return False
        click.echo(f"The link is {QUEUED_AGAIN if result.queued_again else result.link}.")
        self._tally[decision.action] += 1
        return True

    def _note(self) -> str:
        note = self._given_note or ""
        while not note.strip():
            note = self._last_note = click.prompt("Note", default=self._last_note)
        return note
