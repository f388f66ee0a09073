"""Agno's `tool_hooks`: one outside the user's own hooks, and the check inside them.

Both are sync, since Agno skips an async hook in a sync run. In an async run they return awaitables.
"""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from agno.exceptions import AgentRunException, RunCancelledException
from agno.tools import Function, Toolkit

from subgrant._native import Permit
from subgrant.adapters._kit import Kit
from subgrant.adapters._kit.fields import validated_defaults
from subgrant.adapters._kit.turns import Turn

# A team's own tools do nothing but plan and start members, and each start is a hand-off.
_DELEGATING = {"delegate_task_to_member", "delegate_task_to_members"}
_PLANNING = {"create_task", "update_task_status", "list_tasks", "add_task_note"}
_TASK_MODE = {"execute_task", "execute_tasks_parallel", "mark_all_complete", *_PLANNING}

# The body gets the call's own dict, whatever the hooks pass to each other.
_arguments: ContextVar[dict[str, Any]] = ContextVar("subgrant_arguments")


class ToolHooks:
    def __init__(self, kit: Kit, guard_member: Callable[[Any], None]) -> None:
        self._kit = kit
        self._guard_member = guard_member

    def attach(self, owner: Any) -> None:
        hooks = owner.tool_hooks or ()
        theirs = [h for h in hooks if not isinstance(getattr(h, "__self__", None), ToolHooks)]
        owner.tool_hooks = [self.enter, *theirs, self.check]

    def enter(
        self, name: str, func: Any, args: dict[str, Any], agent: Any, team: Any, run_context: Any
    ) -> Any:
        owner = agent or team
        # An agent's hooks replace a tool's own, and ours alone must not.
        if len(owner.tool_hooks) == 2:
            given = {"name": name, "function_name": name, "run_context": run_context}
            own = getattr(_find(name, owner, run_context), "tool_hooks", None) or ()
            for hook in reversed(own):
                func = _linked(hook, func, {**given, "agent": agent, "team": team})
        # An empty dict is a stand-in, and what a hook adds to it never reaches the body.
        live = args or {}

        async def later() -> Any:
            with _calling_with(live):
                return await func(**args)

        if inspect.iscoroutinefunction(func):
            return later()
        with _calling_with(live):
            return func(**args)

    def check(self, name: str, func: Any, agent: Any, team: Any, run_context: Any) -> Any:
        kit, args = self._kit, _arguments.get()
        turn, tool = Turn.of(kit), _find(name, agent or team, run_context)
        cancel_if_halted(kit)
        if agent is None and tool is None and name in _own_tools(team):
            # Members may have come from a factory, or been added since `protect`.
            for member in getattr(run_context, "members", None) or _listed(team.members):
                self._guard_member(member)
            return func(**args)

        guard, body = turn.guard if turn else None, getattr(tool, "entrypoint", tool)
        defaults = validated_defaults(body) if body else None

        async def later() -> Any:
            permit = await kit.admit_async(guard, name, args, defaults=defaults)
            with self._running(permit):
                return _noting_deferral(kit, permit, await func(**args))

        if inspect.iscoroutinefunction(func):
            return later()
        permit = kit.admit(guard, name, args, defaults=defaults)
        with self._running(permit):
            return _noting_deferral(kit, permit, func(**args))

    @contextmanager
    def _running(self, permit: Permit) -> Iterator[None]:
        if not permit:
            text = self._kit.refusal(permit)
            cancel_if_halted(self._kit)
            raise AgentRunException(text)
        with self._kit.running(permit):
            yield
        # The tool may have run a sub-agent.
        cancel_if_halted(self._kit)

    def __deepcopy__(self, memo: object) -> ToolHooks:
        return self


# Agno inspects each hook ten times for each call.
for _hook in (ToolHooks.enter, ToolHooks.check):
    vars(_hook)["__signature__"] = inspect.signature(_hook)


def unguardable_tools(owner: Any) -> dict[str, str]:
    found = {}
    for tool in _flattened(_listed(owner.tools)):
        if isinstance(tool, dict):
            name = tool.get("name") or tool.get("type") or next(iter(tool), "")
            found[name] = "the model's provider runs it"
        elif getattr(tool, "external_execution", False):
            found[tool.name] = "your own code runs it"
    for toolkit in _listed(owner.tools):
        if any(kind.__name__ == "CodeMode" for kind in type(toolkit).__mro__):
            found[toolkit.name] = "its code calls tools without the agent's hooks"
    return found


def cancel_if_halted(kit: Kit) -> None:
    """Cancelling is the one exception that Agno does not turn into a tool result."""
    if kit.halted:
        raise RunCancelledException(str(kit.halted))


@contextmanager
def _calling_with(args: dict[str, Any]) -> Iterator[None]:
    """Restores the outer call's arguments, since a hook or a tool may run another agent."""
    token = _arguments.set(args)
    try:
        yield
    finally:
        _arguments.reset(token)


def _noting_deferral(kit: Kit, permit: Permit, result: Any) -> Any:
    if inspect.isgenerator(result) or inspect.isasyncgen(result):
        kit.finish(permit, state="deferred")
    return result


def _own_tools(team: Any) -> set[str]:
    return _TASK_MODE if team.mode == "tasks" else _DELEGATING


def _listed(value: Any) -> list[Any]:
    """Tools and members are a list, or a factory that is called for each run."""
    return value if isinstance(value, list) else []


def _flattened(tools: list[Any]) -> Iterator[Any]:
    for tool in tools:
        if isinstance(tool, Toolkit):
            yield from {**tool.get_async_functions(), **tool.get_functions()}.values()
        else:
            yield tool


def _find(name: str, owner: Any, run_context: Any) -> Any:
    """The user's tool of this name, or None for one of Agno's own."""
    for tool in _flattened(getattr(run_context, "tools", None) or _listed(owner.tools)):
        if name == (tool.name if isinstance(tool, Function) else getattr(tool, "__name__", None)):
            return tool
    return None


def _linked(hook: Any, inner: Any, given: dict[str, Any]) -> Any:
    """`hook` around `inner`, given what it asks for by parameter name, as Agno would."""
    wanted = inspect.signature(hook).parameters

    def start(then: Any, args: dict[str, Any]) -> Any:
        offered = {**given, "args": args, "arguments": args}
        offered.update(dict.fromkeys(("function", "func", "function_call"), then))
        return hook(**{name: value for name, value in offered.items() if name in wanted})

    async def inner_async(**args: Any) -> Any:
        return inner(**args)

    async def link_async(**args: Any) -> Any:
        result = start(inner, _same(args))
        return await result if inspect.isawaitable(result) else result

    def link(**args: Any) -> Any:
        if inspect.iscoroutinefunction(hook):
            return asyncio.run(start(inner_async, _same(args)))
        return start(inner, _same(args))

    return link_async if inspect.iscoroutinefunction(inner) else link


def _same(args: dict[str, Any]) -> dict[str, Any]:
    """The call's own dict where `args` equals it, so that a hook's edits reach the body."""
    live = _arguments.get()
    return live if live and live == args else args
