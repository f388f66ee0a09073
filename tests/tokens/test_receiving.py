"""What a service decides of a token holds for every token that is narrowed from it."""

import json
import shutil
from datetime import datetime
from pathlib import Path

import pytest

from subgrant import Authority, AuthorityDenied, AuthorityError, Gate, Guard, evidence, wire

from . import forge
from .conftest import REQUEST, Service
from .forge import refusal

READ = Authority({"crm.read"})


def test_narrowing_does_not_refill_the_services_own_budget(crm):
    agents = {"desk": {"scopes": ["crm.read"], "budgets": {"calls": 3}}}
    policy = {"version": 1, "root": "desk", "tools": {"query": "crm.read"}, "agents": agents}
    gate, chain = Gate(policy, ":memory:"), crm.mint(Guard.issue("a", READ))

    def query(chain):
        run = crm.verifier.run(gate, chain.present(crm.key, REQUEST), REQUEST)
        return bool(run.root.admit("query"))

    assert [query(chain.narrow(crm.key, READ)) for _ in range(5)] == [True] * 3 + [False] * 2
    assert query(crm.mint(Guard.issue("a", READ)))


def test_a_run_of_the_services_own_cannot_start_under_a_token(crm):
    gate = Gate(None, ":memory:", mode="observe")
    presented = crm.mint(Guard.issue("a", READ)).present(crm.key, REQUEST)
    with crm.verifier.run(gate, presented, REQUEST), pytest.raises(AuthorityError, match="escape"):
        gate.run()
    assert gate.run().root.admit("query")


def test_narrowing_escapes_no_revocation_or_ban(key, tmp_path):
    crm = Service(key, store=tmp_path)
    first = crm.mint(Guard.issue("a", READ))
    b, c = (first.narrow(key, READ, agent=name) for name in "bc")
    seen = b.narrow(key, READ, agent="d")
    assert crm.accept(seen).agent_id == "d"

    crm.accept(b).revoke()
    for chain in b, seen, b.narrow(key, READ, agent="e"):
        assert refusal(crm.accept, chain) == "revoked"
    assert crm.accept(c).check("crm.read")

    crm.accept(first).revoke_agent("c")
    for chain in c, first.narrow(key, READ, agent="c"):
        assert refusal(crm.accept, chain) == "revoked"
    (ledger,) = (tmp_path / "runs").glob("*.jsonl")
    assert evidence.verify(ledger, open=True)


def test_a_later_tokens_depth_limit_binds_the_services_own_agents(crm):
    tokens = crm.mint(Guard.issue("a", READ)).narrow(crm.key, READ).tokens
    guard = crm.accept(forge.edited(tokens, [crm.key] * 2, 1, forge.claims(del_max_depth=3)))
    child = guard.delegate("b", READ, "")
    with pytest.raises(AuthorityError) as refused:
        child.delegate("c", READ, "")
    assert refused.value.reason == "max_depth"
    assert refusal(crm.mint(child).narrow, crm.key, READ) == "depth_invalid"


def bounded(crm, *constraints):
    """A chain whose second token adds the constraints."""
    tokens = crm.mint(Guard.issue("a", READ)).narrow(crm.key, READ).tokens
    return forge.edited(tokens, [crm.key] * 2, 1, forge.detail(constraints=list(constraints)))


def desk(crm, chain, context, store=":memory:"):
    """The run of `chain` at a service whose tool `query` reports `context`."""
    tools = {"query": {"scope": "crm.read", "context": context}, "ping": "crm.read"}
    agents = {"desk": {"scopes": ["crm.read"], "delegates": ["aide"]}}
    agents["aide"] = {"scopes": ["crm.read"]}
    gate = Gate({"version": 1, "root": "desk", "tools": tools, "agents": agents}, store)
    return gate, crm.verifier.run(gate, wire.Chain(chain).present(crm.key, REQUEST), REQUEST)


def codes(decision):
    return [reason.code for reason in decision.reasons]


@pytest.mark.parametrize(
    "constraint",
    [
        {"key": "max_amount", "max": 5},
        {"key": "max_amount", "max_subtree": 5},
        {"key": "total", "min": 10},
        {"key": "zone", "one_of": ["eu"]},
    ],
)
def test_a_bound_that_no_tool_reports_is_unknown(crm, constraint, tmp_path):
    gate, run = desk(crm, bounded(crm, constraint), {"amount": {"arg": "amount"}}, tmp_path)
    ran = []

    @gate.tool
    def query(amount):
        ran.append(amount)

    with run, pytest.raises(AuthorityDenied) as denied:
        query(amount=9)
    assert (codes(denied.value.decision), ran) == (["unknown_constraint"], [])
    assert codes(run.root.handoff("aide").admit("ping").decision) == ["unknown_constraint"]
    (ledger,) = (tmp_path / "runs").glob("*.jsonl")
    assert evidence.verify(ledger, open=True)


def test_a_bound_that_a_tool_reports_binds_that_tool_alone(crm):
    chain = bounded(crm, {"key": "max_amount", "max": 5})
    _, run = desk(crm, chain, {"max_amount": {"arg": "amount"}})
    assert codes(run.root.admit("query", {"amount": 9}).decision) == ["ceiling_exceeded"]
    assert run.root.admit("query", {"amount": 5})
    assert run.root.admit("ping")


def test_the_standard_fields_need_no_tool_to_report_them(crm):
    chain = bounded(
        crm,
        {"key": "max_rows", "max": 5},
        {"key": "spend", "max_subtree": 5},
        {"key": "egress", "rank": "none", "order": ["none", "internal", "any"]},
        {"key": "max_calls[crm.read]", "max_subtree": 5},
    )
    _, run = desk(crm, chain, {})
    assert run.root.admit("ping")


def test_with_no_policy_a_bound_is_unknown_to_a_call_that_names_it_otherwise(crm):
    guard = crm.accept(bounded(crm, {"key": "max_amount", "max": 5}))
    assert codes(guard.check("crm.read", context={"amount": 9})) == ["unknown_constraint"]
    assert guard.check("crm.read", context={"amount": 5, "max_amount": 5})
    assert guard.check("crm.read")


def test_format_1_keeps_the_call_that_passed_an_unknown_bound_and_allows_no_more(ledger, clock):
    """The first release wrote this ledger, in which `amount=9` passed `max_amount` of 5."""
    shutil.copy(Path(__file__).with_name("received-in-format-1.jsonl"), ledger)
    entries = [json.loads(line) for line in ledger.read_text().splitlines()]
    (allow,) = (entry for entry in entries if entry["event"] == "allow")
    assert (allow["v"], allow["context"]) == ("subgrant/1", {"amount": 9})
    assert evidence.verify(ledger, open=True)

    clock.time = datetime.fromisoformat(allow["ts"].rstrip("Z") + "+00:00").timestamp() + 1
    guard = Guard.open(ledger, allow["node"], clock=clock)
    assert codes(guard.admit("query", {"amount": 9}).decision) == ["unknown_constraint"]
    assert evidence.verify(ledger, open=True)
