"""What an answer reaches: a role, the rest of a run, and the model. And who may give one."""

import json
import subprocess
from pathlib import Path

import pytest

from subgrant import AuthorityDenied, Gate, PolicyError, evidence, wire

KEY, OTHER = wire.SigningKey.generate(), wire.SigningKey.generate("ES256")
MAIL = {
    "ask_unless": {"to": {"email_domain": ["acme.example"]}, "copies": {"max": 1}},
    "after": [{"read": "private", "ask": True}],
}


def policy(rules=MAIL, binds="role", **more):
    holds = {"mail": rules, "hr": None}
    return {
        "version": 1,
        "root": "desk",
        "limits": {"approval_binds": binds, "approval_ttl": 60},
        "tools": {"send": "mail", "post": "mail", "payroll": {"scope": "hr", "marks": ["private"]}},
        "agents": {
            "desk": {"scopes": holds, "delegates": ["clerk", "intern"]},
            "clerk": {"scopes": ["mail", "hr"]},
            "intern": {"scopes": ["mail"], "delegates": ["clerk"]},
        },
        **more,
    }


def send(agent, tool="send", **args):
    return agent.admit(tool, {"to": "bo@example.net", "copies": 1, "body": "hi"} | args)


def command(*words, code=0):
    ran = subprocess.run(["subgrant", *words], capture_output=True, text=True)
    assert ran.returncode == code, ran.stdout + ran.stderr
    return ran.stdout + ran.stderr


def write(name, document):
    Path(name).write_text(json.dumps(document))
    return name


def keys(*listed, **more):
    return policy(approvers={"keys": [key.public_key.to_hex() for key in listed], **more})


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def start(clock):
    """Starts a run. Its ledger must verify in the end, also once it is redacted."""
    runs = []

    def start(document, **options):
        runs.append(Gate(document, clock=clock, **options).run(f"r{len(runs)}", principal="ana"))
        return runs[-1]

    yield start
    for run in runs:
        assert evidence.verify(run).failures == []
        evidence.export(run, f"{run.id}.json", redact=True)
        assert evidence.verify(f"{run.id}.json").failures == []


@pytest.mark.parametrize("binds", ["role", "instance"])
def test_only_an_approval_of_a_role_survives_a_new_hand_off(start, binds):
    run = start(policy(binds=binds))
    first = run.root.handoff("clerk")
    held = send(first).approval_id
    first.complete()
    assert [it.id for it in run.approvals()] == ([held] if binds == "role" else [])
    run.approve(held, by="mia")

    intern = run.root.handoff("intern")
    assert not any(send(other) for other in (run.root, intern, intern.handoff("clerk")))
    assert bool(send(run.root.handoff("clerk"))) == (binds == "role")
    assert not send(run.root.handoff("clerk"))


def test_what_a_revoked_agent_asked_for_passes_to_nobody(start):
    run = start(policy())
    first = run.root.handoff("clerk")
    run.approve(send(first).approval_id, by="mia", for_run=True)
    send(first, to="eve@example.org")
    first.revoke()
    assert run.approvals() == []
    assert send(run.root.handoff("clerk")).approval_id


def test_a_rejection_follows_the_role_and_its_note_reaches_the_model(start):
    run = start(policy())
    held = send(run.root.handoff("clerk")).approval_id
    with pytest.raises(ValueError, match="at most 2000 bytes"):
        run.reject(held, by="mia", note="x" * 2001)
    run.reject(held, by="mia", note='Use the "billing"\naddress\u200b.')
    told = send(run.root.handoff("clerk")).message
    assert r'rejected this call, saying "Use the \"billing\"\naddress\u{200b}."' in told
    evidence.export(run, "redacted.json", redact=True)
    assert "billing" not in Path("redacted.json").read_text()


def test_an_approval_for_the_run_fixes_only_what_caused_the_hold(start, clock):
    run = start(policy())
    clerk = run.root.handoff("clerk")
    held, twin = send(clerk).approval_id, send(clerk, body="again").approval_id
    assert run.approval(held).caused_by == {"to": "bo@example.net"}
    run.approve(held, by="mia", for_run=True)
    assert send(clerk, body="again") and run.approvals() == []
    assert run.approval(twin).status == "used"

    clock.time += 3600
    assert send(clerk) and send(clerk) and send(run.root.handoff("clerk"), body="other")
    assert send(clerk, to="eve@example.org").approval_id
    assert send(clerk, to=["bo@example.net", "eve@example.org"]).approval_id
    assert send(clerk, copies=9).approval_id
    assert send(clerk, tool="post").approval_id
    assert send(run.root.handoff("intern")).approval_id

    run.reject(held, by="mia")
    assert not send(clerk) and not send(clerk, body="other")


def test_an_approval_for_the_run_does_not_answer_for_a_later_mark(start):
    run = start(policy())
    run.approve(send(run.root).approval_id, by="mia", for_run=True)
    run.root.admit("payroll").finish()
    assert send(run.root, body="the salaries").approval_id


def test_a_mark_holds_even_the_very_call_that_was_approved_for_the_run(start):
    run = start(policy())
    first = send(run.root).approval_id
    run.approve(first, by="mia", for_run=True)
    assert send(run.root) and run.root.admit("payroll", {})
    held = send(run.root)
    assert not held and held.approval_id != first
    run.approve(held.approval_id, by="mia", for_run=True)
    assert send(run.root) and send(run.root) and send(run.root, body="more")


def test_an_approval_for_the_run_of_a_tool_that_always_asks_keeps_its_rules(start):
    run = start(policy({"ask": True, "args": {"copies": {"max": 3}, "*": "any"}}))
    run.approve(send(run.root).approval_id, by="mia", for_run=True)
    assert send(run.root, to="cy@example.org")
    assert send(run.root, copies=4).decision.reasons[0].code == "argument_not_allowed"


@pytest.mark.parametrize(
    ("rule", "value", "other"),
    [
        ({"*": "ask", "to": "any", "copies": "any", "body": "any"}, {"cc": "a"}, {"cc": "b"}),
        ({"body": {"one_of": ["hi"]}}, {"body": "x" * 5000 + "a"}, {"body": "x" * 5000 + "b"}),
        ({"password": {"one_of": ["none"]}}, {"password": "hunter2"}, {"password": "hunter3"}),
        ({"rows[].n": {"max": 1}}, {"rows": [{"n": 2}]}, {"rows": [{"n": 2}, {"n": 3}]}),
    ],
    ids=["unnamed", "cut", "masked", "nested"],
)
def test_an_approval_for_the_run_never_passes_another_value(start, rule, value, other):
    run = start(policy({"ask_unless": rule}))
    run.approve(send(run.root, **value).approval_id, by="mia", for_run=True)
    assert send(run.root, **value) and send(run.root, **value)
    assert send(run.root, **other).approval_id


def test_the_command_approves_for_the_run_and_rejects_with_a_note():
    run = Gate(policy()).run("r")
    said = command("approve", "r", send(run.root).approval_id, "--for-run")
    assert 'for the rest of the run, with {"to":"bo@example.net"}' in said
    assert send(run.root, body="one") and send(run.root, body="two")
    command("reject", "r", send(run.root, copies=5).approval_id, "--note", "One is enough.")
    assert "One is enough." in send(run.root, copies=5).message


@pytest.mark.parametrize("approvers", [{"keys": KEY.public_key.to_hex()}, {"not_self": True}])
def test_on_ask_is_no_approver(approvers):
    gate, sent = Gate(policy(approvers=approvers), on_ask=lambda _: True), []
    tool = gate.tool("send")(lambda to: sent.append(to))
    with gate.run(principal="ana") as run, pytest.raises(AuthorityDenied):
        tool("bo@example.net")
    assert sent == [] and run.approval_history()[0].status == "pending"


@pytest.mark.parametrize("key", [KEY, OTHER])
def test_on_ask_may_sign_with_a_listed_key(start, key):
    def on_ask(approval):
        run.approve(approval.id, by="mia", key=key)
        return True

    run = start(keys(KEY, OTHER), on_ask=on_ask)
    assert send(run.root)
    (answer,) = evidence.verify(run, approver=key.public_key).signed_answers
    assert (answer.by, answer.key) == ("mia", key.public_key.to_hex())


def test_a_rejection_needs_the_key_too(start):
    run = start(keys(KEY, not_self=True))
    held = send(run.root).approval_id
    with pytest.raises(ValueError, match="must be signed"):
        run.reject(held, by="mia", note="Send it to eve instead.")
    with pytest.raises(ValueError, match="shared secret"):
        run.reject(held, by="mia", key=wire.SigningKey.hs256(b"secret"))
    run.reject(held, by="ana", note="I changed my mind.", key=KEY)
    assert "I changed my mind." in send(run.root).message


def test_a_file_of_a_key_lies_beside_the_policy_and_out_of_the_agents_reach():
    Path("conf").mkdir()
    KEY.save("conf/manager.key")
    writes = {"args": {"path": {"under": ["."]}}}
    document = policy(approvers={"keys": ["manager.pub"]})
    document["tools"]["write"] = "fs"
    document["agents"]["desk"]["scopes"]["fs"] = writes
    gate = Gate(write("conf/subgrant.json", document))
    run = gate.run()
    assert run.root.admit("write", {"path": "conf/notes.txt"})
    assert not run.root.admit("write", {"path": "conf/manager.pub"})
    run.approve(send(run.root).approval_id, by="mia", key="conf/manager.key")

    Path("conf/manager.pub").write_text(OTHER.public_key.to_pem())
    run = gate.run()
    with pytest.raises(ValueError, match="is not among"):
        run.approve(send(run.root).approval_id, by="mia", key=KEY)


@pytest.mark.parametrize(
    ("approvers", "words"),
    [
        (None, "binds nobody"),
        ({"not_self": False}, "binds nobody"),
        ({"keys": []}, "lists no key"),
        ({"keys": None, "not_self": True}, "lists no key"),
        ({"key": ["a.pub"]}, "did you mean `keys`"),
        ({"keys": ["gone.pub"]}, "gone.pub"),
        ({"keys": ["private.key"]}, "it is a private key"),
        ({"keys": ["ab" * 20]}, "not an Ed25519 or P-256 public key"),
    ],
)
def test_approvers_that_would_not_bind_do_not_load(approvers, words):
    KEY.save("private.key")
    with pytest.raises(PolicyError, match=words):
        Gate(policy(approvers=approvers))


def test_a_policy_within_another_adds_no_approver(start):
    for own in policy(), keys(KEY, OTHER):
        run = start(own, within=keys(KEY, not_self=True))
        held = send(run.root).approval_id
        for by, key in ("mia", None), ("mia", OTHER), ("ana", KEY):
            with pytest.raises(ValueError, match=r"signed|not among|own principal"):
                run.approve(held, by=by, key=key)
        run.approve(held, by="mia", key=KEY)
    with pytest.raises(PolicyError, match="nobody could answer"):
        Gate(keys(OTHER), within=keys(KEY))


@pytest.mark.parametrize(
    ("tight", "loose", "gain"),
    [
        (keys(KEY), policy(), "that nobody signed"),
        (keys(KEY), keys(KEY, OTHER), OTHER.public_key.to_hex()),
        (keys(KEY, not_self=True), keys(KEY), "own principal"),
        (policy(binds="instance"), policy(), "in the same role"),
    ],
    ids=["no keys", "a new key", "not_self", "role"],
)
def test_diff_reports_who_else_may_answer(tight, loose, gain):
    files = write("tight.json", tight), write("loose.json", loose)
    assert gain in command("diff", *files, "--fail-on-widen", code=2)
    command("diff", *reversed(files), "--fail-on-widen")


def test_check_names_the_approvers_and_a_replay_needs_no_key():
    write("subgrant.yaml", keys(KEY))
    assert KEY.public_key.to_hex() in command("check")
    run = Gate().run("r")
    run.approve(send(run.root).approval_id, by="mia", key=KEY)
    assert send(run.root)
    command("diff", "subgrant.yaml", "subgrant.yaml", "--replay", "r")
    assert "bo@example.net" in command("learn", "--update", "subgrant.yaml")


@pytest.mark.parametrize("before", [policy(), keys(KEY)], ids=["unsigned", "by a withdrawn key"])
def test_an_approval_lapses_when_the_run_adopts_other_approvers(before):
    run = Gate(before).run("r")
    run.approve(send(run.root).approval_id, by="mia", key=KEY, for_run=True)
    run = Gate(keys(OTHER), on_change="adopt").run("r")
    held = send(run.root).approval_id
    run.approve(held, by="bo", key=OTHER)
    assert send(run.root) and evidence.verify(run)


def test_a_host_that_adopts_its_way_past_the_approvers_is_found_out():
    held = send(Gate(keys(KEY)).run("r").root).approval_id
    run = Gate(keys(OTHER), on_change="adopt").run("r")
    run.approve(held, by="the-cfo", key=OTHER)
    assert not send(Gate(keys(KEY), on_change="adopt").run("r").root)
    verdict = evidence.verify(run, approver=KEY.public_key)
    assert [failure.reason for failure in verdict.failures] == ["unknown_approver"]
