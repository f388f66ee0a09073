"""Google ADK: two plugins, one on each side of the user's own."""

from __future__ import annotations

import inspect
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar

from google.adk.agents import BaseAgent, InvocationContext, LlmAgent
from google.adk.agents.context import Context
from google.adk.apps import App
from google.adk.plugins import BasePlugin
from google.adk.runners import Runner
from google.adk.tools.agent_tool import AgentTool
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.function_tool import FunctionTool
from google.adk.tools.transfer_to_agent_tool import transfer_to_agent
from google.genai import types

from subgrant._errors import AuthorityError
from subgrant._gate import Gate
from subgrant._native import Guard, Permit
from subgrant._tool import defaults_of
from subgrant.adapters._adk_tree import HIDES_CALLS, Tree, unguardable
from subgrant.adapters._kit import Kit, OnDeny
from subgrant.adapters._kit.extend import require

__all__ = ["protect"]

Target = TypeVar("Target", bound=App | Runner)
Response = dict[str, Any] | None

# The framework's own tools that only return a result or end a loop.
_INERT = {"FinishTaskTool", "SetModelResponseTool", "exit_loop"}


def protect(
    target: Target,
    gate: Gate,
    *,
    on_deny: OnDeny | None = None,
    unguarded: Iterable[str] = (),
    agents: Iterable[BaseAgent] = (),
) -> Target:
    """Guard every agent of an `App` or a `Runner`, in place, and return it."""
    if isinstance(target, App):
        top, plugins = target.root_agent, target.plugins
    elif isinstance(target, Runner):
        top, plugins = target.agent, target.plugin_manager.plugins
    else:
        raise TypeError(f"protect needs an ADK App or Runner, not {type(target).__name__}")
    options: dict[str, Any] = {"on_deny": on_deny, "unguarded": unguarded, "agents": agents}
    kit = Kit(__name__, gate, hook="BasePlugin.before_tool_callback", halts=True, **options)
    require(InvocationContext, "_parent_invocation_id")
    kit.cannot_guard(unguardable([top, *kit.agents]))
    # A plugin that returns a value hides the event from later ones, and any may edit arguments.
    others = [plugin for plugin in plugins if not isinstance(plugin, _Watch | _Check)]
    plugins[:] = [_Watch(kit), *others, _Check(kit)]
    return target


@dataclass
class _Call:
    """A tool call in flight. Each has a task, and so a context, of its own."""

    check: _Check
    context: Context
    permit: Permit | None = None
    child: Guard | None = None
    scope: ExitStack = field(default_factory=ExitStack)


_call: ContextVar[_Call | None] = ContextVar("subgrant_call", default=None)


class _Watch(BasePlugin):
    """Comes first, to see every agent start and every call end."""

    def __init__(self, kit: Kit) -> None:
        super().__init__("subgrant_watch")
        self.kit, self.tree = kit, Tree(kit)

    async def before_agent_callback(
        self, *, agent: BaseAgent, callback_context: Context
    ) -> types.Content | None:
        self.kit.cannot_guard(unguardable([agent]))
        try:
            await self.kit.off_loop(self.tree.start, callback_context, agent)
        except AuthorityError as error:
            message = self.kit.refusal(error)
            self.kit.stop_if_halted()
            return types.Content(role="model", parts=[types.Part(text=message)])
        return None

    async def after_agent_callback(self, *, agent: BaseAgent, callback_context: Context) -> None:
        await self.kit.off_loop(self.tree.end, callback_context, agent)

    async def before_model_callback(self, *, callback_context: Context, llm_request: Any) -> None:
        self.kit.stop_if_halted()

    async def after_model_callback(self, *, callback_context: Context, llm_response: Any) -> None:
        """A task delegation gets no tool callback, so a refused one is renamed to get one."""
        agent = callback_context.get_invocation_context().agent
        children = getattr(agent, "sub_agents", ())
        tasks = {child.name for child in children if getattr(child, "mode", None) == "task"}
        for call in _function_calls(llm_response):
            if call.name in tasks:
                call.id = call.id or f"adk-{uuid.uuid4()}"
                try:
                    await self.kit.off_loop(
                        self.tree.delegate, callback_context, call.name, call.args, call.id
                    )
                except AuthorityError as error:
                    call.name = f"{call.name}_refused"
                    self.tree.refused[call.id] = error

    async def after_tool_callback(self, *, tool_context: Context, **_: Any) -> None:
        self._end(tool_context, None)

    async def on_tool_error_callback(
        self, *, tool_context: Context, error: BaseException, **_: Any
    ) -> None:
        self._end(tool_context, error)

    def _end(self, context: Context, error: BaseException | None) -> None:
        if (call := _call.get()) is None or call.context is not context:
            return
        call.scope.close()
        if call.child:
            self.kit.complete(call.child)
        permit, call.permit, actions = call.permit, None, context.actions
        if not permit:
            return
        if actions.requested_tool_confirmations or actions.requested_auth_configs:
            self.kit.pause(permit)
        elif error is None or isinstance(error, Exception):
            self.kit.finish(permit, error)
        else:
            self.kit.finish(permit, state="abandoned")


def _function_calls(response: Any) -> Iterator[Any]:
    parts = response.content.parts if response.content and not response.partial else None
    return (part.function_call for part in parts or () if part.function_call)


class _Check(BasePlugin):
    """Comes last, to check the arguments that the body will get."""

    def __init__(self, kit: Kit) -> None:
        super().__init__("subgrant")
        self.kit, self.tree = kit, Tree(kit)

    async def before_tool_callback(
        self, *, tool: BaseTool, tool_args: dict[str, Any], tool_context: Context
    ) -> Response:
        _call.set(_Call(self, tool_context))
        agent = tool_context.get_invocation_context().agent
        # An agent's own callbacks run after every plugin, though not for a workflow's tool node.
        if isinstance(agent, LlmAgent) and agent.before_tool_callback and not tool_context.node:
            own = agent.canonical_before_tool_callbacks
            if own[-1] is not _check:
                agent.before_tool_callback = [*(each for each in own if each is not _check), _check]
            return None
        return await _check(tool, tool_args, tool_context)

    async def decide(self, call: _Call, tool: BaseTool, args: dict[str, Any]) -> Response:
        kit, context, function = self.kit, call.context, getattr(tool, "func", None)
        call_id = context.function_call_id
        if error := self.tree.refused.pop(call_id, None):
            raise error
        if function is transfer_to_agent:
            await kit.off_loop(self.tree.prepare_transfer, context, str(args.get("agent_name")))
            return None
        if isinstance(tool, AgentTool):
            # One that a toolset or a callback brings is first seen here.
            kit.cannot_guard({} if tool.include_plugins else {tool.name: HIDES_CALLS})
            call.child = await kit.off_loop(
                self.tree.delegate, context, tool.agent.name, args, call_id
            )
            # Not `kit.child`: a pause skips the after hook, and the child must then stay live.
            call.scope.enter_context(kit.gate.acting_as(call.child))
            return None
        if _is_inert(type(tool)) or _is_inert(function):
            return None
        answer = context.tool_confirmation
        if answer and not answer.confirmed and kit.may_hold(tool.name):
            return {"error": "This tool call is rejected."}
        guard: Guard | None = await kit.off_loop(self.tree.acting, context)
        # Not `framework_post_hook`: parallel calls can share an id, and `_end` reports each pause.
        permit = await kit.admit_async(guard, tool.name, args, call_id, defaults=_defaults(tool))
        if permit:
            call.permit = permit
            call.scope.enter_context(kit.acting(guard))
            return None
        if permit.approval_id and not answer and self.tree.can_pause(context):
            payload = {"approval_id": permit.approval_id}
            context.request_confirmation(hint=permit.message, payload=payload)
            context.actions.skip_summarization = True
            return {"error": "This tool call awaits a person's approval."}
        refusal = kit.refusal(permit)
        if context.node:
            # A workflow would pass the refusal on to its next node as if it were the result.
            raise kit.error(permit)
        return {"error": refusal}


async def _check(tool: BaseTool, args: dict[str, Any], tool_context: Context) -> Response:
    """As an agent's callback, it does nothing under a runner that is not protected."""
    if (call := _call.get()) is None or call.context is not tool_context:
        return None
    try:
        return await call.check.decide(call, tool, args)
    except AuthorityError as error:
        return {"error": call.check.kit.refusal(error)}


def _is_inert(maker: Any) -> bool:
    return getattr(maker, "__name__", "") in _INERT and maker.__module__.startswith("google.adk.")


def _defaults(tool: BaseTool) -> dict[str, Any]:
    with suppress(TypeError, ValueError):
        if isinstance(tool, FunctionTool):
            return defaults_of(inspect.signature(tool.func))
    return {}
