"""Integers of 64 bits beyond the engine, and names that a tool's schema lacks."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from subgrant import Authority, Gate, Guard, SpendCap, evidence, wire
from subgrant.adapters._kit import Kit

ID = 2**64 - 2


def policy(tools, rules):
    return {
        "version": 1,
        "root": "a",
        "tools": tools,
        "agents": {"a": {"scopes": {"t.use": rules}}},
    }


def test_a_token_carries_an_id_exactly_and_its_proof_binds_one():
    key = wire.SigningKey.generate()
    rules = {"t.use": {"args": {"id": {"one_of": [ID]}}}}
    sender = Guard.issue("a", Authority(rules, ttl=60))
    chain = wire.mint(sender, key, audience="b", principal="ana")
    request, neighbour = (wire.Request.call("t", {"id": each}) for each in (ID, ID + 1))
    verifier = wire.Verifier(key.public_key, audience="b")
    with pytest.raises(wire.TokenError):
        verifier.accept(chain.present(key, request), neighbour)
    guard = verifier.accept(chain.present(key, request), request)
    assert guard.check("t.use", args={"id": ID})
    assert guard.check("t.use", args={"id": ID + 1}).reasons[0].requested == ID + 1


def test_an_export_that_would_round_a_number_is_refused(tmp_path):
    root = Guard.issue("a", Authority({"t.use"}, [SpendCap(10)]))
    assert root.check("t.use", context={"account": ID})
    with pytest.raises(ValueError, match="cannot express entry 1"):
        evidence.export(root, tmp_path / "out.json", hs256_key=b"k" * 32, format="attenu")
    assert not (tmp_path / "out.json").exists()


@pytest.mark.filterwarnings("ignore:the policy has changed")
def test_a_run_in_format_1_records_nothing_that_its_release_cannot_read(tmp_path, monkeypatch):
    stored = Path(__file__).parents[1] / "compatibility" / "format-1-corrected"
    monkeypatch.chdir(shutil.copytree(stored, tmp_path / "copy"))
    run = Gate("policy.yaml", "store").run("open")
    assert not run.root.admit("read", {"path": ID})
    assert not run.root.check("fs.read", context={"account": ID}, args={"path": "notes.md"})
    assert run.root.admit("open", {"path": ".env", "id": ID}).approval_id
    assert run.root.admit("read", {"path": "token=abc123def"})
    for line in run.path.read_text().splitlines():
        entry = json.loads(line, parse_int=lambda digits: len(digits) < 16 or pytest.fail(digits))
        assert "masked" not in entry.get("asserted", {})


def test_the_hook_takes_any_json_and_refuses_it_only_where_a_rule_reads_it(tmp_path):
    rules = {"args": {"id": {"one_of": [ID]}, "*": "any"}}
    (tmp_path / "subgrant.yaml").write_text(json.dumps(policy({"post": "t.use"}, rules)))

    def answer(given):
        event = {"hook_event_name": "PreToolUse", "session_id": "s", "tool_name": "post"}
        return subprocess.check_output(
            ["subgrant", "hook", "claude-code"],
            input=json.dumps({**event, "tool_input": given}),
            env={**os.environ, "CLAUDE_PROJECT_DIR": str(tmp_path)},
            text=True,
        )

    assert answer({"id": ID, "text": ["cut \ud83d"], "size": 1e300}) == ""
    assert '"deny"' in answer({"id": ID + 1})
    assert '"deny"' in answer({"id": "cut \ud83d"})


def test_a_name_that_a_function_lacks_is_warned_of_once(capfd):
    rules = {
        "args": {"bcc": {"max_length": 9, "optional": True}, "to": {"max_length": 9}, "*": "any"}
    }
    tools = {"send": {"scope": "t.use", "args": {"to": "who"}, "secret": ["pasword"]}, "*": "t.use"}
    gate = Gate(policy(tools, rules), ":memory:")
    for _ in range(2):
        gate.tool("send")(lambda who, bcc_list, password: None)
    gate.tool("open_ended")(lambda **anything: None)
    assert capfd.readouterr().err.splitlines() == [
        'subgrant: warning: `secret` names `pasword`, which the tool "send" lacks: '
        'did you mean "password"?',
        'subgrant: warning: a rule on `t.use` names `bcc`, which the tool "send" lacks: '
        'did you mean "bcc_list"?',
    ]


def test_a_field_that_an_adapters_schema_lacks_is_warned_of(capfd):
    rule = {"max": 9, "optional": True}
    rules = {"args": {"order.items[].qty": rule, "order.items[].qyt": rule, "user": rule}}
    item = {"properties": {"qty": {"type": "integer"}}}
    order = {"properties": {"items": {"type": "array", "items": {"$ref": "#/$defs/item"}}}}
    schema = {
        "properties": {"order": {"anyOf": [order, {"type": "null"}]}},
        "$defs": {"item": item},
    }
    kit = Kit("test", Gate(policy({"buy": "t.use"}, rules), ":memory:"), hook="test")
    with kit.gate.run(), kit.start("a").running() as turn:
        assert turn.call("buy", {}, defaults={"user": 1}, about=lambda: {"schema": schema})
    [warning] = capfd.readouterr().err.splitlines()
    assert "`order.items[].qyt`" in warning
