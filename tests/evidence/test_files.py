"""Ledgers and bundles as people really save them, and the terminal's view of them."""

import contextlib
import json
import os
import pty
import subprocess
import time
from pathlib import Path

import pytest

from subgrant import Authority, Guard, evidence

SAVED = {
    "crlf": lambda text: text.replace(b"\n", b"\r\n"),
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
