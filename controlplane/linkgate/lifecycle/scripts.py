"""The SQL that an install applies, with the server's Python code folded in."""

import hashlib
import json
from functools import cache
from pathlib import Path
from typing import NamedTuple

from linkgate.plpython.rules.names import INTERNAL_ROLES

SQL_FOLDER = Path(__file__).parents[1] / "sql"
PYTHON_FOLDER = Path(__file__).parents[1] / "plpython"


class Script(NamedTuple):
    name: str
    text: str

    @property
    def hash(self) -> str:
        return hashlib.sha256(self.text.encode()).hexdigest()


@cache
def sources() -> dict[str, str]:
    return {
        path.relative_to(folder).as_posix(): path.read_text("utf-8")
        for folder, pattern in ((PYTHON_FOLDER, "**/*.py"), (SQL_FOLDER, "templates/*.sql"))
        for path in sorted(folder.glob(pattern))
    }


@cache
def code_hash() -> str:
    return hashlib.sha256(json.dumps(sources(), sort_keys=True).encode()).hexdigest()


def _literal(text: str) -> str:
    """One ASCII line: PL/Python indents every line of a body, and a $ could end the body."""
    return ascii(text).replace("$", r"\x24")


def _bundle() -> str:
    lines = [
        "sources = {",
        *(f"    {_literal(file)}: {_literal(text)}," for file, text in sources().items()),
        "}",
        "bootstrap = {}",
        "exec(sources['bootstrap.py'], bootstrap)",
        f"if '{code_hash()}' not in GD:",
        f"    GD['{code_hash()}'] = bootstrap['load']('{code_hash()}', sources, plpy)",
    ]
    return "\n".join(lines)


def script(name: str) -> Script:
    cached = f"GD['{code_hash()}']"
    entry = f"(GD.get('{code_hash()}') or (plpy.execute('SELECT linkgate._load()'), {cached})[1])"
    text = (SQL_FOLDER / name).read_text("utf-8").replace("@entry@.", f"{entry}.")
    text = text.replace("@internal roles@", ", ".join(INTERNAL_ROLES))
    return Script(name, text.replace("\n@bundle@\n", f"\n{_bundle()}\n"))


def _folder(name: str) -> list[Script]:
    return [script(f"{name}/{path.name}") for path in sorted((SQL_FOLDER / name).glob("*.sql"))]


def migrations() -> list[Script]:
    """Run once each, in order, and frozen when released."""
    return _folder("migrations")


def db1_migrations() -> list[Script]:
    """The same for a separate DB1, where the worker runs them."""
    return _folder("db1")


def definitions() -> list[Script]:
    """Functions, views and rights, applied again by every upgrade or repair."""
    return [*_folder("api"), script("ownership.sql"), script("grants.sql")]


def everything() -> list[Script]:
    return [script("roles.sql"), *migrations(), *definitions(), script("event_triggers.sql")]


def release_hash() -> str:
    return hashlib.sha256("".join(each.hash for each in everything()).encode()).hexdigest()
