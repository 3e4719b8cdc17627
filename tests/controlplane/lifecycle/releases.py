"""Synthetic older and newer releases, made from the current scripts."""

import shutil
from contextlib import contextmanager

import pytest

from linkgate.lifecycle import releases, scripts

OLD_API = """
CREATE OR REPLACE FUNCTION linkgate.obsolete() RETURNS int RETURN 1;
CREATE OR REPLACE VIEW linkgate.obsolete_view AS SELECT linkgate.obsolete();
CREATE OR REPLACE TRIGGER obsolete BEFORE TRUNCATE ON linkgate.fences
    EXECUTE FUNCTION linkgate._refuse_rewriting_history();
DROP FUNCTION linkgate.reinstate;
CREATE FUNCTION linkgate.reinstate("table" regclass, key jsonb) RETURNS void BEGIN ATOMIC END;
DROP FUNCTION linkgate.promote;
CREATE FUNCTION linkgate.promote(t regclass, k jsonb, n text) RETURNS int RETURN 1;
ALTER VIEW linkgate.db1_links RENAME reason TO why;
"""


@contextmanager
def other_release(folder, version, edit=lambda sql, python: None):
    """While inside, the package is this version, with its scripts as `edit` left them."""
    sql, python = folder / version / "sql", folder / version / "plpython"
    if not sql.exists():
        shutil.copytree(scripts.SQL_FOLDER, sql)
        shutil.copytree(scripts.PYTHON_FOLDER, python)
        with (python / "__init__.py").open("a") as file:
            file.write(f"# {version}\n")
        edit(sql, python)
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(scripts, "SQL_FOLDER", sql)
            patch.setattr(scripts, "PYTHON_FOLDER", python)
            patch.setattr(releases, "version", lambda package: version)
            _forget()
            yield
    finally:
        _forget()


def _forget():
    scripts.sources.cache_clear()
    scripts.code_hash.cache_clear()


def make_older(sql, python):
    (sql / "api" / "99_old.sql").write_text(OLD_API)
    triggers = sql / "templates" / "triggers.sql"
    text = triggers.read_text()
    assert "~linkgate_truncate" in text
    triggers.write_text(text.replace("~linkgate_truncate", "~linkgate_no_truncate"))


def make_newer(sql, python):
    (sql / "migrations" / "9999_new.sql").write_text(
        "ALTER TABLE linkgate.fences ADD COLUMN note text;"
        " CREATE TABLE linkgate.novelty (id int PRIMARY KEY);"
    )
