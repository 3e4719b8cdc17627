"""Compares linkgate's calibration with none, and with scikit-learn's, on the same outcomes.

python -m bench.calibration [--claims FILE --outcomes FILE] [--seeds N]
"""

import random
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import click

from bench.calibration_methods import MATCHER, Linkgate, Method, Refitted, Uncalibrated
from linkgate import files
from linkgate.errors import LinkgateError
from linkgate.plpython.rules.calibration.bands import DAY, HOUR
from linkgate.plpython.rules.calibration.pairs import HALVES
from linkgate.plpython.rules.calibration.scopes import ONE
from linkgate.plpython.rules.evidence import Weigher

POLICY = Linkgate().policy
KEY = ["source_id", "target_id"]
METHODS: dict[str, Callable[[], Method]] = {
    "none": Uncalibrated,
    "linkgate": Linkgate,
    "isotonic": lambda: Refitted("isotonic"),
    "sigmoid": lambda: Refitted("sigmoid"),
}


class Link(NamedTuple):
    claimed: int
    outcome: str
    is_reported: bool = True
    is_admissible: bool = True  # its evidence passes, whatever the score


class Batch(NamedTuple):
    time: int
    links: Sequence[Link]


Scored = list[tuple[float, Link]]


def run(method: Method, batches: Sequence[Batch]) -> list[Scored]:
    """Each batch is scored before its outcomes are known."""
    scored = []
    for now, links in batches:
        scores = method.scores()
        scored.append([(scores[link.claimed], link) for link in links])
        method.learn([(link.claimed, link.outcome) for link in links if link.is_reported], now)
    return scored


def joined(batches: Sequence[Scored]) -> Scored:
    return [each for batch in batches for each in batch]


def links_admitted(scored: Scored, outcome: str) -> int:
    floor = POLICY.gate.probable_from
    return sum(s >= floor and link.is_admissible and link.outcome == outcome for s, link in scored)


class Figures(NamedTuple):
    false_links: float
    true_share: float
    ece: float
    brier: float


def figures(scored: Scored) -> Figures:
    errors = [
        (score, score / 100 - halves / 2)
        for score, link in scored
        if (halves := HALVES[link.outcome]) is not None
    ]
    bins: dict[int, float] = defaultdict(float)
    for score, error in errors:
        bins[min(9, int(score // 10))] += error
    return Figures(
        links_admitted(scored, "failure"),
        links_admitted(scored, "success") / sum(link.outcome == "success" for _, link in scored),
        sum(map(abs, bins.values())) / len(errors),
        fmean(error**2 for _, error in errors),
    )


def false_links_at(scored: Scored, true_links: int) -> float:
    """With the threshold moved to let in just so many true links. Ties are split in proportion."""
    levels: dict[float, list[str]] = defaultdict(list)
    for score, link in scored:
        if link.is_admissible:
            levels[score].append(link.outcome)
    false_links = 0.0
    for _, outcomes in sorted(levels.items(), reverse=True):
        true, false = outcomes.count("success"), outcomes.count("failure")
        if true >= true_links:
            return false_links + (false * true_links / true if true else 0)
        true_links -= true
        false_links += false
    return false_links


def show(title: str, runs: dict[str, list[Scored]]) -> dict[str, Figures]:
    """Print the mean of each method's runs, as a Markdown table."""
    click.echo(f"\n{title}\n\n| Method | False links | True links | ECE | Brier |")
    click.echo("| --- | --- | --- | --- | --- |")
    means = {}
    for name, own in runs.items():
        mean = means[name] = Figures(*map(fmean, zip(*map(figures, own), strict=True)))
        click.echo(
            f"| {name} | {mean.false_links:,.0f} | {mean.true_share:.1%} | {mean.ece:.3f}"
            f" | {mean.brier:.3f} |"
        )
    return means


def report_goal(is_met: bool, text: str) -> bool:
    click.echo(f"\nGoal {'met' if is_met else 'MISSED'}: {text}")
    return is_met


def read_links(claims: Path, outcomes: Path) -> Iterator[Link]:
    with files.read_outcomes(outcomes, KEY) as rows:
        words = {
            tuple(r.key[k] for k in KEY): r.outcome for r in rows if isinstance(r, files.Outcome)
        }
    weigher, stakes = Weigher(POLICY), POLICY.class_of(MATCHER).stakes
    with files.read_claims(claims, KEY) as claim_rows:
        for row in claim_rows:
            if not isinstance(row, files.Claim):
                raise click.ClickException(f"Line {row.line} of {claims} is not a claim.")
            weighing = weigher.weigh(row.fields.get("evidence"), time.time())
            word = words.get(tuple(row.fields[name] for name in KEY), "indeterminate")
            yield Link(
                row.fields["confidence_score"],
                POLICY.outcome_of(word) or "indeterminate",
                is_admissible=weighing.action(stakes) in ("proceed", "caveat"),
            )


def museums(links: list[Link], every: int) -> bool:
    links = [link._replace(is_reported=n % every == 0) for n, link in enumerate(links)]
    batches = [Batch(0, links[start : start + 250]) for start in range(0, len(links), 250)]
    late = {n: joined(run(make(), batches))[len(links) // 2 :] for n, make in METHODS.items()}
    show(f"Museums, an outcome for 1 claim in {every}", {n: [own] for n, own in late.items()})
    ours = links_admitted(late["linkgate"], "failure")
    theirs = false_links_at(late["isotonic"], links_admitted(late["linkgate"], "success"))
    return report_goal(
        ours <= theirs, f"{ours} false links; isotonic {theirs:.1f} at as many true ones"
    )


def draw(rng: random.Random, claimed: int, accuracy: float) -> Link:
    return Link(claimed, "success" if rng.random() < accuracy else "failure")


def turns_bad(seeds: int) -> bool:
    methods = METHODS.copy()
    methods["isotonic, last 200"] = lambda: Refitted("isotonic", window=200)
    runs = defaultdict(list)
    for rng in map(random.Random, range(seeds)):
        batches = []
        for day in range(60):
            claims = [rng.randint(80, 99) for _ in range(100)]
            links = [draw(rng, s, s / 100 if day < 30 else 0.2) for s in claims]
            batches.append(Batch(day * DAY, links))
        for name, make in methods.items():
            runs[name].append(joined(run(make(), batches)[30:]))
    means = show("A synthetic matcher that turns bad, after the turn", runs)
    ratio = means["linkgate"].false_links / means["isotonic"].false_links
    return report_goal(ratio <= 0.5, f"{ratio:.2f} of isotonic's false links (at most 0.5)")


def honest(seeds: int) -> bool:
    methods = METHODS.copy()
    methods["linkgate, sigmas = 0"] = lambda: Linkgate(sigmas=0)
    runs, lost = defaultdict(list), defaultdict(list)
    for rng in map(random.Random, range(seeds)):
        days = [Batch(day * DAY, [draw(rng, 82, 0.82) for _ in range(20)]) for day in range(200)]
        for name, make in methods.items():
            scored = run(make(), days)
            runs[name].append(joined(scored))
            lost[name].append(fmean(day[0][0] < POLICY.gate.verified_from for day in scored))
    show("A synthetic honest matcher that claims 82", runs)
    click.echo("\n| Method | Days below VERIFIED | Worst seed |\n| --- | --- | --- |")
    for name, shares in lost.items():
        click.echo(f"| {name} | {fmean(shares):.1%} | {max(shares):.1%} |")
    share = fmean(lost["linkgate"])
    return report_goal(share < 0.1, f"VERIFIED lost on {share:.1%} of days (under 10%)")


def flood() -> bool:
    failures, success = Batch(0, [Link(90, "failure")] * 50), Link(90, "success")
    successes = [Batch(n * HOUR // 40, [success] * 500) for n in range(1, 21)]
    afterwards = Batch(HOUR, [Link(90, "failure")] * 80 + [success] * 20)
    batches = [failures, *successes, afterwards]
    runs = {name: [run(make(), batches)[-1]] for name, make in METHODS.items()}
    show("100 synthetic claims after 10,000 successes bury 50 failures", runs)
    gate = Linkgate()
    run(gate, [failures])
    before = gate.factor(90)
    run(gate, successes)
    rise, cap = gate.factor(90) - before, POLICY.class_of(MATCHER).max_relax_per_day
    return report_goal(
        gate.anomalies > 0 and rise <= cap,
        f"anomalies {gate.anomalies}; the factor rose {rise / ONE} (at most {cap / ONE})",
    )


_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command(help=__doc__)
@click.option("--claims", type=_FILE, help="One matcher's claims, keyed source_id and target_id.")
@click.option("--outcomes", type=_FILE, help="Their outcomes.")
@click.option("--seeds", type=click.IntRange(1), default=20, show_default=True)
def main(claims: Path | None, outcomes: Path | None, seeds: int) -> None:
    warnings.filterwarnings("ignore", ".*sample_weight")  # the frozen matcher is never fitted
    met = []
    if claims and outcomes:
        try:
            links = list(read_links(claims, outcomes))
        except LinkgateError as error:
            raise click.UsageError(str(error)) from error
        met += [museums(links, every) for every in (1, 10)]
    else:
        click.echo("Skipping the museum replay: it needs --claims and --outcomes.", err=True)
    met += [turns_bad(seeds), honest(seeds), flood()]
    raise SystemExit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
