"""Bare `linkgate review`: one item at a time, one key for each decision."""

import secrets
import sys
from collections import Counter
from dataclasses import replace

import click
import psycopg

from linkgate.cli.output import printable
from linkgate.cli.review_output import QUEUED_AGAIN, became, print_item
from linkgate.database import Connection, explain_error
from linkgate.errors import Refused
from linkgate.plpython.rules.policy import Policy
from linkgate.policy.versions import read_version
from linkgate.review import answers
from linkgate.review.cases import Case, read_case
from linkgate.review.decide import Decision, decide, is_fatal, outcome_words
from linkgate.review.description import described
from linkgate.review.queue import Filters, Item, find
from linkgate.review.reasons import choices

_KEYS = {"approve": "a", "reject": "r", "confirm": "c", "retract": "x"}
_ACTIONS = {key: action for action, key in _KEYS.items()}
_OUTCOMES = {"y": "success", "n": "failure", "p": "partial", "u": "indeterminate"}
_SKIP, _QUIT = "s", "q"
_PICKS = "123456789"
_ASK_OUTCOME = "Is {} true? [y]es  [n]o  [p]artly  [u]nsure  [s] record nothing  [b]ack"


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
            policy = read_version(self._connection).policy
            case = read_case(self._connection, policy, items[0]["link_table"], items[0]["link_key"])
            item = described(self._connection, policy, items[0], case)
            print_item(item)
            if self._settle(policy, item, case):
                return
        self._tally["decided or changed elsewhere"] += 1

    def _settle(self, policy: Policy, item: Item, case: Case) -> bool:
        offers = case.contests[0].offers if case.is_contest else []
        picks = dict(zip(_PICKS, (record for _, record in offers), strict=False))
        click.echo()
        for action, effect in choices(item).items():
            click.echo(f"[{_KEYS[action]}] {action}: {effect}")
        for number, record in picks.items():
            name = f"{record.end} {record.title}" if record.fields else record.end
            click.echo(printable(f"[{number}] pick {name}: confirms it, and retracts the others"))
        key = _key("[s]kip  [q]uit", "".join([*_ACTIONS, *picks, _SKIP, _QUIT]))
        if key == _QUIT:
            raise EOFError
        if key == _SKIP:
            self._tally["skip"] += 1
            return True
        if key in picks or key == _KEYS["confirm"]:
            return self._confirm(policy, case, key if key in picks else "same")
        keys = "".join(each for each, outcome in _OUTCOMES.items() if self._words[outcome])
        answer = _key(
            _ASK_OUTCOME.format("the stored link" if picks else "the link"), f"{keys}{_SKIP}b"
        )
        if answer == "b":
            return False
        outcome = None if answer == _SKIP else self._words[_OUTCOMES[answer]][0]
        decision = Decision(_ACTIONS[key], self._note(), outcome)
        (result,) = decide(self._connection, decision, [item])
        if result.error:
            click.echo(f"Not decided: {printable(result.error)}")
            return False
        state = QUEUED_AGAIN if result.queued_again else became(decision.action, result.link)
        click.echo(f"The link is {state}.")
        self._tally[decision.action] += 1
        return True

    def _confirm(self, policy: Policy, case: Case, choice: str) -> bool:
        """As on the page: it records the outcomes too, and only if nothing shown has changed."""
        answer = answers.Answer(choice, case.version, f"review {secrets.token_hex()}", self._note())
        try:
            answers.give(self._connection, policy, case.link.table, case.link.key, answer)
        except (Refused, psycopg.Error) as error:
            if isinstance(error, psycopg.Error) and is_fatal(error):
                raise
            failure = explain_error(error) if isinstance(error, psycopg.Error) else error
            click.echo(f"Not decided: {printable('. '.join(str(failure).splitlines()))}")
            return False
        click.echo("The link is confirmed.")
        self._tally["confirm"] += 1
        return True

    def _note(self) -> str:
        note = self._given_note or ""
        while not note.strip():
            note = self._last_note = click.prompt("Note", default=self._last_note)
        return note
