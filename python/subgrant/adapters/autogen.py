"""AutoGen AgentChat: agents, teams, `AgentTool`, `TeamTool` and `Swarm` hand-offs.

AutoGen has no hooks, so each agent and team becomes an instance of a subclass of its class.
"""

from __future__ import annotations

import json
from collections.abc import AsyncIterator, Iterable
from contextlib import aclosing, nullcontext
from functools import partial
from typing import Any, NoReturn, TypeVar

from autogen_agentchat.agents import (
    AssistantAgent,
    MessageFilterAgent,
    SocietyOfMindAgent,
    UserProxyAgent,
)
from autogen_agentchat.base import ChatAgent, Response, TaskResult
from autogen_agentchat.teams import BaseGroupChat, Swarm
from autogen_agentchat.tools import AgentTool, TeamTool
from autogen_core import CancellationToken, FunctionCall
from autogen_core.models import FunctionExecutionResult
from autogen_core.tools import StaticWorkbench

from subgrant._gate import Gate
from subgrant.adapters._kit import Kit, OnDeny, iterate_async, schema_defaults
from subgrant.adapters._kit.extend import Guarded, extend, inherited, require, walk
from subgrant.adapters._kit.turns import Step, Team, Turn

__all__ = ["protect"]

T = TypeVar("T")


def protect(
    target: T,
    gate: Gate,
    *,
    on_deny: OnDeny | None = None,
    unguarded: Iterable[str] = (),
    agents: Iterable[Any] = (),
) -> T:
    """Guard an agent or a team, and all that it delegates to, in place."""
    if not isinstance(target, ChatAgent | BaseGroupChat):
        raise TypeError(f"protect takes an AutoGen agent or team, not {type(target).__name__}")
    hook = "AssistantAgent._execute_tool_call"
    kit = Kit(__name__, gate, hook=hook, on_deny=on_deny, unguarded=unguarded, agents=agents)
    walk([target, *kit.agents], partial(_guard, kit))
    return target


def _guard(kit: Kit, runner: Any) -> list[Any]:
    if isinstance(runner, AssistantAgent):
        require(runner, "_execute_tool_call", "_check_and_handle_handoff", "_handoffs")
        require(runner, "_workbench", "_to_config")
        extend(runner, _Agent, kit)
        return [tool._task_runner for bench in runner._workbench for tool in _agent_tools(bench)]
    if isinstance(runner, BaseGroupChat):
        require(runner, "_participants", "_team_id")
        extend(runner, _Team, kit)
        return runner._participants
    if isinstance(runner, SocietyOfMindAgent):
        return [runner._team]
    if isinstance(runner, MessageFilterAgent):
        return [runner._wrapped_agent]
    if not isinstance(runner, UserProxyAgent):
        kit.cannot_guard({runner.name: f"a {type(runner).__name__} acts without a workbench"})
    return []


def _agent_tools(bench: Any) -> list[AgentTool | TeamTool]:
    tools = bench._tools if isinstance(bench, StaticWorkbench) else []
    return [tool for tool in tools if isinstance(tool, AgentTool | TeamTool)]


async def _look_up(agent: Any, name: str) -> tuple[Any, Any]:
    """As AutoGen does, from the first workbench to list the name: its tool, if held, and schema."""
    for bench in agent._workbench:
        for position, schema in enumerate(await bench.list_tools()):
            if schema["name"] == name:
                # By position, since a workbench may list a tool under another name.
                is_stock = type(bench).list_tools is StaticWorkbench.list_tools
                named = (tool for tool in _agent_tools(bench) if tool.name == name)
                return bench._tools[position] if is_stock else next(named, None), schema
    return None, {}


class _TeamToken(CancellationToken):
    """Carries a team to its members, since a shared runtime runs them in a context of its own."""

    def __init__(self, team: Team, plain: CancellationToken) -> None:
        super().__init__()
        self.team, self.plain = team, plain
        plain.add_callback(self.cancel)

    @staticmethod
    def open(token: CancellationToken | None) -> tuple[Any, CancellationToken]:
        """The scope to start in, and the token to pass on."""
        if isinstance(token, _TeamToken):
            return token.team.scope(), token.plain
        return nullcontext(), token or CancellationToken()


class _Team(Guarded):
    async def run_stream(
        self: Any, *, cancellation_token: CancellationToken | None = None, **kwargs: Any
    ) -> AsyncIterator[Any]:
        scope, plain = _TeamToken.open(cancellation_token)
        names = [member.name for member in self._participants]
        with scope:
            peers = names if isinstance(self, Swarm) else ()
            team = Team(self._subgrant, names[0], peers, self._team_id)
        events = inherited(self).run_stream(cancellation_token=_TeamToken(team, plain), **kwargs)
        async with aclosing(iterate_async(events, team.scope)) as scoped:
            async for event in scoped:
                if isinstance(event, TaskResult):
                    team.raise_if_stopped()
                yield event


class _Agent(Guarded):
    async def on_messages_stream(
        self: Any, messages: Any, cancellation_token: CancellationToken
    ) -> AsyncIterator[Any]:
        scope, plain = _TeamToken.open(cancellation_token)
        with scope:
            turn = await Turn.start(self._subgrant, self, self.name)
        events = iterate_async(inherited(self).on_messages_stream(messages, plain), turn.scope)
        try:
            async for event in events:
                # Callers stop reading at the response.
                if isinstance(event, Response):
                    turn.end()
                yield event
        finally:
            turn.end()
            await events.aclose()

    @classmethod
    async def _execute_tool_call(
        cls, tool_call: FunctionCall, **rest: Any
    ) -> tuple[FunctionCall, FunctionExecutionResult]:
        # Nothing may be raised from here: AutoGen would wait for this call for ever.
        try:
            turn = Turn.current()
            if turn is None or not isinstance(turn.owner, cls):
                raise RuntimeError("subgrant lost track of the agent, so the call did not run")
            step = await _admit(turn, tool_call)
            if not step:
                return tool_call, _failure(tool_call, step.refusal())
            with step.running():
                _, result = await inherited(cls)._execute_tool_call(tool_call=tool_call, **rest)
                if result.is_error:
                    step.finish(result.content)
            return tool_call, result
        except Exception as error:
            return tool_call, _failure(tool_call, error)

    @classmethod
    def _check_and_handle_handoff(
        cls, model_result: Any, executed_calls_and_results: list[Any], **rest: Any
    ) -> Any:
        """AutoGen follows any hand-off that the model asked for, so hide those that failed."""
        if turn := Turn.current():
            turn.raise_if_stopped()
        handoffs = rest["handoffs"]
        kept = [
            (call, result)
            for call, result in executed_calls_and_results
            if not (result.is_error and call.name in handoffs)
        ]
        asked = model_result.model_copy(update={"content": [call for call, _ in kept]})
        return inherited(cls)._check_and_handle_handoff(
            model_result=asked, executed_calls_and_results=kept, **rest
        )

    def _to_config(self) -> NoReturn:
        raise TypeError("a protected agent would load unguarded: dump it before calling protect")


async def _admit(turn: Turn, call: FunctionCall) -> Step:
    agent: Any = turn.owner
    args = json.loads(call.arguments) or {}
    if not isinstance(args, dict):
        raise TypeError("a tool's arguments must be a JSON object")
    if handoff := agent._handoffs.get(call.name):
        # A hand-off to anyone else, such as "user", is only a message.
        target = handoff.target
        is_peer = target in turn.team.peers if turn.team else turn.kit.is_agent(target)
        return await turn.transfer(target) if is_peer else Step(turn)
    tool, schema = await _look_up(agent, call.name)
    if isinstance(tool, AgentTool | TeamTool):
        walk([tool._task_runner], partial(_guard, turn.kit))
        return await turn.delegate(tool.name, args, call.id)
    return await turn.call(call.name, args, call.id, schema_defaults(schema.get("parameters")))


def _failure(call: FunctionCall, error: Exception) -> FunctionExecutionResult:
    return FunctionExecutionResult(
        content=str(error), name=call.name, call_id=call.id, is_error=True
    )
