import click
import pytest
from click.testing import CliRunner

from linkgate.cli.file_options import claim_file_options, outcome_file_options
from linkgate.files import ReadOptions


def run(decorator, arguments):
    received = []

    @click.command()
    @click.argument("file")
    @decorator
    @click.option("--table")
    def command(file, table, options):
        received.extend((file, table, options))

    return CliRunner().invoke(command, ["links.csv", *arguments.split()]), received


def test_every_option_arrives():
    _, received = run(
        claim_file_options,
        "--table t --map source_id=a=b --default context=x --matcher m --signal s --derive-tier "
        "--score-scale 1 --date-order DMY --timezone Asia/Tokyo --encoding cp1250 --sheet May",
    )
    options = ReadOptions(
        column_map={"source_id": "a=b"},
        defaults={"context": "x"},
        matcher="m",
        signals=("s",),
        derive_tier=True,
        score_scale=1,
        date_order="dmy",
        timezone="Asia/Tokyo",
        encoding="cp1250",
        sheet="May",
    )
    assert received == ["links.csv", "t", options]


def test_no_options():
    assert run(outcome_file_options, "")[1] == ["links.csv", None, ReadOptions()]


@pytest.mark.parametrize("arguments", ["--map a", "--map a=b --map a=c", "--score-scale 10"])
def test_bad_usage(arguments):
    result, received = run(outcome_file_options, arguments)
    assert (result.exit_code, received) == (2, [])
