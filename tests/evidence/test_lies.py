"""A ledger with a valid hash chain still fails where the engine could not have written it."""

import json
from pathlib import Path

import forge
import pytest

from subgrant import Authority, Gate, Guard, evidence, wire

MASK = "…[masked]"
READ = Authority({"crm.read"})
POLICY = {
    "version": 1,
    "root": "a",
    "tools": {"query": "crm.read"},
    "limits": {"strikes": {"n": 1}},
    "agents": {"a": {"scopes": ["crm.read"], "delegates": ["b"]}, "b": {"scopes": ["crm.read"]}},
}


class Ledger(list):
    def at(self, event, nth=0):
        return [entry for entry in self if entry["event"] == event][nth]

    def put(self, before, entry):
        """A copy of `entry`, in front of `before` or else at the end."""
        place = self.index(before) if before else len(self)
        self.insert(place, {**entry, "seq": place, "ts": self[place - 1]["ts"]})
        return self[place]

    def edit(self, entry, **members):
        entry.update(members)
        return entry


def team():
    run = Gate(POLICY, "store").run("r")
    b = run.root.handoff("b")
    b.admit("query", {}, "c1", capture="wrapper_sync").pause()
    b.admit("query", {}, "c1", capture="wrapper_sync").finish()
    b.complete()
    assert not run.root.handoff("b").check("iam.admin")
    run.root.revoke_agent("c")
    run.close()
    return run.root


def service():
    key, request = wire.SigningKey.generate(), wire.Request.http("POST", "https://crm.example/")
    verifier = wire.Verifier(key.public_key, audience="crm", store=":memory:")
    chain = wire.mint(Guard.issue("a", READ), key, audience="crm").narrow(key, READ, ttl=30)
    guard = verifier.accept(chain.present(key, request), request)
    guard.delegate("own", READ, "")
    return guard


def revoked_service():
    guard = service()
    guard.revoke()
    return guard


def shadow():
    run = Gate(POLICY, ":memory:", mode="observe").run("r")
    run.root.handoff("stranger").admit("wipe")
    run.root.revoke("r:n1")
    return run.root


def mailer():
    mail = {"args": {"to": {"from": ["user", "book"]}}, "after": [{"read": "hr", "deny": True}]}
    tools = {
        "look_up": {"scope": "read", "vouches": {"book": ["."]}},
        "payroll": {"scope": "hr", "marks": ["hr"]},
        "send": "mail",
    }
    agents = {"a": {"scopes": {"read": None, "hr": None, "mail": mail}}}
    run = Gate({"version": 1, "root": "a", "tools": tools, "agents": agents}, ":memory:").run("r")
    run.told("Mail bo@example.net")
    run.root.admit("look_up").finish(result="ana@example.org")
    assert run.root.admit("send", {"to": ["bo@example.net", "ana@example.org"]})
    run.root.admit("payroll").finish(result="eve@evil.example")
    return run.root


def operator():
    rules = {
        "command": {"shell": ["git *"], "except": ["git push *"]},
        "url": {"host": ["a.example"]},
    }
    root = Guard.issue("a", Authority({"run": {"args": rules}}))
    for more in ("", "?otp=1a2b3c"):
        assert root.check("run", args={"command": "git log", "url": f"https://a.example/{more}"})
    return root


def marked_sender():
    root = mailer()
    wire.mint(root, wire.SigningKey.generate(), audience="crm")
    return root


def hide_mark(ledger, **members):
    del ledger.at("allow", 2)["marks"]
    return ledger.edit(ledger.at("allow", 2), **members)


def unmarked_mint(ledger):
    del ledger.at("mint")["marks"]
    return ledger.at("mint")


def send_after_mark(ledger):
    allow = ledger.put(None, ledger.at("allow", 1))
    return ledger.edit(allow, call_id=f"{allow['call_id'][:-4]}{allow['seq']:04x}")


def other_words(ledger):
    ledger.at("told")["text"] = "Mail nobody"
    return ledger.at("allow", 1)


def vouch_for_what_was_seen(ledger):
    outcome = ledger.at("outcome", 1)
    return ledger.edit(outcome, vouched={"book": outcome["seen"]})


def call_again(ledger):
    allow = ledger.put(None, ledger.at("allow"))
    return ledger.edit(allow, call_id=f"{allow['call_id'][:-4]}{allow['seq']:04x}")


def hide_refusal(ledger):
    del ledger.at("spawn")["would_deny"]
    return ledger.at("spawn")


def next_hop(ledger, parent, token_hash="new"):
    hop = ledger.at("spawn")
    run, origin = hop["chain_id"], {**hop["origin"], "token_hash": token_hash}
    return ledger.put(
        None, hop | {"node": f"{run}:n3", "parent": f"{run}:{parent}", "origin": origin}
    )


def next_proof(ledger, node="n1", **members):
    present = ledger.at("present") | {"proof": "0" * 64}
    return ledger.edit(ledger.put(None, present), node=f"{present['chain_id']}:{node}", **members)


def widen_hop(ledger):
    ledger.at("spawn")["granted"]["scopes"] = ["crm.*"]
    return ledger.at("spawn")


def copied(event, before):
    return lambda ledger: ledger.put(before and ledger.at(before), ledger.at(event))


def changed(event, nth=0, **members):
    return lambda ledger: ledger.edit(ledger.at(event, nth), **members)


def masked(**args):
    def lie(ledger):
        allow = ledger.at("allow", 1)
        return ledger.edit(allow, args=allow["args"] | args, asserted={"masked": True})

    return lie


def same_hop(ledger):
    return next_hop(ledger, "n0", ledger.at("spawn")["origin"]["token_hash"])


def late_proof(ledger):
    return next_proof(ledger, ts=ledger.at("spawn")["origin"]["expires"][:-2] + "1Z")


INVALID, LONG_AGO = "invalid_ledger_entry", "2020-01-01T00:00:00.000000Z"
LIES = {
    "an early seal": (team, INVALID, copied("seal", before="close")),
    "a pause after the end": (team, INVALID, copied("pause", before="done")),
    "a resume with no pause": (team, INVALID, copied("resume", before="pause")),
    "a second completion": (team, INVALID, copied("done", before="close")),
    "another's completion": (team, INVALID, changed("done", agent="a")),
    "a spooled strike": (team, INVALID, changed("deny", spool_id="0" * 16, decided_at=2)),
    "a strike-out ignored": (team, "invalid_kill", copied("close", before="kill")),
    "strikes that nobody has": (team, "invalid_kill", copied("kill", before="close")),
    "a wider revoke": (team, "invalid_kill", changed("kill", 1, revoked=["r:n1"])),
    "a hidden refusal": (shadow, "monotonicity", hide_refusal),
    "a shadow call after a revoke": (shadow, "containment", call_again),
    "a hidden mark": (mailer, "containment", hide_mark),
    "a mark hidden by a tool's name": (
        mailer,
        "containment",
        lambda it: hide_mark(it, tool="look_up"),
    ),
    "a call that a mark denies": (mailer, "containment", send_after_mark),
    "a stranger allowed": (
        mailer,
        "containment",
        changed("allow", 1, args={"to": "eve@evil.example"}),
    ),
    "a recipient behind a mask": (mailer, "containment", masked(to=MASK)),
    "a stranger with a mask": (mailer, "containment", masked(to=f"eve@evil.example{MASK}")),
    "a stranger beside a mask": (mailer, "containment", masked(to=["eve@a.example", f"a {MASK}"])),
    "a command with a mask": (operator, "containment", masked(command=f"rm a --token {MASK}")),
    "an excepted one": (operator, "containment", masked(command=f"git push --token {MASK}")),
    "a host with a mask": (operator, "containment", masked(url=f"https://b.example/?otp={MASK}")),
    "a value that nobody said": (mailer, "containment", other_words),
    "a document that vouches": (mailer, "invalid_outcome", vouch_for_what_was_seen),
    "a failure that vouches": (
        mailer,
        "invalid_outcome",
        changed("outcome", body_state="abandoned"),
    ),
    "a token without the run's mark": (marked_sender, "monotonicity", changed("mint", marks=["x"])),
    "a token with no marks": (marked_sender, "monotonicity", unmarked_mint),
    "a widened token": (service, "monotonicity", widen_hop),
    "a token seen twice": (service, "monotonicity", same_hop),
    "a token under no token": (service, "monotonicity", lambda it: next_hop(it, "n2")),
    "a token under a revoked one": (revoked_service, "monotonicity", lambda it: next_hop(it, "n1")),
    "a proof used twice": (service, "containment", copied("present", before=None)),
    "a stale proof": (service, "containment", lambda it: next_proof(it, expires=LONG_AGO)),
    "a proof of no token": (service, "containment", lambda it: next_proof(it, "n2")),
    "a proof of a revoked token": (revoked_service, "containment", next_proof),
    "a proof of an ended token": (service, "containment", late_proof),
}


def failures(ledger):
    verdict = evidence.verify(forge.rechained(ledger), allow_unenforced=True)
    return [(failure.reason, failure.seq) for failure in verdict.failures]


@pytest.mark.parametrize("name", LIES)
def test_a_lie_fails_at_its_entry(name):
    play, reason, lie = LIES[name]
    ledger = Ledger(play().audit_log())
    assert failures(ledger) == []
    seq = lie(ledger)["seq"]
    assert failures(ledger)[0] == (reason, seq)


@pytest.mark.parametrize("then", ["deny", "ask"])
def test_a_redacted_bundle_is_still_held_to_its_marks(then):
    tools = {"payroll": {"scope": "hr", "marks": ["hr"]}, "send": "mail"}
    agents = {"a": {"scopes": {"hr": None, "mail": {"after": [{"read": "hr", then: True}]}}}}
    with Gate({"version": 1, "root": "a", "tools": tools, "agents": agents}, "store").run() as run:
        for tool in ("send", "payroll"):
            run.root.admit(tool).finish()
    evidence.export(run.id, "bundle.json", store="store", redact=True)
    assert evidence.verify("bundle.json").ok

    entries = json.loads(Path("bundle.json").read_text())["entries"]
    ledger = Ledger(entries[: [entry["event"] for entry in entries].index("close")])
    seq = call_again(ledger)["seq"]
    assert failures(ledger) == [("containment", seq)]


def test_the_same_entries_pass_where_they_are_true():
    ledger = Ledger(service().audit_log())
    next_hop(ledger, "n1")
    next_proof(ledger)
    assert failures(ledger) == []


def test_a_widened_hand_off_is_said_to_be_wider():
    ledger = Ledger(team().audit_log())
    ledger.at("spawn")["granted"]["scopes"].append("iam.admin")
    assert (
        "holds the scope iam.admin" in evidence.verify(forge.rechained(ledger)).failures[0].detail
    )


def test_a_path_that_is_asserted_to_lead_nowhere_does_not_pass(tmp_path):
    root = Guard.issue("a", Authority({"fs.read": {"args": {"path": {"under": [str(tmp_path)]}}}}))
    assert root.check("fs.read", args={"path": "a"})
    ledger = Ledger(root.audit_log())
    ledger.at("allow")["asserted"]["paths"]["a"] = {}
    assert failures(ledger) == [("containment", 1)]
