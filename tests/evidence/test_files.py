"""Ledgers and bundles as people really save them, and the terminal's view of them."""

import contextlib
import json
import os
import pty
import re
import resource
import subprocess
import time
from pathlib import Path

import make
import pytest

from subgrant import Authority, Gate, Guard, evidence

SAVED = {
    "crlf": lambda text: text.replace(b"\n", b"\r\n"),
    "cr": lambda text: text.replace(b"\n", b"\r"),
    "whole numbers with a point": lambda text: re.sub(rb'(": ?\d+)(?=[,}\n])', rb"\1.0", text),
    "byte-order mark": lambda text: b"\xef\xbb\xbf" + text,
    "blank lines": lambda text: b"\n \n" + text.replace(b"\n", b"\n\n"),
    "no last newline": bytes.rstrip,
}


@pytest.mark.parametrize("saved", SAVED)
def test_an_editors_changes_leave_the_verdict_alone(ticket, saved):
    evidence.export(ticket.path, "b.json")
    bundle = json.loads(Path("b.json").read_bytes())
    respaced = "".join(f"{json.dumps(dict(reversed(e.items())))}\n" for e in ticket.entries)
    forms = {
        ticket.path: [ticket.path.read_text(), respaced],
        "b.json": [Path("b.json").read_text(), json.dumps(bundle, indent=2, sort_keys=True)],
    }
    for original, texts in forms.items():
        expected = evidence.verify(original, pubkey=ticket.public)
        for text in texts:
            assert evidence.verify(SAVED[saved](text.encode()), pubkey=ticket.public) == expected
        assert expected


BROKEN = {
    "cut-off line": (lambda ledger, bundle: ledger[:-40], 2, "cut off"),
    "cut-off root": (lambda ledger, bundle: ledger[:40], 1, "cut off"),
    "cut-off bundle": (lambda ledger, bundle: bundle[:-400], 2, "cut off"),
    "empty": (lambda ledger, bundle: b"\n", 2, "EMPTY"),
    "text": (lambda ledger, bundle: b"name,amount\na,1\n", 1, "not a ledger"),
    "other json": (lambda ledger, bundle: b'{"name": "app"}', 2, "not a ledger"),
    "indented json": (lambda ledger, bundle: b'{\n  "name": "app"\n}\n', 1, "not a ledger"),
    "json list": (lambda ledger, bundle: b"[\n" + ledger + b"]", 1, "one entry on each line"),
    "binary": (lambda ledger, bundle: bytes(range(256)), 1, "not a ledger"),
    "utf-16": (lambda ledger, bundle: ledger.decode().encode("utf-16"), 1, "UTF-16"),
    "endless line": (lambda ledger, bundle: ledger + b"x" * (17 << 20), 2, "16 MiB"),
    "deep": (
        lambda ledger, bundle: b'{"entries":[' + b"[" * 10**5 + b"]" * 10**5 + b"]}",
        2,
        "recursion",
    ),
    "two bundles": (lambda ledger, bundle: bundle + bundle, 2, "more text follows"),
    "entries twice": (
        lambda ledger, bundle: bundle.rstrip()[:-1] + b',"entries":[]}',
        2,
        "repeated",
    ),
    "member twice": (
        lambda ledger, bundle: ledger.replace(b'"tool"', b'"tool":"x","tool"', 1),
        2,
        "repeated",
    ),
}


@pytest.mark.parametrize("kind", BROKEN)
def test_a_broken_file_gets_a_message_that_names_the_cause(ticket, command, kind):
    evidence.export(ticket.path, "b.json")
    damage, expected, cause = BROKEN[kind]
    Path("broken").write_bytes(damage(ticket.path.read_bytes(), Path("b.json").read_bytes()))
    for verb in ("verify", "view")[: 1 if kind == "cut-off line" else 2]:
        code, text = command(verb, "broken")
        assert (code, cause in text) == (expected, True), text


def test_an_option_that_cannot_be_applied_is_an_error(ticket, command):
    Path("witnesses.json").write_text("[]")
    for option, value in [
        ("--pubkey", "ab" * 20),
        ("--pubkey", "missing.pub"),
        ("--hs256-key", "secret"),
        ("--hs256-key", ""),
        ("--head", "abc"),
        ("--witness-keys", "witnesses.json"),
    ]:
        assert command("verify", ticket.path, option, value)[0] == 1, option
    assert command("verify", "no-such-run")[0] == 1
    with pytest.raises(TypeError):
        evidence.verify(ticket.path, public_key=ticket.public)
    with pytest.raises(FileNotFoundError, match="nothing"):
        evidence.verify("nothing.jsonl")


def test_view_shows_the_tree_with_times_amounts_budgets_and_reasons(ticket, command):
    code, text = command("view", "ticket-812")
    assert code == 0 and "\x1b" not in text
    for expected in (
        "triage  [root]",
        "\n        summarizer  «Summarize the account's history»",
        "14:13:2",
        "crm.read ✓ · crm_query rows=4200",
        "crm.export ✗ scope_not_granted",
        "used 760 of 800 spend",
        "only 40 is left",
        f"audit chain: {len(ticket.entries)} events · verification: OK",
    ):
        assert expected in text


def test_view_shows_each_rule_once_on_a_line_of_its_own(command):
    asks = {"scopes": {"pay": {"ask": True}}}
    agents = {"a": asks | {"delegates": ["b"]}, "b": asks}
    policy = {"version": 1, "root": "a", "tools": {"pay": "pay"}, "agents": agents}
    with Gate(policy).run("rules") as run:
        run.root.handoff("b")
    lines = [line.strip() for line in command("view", "rules")[1].splitlines()]
    assert lines[5:7] == ["holds scopes [pay]", "rule  pay: always asks"]
    assert lines.count("rule  pay: always asks") == 2


def test_view_filters_by_agent_and_for_denials(ticket, command):
    text = command("view", "ticket-812", "--agent", "finance")[1]
    assert "pay.refund ✓" in text and "crm_query" not in text
    text = command("view", "ticket-812", "--denials")[1]
    assert text.count("✗") == 6 and "✓" not in text
    story = json.loads(
        command("view", "ticket-812", "--denials", "--agent", "finance", "--json")[1]
    )
    assert [row["reason"] for row in story["rows"]] == ["approval_required", "budget_exhausted"]
    assert command("view", "ticket-812", "--agent", "nobody")[0] == 1


def test_hostile_text_cannot_forge_a_row_or_a_verdict(command):
    hostile = "x\nOK\r\x1b[2J\x9b\u2028\u202e\x85"
    root = Guard.issue(hostile, Authority({"fs.read"}), chain_id=hostile, audit_path="run.jsonl")
    child = root.delegate(hostile, Authority({"fs.read"}), hostile)
    child.check(hostile, tool=hostile, context={hostile: hostile})
    child.record_denial(hostile, hostile, tool=hostile)
    root.revoke_agent(hostile)
    Path("run.jsonl").write_bytes(Path("run.jsonl").read_bytes() + b'{"seq":"\\nOK\\u001b"}\n')
    for verb in ("view", "verify"):
        ran = subprocess.run(["subgrant", verb, "run.jsonl"], capture_output=True)
        lines = ran.stdout.decode().split("\n")
        assert ran.returncode == 2 and "\\nOK" in ran.stdout.decode()
        assert all(line.isprintable() and not line.startswith("OK") for line in lines)


def test_a_terminal_gets_colour_and_progress_on_long_work(ticket):
    os.mkfifo("slow")
    ours, theirs = pty.openpty()
    terminal = {
        "stdout": theirs,
        "stderr": theirs,
        "env": {"PATH": os.environ["PATH"], "TERM": "xterm"},
    }
    with (
        subprocess.Popen(["subgrant", "verify", "slow"], **terminal),
        open("slow", "wb", 0) as slow,
    ):
        for line in ticket.path.read_bytes().splitlines(keepends=True):
            slow.write(line)
            time.sleep(0.03)
    os.close(theirs)
    shown = b""
    with open(ours, "rb", 0) as screen, contextlib.suppress(OSError):
        while chunk := screen.read(4096):
            shown += chunk
    assert b"\rread 0 MB" in shown and b"\x1b[32mOK" in shown


def test_python_takes_a_run_id_and_a_store_as_the_commands_do(ticket, tmp_path, monkeypatch):
    head = ticket.entries[-1]["hash"]
    other = make.play(tmp_path / "other").head
    assert evidence.verify("ticket-812").head == head != other
    assert evidence.verify("ticket-812", store="other").head == other
    assert evidence.report("ticket-812", "r.html", store=tmp_path / "other").head == other
    evidence.export("ticket-812", "b.json", store="other")
    assert evidence.verify("b.json", pubkey="other/signing.pub", head=other)
    with pytest.raises(FileNotFoundError, match="nor such a run"):
        evidence.verify("ticket-813", store="other")
    monkeypatch.setenv("SUBGRANT_STORE", "other")
    assert evidence.verify("ticket-812").head == other


@pytest.mark.parametrize("text", ["plain", 'a","b', "back\\slash\n", "é\u2028😀", ""])
def test_any_text_in_a_call_reads_back_and_is_covered_by_the_hash(text):
    root = Guard.issue("root", Authority({"fs.read"}), audit_path="run.jsonl")
    decision = root.check("fs.read", tool=text, context={text: [text]}, authorized_params={})
    root.record_outcome(decision.call_id, "raised", error_code=f"E{text}", duration_ms=1)
    assert evidence.verify("run.jsonl").actions_checked == 1
    for before, after, seq in ((b'"tool":"', b'"tool":"x', 1), (b'code":"E', b'code":"F', 2)):
        changed = Path("run.jsonl").read_bytes().replace(before, after)
        assert [(f.reason, f.seq) for f in evidence.verify(changed).failures] == [
            ("integrity", seq)
        ]


def test_verify_and_export_stream_through_less_memory_than_the_file():
    root = Guard.issue("root", Authority({"fs.read"}), audit_path="run.jsonl")
    for _ in range(400):
        root.check("fs.read", context={"note": "x" * 100_000})
    evidence.keygen("k.key")

    def limit_heap():
        resource.setrlimit(resource.RLIMIT_DATA, (16 << 20, 16 << 20))

    for words in ("export run.jsonl -o b.json --key k.key", "verify b.json --pubkey k.pub"):
        subprocess.run(["subgrant", *words.split()], preexec_fn=limit_heap, check=True)
    assert Path("b.json").stat().st_size > 40e6
