"""A curator's jobs, done in Chromium."""

import json
import re
import subprocess
import sys

import psutil
import pytest
from playwright.sync_api import expect

from linkgate.audit.verify import verify
from linkgate.certificates import draw
from linkgate.database import connect, scalar
from linkgate.review.labelling import start_spot_check
from linkgate.web import Access, open_site
from tests.support.links import (
    TABLE,
    claim,
    deploy,
    events,
    key,
    queue,
    set_table,
    submit,
    submit_many,
)
from tests.support.logins import login


def press(page, letter):
    with page.expect_navigation():
        page.keyboard.press(letter)


def click(page, name, role="link"):
    with page.expect_navigation():
        page.get_by_role(role, name=name).first.click()


def shows(page, text):
    expect(page.locator("main")).to_contain_text(text)


def flag(db, *numbers, **fields):
    submit_many(db, [claim(n, requires_review=True, matcher="m", **fields) for n in numbers])


def published(db):
    query = f"SELECT source_id, target_id, confidence_score FROM {TABLE}_published ORDER BY 1"
    return db.execute(query).fetchall()


def outcomes(db):
    query = "SELECT link_key ->> 'target_id', outcome FROM linkgate.outcomes"
    return dict(db.execute(f"{query} WHERE superseded_by IS NULL"))


def test_the_queue_with_the_keyboard_alone(db, site, window):
    submit_many(db, [claim(1, 90, matcher="m"), claim(1, 60, matcher="m")])
    flag(db, 2, 3, 4)
    page = window(site.url)
    assert "token" not in page.url
    shows(page, "4 links are waiting")

    press(page, "r")
    shows(page, "It stands at 90, and would be 60")
    assert page.locator("mark").all_inner_texts() == ["Lind", "Lynd"]
    page.keyboard.press("m")
    page.keyboard.type("seen, and dusted")
    page.keyboard.press("Enter")
    press(page, "s")
    shows(page, "You said that Ada Lind 1 and Ada Lynd 1 are the same")
    press(page, "s")
    press(page, "z")
    shows(page, "Ada Lind 2")
    press(page, "d")
    press(page, "u")
    press(page, "k")

    shows(page, "You have reached the end")
    assert published(db) == [("a:1", "b:1", 100), ("a:3", "b:3", 90), ("a:4", "b:4", 90)]
    assert outcomes(db) == {"b:1": "success", "b:2": "failure", "b:3": "indeterminate"}
    assert events(db, "review")[0]["body"]["note"] == "seen, and dusted"
    press(page, "o")
    press(page, "r")
    shows(page, "Ada Lind 4")
    assert verify(db).ok


def test_rivals_filters_and_looking_up_on_a_tablet(db, site, window):
    flag(db, 5, 6)
    db.execute("UPDATE art.b SET title = 'Ada Lŷnd 6' WHERE title = 'Ada Lynd 6'")
    submit(db, claim(1, 85, matcher="m", target_id="b:2"))
    submit(db, claim(1, 95, matcher="m"))
    page = window(
        site.url, viewport={"width": 768, "height": 1024}, has_touch=True, color_scheme="dark"
    )
    click(page, "Queue")
    expect(page.locator(".item")).to_have_count(3)
    page.get_by_label("Name or id").fill("lynd 1906")
    press(page, "Enter")
    expect(page.locator(".item")).to_have_text(re.compile("Ada Lind 6"))
    click(page, "Overview")
    click(page, "Rival links")
    click(page, "Review these")

    shows(page, "Which is the right match?")
    assert page.evaluate("document.documentElement.scrollWidth") == 768
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(21, 23, 27)"
    page.get_by_role("button", name="Pick Ada Lynd 1").tap()
    shows(page, "All done")
    assert published(db)[0] == ("a:1", "b:1", 100)
    assert outcomes(db) == {"b:1": "success", "b:2": "failure"}

    page.keyboard.press("/")
    page.keyboard.type("línd 1901")
    press(page, "Enter")
    shows(page, "2 records that are published as one")
    assert page.locator(".spread .tag").all_inner_texts() == ["Confirmed", "Retracted"]
    page.get_by_text("History").first.click()
    expect(page.get_by_text("Judged the same")).to_be_visible()


def test_a_chain_shows_its_records_and_the_answers_stay_in_place(db, site, window):
    deploy(db, tables={TABLE: {"dataset": "prefix", "symmetric": True}})
    flag(db, 3)
    links = (("b:1", "c:1"), ("c:1", "a:2"))
    submit_many(db, [claim(1, 80), *(claim(source_id=a, target_id=b) for a, b in links)])
    db.execute("SELECT linkgate.queue_entity_conflicts(%s)", [TABLE])
    page = window(site.url)
    press(page, "r")
    place = page.locator(".choice.same").bounding_box()["y"]

    press(page, "s")

    shows(page, "Saved.")
    assert page.locator(".choice.same").bounding_box()["y"] == place
    expect(page.locator(".records").last).to_contain_text(re.compile("Ada Lind 1\\s+Ada Lind 2"))


def test_two_reviewers_and_an_item_that_changes(db, site, window):
    flag(db, 1, 2)
    one, other = window(site.url), window(site.url)
    press(one, "r")
    press(other, "r")
    shows(one, "Ada Lind 1")
    shows(other, "Ada Lind 2")

    submit(db, claim(1, 55, matcher="m"))
    press(one, "s")

    shows(one, "your answer was not recorded")
    shows(one, "would be 55")
    assert (outcomes(db), events(db, "review")) == ({}, [])
    press(one, "s")
    shows(one, "open on another reviewer's screen")


def test_labelling_hides_the_score_resumes_and_ends_with_the_result(db, site, window):
    submit_many(db, [claim(n, 87, matcher="m") for n in (1, 2, 3)])

    def start(kind, size):
        page.get_by_text(f"New {kind}").click()
        page.locator("details[open]").get_by_label("links").fill(str(size))
        press(page, "Enter")

    page = window(site.url)
    start("spot check", 2)
    shows(page, "0 of 2 answered")
    assert "87" not in page.locator("main").inner_text()
    press(page, "d")
    shows(page, "Its score was 87 from m")
    click(page, "Sign out", "button")

    page = window(site.url)
    click(page, "Go on with the spot check")
    shows(page, "1 of 2 answered")
    press(page, "s")
    shows(page, "1 link would be removed")
    assert events(db, "review") == []
    click(page, "Bring it up to date", "button")
    shows(page, "The table is up to date, with 2 links.")

    start("certificate", 2)
    while "Are these the same?" in page.inner_text("h1"):
        press(page, "s")
    sentence = scalar(db, "SELECT sentence FROM linkgate.certificates WHERE state = 'finished'")
    shows(page, sentence)
    press(page, "o")
    shows(page, sentence)


def test_a_window_that_was_left_open_does_not_hold_up_a_sample(db, artists, window, role):
    submit(db, claim(1, matcher="m"))
    sample = f"label/spot-check/{start_spot_check(db, TABLE, 1)}"
    with open_site(Access(login(role("linkgate_reviewer")))) as site:
        left, page = window(site.url), window(site.url)
        for each in (left, page):
            each.goto(each.url + sample)
        click(page, "Answer the next one anyway")
        press(page, "s")
        shows(page, "The sample is finished")
    assert scalar(db, "SELECT count(*) FROM linkgate.reservations") == 0


def test_ids_alone_will_do_and_a_confirmed_rival_is_not_overruled_unseen(db, role, window):
    set_table(db, cardinality="one_to_one")
    submit_many(db, [claim(1, 90), claim(1, 70, target_id="b:2")])
    db.execute("SELECT linkgate.confirm(%s, %s, 'seen')", [TABLE, json.dumps(key(1))])
    with open_site(Access(login(role("linkgate_reviewer")))) as site:
        page = window(site.url)
        page.get_by_label("Look up a record").fill("b:2")
        press(page, "Enter")
        click(page, "a:1")
        wanted = page.url
        expect(page.get_by_role("button", name="Same")).to_be_disabled()
        click(page, "b:1")
        press(page, "d")
        page.goto(wanted)
        press(page, "s")
    assert published(db) == [("a:1", "b:2", 100)]


@pytest.mark.parametrize(("kind", "left"), [("spot-check", [3]), ("certificate", [3, 7])])
def test_a_sample_ends_though_its_records_are_merged_and_erased(db, cli, site, window, kind, left):
    submit_many(db, [claim(n, matcher="m") for n in (1, 2, 3)])
    id = start_spot_check(db, TABLE, 3) if kind == "spot-check" else draw(db, TABLE, 3).id
    for change in (
        ("rekey", "--column", "source_id", "--from", "a:1", "--to", "a:7"),
        ("erase", "--record", "a:2", "--yes"),
    ):
        assert cli(*change, "--table", TABLE, "-m", "why").exit_code == 0
    page = window(site.url)
    page.goto(f"{page.url}label/{kind}/{id}")
    asked = []
    for _ in left:
        asked.append(page.locator(".title td").first.inner_text())
        press(page, "d")

    shows(page, "The sample is finished")
    assert sorted(asked) == [f"Ada Lind {n}" for n in left]


def test_an_answer_outlives_a_lost_database(db, server, site, window):
    flag(db, 1)
    page = window(site.url)
    press(page, "r")
    with connect(server.dsn()) as admin:
        admin.execute(f"ALTER DATABASE {db.info.dbname} ALLOW_CONNECTIONS false")
        admin.execute(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity"
            " WHERE datname = %s AND pid <> %s",
            [db.info.dbname, db.info.backend_pid],
        )
        press(page, "d")
        shows(page, "The database cannot be reached")
        shows(page, "Your answer may not have been saved")
        admin.execute(f"ALTER DATABASE {db.info.dbname} ALLOW_CONNECTIONS true")
    assert outcomes(db) == {}

    press(page, "Enter")

    shows(page, "Saved.")
    assert (outcomes(db), queue(db)) == ({"b:1": "failure"}, [])


def test_users_text_stays_text(db, site, window):
    markup = "<img src=x onerror=alert(1)>\"'</td>&#x/../?" + "é" * 300
    db.execute("UPDATE art.a SET name = %s", [markup])
    flag(db, 1, target_id=markup, evidence=[{"signal_name": "<b>x", "weight": 1, "origin": "<i>"}])
    page = window(site.url)
    for letter in "qr":
        press(page, letter)
        shows(page, markup)
        expect(page.locator("main img, main i")).to_have_count(0)
    address = page.get_by_role("link", name="Open the page").get_attribute("href")
    assert re.fullmatch(r"https://a\.example/artists/1\?name=[\w%.]+", address)
    press(page, "s")
    assert published(db) == [("a:1", markup, 100)]


def test_the_demo_serves_work_and_stops_its_server(window):
    command = [sys.executable, "-m", "linkgate", "demo", "--serve"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as demo:
        try:
            page = window(next(line for line in demo.stdout if "http" in line).split()[-1])
            (server,) = psutil.Process(demo.pid).children()
            for text in ("Rival links", "Matchers disagree", "95% confidence", "Go on with"):
                shows(page, text)
            press(page, "r")
            shows(page, "nationality")
        finally:
            demo.terminate()
        assert demo.wait(60) == 0
    assert not server.is_running()
