"""What a run has read, and its rules on where values come from, at the service that it calls."""

import hashlib

import pytest

from subgrant import Authority, Gate, Guard, evidence, wire

from . import forge
from .conftest import REQUEST, Service
from .forge import refusal

MARKS = "subgrant_marks"
POST = Authority({"chat.post"})
TOOLS = {
    "payroll": {"scope": "hr.read", "marks": ["private"]},
    "inbox": {"scope": "mail.read", "marks": ["untrusted"]},
    "lookup": {"scope": "book.read", "vouches": {"book": ["."]}},
    "post": "chat.post",
    "send": "mail.send",
}
OPEN = dict.fromkeys(["hr.read", "mail.read", "book.read", "chat.post", "mail.send"])
RULED = OPEN | {
    "chat.post": {"after": [{"read": ["private"], "deny": True}]},
    "mail.send": {"args": {"to": {"from": ["user", "book"]}}},
}


def gate_of(scopes):
    policy = {"version": 1, "root": "a", "tools": TOOLS, "agents": {"a": {"scopes": scopes}}}
    return Gate(policy, ":memory:")


def having_read(*tools, scopes=RULED):
    root = gate_of(scopes).run().root
    for tool in tools:
        root.admit(tool).finish()
    return root


def served(service, chain, scopes=OPEN):
    """The token's guard at a service whose own policy has these scopes."""
    return service.verifier.run(gate_of(scopes), chain.present(service.key, REQUEST), REQUEST).root


def marks_of(chain):
    return [token["claims"].get(MARKS) for token in chain.inspect()]


def verifies(guard):
    return evidence.verify(guard.audit_log(), open=True)


def test_a_token_has_the_marks_that_its_run_had_when_it_was_minted(crm):
    sender = having_read()
    clean = crm.mint(sender)
    sender.admit("payroll").finish()
    marked = crm.mint(sender)
    assert (marks_of(clean), marks_of(marked)) == ([None], [["private"]])
    assert crm.accept(clean).check("chat.post")

    receiver = crm.accept(marked)
    assert "marked `private`" in receiver.check("chat.post").reasons[0].message
    assert not receiver.delegate("own", POST, "").check("chat.post")
    assert receiver.check("hr.read") and verifies(sender) and verifies(receiver)


def test_marks_and_rules_meet_whichever_side_each_comes_from(crm):
    assert not served(crm, crm.mint(having_read("payroll", scopes=OPEN)), RULED).admit("post")
    receiver = served(crm, crm.mint(having_read()))
    assert receiver.admit("post") and receiver.admit("payroll")
    assert not receiver.admit("post")


def test_narrowing_sheds_neither_a_mark_nor_the_rule_on_it(crm):
    narrower = crm.mint(having_read("payroll")).narrow(crm.key, POST)
    emptied = forge.edited(narrower.tokens, [crm.key] * 2, 1, forge.claims(**{MARKS: []}))
    for chain in narrower, emptied:
        assert not crm.accept(chain).check("chat.post")
    dropped = forge.edited(narrower.tokens, [crm.key] * 2, 1, forge.detail(constraints=[]))
    assert refusal(crm.accept, dropped) == "not_narrower"


def test_a_holder_cannot_edit_the_marks_out(crm):
    holder = wire.SigningKey.generate()
    chain = crm.mint(having_read("payroll"), holder=holder.public_key)
    edited = forge.edited(chain.tokens, [holder], 0, forge.without(MARKS))
    assert refusal(crm.accept, edited, holder) == "signature_invalid"


def test_a_service_hands_on_its_senders_marks_and_its_own(key, crm):
    both = OPEN | {"chat.post": {"after": [{"read": ["private", "untrusted"], "deny": True}]}}
    desk = Service(key, audience="desk")
    at_desk = served(desk, desk.mint(having_read("payroll", scopes=both), audience="desk"))
    assert crm.accept(crm.mint(at_desk)).check("chat.post")

    at_desk.admit("inbox").finish()
    onward = crm.mint(at_desk)
    assert marks_of(onward) == [["private"], ["private", "untrusted"]]
    receiver = crm.accept(onward)
    assert not receiver.check("chat.post")
    assert verifies(at_desk) and verifies(receiver)


@pytest.mark.parametrize("place", [0, 1])
@pytest.mark.parametrize("claim", ["private", None, [1], ["a b"], ["a"] * 257])
def test_marks_that_cannot_be_read_refuse_the_chain(crm, place, claim):
    tokens = crm.mint(having_read()).narrow(crm.key, POST).tokens
    edited = forge.edited(tokens, [crm.key] * 2, place, forge.claims(**{MARKS: claim}))
    assert refusal(crm.accept, edited) == "malformed"


def test_from_binds_at_the_receiver_and_only_its_own_results_meet_it(crm):
    run = gate_of(RULED).run()
    run.told("Mail bo@example.net")
    run.root.admit("lookup").finish(result="ana@example.net")
    chain, addresses = crm.mint(run.root), ["bo@example.net", "ana@example.net"]
    assert run.root.admit("send", {"to": addresses})

    receiver = served(crm, chain)
    for to in addresses:
        assert not crm.accept(chain).check("mail.send", args={"to": to})
        assert not receiver.admit("send", {"to": to})
    receiver.admit("lookup").finish(result="cy@example.net")
    assert receiver.admit("send", {"to": "cy@example.net"}) and verifies(receiver)


def test_a_from_that_a_later_token_adds_binds_too(crm):
    chain = crm.mint(Guard.issue("a", Authority({"mail.send"})))
    narrower = chain.narrow(crm.key, Authority({"mail.send": RULED["mail.send"]}))
    assert crm.accept(chain).check("mail.send", args={"to": "bo@example.net"})
    assert not crm.accept(narrower).check("mail.send", args={"to": "bo@example.net"})


def test_a_run_in_format_1_serves_a_marked_token_and_records_no_mark(key, tmp_path):
    chain = Service(key).mint(Guard.issue("a", POST))
    begun, *_ = Service(key, store=tmp_path).accept(chain).audit_log()
    (ledger,) = (tmp_path / "runs").glob("*.jsonl")
    del begun["hash"]
    begun["v"] = "subgrant/1"
    begun["hash"] = hashlib.sha256(b"0" * 64 + forge.jcs(begun)).hexdigest()
    ledger.write_bytes(forge.jcs(begun) + b"\n")

    tokens = chain.narrow(key, POST).tokens
    tokens = forge.edited(tokens, [key] * 2, 1, forge.claims(**{MARKS: ["private"]}))
    guard = Service(key, store=tmp_path).accept(tokens)
    assert guard.check("chat.post") and verifies(guard)
    _, spawn, *_ = guard.audit_log()
    assert (spawn["v"], spawn["origin"]["token"]) == ("subgrant/1", tokens[1])
    assert "marks" not in spawn["origin"]
