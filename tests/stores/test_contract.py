"""What every store must do. Each test runs unchanged on memory, a folder and PostgreSQL."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from subgrant import AuthorityDenied, AuthorityError, Gate, PolicyError

from .policy import POLICY


@pytest.fixture
def gate(store):
    return Gate(POLICY, store=store)


def code(permit):
    assert not permit
    return permit.decision.reasons[0].code


def test_the_three_verbs(gate, verifies):
    with gate.run(principal="ana") as run:
        assert code(run.root.admit("read_doc", {})) == "scope_not_granted"
        support = run.root.handoff("support", task="answer")
        permit = support.admit("read_doc", {"path": "kb/a.md"})
        assert permit
        permit.finish(error=KeyError("gone"))
        assert code(support.admit("drop_table", {})) == "no_authority"
        with pytest.raises(AuthorityError, match="only finance"):
            support.handoff("support")
    entries = run.root.audit_log().entries
    assert entries[0]["principal"] == "ana"
    assert [each["error_code"] for each in entries if each["event"] == "outcome"] == ["KeyError"]
    assert code(support.admit("read_doc", {})) == "run_closed"
    assert verifies(run)


def test_a_wrapped_body_runs_only_inside_a_run_as_an_agent_that_may(gate):
    paid = []

    @gate.tool
    def refund(amount=60):
        paid.append(amount)

    with pytest.raises(AuthorityDenied, match="outside"):
        refund(1)
    with gate.run():
        with pytest.raises(AuthorityDenied):
            refund(2)
        with gate.handoff("finance"):
            refund()
            refund("40")
            with pytest.raises(AuthorityDenied, match="budget_exhausted"):
                refund(amount=3)
    assert paid == [60, "40"]


def test_runs_that_are_live_at_once_do_not_mix(gate):
    @gate.tool
    async def refund(amount):
        return gate.current.chain_id

    async def task(name):
        async with gate.run(name):
            with gate.handoff("finance"):
                await asyncio.sleep(0)
                return await refund(100)

    async def both():
        return await asyncio.gather(task("a"), task("b"))

    assert asyncio.run(both()) == ["a", "b"]


def test_a_resumed_run_renews_neither_budget_nor_time(store, clock):
    gate = Gate(POLICY, store=store, clock=clock)
    with gate.run("t-1", principal="ana") as run:
        assert run.root.handoff("finance").admit("refund", {"amount": 100})
    with gate.run("t-1") as run:
        assert not run.root.handoff("finance").admit("refund", {"amount": 1})
    with pytest.raises(ValueError, match="principal"):
        gate.run("t-1", principal="bo")
    clock.time += 3_601
    with gate.run("t-1") as run, pytest.raises(AuthorityError):
        run.root.handoff("finance")
    run.close()
    with pytest.raises(AuthorityError, match="closed"):
        gate.run("t-1")


def test_a_paused_call_is_charged_once_and_any_other_repeat_again(gate):
    with gate.run() as run:
        finance = run.root.handoff("finance", call_id="h1")
        assert run.root.handoff("finance", call_id="h1") == finance
        assert finance.admit("refund", {"amount": 40}, call_id="c1")
        finance.admit("refund", {"amount": 40}, call_id="c1").finish()
        assert finance.remaining("spend") == 60
        assert finance.admit("refund", {"amount": 40}, call_id="c1")
        assert finance.remaining("spend") == 20
        finance.revoke()
        assert code(finance.admit("refund", {"amount": 40}, call_id="c1")) == "revoked"


def test_a_transfer_back_resumes_the_ancestor(gate):
    with gate.run() as run:
        support = run.root.transfer("support")
        finance = support.transfer("finance")
        assert code(finance.admit("refund", {"amount": 1})) == "scope_not_granted"
        assert finance.transfer("triage") == run.root
        assert support.is_complete and finance.is_complete


def test_a_context_function_is_charged_and_its_failure_denies(store):
    policy = {**POLICY, "tools": {"read_doc": "fs.read", "refund": "pay.refund"}}
    policy["agents"] = {**POLICY["agents"], "finance": {"scopes": ["pay.refund"]}}
    price = {"refund": lambda args: {"spend": 10 * args["items"]}}
    with Gate(policy, store=store, context_fns=price).run() as run:
        finance = run.root.handoff("finance")
        assert finance.admit("refund", {"items": 10})
        assert code(finance.admit("refund", {"items": 1})) == "budget_exhausted"
        assert code(finance.admit("refund", {})) == "no_authority"
    with pytest.raises(PolicyError, match="spend"):
        Gate(policy, store=store)


def test_a_resumed_run_keeps_its_policy_through_an_edit(store, tmp_path):
    path = tmp_path / "subgrant.json"
    path.write_text(json.dumps(POLICY))
    gate = Gate(path, store=store)
    gate.run("old")
    path.write_text("agents: [")
    with pytest.warns(UserWarning, match="keeps its own"), gate.run("old") as run:
        assert run.root.handoff("support").admit("read_doc", {})
    with pytest.raises(PolicyError):
        gate.run("new")


@pytest.mark.parametrize("name", ["", "a\0b", "x" * 257, "é" * 129])
def test_what_cannot_name_a_run_is_refused(gate, name):
    with pytest.raises(ValueError, match="not a run id"):
        gate.run(name)


def test_threads_with_handles_of_their_own_spend_exactly_the_budget(gate, verifies):
    def spend(_):
        finance = gate.run("shared").root.handoff("finance")
        return sum(bool(finance.admit("refund", {"amount": 0.5})) for _ in range(40))

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(spend, range(8))) == 200
    assert verifies(gate.run("shared"))


def test_a_revoke_through_one_handle_stops_the_next_call_through_another(gate):
    support = gate.run("shared").root.handoff("support")
    assert support.admit("read_doc", {})
    gate.run("shared").root.revoke_agent("support")
    assert code(support.admit("read_doc", {})) == "revoked"
    # On a database, each of these meets the thread that is recording the one before it.
    assert {code(support.admit("refund", {"amount": 1})) for _ in range(50)} == {"revoked"}


def test_denials_are_recorded_in_order_among_the_allows(gate, verifies):
    with gate.run() as run:
        support = run.root.handoff("support", task="line\u2028 🧾 \x00 '); --")
        for tool in ("read_doc", "refund", "unknown", "read_doc", "refund"):
            support.admit(tool, {"amount": 1})
    entries = run.root.audit_log().entries
    calls = [(each["event"], each["tool"]) for each in entries if "tool" in each]
    assert [event for event, _ in calls] == ["allow", "deny", "deny", "allow", "deny"]
    assert [each["task"] for each in entries if each["event"] == "spawn"] == [
        "line\u2028 🧾 \x00 '); --"
    ]
    assert verifies(run)


def test_an_approval_through_one_handle_buys_one_call_through_another(store):
    policy = json.loads(json.dumps(POLICY))
    policy["agents"]["triage"]["budgets"]["spend"] = 5_000
    gate = Gate(policy, store=store)
    finance = gate.run("shared").root.handoff("finance")
    held = finance.admit("refund", {"amount": 900})
    gate.run("shared").approve(held.approval_id, by="ana")
    assert finance.admit("refund", {"amount": 900})
    assert code(finance.admit("refund", {"amount": 900})) == "approval_required"


def test_strikes_revoke_at_once(store):
    gate = Gate({**POLICY, "limits": {"strikes": {"n": 2, "mode": "total"}}}, store=store)
    support = gate.run().root.handoff("support")
    for _ in range(2):
        support.admit("refund", {"amount": 1})
    assert code(support.admit("read_doc", {})) == "revoked"
