"""What all adapters share, without any framework."""

import asyncio
import contextvars

import pytest

import subgrant
from subgrant.adapters._kit import Kit


def kit_for(root, tmp_path):
    agents = {
        root: {"scopes": ["fs.*"], "delegates": ["reader"]},
        "reader": {"scopes": ["fs.read"]},
    }
    policy = {"version": 1, "root": root, "tools": {"read": "fs.read"}, "agents": agents}
    return Kit("test", subgrant.Gate(policy, store=tmp_path), hook="test")


def test_what_is_remembered_outlives_the_block_and_stays_in_its_run(tmp_path):
    kit = kit_for("lead", tmp_path)
    with kit.gate.run("one"):
        kit.start("reader").remember("key")
    with kit.gate.run("two"):
        assert kit.recall("key") is None
    with kit.gate.run("one"):
        assert kit.recall("key").guard.agent_id == "reader"


def test_a_suspended_hand_off_does_not_keep_a_run_entered(tmp_path):
    gate = kit_for("lead", tmp_path).gate

    def work():
        with gate.handoff("reader"):
            yield

    with gate.run("one"):
        suspended = work()
        next(suspended)
    assert gate.current is None
    with gate.run("two"), gate.handoff("reader") as reader:
        suspended.close()
        assert gate.current is reader


def test_identity_is_carried_to_where_context_is_lost(tmp_path):
    kit = kit_for("lead", tmp_path)
    with kit.gate.run(), kit.gate.handoff("reader") as reader:
        scope = kit.carry()

        def elsewhere():
            with scope():
                inside = kit.gate.current
            return inside, kit.gate.current

        assert contextvars.Context().run(elsewhere) == (reader, None)


def test_generator_tools_are_checked_before_their_bodies_start(tmp_path):
    gate, ran = kit_for("lead", tmp_path).gate, []

    def stream():
        ran.append("sync")
        yield 1

    async def stream_async():
        ran.append("async")
        yield 1

    async def drain(name):
        return [item async for item in gate.tool(name)(stream_async)()]

    with gate.run():
        with pytest.raises(subgrant.AuthorityDenied):
            list(gate.tool("unknown")(stream)())
        with pytest.raises(subgrant.AuthorityDenied):
            asyncio.run(drain("unknown"))
        assert ran == []
        assert list(gate.tool("read")(stream)()) == asyncio.run(drain("read")) == [1]


@pytest.mark.parametrize("options", [{"on_deny": "error"}, {"unguarded": "web_search"}])
def test_a_mistaken_option_is_refused(tmp_path, options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        Kit("test", kit_for("lead", tmp_path).gate, hook="test", **options)


def test_an_unknown_adapter_is_named():
    with pytest.raises(AttributeError, match="no adapter named 'nothing'"):
        _ = subgrant.adapters.nothing
