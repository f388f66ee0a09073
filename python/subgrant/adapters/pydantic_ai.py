"""Pydantic AI: `protect(agent, gate)` returns the agent, wrapped so that each run is guarded."""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import ExitStack, asynccontextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar, cast, get_args

from pydantic_ai import Agent, DeferredToolRequests, RunContext
from pydantic_ai.agent import AbstractAgent, WrapperAgent
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.exceptions import ApprovalRequired, CallDeferred, ModelRetry, ToolFailed
from pydantic_ai.output import OutputContext
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset

from subgrant._errors import AuthorityDenied, AuthorityError
from subgrant._gate import Gate
from subgrant._native import Guard
from subgrant.adapters._kit import Kit, OnDeny
from subgrant.adapters._kit.extend import require
from subgrant.adapters._pydantic_arguments import Args, of_output, of_tool

__all__ = ["protect"]

_Deps = TypeVar("_Deps")
_Output = TypeVar("_Output")


def protect(
    target: AbstractAgent[_Deps, _Output],
    gate: Gate,
    *,
    on_deny: OnDeny | None = None,
    unguarded: Iterable[str] = (),
    agents: Iterable[AbstractAgent[Any, Any]] = (),
) -> AbstractAgent[_Deps, _Output]:
    """Return the guarded agent. `agents` lists those that its tools run, at any depth."""
    options: dict[str, Any] = {"on_deny": on_deny, "unguarded": unguarded, "agents": agents}
    pauses = (ApprovalRequired, CallDeferred)
    kit = Kit(__name__, gate, hook="WrapperToolset.call_tool", pauses=pauses, **options)
    require(WrapperAgent, "_open_realtime_session")
    for agent in (target, *kit.agents):
        if not isinstance(agent, AbstractAgent):
            raise TypeError(f"protect takes a Pydantic AI agent, not {agent!r}")
        _refuse_native_tools(kit, [agent.root_capability])
    if isinstance(target, _Protected):
        kit.agents += [a for a in target._kit.agents if all(a is not b for b in kit.agents)]
        target = target.wrapped
    return _Protected(target, kit)


class _Protected(WrapperAgent[_Deps, _Output]):
    """Adds the checks to each run, where `agent.override(capabilities=...)` cannot remove them."""

    def __init__(self, wrapped: AbstractAgent[_Deps, _Output], kit: Kit) -> None:
        super().__init__(wrapped)
        self._kit = kit
        # Taken now, since a run names an unnamed agent after whatever variable holds it.
        self._name = wrapped.name
        self._listed = [(a, a.name) for a in kit.agents if not isinstance(a, _Protected)]

    @asynccontextmanager
    async def iter(self, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        can_pause = _defers(kwargs.get("output_type") or self.output_type)
        with ExitStack() as stack:
            self._prepare(stack, kwargs, can_pause)
            async with self.wrapped.iter(*args, **kwargs) as run:
                yield run

    @asynccontextmanager
    async def _open_realtime_session(self, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        self._kit.cannot_guard({"realtime": "realtime sessions are not supported"})
        async with super()._open_realtime_session(*args, **kwargs) as session:
            yield session

    def _prepare(self, stack: ExitStack, options: dict[str, Any], can_pause: bool) -> None:
        added = list(options.get("capabilities") or ())
        _refuse_native_tools(self._kit, added)
        options["capabilities"] = [*added, _Checks(self._kit, self._name, can_pause, id="subgrant")]
        for agent, name in self._listed:
            stack.enter_context(_checking(self._kit, agent, name))

    def __getattr__(self, name: str) -> Any:
        """Decorators such as `tool` belong to the wrapped agent."""
        if name.startswith("_") or name == "wrapped":
            raise AttributeError(name)
        if name == "to_web":
            # The wrapped agent's own would serve it unguarded.
            return partial(Agent.to_web, cast(Any, self))
        return getattr(self.wrapped, name)


def _checking(kit: Kit, agent: Any, name: str | None) -> Any:
    """Guard the runs of a bare agent that start inside the block."""
    checks = _Checks(kit, name, id="subgrant")
    return agent.override(capabilities=[*agent.root_capability.capabilities, checks])


@dataclass
class _Checks(AbstractCapability[Any]):
    kit: Kit
    agent: str | None
    can_pause: bool = False
    guard: Guard | None = None

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    async def for_run(self, ctx: RunContext[Any]) -> _Checks:
        return replace(self)

    async def wrap_run(self, ctx: RunContext[Any], *, handler: Callable[[], Awaitable[Any]]) -> Any:
        kit, outer = self.kit, self.kit.gate.current
        task = ctx.prompt if isinstance(ctx.prompt, str) else ""
        guard = self.guard = await kit.off_loop(kit.start, self.agent, task)
        child = kit.child(guard) if guard and guard is not outer else nullcontext()
        # A tool is handed the bare agent, as `ctx.agent`, and may run it again.
        with child, kit.acting(guard), _checking(kit, ctx.agent, self.agent):
            return await handler()

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return _CheckedToolset(toolset, self)

    async def wrap_output_process(
        self,
        ctx: RunContext[Any],
        *,
        output_context: OutputContext,
        output: Any,
        handler: Callable[[Any], Awaitable[Any]],
    ) -> Any:
        """An output function is a tool in all but name, and passes no tool hook."""
        if not output_context.has_function:
            return await handler(output)
        name = output_context.function_name or "output"
        args = of_output(ctx, output, output_context)
        return await self.run(name, args, ctx.tool_call_id, lambda: handler(output), ModelRetry)

    async def run(
        self,
        tool: str,
        arguments: tuple[Args, Args],
        call_id: str | None,
        body: Callable[[], Awaitable[Any]],
        failure: type[ToolFailed | ModelRetry],
    ) -> Any:
        kit, guard, (args, defaults) = self.kit, self.guard, arguments
        try:
            if kit.names_agent(tool):
                child = await kit.spawn_async(guard, tool, "", call_id)
                with kit.child(child, expects_report=True):
                    return await body()
            permit = await kit.admit_async(guard, tool, args, call_id, defaults=defaults)
            may_pause = not permit and failure is ToolFailed and self._is_resumable()
            if may_pause and (held := await kit.off_loop(kit.pending, permit)):
                raise ApprovalRequired(held)
            with kit.running(permit), kit.acting(guard):
                return await body()
        except (AuthorityDenied, AuthorityError) as error:
            if kit.raises:
                raise
            raise failure(str(error)) from None

    def _is_resumable(self) -> bool:
        """A sub-agent's pause does not reach its parent, so only the top agent can wait."""
        run = self.kit.gate.current_run
        return bool(
            self.can_pause and run and self.guard and self.guard.node_id == run.root.node_id
        )


@dataclass
class _CheckedToolset(WrapperToolset[Any]):
    checks: _Checks

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        args = of_tool(ctx, tool_args, tool.tool_def.parameters_json_schema)

        def body() -> Awaitable[Any]:
            return self.wrapped.call_tool(name, tool_args, ctx, tool)

        return await self.checks.run(name, args, ctx.tool_call_id, body, ToolFailed)


def _defers(output_type: object) -> bool:
    inner = output_type if isinstance(output_type, list | tuple) else get_args(output_type)
    return output_type is DeferredToolRequests or any(map(_defers, inner))


def _refuse_native_tools(kit: Kit, capabilities: Sequence[object]) -> None:
    static = (each for each in capabilities if isinstance(each, AbstractCapability))
    tools = (tool for each in static for tool in each.get_native_tools())
    names = (getattr(tool, "kind", None) or getattr(tool, "__name__", "native") for tool in tools)
    # Every agent has `tool_search`, which only reveals tools whose calls are then checked.
    why = "the model's provider runs it"
    kit.cannot_guard({str(name): why for name in names if name != "tool_search"})
