"""Chains of three tokens, each signed by its parent's holder, from Python."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import attenu_guard
import biscuit_auth
import tenuo
from attenu_guard import wire as attenu_wire
from harness import Row, Sample, cpu

import subgrant
from subgrant import wire

FRESH = 300
LIMITS = (100_000, 50_000, 5_000)
ARGS = {"rows": 4200, "egress": "none"}


def authority(library: Any, rows: int, **profile: str) -> Any:
    ceilings = [library.RowLimit(rows), library.EgressRank("internal")]
    return library.Authority(scopes={"crm.read"}, ceilings=ceilings, ttl=3600, **profile)


def our_chain(root: wire.SigningKey) -> tuple[wire.Chain, wire.SigningKey]:
    guard = subgrant.Guard.issue("root", authority(subgrant, LIMITS[0]))
    key = wire.SigningKey.generate()
    chain = wire.mint(guard, root, audience="crm", holder=key.public_key)
    for rows in LIMITS[1:]:
        holder = wire.SigningKey.generate()
        chain, key = chain.narrow(key, authority(subgrant, rows), holder=holder.public_key), holder
    return chain, key


def tenuo_chain(root: Any) -> tuple[list[Any], Any]:
    def bounds(rows: int) -> dict[str, Any]:
        return {"rows": tenuo.Range.max_value(rows), "egress": tenuo.OneOf(["none", "internal"])}

    key = tenuo.SigningKey.generate()
    builder = tenuo.Warrant.mint_builder().capability("crm_read", **bounds(LIMITS[0]))
    chain = [builder.holder(key.public_key).ttl(3600).mint(root)]
    for rows in LIMITS[1:]:
        holder = tenuo.SigningKey.generate()
        grant = chain[-1].grant_builder().capability("crm_read", **bounds(rows))
        chain.append(grant.holder(holder.public_key).grant(key))
        key = holder
    return chain, key


def fresh(make: Callable[[], Any], verify: Callable[[Any], Any]) -> Sample:
    """Verifies chains from their text, each of them once, so that no cache helps."""

    def setup() -> dict[str, Any]:
        # The harness warms up on a twentieth more.
        return {"verify": verify, "chains": [make() for _ in range(FRESH + FRESH // 20)]}

    return cpu("verify(chains.pop())", setup, FRESH)


def our_fresh() -> Sample:
    root = wire.SigningKey.generate()
    verifier = wire.Verifier(root.public_key, audience="crm", store=":memory:")
    return fresh(lambda: our_chain(root)[0].tokens, verifier.verify)


def biscuit_fresh(authorizes: bool) -> Sample:
    """Reading a biscuit checks its signatures. Its expiry and narrowing wait for an authorizer."""
    root = biscuit_auth.KeyPair()
    public = root.public_key
    bounds = 'check if rows($n), $n <= %d; check if egress($e), ["none", "internal"].contains($e);'
    request: Any = biscuit_auth.AuthorizerBuilder(
        'rows(4200); egress("none"); allow if right("crm.read");'
    )
    # Its deadline of a millisecond fails on a busy machine.
    limits = request.limits()
    limits.max_time *= 1000
    request.set_limits(limits)

    def make() -> Any:
        first = biscuit_auth.BiscuitBuilder('right("crm.read");' + bounds % LIMITS[0])
        token = first.build(root.private_key)
        for rows in LIMITS[1:]:
            token = token.append(biscuit_auth.BlockBuilder(bounds % rows))
        return token.to_base64()

    def verify(text: str) -> Any:
        token = biscuit_auth.Biscuit.from_base64(text, public)
        return request.build(token).authorize() if authorizes else token

    return fresh(make, verify)


def tenuo_fresh() -> Sample:
    root = tenuo.SigningKey.generate()
    authorizer = tenuo.Authorizer(trusted_roots=[root.public_key])
    return fresh(
        lambda: tenuo.encode_warrant_stack(tenuo_chain(root)[0]),
        lambda text: authorizer.verify_chain(tenuo.decode_warrant_stack_base64(text)),
    )


def attenu_fresh() -> Sample:
    signer, now = attenu_wire.Ed25519Signer.generate(), int(time.time())

    def make() -> Any:
        guard = attenu_guard.Guard.issue("root", authority(attenu_guard, LIMITS[0], profile="02"))
        for rows in LIMITS[1:]:
            guard = guard.delegate("agent", authority(attenu_guard, rows, profile="02"), "task")
        bound = {"principal": "ana", "aud": "crm", "cnf": {"jkt": "T"}}
        return attenu_wire.serialize_chain(guard, signer, iat=now, draft="02", **bound)

    return fresh(make, lambda it: attenu_wire.load(it, signer, now=now, draft="02", audience="crm"))


def our_repeat(store: Path | str) -> Sample:
    """Both ends: sign a proof of the call, check it and refuse a replay, then decide and record."""

    def setup() -> dict[str, Any]:
        root = wire.SigningKey.generate()
        verifier = wire.Verifier(root.public_key, audience="crm", store=store)
        chain, key = our_chain(root)

        def call() -> None:
            presented = chain.present(key, wire.Request.call("crm_read", ARGS))
            guard = verifier.accept(presented, wire.Request.call("crm_read", ARGS))
            guard.enforce("crm.read", context=ARGS)

        return {"call": call}

    return cpu("call()", setup, 1000)


def tenuo_repeat() -> dict[str, Any]:
    root = tenuo.SigningKey.generate()
    authorizer = tenuo.Authorizer(trusted_roots=[root.public_key])
    chain, key = tenuo_chain(root)

    def call() -> None:
        proof = chain[-1].sign(key, "crm_read", ARGS, int(time.time()))
        authorizer.check_chain(chain, "crm_read", ARGS, bytes(proof))

    return {"call": call}


def rows(scratch: Path) -> Iterator[Row]:
    peers = {
        "biscuit-python, signatures alone": biscuit_fresh(authorizes=False),
        "biscuit-python, with its checks": biscuit_fresh(authorizes=True),
        "tenuo": tenuo_fresh(),
        "attenu-guard": attenu_fresh(),
    }
    yield Row("Verify a fresh chain of 3 tokens", our_fresh(), peers)
    for name, store in ("memory", ":memory:"), ("file", scratch):
        yield Row(
            f"Sign and check a call on a chain already seen, {name} ledger",
            our_repeat(store),
            {"tenuo": cpu("call()", tenuo_repeat, 1000)},
        )
