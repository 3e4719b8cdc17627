"""Break a busy database of its own in ten ways, then check that nothing was lost.

python -m bench.faults [--faults N] [--seed N]
"""

import time
from collections import Counter

import click

from bench.faults.checks import CHECKS, findings
from bench.faults.rig import SETTINGS, running_rig
from bench.faults.trial import run_trial
from linkgate.server import DEFAULT_VERSION

_LOSSY = {"synchronous_commit": "off", "wal_writer_delay": "10s"}


def _tally(counts: Counter[str]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in sorted(counts.items()))


@click.command(help=__doc__)
@click.option("--faults", "count", default=200, show_default=True, type=click.IntRange(1))
@click.option("--seed", default=1, show_default=True)
@click.option("--postgres", default=DEFAULT_VERSION, show_default=True, help="The major version.")
@click.option("--lossy", is_flag=True, help="A control that should fail: commit asynchronously.")
def main(count: int, seed: int, postgres: int, lossy: bool) -> None:
    started = time.monotonic()
    with running_rig(postgres, SETTINGS | _LOSSY if lossy else SETTINGS) as rig:
        happened, after = run_trial(rig, count, seed)
        checkpoints = len(rig.checkpoints())
    ledger, failed = after.ledger, findings(after)
    click.echo(
        f"{happened.total()} faults in {time.monotonic() - started:.0f} s: {_tally(happened)}\n"
        f"Acknowledged: {len(ledger.committed):,} writes, reviews and deploys,"
        f" {len(ledger.refused):,} blocks and holds, {len(ledger.outcomes):,} outcomes\n"
        f"Rolled back: {len(ledger.undone):,}. Commits in doubt: {len(ledger.in_doubt):,}\n"
        f"Errors that clients saw: {_tally(ledger.errors)}\n"
        f"Events: {_tally(Counter(event['kind'] for event in after.events))}\n"
        f"Signed checkpoints: {checkpoints:,}"
    )
    for check in CHECKS:
        found = failed.get(check.__name__, [])
        verdict = f"FAILED, {len(found):,} times" if found else "ok"
        click.echo("\n  ".join([f"{check.__name__.replace('_', ' ')}: {verdict}", *found[:5]]))
    raise SystemExit(1 if failed else 0)


if __name__ == "__main__":
    main()
