"""Working through a sample. The page shows the records alone until the answer is given."""

from flask import Blueprint, abort, redirect, url_for
from flask.typing import ResponseReturnValue

from linkgate import certificates
from linkgate.review.cases import read_case
from linkgate.review.labelling import CERTIFICATE, Sample, read_sample, start_spot_check
from linkgate.review.reconcile import explained, reconcile
from linkgate.review.records import Key
from linkgate.review.worklist import reserve
from linkgate.web.access import Notice
from linkgate.web.context import db, number_given, page, policy, table_named, text_given, visit
from linkgate.web.links import ask, take_answer

routes = Blueprint("labelling", __name__, url_prefix="/label/<any('spot-check', certificate):kind>")

_LARGEST_SAMPLE = 2000
_RESERVED_FROM = 100


def _sample(kind: str, id: int) -> Sample:
    return read_sample(db(), kind, id) or abort(404, "There is no such sample.")


def _key(sample: Sample, place: int) -> Key:
    return sample.keys.get(place) or abort(404, "The sample has no such link.")


@routes.post("")
def draw(kind: str) -> ResponseReturnValue:
    table, size = table_named(text_given("table")).name, number_given("size", 1, _LARGEST_SAMPLE)
    if kind == CERTIFICATE:
        id = certificates.draw(db(), table, size).id
    else:
        id = start_spot_check(db(), table, size)
    return redirect(url_for(".resume", kind=kind, id=id), 303)


@routes.get("/<int:id>")
def resume(kind: str, id: int) -> ResponseReturnValue:
    sample, after = _sample(kind, id), number_given("after")
    # What was skipped comes round again at the end.
    places = sorted(sample.unanswered, key=lambda place: place <= after)[:_RESERVED_FROM]
    subjects = {f"{kind} {id} {place}": place for place in places}
    if subject := reserve(db(), list(subjects), visit().holder):
        return redirect(url_for(".show", kind=kind, id=id, place=subjects[subject]))
    is_certificate = kind == CERTIFICATE
    return page(
        "sample_end",
        sample=sample,
        certificate=certificates.find(db(), id) if is_certificate else None,
        moved=certificates.moved_since(db(), id) if is_certificate else None,
        explained=explained,
        plan=None if places else reconcile(db(), sample.table),
    )


@routes.get("/<int:id>/<int:place>")
def show(kind: str, id: int, place: int) -> str:
    sample = _sample(kind, id)
    case = read_case(db(), policy(), sample.table, _key(sample, place))
    taken = not reserve(db(), [f"{kind} {id} {place}"], visit().holder)
    onward = url_for(".resume", kind=kind, id=id, after=place)
    return ask("label", case, sample=sample, taken=taken, onward=onward)


@routes.post("/<int:id>/<int:place>")
def answer(kind: str, id: int, place: int) -> ResponseReturnValue:
    sample = _sample(kind, id)
    onward = url_for(".resume", kind=kind, id=id, after=place)
    return take_answer(sample.table, _key(sample, place), onward, decide=False)


@routes.post("/<int:id>")
def apply(kind: str, id: int) -> ResponseReturnValue:
    sample = _sample(kind, id)
    done = reconcile(db(), sample.table, f"After {kind} {id}, on the review page")
    visit().last_answer = None
    if left := done.refused + done.overtaken:
        notice = Notice(f"{left:,} of the changes were not made. `linkgate reconcile` says why.")
    else:
        notice = Notice(f"The table is up to date, with {done.published_after:,} links.", "good")
    visit().notice = notice
    return redirect(url_for("overview.start"), 303)
