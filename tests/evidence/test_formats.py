"""A run has one format, and a release that does not know it says so."""

import json
import subprocess

import forge
import pytest

from subgrant import Gate, evidence

POLICY = {
    "version": 1,
    "root": "clerk",
    "tools": {"WebSearch": "web.search"},
    "agents": {"clerk": {"scopes": ["web.search"]}},
}
UPGRADE = "subgrant needs upgrading"


@pytest.fixture
def run():
    run = Gate(POLICY, "store").run("r")
    run.root.admit("WebSearch", {}).finish()
    return run


def entries(run):
    return [json.loads(line) for line in run.path.read_bytes().splitlines()]


def write(run, chain, mode="wb"):
    with open(run.path, mode) as ledger:
        ledger.writelines(forge.canonical(entry) + b"\n" for entry in chain)


def append_newer(run):
    newer = {"v": "subgrant/10", "event": "not_yet_invented", "chain_id": "r"}
    write(run, forge.rechained([*entries(run), newer])[-1:], "ab")


def rewrite_as_newer(run):
    write(run, forge.rechained([entry | {"v": "subgrant/3"} for entry in entries(run)]))


def test_a_new_run_and_its_bundle_are_in_format_2(run):
    assert {entry["v"] for entry in entries(run)} == {"subgrant/2"}
    run.close()
    evidence.export(run.path, "bundle.json", key="store/signing.key")
    verdict = evidence.verify("bundle.json", pubkey="store/signing.pub")
    assert (verdict.ok, verdict.format) == (True, "subgrant/2")


def test_a_live_run_denies_once_a_newer_release_has_written_to_it(run):
    append_newer(run)
    before = run.path.read_bytes()
    for _ in range(2):
        permit = run.root.admit("WebSearch", {})
        assert not permit
        assert UPGRADE in permit.decision.reasons[0].message
    assert run.path.read_bytes() == before


@pytest.mark.parametrize("upgrade", [append_newer, rewrite_as_newer])
def test_a_newer_run_does_not_resume_or_verify_and_is_not_called_tampered(run, command, upgrade):
    upgrade(run)
    with pytest.raises(OSError, match=UPGRADE):
        Gate(POLICY, "store").run("r")

    assert [failure.reason for failure in evidence.verify(run.path).failures] == ["newer_format"]
    code, said = command("verify", run.path)
    assert code == 2 and UPGRADE in said and "TAMPERED" not in said


def test_the_hook_blocks_a_call_of_a_newer_run(run, tmp_path):
    rewrite_as_newer(run)
    (tmp_path / "policy.json").write_text(json.dumps(POLICY))
    event = {"hook_event_name": "PreToolUse", "session_id": "r", "tool_use_id": "t"}
    event |= {"tool_name": "WebSearch", "tool_input": {}}
    hook = ["subgrant", "--policy", "policy.json", "--store", "store", "hook", "claude-code"]
    ran = subprocess.run(hook, input=json.dumps(event), capture_output=True, text=True)
    assert ran.returncode == 2 and UPGRADE in ran.stderr


def test_an_entry_cannot_claim_older_rules_than_its_runs(run):
    chain = entries(run)
    next(entry for entry in chain if entry["event"] == "allow")["v"] = "subgrant/1"
    write(run, forge.rechained(chain))
    failures = evidence.verify(run.path).failures
    assert [failure.reason for failure in failures] == ["mixed_entry_versions"]
