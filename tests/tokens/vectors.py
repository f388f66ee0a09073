"""Makes the conformance vectors: in `tests`, `python -m tokens.vectors > tokens/vectors.json`.

Valid chains come from the product, faults are edited in, and each verdict is stated here.
"""

import json
import sys
import time

from subgrant import Authority, Budget, EgressRank, Guard, RowLimit, wire

from . import forge
from .forge import claims, constraints, detail, header, text, without

ROOT, B, C, STRANGER = (wire.SigningKey.parse(f"{seed:02}" * 32) for seed in (1, 2, 3, 4))
URL = "https://crm.example/query"
LIST_URL = "https://a.example/status/run"
TOOL_CALL = {"name": "crm_query", "arguments": {"limit": 5}}


def chain_of_three(first=ROOT, **terms):
    """`first` hands to B, B narrows to C, and C narrows for itself. Also gives the sender."""
    scopes = {"crm.*": None, "pay.refund": {"args": {"amount": {"max": 500}, "*": "any"}}}
    ceilings = [RowLimit(1000), EgressRank("internal"), Budget("spend", 100)]
    sender = Guard.issue("a", Authority(scopes, ceilings, ttl=600), chain_id="run")
    chain = wire.mint(sender, first, audience="crm", holder=B.public_key, agent="b", **terms)
    request = Authority({"crm.read", "pay.refund"}, [RowLimit(100)], ttl=300)
    chain = chain.narrow(B, request, holder=C.public_key, agent="c")
    return chain.narrow(C, Authority({"crm.read", "pay.refund"}, [RowLimit(10)])), sender


def chain_cases(tokens, now):
    def edit(index, change, keys=(ROOT, B, C)):
        return forge.edited(tokens, keys, index, change)

    def loosen(all):
        return json.loads(json.dumps(all).replace("500", "501"))

    def drop(kind):
        return constraints(lambda all: [each for each in all if kind not in each])

    def add(constraint):
        return constraints(lambda all: [*all, constraint])

    other, _ = chain_of_three()
    root_claims = forge.read(tokens[0])[1]
    strangers = {"jwk": STRANGER.public_key.to_jwk()}
    return {
        "valid": {
            "holder keys": tokens,
            "a leading part": tokens[:2],
            "the root's key on every token": edit(1, claims(), (ROOT, ROOT, ROOT)),
            "Ed25519 named EdDSA": edit(0, header(alg="EdDSA")),
            "no c14n": edit(2, lambda all, _: all.pop("c14n")),
            "a claim that is not known": edit(2, claims(note="é")),
            "several audiences": edit(2, claims(aud=["mail", "crm"])),
            "a constraint of an unknown type": edit(2, add({"key": "k", "weekdays": True})),
        },
        "malformed": {
            "empty": [],
            "two parts": [tokens[0].rpartition(".")[0]],
            "padding": [tokens[0] + "=="],
            "no first token": edit(1, claims(), (ROOT, ROOT, C))[1:],
            "no cnf": edit(2, without("cnf")),
            "empty sub": edit(0, claims(sub="")),
            "a number out of range": edit(2, claims(note=2**53)),
            "two details": edit(2, claims(authorization_details=[{}, {}])),
            "a detail with a ttl": edit(2, detail(ttl=5)),
            "a bad scope": edit(2, detail(scopes=["crm.r*"])),
            "a repeated constraint": edit(2, add({"key": "max_rows", "max": 1})),
            "two types in one constraint": edit(2, add({"key": "k", "min": 1, "max": 2})),
            "a count under max": edit(2, add({"key": "max_calls", "max": 2})),
            "another typ": edit(2, header(typ="JWT")),
            "crit": edit(2, header(crit=["x"])),
            "a repeated jti": edit(2, claims(jti=root_claims["jti"])),
        },
        "non_finite": {
            word: edit(2, text(b'"del_depth":2', b'"del_depth":' + word.encode()))
            for word in ("NaN", "Infinity", "-Infinity", "1e999")
        },
        "duplicate_member": {"twice aud": edit(2, text(b"{", b'{"aud":"mail",'))},
        "non_canonical": {
            "a space": edit(2, text(b"{", b"{ ")),
            "2.0": edit(2, text(b'"del_depth":2', b'"del_depth":2.0')),
            "a lone surrogate": edit(2, text(b'"crm"', b'"\\ud800"')),
        },
        "signature_invalid": {
            "an untrusted root": edit(0, claims(), (STRANGER, B, C)),
            "a child signed by a stranger": edit(2, header(**strangers), (ROOT, B, STRANGER)),
            "a child signed by its own holder": edit(
                1, header(jwk=C.public_key.to_jwk()), (ROOT, C, C)
            ),
            "alg none": [edit(0, header(alg="none"))[0].rpartition(".")[0] + "."],
            "the public key as an HS256 secret": edit(
                0,
                header(alg="HS256"),
                (wire.SigningKey.hs256(bytes.fromhex(ROOT.public_key.to_hex())), B, C),
            ),
        },
        "par_hash_mismatch": {
            "a spliced parent": [other.tokens[0], *tokens[1:]],
            "no par_hash": edit(2, without("par_hash")),
        },
        "depth_invalid": {
            "too long for the root": edit(0, claims(del_max_depth=2)),
            "too long for a child": edit(1, claims(del_max_depth=2)),
            "a wrong del_depth": edit(2, claims(del_depth=1)),
            "true for 1": edit(1, claims(del_depth=True)),
        },
        "principal_altered": {"another sub": edit(2, claims(sub="eve"))},
        "not_narrower": {
            "a wider scope": edit(2, detail(scopes=["crm.*"])),
            "a dropped ceiling": edit(2, drop("max")),
            "a dropped budget": edit(2, drop("max_subtree")),
            "a dropped rule": edit(2, drop("subgrant_authority")),
            "a widened rule": edit(2, constraints(loosen)),
            "a raised del_max_depth": edit(2, claims(del_max_depth=8)),
        },
        "expired": {
            "past": edit(2, claims(exp=now - 1)),
            "exactly now": edit(2, claims(exp=now)),
            "not yet": edit(2, claims(nbf=now + 1)),
            "after its parent": edit(2, claims(exp=root_claims["exp"] + 1)),
            "issued in the future": edit(2, claims(iat=now + 100)),
        },
        "audience_mismatch": {"another audience": edit(2, claims(aud="mail"))},
    }


def proof_cases(chain, now):
    http = {"method": "POST", "url": URL}
    mcp = {"method": "tools/call", "params": TOOL_CALL}
    proof = chain.present(C, wire.Request.http(**http))["proof"]
    call = chain.present(C, wire.Request.mcp(**mcp))["proof"]

    def edit(change, proof=proof):
        return forge.edited([proof], [C], 0, change)[0]

    refused = {
        "no proof": (None, http),
        "a stranger's key": (chain.present(STRANGER, wire.Request.http(**http))["proof"], http),
        "a parent's key": (chain.present(B, wire.Request.http(**http))["proof"], http),
        "another method": (proof, {**http, "method": "PUT"}),
        "another URL": (proof, {**http, "url": URL + "/all"}),
        "another token": (edit(claims(ath=forge.digest(chain.tokens[1]))), http),
        "an old proof": (edit(claims(iat=now - 61)), http),
        "a private key in the header": (edit(lambda all, _: all["jwk"].update(d="AA")), http),
        "another typ of proof": (edit(header(typ="JWT")), http),
        "other arguments": (call, {**mcp, "params": {**TOOL_CALL, "arguments": {"limit": 6}}}),
        "another tool": (call, {**mcp, "params": {**TOOL_CALL, "name": "crm_export"}}),
        "a call for another audience": (edit(claims(htu="mail"), call), mcp),
    }
    accepted = {
        "an HTTP proof": (proof, http),
        "a URL spelled otherwise": (proof, {**http, "url": "HTTPS://CRM.example:443/query?q#f"}),
        "a tool call's proof": (call, mcp),
    }
    for verdict, cases in ("valid", accepted), ("holder_binding_failed", refused):
        for name, (given, request) in cases.items():
            yield name, verdict, {"chain": chain.tokens, "proof": given, "request": request}


def status_cases(now):
    chain, sender = chain_of_three(status_url=LIST_URL)
    valid = wire.status_list(sender, ROOT, LIST_URL)
    sender.revoke()

    def listed(statuses, key=ROOT, url=LIST_URL, **members):
        return [forge.status_list(key, url, statuses, **{"iat": now, **members})]

    cases = [
        ("a valid status", "valid", [valid]),
        ("a revoked first token", "revoked", [wire.status_list(sender, ROOT, LIST_URL)]),
        ("suspended", "revoked", listed(b"\2", bits=2)),
        ("a status of the application's", "status_unknown", listed(b"\3", bits=2)),
        ("no list", "status_unknown", []),
        ("a list past its exp", "status_unknown", listed(b"\0", exp=now)),
        ("a day-old list with no exp", "status_unknown", listed(b"\0", iat=now - 86_400)),
        ("a list signed by a holder", "status_unknown", listed(b"\0", key=C)),
        ("an index past the end", "status_unknown", listed(b"")),
    ]
    for name, verdict, lists in cases:
        yield name, verdict, {"chain": chain.tokens, "status_lists": lists}


def generate():
    (chain, _), now = chain_of_three(), int(time.time())
    es256 = wire.SigningKey.generate("ES256")
    cases = [
        (name, verdict, {"chain": tokens})
        for verdict, named in chain_cases(chain.tokens, now).items()
        for name, tokens in named.items()
    ]
    cases.append(("an ES256 root", "valid", {"chain": chain_of_three(es256)[0].tokens}))
    cases += [*proof_cases(chain, now), *status_cases(now)]
    return {
        "profile": "02",
        "now": now,
        "audience": "crm",
        "trusted": [ROOT.public_key.to_jwk(), es256.public_key.to_jwk()],
        "cases": [{"name": name, "verdict": verdict, **rest} for name, verdict, rest in cases],
    }


if __name__ == "__main__":
    json.dump(generate(), sys.stdout, indent=1)
    print()
