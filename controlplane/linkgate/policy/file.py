"""Reads and writes policies as TOML, and finds the line of a mistake."""

import io
import re
import tomllib
from collections.abc import Iterator, Mapping
from importlib import resources
from pathlib import Path
from typing import Any

import tomli_w

from linkgate.errors import BadInput
from linkgate.files.text import detect_encoding, open_text
from linkgate.plpython.rules.names import is_storable, quote
from linkgate.plpython.rules.policy import Policy, PolicyError, parse

_MAX_BYTES = 4 * 2**20
_ERROR_LINE = re.compile(r"\(at line (\d+), column \d+\)")
# The first that matches the offending line gives the advice.
_SLIPS = (
    (
        "[\u2018\u2019\u201c\u201d\u201e\u00ab\u00bb]",
        'Replace the curly quotes with plain ones (").',
    ),
    ("[\u00a0\u200b\u202f\ufeff]", "Retype the line: it has a non-breaking or invisible space."),
    ("[\u2013\u2014\u2212]", "Replace the long dash with a plain hyphen."),
    (r"=\s*\d+,\d", "Write decimals with a point, as in 0.95."),
    (r"=\s*(True|False|TRUE|FALSE)\b", "Write true and false in lower case."),
    (r"=\s*\[?\s*\d*[A-Za-z]", 'Put text and durations in double quotes, as in "24h".'),
    ("^```", "Remove the Markdown fence around the policy."),
    (r"^\s*\w+\s*:", "Write key = value, with no colon."),
)


def read_policy(path: Path | str) -> Policy:
    """Raises BadInput with a line of text for each mistake."""
    text = policy_text(path)
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise BadInput(_syntax_error(path, text, str(error))) from None
    except (RecursionError, ValueError):
        raise BadInput(f"{path}: a value is too long or nested too deeply. Remove it.") from None
    try:
        return parse(document)
    except PolicyError as error:
        lines = _lines_of_keys(text)
        located = [(_line_of(problem.path, lines), problem) for problem in error.problems]
        located.sort(key=lambda each: each[0] or 0)
        mistakes = (f"{_place(path, line)}: {problem}" for line, problem in located)
        count = "1 mistake" if len(located) == 1 else f"{len(located)} mistakes"
        raise BadInput("\n".join([f"the policy has {count}", *mistakes])) from None


def policy_text(path: Path | str) -> str:
    """The file's text, with no byte-order mark and with Unix line endings."""
    try:
        with open(path, "rb") as file:
            content = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise BadInput(
            f"{path}: {error.strerror}. Give a policy file; `linkgate policy init` writes one."
        ) from None
    if len(content) > _MAX_BYTES:
        raise BadInput(f"{path}: is over {_MAX_BYTES // 2**20} MB. Check that it is the policy.")
    data = io.BytesIO(content)
    with open_text(data, detect_encoding(data, None)) as stream:
        lines = re.split("\r\n|\r|\n", stream.read().lstrip("\ufeff"))
    for number, line in enumerate(lines, 1):
        if not is_storable(line):
            raise BadInput(f"{path}:{number}: has bytes that are not text. Save the file as UTF-8.")
    return "\n".join(lines)


def to_toml(document: Mapping[str, Any]) -> str:
    return tomli_w.dumps(document)


def starter_policy() -> str:
    return resources.files("linkgate.policy").joinpath("starter.toml").read_text("utf-8")


def _place(path: Path | str, line: int | None) -> str:
    return f"{path}:{line}" if line else str(path)


def _syntax_error(path: Path | str, text: str, error: str) -> str:
    lines = text.rstrip("\n").split("\n")
    position = _ERROR_LINE.search(error)
    number = min(int(position[1]), len(lines)) if position else len(lines)
    line = lines[number - 1]
    if error.startswith(("Cannot overwrite", "Cannot declare")):
        advice = "It was set earlier in the file: keep one of the two."
    else:
        code = line.partition("#")[0]
        slips = (advice for pattern, advice in _SLIPS if re.search(pattern, code))
        advice = next(slips, "Write [section] or key = value, and close each quote and bracket.")
    cause = _ERROR_LINE.sub("", error).strip()[:200]
    return f"{path}:{number}: {quote(line.strip())} is not valid TOML: {cause}. {advice}"


def _lines_of_keys(text: str) -> dict[tuple[str, ...], int]:
    """Where each key first appears. tomllib keeps no positions, so it is fed single statements."""
    lines: dict[tuple[str, ...], int] = {}
    section: tuple[str, ...] = ()
    pending: list[str] = []
    for number, line in enumerate(text.split("\n"), 1):
        pending.append(line)
        if len(pending) > 1 and not re.search("[\\]}]|\"\"\"|'''", line):
            continue
        try:
            paths = list(_paths(tomllib.loads("\n".join(pending))))
        except tomllib.TOMLDecodeError:
            continue
        is_header = pending[0].lstrip().startswith("[")
        for path in paths:
            lines.setdefault(path if is_header else section + path, number - len(pending) + 1)
        if is_header:
            section = paths[-1]
        pending.clear()
    return lines


def _paths(table: dict[str, Any], depth: int = 4) -> Iterator[tuple[str, ...]]:
    for key, value in table.items():
        yield (key,)
        if isinstance(value, dict) and depth > 1:
            yield from ((key, *rest) for rest in _paths(value, depth - 1))


def _line_of(path: tuple[str, ...], lines: dict[tuple[str, ...], int]) -> int | None:
    """A key that was left out is reported at its section."""
    prefixes = (path[:length] for length in range(len(path), 0, -1))
    return next((lines[prefix] for prefix in prefixes if prefix in lines), None)
