"""Runs in which the first release allowed calls that are now refused."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from stores.server import Server

from subgrant import Gate, evidence

from .make_format_1_corrected import CORRECTED

sys.path.insert(0, str(Path(__file__).parents[2] / "examples" / "bundles"))

import forge

STORED = Path(__file__).with_name("format-1-corrected")
KEY, PUBLIC = "store/signing.key", "store/signing.pub"


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "copy"))


@pytest.fixture(scope="module")
def server():
    server = Server()
    yield server
    server.remove()


@pytest.fixture(params=["files", "postgres"])
def store(request):
    if request.param == "files":
        return "store"
    server = request.getfixturevalue("server")
    url = server.new_database()
    server.sql(Path("postgres.sql").read_text(encoding="utf-8"), url)
    return url


def entries(store, run):
    printed = subprocess.check_output(["subgrant", "--store", store, "tail", run])
    return [json.loads(line) for line in printed.splitlines()]


def test_what_was_allowed_then_still_verifies(store):
    allowed = [entry for entry in entries(store, "sealed") if entry["event"] == "allow"]
    assert [(entry["tool"], entry["args"]) for entry in allowed] == list(CORRECTED.values())
    verdict = evidence.verify("sealed", store=store, pubkey=PUBLIC)
    assert (verdict.ok, verdict.sealed, verdict.format) == (True, True, "subgrant/1")

    evidence.export("sealed", "bundle.json", store=store, key=KEY)
    verdict = evidence.verify("bundle.json", pubkey=PUBLIC)
    assert (verdict.ok, verdict.format) == (True, "subgrant/1")


@pytest.mark.filterwarnings("ignore:the policy has changed")
@pytest.mark.parametrize("case", CORRECTED)
def test_a_run_resumes_in_its_own_format_and_gets_the_stricter_answer(store, case):
    run = Gate("policy.yaml", store, key=KEY).run("open")
    permit = run.root.admit(*CORRECTED[case])
    assert not permit
    assert permit.decision.reasons[0].code == "argument_not_allowed"

    honest = run.root.admit("read", {"path": "notes.md"})
    assert honest
    honest.finish()
    assert run.root.admit("open", {"path": ".env"}).approval_id
    run.close()
    assert {entry["v"] for entry in entries(store, "open")} == {"subgrant/1"}
    verdict = evidence.verify("open", store=store, pubkey=PUBLIC)
    assert (verdict.ok, verdict.sealed) == (True, True)


def test_a_new_run_asks_where_the_old_rule_did_not():
    assert Gate("policy.yaml", "store").run("new").root.admit(*CORRECTED["unasked"]).approval_id


# A drive letter is refused where the path is looked at, which a verifier takes on trust.
@pytest.mark.parametrize("case", sorted(CORRECTED.keys() - {"a drive letter"}))
def test_the_same_allow_does_not_verify_in_format_2(case):
    root, *rest = entries("store", "sealed")
    allow = next(e for e in rest if (e.get("tool"), e.get("args")) == CORRECTED[case])

    def failures(version):
        (first,) = forge.rechained([root | {"v": version}])
        call_id = f"{first['hash'][:12]}{0:08x}{1:012x}"
        chain = forge.rechained([first, allow | {"v": version, "call_id": call_id}])
        Path("forged.jsonl").write_bytes(b"".join(forge.canonical(e) + b"\n" for e in chain))
        return [failure.reason for failure in evidence.verify("forged.jsonl").failures]

    assert failures("subgrant/1") == []
    assert failures("subgrant/2") == ["containment"]


def test_a_transfer_is_marked_from_format_2_on_and_refused_before():
    agents = {"a": {"delegates": ["b"]}, "b": {}}
    run = Gate({"version": 1, "root": "a", "agents": agents}, "store").run("new")
    run.root.transfer("b")
    chain = [entry for entry in entries("store", "new") if entry["event"] in ("root", "spawn")]
    assert chain[1]["transfer"] is True

    def failures(version):
        forged = forge.rechained([entry | {"v": version} for entry in chain])
        Path("forged.jsonl").write_bytes(b"".join(forge.canonical(e) + b"\n" for e in forged))
        return [failure.reason for failure in evidence.verify("forged.jsonl").failures]

    assert failures("subgrant/2") == []
    assert failures("subgrant/1") == ["monotonicity"]


def test_a_name_with_a_dot_is_verified_by_the_old_reading_and_binds_a_live_call():
    args = {"files.path": {"prefix": "docs/", "optional": True}, "*": "any"}
    tools = {"push": "repo.write", "get_*": "repo.write"}
    agents = {"a": {"scopes": {"repo.write": {"args": args}}}}
    gate = Gate({"version": 1, "root": "a", "tools": tools, "agents": agents}, "store")
    gate.run("new").root.admit("push", {"files": [{"path": "docs/a"}]}).finish()
    root, allow = (e for e in entries("store", "new") if e["event"] in ("root", "allow"))

    def forged(version):
        moved = {"v": version, "chain_id": "old", "node": "old:n0"}
        (first,) = forge.rechained([root | moved])
        call_id = f"{first['hash'][:12]}{0:08x}{1:012x}"
        call = {"call_id": call_id, "args": {"files": [{"path": "ci/a"}]}}
        chain = forge.rechained([first, allow | moved | call])
        path = Path("store/runs/old.jsonl")
        path.write_bytes(b"".join(forge.canonical(e) + b"\n" for e in chain))
        return [failure.reason for failure in evidence.verify(path).failures]

    assert forged("subgrant/2") == ["containment"]
    assert forged("subgrant/1") == []
    old = gate.run("old").root
    assert old.admit("push", {"files": [{"path": "docs/a"}]})
    assert not old.admit("push", {"files": [{"path": "ci/a"}]})
    assert not old.admit("get_a", {})
