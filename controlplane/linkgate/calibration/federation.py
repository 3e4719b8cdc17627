"""Exchanges signed bundles of outcomes between databases."""

import base64
import json
import os
from dataclasses import dataclass
from pathlib import Path

import psycopg
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from linkgate.audit.disk import atomic_file
from linkgate.database import Connection, scalar
from linkgate.errors import BadInput, Refused
from linkgate.plpython.pg.errors import BUNDLE_REFUSED
from linkgate.plpython.rules.calibration import bundles
from linkgate.plpython.rules.calibration.bundles import Bundle

_MAX_KEY_BYTES = 4096


class BundleRefused(Refused):
    """`reason` is altered, unlisted, forged, own, forked, repeated or out_of_order."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason

    def __reduce__(self) -> tuple[type["BundleRefused"], tuple[str, str]]:
        """So that a result which holds it can be copied."""
        return type(self), (self.reason, str(self))


@dataclass(frozen=True)
class Imported:
    site: str
    sequence: int
    digest: str
    pairs: int
    recorded: int  # those that changed anything
    event_id: int


def public_key(key: Ed25519PrivateKey) -> str:
    """As a policy lists it."""
    return base64.b64encode(key.public_key().public_bytes_raw()).decode()


def create_key(path: Path) -> Ed25519PrivateKey:
    key = Ed25519PrivateKey.generate()
    pem = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    _create(path, pem, 0o600)
    return key


def read_key(path: Path) -> Ed25519PrivateKey:
    try:
        key = serialization.load_pem_private_key(_first_bytes(path, _MAX_KEY_BYTES), password=None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise BadInput(
            f"{path} is not an unencrypted Ed25519 private key in PEM form. "
            "Make one with `linkgate federation keygen`."
        )
    return key


def export_bundle(
    connection: Connection, site: str, key: Ed25519PrivateKey, sequence: int | None = None
) -> Bundle | None:
    """Sign the next bundle, or None where no pair is new. `sequence` makes an earlier one again."""
    if sequence is None:
        sequence = scalar(connection, "SELECT linkgate.cut_bundle(%s)", [site])
        if sequence is None:
            return None
    payload = scalar(connection, "SELECT linkgate.bundle_payload(%s, %s)", [site, sequence])
    signature = base64.b64encode(key.sign(bundles.signed_bytes(payload))).decode()
    return Bundle(payload, bundles.digest_of(payload), signature)


def has_more_to_export(connection: Connection, site: str) -> bool:
    with connection.transaction(force_rollback=True):
        return scalar(connection, "SELECT linkgate.cut_bundle(%s)", [site]) is not None


def import_bundle(connection: Connection, bundle: Bundle) -> Imported:
    """The server checks the bundle. Its pairs move factors at the next calibration."""
    try:
        return Imported(**scalar(connection, "SELECT linkgate.import_bundle(%s)", [_text(bundle)]))
    except psycopg.Error as error:
        if error.sqlstate != BUNDLE_REFUSED:
            raise
        diag = error.diag
        reason = (diag.message_detail or "").removeprefix("reason: ")
        raise BundleRefused(reason, f"{diag.message_primary}. {diag.message_hint}") from error


def share(
    source: Connection, site: str, key: Ed25519PrivateKey, target: Connection
) -> list[Imported]:
    """Bring `target` up to date with all of `source`'s own pairs. Safe to repeat and to resume."""
    while scalar(source, "SELECT linkgate.cut_bundle(%s)", [site]):
        pass
    _require_same_history(source, site, target)
    missing = range(
        _last_sequence(target, "import", site) + 1, _last_sequence(source, "export", site) + 1
    )
    exported = (export_bundle(source, site, key, sequence) for sequence in missing)
    return [import_bundle(target, bundle) for bundle in exported if bundle]


def write_bundle(path: Path, bundle: Bundle) -> None:
    _create(path, _text(bundle).encode() + b"\n", 0o666)


def read_bundle(path: Path) -> Bundle:
    try:
        return bundles.read(_first_bytes(path, bundles.MAX_BYTES + 1))
    except bundles.BundleError as error:
        message = f"{path}: {error}. {error.hint}"
        if error.reason == "malformed":
            raise BadInput(message) from error
        raise BundleRefused(error.reason, message) from error


def _last_sequence(connection: Connection, direction: str, site: str) -> int:
    query = "SELECT max(sequence) FROM linkgate.bundles WHERE direction = %s AND site = %s"
    return scalar(connection, query, [direction, site]) or 0


def _require_same_history(source: Connection, site: str, target: Connection) -> None:
    """Otherwise a source that has lost bundles would seem to have nothing new."""
    sequence = _last_sequence(target, "import", site)
    query = "SELECT digest FROM linkgate.bundles WHERE (direction, site, sequence) = (%s, %s, %s)"
    imported = scalar(target, query, ["import", site, sequence])
    if imported != scalar(source, query, ["export", site, sequence]):
        raise BundleRefused(
            "forked",
            f"Site {site} no longer has the bundle {sequence} that was imported here, as after a "
            "restore or a failover that lost data. Have it export under a new site name.",
        )


def _text(bundle: Bundle) -> str:
    return json.dumps(bundle._asdict(), sort_keys=True, separators=(",", ":"))


def _first_bytes(path: Path, size: int) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(size)
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def _create(path: Path, data: bytes, mode: int) -> None:
    if os.path.lexists(path):
        raise BadInput(f"{path} exists, and is never overwritten. Give another name.")
    with atomic_file(path, mode, replace=False) as file:
        file.write(data)
