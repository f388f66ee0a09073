"""Where Haystack's tool calls are decided: after every hook, with the values from the state."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NoReturn

from haystack.components.agents import Agent, State, tool_calling
from haystack.tools import ComponentTool
from haystack.tools.errors import ToolInvocationError

from subgrant._defaults import function_defaults
from subgrant.adapters._kit import Step, Turn, mcp_value
from subgrant.adapters._kit.classes import caller, is_let_through
from subgrant.adapters._kit.extend import require, wrap_once
from subgrant.adapters._kit.values import without_mcp
from subgrant.adapters.haystack._turns import places_of
from subgrant.adapters.haystack._words import MODULE


def install() -> None:
    wrap_once(tool_calling, "_make_context_bound_invoke", _checking)
    wrap_once(tool_calling, "_make_bounded_invoke_async", _checking)


def component_of(tool: Any) -> Any:
    if not isinstance(tool, ComponentTool):
        return None
    require(tool, "_component")
    return tool._component


def _checking(prepare: Callable[..., Any]) -> Callable[..., Any]:
    def checking(tool: Any, *args: Any, **kwargs: Any) -> Any:
        turn = caller(MODULE)
        return prepare(_Checked(turn, tool) if turn else tool, *args, **kwargs)

    return checking


class _Checked:
    """Stands for a tool in one call."""

    def __init__(self, turn: Turn, tool: Any) -> None:
        self._tool = tool
        self.invoke = partial(_invoke, turn, tool)
        self.invoke_async = partial(_invoke_async, turn, tool)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._tool, name)


def _invoke(turn: Turn, tool: Any, /, **args: Any) -> Any:
    component = component_of(tool)
    # The agent's own start would not know the name by which `unguarded` accepts it.
    if isinstance(component, Agent) and is_let_through(turn.kit, component, tool.name):
        with turn.kit.adopter.start(tool.name, owner=component).running():
            return tool.invoke(**args)
    if isinstance(component, Agent) or turn.names_agent(tool.name):
        step = _delegate(turn, tool, args)
    else:
        step = turn.call(
            tool.name, _plain(args), None, _defaults(tool, component), about=partial(_about, tool)
        )
    try:
        return step.run(partial(tool.invoke, **args), partial(_refuse, tool), _value_of)
    finally:
        # Haystack makes a result of a tool's own error, but lets any other out.
        turn.raise_if_stopped()


async def _invoke_async(turn: Turn, tool: Any, /, **args: Any) -> Any:
    component = component_of(tool)
    if isinstance(component, Agent) and is_let_through(turn.kit, component, tool.name):
        with (await turn.kit.adopter.start_async(tool.name, owner=component)).running():
            return await tool.invoke_async(**args)
    if isinstance(component, Agent) or turn.names_agent(tool.name):
        step = await turn.off_loop(_delegate, turn, tool, args)
    else:
        step = await turn.call_async(
            tool.name, _plain(args), None, _defaults(tool, component), about=partial(_about, tool)
        )
    try:
        body = partial(tool.invoke_async, **args)
        return await step.run_async(body, partial(_refuse, tool), _value_of)
    finally:
        turn.raise_if_stopped()


def _delegate(turn: Turn, tool: Any, args: dict[str, Any]) -> Step:
    agent = component_of(tool)
    places = places_of(agent) if isinstance(agent, Agent) else ()
    known_as = places[0].name if places else None
    return turn.delegate(tool.name, " ".join(_texts(args)), known_as=known_as, must_start=True)


def _about(tool: Any) -> dict[str, Any]:
    return {"description": tool.description, "schema": tool.parameters}


def _value_of(result: Any) -> Any:
    """Haystack's MCP tools give the server's whole reply, as JSON text."""
    if isinstance(result, str) and result.startswith("{") and '"isError"' in result:
        reply = json.loads(result)
        return mcp_value(reply) if {"content", "isError"} <= reply.keys() else reply
    return without_mcp(result)


def _refuse(tool: Any, refusal: Exception) -> NoReturn:
    raise ToolInvocationError(str(refusal), tool_name=tool.name)


def _plain(args: dict[str, Any]) -> dict[str, Any]:
    """The arguments without the objects that Haystack injects."""
    return {k: v for k, v in args.items() if not (isinstance(v, State) or callable(v))}


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _texts([each for key, each in value.items() if key != "role"])
    elif isinstance(value, list):
        for each in value:
            yield from _texts(each)


def _defaults(tool: Any, component: Any) -> dict[str, Any]:
    function = tool.function or tool.async_function if component is None else component.run
    return function_defaults(function)
