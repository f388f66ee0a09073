"""Made `format-1/` from its `policy.yaml`, and is the model for the next format's files.

Run it from `tests/`, as `python -m compatibility.make_format_1 FOLDER`. Never replace released
files with its output: they are worth having because an old release wrote them.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from stores.server import Server

from subgrant import Authority, AuthorityError, Budget, Gate, Guard, StrikePolicy, evidence, wire

# A ledger names its policy's file, so this must be a path that says nothing of the machine.
WORK = Path("/tmp/desk")
STATUS_URL = "https://desk.example/status/{run}"
CONTEXT_FNS = {"crm_query": lambda args: {"score": 3}}

# The hook and the database keep their own time, so nothing in their policies expires.
CLAUDE_CODE = """\
version: 1
root: main
agents:
  main: {scopes: [web.search, web.fetch], delegates: [Explore], budgets: {calls: 32}}
  Explore: {scopes: [web.search]}
"""
DATABASE = {
    "version": 1,
    "root": "triage",
    "limits": {"approval_ttl": "5200w"},
    "tools": {"refund": {"scope": "pay.refund", "context": {"spend": {"arg": "amount"}}}},
    "agents": {
        "triage": {
            "hands_down": ["pay.refund"],
            "delegates": ["support", "finance", "intern"],
            "budgets": {"spend": 5000},
        },
        "finance": {"scopes": {"pay.refund": {"ask_unless": {"amount": {"max": 500}}}}},
        "support": {},
        "intern": {},
    },
}


def command(*args, given=None):
    ran = subprocess.run(["subgrant", *args], input=given, stdout=subprocess.PIPE, text=True)
    ran.check_returncode()
    return ran.stdout


def leave_work_undone(run):
    """Spends 1,300.1 of 5,000, revokes n2, bans `intern`, and leaves a refund of 900 held."""
    finance = run.root.handoff("finance", "refund «A-7» \u2028 😀", "handoff-1")
    support = run.root.handoff("support")
    run.root.handoff("intern")
    finance.admit("refund", {"amount": 100.1}).finish()
    assert not support.admit("refund", {"amount": 1})
    run.approve(finance.admit("refund", {"amount": 1200}).approval_id, by="ana")
    finance.admit("refund", {"amount": 1200}).finish(error="Timeout")
    run.reject(finance.admit("refund", {"amount": 1900}).approval_id, by="ana")
    assert finance.admit("refund", {"amount": 900}).approval_id
    run.root.revoke(support.node_id)
    run.root.revoke_agent("intern")
    return finance


def sealed_run(gate):
    run = gate.run("sealed", principal="ana")
    finance = leave_work_undone(run)
    assert not run.root.admit("unknown_tool", {"x": 1})
    run.root.admit("crm_query", {"limit": 10, "region": "eu-west"}).finish()
    run.root.flag("unguarded", ["calculator"])
    run.root.record_passthrough("calculator")
    try:
        run.root.handoff("intern")
    except AuthorityError as error:
        assert error.reason == "agent_banned"
    finance.admit("refund", {"amount": 5}, "call-1").pause()
    finance.admit("refund", {"amount": 5}, "call-1").finish()
    support = run.root.handoff("support")
    support.admit("open_file", {"file_path": "kb/a.md"}).finish()
    support.admit("send_email", {"to": "bo@acme.example", "subject": "Re: A-7"}).finish()
    support.admit("run", {"command": "git status"}).finish(state="abandoned")
    assert support.complete()
    with open(run.path, "a") as ledger:
        ledger.write('{"torn')
    command("revoke", "sealed", "--node", finance.node_id, "--by", "ana")
    run.close()
    return run.head


def other_runs(gate):
    leave_work_undone(gate.run("open", principal="ana"))
    command("tail", "open", "--cursor", "cursor.json")
    gate.run("pruned").close()
    command("archive", "-o", "archive", "--prune")

    observer = Gate("policy.yaml", mode="observe", context_fns=CONTEXT_FNS)
    with observer.run("observed") as run:
        run.root.admit("refund", {"amount": 1}).finish()

    strikes = StrikePolicy(n=1)
    root = Guard.issue("root", Authority({"a.b"}), audit_path="guard.jsonl", strikes=strikes)
    assert not root.delegate("child", Authority({"a.b"})).check("c.d")


def tokens():
    key, holder = wire.SigningKey.load("keys/ed25519.key"), wire.SigningKey.load("keys/es256.key")
    rules = {"pay.refund": {"args": {"amount": {"max": 30}}}, "pay.status": None}
    root = Guard.issue(
        "finance",
        Authority(rules, [Budget("spend", 100)], ttl=3600),
        chain_id="sender",
        audit_path="sender.jsonl",
    )
    terms = {"audience": "payments", "budgets": {"spend": 40}, "principal": "ana"}
    first = wire.mint(root, key, holder=holder.public_key, status_url=STATUS_URL, **terms)
    chain = first.narrow(holder, Authority({"pay.refund"}), agent="refunder")
    clerk = root.delegate("clerk", Authority({"pay.status"}))
    revoked = wire.mint(clerk, key, status_url=STATUS_URL, **terms)
    clerk.revoke()
    status = wire.status_list(root, key, STATUS_URL, ttl=600)
    Path("chain.json").write_text(json.dumps(chain.tokens))
    Path("revoked-chain.json").write_text(json.dumps(revoked.tokens))
    Path("status-list.jwt").write_text(status)

    verifier = wire.Verifier(
        key.public_key,
        audience="payments",
        status_urls=["https://desk.example/status/"],
        fetch_status=lambda _: status,
    )
    request = wire.Request.call("refund", {"amount": 30})
    guard = verifier.accept(chain.present(holder, request), request)
    assert guard.check("pay.refund", context={"spend": 30}, args={"amount": 30})
    return guard.chain_id


def claude_code():
    """Leaves the sub-agent `e1` live, and its call `last` allowed but not yet reported."""
    Path("claude-code.yaml").write_text(CLAUDE_CODE)

    def send(name, **fields):
        event = json.dumps({"hook_event_name": name, "session_id": "conversation", **fields})
        assert not command("--policy", "claude-code.yaml", "hook", "claude-code", given=event)

    child = {"agent_id": "e1", "agent_type": "Explore"}
    handoff = {"subagent_type": "Explore", "prompt": "look around"}
    send("PreToolUse", tool_name="Agent", tool_input=handoff, tool_use_id="start")
    send("SubagentStart", **child)
    search = {"tool_name": "WebSearch", "tool_input": {"query": "refunds"}, **child}
    # Enough entries for a snapshot to be written.
    for number in range(30):
        send("PreToolUse", tool_use_id=f"t{number}", **search)
        send("PostToolUse", tool_use_id=f"t{number}", **search)
    send("PreToolUse", tool_use_id="last", **search)


def database():
    server = Server()
    try:
        url = server.new_database()
        gate = Gate(DATABASE, url, key="keys/ed25519.key")
        gate.run("pruned").close()
        command(
            "--store", url, "archive", "-o", "archive-2", "--prune", "--key", "keys/ed25519.key"
        )
        leave_work_undone(gate.run("open", principal="ana"))
        sealed = gate.run("sealed", principal="ana")
        leave_work_undone(sealed)
        sealed.close()
        dump = ["pg_dump", "--inserts", "--no-owner", "--no-privileges", url]
        lines = subprocess.check_output(dump, text=True).splitlines(keepends=True)
    finally:
        server.remove()
    # Without comments and psql's own commands, any client can load it.
    plain = (line for line in lines if not line.startswith(("--", "\\", "\n")))
    Path("postgres.sql").write_text("".join(plain))
    shutil.rmtree("archive-2")


def make():
    Path("keys").mkdir()
    for name, alg in {"ed25519.key": "Ed25519", "es256.key": "ES256", "hs256.jwk": "HS256"}.items():
        evidence.keygen(f"keys/{name}", alg)
    evidence.keygen("keys/ed25519-as-jwk.jwk")

    gate = Gate("policy.yaml", context_fns=CONTEXT_FNS)
    other_runs(gate)
    head = sealed_run(gate)
    evidence.export("sealed", "bundle.json")
    evidence.export("sealed", "redacted.json", key="keys/es256.key", redact=True)
    received = tokens()
    claude_code()
    database()
    facts = {"made_at": int(time.time()) + 1, "sealed_head": head, "received_run": received}
    Path("facts.json").write_text(json.dumps(facts, indent=2) + "\n")


if __name__ == "__main__":
    folder = Path(sys.argv[1]).resolve()
    WORK.mkdir()
    try:
        shutil.copy(Path(__file__).with_name("format-1") / "policy.yaml", WORK)
        os.chdir(WORK)
        os.environ.update(SUBGRANT_STORE="store", SUBGRANT_STATE=str(WORK / "state"))
        os.environ.pop("CLAUDE_PROJECT_DIR", None)
        make()
        shutil.copytree(WORK, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("state"))
    finally:
        shutil.rmtree(WORK)
