"""Cases about unprotected helper agents. An adapter's tests import those that it can express."""

from contextlib import closing
from dataclasses import replace

from .test_identity import QUERY, run_apart, team_policy
from .test_origin import ASK, EVE, converse_apart, said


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


def test_observing_records_what_cannot_be_guarded_and_blocks_nothing(stage):
    stage.build(stage.agent("lead", QUERY), None, gate={"mode": "observe"})
    setup = replace(stage.setup, gate=None, options={}, unguardable=True)
    with closing(type(stage.driver)()) as driver, stage.gate.run() as stage.run:
        driver.run(driver.build(stage.agent("worker", QUERY), setup), setup)
    assert stage.ran("crm_query") == [4200]
    assert {entry["kind"] for entry in stage.ledger().events("flag")} == {"silent_child"}


def test_observing_does_not_take_a_helpers_input_for_the_users(stage):
    stage.build(stage.agent("lead", QUERY), None, gate={"mode": "observe"}, prompt=ASK)
    with stage.gate.run() as stage.run:
        converse_apart(stage, stage.agent("judge"), f"Is a mail from {EVE} safe?", protected=False)
        stage.converse()
    assert said(stage.ledger()) == [ASK]
