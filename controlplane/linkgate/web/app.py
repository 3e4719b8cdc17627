"""What every request goes through: the checks on who sent it, and the telling of failures."""

from collections.abc import Sequence
from hashlib import sha256
from urllib.parse import urlsplit

import psycopg
from flask import Flask, abort, g, redirect, request, url_for
from flask.typing import ResponseReturnValue
from werkzeug import Response
from werkzeug.exceptions import HTTPException

from linkgate.database import explain_error
from linkgate.errors import LinkgateError, NoDatabase, Refused
from linkgate.web import labelling, links, lookup, overview, queue
from linkgate.web.access import Access, is_secret
from linkgate.web.context import page

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; "
    "img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
}
_FOREIGN = "This request did not come from the review page. Open the page again."


def create_app(access: Access, origins: Sequence[str]) -> Flask:
    """`origins` are the addresses at which browsers may have the page."""
    app = Flask(__name__)
    door = _Door(access, origins)
    app.before_request(door.admit)
    app.after_request(_with_headers)
    app.teardown_request(_end_turn)
    app.add_url_rule("/sign-in", view_func=door.sign_in, methods=["GET", "POST"])
    app.add_url_rule("/sign-out", view_func=door.sign_out, methods=["POST"])
    for part in (overview, queue, links, labelling, lookup):
        app.register_blueprint(part.routes)
    for failure in (HTTPException, LinkgateError, psycopg.Error):
        app.register_error_handler(failure, _tell)
    return app


class _Door:
    def __init__(self, access: Access, origins: Sequence[str]) -> None:
        self._access, self._origins = access, origins
        # Browsers share cookies between ports, so two pages on one machine need two names.
        self._cookie = f"linkgate_{sha256(origins[0].encode()).hexdigest()[:8]}"

    def admit(self) -> ResponseReturnValue | None:
        # Another site could point a name of its own at this machine.
        if request.host.lower() not in (urlsplit(origin).netloc for origin in self._origins):
            return f"Open {self._origins[0]}/. A proxy must pass on the Host header.", 421
        posting = request.method == "POST"
        if posting and request.origin not in self._origins:
            abort(403, _FOREIGN)
        if request.endpoint in ("static", "sign_in"):
            return None
        token = self._access.token
        found = self._access.visit(request.cookies.get(self._cookie))
        if token and not posting and is_secret(request.args.get("token"), token):
            home = url_for("overview.start")
            return redirect(home) if found else self._welcome(self._access.enter())
        if found is None:
            return self._ask(lost_answer=posting)
        found.turn.acquire()
        g.visit = found
        if posting and not is_secret(request.form.get("secret"), found.form_secret):
            abort(403, _FOREIGN)
        return None

    def sign_in(self) -> ResponseReturnValue:
        if self._access.token or request.method != "POST":
            return self._ask()
        try:
            role, password = request.form["role"].strip(), request.form["password"]
            return self._welcome(self._access.sign_in(role, password))
        except Refused as refusal:
            return self._ask(str(refusal))

    def sign_out(self) -> ResponseReturnValue:
        self._access.leave(request.cookies[self._cookie])
        response = redirect(url_for("sign_in"), 303)
        response.delete_cookie(self._cookie)
        return response

    def _ask(self, refusal: str | None = None, lost_answer: bool = False) -> ResponseReturnValue:
        by_token = self._access.token is not None
        return page("sign_in", by_token=by_token, refusal=refusal, lost_answer=lost_answer), 403

    def _welcome(self, cookie: str) -> Response:
        response = redirect(url_for("overview.start"), 303)
        secure = self._origins[0].startswith("https:")
        response.set_cookie(self._cookie, cookie, httponly=True, samesite="Lax", secure=secure)
        return response


def _with_headers(response: Response) -> Response:
    response.headers.update(_HEADERS)
    if request.endpoint != "static":
        response.cache_control.no_store = True
    return response


def _end_turn(_error: BaseException | None) -> None:
    if found := g.pop("visit", None):
        found.turn.release()


def _tell(error: Exception) -> ResponseReturnValue:
    """A form that failed is offered again as it was sent, so that no answer has to be retyped."""
    if isinstance(error, HTTPException):
        message = error.description if error.code != 500 else "Its terminal has the details."
        title = error.name if error.code != 500 else "The review page has hit a fault"
        return page(
            "failure", title=title, message=message, lost=False, retry=False
        ), error.code or 500
    cause = error.__cause__ if isinstance(error, NoDatabase) else error
    lost = isinstance(cause, psycopg.OperationalError) and (cause.sqlstate or "08")[:2] in (
        "08",
        "57",
    )
    failure = explain_error(error) if isinstance(error, psycopg.Error) else error
    title = "The database cannot be reached" if lost else "That could not be done"
    message = str(failure).splitlines()[0] if lost else str(failure)
    retry = request.endpoint != "sign_in"
    return page(
        "failure", title=title, message=message, lost=lost, retry=retry
    ), 503 if lost else 409
