"""Cases for the adapters that let an agent with no tools work unlisted. Each imports them."""

from .test_identity import QUERY, run_apart, team_policy


def test_a_helper_that_only_talks_needs_no_entry(stage):
    stage.build(stage.agent("lead", QUERY), team_policy())
    with stage.gate.run() as stage.run:
        answer = run_apart(stage, stage.agent("judge"), protected=False)
    assert "judge is done" in answer
    assert not stage.ledger().events("spawn", "spawn_denied")


def test_observing_records_a_helper_that_only_talks(stage):
    stage.build(stage.agent("lead", QUERY), None, gate={"mode": "observe"})
    with stage.gate.run() as stage.run:
        run_apart(stage, stage.agent("judge"), protected=False)
    assert stage.ledger().spawned == ["root/judge"]
