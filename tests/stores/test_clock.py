"""Time still passes for a run after the clock is set back."""

import time

import pytest

from subgrant import Gate

from .policy import POLICY


def with_ttl(ttl):
    return POLICY | {"agents": POLICY["agents"] | {"support": {"scopes": ["fs.read"], "ttl": ttl}}}


@pytest.mark.parametrize("reopens", [False, True])
def test_an_agent_expires_on_time(store, clock, verifies, reopens):
    clock.time = 1.8e9
    gate = Gate(with_ttl("1m"), store=store, clock=clock)
    run = gate.run("r")
    clock.time -= 3600
    support = (gate.run("r") if reopens else run).root.handoff("support")
    reasons = []
    for _ in range(3):
        clock.time += 25
        guard = gate.run("r").root.at(support.node_id) if reopens else support
        reasons.append([reason.code for reason in guard.admit("read_doc", {}).decision.reasons])
    assert reasons == [[], [], ["expired"]]
    run.close()
    assert verifies(run)


def test_time_passes_by_the_real_clock_in_a_run_that_is_ahead_of_it(shared_store, clock, verifies):
    clock.time = time.time() + 3600
    Gate(with_ttl("1s"), store=shared_store, clock=clock).run("r")
    run = Gate(with_ttl("1s"), store=shared_store).run("r")
    support = run.root.handoff("support")
    time.sleep(1.1)
    assert support.admit("read_doc", {}).decision.reasons[0].code == "expired"
    assert run.root.handoff("finance").admit("refund", {"amount": 1})
    run.close()
    assert verifies(run)
