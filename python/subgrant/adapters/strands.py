"""Strands Agents: agents as tools, the `subagent` tool, `Swarm` and `Graph`.

Calls are checked in tool middleware. Strands has no public hook around a whole invocation, so each
agent, swarm and graph also becomes an instance of a subclass that brackets `stream_async`.
"""

from __future__ import annotations

import copy
import inspect
import itertools
from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing, suppress
from functools import partial
from typing import Any, TypeVar

from strands import Agent
from strands.hooks import BeforeModelCallEvent
from strands.interrupt import InterruptException
from strands.middleware import ExecuteToolContext, ExecuteToolStage, ToolResultEvent
from strands.multiagent import Swarm
from strands.multiagent.graph import Graph
from strands.multiagent.spec import _default_builder

from subgrant._gate import Gate
from subgrant.adapters._kit import Kit, OnDeny, iterate_async, schema_defaults
from subgrant.adapters._kit.extend import Guarded, extend, inherited, require, walk
from subgrant.adapters._kit.turns import Step, Team, Turn

__all__ = ["protect"]

T = TypeVar("T")
Events = AsyncGenerator[Any, None]

_DEFAULT_NAME = "Strands Agents"
_TEAM_MAKERS = ("strands.vended_tools.swarm.", "strands.vended_tools.graph.")


def protect(
    target: T,
    gate: Gate,
    *,
    on_deny: OnDeny | None = None,
    unguarded: Iterable[str] = (),
    agents: Iterable[Any] = (),
    pause: bool = False,
) -> T:
    """Guard an agent, swarm or graph, and all that it delegates to, in place.

    With `pause`, a held call interrupts the agent.
    """
    if not isinstance(target, Agent | Swarm | Graph):
        raise TypeError(f"protect takes an Agent, Swarm or Graph, not {type(target).__name__}")
    kit = Kit(
        __name__,
        gate,
        hook="ExecuteToolStage",
        on_deny=on_deny,
        unguarded=unguarded,
        agents=agents,
        pauses=(InterruptException,),
    )
    walk([target, *kit.agents], partial(_guard, kit, pause))
    return target


def _guard(kit: Kit, pause: bool, runner: Any) -> list[Any]:
    if isinstance(runner, Swarm | Graph):
        extend(runner, _Team, kit)
        for node_id, node in runner.nodes.items():
            # With no name at all, each node would act as the team's host.
            vars(node.executor)["_subgrant_node"] = node_id
        return [node.executor for node in runner.nodes.values()]
    if not isinstance(runner, Agent):
        kit.cannot_guard({_name_of(runner) or type(runner).__name__: "it has no tool middleware"})
        return []
    if not isinstance(runner, _Agent):
        runner.add_hook(_raise_if_stopped, BeforeModelCallEvent)
        _check_last(runner, runner.add_middleware)
    extend(runner, _Agent, kit)
    vars(runner)["_subgrant_pauses"] = pause
    tools = runner.tool_registry.registry
    for tool in tools.values():
        if tool.tool_type == "agent" and not _child_of(tool):
            require(tool, "_builder")
        _refuse_team_maker(kit, tool)
    return list(filter(None, map(_child_of, tools.values())))


def _refuse_team_maker(kit: Kit, tool: Any) -> None:
    if getattr(tool, "__module__", "").startswith(_TEAM_MAKERS):
        kit.cannot_guard({tool.tool_name: "it builds agents that have no middleware"})


def _child_of(tool: Any) -> Any:
    return getattr(tool, "agent", None) if tool.tool_type == "agent" else None


def _name_of(agent: Any) -> str | None:
    name = getattr(agent, "name", None)
    return vars(agent).get("_subgrant_node") if name == _DEFAULT_NAME else name


def _raise_if_stopped(event: BeforeModelCallEvent) -> None:
    if turn := Turn.current():
        turn.raise_if_stopped()


class _Team(Guarded):
    async def stream_async(self: Any, *args: Any, **kwargs: Any) -> Events:
        if isinstance(self, Swarm):
            peers = list(self.nodes)
            first: str | None = self.entry_point.name if self.entry_point else peers[0]
        else:
            peers, entries = [], [node.executor for node in self.entry_points]
            first = _name_of(entries[0]) if len(entries) == 1 else None
        team = Team(self._subgrant, first, peers, id(self))
        events, is_paused = inherited(self).stream_async(*args, **kwargs), False
        try:
            async with aclosing(iterate_async(events, team.scope)) as scoped:
                async for event in scoped:
                    if "result" in event:
                        team.raise_if_stopped()
                        is_paused = bool(event["result"].interrupts)
                    yield event
        finally:
            if not is_paused:
                team.end()


class _Agent(Guarded):
    async def stream_async(self: Any, *args: Any, **kwargs: Any) -> Events:
        turn = await Turn.start(self._subgrant, self, _name_of(self))
        turn.may_pause = self._subgrant_pauses
        try:
            events = inherited(self).stream_async(*args, **kwargs)
            async with aclosing(iterate_async(events, turn.scope)) as scoped:
                async for event in scoped:
                    if "result" in event:
                        turn.raise_if_stopped()
                        turn.is_paused = event["result"].stop_reason == "interrupt"
                    yield event
        finally:
            turn.end()

    def add_middleware(self: Any, stage_or_phase: Any, handler: Any) -> None:
        inherited(self).add_middleware(stage_or_phase, handler)
        if stage_or_phase in (ExecuteToolStage, ExecuteToolStage.Wrap):
            _check_last(self, inherited(self).add_middleware)


def _check_last(agent: Agent, add_middleware: Any) -> None:
    """Check calls inside all the middleware so far. Earlier checks then only pass calls on."""

    def check(context: ExecuteToolContext, call_next: Any) -> Any:
        is_last = vars(context.agent)["_subgrant_check"] is check
        return _check(context, call_next) if is_last else call_next(context)

    vars(agent)["_subgrant_check"] = check
    add_middleware(ExecuteToolStage, check)


async def _check(context: ExecuteToolContext, call_next: Any) -> Events:
    agent: Any = context.agent
    turn, kit = Turn.current(), agent._subgrant
    is_direct = turn is None or turn.owner is not agent
    if turn is None or is_direct:
        # `agent.tool.name(...)`, which is a turn of one call.
        turn = await Turn.start(kit, agent, _name_of(agent))
    elif turn.has_ended:
        # A queued background call inherits the context of an earlier one, maybe of another run.
        turn = Turn(kit, None)
    try:
        step, context = await _admit(turn, context)
        if held := step.held:
            # An interrupt that has a response returns. It approves nothing, so raise the next.
            for attempt in itertools.count():
                context.interrupt(f"subgrant-{attempt}", reason=held)
        if not step:
            yield _failure(context, step.refusal())
            return
        last = None
        with suppress(_Paused), step.running():
            async for event in iterate_async(call_next(context), kit.carry()):
                if isinstance(event, ToolResultEvent) or "tool_interrupt_event" in event:
                    last = event
                else:
                    yield event
            if last is not None and not isinstance(last, ToolResultEvent):
                raise _Paused(last.interrupts[0])
            if last is not None and last.tool_result["status"] == "error":
                step.finish(last.exception or "ToolError")
        # Strands stops reading at this event, so the outcome is recorded first.
        if last is not None:
            yield last
    finally:
        if is_direct:
            turn.end()


class _Paused(InterruptException):
    """Leaves a call unfinished, where Strands reports the interrupt as an event."""


async def _admit(turn: Turn, context: ExecuteToolContext) -> tuple[Step, ExecuteToolContext]:
    tool, use, caller = context.tool, context.tool_use, context.agent
    call_id, given = use["toolUseId"], use.get("input") or {}
    args = given if isinstance(given, dict) else {"input": given}
    pause = vars(caller)["_subgrant_pauses"]
    if tool is None or tool.tool_type == "structured_output":
        return Step(turn), context
    if child := _child_of(tool):
        walk([child], partial(_guard, turn.kit, pause))
        return await turn.delegate(_name_of(child) or tool.tool_name, args, call_id), context
    if tool.tool_type == "agent":
        guarded = _with_guarded_builder(tool, caller, turn.kit, pause)
        return await turn.delegate(tool.tool_name, args, call_id), context.replace(tool=guarded)
    if tool.tool_name == "handoff_to_agent" and turn.team and turn.team.peers:
        # The tool itself answers for a name that is not in the swarm.
        target = args.get("agent_name")
        is_peer = isinstance(target, str) and target in turn.team.peers
        return await turn.transfer(str(target)) if is_peer else Step(turn), context
    _refuse_team_maker(turn.kit, tool)
    defaults = schema_defaults(tool.tool_spec["inputSchema"].get("json"))
    return await turn.call(tool.tool_name, args, call_id, defaults), context


def _with_guarded_builder(tool: Any, parent: Any, kit: Kit, pause: bool) -> Any:
    """A copy of a `make_subagent` tool whose children are guarded, under the tool's name."""
    build = tool._builder or _default_builder(parent)

    async def build_guarded(spec: Any) -> Any:
        built = build(spec)
        child = await built if inspect.isawaitable(built) else built
        child.name = tool.tool_name
        walk([child], partial(_guard, kit, pause))
        return child

    guarded = copy.copy(tool)
    guarded._builder = build_guarded
    return guarded


def _failure(context: ExecuteToolContext, error: Exception) -> ToolResultEvent:
    call_id = context.tool_use["toolUseId"]
    content: Any = [{"text": str(error)}]
    return ToolResultEvent({"toolUseId": call_id, "status": "error", "content": content}, error)
