"""What the first release stored. Every later one must pass these tests on these files."""

import base64
import json
import shutil
import subprocess
from pathlib import Path

import pytest
from stores.server import Server

from subgrant import AuditLog, AuthorityError, Gate, Guard, evidence, wire

STORED = Path(__file__).with_name("format-1")
FACTS = json.loads((STORED / "facts.json").read_text())
EVENTS = """root spawn spawn_denied allow deny pause resume outcome kill done approve reject flag
mint present repair close checkpoint seal"""


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch, clock):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "copy"))
    monkeypatch.setenv("SUBGRANT_STORE", "store")
    monkeypatch.delenv("CLAUDE_PROJECT_DIR", raising=False)
    clock.time = FACTS["made_at"]


@pytest.fixture
def gate(clock):
    return Gate("policy.yaml", clock=clock, context_fns={"crm_query": lambda args: {"score": 3}})


def command(*args, given=None):
    ran = subprocess.run(["subgrant", *args], input=given, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout


def verified(source, **checks):
    verdict = evidence.verify(source, **checks)
    assert verdict.ok, verdict.failures
    return verdict


def code(permit):
    return None if permit else permit.decision.reasons[0].code


def finish_the_work(run):
    finance = run.root.handoff("finance", call_id="handoff-1")
    assert finance.node_id == "open:n1"
    assert finance.remaining("spend") == 3699.9
    assert run.root.at("open:n2").is_revoked
    with pytest.raises(AuthorityError) as refused:
        run.root.handoff("intern")
    assert refused.value.reason == "agent_banned"
    assert [held.status for held in run.approval_history()] == ["used", "rejected", "pending"]
    assert code(finance.admit("refund", {"amount": 1900})) == "approval_rejected"

    (held,) = run.approvals()
    assert held.args == {"amount": 900}
    run.approve(held.id, by="bo")
    finance.admit("refund", {"amount": 900}).finish()
    assert finance.remaining("spend") == 2799.9
    run.close()


def test_every_ledger_verifies_and_between_them_they_hold_every_event():
    seen = set()
    for path in Path().rglob("*.jsonl"):
        key = "store/signing.pub" if path.parent.name == "runs" else None
        verdict = verified(path, pubkey=key, open=True, allow_unenforced=path.stem == "observed")
        entries = AuditLog.load(path)
        assert (verdict.entries, verdict.head) == (len(entries), entries[-1]["hash"])
        seen |= {entry["event"] for entry in entries}
    assert seen == set(EVENTS.split())


def test_a_sealed_run_and_its_bundles_have_the_retained_head():
    head = FACTS["sealed_head"]
    assert verified("sealed", pubkey="store/signing.pub", head=head).sealed
    assert verified("bundle.json", pubkey="store/signing.pub", head=head).bundle
    assert verified("redacted.json", pubkey="keys/es256.pub").source_head == head
    assert not evidence.verify("redacted.json", pubkey="store/signing.pub")
    assert evidence.export("sealed", "again.json").source_head == head
    assert evidence.report("bundle.json", "report.html")


@pytest.mark.filterwarnings("ignore:the policy has changed")
def test_an_open_run_resumes_where_it_stood(gate):
    finish_the_work(gate.run("open", principal="ana"))
    assert verified("open", pubkey="store/signing.pub").sealed


def test_a_run_keeps_its_deadline_and_its_strikes(clock):
    assert Guard.open("guard.jsonl", "chain:n1", clock=clock).is_revoked
    assert Guard.open("guard.jsonl", clock=clock).check("a.b")
    assert Guard.open("sender.jsonl", clock=clock).remaining("spend") == 20
    clock.time += 3600
    assert Guard.open("sender.jsonl", clock=clock).is_expired


def test_an_archived_run_verifies_and_cannot_start_again(gate):
    assert verified("archive/pruned.json", pubkey="store/signing.pub").sealed
    with pytest.raises(OSError, match="archived"):
        gate.run("pruned")


def test_a_cursor_gives_only_what_is_new():
    assert command("tail", "open", "--cursor", "cursor.json") == ""
    command("revoke", "open", "--by", "bo")
    assert json.loads(command("tail", "open", "--cursor", "cursor.json"))["event"] == "kill"


@pytest.mark.parametrize("keeps_snapshot", [True, False])
def test_a_claude_code_conversation_carries_on(keeps_snapshot):
    if not keeps_snapshot:
        Path("store/snapshots/conversation.snapshot").unlink()

    def send(name, tool, call):
        event = {"hook_event_name": name, "session_id": "conversation", "tool_use_id": call}
        event |= {"agent_id": "e1", "agent_type": "Explore", "tool_name": tool}
        event["tool_input"] = {"query": "refunds"}
        command("hook", "claude-code", given=json.dumps(event))
        entry = AuditLog.load("store/runs/conversation.jsonl")[-1]
        assert entry["node"] == "conversation:n1"
        return entry.get("reason", entry["event"])

    assert send("PostToolUse", "WebSearch", "last") == "outcome"
    assert send("PreToolUse", "WebFetch", "a") == "scope_not_granted"
    assert send("PreToolUse", "WebSearch", "b") == "allow"
    assert send("PreToolUse", "WebSearch", "c") == "budget_exhausted"
    verified("conversation", pubkey="store/signing.pub", open=True)


def test_a_chain_verifies_and_its_status_list_revokes_another():
    verifier = wire.Verifier(
        wire.VerifyingKey.load("keys/ed25519.pub"),
        audience="payments",
        status_urls=["https://desk.example/status/"],
        fetch_status=lambda _: Path("status-list.jwt").read_text(),
    )

    def verify(name):
        return verifier.verify(json.loads(Path(name).read_text()), now=FACTS["made_at"])

    valid = verify("chain.json")
    assert (len(valid.chain), valid.agent, valid.principal) == (2, "refunder", "ana")
    assert valid.authority.scopes == {"pay.refund"}
    assert valid.authority.permits("pay.refund", args={"amount": 30})
    assert not valid.authority.permits("pay.refund", args={"amount": 31})
    with pytest.raises(wire.TokenError) as refused:
        verify("revoked-chain.json")
    assert refused.value.reason == "revoked"


def test_a_received_token_keeps_what_it_spent(clock):
    run = FACTS["received_run"]
    guard = Guard.open(f"store/runs/{run}.jsonl", f"{run}:n1", clock=clock)
    assert guard.remaining("spend") == 10


@pytest.mark.parametrize(
    ("private", "public"),
    [
        ("keys/ed25519.key", "keys/ed25519.pub"),
        ("keys/es256.key", "keys/es256.pub"),
        ("keys/ed25519-as-jwk.jwk", "keys/ed25519-as-jwk.pub"),
        ("store/signing.key", "store/signing.pub"),
    ],
)
def test_a_key_still_signs_for_its_public_file(private, public):
    evidence.export("sealed", "signed.json", key=private)
    assert verified("signed.json", pubkey=public).bundle


def test_a_shared_secret_still_signs():
    secret = base64.urlsafe_b64decode(json.loads(Path("keys/hs256.jwk").read_text())["k"] + "=")
    evidence.export("sealed", "signed.json", key="keys/hs256.jwk")
    assert verified("signed.json", hs256_key=secret).bundle


QUERY = {"limit": 1000, "region": "eu-west"}
MAIL = {"to": "bo@acme.example", "subject": "Re: A-7", "body": "Done."}
REFUSED = "argument_not_allowed"
CALLS = {
    "triage": [
        ("crm_query", QUERY, None),
        ("crm_query", QUERY | {"limit": 1001}, "ceiling_exceeded"),
        ("crm_query", QUERY | {"region": "eu-south"}, "ceiling_exceeded"),
        ("crm_query", QUERY | {"region": "eu-north"}, "ceiling_exceeded"),
        ("crm_query", QUERY | {"region": "us-east"}, "ceiling_exceeded"),
        ("refund", {"amount": 1}, "scope_not_granted"),
    ],
    "support": [
        ("Read", {"file_path": "/srv/desk/kb/a.md"}, "unmetered"),
        ("read_doc", {"path": "/srv/desk/kb/a.md"}, "unmetered"),
        ("search_docs", {"path": "/srv/desk/kb/a.md"}, None),
        ("open_file", {"file_path": "kb/a.md"}, None),
        ("open_file", {"file_path": "kb/.env"}, REFUSED),
        ("open_file", {"file_path": "pay.txt"}, REFUSED),
        ("send_email", MAIL, None),
        ("send_email", MAIL | {"cc": "eve@other.example"}, REFUSED),
        ("send_email", MAIL | {"subject": "A-7"}, REFUSED),
        ("send_email", MAIL | {"subject": "Re: " * 6}, REFUSED),
        ("send_email", MAIL | {"bcc": "bo@acme.example"}, REFUSED),
        ("fetch", {"url": "https://kb.acme.example/a"}, None),
        ("fetch", {"url": "https://192.0.2.7/a"}, None),
        ("fetch", {"url": "https://other.example/a"}, REFUSED),
        ("run", {"command": "git status && ls kb"}, None),
        ("run", {"command": "git push"}, REFUSED),
    ],
    "finance": [
        ("refund", {"amount": 500, "order": "A-7", "currency": "EUR", "note": "x"}, None),
        ("refund", {"amount": 501}, "approval_required"),
        ("refund", {"amount": 2001}, REFUSED),
        ("refund", {"amount": 1, "order": "B-7"}, REFUSED),
        ("refund", {"amount": 1, "order": "A-13"}, REFUSED),
        ("refund", {"amount": 1, "currency": "GBP"}, REFUSED),
        ("payout", {"amount": 1}, "approval_required"),
    ],
}


@pytest.mark.filterwarnings("ignore:the policy has changed")
@pytest.mark.parametrize("run", ["new", "open"], ids=["from its file", "as a ledger pinned it"])
@pytest.mark.parametrize("agent", CALLS)
def test_the_policy_means_what_it_did(gate, run, agent):
    root = gate.run(run, principal="ana").root
    guard = root if agent == "triage" else root.handoff(agent)
    decided = [(tool, args, code(guard.admit(tool, args))) for tool, args, _ in CALLS[agent]]
    assert decided == CALLS[agent]


def test_a_restored_database_verifies_and_resumes():
    server = Server()
    try:
        url = server.new_database()
        server.sql(Path("postgres.sql").read_text(encoding="utf-8"), url)
        assert verified("sealed", store=url, pubkey="keys/ed25519.pub").sealed
        gate = Gate("policy.yaml", url, key="keys/ed25519.key", context_fns={"crm_query": dict})
        with pytest.warns(UserWarning, match="the policy has changed"):
            run = gate.run("open", principal="ana")
        finish_the_work(run)
        assert verified("open", store=url, pubkey="keys/ed25519.pub").sealed
        with pytest.raises(OSError, match="archived"):
            gate.run("pruned")
    finally:
        server.remove()
