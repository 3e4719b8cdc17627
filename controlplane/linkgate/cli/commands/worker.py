"""`linkgate worker`."""

import logging
import math
import signal
from pathlib import Path
from threading import Event, Thread

import click

from linkgate.audit.checkpoints import CHECKPOINT_INTERVAL
from linkgate.audit.notes import read_signing_key
from linkgate.cli.options import dsn_option, given_dsn, json_option
from linkgate.cli.output import print_json
from linkgate.worker.jobs import INTERVAL, Checkpoints, Delivery, jobs
from linkgate.worker.loop import Job, describe, log, run_once, run_until

_PATH = click.Path(path_type=Path)


def _seconds(_context: click.Context, _parameter: click.Parameter, value: float) -> float:
    if math.isnan(value) or not 0.01 <= value <= 31 * 86400:
        raise click.BadParameter("Give a number of seconds, from 0.01 up to a month.")
    return value


@click.command("worker")
@click.option("--once", is_flag=True, help="Run each job once, and exit.")
@click.option(
    "--interval",
    default=INTERVAL,
    show_default=True,
    callback=_seconds,
    metavar="SECONDS",
    help="The pause between runs.",
)
@click.option(
    "--db1-dsn",
    metavar="DSN",
    envvar="LINKGATE_DB1_DSN",
    help="A separate database for staged claims. Default: LINKGATE_DB1_DSN, else none.",
)
@click.option(
    "--source-name",
    metavar="NAME",
    help="This database's name in DB1. Default: its name and its cluster's identifier.",
)
@click.option("--checkpoint-key", type=_PATH, help="The private key that signs checkpoints.")
@click.option("--checkpoint-dir", type=_PATH, help="The folder that keeps them.")
@click.option(
    "--checkpoint-interval",
    default=CHECKPOINT_INTERVAL,
    show_default=True,
    callback=_seconds,
    metavar="SECONDS",
    help="The pause between checkpoints.",
)
@dsn_option
@json_option
def command(
    once: bool,
    interval: float,
    db1_dsn: str | None,
    source_name: str | None,
    checkpoint_key: Path | None,
    checkpoint_dir: Path | None,
    checkpoint_interval: float,
    as_json: bool,
) -> None:
    """Calibrate and seal until stopped, and on request sign checkpoints and deliver to DB1.

    It needs linkgate_admin. It waits out lost connections and failovers, and two may run at once.

    \b
    Example:
      linkgate worker
      linkgate worker --checkpoint-key audit.key --checkpoint-dir checkpoints
      linkgate worker --once --db1-dsn "host=staging dbname=db1"
    """
    if (checkpoint_key is None) != (checkpoint_dir is None):
        raise click.UsageError("Give --checkpoint-key and --checkpoint-dir together.")
    if as_json and not once:
        raise click.UsageError("--json reports on one run. Give --once too.")
    checkpoints = None
    if checkpoint_key and checkpoint_dir:
        key = read_signing_key(checkpoint_key)
        checkpoints = Checkpoints(key, checkpoint_dir, checkpoint_interval)
    delivery = Delivery(db1_dsn, source_name) if db1_dsn else None
    wanted = jobs(given_dsn(), interval, checkpoints, delivery)
    if once:
        _once(wanted, as_json)
    else:
        _until_signalled(wanted)


def _once(wanted: list[Job], as_json: bool) -> None:
    outcomes = run_once(wanted)
    if as_json:
        print_json({name: {**done, "error": error} for name, (done, error) in outcomes.items()})
    for name, (done, error) in outcomes.items():
        if error:
            click.echo(f"Error: {name} failed: {error}", err=True)
        elif not as_json:
            click.echo(f"{name}: {describe(done)}")
    codes = [error.exit_code for _, error in outcomes.values() if error]
    click.get_current_context().exit(max(codes, default=0))


def _until_signalled(wanted: list[Job]) -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    stop = Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        # A handler can interrupt this thread while it holds the event's lock.
        signal.signal(number, lambda *_: Thread(target=stop.set).start())
    log.info("started: %s", ", ".join(job.name for job in wanted))
    run_until(stop, wanted)
    log.info("stopped")
