"""Where the writing backend's CPU time goes. Needs Linux's perf, and the right to attach it.

python -m bench.write_profile [--rows N]
"""

import shutil
import signal
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import click

from bench.contenders import (
    INSERT,
    LINKGATE,
    SETTINGS,
    Statement,
    compile_triggers,
    database,
    prepare,
    statements,
)
from linkgate.cli.output import print_table
from linkgate.database import Connection, connect
from linkgate.server import DEFAULT_VERSION, Server, temporary_server

ROW_TRIGGERS = {"ExecBRInsertTriggers", "ExecBRUpdateTriggers"}
# A sample goes to the first part that has a function from each of its sets on the stack.
PARTS: dict[str, list[set[str]]] = {
    "begin": [{"ExecBSInsertTriggers", "ExecBSUpdateTriggers"}],
    "judge: queries": [ROW_TRIGGERS, {"PLy_spi_execute", "PLy_spi_execute_plan"}],
    "judge: Python": [ROW_TRIGGERS, {"PyEval_EvalCode"}],
    "judge: the call, and converting rows": [ROW_TRIGGERS],
    "finish": [{"AfterTriggerEndQuery"}],
    "PostgreSQL itself": [{"PostgresMain"}],
    "stack cut short": [],
}
_RECORD = "perf record -q -e cpu-clock -F 299 --call-graph dwarf,65528 --no-buildid-cache"
_SECONDS_TO_ATTACH = 1


def part_of(stack: set[str]) -> str:
    return next(part for part, marks in PARTS.items() if all(stack & mark for mark in marks))


def sample(connection: Connection, sqls: Iterable[str]) -> Counter[str]:
    with tempfile.TemporaryDirectory() as folder:
        data, pid = str(Path(folder, "perf.data")), str(connection.info.backend_pid)
        with subprocess.Popen([*_RECORD.split(), "-o", data, "-p", pid]) as perf:
            try:
                time.sleep(_SECONDS_TO_ATTACH)
                if perf.poll() is not None:
                    raise click.ClickException("perf could not attach. Run this as root.")
                for sql in sqls:
                    connection.execute(sql)
            finally:
                perf.send_signal(signal.SIGINT)
        script = ["perf", "script", "-i", data, "-F", "ip,sym", "--no-inline"]
        text = subprocess.run(script, capture_output=True, text=True, check=True).stdout
    return Counter(part_of(set(stack.split())) for stack in text.split("\n\n") if stack.strip())


def profile(server: Server, statement: Statement, one_row_writes: int = 0) -> Counter[str]:
    with database(server, LINKGATE) as dsn, connect(dsn) as connection:
        compile_triggers(connection)
        prepare(connection, statement)
        if not one_row_writes:
            return sample(connection, [statement.sql])
        connection.execute(f"CREATE INDEX ON claims (n); PREPARE one AS {INSERT} WHERE n = $1")
        return sample(connection, (f"EXECUTE one({n + 1})" for n in range(one_row_writes)))


@click.command(help=__doc__)
@click.option("--rows", default=100_000, show_default=True, help="Rows in a bulk statement.")
def main(rows: int) -> None:
    if not shutil.which("perf"):
        raise click.ClickException("perf is not installed. On Debian: apt-get install linux-perf")
    bulk = statements(rows)
    with temporary_server(DEFAULT_VERSION, SETTINGS) as server:
        counts = {statement.name: profile(server, statement) for statement in bulk}
        counts["One row a transaction"] = profile(server, bulk[0], one_row_writes=rows // 5)
    shares = [
        [part, *(f"{100 * each[part] / each.total():.0f}" for each in counts.values())]
        for part in PARTS
    ]
    totals = ["samples", *(str(each.total()) for each in counts.values())]
    print_table(["Percent", *counts], [*shares, totals])


if __name__ == "__main__":
    main()
