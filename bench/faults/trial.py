"""One run: the workload, the faults in a seeded order, and the recovery."""

from collections import Counter
from random import Random

from bench.faults.checks import Aftermath
from bench.faults.injection import Faults
from bench.faults.ledger import Ledger
from bench.faults.rig import Rig, wait_until
from bench.faults.workload import Workload
from linkgate.database import scalar

_TRIES = 5
_COMMITS_BETWEEN_FAULTS = 15
_BACKLOG = (
    "SELECT EXISTS (SELECT FROM linkgate.unsealed) OR EXISTS (SELECT FROM linkgate.outcome_inbox)"
)


def run_trial(rig: Rig, count: int, seed: int) -> tuple[Counter[str], Aftermath]:
    """Returns the faults that took effect, too. The seed fixes choices, but not their timing."""
    ledger, chance = Ledger(), Random(seed)
    faults = Faults(rig, ledger, Random(f"{seed} faults"))
    names = list(faults.by_name)
    rounds = [
        name for _ in range(0, count, len(names)) for name in chance.sample(names, len(names))
    ]
    happened: Counter[str] = Counter()

    def require(met: bool, complaint: str) -> None:
        if not met:
            ledger.surprises.append(complaint)

    with Workload(rig.dsn, ledger, seed) as workload:

        def every_client_commits() -> bool:
            before = workload.commits()
            return wait_until(lambda: all(map(int.__gt__, workload.commits(), before)))

        def work_goes_on() -> bool:
            goal = sum(workload.commits()) + _COMMITS_BETWEEN_FAULTS
            return wait_until(lambda: sum(workload.commits()) >= goal)

        require(every_client_commits(), "a client never got started")
        for name in rounds[:count]:
            if any(faults.by_name[name]() for _ in range(_TRIES)):
                happened[name] += 1
            else:
                ledger.surprises.append(f"the fault never happened: {name}")
            if not work_goes_on():
                ledger.surprises.append(f"the clients stalled after the fault: {name}")
                break
        require(every_client_commits(), "a client never recovered")

    with rig.superuser() as db:
        require(wait_until(lambda: not scalar(db, _BACKLOG)), "the workers never caught up")
        require(all(worker.poll() is None for worker in rig.workers), "a worker died by itself")
        return happened, Aftermath.read(db, ledger, rig.checkpoints())
