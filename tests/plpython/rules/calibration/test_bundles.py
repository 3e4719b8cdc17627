"""Signatures, and the reader of bundle files."""

import base64
import json
import random

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from linkgate.plpython.rules.calibration import bundles, ed25519
from linkgate.plpython.rules.policy import parse

RFC_8032 = [  # section 7.1: public key, message, signature
    (
        "d75a980182b10ab7d54bfed3c964073a0ee172f3daa62325af021a68f707511a",
        "",
        "e5564300c360ac729086e2cc806e828a84877f1eb8e5d974d873e06522490155"
        "5fb8821590a33bacc61e39701cf9b46bd25bf5f0595bbe24655141438e7a100b",
    ),
    (
        "3d4017c3e843895a92b70aa74d1b7ebc9c982ccf2ec4968cc0cd55f12af4660c",
        "72",
        "92a009a9f0d4cab8720e820b5f642540a2b27b5416503f8fb3762223ebdb69da"
        "085ac1e43e15996e458f3613d0f11d8c387b2eaeb4302aeeb00d291612bb0c00",
    ),
    (
        "fc51cd8e6218a1a38da47ed00230f0580816ed13ba3303ac5deb911548908025",
        "af82",
        "6291d657deec24024827e69c3abe01a30ce548a284743a445e3680d7db5ac3ac"
        "18ff9b538d16f290ae67f760984dc6594a7c15e9716ed28dc027beceea1ec40a",
    ),
]
ORDER = 2**252 + 27742317777372353535851937790883648493
KEY = Ed25519PrivateKey.from_private_bytes(bytes(range(32)))
PUBLIC = base64.b64encode(KEY.public_key().public_bytes_raw()).decode()
POLICY = parse({"federation": {"sites": {"london": {"public_key": PUBLIC}}}})
PAIR = {"link": "0" * 64, "matcher": "é", "context": None, "claimed_score": 9, "outcome": "failure"}
PAYLOAD = {
    "format": bundles.FORMAT,
    "site": "london",
    "sequence": 1,
    "previous": None,
    "pairs": [PAIR],
}


def signed(payload):
    signature = base64.b64encode(KEY.sign(bundles.signed_bytes(payload))).decode()
    return {"payload": payload, "digest": bundles.digest_of(payload), "signature": signature}


def flipped(data, rng):
    return (int.from_bytes(data) ^ 1 << rng.randrange(8 * len(data))).to_bytes(len(data))


@pytest.mark.parametrize("vector", RFC_8032)
def test_the_standards_vectors(vector):
    key, message, signature = map(bytes.fromhex, vector)
    assert ed25519.verify(key, message, signature)
    assert not ed25519.verify(key, message + b"\0", signature)
    second_spelling = (int.from_bytes(signature[32:], "little") + ORDER).to_bytes(32, "little")
    assert not ed25519.verify(key, message, signature[:32] + second_spelling)


def test_the_librarys_signatures_pass_until_one_bit_changes():
    rng = random.Random(1)
    for _ in range(25):
        key = Ed25519PrivateKey.from_private_bytes(rng.randbytes(32))
        message = rng.randbytes(rng.randrange(1, 300))
        parts = [key.public_key().public_bytes_raw(), message, key.sign(message)]
        assert ed25519.verify(*parts)
        for index, part in enumerate(parts):
            assert not ed25519.verify(*parts[:index], flipped(part, rng), *parts[index + 1 :])


def test_a_key_that_anyone_can_sign_for_is_refused():
    neutral = (1).to_bytes(32, "little")
    assert not ed25519.verify(neutral, b"anything", neutral + bytes(32))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_survives_an_editor(encoding):
    text = json.dumps(signed(PAYLOAD), indent=4, ensure_ascii=False).replace("\n", "\r\n")
    bundle = bundles.read(text.encode(encoding))
    bundles.check(POLICY, bundle, bundles.Position(), is_own=False)
    assert bundle.payload == PAYLOAD


def test_damaged_files_are_refused_or_say_the_same():
    rng = random.Random(2)
    whole = json.dumps(signed(PAYLOAD)).encode()
    files = [b"", b"[" * 100_000, b"9" * 10_000, b"null", b"\xff\xfe\0"]
    for _ in range(2000):
        at = rng.randrange(len(whole))
        damage = rng.choice([b"", rng.randbytes(1), b"1", b"\\ud800", b"[]", b" "])
        files += [whole[:at], whole[:at] + damage + whole[at + rng.randrange(3) :]]
    refused = 0
    for data in files:
        try:
            bundle = bundles.read(data)
            if bundle._asdict() != signed(PAYLOAD):
                bundles.check(POLICY, bundle, bundles.Position(), is_own=False)
                pytest.fail(f"accepted {data!r}")
        except bundles.BundleError:
            refused += 1
    assert refused > 3000


@pytest.mark.parametrize("junk", [True, -1, 1.0, 2**70, "\0", "\ud800", "x" * 999, [[]], {}])
def test_a_signature_does_not_excuse_junk(junk):
    payloads = [{**PAYLOAD, name: junk} for name in (*PAYLOAD, "extra")]
    payloads += [{**PAYLOAD, "pairs": [{**PAIR, name: junk}]} for name in (*PAIR, "extra")]
    for payload in payloads:
        with pytest.raises(bundles.BundleError, match="not a bundle"):
            bundles.read(json.dumps(signed(payload)))


def test_a_second_history_under_one_name_is_refused():
    last = bundles.Position(1, "f" * 64)
    for payload in (PAYLOAD, {**PAYLOAD, "sequence": 2, "previous": "e" * 64}):
        with pytest.raises(bundles.BundleError) as refusal:
            bundles.check(POLICY, bundles.from_document(signed(payload)), last, is_own=False)
        assert refusal.value.reason == "forked"


def test_a_later_format_asks_for_an_upgrade():
    later = signed({**PAYLOAD, "format": "linkgate-bundle-2"}) | {"novelty": 1}
    with pytest.raises(bundles.BundleError, match="cannot read a bundle in the format"):
        bundles.from_document(later)
