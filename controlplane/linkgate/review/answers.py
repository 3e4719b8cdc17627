"""Turns "same, different or unsure?" into outcomes and the decisions that fit them."""

from collections.abc import Sequence
from dataclasses import dataclass

from psycopg.types.json import Jsonb

from linkgate.database import Connection, scalar
from linkgate.database.transactions import transact
from linkgate.errors import BadInput, Refused
from linkgate.plpython.rules.policy import Policy
from linkgate.review.cases import Case, Link, read_case
from linkgate.review.history import UNDOING, histories
from linkgate.review.records import Key

SUCCESS, FAILURE, INDETERMINATE = "success", "failure", "indeterminate"
_PATIENCE = "SET LOCAL lock_timeout = '10s'"
_NOTES = {SUCCESS: "The same", FAILURE: "Different"}


class Changed(Refused):
    """The case is no longer what the reviewer saw."""


class AlreadyGiven(Refused):
    """This very answer has been saved, and was sent again."""


@dataclass(frozen=True)
class Answer:
    choice: str  # same, different, unsure, none, or the number of a rival
    version: str  # of the case that was shown
    run: str  # labels this answer's events in the lineage, and no others
    note: str = ""
    decide: bool = True  # False records the outcome alone


@dataclass(frozen=True)
class Answered:
    answer: Answer
    before: Case
    outcomes: list[tuple[Link, str]]


def outcomes_of(case: Case, choice: str) -> list[tuple[Link, str]]:
    """What a choice says of each link. Failures come first, to make room for a success."""
    if choice in ("same", "different"):
        return [(case.link, SUCCESS if choice == "same" else FAILURE)]
    if choice == "unsure":
        return [(case.link, INDETERMINATE)]
    offered = case.contests[0].links if case.is_contest else []
    if offered and choice == "none":
        return [(link, FAILURE) for link in offered]
    for number, picked in enumerate(offered, 1):
        if choice == str(number):
            return [*((link, FAILURE) for link in offered if link != picked), (picked, SUCCESS)]
    raise BadInput("That is not one of the choices. Open the link again.")


def give(connection: Connection, policy: Policy, table: str, key: Key, answer: Answer) -> Answered:
    """All of it or none. Raises Changed unless the case is still as it was shown."""

    def work() -> Answered:
        connection.execute(_PATIENCE)
        case = read_case(connection, policy, table, key)
        if any(event["run"] == answer.run for link in case.links for event in link.history):
            raise AlreadyGiven("That answer has been saved already.")
        if case.version != answer.version:
            raise Changed("The link has changed. Look at it again.")
        outcomes = outcomes_of(case, answer.choice)
        if answer.decide and case.link.outcome in (SUCCESS, FAILURE):
            # Doubt must not wipe out a verdict, or it could publish a false link again.
            outcomes = [each for each in outcomes if each[1] != INDETERMINATE]
        _record(connection, policy, table, outcomes)
        for link, outcome in outcomes if answer.decide else ():
            _decide(connection, link, outcome, answer.note)
        _require_no_other_news(connection, case, answer.run)
        return Answered(answer, case, outcomes)

    return transact(connection, work, run=answer.run)


def undo(connection: Connection, answered: Answered) -> bool:
    """Whether every link that was stored is stored again. A factor may have fallen since."""
    case, run = answered.before, answered.answer.run
    values = [case.link.table, Jsonb([link.key for link in case.links]), run]

    def work() -> bool:
        connection.execute(_PATIENCE)
        query = "SELECT linkgate.undo(%s::regclass, %s, %s, 'The answer was taken back')"
        return not scalar(connection, query, values)["not_stored_again"]

    return transact(connection, work, run=UNDOING + run)


def _require_no_other_news(connection: Connection, case: Case, run: str) -> None:
    """Asked while the links are locked, it finds whoever got there first."""
    seen = {event["event_id"] for link in case.links for event in link.history}
    pasts = histories(connection, case.link.table, [link.key for link in case.links])
    events = [event for history in pasts for event in history]
    if any(event["event_id"] not in seen and event["run"] != run for event in events):
        raise Changed("The link has changed. Look at it again.")


def _record(
    connection: Connection, policy: Policy, table: str, outcomes: Sequence[tuple[Link, str]]
) -> None:
    items = []
    for link, outcome in outcomes:
        if not (words := policy.document["outcomes"][outcome]):
            raise Refused(f"The policy has no word for this. Add one to outcomes.{outcome}.")
        items.append({"key": link.key, "outcome": outcome if outcome in words else words[0]})
    query = "SELECT linkgate.record_outcomes(%s::regclass, %s)"
    for result in scalar(connection, query, [table, Jsonb(items)]):
        if result["status"] == "invalid":
            raise BadInput(f"{result['error']}. {result['hint']}")


def _act(connection: Connection, action: str, link: Link, note: str) -> None:
    query = f"SELECT linkgate.{action}(%s::regclass, %s, %s)"
    connection.execute(query, [link.table, Jsonb(link.key), note])


def _decide(connection: Connection, link: Link, outcome: str, note: str) -> None:
    if outcome == INDETERMINATE:
        return
    note = note or f"{_NOTES[outcome]}, on comparing the records"
    if outcome == SUCCESS:
        if link.retracted:
            _act(connection, "reinstate", link, note)
        _act(connection, "confirm", link, note)
    elif not link.retracted:
        _act(connection, "retract", link, note)
