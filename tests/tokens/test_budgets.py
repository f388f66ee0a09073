import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from subgrant import Authority, Budget, CallLimit, Guard, StoreError, wire
from subgrant._native import hash_entry

from .conftest import REQUEST, Service
from .forge import refusal

PAY = Authority({"pay.refund"})


def funded(limit=100, **options):
    return Guard.issue("a", Authority({"pay.refund"}, [Budget("spend", limit)]), **options)


def spend(guard, amount=10):
    return amount if guard.check("pay.refund", context={"spend": amount}) else 0


@pytest.mark.parametrize(("asked", "shares"), [(60, [60, 40]), (None, [100, 0])])
def test_two_services_cannot_spend_more_than_the_budget(key, tmp_path, asked, shares):
    sender, budgets = funded(), asked and {"spend": asked}
    spent = []
    for name in "bc":
        chain = wire.mint(sender.delegate(name, PAY, ""), key, audience=name, budgets=budgets)
        # A new verifier on the same store is a restart, or another worker.
        workers = [Service(key, audience=name, store=tmp_path / name) for _ in range(4)]
        with ThreadPoolExecutor(4) as pool:
            spent.append(sum(pool.map(lambda at, it=chain: spend(at.accept(it)), workers * 6)))
    assert spent == shares
    assert spend(sender, 1) == 0


def test_a_share_is_what_is_left_in_exact_decimals(crm):
    sender = funded(1)
    assert sum(bool(spend(sender, 0.1)) for _ in range(7)) == 7
    assert crm.accept(crm.mint(sender)).remaining("spend") == 0.3


def test_calls_are_shared_out_too(crm):
    sender = Guard.issue("a", Authority({"pay.refund"}, [CallLimit(5)]))
    chain = crm.mint(sender, budgets={"calls": 3})
    assert sum(bool(crm.accept(chain).check("pay.refund")) for _ in range(9)) == 3
    assert sum(bool(sender.check("pay.refund")) for _ in range(9)) == 2


def test_narrowing_again_and_again_refills_nothing(crm):
    chain = crm.mint(funded())
    small = chain.narrow(crm.key, PAY, budgets={"spend": 25})
    assert sum(spend(crm.accept(small)) for _ in range(5)) == 20
    assert sum(spend(crm.accept(chain.narrow(crm.key, PAY))) for _ in range(20)) == 80
    assert spend(crm.accept(chain)) == 0


def test_a_budget_reaches_another_audience_only_through_a_guard(crm):
    chain = crm.mint(funded())
    with pytest.raises(ValueError, match="spent twice"):
        chain.narrow(crm.key, PAY, audience="bank")
    onward = wire.mint(crm.accept(chain), crm.key, audience="bank", budgets={"spend": 70})
    bank = Service(crm.key, audience="bank")
    assert sum(spend(bank.accept(onward)) for _ in range(12)) == 70
    assert sum(spend(crm.accept(chain)) for _ in range(12)) == 30


def test_a_proof_is_used_once_across_workers(key, tmp_path):
    workers = [Service(key, store=tmp_path) for _ in range(2)]
    presented = workers[0].mint(funded()).present(key, REQUEST)
    assert workers[0].verifier.accept(presented, REQUEST)
    for worker in workers:
        assert refusal(worker.verifier.accept, presented, REQUEST) == "holder_binding_failed"


def test_one_call_repeated_under_load_gets_the_same_verdict(crm):
    chain = crm.mint(Guard.issue("a", PAY)).narrow(crm.key, PAY)
    with ThreadPoolExecutor(16) as pool:
        assert all(pool.map(lambda _: crm.accept(chain).check("pay.refund"), range(400)))


def test_a_run_in_memory_outlasts_many_others(crm):
    chain = crm.mint(funded(10))
    assert spend(crm.accept(chain)) == 10
    for _ in range(150):
        crm.accept(crm.mint(funded()))
    assert spend(crm.accept(chain)) == 0


def test_a_resumed_run_remembers_a_share_and_refuses_a_forged_one(crm, tmp_path):
    path = tmp_path / "a.jsonl"
    crm.mint(funded(audit_path=path), budgets={"spend": 60})
    assert Guard.open(path).remaining("spend") == 40

    root, mint = map(json.loads, path.read_text().splitlines())
    for shares in {"budget[spend]": 101}, {}:
        forged = {name: value for name, value in mint.items() if name != "hash"} | {
            "shares": shares
        }
        forged["hash"] = hash_entry(root["hash"], forged)
        path.write_text(f"{json.dumps(root)}\n{json.dumps(forged)}\n")
        with pytest.raises(StoreError, match="share of each budget"):
            Guard.open(path)
