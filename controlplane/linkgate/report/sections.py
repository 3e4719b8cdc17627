"""Each section of the report: its figures and charts, put into its template."""

from collections import Counter
from itertools import groupby

from linkgate.database import Connection, records
from linkgate.pages import render
from linkgate.report import charts, data, published
from linkgate.report.data import Period

_POLICIES_SHOWN = 10


def published_tables(connection: Connection) -> str:
    return render("report/published.html", tables=published.tables(connection))


def decisions(connection: Connection, over: Period) -> str:
    bars = data.decisions(connection, over)
    totals = Counter[str]()
    for bar in bars:
        totals[bar.verdict] += bar.decisions
    held = sum(bar.decisions for bar in bars if bar.held)
    chart = bars and charts.decisions(bars, over)
    return render("report/decisions.html", totals=totals, held=held, chart=chart)


def reliability(connection: Connection, limit: int) -> str:
    matchers, total = data.reliability(connection, limit)
    figures = [(each, charts.reliability(each)) for each in matchers]
    return render("report/reliability.html", figures=figures, total=total)


def factors(connection: Connection, over: Period, limit: int) -> str:
    trajectories, total = data.trajectories(connection, over, limit)
    deploys = data.deploys(connection, over)
    figures = [(each.scope, charts.factors(each, deploys, over)) for each in trajectories]
    policies = records(
        connection,
        "SELECT version, deployed_at, db_role, amendment, reason"
        " FROM linkgate.policies ORDER BY event_id DESC LIMIT %s",
        [_POLICIES_SHOWN],
    )
    return render("report/factors.html", figures=figures, total=total, policies=policies)


def backlog(connection: Connection) -> str:
    waiting = data.backlog(connection)
    ((staged, decided),) = connection.execute(
        "SELECT (SELECT count(*) FROM linkgate.db1_links), (SELECT count(*) FROM linkgate.reviews)"
    )
    groups = groupby(waiting, lambda each: (each.table, each.reason))
    return render(
        "report/backlog.html",
        waiting=waiting,
        staged=staged,
        decided=decided,
        chart=waiting and charts.backlog(waiting),
        groups=[(name, list(group)) for name, group in groups],
    )
