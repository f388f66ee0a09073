"""The exact edges of a token's times, sizes and bounds."""

import contextlib
import json
import time
from functools import partial
from warnings import catch_warnings, simplefilter

import pytest

from subgrant import Authority, CallLimit, Gate, Guard, evidence, wire
from subgrant._native import bind_task, check_task

from . import forge
from .conftest import REQUEST, Service
from .forge import claims, detail, refusal

READ = Authority({"crm.read"})
NOW = int(time.time())
URL = "https://a.example/status/chain"


@pytest.fixture(autouse=True)
def now(monkeypatch):
    """A token lasts ten minutes, and a test may start later than that after it is collected."""
    monkeypatch.setitem(globals(), "NOW", int(time.time()))


def chain_of(crm, *edits, **terms):
    """A chain with one token for each edit."""
    chain = crm.mint(Guard.issue("a", READ), **terms)
    for _ in edits[1:]:
        chain = chain.narrow(crm.key, READ)
    tokens, keys = chain.tokens, [crm.key] * len(edits)
    for place, edit in enumerate(edits):
        tokens = forge.edited(tokens, keys, place, claims(iat=NOW, exp=NOW + 600))
        tokens = forge.edited(tokens, keys, place, edit)
    return tokens


def test_a_floor_may_be_raised_and_not_lowered(crm):
    def floors(*values):
        return chain_of(crm, *(detail(constraints=[{"key": "age", "min": v}]) for v in values))

    assert refusal(crm.accept, floors(18, 17)) == "not_narrower"
    for floor in 18, 21:
        guard = crm.accept(floors(18, floor))
        verdicts = [bool(guard.check("crm.read", context={"age": floor + n})) for n in (-1, 0)]
        assert verdicts == [False, True]
        (written,) = forge.read(crm.mint(guard).tokens[-1])[1]["authorization_details"]
        assert written["constraints"] == [{"key": "age", "min": floor}]


def test_a_count_of_one_scope_travels_as_the_drafts_constraint(crm):
    sender = Guard.issue("a", Authority({"crm.*"}, [CallLimit(1, applies_to="crm.write")]))
    chain = crm.mint(sender)
    (written,) = forge.read(chain.tokens[0])[1]["authorization_details"]
    assert written["constraints"] == [{"key": "max_calls[crm.write]", "max_subtree": 1}]
    guard = crm.accept(chain)
    verdicts = [bool(guard.check(scope)) for scope in ["crm.write", "crm.read"] * 2]
    assert verdicts == [True, True, False, True]


def test_a_token_is_valid_from_its_nbf_and_may_be_issued_a_minute_ahead(crm):
    assert crm.verifier.verify(chain_of(crm, claims(nbf=NOW)), now=NOW)
    assert crm.verifier.verify(chain_of(crm, claims(iat=NOW + 60)), now=NOW)
    assert refusal(crm.verifier.verify, chain_of(crm, claims(iat=NOW + 61)), now=NOW) == "expired"


def test_a_chain_that_was_valid_is_still_refused_outside_its_time(crm):
    chain = chain_of(crm, claims(nbf=NOW))
    assert crm.verifier.verify(chain, now=NOW + 1)
    assert crm.verifier.verify(chain, now=NOW + 599)
    for now in NOW - 1, NOW + 600:
        assert refusal(crm.verifier.verify, chain, now=now) == "expired"


def test_a_tokens_life_is_its_authoritys_ttl(crm):
    assert crm.verifier.verify(chain_of(crm, claims())).authority.ttl == 600


def test_a_child_may_live_as_long_as_its_parent_and_no_longer(key):
    old = Service(key, profile="01")
    same, longer = (chain_of(old, claims(), claims(iat=NOW - early)) for early in (0, 1))
    assert old.verifier.verify(same, now=NOW).profile == "01"
    assert refusal(old.verifier.verify, longer, now=NOW) == "not_narrower"


def test_the_token_that_names_another_principal_is_named(crm):
    with pytest.raises(wire.TokenError, match="token 2 names another principal"):
        crm.verifier.verify(chain_of(crm, claims(), claims(), claims(sub="eve")))


def test_a_bound_token_is_for_its_audience_under_either_profile(key):
    for profile in "01", "02":
        crm = Service(key, profile=profile)
        assert refusal(crm.accept, chain_of(crm, claims(aud="mail"))) == "audience_mismatch"


@pytest.mark.parametrize(("eddsa", "name"), [(False, "Ed25519"), (True, "EdDSA")])
def test_a_proof_names_its_algorithm_as_the_token_does(crm, eddsa, name):
    chain = crm.mint(Guard.issue("a", READ), eddsa=eddsa)
    written = chain.tokens[0], chain.present(crm.key, REQUEST)["proof"]
    assert [forge.read(each)[0]["alg"] for each in written] == [name, name]


def test_a_verifier_accepts_only_the_algorithms_on_its_list(key):
    sender, holder = Guard.issue("a", READ), wire.SigningKey.generate("ES256")
    new, old = (Service(key, algorithms=[name]) for name in ("Ed25519", "EdDSA"))
    for service, eddsa in (new, False), (old, True):
        chain = service.mint(sender, eddsa=eddsa)
        assert service.accept(chain).check("crm.read")
        assert refusal(service.accept, service.mint(sender, eddsa=not eddsa)) == "signature_invalid"
        later = chain.narrow(key, READ, eddsa=not eddsa)
        assert refusal(service.verifier.verify, later) == "signature_invalid"

    held = new.mint(sender, holder=holder.public_key)
    assert refusal(new.accept, held, holder) == "holder_binding_failed"
    assert Service(key, algorithms=["Ed25519", "ES256"]).accept(held, holder).check("crm.read")

    fetch = {"status_urls": [URL], "fetch_status": lambda url: wire.status_list(sender, key, url)}
    listed = old.mint(sender, eddsa=True, status_url=URL)
    assert refusal(Service(key, algorithms=["EdDSA"], **fetch).accept, listed) == "status_unknown"
    assert Service(key, **fetch).accept(listed).check("crm.read")

    for names in [], ["none"], ["ed25519"], ["ES256", "RS256"]:
        with pytest.raises(ValueError, match="Ed25519, EdDSA, ES256, HS256"):
            Service(key, algorithms=names)


def test_the_command_takes_a_list_of_algorithms(crm, command):
    chain = json.dumps(crm.mint(Guard.issue("a", READ), eddsa=True).tokens)
    verify = ["token", "verify", "-", "--pubkey", crm.key.public_key.to_hex()]
    flags = [], ["--alg=ES256", "--alg=EdDSA"], ["--alg=Ed25519"], ["--alg=none"]
    assert [command(*verify, *each, input=chain).returncode for each in flags] == [0, 0, 2, 1]


def test_a_cnf_must_name_a_key(crm):
    jwk = crm.key.public_key.to_jwk()
    odd = [{name: value} for name in ("jkt", "jwk", "x5t#S256") for value in (None, 1, "", [], {})]
    for cnf in [*odd, {"jkt": None, "jwk": jwk}, {"jkt": "T", "jwk": "x"}, {"kid": "a"}]:
        for edits in [claims(cnf=cnf)], [claims(cnf=cnf), claims()]:
            assert refusal(crm.verifier.verify, chain_of(crm, *edits)) == "malformed", cnf
    assert crm.accept(chain_of(crm, claims(cnf={"jwk": jwk, "kid": None}))).check("crm.read")


def test_a_short_secret_is_warned_of_wherever_it_is_given(tmp_path, command):
    root, bundle = Guard.issue("a", READ), tmp_path / "b.json"
    for size, warnings in (31, 1), (32, 0):
        secret, file = b"k" * size, tmp_path / f"{size}.jwk"
        file.write_text(json.dumps({"kty": "oct", "k": forge.b64(secret)}))
        for give in (
            partial(wire.SigningKey.hs256, secret),
            partial(wire.VerifyingKey.hs256, secret),
            partial(wire.SigningKey.load, file),
            partial(wire.SigningKey.parse, file.read_text()),
            partial(evidence.export, root, bundle, key=file),
            partial(evidence.export, root, bundle, hs256_key=secret),
            partial(evidence.verify, bundle, hs256_key=secret),
        ):
            with catch_warnings(record=True) as caught:
                simplefilter("always")
                give()
            assert ["under 32 bytes" in str(it.message) for it in caught] == [True] * warnings
        ran = command("verify", bundle, "--open", "--hs256-key", secret.hex())
        assert (ran.returncode, ran.stderr.count("under 32 bytes")) == (0, warnings)


def test_a_proof_from_the_edge_of_its_minute_is_still_used_only_once(crm):
    presented = crm.mint(Guard.issue("a", READ)).present(crm.key, REQUEST)

    def made(seconds):
        edit = claims(iat=time.time() + seconds, jti=str(seconds))
        return {**presented, "proof": forge.edited([presented["proof"]], [crm.key], 0, edit)[0]}

    for seconds in -30, 30:
        assert crm.verifier.accept(proof := made(seconds), REQUEST)
        assert refusal(crm.verifier.accept, proof, REQUEST) == "holder_binding_failed"
    for seconds in -90, 90:
        assert refusal(crm.verifier.accept, made(seconds), REQUEST) == "holder_binding_failed"


def test_a_busy_token_forgets_no_fresh_proof(crm):
    chain = crm.mint(Guard.issue("a", READ))
    proofs = [chain.present(crm.key, REQUEST) for _ in range(70)]
    assert all(crm.verifier.accept(proof, REQUEST) for proof in proofs)
    assert refusal(crm.verifier.accept, proofs[0], REQUEST) == "holder_binding_failed"


def test_a_key_that_was_seen_stands_for_no_other(crm):
    presented = crm.mint(Guard.issue("a", READ)).present(crm.key, REQUEST)
    assert crm.verifier.accept(presented, REQUEST)
    edits = forge.header(jwk=wire.SigningKey.generate().public_key.to_jwk()), claims(jti="new")
    for edit in edits:
        (presented["proof"],) = forge.edited([presented["proof"]], [crm.key], 0, edit)
    assert refusal(crm.verifier.accept, presented, REQUEST) == "holder_binding_failed"


def test_a_header_that_was_seen_needs_its_keys_signature_each_time(crm):
    chain, other = crm.mint(Guard.issue("a", READ)), wire.SigningKey.generate()
    assert crm.accept(chain)
    presented = chain.present(crm.key, REQUEST)
    (presented["proof"],) = forge.edited([presented["proof"]], [other], 0, claims(jti="new"))
    assert refusal(crm.verifier.accept, presented, REQUEST) == "holder_binding_failed"


def test_each_key_that_presents_a_chain_names_itself(crm):
    chain = crm.mint(Guard.issue("a", READ))
    assert refusal(crm.accept, chain, wire.SigningKey.generate()) == "holder_binding_failed"
    assert crm.accept(chain)


def test_a_task_is_bound_to_the_token_that_began_it(crm):
    first = crm.mint(Guard.issue("a", READ))
    guard, other = crm.accept(first), crm.accept(first.narrow(crm.key, READ))
    for each in guard, guard, guard.delegate("own", READ):
        bind_task(each, "t1")
    check_task(guard, "t1")
    assert refusal(check_task, guard, "t2") == refusal(check_task, other, "t1") == "task_mismatch"
    other.revoke()
    bind_task(other, "t3")
    assert evidence.verify(guard.audit_log().entries)


def test_a_run_that_only_has_a_tokens_name_is_not_the_tokens(key, tmp_path):
    crm = Service(key, store=tmp_path)
    ours, theirs = (crm.mint(Guard.issue("a", Authority({s}))) for s in ("crm.read", "crm.*"))
    name, other = Service(key).accept(ours).chain_id, crm.accept(theirs).chain_id
    (tmp_path / f"runs/{name}.jsonl").write_bytes((tmp_path / f"runs/{other}.jsonl").read_bytes())
    with pytest.raises((ValueError, OSError)):
        crm.accept(ours)


def test_a_service_in_memory_forgets_no_live_token(crm):
    chains = [
        crm.mint(Guard.issue("a", Authority({"crm.read"}, [CallLimit(1)]))) for _ in range(70)
    ]
    for expected in True, False:
        assert {bool(crm.accept(chain).check("crm.read")) for chain in chains} == {expected}


def test_a_token_whose_time_here_is_over_is_expired_and_not_revoked(crm):
    agents = {"desk": {"scopes": ["crm.read"], "ttl": 0.05}}
    gate = Gate({"version": 1, "root": "desk", "tools": {}, "agents": agents}, ":memory:")
    chain = crm.mint(Guard.issue("a", READ))

    def attempt():
        return crm.verifier.run(gate, chain.present(crm.key, REQUEST), REQUEST)

    with contextlib.suppress(wire.TokenError):
        attempt()
    time.sleep(0.06)
    assert refusal(attempt) == "expired"


@pytest.mark.parametrize("ttl", [0, -1, float("inf"), float("nan")])
def test_a_status_list_needs_a_ttl(key, ttl):
    with pytest.raises(ValueError, match="ttl must be more than 0"):
        wire.status_list(Guard.issue("a", READ), key, URL, ttl=ttl)


def test_a_status_list_ends_after_its_ttl(key):
    _, listed = forge.read(wire.status_list(Guard.issue("a", READ), key, URL, ttl=30))
    assert 30 <= listed["exp"] - listed["iat"] <= 31


@pytest.mark.parametrize(
    ("members", "believed"),
    [
        ({"iat": 60}, True),
        ({"iat": 61}, False),
        ({"nbf": 61}, False),
        ({"ttl": 0}, False),
        ({"note": "x" * (2 << 20)}, True),
        ({"note": "x" * (4 << 20)}, False),
    ],
)
def test_the_edges_of_a_status_list(key, members, believed):
    times = {name: NOW + members[name] for name in ("iat", "nbf") if name in members}
    listed = forge.status_list(key, URL, b"\0", **{"iat": NOW, **members, **times})
    crm = Service(key, status_urls=[URL], fetch_status=lambda _: listed)
    chain = chain_of(crm, claims(), status_url=URL)
    if believed:
        assert crm.verifier.verify(chain, now=NOW)
    else:
        assert refusal(crm.verifier.verify, chain, now=NOW) == "status_unknown"


def test_one_list_does_not_push_another_out(key):
    root, fetched = Guard.issue("a", READ), []

    def fetch(url):
        fetched.append(url)
        return wire.status_list(root, key, url)

    crm, urls = Service(key, status_urls=[URL], fetch_status=fetch), [f"{URL}/1", f"{URL}/2"]
    for url in urls * 2:
        assert crm.accept(crm.mint(root, status_url=url))
    assert fetched == urls
