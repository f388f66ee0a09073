"""Writes tokens with none of the product's checks, as a faulty or dishonest peer would."""

import base64
import hashlib
import json
import zlib

import pytest

from subgrant import wire


def b64(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def unb64(text):
    return base64.urlsafe_b64decode(text + "==")


def jcs(value):
    return json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False).encode()


def digest(text):
    return b64(hashlib.sha256(text.encode()).digest())


def read(token):
    header, claims, _ = token.split(".")
    return json.loads(unb64(header)), json.loads(unb64(claims))


def sign(key, header, claims):
    """`claims` may be bytes, which are written as they are."""
    signed = b64(jcs(header)) + "." + b64(claims if isinstance(claims, bytes) else jcs(claims))
    return signed + "." + b64(key.sign(signed.encode()))


def edited(tokens, keys, index, edit):
    """The chain with one token changed by `edit(header, claims)`, and all from there signed anew.

    `edit` may return the bytes to write in place of the claims.
    """
    tokens = list(tokens)
    index %= len(tokens)
    for place in range(index, len(tokens)):
        header, claims = read(tokens[place])
        written = edit(header, claims) if place == index else None
        if place > index:
            claims["par_hash"] = digest(tokens[place - 1].rpartition(".")[0])
        tokens[place] = sign(keys[place], header, written if isinstance(written, bytes) else claims)
    return tokens


def claims(**members):
    return lambda _, all: all.update(members)


def without(name):
    return lambda _, all: all.pop(name, None)


def header(**members):
    return lambda all, _: all.update(members)


def detail(**members):
    return lambda _, all: all["authorization_details"][0].update(members)


def constraints(change):
    def edit(_, all):
        (first,) = all["authorization_details"]
        first["constraints"] = change(first["constraints"])

    return edit


def text(old, new):
    return lambda _, all: jcs(all).replace(old, new, 1)


def status_list(key, url, statuses, *, bits=1, **members):
    listed = {"bits": bits, "lst": b64(zlib.compress(statuses))}
    header = {"alg": key.public_key.alg, "typ": "statuslist+jwt"}
    return sign(key, header, {"sub": url, "status_list": listed, **members})


def refusal(attempt, *args, **kwargs):
    """The name by which `attempt` refuses."""
    with pytest.raises(wire.TokenError) as refused:
        attempt(*args, **kwargs)
    assert str(refused.value).startswith(refused.value.reason + ": ")
    return refused.value.reason
