"""The OpenAI Agents SDK: wraps each tool's and handoff's invoker, and adds agent hooks."""

from __future__ import annotations

import copy
import inspect
import json
from collections.abc import Iterable
from contextvars import ContextVar
from typing import Any, TypeVar

from agents import Agent, AgentHooks, FunctionTool, Handoff, handoff
from agents import tool as sdk
from agents.tool_context import ToolContext
from agents.util._approvals import evaluate_function_tool_approval

from subgrant._errors import AuthorityError
from subgrant._gate import Gate
from subgrant._native import Guard
from subgrant.adapters._kit import Kit, OnDeny, schema_defaults
from subgrant.adapters._kit.extend import require
from subgrant.adapters._openai_identity import Context, conversation, identify

__all__ = ["protect"]

AgentT = TypeVar("AgentT", bound=Agent[Any])

# These only lead the model to function tools, which are guarded.
_INERT = (sdk.ToolSearchTool, sdk.ProgrammaticToolCallingTool)
# The SDK turns a body's exception into an ordinary result, so it is noted here on the way.
_errors: ContextVar[list[Exception]] = ContextVar("subgrant_errors")


def protect(
    agent: AgentT,
    /,
    gate: Gate,
    *,
    on_deny: OnDeny | None = None,
    unguarded: Iterable[str] = (),
    agents: Iterable[Agent[Any]] = (),
) -> AgentT:
    """Guard `agent` and every agent that it can reach, in place, and return it."""
    if not isinstance(agent, Agent):
        raise TypeError(f"protect needs an agents.Agent, not {type(agent).__name__}")
    options: dict[str, Any] = {"on_deny": on_deny, "unguarded": unguarded, "agents": agents}
    kit = Kit(__name__, gate, hook="FunctionTool.on_invoke_tool", halts=True, **options)
    require(sdk, "_DEFAULT_FAILURE_HANDLED_ATTR")
    for each in (agent, *kit.agents):
        _guard(kit, each)
    return agent


def _guard(kit: Kit, agent: Agent[Any]) -> None:
    if isinstance(agent.hooks, _Hooks) and agent.hooks.kit is kit:
        return
    kit.cannot_guard(_unguardable(agent.tools))
    agent.hooks = _Hooks(kit, _bare(agent.hooks) or AgentHooks())
    # Copies, since a tool may also belong to an agent that is not protected.
    agent.tools = [copy.copy(t) if isinstance(t, FunctionTool) else t for t in agent.tools]
    for tool in agent.tools:
        if isinstance(tool, FunctionTool):
            _Tool(kit, tool, agent.name)
    _guard_handoffs(kit, agent)


def _unguardable(tools: Iterable[Any]) -> dict[str, str]:
    others = (tool for tool in tools if not isinstance(tool, (FunctionTool, *_INERT)))
    return {tool.name: "it is not a function tool" for tool in others}


def _bare(wrapper: Any) -> Any:
    return wrapper.inner if isinstance(wrapper, _Hooks | _Transfer) else wrapper


def _guard_handoffs(kit: Kit, agent: Agent[Any]) -> None:
    def guarded(target: Agent[Any] | Handoff[Any, Any]) -> Handoff[Any, Any]:
        each = copy.copy(target) if isinstance(target, Handoff) else handoff(target)
        require(each, "_agent_ref")
        _Transfer(kit, each, agent.name)
        if each._agent_ref and isinstance(receiver := each._agent_ref(), Agent):
            _guard(kit, receiver)
        return each

    invokers = (getattr(each, "on_invoke_handoff", None) for each in agent.handoffs)
    if not all(isinstance(t, _Transfer) and t.serves == (kit, agent.name) for t in invokers):
        agent.handoffs = [guarded(each) for each in agent.handoffs]


class _Transfer:
    """Installs itself as a handoff's invoker."""

    def __init__(self, kit: Kit, target: Handoff[Any, Any], sender: str) -> None:
        previous = target.on_invoke_handoff
        self.serves = kit, sender
        self.inner, self._receiver = _bare(previous), target.agent_name
        self._on_error: Any = getattr(previous, "_on_error", target.failure_error_function)
        target.on_invoke_handoff, target.failure_error_function = self, self._failed

    async def __call__(self, context: Context, arguments: str) -> Agent[Any]:
        kit, name = self.serves
        place, key = conversation(kit, context)
        sender = await identify(kit, context, name)
        # A refusal comes before the user's `on_handoff`, but the sender ends only after it.
        if sender is None or not await kit.off_loop(kit.is_above, self._receiver, sender):
            await kit.spawn_async(sender, self._receiver, call_id=place)
        receiver: Agent[Any] = await self.inner(context, arguments)
        _guard(kit, receiver)
        kit.remember(key, await kit.off_loop(kit.transfer, sender, receiver.name, call_id=place))
        return receiver

    async def _failed(self, context: Context, error: Exception) -> str:
        if isinstance(error, AuthorityError):
            return self.serves[0].refusal(error)
        if self._on_error is None:
            raise error
        message = self._on_error(context, error)
        return str(await message if inspect.isawaitable(message) else message)


class _Tool:
    """Installs itself as a function tool's invoker, which runs after every guardrail and hook."""

    def __init__(self, kit: Kit, tool: FunctionTool, owner: str) -> None:
        require(tool, "_agent_instance")
        earlier = tool.on_invoke_tool
        self.kit, self._owner = kit, owner
        self._tool: FunctionTool = earlier._tool if isinstance(earlier, _Tool) else copy.copy(tool)
        self._body = sdk.set_function_tool_failure_error_function(copy.copy(self._tool), self._note)
        self._defaults = schema_defaults(tool.params_json_schema)
        tool.on_invoke_tool, tool.needs_approval = self, self._tool.needs_approval
        if isinstance(tool._agent_instance, Agent):
            _guard(kit, tool._agent_instance)
        elif kit.may_hold(tool.qualified_name) and tool.needs_approval is not True:
            tool.needs_approval = self._is_held

    async def __call__(self, context: ToolContext[Any], arguments: str) -> Any:
        kit, call_id, errors = self.kit, context.tool_call_id, list[Exception]()
        _errors.set(errors)
        try:
            name = context.agent.name if context.agent else self._owner
            guard = await identify(kit, context, name, call_id)
            if agent := self._tool._agent_instance:
                child = await kit.spawn_async(guard, agent.name, arguments, call_id)
        except AuthorityError as error:
            return _failure(context, kit.refusal(error))
        if agent:
            paused = False
            try:
                with kit.gate.acting_as(child):
                    result = await self._body.on_invoke_tool(context, arguments)
                # It returns in the same way when it pauses, and must then stay live.
                paused = not (kit.table().pop(("ended", child.node_id), False) or errors)
                return result
            finally:
                if not paused:
                    kit.complete(child)
        permit = kit.table().pop(("denied", guard and guard.node_id, call_id), None)
        if permit is None:
            permit = await self._admit(guard, _parsed(arguments), call_id)
        if not permit:
            return _failure(context, kit.refusal(permit))
        with kit.running(permit), kit.acting(guard):
            result = await self._body.on_invoke_tool(context, arguments)
            if errors:
                kit.finish(permit, errors[0])
            return result

    async def _is_held(self, context: Context, args: dict[str, Any], call_id: str) -> bool:
        kit = self.kit
        own = await evaluate_function_tool_approval(self._tool, context, json.dumps(args), call_id)
        if own.outcome != "invoke":
            return True
        place, key = conversation(kit, context)
        if (guard := await kit.off_loop(kit.recall, key)) is None:
            return False
        permit = await self._admit(guard, args, call_id)
        if permit:
            kit.pause(permit)
        elif permit.approval_id:
            kit.remember((place, guard.agent_id, call_id), guard)
        else:
            kit.table()["denied", guard.node_id, call_id] = permit
        return permit.approval_id is not None

    async def _admit(self, guard: Guard | None, args: Any, call_id: str) -> Any:
        name = self._tool.qualified_name
        return await self.kit.admit_async(guard, name, args, call_id, defaults=self._defaults)

    async def _note(self, context: Context, error: Exception) -> Any:
        _errors.get().append(error)
        return await sdk.maybe_invoke_function_tool_failure_error_function(
            function_tool=self._tool, context=context, error=error
        )


def _failure(context: Context, message: str) -> str:
    """Marked as the SDK marks its own errors, so that a tool's output schema is not applied."""
    setattr(context, sdk._DEFAULT_FAILURE_HANDLED_ATTR, True)
    return message


def _parsed(arguments: str) -> Any:
    """Text that is not JSON is returned as it is, for the kernel to deny."""
    try:
        return json.loads(arguments or "{}")
    except (ValueError, RecursionError):
        return arguments


class _Hooks(AgentHooks[Any]):
    """Guards what an agent gains after `protect`, such as MCP tools, and calls the user's hooks."""

    def __init__(self, kit: Kit, inner: Any) -> None:
        self.kit, self.inner = kit, inner
        for name in ("on_handoff", "on_tool_end", "on_llm_end"):
            setattr(self, name, getattr(inner, name))

    async def on_start(self, context: Any, agent: Agent[Any]) -> None:
        await self.inner.on_start(context, agent)
        _guard_handoffs(self.kit, agent)

    async def on_llm_start(self, context: Context, agent: Agent[Any], *args: Any) -> None:
        self.kit.stop_if_halted()
        self.kit.cannot_guard(_unguardable(agent.tools))
        await identify(self.kit, context, agent.name)
        await self.inner.on_llm_start(context, agent, *args)

    async def on_tool_start(self, context: Context, agent: Agent[Any], tool: Any) -> None:
        self.kit.cannot_guard(_unguardable([tool]))
        if isinstance(tool, FunctionTool) and not isinstance(tool.on_invoke_tool, _Tool):
            _Tool(self.kit, tool, agent.name)
        await self.inner.on_tool_start(context, agent, tool)

    async def on_end(self, context: Any, agent: Agent[Any], output: Any) -> None:
        if guard := self.kit.gate.current:
            self.kit.table()["ended", guard.node_id] = True
        await self.inner.on_end(context, agent, output)
