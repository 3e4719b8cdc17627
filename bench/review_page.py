"""Times the review page's next item with 100 open items and with 100,000, and gives the ratio.

Both queues are filled through the gate with synthetic links, and are timed in turns over HTTP: the
step to the next item and its page, and then the same with an answer before it.

    python -m bench.review_page [--items 100000]
"""

import argparse
import html
import json
import os
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from statistics import median
from time import perf_counter
from urllib.parse import urlencode
from urllib.request import HTTPCookieProcessor, ProxyHandler, Request, build_opener

from linkgate.database import connect, scalar
from linkgate.lifecycle.install import install
from linkgate.server import Server, temporary_server
from linkgate.web import Access, open_site

GOAL = 1.5
FEW = 100
REPEATS = 41
_POLICY = {
    "tables": {
        "db2.entity_links": {"key": ["source_id", "target_id"], "cardinality": "one_to_one"}
    },
    "records": {name: {"table": "public.artists", "id": "id", "fields": ["name"]} for name in "ab"},
}
_LINKS = """
    INSERT INTO db2.entity_links (source_id, target_id, confidence_score, confidence_tier, evidence,
                                  match_method, last_reviewed, requires_review)
    SELECT 'a:' || id, 'b:' || id, 70, 'PROBABLE', '[{"signal_name": "name", "weight": 1}]',
           'fuzzy', now(), true
    FROM artists"""


class Reviewer:
    def __init__(self, url: str) -> None:
        self._origin = url.partition("/?")[0]
        self._opener = build_opener(ProxyHandler({}), HTTPCookieProcessor())
        self._open(url)

    def _open(self, url: str, form: dict[str, str] | None = None) -> float:
        request = Request(
            url, (form and urlencode(form).encode()) or None, {"Origin": self._origin}
        )
        start = perf_counter()
        with self._opener.open(request) as response:
            self._url, self._page = response.url, response.read().decode()
        return (perf_counter() - start) * 1000

    def overview(self) -> float:
        return self._open(self._origin)

    def next_item(self) -> float:
        return self._open(f"{self._origin}/queue/next")

    def answer(self) -> float:
        fields = re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', self._page)
        form = {name: html.unescape(value) for name, value in fields}
        taken = self._open(self._url, form | {"choice": "same"})
        if "Saved." not in self._page or "Are these the same?" not in self._page:
            sys.exit("An answer did not lead to the next item.")
        return taken


@contextmanager
def reviewer_of(server: Server, items: int) -> Iterator[Reviewer]:
    with connect(server.dsn()) as db:
        db.execute(f"CREATE DATABASE queue_{items}")
    dsn = server.dsn(f"queue_{items}")
    with connect(dsn) as db:
        install(db, starter=True)
        db.execute("CREATE TABLE artists (id integer PRIMARY KEY, name text)")
        db.execute(
            "INSERT INTO artists SELECT n, md5(n::text) FROM generate_series(1, %s) n", [items]
        )
        db.execute("SELECT linkgate.deploy_policy(%s, 'Bench', true)", [json.dumps(_POLICY)])
        db.execute(_LINKS)
        db.execute("VACUUM ANALYZE")
        if scalar(db, "SELECT count(*) FROM linkgate.review_items") != items:
            sys.exit("The queue is not as long as it should be.")
    with open_site(Access(dsn)) as site:
        yield Reviewer(site.url)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--items", type=int, default=100_000)
    sizes = FEW, max(parser.parse_args().items, FEW + 1)
    times: dict[str, tuple[list[float], ...]] = {"next_item": ([], []), "answer": ([], [])}
    with temporary_server(settings={"fsync": "off"}) as server, ExitStack() as sites:
        reviewers = [sites.enter_context(reviewer_of(server, size)) for size in sizes]
        for _ in range(REPEATS):
            for place, reviewer in enumerate(reviewers):
                times["next_item"][place].append(reviewer.next_item())
                times["answer"][place].append(reviewer.answer())
        overview = [round(reviewer.overview()) for reviewer in reviewers]
    ratios = {step: round(median(many) / median(few), 2) for step, (few, many) in times.items()}
    medians = {step: [round(median(own), 1) for own in both] for step, both in times.items()}
    figures = {"items": sizes, "median_ms": medians, "ratio": ratios, "overview_ms": overview}
    print(json.dumps(figures | {"load_average": round(os.getloadavg()[0], 1)}))
    if max(ratios.values()) > GOAL:
        sys.exit(f"The long queue was more than {GOAL} times as slow.")


if __name__ == "__main__":
    main()
