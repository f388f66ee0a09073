"""Ed25519 signatures that satisfy the equation, but with a point of small order."""

import hashlib

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from subgrant import Authority, Guard, wire

from . import forge

ORDER = 2**252 + 27742317777372353535851937790883648493
IDENTITY, BASE = b"\1" + bytes(31), b"\x58" + b"\x66" * 31
SEED = bytes(range(32))


def number(data):
    return int.from_bytes(data, "little")


def with_small_r(message):
    public = bytes.fromhex(wire.SigningKey.parse(SEED.hex()).public_key.to_hex())
    secret = number(hashlib.sha512(SEED).digest()[:32]) & (2**254 - 8) | 2**254
    challenge = number(hashlib.sha512(IDENTITY + public + message).digest())
    return public, IDENTITY + (challenge * secret % ORDER).to_bytes(32, "little")


def with_small_key(message):
    return IDENTITY, BASE + (1).to_bytes(32, "little")


@pytest.mark.parametrize("sign", [with_small_r, with_small_key])
def test_a_point_of_small_order_is_refused(crm, sign):
    (token,) = crm.mint(Guard.issue("a", Authority({"crm.read"}))).tokens
    signed = token.rpartition(".")[0]
    public, signature = sign(signed.encode())
    Ed25519PublicKey.from_public_bytes(public).verify(signature, signed.encode())

    verifier = wire.Verifier(public, store=":memory:")
    forged = [f"{signed}.{forge.b64(signature)}"]
    assert forge.refusal(verifier.verify, forged) == "signature_invalid"
