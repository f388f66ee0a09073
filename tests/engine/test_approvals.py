"""Approvals, across real processes and the command line."""

import asyncio
import json
import subprocess
import sys

import pytest

from subgrant import AuthorityDenied, Gate

POLICY = """
version: 1
root: helper
limits: {approval_ttl: 1h}
tools: {refund: pay.refund}
agents:
  helper:
    scopes: {pay.refund: {ask_unless: {amount: {max: 500}}}}
    delegates: [helper, finance]
  finance: {scopes: [pay.refund]}
"""

# Arguments: the amount, the seconds to set the clock forward, and the chain below the root.
APP = """
import sys, time, types
import subgrant

amount, later, *chain = sys.argv[1:]
gate = subgrant.Gate(clock=types.SimpleNamespace(now=lambda: time.time() + int(later)))

@gate.tool
def refund(amount):
    with open("paid", "a") as paid:
        paid.write(f"{amount}\\n")

with gate.run("ticket") as run:
    agent = run.root
    for name in chain:
        agent = agent.handoff(name, call_id="the same hand-off")
    print("ready", flush=True)
    input()
    try:
        with gate.acting_as(agent):
            refund(int(amount))
        print("ran")
    except subgrant.AuthorityDenied as denied:
        print(denied.decision.reasons[0].code)
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / "subgrant.yaml").write_text(POLICY)
    (tmp_path / "paid").touch()
    monkeypatch.chdir(tmp_path)


def start(amount=900, chain=("finance",), later=0):
    arguments = [sys.executable, "-c", APP, str(amount), str(later), *chain]
    process = subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    assert process.stdout.readline() == "ready\n"
    return process


def app(**options):
    return start(**options).communicate("\n")[0].strip()


def command(*arguments):
    ran = subprocess.run(["subgrant", *arguments], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    return ran.stdout


def waiting():
    return json.loads(command("approvals", "--json"))


def hold_and_approve(**options):
    assert app(**options) == "approval_required"
    command("approve", "ticket", waiting()[-1]["id"], "--by", "ana")


def paid():
    with open("paid") as lines:
        return lines.read().split()


def test_a_held_refund_runs_once_in_a_later_process():
    assert app() == "approval_required"
    (held,) = waiting()
    assert (held["chain"], held["args"], paid()) == (["helper", "finance"], {"amount": 900}, [])
    command("approve", "ticket", held["id"], "--by", "ana")
    assert [app(), app()] == ["ran", "approval_required"]
    assert paid() == ["900"]
    assert [again["id"] != held["id"] for again in waiting()] == [True]


def test_a_changed_amount_another_agent_or_a_late_call_is_not_let_through():
    hold_and_approve()
    assert app(amount=901) == app(chain=["helper", "finance"]) == "approval_required"
    assert app(later=3601) == "approval_expired"
    assert paid() == []


def test_a_revoke_between_the_approval_and_the_call_wins():
    hold_and_approve()
    resumed = start()
    Gate().run("ticket").root.revoke()
    assert resumed.communicate("\n")[0] == "revoked\n"
    assert paid() == []


def test_processes_that_race_for_one_approval_get_one_allow():
    hold_and_approve()
    racers = [start() for _ in range(4)]
    for racer in racers:
        print(file=racer.stdin, flush=True)
    verdicts = sorted(racer.communicate()[0].strip() for racer in racers)
    assert verdicts == ["approval_required"] * 3 + ["ran"]
    assert paid() == ["900"]


def test_of_two_agents_named_helper_only_the_inner_one_runs_after_a_restart():
    hold_and_approve(chain=["helper"])
    assert app(chain=[]) == "approval_required"
    assert [app(chain=["helper"]), app(chain=["helper"])] == ["ran", "approval_required"]
    assert paid() == ["900"]


def test_a_call_two_levels_down_that_nobody_answers_is_listed_and_then_denied():
    assert app(chain=["helper", "finance"]) == "approval_required"
    assert "helper > helper > finance" in command("approvals")
    assert app(chain=["helper", "finance"], later=3601) == "approval_expired"
    assert (waiting(), paid()) == ([], [])


def test_python_answers_as_the_commands_do():
    with Gate().run("ticket") as run:
        first, second = (run.root.admit("refund", {"amount": amount}) for amount in (900, 901))
        assert [held.id for held in run.approvals()] == [first.approval_id, second.approval_id]
        run.approve(first.approval_id, by="ana")
        run.reject(second.approval_id, by="bo")
    assert [app(chain=[]), app(chain=[], amount=901)] == ["ran", "approval_rejected"]
    history = json.loads(command("approvals", "--all", "--json"))
    assert [each["answered_by"] for each in history] == ["ana", "bo"]
    assert [each.to_dict() for each in run.approval_history()] == history
    assert (run.approval(first.approval_id).status, run.approval("a0")) == ("used", None)
    assert paid() == ["900"]


def decide(approval):
    return {900: True, 901: False, 902: None, 903: "yes"}[approval.args["amount"]]


async def decide_later(approval):
    await asyncio.sleep(0)
    return decide(approval)


@pytest.mark.parametrize("on_ask", [decide, decide_later])
@pytest.mark.parametrize("is_async", [False, True])
def test_on_ask_lets_a_call_run_only_by_returning_true(on_ask, is_async):
    gate, ran, codes = Gate(on_ask=on_ask), [], []

    def refund(amount):
        ran.append(amount)

    async def refund_later(amount):
        ran.append(amount)

    tool = gate.tool("refund")(refund_later if is_async else refund)
    with gate.run():
        for amount in range(900, 905):
            try:
                asyncio.run(tool(amount)) if is_async else tool(amount)
            except AuthorityDenied as denied:
                codes.append(denied.decision.reasons[0].code)
    assert ran == [900]
    assert codes == ["approval_rejected"] + ["approval_required"] * 3


def test_on_ask_can_name_who_answered():
    def on_ask(approval):
        gate.current_run.approve(approval.id, by="ana")
        return True

    gate = Gate(on_ask=on_ask)
    with gate.run() as run:
        assert run.root.admit("refund", {"amount": 900})
    assert [each.to_dict()["answered_by"] for each in run.approval_history()] == ["ana"]
