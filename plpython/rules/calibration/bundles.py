"""The signed file in which sites exchange pairs, and when one may be imported."""

import base64
import json
import re
from collections.abc import Callable, Mapping
from hashlib import sha256
from typing import Any, NamedTuple

from ..names import describe, is_storable, quote
from ..policy import Policy
from ..policy.values import MAX_NAME_LENGTH
from . import ed25519
from .calibrator import MAX_INTAKE
from .outcomes import Recorded, changes, pair_body
from .pairs import HALVES

FORMAT = "linkgate-bundle-1"
_ANY_FORMAT = re.compile(r"linkgate-bundle-[0-9]{1,4}")
MAX_PAIRS = MAX_INTAKE
MAX_BYTES = 128 * 2**20
_DIGEST = re.compile("[0-9a-f]{64}")
_SIGNATURE = re.compile("[A-Za-z0-9+/]{85}[AQgw]==")


class BundleError(ValueError):
    """`reason` is one word for programs, and `hint` the next step."""

    def __init__(self, reason: str, message: str, hint: str) -> None:
        super().__init__(message)
        self.reason = reason
        self.hint = hint


class Position(NamedTuple):
    """The last bundle of a site."""

    sequence: int = 0
    digest: str | None = None


class Bundle(NamedTuple):
    payload: dict[str, Any]
    digest: str
    signature: str

    @property
    def site(self) -> str:
        return str(self.payload["site"])

    @property
    def position(self) -> Position:
        return Position(self.payload["sequence"], self.digest)


def signed_bytes(payload: Mapping[str, Any]) -> bytes:
    """One spelling, so that a file survives new line endings and indentation."""
    return json.dumps(payload, sort_keys=True, separators=(",", ":")).encode()


def digest_of(payload: Mapping[str, Any]) -> str:
    return sha256(signed_bytes(payload)).hexdigest()


def is_name(value: object) -> bool:
    return isinstance(value, str) and len(value) <= MAX_NAME_LENGTH and is_storable(value)


def _matches(pattern: re.Pattern[str]) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, str) and pattern.fullmatch(value) is not None


_Shape = dict[str, Callable[[Any], bool]]
_FILE: _Shape = {
    "payload": lambda value: isinstance(value, dict),
    "digest": _matches(_DIGEST),
    "signature": _matches(_SIGNATURE),
}
_PAYLOAD: _Shape = {
    "format": lambda value: value == FORMAT,
    "site": is_name,
    "sequence": lambda value: type(value) is int and 0 < value < 2**63,
    "previous": lambda value: value is None or _matches(_DIGEST)(value),
    "pairs": lambda value: isinstance(value, list) and len(value) <= MAX_PAIRS,
}
_PAIR: _Shape = {
    "link": _matches(_DIGEST),
    "matcher": lambda value: value is None or is_name(value),
    "context": lambda value: value is None or is_name(value),
    "claimed_score": lambda value: type(value) is int and 0 <= value <= 100,
    "outcome": lambda value: isinstance(value, str) and value in HALVES,
}


def malformed(what: str) -> BundleError:
    return BundleError(
        "malformed",
        f"this is not a bundle: {what}",
        "Give a file that `linkgate federation export` wrote, whole and unedited.",
    )


def _require(value: object, shape: _Shape, where: str) -> None:
    if not isinstance(value, dict):
        raise malformed(f"{where} is {describe(value)}, not an object")
    for name, fits in shape.items():
        if name not in value:
            raise malformed(f"{where} has no {name}")
        if not fits(value[name]):
            raise malformed(f"the {name} of {where} cannot be {describe(value[name])}")
    if unknown := value.keys() - shape.keys():
        raise malformed(f"{where} has an unknown member {quote(min(unknown))}")


def from_document(document: Any) -> Bundle:
    payload = document.get("payload") if isinstance(document, dict) else None
    format = payload.get("format") if isinstance(payload, dict) else None
    if format != FORMAT and _matches(_ANY_FORMAT)(format):
        message = f"this release cannot read a bundle in the format {format}"
        raise BundleError("malformed", message, "Upgrade linkgate here, and import it again.")
    _require(document, _FILE, "the file")
    _require(document["payload"], _PAYLOAD, "the payload")
    for number, pair in enumerate(document["payload"]["pairs"], 1):
        _require(pair, _PAIR, f"pair {number}")
    bundle = Bundle(**document)
    if digest_of(bundle.payload) != bundle.digest:
        raise BundleError(
            "altered",
            "the bundle was altered: its contents do not match its digest",
            "Ask the site to export it again.",
        )
    return bundle


def read(data: str | bytes) -> Bundle:
    """Raises BundleError and nothing else."""
    if len(data) > MAX_BYTES:
        raise malformed(f"it is over {MAX_BYTES >> 20} MB")
    try:
        document = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise malformed(f"it is not JSON ({error})") from None
    return from_document(document)


def check(policy: Policy, bundle: Bundle, last: Position, is_own: bool) -> None:
    """Raises BundleError unless this is the next bundle of a listed site, signed with its key."""
    site, sequence = quote(bundle.site), bundle.position.sequence
    key = policy.federation.sites.get(bundle.site)
    if key is None:
        raise BundleError(
            "unlisted",
            f"the policy does not list the site {site}",
            "Add its public_key under [federation.sites] and deploy the policy.",
        )
    if not ed25519.verify(key, signed_bytes(bundle.payload), base64.b64decode(bundle.signature)):
        raise BundleError(
            "forged",
            f"the bundle is not signed with the key that the policy lists for {site}",
            "Compare the policy's public_key with the site's, and ask for the bundle again.",
        )
    if is_own:
        raise BundleError(
            "own",
            f"this database exports as {site}, so these outcomes count already",
            "Import the bundle at another site.",
        )
    wanted = f"Import bundle {last.sequence + 1} next."
    is_rival = sequence == last.sequence and bundle.digest != last.digest
    if is_rival or (sequence == last.sequence + 1 and bundle.payload["previous"] != last.digest):
        raise BundleError(
            "forked",
            f"bundle {sequence} of {site} contradicts the bundle {last.sequence} imported here",
            "The site was restored from a backup, or two databases use its name. "
            "Have it export under a new name.",
        )
    if sequence <= last.sequence:
        raise BundleError("repeated", f"bundle {sequence} of {site} was imported already", wanted)
    if sequence > last.sequence + 1:
        message = f"bundle {sequence} of {site} is out of order: {last.sequence + 1} is missing"
        raise BundleError("out_of_order", message, wanted)


def imported_key(site: str, pair: Mapping[str, Any]) -> dict[str, str]:
    """The link_key of an imported outcome. Each site's links are its own."""
    return {"site": site, "link": pair["link"]}


def imported_body(
    policy: Policy, previous: Recorded | None, pair: Mapping[str, Any], site: str, bundle_event: int
) -> dict[str, Any] | None:
    if not changes(policy, previous, pair["outcome"]):
        return None
    origin = {"site": site, "bundle": bundle_event}
    return {**pair_body(previous, pair), "outcome": pair["outcome"], **origin}
