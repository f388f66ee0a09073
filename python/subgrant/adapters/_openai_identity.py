"""Which guard has control of an OpenAI Agents conversation. A handoff leaves no stack to read."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from agents import RunContextWrapper

from subgrant._native import Guard
from subgrant.adapters._kit import Kit

Context = RunContextWrapper[Any]


def conversation(kit: Kit, context: Context) -> tuple[str, Hashable]:
    """The id that its transfers carry in the ledger, and a key for who has control of it."""
    place = f"handoff below {kit.gate.current.node_id if kit.gate.current else None}"
    # Its contexts share one `usage`, which is kept so that its id is not reused.
    kit.table()["usage", id(context.usage)] = context.usage
    return place, (place, id(context.usage))


async def identify(kit: Kit, context: Context, name: str, call_id: str = "") -> Guard | None:
    """The guard of the agent that has control. A resumed conversation has to find it again."""
    return await kit.off_loop(_identify, kit, context, name, call_id)


def _identify(kit: Kit, context: Context, name: str, call_id: str) -> Guard | None:
    place, key = conversation(kit, context)
    guard = kit.recall(key)
    if guard is None or guard.agent_id != kit.policy_name(guard, name):
        guard = kit.recall((place, name, call_id)) or kit.reclaim(name, place)
        if guard := guard or kit.start(name, call_id=place):
            kit.remember(key, guard)
    return guard
