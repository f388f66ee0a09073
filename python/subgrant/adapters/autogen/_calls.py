"""Where AutoGen's tool calls and hand-offs are decided."""

from __future__ import annotations

import asyncio
import copy
import json
from collections.abc import Callable
from contextvars import ContextVar, copy_context
from functools import partial
from typing import Any

from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.tools import AgentTool, TeamTool
from autogen_core import FunctionCall
from autogen_core.models import FunctionExecutionResult
from autogen_core.tools import FunctionTool, StaticWorkbench

from subgrant._errors import AuthorityError
from subgrant.adapters._kit import Step, Turn, schema_defaults
from subgrant.adapters._kit.classes import caller, current_turn, delegate_to, wrap_subclasses
from subgrant.adapters._kit.extend import require, wrap_once
from subgrant.adapters.autogen._turns import MODULE
from subgrant.adapters.autogen._values import about, schemas_in, value_of

# The call whose body is running, so that an override's `super()` does not decide it again.
_decided: ContextVar[FunctionCall | None] = ContextVar("subgrant autogen call", default=None)


def install() -> None:
    require(AssistantAgent, "_execute_tool_call", "_check_and_handle_handoff")
    wrap_subclasses(AssistantAgent, "_execute_tool_call", _deciding)
    wrap_subclasses(AssistantAgent, "_check_and_handle_handoff", _hiding_refused_handoffs)
    wrap_once(FunctionTool, "run", _in_context)


def agent_tools(bench: Any) -> list[AgentTool | TeamTool]:
    tools = bench._tools if isinstance(bench, StaticWorkbench) else []
    return [tool for tool in tools if isinstance(tool, AgentTool | TeamTool)]


def _deciding(execute: Callable[..., Any]) -> Callable[..., Any]:
    async def deciding(*args: Any, **kwargs: Any) -> Any:
        call = next(each for each in (*args, *kwargs.values()) if isinstance(each, FunctionCall))
        if call is _decided.get() or (turn := caller(MODULE)) is None:
            return await execute(*args, **kwargs)
        token = _decided.set(call)
        # Nothing may be raised from here: AutoGen would wait for this call for ever.
        try:
            step = await _decide(turn, call)
            if not step:
                return call, _failure(call, step.refusal())
            with step.running():
                _, result = await execute(*args, **kwargs)
                if result.is_error:
                    # AutoGen keeps only the error's text, which may hold anything.
                    step.failed()
                else:
                    step.returned(result, partial(value_of, step, call.id))
            return call, result
        except Exception as error:
            return call, _failure(call, error)
        finally:
            _decided.reset(token)

    return deciding


async def _decide(turn: Turn, call: FunctionCall) -> Step:
    agent = turn.owner
    args = json.loads(call.arguments) or {}
    if not isinstance(args, dict):
        raise TypeError("a tool's arguments must be a JSON object")
    if not isinstance(agent, AssistantAgent):
        return await turn.call_async(call.name, args, call.id)
    if handoff := agent._handoffs.get(call.name):
        return await _decide_handoff(turn, handoff.target)
    tool, schema = await _look_up(agent, call.name)
    # A tool is a protocol, for which `isinstance` is slow.
    if issubclass(type(tool), (AgentTool, TeamTool)):
        return await delegate_to(turn, tool._task_runner, tool.name, args, call.id)
    defaults = schema_defaults(schema.get("parameters"))
    return await turn.call_async(call.name, args, call.id, defaults, about=lambda: about(schema))


async def _decide_handoff(turn: Turn, target: str) -> Step:
    if turn.team and target in turn.team.peers:
        return await turn.offer_async(target)
    # With no team, the app would start the receiver, which could then hold more than the sender.
    if turn.team is None and turn.kit.is_agent(target):
        why = f"The hand-off to {target!r} was refused: run both agents in a Swarm."
        return Step(turn, refused=AuthorityError(why, "no_authority"))
    # A hand-off to anyone else, such as "user", is only a message.
    return Step(turn)


async def _look_up(agent: Any, name: str) -> tuple[Any, Any]:
    """As AutoGen does, from the first workbench to list the name: its tool, if held, and schema."""
    for bench in agent._workbench:
        for position, schema in enumerate(await schemas_in(bench)):
            if schema["name"] == name:
                # By position, since a workbench may list a tool under another name.
                if type(bench).list_tools is StaticWorkbench.list_tools:
                    return bench._tools[position], schema
                named = (tool for tool in agent_tools(bench) if tool.name == name)
                return next(named, None), schema
    return None, {}


def _failure(call: FunctionCall, error: Exception) -> FunctionExecutionResult:
    return FunctionExecutionResult(
        content=str(error), name=call.name, call_id=call.id, is_error=True
    )


def _hiding_refused_handoffs(handle: Callable[..., Any]) -> Callable[..., Any]:
    """AutoGen follows any hand-off that the model asked for, even one whose call failed."""

    def hiding(*args: Any, **kwargs: Any) -> Any:
        turn = caller(MODULE)
        # AutoGen passes keywords. An override may pass them on by position, already sifted.
        if turn is None or len(args) > 1:
            return handle(*args, **kwargs)
        turn.raise_if_stopped()
        if not kwargs["handoffs"]:
            return handle(*args, **kwargs)
        kept = [
            (call, result)
            for call, result in kwargs["executed_calls_and_results"]
            if not (result.is_error and call.name in kwargs["handoffs"])
        ]
        asked = kwargs["model_result"].model_copy(update={"content": [call for call, _ in kept]})
        kwargs.update(model_result=asked, executed_calls_and_results=kept)
        return handle(*args, **kwargs)

    return hiding


def _in_context(run: Callable[..., Any]) -> Callable[..., Any]:
    """AutoGen calls a plain function on a thread with no context, where nobody would be acting."""

    async def running(tool: Any, *args: Any, **kwargs: Any) -> Any:
        if current_turn(MODULE) and not asyncio.iscoroutinefunction(tool._func):
            tool = copy.copy(tool)
            tool._func = partial(copy_context().run, tool._func)
        return await run(tool, *args, **kwargs)

    return running
