"""Runs Django's own commands on a small project."""

import subprocess
import sys

import pytest
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from linkgate.database import connect, scalar
from tests.support.links import TABLE, claim, deploy, insert
from tests.support.logins import login

MODELS = """
from django.db import models
from django.utils import timezone

class Link(models.Model):
    source_id = models.TextField()
    target_id = models.TextField()
    confidence_score = models.IntegerField()
    confidence_tier = models.TextField()
    evidence = models.JSONField()
    match_method = models.TextField(default="fuzzy")
    last_reviewed = models.DateTimeField(default=timezone.now)
    requires_review = models.BooleanField(default=False)

    class Meta:
        db_table = "entity_links"
        unique_together = ("source_id", "target_id")
"""
TESTS = """
from django.db import IntegrityError, transaction
from django.test import TestCase, TransactionTestCase
from shop.models import Link

EVIDENCE = [{"signal_name": "name", "weight": 0.7}, {"signal_name": "born", "weight": 0.3}]

class Gated:
    def test_once(self):
        assert not Link.objects.exists()
        claim = {"source_id": "a", "evidence": EVIDENCE, "confidence_tier": "VERIFIED"}
        Link.objects.create(**claim, target_id="b", confidence_score=100)
        assert Link.objects.get().confidence_score == 85
        with self.assertRaises(IntegrityError), transaction.atomic():
            Link.objects.create(**claim, target_id="c", confidence_score=10)

    def test_twice(self):
        self.test_once()

class RolledBack(Gated, TestCase): pass
class Flushed(Gated, TransactionTestCase): pass
"""
POLICY = """
[classes.standard]
ceiling = 0.85

[tables."public.entity_links"]
key = ["source_id", "target_id"]
on_block = "reject"
"""


@pytest.fixture
def manage(tmp_path):
    (tmp_path / "shop").mkdir()
    files = {"__init__.py": "", "models.py": MODELS, "tests.py": TESTS, "policy.toml": POLICY}
    for name, text in files.items():
        (tmp_path / "shop" / name).write_text(text)

    def run(dsn, *arguments, options=None, **test):
        given = conninfo_to_dict(dsn)
        database = {
            "ENGINE": "linkgate.frameworks.django",
            "NAME": given.pop("dbname"),
            "OPTIONS": given | (options or {}),
            "TEST": {"LINKGATE_POLICY": "shop/policy.toml", **test},
        }
        settings = f"INSTALLED_APPS = ['shop']\nDATABASES = {{'default': {database!r}}}"
        (tmp_path / "settings.py").write_text(settings)
        command = [sys.executable, "-B", "-m", "django", *arguments, "--settings", "settings"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)

    return run


def databases(db):
    return scalar(db, "SELECT array_agg(datname ORDER BY datname) FROM pg_database")


def test_test_databases_have_the_gate_and_are_emptied(db, empty_database, manage):
    before = databases(db)
    for options in (["--keepdb"], ["--keepdb"], ["--parallel", "2", "--noinput"]):
        result = manage(empty_database, "test", *options)
        assert (result.returncode, "Ran 4 tests" in result.stderr) == (0, True), result.stderr
    assert databases(db) == before


def test_a_template_spares_the_tests_a_superuser(db, dsn, server, role, manage):
    developer = role("linkgate_admin")
    account, name = make_conninfo(login(developer), dbname="postgres"), db.info.dbname
    db.execute(f"ALTER ROLE {developer.info.user} CREATEDB")
    db.execute(f"ALTER DATABASE {name} OWNER TO {developer.info.user}")
    deploy(db, tables=dict.fromkeys(scalar(db, "SELECT array_agg(name) FROM linkgate.table_names")))
    db.close()
    developer.close()
    with connect(server.dsn()) as connection:
        before = databases(connection)
        result = manage(account, "test", TEMPLATE=name)
        assert (result.returncode, "Ran 4 tests" in result.stderr) == (0, True), result.stderr
        assert databases(connection) == before


def test_no_other_database_is_emptied(db, dsn, manage):
    insert(db, claim())
    path = {"options": "-c search_path=db2"}
    flushed = manage(dsn, "flush", "--noinput", "--traceback", options=path)
    assert "cannot be truncated" in flushed.stderr
    mistaken = manage(dsn, "test", "--keepdb", NAME=db.info.dbname)
    assert "was not made by linkgate's test backend" in mistaken.stderr
    assert scalar(db, f"SELECT count(*) FROM {TABLE}_published") == 1
