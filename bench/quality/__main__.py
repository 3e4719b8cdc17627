import tempfile
import tomllib
from pathlib import Path
from statistics import mean

import click

from bench.quality import datasets, peer, protocol
from bench.quality.datasets import Mark
from linkgate.cli.output import print_json, print_table
from linkgate.server import temporary_server

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_COUNT = click.IntRange(1)


def _shown(f1: float, false: float) -> str:
    return f"{f1:.3f} ({false:,.0f})"


def _line(name: str, unlabelled: Mark, marks: list[Mark], rival: Mark) -> list[str]:
    level = sum(round(each.f1, 3) >= round(rival.f1, 3) for each in marks)
    return [
        name,
        _shown(*unlabelled),
        _shown(*map(mean, zip(*marks, strict=True))),
        _shown(*min(marks)),
        _shown(*rival),
        f"{level} of {len(marks)}",
    ]


@click.command()
@click.argument("claims", type=_FILE, nargs=-1)
@click.option("--outcomes", type=_FILE, help="Default: NAME.outcomes.csv, beside NAME.* in CLAIMS.")
@click.option(
    "--synthetic", type=click.IntRange(0), default=0, help="Add this many synthetic sets."
)
@click.option("--records", type=click.IntRange(20), default=1000, help="In a synthetic set.")
@click.option("--policy", type=_FILE, help="Default: linkgate's defaults.")
@click.option("--seeds", type=_COUNT, default=10, show_default=True)
@click.option("--sheets", type=_COUNT, default=4, show_default=True)
@click.option("--size", type=_COUNT, default=50, show_default=True, help="Labels on a sheet.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with every seed.")
def main(
    claims: tuple[Path, ...],
    outcomes: Path | None,
    synthetic: int,
    records: int,
    policy: Path | None,
    seeds: int,
    sheets: int,
    size: int,
    as_json: bool,
) -> None:
    """F1 of the published table against the true pairs among CLAIMS, and its false links.

    Under one_to_one it loads the claims, labels and calibrates sheet by sheet, and reconciles. The
    peer is best-first matching, given the threshold that is best in hindsight.

    Claims and outcomes are files that `load` and `outcomes` read, keyed by source_id and
    target_id. Every claim needs an outcome: success, failure, partial or indeterminate.
    """
    if not (claims or synthetic):
        raise click.UsageError("Give a file of claims, or --synthetic 5.")
    document = tomllib.loads(policy.read_text("utf-8")) if policy else {}
    sets = [
        datasets.read(path, outcomes or path.with_name(f"{path.name.split('.')[0]}.outcomes.csv"))
        for path in claims
    ]
    results = []
    with (
        tempfile.TemporaryDirectory() as name,
        temporary_server(settings={"fsync": "off"}) as server,
    ):
        folder = Path(name)
        sets += [datasets.synthetic(folder, seed, records) for seed in range(synthetic)]
        for each in sets:
            first, *marks = protocol.run(server, folder, each, document, range(seeds), sheets, size)
            results.append((each.path.stem, first, marks, peer.best_first(each)))
    if as_json:
        print_json(
            [
                {
                    "claims": name,
                    "no_labels": first._asdict(),
                    "seeds": [mark._asdict() for mark in marks],
                    "peer": rival._asdict(),
                }
                for name, first, marks, rival in results
            ]
        )
        return
    labelled = f"{sheets * size} labels, mean"
    header = [
        "F1 (false links)",
        "no labels",
        labelled,
        "worst seed",
        "peer",
        "seeds that equal it",
    ]
    print_table(header, [_line(*result) for result in results])


if __name__ == "__main__":
    main()
