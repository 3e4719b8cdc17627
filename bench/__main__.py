"""Runs the speed benchmarks. Each of the other modules here runs alone: python -m bench.NAME."""

import click

from bench import audit, scaling, writes

for benchmark in (writes, audit, scaling):
    click.secho(f"\n{benchmark.__name__}", bold=True)
    benchmark.main([], standalone_mode=False)
