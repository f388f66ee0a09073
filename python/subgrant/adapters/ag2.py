"""AG2: agents, `as_tool`, subtasks, background agents and dynamic agents.

Agent middleware does not reach the agents that AG2 makes at run time, but tools do. So a function
tool checks its own calls, inside all middleware, and the middleware checks every other tool.
"""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from ag2 import Agent, Context, Toolkit
from ag2.events import ToolCallEvent, ToolErrorEvent
from ag2.middleware import BaseMiddleware, ToolExecution, ToolResultType
from ag2.tools.builtin import AnthropicBashTool, ToolSearchTool
from ag2.tools.final import FunctionTool
from ag2.tools.subagents.subagent_tool import SubagentTool

from subgrant._gate import Gate
from subgrant.adapters._kit import Kit, OnDeny, schema_defaults
from subgrant.adapters._kit.extend import (
    Guarded,
    extend,
    inherited,
    require,
    require_same_gate,
    walk,
)
from subgrant.adapters._kit.turns import Step, Turn

__all__ = ["protect"]

T = TypeVar("T")

# The `source` of the tools by which AG2 delegates, whose agents are in their closures.
_BACKGROUND = "function:ag2.tools.subagents.background:"
_DYNAMIC = "function:ag2.tools.dynamic."
_SUBTASK = "function:ag2.agent:_build_subtask_toolkit."
_REMOTE_CONFIGS = ("ag2.a2a.", "ag2.acp.")
_UNSEEN = "its calls may not pass through middleware"


def protect(
    target: T,
    gate: Gate,
    *,
    on_deny: OnDeny | None = None,
    unguarded: Iterable[str] = (),
    agents: Iterable[Any] = (),
    subtasks: Mapping[str, str] | None = None,
) -> T:
    """Guard an agent, and all that it delegates to, in place.

    `subtasks` maps an agent's name to the policy's name for its subtasks, by default `subtask`.
    """
    if not isinstance(target, Agent):
        raise TypeError(f"protect takes an AG2 Agent, not {type(target).__name__}")
    hook = "FunctionTool.__call__"
    kit = Kit(__name__, gate, hook=hook, on_deny=on_deny, unguarded=unguarded, agents=agents)
    walk([target, *kit.agents], partial(_guard, kit, dict(subtasks or {})))
    return target


def _guard(kit: Kit, subtasks: dict[str, str], agent: Agent[Any]) -> list[Any]:
    factories = (each.middleware for each in agent.middleware)
    if earlier := next((each for each in factories if isinstance(each, _Factory)), None):
        require_same_gate(earlier.kit, kit)
        earlier.kit, earlier.subtasks = kit, {**earlier.subtasks, **subtasks}
    else:
        agent.insert_middleware(_Factory(agent, kit, subtasks))
    require(agent, "_tool_executor")
    extend(agent._tool_executor, _Executor, kit)
    if type(agent.config).__module__.startswith(_REMOTE_CONFIGS):
        kit.cannot_guard({agent.name: "its tools run in another process"})
    children = list(_guard_tools(kit, agent.tools, has_middleware=True))
    if agent.tasks:
        agent.tasks.extra_tools = lent = _copies(agent.tasks.extra_tools)
        children += _guard_tools(kit, lent, has_middleware=False)
    return children


def _guard_tools(kit: Kit, tools: Iterable[Any], *, has_middleware: bool) -> Iterator[Agent[Any]]:
    """Guard these tools, and yield the agents that they delegate to."""
    for tool in tools:
        if isinstance(tool, FunctionTool):
            extend(tool, _Tool, kit)
            if child := _child_of(tool):
                yield child
            elif tool.source.startswith(_DYNAMIC):
                pool = _enclosed(tool, "pool")
                pool[:] = _copies(pool)
                yield from _guard_tools(kit, pool, has_middleware=False)
        elif isinstance(tool, Toolkit | ToolSearchTool):
            if not has_middleware and type(tool).schemas is not Toolkit.schemas:
                kit.cannot_guard({tool.name: "a run-time agent would find its tools unseen"})
            yield from _guard_tools(kit, tool.tools, has_middleware=has_middleware)
        elif not (has_middleware and _applies_middleware(tool)):
            kit.cannot_guard({tool.name: _UNSEEN})


def _leaves(tools: Iterable[Any]) -> Iterator[Any]:
    for tool in tools:
        yield from _leaves(tool.tools) if isinstance(tool, Toolkit | ToolSearchTool) else [tool]


def _defaults(tool: Any) -> dict[str, Any]:
    function = getattr(getattr(tool, "schema", None), "function", None)
    return schema_defaults(function.parameters if function else None)


def _copies(tools: Iterable[Any]) -> list[Any]:
    """Tools to guard in place, where AG2 keeps the caller's own, or bare functions."""
    return [each if isinstance(each, _Tool) else FunctionTool.ensure_tool(each) for each in tools]


def _applies_middleware(tool: object) -> bool:
    """Each class of tool applies middleware for itself, and a provider's tools never do."""
    module = type(tool).register.__module__  # type: ignore[attr-defined]
    is_local = module.startswith("ag2.tools.") and not module.startswith("ag2.tools.builtin.")
    return (is_local and module != "ag2.tools.tool") or isinstance(tool, AnthropicBashTool | _Tool)


def _child_of(tool: FunctionTool) -> Agent[Any] | None:
    if isinstance(tool, SubagentTool):
        return tool.agent
    return _enclosed(tool, "agent") if tool.source.startswith(_BACKGROUND) else None


def _enclosed(tool: FunctionTool, name: str) -> Any:
    variables = inspect.getclosurevars(tool.model.call).nonlocals
    if name not in variables:
        raise RuntimeError(f"subgrant cannot guard this version: {tool.name!r} has no {name!r}")
    return variables[name]


@dataclass(eq=False)
class _Factory:
    """Makes the middleware of each turn of one agent."""

    agent: Agent[Any]
    kit: Kit
    subtasks: dict[str, str]

    def __call__(self, event: Any, context: Context) -> BaseMiddleware:
        # Tools may have been added since `protect`.
        walk([self.agent], partial(_guard, self.kit, self.subtasks))
        return _Hooks(event, context, self)


class _Hooks(BaseMiddleware):
    def __init__(self, event: Any, context: Context, factory: _Factory) -> None:
        super().__init__(event, context)
        self._factory = factory
        self._turn = Turn(factory.kit, None)
        self.tools: dict[str, Any] = {}

    async def on_turn(self, call_next: Any, event: Any, context: Context) -> Any:
        kit = self._factory.kit
        turn = self._turn = await Turn.start(kit, self, self._factory.agent.name)
        try:
            with turn.scope():
                response = await call_next(event, context)
        finally:
            turn.end()
            if turn.guard and kit.table(turn.guard).pop(("background", turn.guard.node_id), False):
                kit.complete(turn.guard)
        turn.raise_if_stopped()
        return response

    async def on_llm_call(self, call_next: Any, events: Any, context: Context) -> Any:
        self._turn.raise_if_stopped()
        return await call_next(events, context)

    async def on_tool_execution(
        self, call_next: ToolExecution, event: ToolCallEvent, context: Context
    ) -> ToolResultType:
        args = event.serialized_arguments
        if (event.source or "").startswith(_SUBTASK):
            name = self._factory.subtasks.get(self._factory.agent.name, "subtask")
            step = await self._turn.delegate(name, args, event.id)
        else:
            defaults = _defaults(self.tools.get(event.name))
            step = await self._turn.call(event.name, args, event.id, defaults)
        return await _run(step, call_next, event, context)


class _Executor(Guarded):
    def register(self: Any, *args: Any, tools: Any, middleware: Any, **rest: Any) -> None:
        """Only here are all of a turn's tools known. The first middleware is the innermost."""
        leaves = {tool.name: tool for tool in _leaves(tools)}
        unseen = [name for name, tool in leaves.items() if not _applies_middleware(tool)]
        self._subgrant.cannot_guard(dict.fromkeys(unseen, _UNSEEN))
        ordered = sorted(middleware, key=lambda each: not isinstance(each, _Hooks))
        if ordered and isinstance(ordered[0], _Hooks):
            ordered[0].tools = leaves
        inherited(self).register(*args, tools=tools, middleware=ordered, **rest)


class _Tool(Guarded):
    __slots__ = ()

    def register(
        self: Any, stack: Any, context: Context, *, middleware: Iterable[Any] = ()
    ) -> None:
        others = [each for each in middleware if not isinstance(each, _Hooks)]
        inherited(self).register(stack, context, middleware=others)

    async def __call__(self: Any, event: ToolCallEvent, context: Context) -> ToolResultType:
        kit, args = self._subgrant, event.serialized_arguments
        turn = Turn(kit, kit.gate.current)
        if child := _child_of(self):
            step = await turn.delegate(child.name, args, event.id)
        elif self.source.startswith(_DYNAMIC):
            step = await turn.delegate(str(args["spec"]["name"]), args, event.id)
        else:
            step = await turn.call(self.name, args, event.id, _defaults(self))
        if step.child is None or not self.source.startswith(_BACKGROUND):
            return await _run(step, inherited(self).__call__, event, context)
        # The child outlives this call, so its own turn completes it.
        kit.table(step.child)["background", step.child.node_id] = True
        with kit.gate.acting_as(step.child):
            started: ToolResultType = await inherited(self).__call__(event, context)
        if isinstance(started, ToolErrorEvent):
            kit.complete(step.child)
        return started


async def _run(
    step: Step, body: ToolExecution, event: ToolCallEvent, context: Context
) -> ToolResultType:
    if not step:
        # An error that was never raised, so that the model is shown no traceback.
        refusal = step.refusal().with_traceback(None)
        return ToolErrorEvent.from_call(event, refusal)
    with step.running():
        result = await body(event, context)
        if isinstance(result, ToolErrorEvent):
            step.finish(result.error)
    return result
