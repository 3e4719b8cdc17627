"""One link's page, where the question is put and answered."""

import json
from urllib.parse import parse_qsl, urlencode

from flask import Blueprint, abort, redirect, request, url_for
from flask.typing import ResponseReturnValue

from linkgate.review import answers
from linkgate.review.cases import Case, read_case
from linkgate.review.lookup import chain_of
from linkgate.review.records import Key
from linkgate.review.worklist import reserve, subject_of
from linkgate.web.access import Notice, new_secret
from linkgate.web.context import db, page, policy, table_named, text_given, visit
from linkgate.web.differences import compare

routes = Blueprint("links", __name__)

_CHANGED = Notice(
    "This link changed while you were looking at it, so your answer was not recorded. "
    "Here it is as it stands now."
)
_SENT_TWICE = Notice("An answer from that page was saved already, and was not recorded twice.")
_UNDONE = {
    True: Notice("Your answer was undone. Here is the link again.", "good"),
    False: Notice("Your answer was undone, but a link's score is now too low to publish it again."),
}


def _link_given() -> tuple[str, Key]:
    table = table_named(text_given("table"))
    try:
        key = json.loads(text_given("key"))
    except (ValueError, RecursionError):
        key = None
    if not isinstance(key, dict) or set(key) != set(table.key):
        abort(404, "That address names no link.")
    return table.name, key


def _onward() -> str | None:
    if "queue" not in request.args:
        return None
    return f"{url_for('queue.next_item')}?{urlencode(parse_qsl(request.args['queue']))}"


@routes.get("/link")
def show() -> str:
    case = read_case(db(), policy(), *_link_given())
    if not case.link.history:
        abort(404, "No matcher has claimed that link.")
    item = case.link.item
    taken = bool(item and not reserve(db(), [subject_of(item)], visit().holder))
    chain = chain_of(db(), policy(), case.link)
    return ask("link", case, chain=chain, taken=taken, onward=_onward())


@routes.post("/link")
def answer() -> ResponseReturnValue:
    return take_answer(*_link_given(), onward=_onward() or request.full_path, decide=True)


def ask(template: str, case: Case, **values: object) -> str:
    return page(template, case=case, compare=compare, nonce=new_secret(), **values)


def take_answer(table: str, key: Key, onward: str, decide: bool) -> ResponseReturnValue:
    given = answers.Answer(
        choice=text_given("choice"),
        version=text_given("version"),
        run=f"review page {text_given('nonce')}",
        note=text_given("note"),
        decide=decide,
    )
    try:
        visit().last_answer = answers.give(db(), policy(), table, key, given), request.full_path
    except answers.Changed:
        visit().notice, visit().last_answer = _CHANGED, None
        return redirect(request.full_path, 303)
    except answers.AlreadyGiven:
        visit().notice = _SENT_TWICE
    return redirect(onward, 303)


@routes.post("/undo")
def undo() -> ResponseReturnValue:
    last = visit().last_answer
    if not last or last[0].answer.run != request.form.get("run"):
        abort(409, "Only your last answer can be undone. Look the link up to answer it again.")
    answered, address = last
    visit().notice = _UNDONE[answers.undo(db(), answered)]
    visit().last_answer = None
    return redirect(address, 303)
