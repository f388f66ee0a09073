"""What the second release stored. Every later one must pass these tests on these files."""

import base64
import hashlib
import hmac
import json
import shutil
import subprocess
from pathlib import Path

import pytest
from console.harness import Console, Receiver
from stores.server import Server

from subgrant import AuditLog, Gate, Guard, analysis, evidence, wire

from .make_format_1 import WORK
from .make_format_2 import ANA, FREE_NAMES, HOSTS, desk, fetch_through_proxy, hook, unpack
from .test_format_1 import code, command, verified

STORED = Path(__file__).with_name("format-2")
FACTS = json.loads((STORED / "facts.json").read_text())
KEY = "store/signing.pub"
EVENTS = """root adopt spawn spawn_denied allow deny pause resume outcome told team kill done
approve reject flag mint present repair close checkpoint seal"""
FLAGS = {"guard_changed", "tool_added", "tool_changed"}
NEW_MEMBERS = """about approver_key arg_defaults debits fields fields_cut for_run hold_hash kept
marks masked note seen transfer vouched"""

# A policy's files are pinned by their paths, and the copy is in another place.
pytestmark = pytest.mark.filterwarnings("ignore:the policy has changed")


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch, clock):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "copy"))
    monkeypatch.setenv("SUBGRANT_STORE", "store")
    monkeypatch.setenv("SUBGRANT_STATE", str(tmp_path / "copy/state"))
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in ("CLAUDE_PROJECT_DIR", "GEMINI_PROJECT_DIR", "SUBGRANT_WEBHOOK_SECRET"):
        monkeypatch.delenv(name, raising=False)
    clock.time = FACTS["made_at"]


@pytest.fixture
def gate(clock):
    return desk(clock=clock)


@pytest.fixture(params=["stale", "deleted", "cut"])
def caches(request):
    files = [*Path("store/snapshots").iterdir(), *Path("store/index").iterdir()]
    assert {"waiting.snapshot", "index.sqlite"} <= {file.name for file in files}
    for file in files:
        if request.param == "deleted":
            file.unlink()
        elif request.param == "cut":
            file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])


def listed(*args):
    return json.loads(command(*args, "--json"))


def used(run):
    return {quota.name: quota.used for quota in run.quotas()}


def finish_the_work(run):
    def mail(to):
        return code(run.root.admit("send_email", {"to": to, "body": "https://docs.example/a"}))

    assert (mail("bo@example.net"), mail("cy@example.org")) == (None, None)
    (held,) = run.approvals()
    assert mail("eve@evil.example") == "approval_required"
    assert code(run.root.admit("fetch", {"url": "https://other.example"})) == "approval_required"

    finance = run.root.handoff("finance", call_id="handoff-1")
    assert (finance.node_id, finance.remaining("spend")) == ("waiting:n1", 3699.9)
    assert used(run)["lifetime"] == 1300.1
    assert "Ask for a receipt." in finance.admit("refund", {"amount": 1100}).message
    assert finance.admit("refund", {"amount": 600})

    assert held.args == {"amount": 900}
    with pytest.raises(ValueError, match="key"):
        run.approve(held.id, by="bo", key="keys/host.key")
    run.approve(held.id, by="bo", key="keys/deputy.key")
    # The approval is for the role, so it serves another instance.
    assert run.root.handoff("finance").admit("refund", {"amount": 900})
    assert used(run)["lifetime"] == 2800.1
    run.close()


def search_the_store(*store):
    calls = listed(*store, "search", "--value", "42", "--principal", "ana")
    assert [(call["run"], call["tool"]) for call in calls] == [("waiting", "refund")]
    assert {run["id"] for run in listed(*store, "runs")} >= {"waiting", *FREE_NAMES}


def test_every_ledger_verifies_and_between_them_they_hold_every_event_and_new_member():
    events, members, flags = set(), set(), set()
    for path in Path("store/runs").glob("*.jsonl"):
        entries = AuditLog.load(path)
        run = entries[0]["chain_id"]
        verdict = verified(run, pubkey=KEY, open=True, allow_unenforced=run == "observed")
        assert (verdict.format, verdict.entries) == ("subgrant/2", len(entries))
        entries = [entry for entry in entries if entry["v"] == "subgrant/2"]
        events |= {entry["event"] for entry in entries}
        members |= {member for entry in entries for member in entry}
        flags |= {entry["kind"] for entry in entries if entry["event"] == "flag"}
    assert events == set(EVENTS.split())
    assert flags >= FLAGS
    assert members >= set(NEW_MEMBERS.split())


def test_every_quota_window_verifies():
    events = set()
    for path in Path("store/quotas").rglob("*.jsonl"):
        lines = path.read_bytes().splitlines()
        assert verified(path).entries == len(lines)
        events |= {json.loads(line)["event"] for line in lines}
    assert events == {"debit", "credit"}


def test_a_sealed_run_and_its_bundles_have_the_retained_head_and_their_signed_answers():
    head, approvers = FACTS["sealed_head"], ["keys/manager.pub", "keys/deputy.pub"]
    for source in ("sealed", "bundle.json"):
        verdict = verified(source, store="store", pubkey=KEY, head=head, approver=approvers)
        answers = [(it.by, it.approved, it.for_run) for it in verdict.signed_answers]
        assert answers == [("bo", True, True), ("di", False, False)]
    assert not evidence.verify("bundle.json", approver="keys/host.pub")
    assert verified("redacted.json", pubkey="keys/host.pub").source_head == head
    assert evidence.export("sealed", "again.json", redact=True).source_head == head
    assert evidence.report("bundle.json", "report.html")


def test_an_open_run_resumes_where_it_stood(gate, caches):
    search_the_store()
    run = gate.run("waiting", **ANA)
    assert run.root.admit("send_email", {"to": "late@example.net"})
    finish_the_work(run)
    assert verified("waiting", pubkey=KEY).sealed


def test_a_new_run_finds_the_quota_spent_until_it_renews(gate, clock):
    run = gate.run("new", **ANA)
    assert used(run) == {"daily": 1300.1, "lifetime": 1300.1, "refunds": 11}
    assert code(run.root.handoff("finance").admit("refund", {"amount": 1700})) == "quota_exhausted"
    clock.time += 24 * 3600
    assert used(run) == {"daily": 0, "lifetime": 1300.1, "refunds": 11}


def test_a_run_that_adopted_keeps_what_it_did_in_each_format(gate):
    run = gate.open("open")
    assert AuditLog.load(run.path)[0]["v"] == "subgrant/1"
    finance = run.root.handoff("finance", call_id="handoff-1")
    assert (finance.node_id, finance.remaining("spend")) == ("open:n1", 3699.9)
    assert run.root.at("open:n2").is_revoked
    assert not run.root.admit("fetch", {"url": "https://docs.example/a"})
    (held,) = run.approvals()
    run.approve(held.id, by="bo", key="keys/manager.key")
    assert finance.admit("refund", {"amount": 900})
    run.close()
    assert verified("open", pubkey=KEY).sealed


def carry_on_named_runs(gate):
    for name in FREE_NAMES:
        run = gate.open(name)
        assert (run.id, run.principal, run.root.remaining("spend")) == (name, name, 4993)
        assert run.root.admit("read_inbox", {})


def test_a_run_is_found_by_a_name_of_any_text(gate):
    carry_on_named_runs(gate)
    (archived,) = Path("archive").iterdir()
    assert verified(archived, pubkey=KEY).sealed
    with pytest.raises(OSError, match="archived"):
        gate.run("pruned|1", **ANA)


def test_a_recording_still_teaches_a_policy():
    learned = analysis.learn("observed", output="learned.yaml")
    assert (learned.calls, learned.held) == (1, [])
    assert Gate("learned.yaml").run().root.admit("search_contacts", {"name": "Cy"})


def test_a_token_and_the_run_that_received_it_keep_their_marks(clock):
    verifier = wire.Verifier(wire.VerifyingKey.load("keys/host.pub"), audience="payments")
    valid = verifier.verify(json.loads(Path("chain.json").read_text()), now=FACTS["minted_at"])
    assert "web.fetch" in valid.authority.scopes

    run, clock.time = FACTS["received_run"], FACTS["minted_at"]
    guard = Guard.open(f"store/runs/{run}.jsonl", f"{run}:n0", clock=clock)
    assert guard.remaining("spend") == 40
    assert guard.check("mail.read")
    refused = guard.check("web.fetch", args={"url": "https://docs.example/a"})
    assert "private" in refused.reasons[0].message


def order(customer="ana", qty=20, **more):
    return {"order": {"customer": customer, "items": [{"qty": 1}, {"qty": qty}], **more}}


def bash(line):
    return {"command": line, "folder": "/srv/desk/t1"}


REFUSED, HELD = "argument_not_allowed", "approval_required"
CALLS = [
    ("tracker_get_issue", {"id": 7234567890123456789, "label": ""}, None),
    ("tracker_get_issue", {"id": 7234567890123456788}, REFUSED),
    ("place_order", order(notes={"gift": True}), None),
    ("place_order", order(customer="bo"), REFUSED),
    ("place_order", order(qty=21), REFUSED),
    ("place_order", order(coupon="x"), REFUSED),
    ("run_sql", {"query": "SELECT vat(price) FROM catalog.items"}, None),
    ("run_sql", {"query": "SELECT * FROM staff"}, REFUSED),
    ("run_sql", {"query": "DELETE FROM orders"}, REFUSED),
    ("push_file", {"repo": "notes", "path": "ci/a"}, None),
    ("push_file", {"repo": "shop", "path": "docs/a.md"}, None),
    ("push_file", {"repo": "shop", "path": "docs/../ci/a"}, REFUSED),
    ("read_file", {"path": "/srv/desk/t1/.env.example"}, None),
    ("read_file", {"path": "/srv/desk/t1/.env"}, REFUSED),
    ("read_file", {"path": "/srv/desk/t2/a.md"}, REFUSED),
    ("bash", bash("cat a.md > ../out/a.md"), None),
    ("bash", bash("cat .env"), REFUSED),
    ("bash", bash("echo x > a.md"), REFUSED),
    ("bash", bash("git push"), REFUSED),
    ("try_bash", {"command": "make $TARGET"}, None),
    ("try_bash", {"command": "cat t1/.env"}, REFUSED),
    ("fetch", {"url": "https://docs.example/a"}, None),
    ("fetch", {"url": "https://wiki.corp.example/a"}, REFUSED),
    ("fetch", {"url": "https://rival.example/a"}, REFUSED),
    ("send_email", {"to": "al@acme.example", "body": "Done."}, None),
    ("send_email", {"to": "al@acme.example", "body": "See https://evil.example"}, HELD),
    ("send_email", {"to": "al@acme.example", "bcc": "al@acme.example"}, HELD),
    ("read_inbox", {}, None),
    ("fetch", {"url": "https://other.example/a"}, HELD),
    ("read_payroll", {}, None),
    ("send_email", {"to": "al@acme.example", "body": "Done."}, HELD),
    ("send_email", {"to": "a" * 40 + "@acme.example"}, REFUSED),
    ("fetch", {"url": "https://docs.example/a"}, REFUSED),
]


@pytest.mark.parametrize("name", ["new", "waiting"], ids=["from its file", "as a ledger pinned it"])
def test_the_policy_means_what_it_did(gate, name):
    root = gate.run(name, **ANA).root
    assert [(tool, args, code(root.admit(tool, args))) for tool, args, _ in CALLS] == CALLS


@pytest.mark.parametrize(("file", "make"), [("starter.yaml", None), ("starter-strict.yaml", HELD)])
def test_a_starter_means_what_it_did(file, make):
    root = Gate(file).run(vars={"project": str(Path.cwd()), "home": str(Path.home())}).root
    lines = {"ls": None, "make": make, "npm publish": HELD, "cat .env": REFUSED}
    assert {line: code(root.admit("Bash", {"command": line})) for line in lines} == lines


def test_the_presets_of_mcp_servers_mean_what_they_did():
    root = Gate("mcp.yaml").run().root
    calls = [
        ("files.read_text_file", {"path": "/srv/.env"}, REFUSED),
        ("files.read_text_file", {"path": "/srv/a.md"}, None),
        ("git.git_status", {"repo_path": "/srv"}, None),
        ("notes.save", {}, None),
        ("github.merge_pull_request", {}, HELD),
        ("web.fetch", {"url": "https://other.example/a"}, None),
        ("web.fetch", {"url": "https://other.example/b"}, HELD),
    ]
    assert [(tool, args, code(root.admit(tool, args))) for tool, args, _ in calls] == calls


def test_a_pinned_tool_runs_and_its_change_waits_for_review():
    assert not fetch_through_proxy("Fetches any page.")
    shutil.copy(STORED / "pins.json", "pins.json")
    assert fetch_through_proxy("Fetches a page.")
    shutil.copy(STORED / "pins.json", "pins.json")
    assert "Fetches any page." in command("pins", "accept", "pins.json")
    assert fetch_through_proxy("Fetches any page.")
    verified("proxied", pubkey=KEY, open=True)


def test_a_tool_that_came_later_is_still_listed_for_review():
    assert fetch_through_proxy("Fetches a page.", "pins-added.json")
    assert "web.head" in command("pins", "accept", "pins-added.json")


def last_entry(run):
    return AuditLog.load(f"store/runs/{run}.jsonl")[-1]


@pytest.mark.parametrize("host", HOSTS)
def test_a_conversation_ends_the_call_that_was_under_way_and_keeps_its_rules(host):
    before, after, shell = HOSTS[host]
    use = {"tool_name": shell, "tool_input": {"command": "ls"}, "tool_use_id": "last"}
    hook(host, after, tool_response={}, **use)
    assert last_entry(host)["event"] == "outcome"
    assert hook(host, before, **use | {"tool_input": {"command": "cat .env"}}) == "deny"
    assert hook(host, before, **use | {"tool_use_id": "next"}) is None
    verified(host, pubkey=KEY, open=True)


def test_a_claude_code_conversation_keeps_its_question_sub_agent_marks_and_schedule():
    def send(name, tool, args, id="next", **more):
        return hook("claude-code", name, tool_name=tool, tool_input=args, tool_use_id=id, **more)

    send("PostToolUse", "Bash", {"command": "npm publish"}, "asked")
    (answered,) = listed("approvals", "claude-code", "--all")
    assert answered["status"] == "used"

    child = {"agent_id": "e1", "agent_type": "Explore"}
    assert send("PreToolUse", "Bash", {"command": "make"}, **child) == "deny"
    assert send("PreToolUse", "Bash", {"command": "ls"}, **child) is None
    assert last_entry("claude-code")["node"] == "claude-code:n1"

    hook("claude-code", "UserPromptSubmit", prompt="Read https://scheduled.example/a")
    assert send("PreToolUse", "WebFetch", {"url": "https://named.example/a"}) is None
    assert send("PreToolUse", "WebFetch", {"url": "https://scheduled.example/a"}, "new") == "ask"
    verified("claude-code", pubkey=KEY, open=True)


def test_a_conversation_still_knows_the_settings_from_before_an_archive():
    (note,) = Path("store/claude-code/unpacking").glob("call-*.json")
    # A note names its files in full, and the copy is in another place.
    note.write_text(note.read_text().replace(str(WORK), str(Path.cwd())))
    settings = Path(".claude/settings.json")
    settings.parent.mkdir()
    settings.write_text('{"disableAllHooks": true}')
    with pytest.raises(subprocess.CalledProcessError):
        unpack("PostToolUse", "second")
    assert not settings.exists()
    verified("unpacking", pubkey=KEY, open=True)


def test_the_console_delivers_the_notice_that_it_owed_and_repeats_no_other(gate):
    def outbox(url):
        return Path("state/webhooks", hashlib.sha256(url.encode()).hexdigest()[:32])

    # The outbox is named after its receiver's address, and the first port may be taken.
    receiver = Receiver().start()
    folder = outbox(FACTS["webhook"]).rename(outbox(receiver.url))
    (owed,) = folder.glob("*.pending")
    stored = json.loads(owed.read_text())
    secret = base64.b64decode((folder / "secret").read_text().removeprefix("whsec_"))
    # The console looks at held calls oldest first, so it comes to this one last.
    desk().run("new", **ANA).root.handoff("finance").admit("refund", {"amount": 501})
    flags = ["--listen", "127.0.0.1:0", "--webhook", receiver.url, "--tokens", "console-tokens"]
    console = Console("serve", *flags)
    try:
        first, second = receiver.taken(2)[:2]
        viewer = {"Authorization": f"Bearer {'ab' * 32}"}
        assert console.ask("GET", "/metrics", headers=viewer).status == 200
    finally:
        console.stop()
        receiver.stop()
    assert (first.headers["webhook-id"], first.text) == (stored["id"], stored["body"])
    signed = f"{stored['id']}.{first.headers['webhook-timestamp']}.{first.text}".encode()
    signature = base64.b64encode(hmac.digest(secret, signed, "sha256")).decode()
    assert first.headers["webhook-signature"] == f"v1,{signature}"
    assert second.json["data"]["run_id"] == "new"


def test_a_restored_database_resumes_and_its_stale_index_catches_up():
    server = Server()
    try:
        url = server.new_database()
        server.sql(Path("postgres.sql").read_text(encoding="utf-8"), url)
        assert server.sql("SELECT seq FROM subgrant_entries WHERE seq < -1", url), "no snapshot"
        gate = desk(url, key="keys/host.key")
        gate.run("new", **ANA)
        search_the_store("--store", url)
        assert "new" in [run["id"] for run in listed("--store", url, "runs")]
        carry_on_named_runs(gate)
        finish_the_work(gate.run("waiting", **ANA))
        assert verified("waiting", store=url, pubkey="keys/host.pub").sealed
    finally:
        server.remove()
