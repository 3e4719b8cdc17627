"""Rewrites every generated file of the checkout: python -m tests.generate"""

from linkgate.database import connect
from linkgate.lifecycle.install import install
from linkgate.reference import cli, policy, sql
from linkgate.server import temporary_server
from tests.support import schemas
from tests.support.paths import ROOT
from tests.support.servers import SETTINGS, VERSION


def main():
    with temporary_server(VERSION, SETTINGS) as server, connect(server.dsn()) as db:
        install(db, starter=True)
        files = {
            ROOT / "docs/reference/cli.md": cli.page(),
            ROOT / "docs/reference/policy.md": policy.page(),
            ROOT / "docs/reference/sql.md": sql.page(db),
            schemas.SNAPSHOT: schemas.snapshot(db),
        }
    for path, text in files.items():
        if not path.exists() or path.read_text("utf-8") != text:
            path.write_text(text, "utf-8")
            print(f"Wrote {path.relative_to(ROOT)}")


if __name__ == "__main__":
    main()
