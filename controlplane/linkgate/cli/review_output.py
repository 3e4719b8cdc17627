"""How review items and decisions are printed."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import click

from linkgate.cli.output import print_long_json, print_table, printable
from linkgate.review.decide import NAMES, Decided, Decision
from linkgate.review.queue import Item, QueueView
from linkgate.review.reasons import choices, plain, why
from linkgate.review.records import Record, side_by_side

_FAILURES_SHOWN = 20
_CELL_WIDTH = 60
_RECORDS_SHOWN = 4
QUEUED_AGAIN = "stored though a failure, so queued again: retract to remove"


def print_items(items: Sequence[Item], shelf: QueueView, shown: Sequence[list[Record]]) -> None:
    """`shown` are each item's records. Their column, and that of rivals, is left out if empty."""
    columns = {"id": "id", "table": "link_table", "key": "link_key"}
    columns |= {name.removesuffix("_score"): name for name in shelf.listed}
    cells = {header: [item[name] for item in items] for header, name in columns.items()}
    cells["records"] = [
        " + ".join(_short(each.title) for each in own) if any(each.fields for each in own) else None
        for own in shown
    ]
    cells = {h: own for h, own in cells.items() if h not in ("rival", "records") or any(own)}
    print_table(list(cells), zip(*cells.values(), strict=True))


def print_item(item: Item) -> None:
    click.echo(printable(f"Item {item['id']}: {item['link_table']} {printable(item['link_key'])}"))
    click.echo(
        f"{'Held' if item['held'] else 'Flagged'} for {item['reason']} (cause: {item['cause']}) "
        f"on {item['opened_at']:%Y-%m-%d %H:%M %Z}. Latest event: {item['latest_event']}."
    )
    click.echo(f"{why(item)}\n")
    rivals = (record for rival in item["rivals"] for record in rival["records"])
    distinct = {
        (each["dataset"], each["id"]): each for each in rivals if each not in item["records"]
    }
    _print_records([*item["records"], *distinct.values()][:_RECORDS_SHOWN])
    width = 4 if item["held"] else 2
    rows = [
        [name, _short(stored), _short(proposed), "" if stored == proposed else "*"][:width]
        for name, stored, proposed in _comparison(item)
    ]
    print_table(["", "stored", "proposed", ""][:width], rows)
    _print_section(
        ["claims by", "claimed", "score", "evidence"], list(map(_claim, item["claims"] or ()))
    )
    _print_section(["rival", "matcher", "score", ""], list(map(_rival, item["rivals"])))
    _print_section(["in its entity", "dataset"], [[_name(e), e["dataset"]] for e in item["entity"]])
    _print_section(
        ["earlier outcome", "from", "on"],
        [[e["outcome"], e["db_role"], f"{e['at']:%Y-%m-%d}"] for e in item["earlier_outcomes"]],
    )
    if item["known_false"]:
        click.echo("\nThis link is known to be false, so it is not published.")


def print_choices(item: Item) -> None:
    click.echo("\nTo decide on exactly this:")
    for action, effect in choices(item).items():
        command = f"linkgate review {action} {item['id']} --seen {item['latest_event']} -m NOTE"
        click.echo(f"  {command}\n      {effect}")


def _print_section(headers: list[str], rows: list[list[Any]]) -> None:
    if rows:
        click.echo()
        print_table(headers, rows)


def _print_records(records: list[Item]) -> None:
    rows = [
        [label, *map(_short, values), "*" if len(set(values)) > 1 else ""]
        for label, values in side_by_side([each["fields"] for each in records]).items()
    ]
    notes = [
        f"{each['id']}: {note}" for each in records if (note := each["problem"] or each["url"])
    ]
    if rows:
        print_table(["", *(_short(each["id"]) for each in records), ""], rows)
    for note in notes:
        click.echo(printable(note))
    if rows or notes:
        click.echo()


def _claim(claim: Item) -> list[Any]:
    signals = (f"{each['signal_name']} {each['weight']}" for each in claim["evidence"] or ())
    matcher = f"{claim['matcher'] or ''}{' (withdrawn)' * claim['withdrawn']}"
    return [matcher, claim["claimed_score"], claim["score"], _short(", ".join(signals))]


def _rival(rival: Item) -> list[Any]:
    state = next((name for name in ("known_false", "confirmed", "stored") if rival[name]), "in DB1")
    names = " + ".join(map(_name, rival["records"]))
    return [names, rival["matcher"], rival["score"], plain(state)]


def _name(record: Item) -> str:
    title = next(iter(record["fields"].values()), None)
    return _short(f"{record['id']} {title}" if title else record["id"])


def _comparison(item: Item) -> Iterator[tuple[str, Any, Any]]:
    for name in ("matcher", "claimed_score", "score", "tier"):
        yield name.replace("_", " "), item[f"stored_{name}"], item[f"proposed_{name}"]
    stored, proposed = _signals(item["stored_evidence"]), _signals(item["proposed_evidence"])
    for name in stored | proposed:
        before, after = stored.get(name, {}), proposed.get(name, {})
        yield f"signal {_short(name)}", before.get("weight", "-"), after.get("weight", "-")
        for member in before | after:
            if member not in ("signal_name", "weight"):
                yield f"  {_short(member)}", before.get(member), after.get(member)
    for name, change in (item["proposed_columns"] or {}).items():
        yield f"column {name}", change["from"], change["to"]


def _signals(evidence: list[dict[str, Any]] | None) -> dict[str, dict[str, Any]]:
    """By name. A legacy row has none on record."""
    signals, seen = {}, Counter[str]()
    for signal in evidence or ():
        name = signal["signal_name"]
        seen[name] += 1
        signals[name if seen[name] == 1 else f"{name} ({seen[name]})"] = signal
    return signals


def _short(value: Any) -> str:
    text = printable(value)
    return text if len(text) <= _CELL_WIDTH else text[: _CELL_WIDTH - 3] + "..."


def became(action: str, link: str | None) -> str:
    if link == "stored" and action in ("confirm", "unconfirm"):
        return "confirmed" if action == "confirm" else "stored on its matchers' claims"
    return "swapped for its rival" if link == "swapped" else link or "not decided"


def print_decided(decision: Decision, results: Iterable[Decided], as_json: bool) -> None:
    if as_json:
        items = (
            {name: each.item.get(name) for name in NAMES}
            | {name: value for name, value in vars(each).items() if name != "item"}
            for each in results
        )
        print_long_json({"action": decision.action, "dry_run": decision.dry_run}, "items", items)
        return
    counts, besides, failed, seen = Counter[str](), Counter[str](), 0, 0
    for each in results:
        failed += bool(each.error)
        if each.error and failed <= _FAILURES_SHOWN:
            name = f"Item {each.item['id']}" if "id" in each.item else each.item["link_key"]
            click.echo(printable(f"{printable(name)}: {each.error}"), err=True)
        counts[became(decision.action, each.link)] += 1
        besides["moved to DB1, as a rival"] += len(each.displaced)
        besides[f"outcome {each.outcome}"] += bool(each.outcome)
        besides[QUEUED_AGAIN] += each.queued_again
        seen = max(seen, each.item.get("latest_event") or 0)
    if failed > _FAILURES_SHOWN:
        click.echo(f"And {failed - _FAILURES_SHOWN:,} more. --json has them all.", err=True)
    counts += besides
    if counts:
        print_table(["links", "result"], ([f"{n:,}", result] for result, n in counts.items()))
    else:
        click.echo("Nothing matches.")
    if decision.dry_run and counts:
        click.echo("This was a dry run: nothing was changed.")
        if seen:
            click.echo(f"To decide nothing that arrives after it, add --seen {seen}.")
