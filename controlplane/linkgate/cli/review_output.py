"""How review items and decisions are printed."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import click

from linkgate.cli.output import print_json, print_table, printable
from linkgate.review.decide import NAMES, Decided, Decision
from linkgate.review.queue import Item, QueueView

_FAILURES_SHOWN = 20
_CELL_WIDTH = 60
QUEUED_AGAIN = "stored though a failure, so queued again: retract to remove"


def print_items(items: Sequence[Item], shelf: QueueView) -> None:
    headers = ["id", "table", "key", *(name.removesuffix("_score") for name in shelf.listed)]
    columns = ["id", "link_table", "link_key", *shelf.listed]
    print_table(headers, ([item[name] for name in columns] for item in items))


def print_item(item: Item) -> None:
    click.echo(printable(f"Item {item['id']}: {item['link_table']} {printable(item['link_key'])}"))
    click.echo(
        f"{'Held' if item['held'] else 'Flagged'} for {item['reason']} (cause: {item['cause']}) "
        f"on {item['opened_at']:%Y-%m-%d %H:%M %Z}. Latest event: {item['latest_event']}.\n"
    )
    width = 4 if item["held"] else 2
    rows = [
        [name, _short(stored), _short(proposed), "" if stored == proposed else "*"][:width]
        for name, stored, proposed in _comparison(item)
    ]
    print_table(["", "stored", "proposed", ""][:width], rows)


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


def print_decided(decision: Decision, results: Sequence[Decided], as_json: bool) -> None:
    if as_json:
        items = [
            {name: each.item.get(name) for name in NAMES}
            | {name: value for name, value in vars(each).items() if name != "item"}
            for each in results
        ]
        print_json({"action": decision.action, "dry_run": decision.dry_run, "items": items})
        return
    failed = [each for each in results if each.error]
    for each in failed[:_FAILURES_SHOWN]:
        name = f"Item {each.item['id']}" if "id" in each.item else printable(each.item["link_key"])
        click.echo(printable(f"{name}: {each.error}"), err=True)
    if len(failed) > _FAILURES_SHOWN:
        click.echo(f"And {len(failed) - _FAILURES_SHOWN:,} more. --json has them all.", err=True)
    counts = Counter(each.link or "not decided" for each in results)
    counts.update(f"outcome {each.outcome}" for each in results if each.outcome)
    counts.update(QUEUED_AGAIN for each in results if each.queued_again)
    if counts:
        print_table(["links", "result"], ([f"{n:,}", result] for result, n in counts.items()))
    else:
        click.echo("Nothing matches.")
    if decision.dry_run and results:
        click.echo("This was a dry run: nothing was changed.")
        if seen := max(each.item.get("latest_event") or 0 for each in results):
            click.echo(f"To decide nothing that arrives after it, add --seen {seen}.")
