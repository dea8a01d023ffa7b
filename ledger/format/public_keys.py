"""Ed25519 public keys: their spelling, their ids, and checking a signature."""

from binascii import a2b_base64, b2a_base64
from functools import lru_cache
from hashlib import sha256

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

_load = lru_cache(maxsize=256)(Ed25519PublicKey.from_public_bytes)
_FIELD_PRIME = 2**255 - 19
_ORDER_EIGHT_Y = 0x7A03AC9277FDC74EC6CC392CFA53202A0F67100D760B3CBA4FD84D3D706A17C7
# Anyone can forge signatures for the eight points of small order. These are their y coordinates.
_SMALL_ORDER_Y = {0, 1, _FIELD_PRIME - 1, _ORDER_EIGHT_Y, _FIELD_PRIME - _ORDER_EIGHT_Y}


def to_base64(raw: bytes) -> str:
    return b2a_base64(raw, newline=False).decode()


def from_base64(text: str) -> bytes:
    """Decode standard base64, raising ValueError for any but the canonical spelling."""
    raw = a2b_base64(text)
    if to_base64(raw) != text:
        raise ValueError("not canonical base64")
    return raw


def to_base64url(raw: bytes) -> str:
    return to_base64(raw).rstrip("=").replace("+", "-").replace("/", "_")


def from_base64url(text: str) -> bytes:
    """Decode unpadded base64url, raising ValueError for any but the canonical spelling."""
    raw = a2b_base64(text.replace("-", "+").replace("_", "/") + "==")
    if to_base64url(raw) != text:
        raise ValueError("not canonical base64url")
    return raw


def key_id(public_key: bytes) -> str:
    """The RFC 7638 thumbprint of the key's JWK."""
    jwk = f'{{"crv":"Ed25519","kty":"OKP","x":"{to_base64url(public_key)}"}}'
    return to_base64url(sha256(jwk.encode()).digest())


def parse_public_key(text: str) -> bytes:
    """Decode a key that is fit to be granted, or raise ValueError with the reason."""
    try:
        raw = from_base64url(text)
    except ValueError:
        raw = b""
    if len(raw) != 32:
        raise ValueError("the public key is not 32 bytes in canonical base64url")
    y = int.from_bytes(raw, "little") & (2**255 - 1)
    if y >= _FIELD_PRIME or y in _SMALL_ORDER_Y:
        raise ValueError("the public key is a point of small order, or is not reduced")
    return raw


def signature_holds(public_key: bytes, signature: bytes, message: bytes) -> bool:
    try:
        _load(public_key).verify(signature, message)
    except (InvalidSignature, ValueError):
        return False
    return True
