"""Checks Ed25519 signatures (RFC 8032), since the server has only the standard library.

It handles no secret, so it need not run in constant time. Signing is left to `cryptography`.
"""

from hashlib import sha512

_P = 2**255 - 19
_ORDER = 2**252 + 27742317777372353535851937790883648493
_D = -121665 * pow(121666, -1, _P) % _P
_ROOT_OF_MINUS_ONE = pow(2, (_P - 1) // 4, _P)

_Point = tuple[int, int, int]  # projective: x = X / Z, y = Y / Z
_NEUTRAL = (0, 1, 1)


def _add(first: _Point, second: _Point) -> _Point:
    """The curve's addition law is complete, so it doubles too."""
    (x1, y1, z1), (x2, y2, z2) = first, second
    zz, xx, yy = z1 * z2 % _P, x1 * x2 % _P, y1 * y2 % _P
    twist = _D * xx * yy % _P
    below_x, below_y = zz * zz + twist, zz * zz - twist
    return (
        zz * (x1 * y2 + x2 * y1) * below_y % _P,
        zz * (yy + xx) * below_x % _P,
        below_x * below_y % _P,
    )


def _times(count: int, point: _Point) -> _Point:
    total = _NEUTRAL
    for bit in bin(count)[2:]:
        total = _add(total, total)
        if bit == "1":
            total = _add(total, point)
    return total


def _same(first: _Point, second: _Point) -> bool:
    return all((first[i] * second[2] - second[i] * first[2]) % _P == 0 for i in (0, 1))


def _point_at(y: int, odd: int) -> _Point:
    square = (y * y - 1) * pow(_D * y * y + 1, -1, _P) % _P
    x = pow(square, (_P + 3) // 8, _P)
    if (x * x - square) % _P:
        x = x * _ROOT_OF_MINUS_ONE % _P
    if y >= _P or (x * x - square) % _P or (odd and not x):
        raise ValueError("not a point of the curve")
    return (x if x % 2 == odd else _P - x, y, 1)


def _decode(data: bytes) -> _Point:
    odd, y = divmod(int.from_bytes(data, "little"), 2**255)
    return _point_at(y, odd)


_BASE = _point_at(4 * pow(5, -1, _P) % _P, 0)


def verify(public_key: bytes, message: bytes, signature: bytes) -> bool:
    if len(public_key) != 32 or len(signature) != 64:
        return False
    try:
        key, commitment = _decode(public_key), _decode(signature[:32])
    except ValueError:
        return False
    response = int.from_bytes(signature[32:], "little")
    # Anyone can sign for a key of small order, such as 32 zero bytes left as a placeholder.
    if response >= _ORDER or _same(_times(8, key), _NEUTRAL):
        return False
    challenge = int.from_bytes(sha512(signature[:32] + public_key + message).digest(), "little")
    return _same(_times(response, _BASE), _add(commitment, _times(challenge % _ORDER, key)))
