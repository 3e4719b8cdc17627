"""The parts of the page. Each gives the blocks that go under its heading."""

from collections import Counter
from collections.abc import Iterator

from linkgate.audit.verify import Verification
from linkgate.database import Connection
from linkgate.report import charts, data
from linkgate.report.data import Period
from linkgate.report.markup import Html, picture, table, tag

_PROBLEMS_SHOWN = 20
_POLICIES_SHOWN = 10


def note(*children: object) -> Html:
    return tag("p", *children, css="note")


def verification(result: Verification | None) -> Html:
    if result is None:
        advice = note("Nothing below has been checked against its hash. Run linkgate verify.")
        return tag("section", tag("h3", "Not verified"), advice, css="unchecked")
    headline = "Verified: no problems"
    if not result.ok:
        headline = f"Verification FAILED: {result.problem_count:,} problem"
        headline += "s" * (result.problem_count > 1) + ". Do not rely on the figures below."
    problems = [tag("li", problem) for problem in result.problems[:_PROBLEMS_SHOWN]]
    if result.problem_count > len(problems):
        problems.append(tag("li", f"and {result.problem_count - len(problems):,} more"))
    anchor = (
        f"Signed checkpoints compared: {result.checkpoints:,}."
        if result.checkpoints
        else "No checkpoint was given, so a log cut short or rewritten whole would not show."
    )
    return tag(
        "section",
        tag("h3", headline),
        *([tag("ul", *problems)] if problems else []),
        tag(
            "p",
            f"Checked {result.events:,} events ({result.unsealed:,} not yet sealed), "
            f"{result.scores:,} scores, {result.factors:,} factors, "
            f"{result.audit_rows:,} audit rows and {result.links:,} stored links.",
        ),
        note(f"Tree of {result.tree_size:,} events, with root ", tag("code", result.root)),
        *map(note, [*result.notes, anchor]),
        css="sound" if result.ok else "failed",
    )


def decisions(connection: Connection, over: Period) -> Iterator[Html]:
    bars = data.decisions(connection, over)
    if not bars:
        yield note("No claim has been written yet.")
        return
    totals, held = Counter[str](), Counter[str]()
    for bar in bars:
        totals[bar.verdict] += bar.decisions
        held[bar.verdict] += bar.decisions * bar.held
    stored = totals["passed"] + totals["downgraded"]
    yield tag(
        "p",
        f"Of {totals.total():,} claims, {stored:,} were stored, "
        f"{totals.total() - stored - held.total():,} blocked and {held.total():,} held for review.",
    )
    yield picture(charts.decisions(bars, over), "Decisions over time, stacked by reason")
    yield note("; ".join(f"{verdict} {count:,}" for verdict, count in totals.most_common()))


def _left_out(shown: int, total: int, what: str) -> Iterator[Html]:
    if total > shown:
        yield note(f"These are {shown:,} of {total:,} {what}. --matchers shows more.")


def reliability(connection: Connection, limit: int) -> Iterator[Html]:
    matchers, total = data.reliability(connection, limit)
    if not matchers:
        yield note("No claim has an outcome yet. Record some with linkgate outcomes.")
        return
    yield note(
        "Honest scores lie on the dotted line, and overconfident ones below it. Each mark is a "
        "tenth of the scale, sized by its outcomes, with a 95% interval. The calibrated score is "
        "the one given at the time, even before the first cycle. Error is the expected calibration "
        "error."
    )
    figures = (
        tag(
            "figure",
            tag(
                "figcaption",
                tag("h3", tag("em", "No matcher named") if each.matcher is None else each.matcher),
                note(
                    f"n = {each.pairs:,}; error {data.calibration_error(each.claimed):.3f} before, "
                    f"{data.calibration_error(each.calibrated):.3f} after"
                ),
            ),
            picture(charts.reliability(each), "Reliability before and after calibration"),
        )
        for each in matchers
    )
    yield tag("div", *figures, css="thirds")
    yield from _left_out(len(matchers), total, "matchers, by their number of outcomes")


def factors(connection: Connection, over: Period, limit: int) -> Iterator[Html]:
    trajectories, total = data.trajectories(connection, over, limit)
    deploys = data.deploys(connection, over)
    if trajectories:
        yield note(
            "A line is the factor for one band of claimed scores. An anomaly is a flood of "
            "outcomes, which stops a band's rises for a day. Scopes that have had no cycle and "
            "no move are left out."
        )
        figures = (
            tag(
                "figure",
                tag("figcaption", tag("h3", each.scope)),
                picture(charts.factors(each, deploys, over), "Each band's factor over time"),
            )
            for each in trajectories
        )
        yield tag("div", *figures, css="halves")
        yield from _left_out(len(trajectories), total, "scopes, by their number of moves")
    else:
        yield note("No factor has moved.")
    if policies := connection.execute(
        "SELECT 'v' || version, deployed_at, db_role,"
        " CASE WHEN amendment THEN 'Amendment: ' ELSE '' END || reason"
        " FROM linkgate.policies ORDER BY event_id DESC LIMIT %s",
        [_POLICIES_SHOWN],
    ).fetchall():
        yield table(["Latest policies", "Deployed", "By", "Reason"], policies)


def backlog(connection: Connection) -> Iterator[Html]:
    waiting = data.backlog(connection)
    ((staged, decided),) = connection.execute(
        "SELECT (SELECT count(*) FROM linkgate.db1_links), (SELECT count(*) FROM linkgate.reviews)"
    )
    items = sum(each.items for each in waiting)
    yield tag(
        "p",
        f"Open items: {items:,}. Claims waiting in DB1: {staged:,}. Reviews made: {decided:,}.",
    )
    if waiting:
        yield picture(charts.backlog(waiting), "Open review items by reason and age")
        groups: dict[tuple[str, str], list[data.Waiting]] = {}
        for each in waiting:
            groups.setdefault((each.table, each.reason), []).append(each)
        yield table(
            ["Table", "Reason", "Open", "Oldest"],
            (
                (*name, sum(each.items for each in group), min(each.oldest for each in group))
                for name, group in groups.items()
            ),
        )
