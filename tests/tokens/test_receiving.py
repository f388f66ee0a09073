"""What a service decides of a token holds for every token that is narrowed from it."""

import pytest

from subgrant import Authority, AuthorityError, Gate, Guard, evidence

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
