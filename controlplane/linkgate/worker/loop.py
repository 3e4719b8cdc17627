"""Repeats jobs. Each has its own thread and connections, so that none holds up another."""

import logging
import random
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from threading import Event, Thread
from typing import Any, NamedTuple

import psycopg

from linkgate.database import explain_error
from linkgate.errors import LinkgateError
from linkgate.worker.endpoint import Endpoint

log = logging.getLogger("linkgate.worker")

LONGEST_BACKOFF = 30.0
_GRACE = 2.0  # seconds to finish, and as many again to be cancelled


class Outcome(NamedTuple):
    done: dict[str, Any]
    error: LinkgateError | None = None


@dataclass
class Job:
    name: str
    work: Callable[..., dict[str, Any]]  # takes a connection to each endpoint, says what it did
    endpoints: Sequence[Endpoint]
    interval: float
    follows: "Job | None" = None  # whose first attempt comes before this one's
    attempted: Event = field(default_factory=Event)

    def attempt(self) -> Outcome:
        try:
            return Outcome(self.work(*(each.connection() for each in self.endpoints)))
        except Exception as error:  # whatever it is, the other jobs go on
            self.close()  # after a failover, only a new connection finds the primary
            if isinstance(error, psycopg.Error):
                return Outcome({}, explain_error(error))
            if isinstance(error, LinkgateError):
                return Outcome({}, error)
            return Outcome({}, LinkgateError(f"{type(error).__name__}: {error}"))
        finally:
            self.attempted.set()

    def close(self) -> None:
        for endpoint in self.endpoints:
            endpoint.close()


def run_once(jobs: Sequence[Job]) -> dict[str, Outcome]:
    """Each job in turn, whether or not the one before it failed."""
    outcomes = {}
    for job in jobs:
        outcomes[job.name] = job.attempt()
        job.close()
    return outcomes


def run_until(stop: Event, jobs: Sequence[Job]) -> None:
    """Work that is cut short rolls back, and the next worker does it."""
    # Daemons, because a thread that waits for a dead server must not keep the process alive.
    threads = [Thread(target=_repeat, args=(job, stop), daemon=True) for job in jobs]
    for thread in threads:
        thread.start()
    while not stop.wait(0.5):  # on Windows, Ctrl-C cannot interrupt a wait
        pass
    _join(threads)
    for job, thread in zip(jobs, threads, strict=True):
        if thread.is_alive():
            for endpoint in job.endpoints:
                endpoint.cancel()
    _join(threads)


def describe(done: dict[str, Any]) -> str:
    return " ".join(f"{name}={value}" for name, value in done.items())


def _join(threads: Sequence[Thread]) -> None:
    deadline = time.monotonic() + _GRACE
    for thread in threads:
        thread.join(max(0, deadline - time.monotonic()))


def _repeat(job: Job, stop: Event) -> None:
    if job.follows:
        job.follows.attempted.wait(_GRACE)
    backoff = 0.0
    while not stop.is_set():
        done, error = job.attempt()
        if error is None:
            if backoff:
                log.info("%s works again", job.name)
            if any(done.values()):
                log.info("%s: %s", job.name, describe(done))
            backoff = 0.0
            stop.wait(job.interval)
        elif not stop.is_set():
            backoff = min(2 * backoff or min(job.interval, 1.0), LONGEST_BACKOFF)
            pause = backoff * random.uniform(0.5, 1)
            cause = " ".join(str(error).split())
            log.error("%s failed, and is tried again in %.1f s: %s", job.name, pause, cause)
            stop.wait(pause)
    job.close()
