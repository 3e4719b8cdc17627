"""How far a piece of evidence can be trusted, under a database's policy or a file's."""

import time
from contextlib import ExitStack
from typing import Any

from linkgate.database import Connection, scalar
from linkgate.errors import BadInput
from linkgate.files.json_text import DECODER, JSON_ERRORS, json_fault, to_json
from linkgate.files.source import open_source
from linkgate.files.text import detect_encoding, open_text
from linkgate.plpython.rules.evidence import Weighers
from linkgate.plpython.rules.policy import Policy


def read_evidence(given: str) -> tuple[str, int | None, str | None]:
    """The evidence and any claimed score and matcher, from JSON or the file that `given` names."""
    text = given
    if not given.lstrip().startswith(("[", "{")):
        with ExitStack() as stack:
            data = open_source(given, stack)
            text = stack.enter_context(open_text(data, detect_encoding(data, None))).read()
    try:
        document = DECODER.decode(text.lstrip("\ufeff"))
        if not (isinstance(document, dict) and "evidence" in document):
            return to_json(document), None, None
        score, matcher = document.get("confidence_score"), document.get("matcher")
        is_score = type(score) is int and 0 <= score <= 100
        evidence = to_json(document["evidence"])
        return evidence, score if is_score else None, matcher if type(matcher) is str else None
    except JSON_ERRORS as error:
        raise BadInput(
            f"The evidence is {json_fault(error)}. Give an array of signals, or one claim."
        ) from None


def assess(
    judge: Connection | Policy,
    evidence: str,
    stakes: str | None,
    score: int | None,
    matcher: str | None = None,
) -> dict[str, Any]:
    """With no `stakes`, those of the matcher's class, which the answer then names."""
    if isinstance(judge, Policy):
        return Weighers(judge).assessment(matcher, evidence, time.time(), stakes, score)
    if matcher is None and stakes:
        query = "SELECT linkgate.assess(%s::jsonb, %s, %s::integer)"
        return dict(scalar(judge, query, [evidence, stakes, score]))
    query = "SELECT linkgate.assess_as(%s, %s::jsonb, %s, %s::integer)"
    return dict(scalar(judge, query, [matcher, evidence, stakes, score]))
