"""Semantic Kernel: `kernel.invoke`, agents, agents as plugins, and orchestrations.

A filter cannot stay innermost, tell which agent calls, or follow `kernel=`. So each kernel, agent
and orchestration becomes an instance of a subclass of its class.
"""

from __future__ import annotations

import asyncio
import copy
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import aclosing, nullcontext
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar

from semantic_kernel import Kernel
from semantic_kernel.agents import Agent, ChatCompletionAgent, HandoffOrchestration
from semantic_kernel.agents.orchestration.handoffs import HANDOFF_PLUGIN_NAME, HandoffAgentActor
from semantic_kernel.agents.orchestration.orchestration_base import OrchestrationBase
from semantic_kernel.filters import FilterTypes
from semantic_kernel.functions import FunctionResult, KernelFunctionFromMethod

from subgrant._gate import Gate
from subgrant.adapters._kit import Kit, OnDeny, iterate_async
from subgrant.adapters._kit.extend import Guarded, extend, inherited, require, walk
from subgrant.adapters._kit.turns import Step, Team, Turn

__all__ = ["protect"]

T = TypeVar("T")
Handler = Callable[[Any], Awaitable[None]]

_INJECTED = ("kernel", "service", "execution_settings", "arguments")
# The model's call that is under way: its context among the auto function invocation filters.
_asked: ContextVar[Any] = ContextVar("subgrant model call", default=None)
_watchers: set[asyncio.Task[None]] = set()


def protect(
    target: T,
    gate: Gate,
    *,
    on_deny: OnDeny | None = None,
    unguarded: Iterable[str] = (),
    agents: Iterable[Any] = (),
) -> T:
    """Guard a kernel, agent or orchestration, and all that it delegates to, in place."""
    if not isinstance(target, Kernel | Agent | OrchestrationBase):
        wanted = "a Kernel, an agent or an orchestration"
        raise TypeError(f"protect takes {wanted}, not {type(target).__name__}")
    hook = "Kernel.construct_call_stack"
    kit = Kit(__name__, gate, hook=hook, on_deny=on_deny, unguarded=unguarded, agents=agents)
    walk([target, *kit.agents], partial(_guard, kit))
    return target


def _guard(kit: Kit, runner: Any) -> list[Any]:
    if isinstance(runner, Kernel):
        require(runner, "construct_call_stack")
        extend(runner, _Kernel, kit)
        return list(filter(None, map(_child_of, _functions(runner))))
    if isinstance(runner, OrchestrationBase):
        require(runner, "_members", "_set_types")
        extend(runner, _Orchestration, kit)
        return runner._members
    if isinstance(runner, ChatCompletionAgent):
        require(runner, "_as_kernel_function")
        extend(runner, _Agent, kit)
        return [runner.kernel]
    kit.cannot_guard({runner.name: f"a {type(runner).__name__} can run tools at its service"})
    return []


def _functions(kernel: Kernel) -> list[Any]:
    return [each for plugin in kernel.plugins.values() for each in plugin.functions.values()]


def _child_of(function: Any) -> Agent | None:
    """The agent behind the function of an agent that is used as a plugin."""
    method = getattr(function, "method", None)
    if getattr(method, "__name__", None) != "_as_kernel_function" or method is None:
        return None
    agent: Agent = inspect.getclosurevars(method).nonlocals["self"]
    return agent


class _Orchestration(Guarded):
    async def invoke(self: Any, task: Any, runtime: Any) -> Any:
        # A runtime runs members in a context of its own, so each invocation seats copies of them.
        names = [member.name for member in self._members]
        peers = names if isinstance(self, HandoffOrchestration) else ()
        team = Team(self._subgrant, names[0], peers)
        self._set_types()  # The copy's default transforms stay bound to the original.
        seated = copy.copy(self)
        seated._members = [copy.copy(member) for member in self._members]
        for member in seated._members:
            vars(member)["_subgrant_team"] = team
        result = await inherited(seated).invoke(task, runtime)

        async def end() -> None:
            await result.event.wait()
            team.end()

        _watchers.add(watcher := asyncio.create_task(end()))
        watcher.add_done_callback(_watchers.discard)
        await asyncio.sleep(0)
        return result


class _Agent(Guarded):
    async def get_response(self: Any, *args: Any, **kwargs: Any) -> Any:
        turn = await _turn(self, kwargs)
        with turn.closing(), turn.scope():
            return await inherited(self).get_response(*args, **kwargs)

    def invoke(self: Any, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        return _stream(self, inherited(self).invoke, args, kwargs)

    def invoke_stream(self: Any, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        return _stream(self, inherited(self).invoke_stream, args, kwargs)


async def _stream(agent: Any, invoke: Any, args: Any, kwargs: dict[str, Any]) -> AsyncIterator[Any]:
    turn = await _turn(agent, kwargs)
    with turn.closing():
        async with aclosing(iterate_async(invoke(*args, **kwargs), turn.scope)) as items:
            async for item in items:
                yield item


async def _turn(agent: Any, kwargs: dict[str, Any]) -> Turn:
    """One turn of `agent`, on a guarded kernel even if the caller passed another."""
    kit, team = agent._subgrant, vars(agent).get("_subgrant_team")
    kernel = kwargs.get("kernel") or agent.kernel
    if not isinstance(kernel, _Kernel):
        kwargs["kernel"] = copy.copy(kernel)
        extend(kwargs["kernel"], _Kernel, kit)
    with team.scope() if team else nullcontext():
        return await Turn.start(kit, agent, agent.name)


class _Kernel(Guarded):
    def clone(self: Any) -> Any:
        extend(cloned := inherited(self).clone(), _Kernel, self._subgrant)
        return cloned

    def construct_call_stack(self: Any, filter_type: Any, inner_function: Handler) -> Any:
        kit = self._subgrant
        if filter_type == FilterTypes.FUNCTION_INVOCATION:
            return inherited(self).construct_call_stack(
                filter_type, lambda c: _call(kit, c, inner_function)
            )
        stack = inherited(self).construct_call_stack(filter_type, inner_function)
        if filter_type == FilterTypes.AUTO_FUNCTION_INVOCATION:
            return lambda context: _model_call(kit, context, stack)
        return stack


async def _model_call(kit: Kit, context: Any, stack: Handler) -> None:
    """Around every filter: a refused transfer must not reach the one that ends the turn."""
    function, current = context.function, Turn.current()
    turn = Turn(kit, kit.gate.current)
    step = Step(turn)
    if _is_handoff(function) and function.name.startswith("transfer_to_"):
        step = await (current or turn).transfer(function.name.removeprefix("transfer_to_"))
    token = _asked.set(context)
    try:
        with turn.scope():
            if step:
                await stack(context)
            else:
                context.function_result = _result(function, step.refusal())
    finally:
        _asked.reset(token)
    turn.raise_if_stopped()


async def _call(kit: Kit, context: Any, body: Handler) -> None:
    """Inside every filter, so the arguments are final."""
    # The body is a method of the function that was invoked, whatever a filter put in the context.
    function = context.function = getattr(body, "__self__", context.function)
    asked = _asked.get()
    is_models = asked is not None and asked.function is function
    call_id = asked.function_call_content.id if is_models else None
    turn = Turn(kit, kit.gate.current)
    # `invoke_prompt` makes a nameless function that only calls the model.
    if _is_handoff(function) or (function.is_prompt and not function.plugin_name):
        step = Step(turn)
    elif child := _child_of(function):
        walk([child], partial(_guard, kit))
        step = await turn.delegate(child.name, _arguments(context), call_id)
    else:
        defaults = {p.name: p.default_value for p in function.parameters if not p.is_required}
        step = await turn.call(_name(kit, context), _arguments(context), call_id, defaults)
    if not step and is_models:
        context.result = _result(function, step.refusal())
        return
    with step.running():
        await body(context)
        value = context.result.value if context.result else None
        if inspect.isasyncgen(value) or inspect.isgenerator(value):
            step.finish(state="deferred")


def _is_handoff(function: Any) -> bool:
    method = getattr(function, "method", None)
    actor = getattr(getattr(method, "func", method), "__self__", None)
    return function.plugin_name == HANDOFF_PLUGIN_NAME and isinstance(actor, HandoffAgentActor)


def _name(kit: Kit, context: Any) -> str:
    """`Plugin-function` where the policy lists that or the bare name is ambiguous."""
    function = context.function
    full: str = function.fully_qualified_name
    alike = {f.fully_qualified_name for f in _functions(context.kernel) if f.name == function.name}
    return full if full in kit.gate._kernel.tools or alike - {full} else function.name


def _arguments(context: Any) -> dict[str, Any]:
    """Those that the function declares, as converted: `str(["a"])` is not the list `["a"]`."""
    function, given = context.function, context.arguments
    names = [p.name for p in function.parameters if p.name in given and p.name not in _INJECTED]
    is_native = isinstance(function, KernelFunctionFromMethod)
    parsed = function.gather_function_parameters(context) if is_native else {}
    plain = {name: v for name, v in parsed.items() if isinstance(v, str | int | float)}
    return {name: plain.get(name, given[name]) for name in names}


def _result(function: Any, refusal: Exception) -> FunctionResult:
    return FunctionResult(function=function.metadata, value=str(refusal))
