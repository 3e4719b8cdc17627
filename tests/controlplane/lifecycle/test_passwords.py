"""A server that asks every login for a password, so that it cannot connect to itself."""

import os

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from linkgate.database import connect, scalar
from linkgate.server import Server, temporary_server
from tests.support.clusters import PASSWORD, linkgate, until
from tests.support.links import TABLE, audit, claim, deploy, insert
from tests.support.servers import SETTINGS, VERSION

POLICY = f'[tables."{TABLE}"]\nkey = ["source_id", "target_id"]\non_block = "reject"\n'


@pytest.fixture
def scram(monkeypatch):
    """Its system user's home is its data directory."""
    usual = Server.process_options

    def with_home(server):
        options = usual(server)
        options["env"]["HOME"] = str(server.data_directory)
        return options

    monkeypatch.setattr(Server, "process_options", with_home)
    with temporary_server(VERSION, SETTINGS) as server, connect(server.dsn()) as db:
        db.execute(f"ALTER ROLE postgres PASSWORD '{PASSWORD}'")
        (server.data_directory / "pg_hba.conf").write_text("local all all scram-sha-256\n")
        loaded = scalar(db, "SELECT pg_conf_load_time()")
        db.execute("SELECT pg_reload_conf()")
        until(lambda: scalar(db, "SELECT pg_conf_load_time()") > loaded)
        yield server


def test_each_command_says_that_audit_is_transactional_and_the_remedy_works(scram, tmp_path):
    dsn, file = make_conninfo(scram.dsn(), password=PASSWORD), tmp_path / "policy.toml"
    file.write_text(POLICY)
    plan, apply = ("policy", "plan", file), ("policy", "deploy", file, "--amend", "-m", "Reject")

    def says(command):
        return linkgate("--dsn", dsn, *command).output

    def audited_after_a_block():
        with connect(dsn) as db:
            with pytest.raises(psycopg.IntegrityError):
                insert(db, claim(1, 10))
            return len(audit(db))

    for command in (["install"], ["install", "--starter"]):
        assert "no block would be recorded" in says(command)
    for command in (plan, apply, plan, apply, ["install"]):
        said = says(command)
        for part in ("Audit is transactional", f"no block is recorded in {TABLE}", "~/.pgpass"):
            assert part in said
        assert "no password supplied" in said
    assert audited_after_a_block() == 0

    with connect(dsn) as db:
        db.execute("CREATE ROLE recorder LOGIN PASSWORD 'another'")
    passwords, home = scram.data_directory / ".pgpass", scram.data_directory.stat()
    passwords.write_text("*:*:*:recorder:another\n")
    passwords.chmod(0o600)
    os.chown(passwords, home.st_uid, home.st_gid)
    for command in (["install", "--audit-role", "recorder"], plan, apply):
        assert "transactional" not in says(command)
    assert audited_after_a_block() == 1


def test_a_deploy_in_sql_warns_of_a_policy_that_records_no_block(db):
    said = []
    db.add_notice_handler(lambda notice: said.append(notice.message_primary))
    deploy(db, gate={"audit": "transactional"})
    assert said == []
    deploy(db, tables={TABLE: {"on_block": "reject"}})
    assert [f"no block is recorded in {TABLE}" in each for each in said] == [True]
