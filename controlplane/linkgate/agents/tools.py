"""The six tools as a model sees them: what each is for, and the JSON Schema of its arguments."""

from typing import Any, NamedTuple

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match

from linkgate.agents.desk import Json
from linkgate.client.claim_schema import claim_schema
from linkgate.database.tables import GuardedTable
from linkgate.errors import BadInput
from linkgate.plpython.rules.evidence.reader import SOURCES

_STAMPED = ("matcher", "last_reviewed")
_SOURCE = {
    "description": (
        "How you know it. direct_observation: you read the original record with a tool; give "
        "observed_at too. session_context: it was said in this conversation. persistent_memory: "
        "from saved notes. model_knowledge: you remember it. inference: you reasoned it out."
    ),
    "type": "string",
    "enum": list(SOURCES),
}
_RESULT = (
    "A block is an ordinary result: read reason, rival and to_earn. Only match = true is a match. "
    "Tell people no more than wording says."
)


class Tool(NamedTuple):
    description: str
    arguments: dict[str, Json]
    required: tuple[str, ...] = ()
    writes: bool = False

    @property
    def schema(self) -> Json:
        return _object(self.arguments, self.required) | {"additionalProperties": False}

    def check(self, arguments: Json) -> None:
        """Only their outer shape. What is wrong within a claim is for the gate to audit."""
        outer = {
            name: {key: each[key] for key in ("type", "minimum", "maximum") if key in each}
            for name, each in self.arguments.items()
        }
        validator = Draft202012Validator(self.schema | {"properties": outer})
        if error := best_match(validator.iter_errors(arguments)):
            where = "".join(f"{step}: " for step in error.path)
            names = ", ".join(self.arguments)
            raise BadInput(f"{where}{error.message[-300:]}. This tool's arguments are: {names}.")


def tools_for(table: GuardedTable) -> dict[str, Tool]:
    claim = claim_schema()["properties"]
    signal = claim["evidence"]["items"]
    signal["properties"]["source"] = _SOURCE
    signal["required"].append("source")
    key = {name: _column(type) for name, type in table.key_types.items()}
    others = {
        name: _column(column.type)
        for name, column in table.columns.items()
        if name not in (*key, *table.fields.values())
        and not column.has_default
        and not column.is_serial
    }
    claim["confidence_score"]["description"] = "Out of 100 such claims, how many would be right."
    claim["confidence_tier"]["description"] = "Leave it out, and it follows from the score."
    fields = {name: each for name, each in claim.items() if name not in _STAMPED}
    link = _object(key | others | fields, (*key, "confidence_score", "match_method", "evidence"))
    return {
        "check_link": Tool(
            f"Ask what the gate would say to a claim that two records of {table.name} are the same "
            f"thing. Nothing is written. {_RESULT}",
            {"link": link},
            ("link",),
        ),
        "submit_link": Tool(
            f"Claim that two records of {table.name} are the same thing. The gate publishes, holds "
            f"or blocks the link, and records the claim for good. {_RESULT}",
            {"link": link},
            ("link",),
            writes=True,
        ),
        "assess_evidence": Tool(
            "Weigh signals alone, with no link: their level, the traps in them, and what would "
            "earn more. The result's `now` is the present time, for observed_at.",
            {"evidence": claim["evidence"], "confidence_score": claim["confidence_score"]},
            ("evidence",),
        ),
        "find_links": Tool(
            "List a record's published links, and every record of its entity. Ask this before "
            "claiming a link. An empty answer means only that none is published.",
            {
                "record": {
                    "description": "The record's id, or an array for an id of several columns.",
                    "type": ["string", "integer", "array"],
                    "items": {"type": ["string", "integer"]},
                },
                "dataset": {
                    "description": "Needed only where several datasets have a record of that id.",
                    "type": ["string", "null"],
                },
            },
            ("record",),
        ),
        "explain_link": Tool(
            "Say whether one link is published and on what evidence, and what became of your own "
            "latest claim on it.",
            {"key": _object(key, tuple(key))},
            ("key",),
        ),
        "my_calibration": Tool(
            "See how often your claims in this table have been right, in each band of scores, and "
            "the factor by which the gate lowers each band. Claim the accuracy you have shown.",
            {"context": claim["context"]},
        ),
    }


def _object(properties: dict[str, Any], required: tuple[str, ...]) -> Json:
    return {"type": "object", "properties": properties, "required": list(required)}


def _column(type: str) -> Json:
    kind = "integer" if type in ("smallint", "integer", "bigint") else "string"
    return {"description": f"A column of the table, of type {type}.", "type": kind}
