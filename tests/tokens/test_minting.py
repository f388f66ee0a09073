import json
import pickle
import random
import time

import pytest
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from subgrant import (
    Allow,
    Authority,
    AuthorityError,
    Budget,
    CallLimit,
    Deny,
    EgressRank,
    Gate,
    Guard,
    Prefix,
    RowLimit,
    wire,
)

from . import forge
from .conftest import REQUEST, Service
from .forge import refusal

READ = Authority({"crm.read"})


def reasons(decision):
    return [reason.code for reason in decision.reasons]


def entries(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_a_valid_chain_is_no_authorization(crm):
    chain = crm.mint(Guard.issue("a", READ), principal="ana")
    valid = crm.verifier.verify(chain)
    assert (valid.agent, valid.principal, valid.profile) == ("a", "ana", "02")
    assert valid.authority.scopes == {"crm.read"}
    assert valid.unchecked == ("possession", "action")
    assert not hasattr(valid, "check")

    nameless = wire.Verifier(crm.key.public_key, store=":memory:")
    assert "audience" in nameless.verify(chain).unchecked
    assert refusal(nameless.accept, chain.present(crm.key, REQUEST), REQUEST) == "audience_mismatch"


def test_the_receivers_ledger_names_the_hop(key, tmp_path):
    root = Guard.issue("a", READ, chain_id="job", audit_path=tmp_path / "a.jsonl")
    crm = Service(key, store=tmp_path)
    guard = crm.accept(crm.mint(root.delegate("b", READ, "look")))
    mint = entries(tmp_path / "a.jsonl")[-1]
    origin = entries(tmp_path / "runs" / f"{guard.chain_id}.jsonl")[0]["origin"]
    assert (mint["event"], mint["node"], mint["audience"]) == ("mint", "job:n1", "crm")
    assert (origin["issuer"], origin["agent"]) == ("a", "b")
    assert origin["jti"].startswith("job:n1#")
    assert origin["token_hash"] == mint["token_hash"]


def test_a_node_that_cannot_act_cannot_mint(crm):
    class Clock:
        time = time.time()

        def now(self):
            return self.time

    clock = Clock()
    root = Guard.issue("a", READ, clock=clock)
    revoked, done = root.delegate("b", READ, ""), root.delegate("c", READ, "")
    expired = root.delegate("d", READ.with_ttl(10), "")
    revoked.revoke()
    done.complete()
    clock.time += 11
    for guard, why in (
        (revoked, "chain_revoked"),
        (done, "node_finalized"),
        (expired, "ttl_expired"),
    ):
        with pytest.raises(AuthorityError) as refused:
            crm.mint(guard)
        assert refused.value.reason == why


def test_a_token_ends_with_its_sender_and_the_time_is_now(crm):
    chain = crm.mint(Guard.issue("a", READ.with_ttl(100)), ttl=10_000)
    expires = crm.verifier.verify(chain).expires
    assert 90 < expires - time.time() <= 100
    assert refusal(crm.verifier.verify, chain, now=expires) == "expired"
    old = forge.edited(chain.tokens, [crm.key], 0, forge.claims(iat=0, exp=60))
    assert refusal(crm.verifier.verify, old) == "expired"
    assert crm.verifier.verify(old, now=59)


def test_a_received_guard_ends_with_its_token(crm):
    chain = crm.mint(Guard.issue("a", READ))
    ends = round(time.time() + 0.5, 3)
    guard = crm.accept(forge.edited(chain.tokens, [crm.key], 0, forge.claims(exp=ends)))
    child = guard.delegate("b", READ, "")
    time.sleep(max(ends - time.time(), 0) + 0.01)
    assert reasons(child.check("crm.read")) == ["expired"]


def test_only_the_holder_or_the_root_can_narrow(crm):
    holder, other = wire.SigningKey.generate(), wire.SigningKey.generate("ES256")
    chain = crm.mint(Guard.issue("a", Authority({"crm.*"})), holder=holder.public_key)
    with pytest.raises(ValueError, match="neither holds"):
        chain.narrow(other, READ)
    greedy = Authority({"crm.read", "iam.admin"})
    for signer in holder, crm.key:
        guard = crm.accept(chain.narrow(signer, greedy, holder=other.public_key), other)
        assert guard.authority.scopes == {"crm.read"}


def test_a_service_extends_the_chain_that_it_holds(key):
    b, c = wire.SigningKey.generate(), wire.SigningKey.generate()
    at_b = Service(key, audience="b", own_key=b.public_key)
    at_c = Service(key, audience="c", own_key=c.public_key)
    sender = Guard.issue("a", Authority({"crm.*"}))
    guard = at_b.accept(at_b.mint(sender, audience="b", holder=b.public_key))
    chain = wire.mint(guard.delegate("c", READ, ""), b, audience="c", holder=c.public_key)

    assert len(chain) == 2
    assert at_c.accept(chain, b).check("crm.read")
    assert not at_c.accept(chain, b).check("crm.export")
    assert refusal(at_c.accept, chain, key) == "holder_binding_failed"
    assert refusal(at_b.accept, chain.tokens[:1], c) == "holder_binding_failed"
    # The signer may present a token only to the service that holds it.
    assert refusal(Service(key, audience="c").accept, chain, b) == "holder_binding_failed"


def test_the_senders_depth_limit_goes_with_the_token(crm):
    root = Guard.issue("a", READ, max_depth=2)
    chain = crm.mint(root.delegate("b", READ, "")).narrow(crm.key, READ)
    assert refusal(chain.narrow, crm.key, READ) == "depth_invalid"
    with pytest.raises(AuthorityError) as refused:
        crm.accept(chain).delegate("d", READ, "")
    assert refused.value.reason == "max_depth"


def test_rules_asks_and_hands_down_travel(crm, tmp_path):
    (tmp_path / "kb").mkdir()
    refund = {"args": {"amount": {"max": 2000}}, "ask_unless": {"amount": {"max": 500}}}
    read = {"args": {"path": {"under": [str(tmp_path / "kb")]}}}
    authority = Authority({"pay.refund": refund}, hands_down={"fs.read": read})
    chain = crm.mint(Guard.issue("a", authority))
    guard = crm.accept(chain)

    def verdict(guard, scope, **args):
        return reasons(guard.would_allow(scope, args=args))

    assert verdict(guard, "pay.refund", amount=100) == []
    assert verdict(guard, "pay.refund", amount=900) == ["approval_required"]
    assert verdict(guard, "pay.refund", amount=9000) == ["argument_not_allowed"]
    assert verdict(guard, "fs.read", path=str(tmp_path / "kb/a")) == ["scope_not_granted"]
    reader = Authority({"fs.read"})
    for child in guard.delegate("b", reader, ""), crm.accept(chain.narrow(crm.key, reader)):
        assert verdict(child, "fs.read", path=str(tmp_path / "kb/a")) == []
        assert verdict(child, "fs.read", path=str(tmp_path / "pay")) == ["argument_not_allowed"]


def random_authority(pick):
    def rules():
        most = {"n": {"max": pick.choice([1, 5, 9])}, "*": "any"}
        return pick.choice([None, None, {"args": most}, {"ask_unless": {"n": {"max": 3}}}])

    def scopes(count):
        return {scope: rules() for scope in pick.sample(["a.*", "a.x", "a.y", "b.x"], count)}

    ceilings = [
        RowLimit(pick.choice([1, 9])),
        EgressRank(pick.choice(["none", "any"])),
        Allow("zone", pick.sample(["eu", "us", "ap"], 2)),
        Allow("area", pick.sample(["eu", "us", "ap"], 2), field="zone"),
        Deny("zone", ["ap"]),
        Prefix("zone", pick.choice(["e", "eu", "u"])),
        Budget("rows", pick.choice([4, 20])),
        CallLimit(pick.choice([0, 50, 50]), applies_to="a.y"),
    ]
    held = {"scopes": scopes(pick.randint(1, 3)), "hands_down": scopes(pick.randint(0, 2))}
    return Authority(ceilings=pick.sample(ceilings, pick.randint(0, 2)), **held)


def test_a_chain_decides_as_the_same_hand_offs_in_one_process(crm):
    pick, allowed = random.Random(8), 0
    for _ in range(60):
        first = random_authority(pick)
        local, chain = Guard.issue("a", first), crm.mint(Guard.issue("a", first))
        for _ in range(3):
            remote = crm.accept(chain)
            for _ in range(40):
                zone, egress = pick.choice(["eu", "us", "ap"]), pick.choice(["none", "any"])
                context = {"rows": pick.choice([0, 5]), "zone": zone, "egress": egress}
                scope, args = pick.choice(["a.x", "a.y", "b.x"]), {"n": pick.choice([0, 4, 7])}
                here, there = (
                    set(reasons(guard.would_allow(scope, context=context, args=args)))
                    for guard in (local, remote)
                )
                assert bool(here) == bool(there), (local.authority, remote.authority, scope, args)
                allowed += not here
            request = random_authority(pick)
            local, chain = local.delegate("b", request, ""), chain.narrow(crm.key, request)
    assert allowed > 500


def test_a_constraint_that_is_not_understood_denies_and_is_handed_on(crm):
    chain = crm.mint(Guard.issue("a", READ))
    unknown = [
        {"key": "max_rows", "weekdays": True},
        {"key": "subgrant/0", "subgrant_authority": {"scopes": ["crm.read"], "newer": 1}},
        {"key": "subgrant/1", "subgrant_authority": {"scopes": ["crm.read"]}},
    ]
    for constraint in unknown:
        tokens = forge.edited(chain.tokens, [crm.key], 0, forge.detail(constraints=[constraint]))
        for each in tokens, wire.Chain(tokens).narrow(crm.key, READ):
            assert reasons(crm.accept(each).check("crm.read")) == ["unknown_constraint"]


def test_a_receivers_policy_and_the_token_both_bind(crm, tmp_path):
    small = {"args": {"amount": {"max": 50}}}
    policy = {
        "version": 1,
        "root": "desk",
        "tools": {"refund": "pay.refund", "query": "crm.read", "wipe": "crm.wipe"},
        "agents": {
            "desk": {"scopes": ["crm.read"], "hands_down": ["pay.refund"], "delegates": ["clerk"]},
            "clerk": {"scopes": ["pay.refund"]},
        },
    }
    gate = Gate(policy, tmp_path)
    chain = crm.mint(Guard.issue("a", Authority({"crm.*": None, "pay.refund": small})))
    with crm.verifier.run(gate, chain.present(crm.key, REQUEST), REQUEST) as run:
        assert run.root.admit("query")
        assert not run.root.admit("wipe")
        assert not run.root.admit("refund", {"amount": 5})
        clerk = run.root.handoff("clerk")
        assert clerk.admit("refund", {"amount": 5})
        assert not clerk.admit("refund", {"amount": 500})
    run.close()
    again = chain.present(crm.key, REQUEST)
    assert refusal(crm.verifier.run, gate, again, REQUEST) == "revoked"


def test_a_key_can_be_kept_elsewhere():
    class Kms:
        private = ec.generate_private_key(ec.SECP256R1())
        form = serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
        public_key = private.public_key().public_bytes(*form).decode()

        def sign(self, message):
            return self.private.sign(message, ec.ECDSA(hashes.SHA256()))

    crm = Service(Kms())
    assert crm.accept(pickle.loads(pickle.dumps(crm.mint(Guard.issue("a", READ))))).check(
        "crm.read"
    )


def test_a_keys_text_is_not_taken_for_a_path():
    seed = "ab" * 32
    chain = wire.mint(Guard.issue("a", READ), seed, audience="crm")
    assert Service(wire.SigningKey.parse(seed)).accept(chain).check("crm.read")


def test_hs256_is_read_only_with_its_secret(key):
    shared = Service(wire.SigningKey.hs256(b"k" * 32))
    with pytest.raises(ValueError, match="name a holder"):
        shared.mint(Guard.issue("a", READ))
    chain = shared.mint(Guard.issue("a", READ), holder=key.public_key)
    assert shared.accept(chain, key).check("crm.read")
    assert refusal(Service(key).accept, chain) == "signature_invalid"


def test_a_bound_chain_never_passes_as_a_bearer_token(crm):
    bearer = wire.Verifier(crm.key.public_key, profile="01", bearer=True, store=":memory:")
    stolen = {"chain": crm.mint(Guard.issue("a", READ)).tokens}
    assert refusal(bearer.accept, stolen, REQUEST) == "holder_binding_failed"


def test_a_nonce_must_be_repeated(crm):
    chain = crm.mint(Guard.issue("a", READ))
    wanted = wire.Request.http("POST", "https://crm.example/query", nonce="n-1")
    plain = chain.present(crm.key, REQUEST)
    assert refusal(crm.verifier.accept, plain, wanted) == "holder_binding_failed"
    assert crm.verifier.accept(chain.present(crm.key, wanted), wanted).check("crm.read")


@pytest.mark.parametrize(
    ("presented", "reason"),
    [
        (None, "no_delegation_chain"),
        ("token", "malformed"),
        ({"chain": "token"}, "malformed"),
        ({"chain": [1]}, "malformed"),
        ({"v": 2, "chain": []}, "malformed"),
        ({"chain": ["a.b.c"] * 33}, "depth_invalid"),
        ({"chain": ["e30" + "A" * 65_536 + ".e30."]}, "malformed"),
        ({"chain": [forge.b64(b"[" * 40_000) + ".e30."]}, "malformed"),
    ],
)
def test_what_is_no_chain_or_past_a_limit_is_refused_unread(crm, presented, reason):
    assert refusal(crm.verifier.accept, presented, REQUEST) == reason


def test_a_token_too_large_to_accept_is_not_minted_and_costs_nothing(crm):
    scopes = {f"app{number}.read" for number in range(5000)}
    guard = Guard.issue("a", Authority(scopes, [Budget("spend", 10)]))
    with pytest.raises(ValueError, match="65536 bytes"):
        crm.mint(guard)
    assert guard.remaining("spend") == 10
