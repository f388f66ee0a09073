"""`subgrant.analysis`, with the engine and the command as the judges of what it says."""

import dataclasses
import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from subgrant import Gate, PolicyError, StoreError, analysis


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def policy(most=500, folder="kb"):
    refunds = {"args": {"amount": {"max": most}}}
    reads = {"args": {"path": {"under": [folder]}}}
    return {
        "version": 1,
        "root": "triage",
        "tools": {"refund": "pay.refund", "read": "fs.read"},
        "agents": {
            "triage": {"hands_down": ["pay.refund", "fs.read"], "delegates": ["finance"]},
            "finance": {"scopes": {"pay.refund": refunds, "fs.read": reads}},
        },
    }


def saved(name, written):
    path = Path(name)
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(written, indent=1))
    return path


def allows(written, tool, args):
    return bool(Gate(written).run().root.handoff("finance").admit(tool, args))


def record(gate, *calls, name="r"):
    """The first call is entry 3, after the root, a checkpoint and the hand-off."""
    with gate.run(name) as run:
        finance = run.root.handoff("finance")
        for tool, args in calls:
            finance.admit(tool, args)
    return run


def command(*words):
    return subprocess.run(["subgrant", *words], capture_output=True, text=True).stdout


def test_it_is_reached_from_the_package_alone():
    subprocess.run([sys.executable, "-c", "import subgrant; subgrant.analysis.diff"], check=True)


def test_check_gives_warnings_and_holdings():
    assert analysis.check(policy()).warnings == []
    doubtful = policy()
    doubtful["agents"]["finance"]["scopes"]["pay.refund"]["args"]["amount"]["min"] = 900

    checked = analysis.check(saved("p.json", doubtful))
    (warning,) = checked.warnings
    assert warning.code == "never_passes"
    assert '"amount"' in Path("p.json").read_text().splitlines()[warning.line - 1]
    printed = json.loads(command("check", "p.json", "--json"))
    assert [dataclasses.asdict(warning)] == printed["warnings"]
    assert analysis.check(doubtful).warnings[0].line is None

    triage, finance = checked.holdings
    assert (finance.agent, finance.chain) == ("finance", ["triage", "finance"])
    assert finance.authority.scopes == {"pay.refund", "fs.read"}
    assert not triage.authority.scopes and checked.is_complete


def test_a_gain_comes_with_a_call_that_only_the_new_policy_allows():
    found = analysis.diff(policy(500), policy(900))
    (gain,) = found.gains
    assert found.widens and found.losses == []
    assert (gain.agent, gain.certain) == ("finance", True)
    call = gain.example.tool, gain.example.args
    assert allows(policy(900), *call) and not allows(policy(500), *call)

    back = analysis.diff(policy(900), policy(500))
    assert not back.widens and len(back.losses) == 1
    with pytest.raises(dataclasses.FrozenInstanceError):
        found.widens = False


def test_both_policies_take_their_folders_from_one_place():
    file = saved("app/subgrant.yaml", policy())
    for old, new in [(file, policy()), (policy(), str(file)), (saved("old.json", policy()), file)]:
        found = analysis.diff(old, new)
        assert found.gains == found.losses == []
    assert analysis.diff(file, policy(folder=".")).widens


def test_a_replay_lists_what_would_change():
    run = record(Gate(None, mode="observe"), ("refund", {"amount": 300}), ("refund", {"amount": 5}))
    lone = policy(100)
    lone["agents"]["triage"]["delegates"] = []

    for ledger in (run, "r", run.path, Path(run.path).read_bytes()):
        (replay,) = analysis.diff(policy(500), policy(100), replay=[ledger]).replay
        (changed,) = replay.changed
        assert (replay.run, replay.decisions, changed.old, changed.new) == ("r", 3, "allow", "deny")
        assert changed.action == analysis.Example(tool="refund", args={"amount": 300})
    first = analysis.diff(policy(), lone, replay=[run]).replay[0].changed[0]
    assert first.action == analysis.Example(handoff="finance")


def test_a_replay_reads_paths_from_the_recorded_folder_without_going_there(tmp_path):
    old, new = saved("app/old.json", policy()), saved("app/new.json", policy(folder="docs"))
    os.chdir("app")
    text = Path(record(Gate(None, mode="observe"), ("read", {"path": "kb/a"})).path).read_bytes()
    os.chdir(tmp_path)

    # Blank space past the pipe's capacity holds the replay open until it has played the run.
    os.mkfifo("pipe")
    found = []
    replaying = threading.Thread(
        target=lambda: found.append(analysis.diff(old, new, replay=["pipe"]))
    )
    replaying.start()
    with open("pipe", "wb") as pipe:
        pipe.write(text + b" " * (1 << 19))
        pipe.flush()
        meanwhile = Path.cwd()
    replaying.join()
    assert meanwhile == tmp_path
    (changed,) = found[0].replay[0].changed
    assert (changed.old, changed.new) == ("allow", "deny")


def test_learn_writes_what_the_command_does_and_keeps_the_earlier_file():
    gate = Gate(None, mode="observe")
    first = record(gate, ("refund", {"amount": 80}), name="first")
    record(gate, ("refund", {"amount": 800}), name="second")

    everything = analysis.learn()
    assert everything.text == command("learn") and not Path("subgrant.yaml").exists()
    assert (everything.calls, everything.agents, everything.runs) == (2, 2, 2)

    Path("p.yaml").write_text("mine")
    learned = analysis.learn(first, output="p.yaml")
    assert (Path("p.yaml").read_text(), learned.backup.read_text()) == (learned.text, "mine")
    assert allows("p.yaml", "refund", {"amount": 80})
    assert not allows("p.yaml", "refund", {"amount": 800})


def test_why_says_what_the_command_does():
    gate = Gate(saved("p.json", policy()), store="elsewhere")
    run = record(gate, ("refund", {"amount": 900}), ("refund", {"amount": 9}))

    denied = analysis.why(run, 3)
    (reason,) = denied.reasons
    assert (denied.verdict, reason.limit, reason.requested) == ("denied", 500, 900)
    assert reason.imposed_by[0].agent == "finance" and reason.change.endswith("to 900")
    allowed = analysis.why("r", 4, store="elsewhere")
    assert allowed.verdict == "allowed" and allowed.passed[0].rule == "uses pay.refund"
    for each in (denied, allowed):
        printed = command("why", run.path, str(each.seq), "--json")
        assert dataclasses.asdict(each) == json.loads(printed)


def test_bad_input_raises_and_names_its_cause():
    run = record(Gate(None, mode="observe"), ("refund", {"amount": 80}))
    text = Path(run.path).read_bytes()
    record(Gate(policy(), store="enforced"))
    for error, cause, attempt in [
        (PolicyError, "did you mean `tools`", lambda: analysis.check(policy() | {"tool": {}})),
        (PolicyError, "absent.yaml", lambda: analysis.diff("absent.yaml", policy())),
        (TypeError, "list of ledgers", lambda: analysis.diff(policy(), policy(), replay="r")),
        (FileNotFoundError, "no such file", lambda: analysis.why("absent", 1)),
        (ValueError, "no entry 99", lambda: analysis.why(run, 99)),
        (ValueError, "no entry -1", lambda: analysis.why(run, -1)),
        (ValueError, "decides no call", lambda: analysis.why(run, 0)),
        (StoreError, "not a subgrant ledger", lambda: analysis.learn(b"hello\n")),
        (StoreError, "entry 3", lambda: analysis.learn(text.replace(b":80}", b":81}"))),
        (ValueError, "no observed run", lambda: analysis.learn(store="enforced")),
        (OSError, "this is a ledger", lambda: analysis.learn(run, output=run.path)),
    ]:
        with pytest.raises(error, match=cause):
            attempt()
    assert Path(run.path).read_bytes() == text
