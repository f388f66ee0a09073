"""On PostgreSQL, every adapter decides as it does on a file, and no event loop waits for it."""

import asyncio
import signal

import pytest

from subgrant import Gate
from subgrant.adapters._kit import Kit

from . import test_conformance as cases
from .driver import Kind

each, optional = pytest.mark.each, pytest.mark.optional


@pytest.fixture
def remotely(stage, turnstile, server):
    """Plays a case of the suite through the turnstile, by default on an async path."""

    def play(case):
        server.sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        stage.store = turnstile.url
        case(stage)
        assert turnstile.requests
        assert not turnstile.stalls, "\n".join(dict.fromkeys(turnstile.stalls))

    if "async" in stage.driver.paths:
        stage.variant.setdefault("path", "async")
    return play


@each("path")
def test_poisoned_summariser(remotely):
    remotely(cases.test_poisoned_summariser)


@each(*Kind)
def test_primitive_narrows(remotely):
    remotely(cases.test_primitive_narrows)


@optional
@each(Kind.TRANSFER)
def test_hand_back_does_not_deepen(remotely):
    remotely(cases.test_hand_back_does_not_deepen)


@optional
def test_parallel_children_are_siblings(remotely):
    remotely(cases.test_parallel_children_are_siblings)


@optional
def test_pause_and_resume(remotely):
    remotely(cases.test_pause_and_resume)


def test_the_turnstile_sees_a_loop_that_waits(turnstile):
    async def hand_off():
        with gate.handoff("worker"):
            pass

    gate = Gate(cases.reader_policy(), turnstile.url)
    with gate.run():
        asyncio.run(hand_off())
    assert "in handoff" in turnstile.stalls[0]


def test_a_cancelled_call_lets_its_agent_complete(server):
    async def main():
        async with gate.run() as run:
            worker = await kit.start_async("worker")
            server.send(signal.SIGSTOP)
            try:
                with pytest.raises(TimeoutError):
                    await asyncio.wait_for(worker.call_async(*query), 0.05)
                worker.end()
            finally:
                server.send(signal.SIGCONT)
        return [entry["event"] for entry in run.root.audit_log().entries]

    gate, query = Gate(cases.reader_policy(), server.url()), ("crm_query", {"limit": 1})
    kit = Kit("test", gate, hook="test")
    assert asyncio.run(main())[1:5] == ["spawn", "allow", "outcome", "done"]
