"""Who gets in, and what a request from anywhere else can do."""

import html
import re
import socket

import pytest

from linkgate.lifecycle.install import install
from linkgate.web import Access
from linkgate.web.app import create_app
from tests.support.clusters import node
from tests.support.links import TABLE, claim, events, submit
from tests.support.logins import login

HOME = "https://review.example"


class Client:
    def __init__(self, access):
        self._client = create_app(access, [HOME]).test_client()

    def get(self, path, base_url=HOME):
        return self._client.get(path, base_url=base_url, follow_redirects=True)

    def post(self, path, origin=HOME, **form):
        headers = {"Origin": origin} if origin else {}
        return self._client.post(path, base_url=HOME, data=form, headers=headers)

    def form(self, path="/queue/next"):
        """Where the page's answers go, and the hidden fields that go with them."""
        page = self.get(path)
        fields = re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', page.text)
        return page.request.full_path, {name: html.unescape(value) for name, value in fields}


@pytest.fixture
def access(db, role):
    submit(db, claim(1, requires_review=True))
    access = Access(login(role("linkgate_reviewer")))
    yield access
    access.close()


@pytest.fixture
def client(access):
    client = Client(access)
    assert client.get(f"/?token={access.token}").status_code == 200
    return client


def test_nothing_is_shown_without_the_token(access):
    stranger = Client(access)
    for path in ("/", "/?token=", "/?token=é", "/queue", "/look-up?text=a", "/record?id=a:1"):
        page = stranger.get(path)
        assert (page.status_code, "a:1" in page.text) == (403, False)
    assert "not saved" in stranger.post("/link", choice="same").text
    assert stranger.post("/sign-in", role="postgres", password="x").status_code == 403
    assert stranger.get(f"/?token={access.token}", "https://other.example").status_code == 421


def test_an_answer_from_another_site_is_refused(db, client):
    path, form = client.form()
    for origin in ("https://other.example", "http://review.example", "null", None):
        assert client.post(path, origin, **form, choice="same").status_code == 403
    assert client.post(path, **form | {"secret": "guess"}, choice="same").status_code == 403
    assert events(db, "review") == []

    for _ in range(2):
        assert client.post(path, **form, choice="same").status_code == 303
    assert len(events(db, "review")) == 1
    assert "not recorded twice" in client.get("/").text


def test_bad_addresses_get_a_message_and_unmapped_records_their_ids(client):
    link = f"/link?table={TABLE}&key="
    for path in (
        "/nowhere",
        "/link",
        link + "[",
        link + '{"source_id": [1], "target_id": NaN}',
        link + '{"source_id": "\\u0000", "target_id": "\\ud800"}',
        "/queue?reason=none&after=1",
        "/queue?after=" + "9" * 30,
        "/queue?search=%00",
        "/record?id=%00",
        "/label/spot-check/" + "9" * 30,
        "/label/certificate/1/1",
    ):
        page = client.get(path)
        assert page.status_code in (400, 404, 409), path
        assert "frame-ancestors 'none'" in page.headers["Content-Security-Policy"]
    assert "a:1" in client.get("/queue?search=B:1").text
    assert "2 records that are published as one" in client.get("/look-up?text=a:1").text


def test_a_team_signs_in_and_the_lineage_names_each_person():
    with node() as server, server.connect() as db:
        install(db, starter=True)
        submit(db, claim(1, requires_review=True))
        db.execute("CREATE ROLE ada LOGIN PASSWORD 'it''s hers' IN ROLE linkgate_reviewer")
        db.execute("CREATE ROLE bob LOGIN PASSWORD 'his'")
        access = Access(server.dsn(), sign_in=True)
        client = Client(access)
        for role, password, told in (
            ("ada", "wrong", "did not accept"),
            ("nobody", "wrong", "did not accept"),
            ("postgres", "", "Give both"),
            ("bob", "his", "may not review"),
        ):
            assert told in client.post("/sign-in", role=role, password=password).text
        trusting = Client(Access(server.server.dsn(), sign_in=True))
        assert "without asking" in trusting.post("/sign-in", role="ada", password="any").text
        hers = {"role": "ada", "password": "it's hers"}
        assert client.post("/sign-in", "https://other.example", **hers).status_code == 403
        assert client.get("/").status_code == 403

        cookie = client.post("/sign-in", **hers).headers["Set-Cookie"]
        path, form = client.form()
        db.execute("REVOKE linkgate_reviewer FROM ada")
        assert "Your answer was not saved" in client.post(path, **form, choice="same").text
        db.execute("GRANT linkgate_reviewer TO ada")
        client.post(path, **form, choice="same")
        client.post("/sign-out", **form)

        assert {"Secure", "HttpOnly", "SameSite=Lax"} <= set(cookie.split("; "))
        logged = events(db, "review") + events(db, "outcome")
        assert [event["body"]["role"] for event in logged] == ["ada", "ada"]
        assert client.get("/").status_code == 403


def test_serve_says_why_it_cannot_start(cli, role):
    def refusal(*options):
        result = cli("review", "serve", *options)
        assert result.exit_code != 0
        return result.stderr

    assert "also give --url" in refusal("--host", "0.0.0.0")
    assert "no path" in refusal("--url", "https://example.org/review")
    assert "linkgate_reviewer" in refusal("--dsn", login(role()))
    assert "cannot be read" in refusal("--sign-in", "--dsn", "nonsense")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "another --port" in refusal("--port", taken.getsockname()[1])
