"""LlamaIndex: guards an `AgentWorkflow` with its hand-offs, or one agent. See `protect`."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable
from contextvars import ContextVar
from typing import Any, TypeVar

from llama_index.core.agent.workflow import AgentWorkflow, BaseWorkflowAgent, CodeActAgent
from llama_index.core.agent.workflow.base_agent import DEFAULT_AGENT_NAME
from llama_index.core.agent.workflow.multi_agent_workflow import handoff
from llama_index.core.tools import FunctionTool, ToolOutput
from llama_index.core.workflow import Context, HumanResponseEvent, InputRequiredEvent
from workflows.runtime.types.results import WaitingForEvent

from subgrant._errors import AuthorityDenied, AuthorityError
from subgrant._gate import Gate
from subgrant.adapters._kit import UNNAMED, Kit, OnDeny
from subgrant.adapters._kit.extend import Guarded, extend, inherited, require
from subgrant.adapters._kit.fields import validated_defaults
from subgrant.adapters._kit.turns import Turn
from subgrant.adapters._llama_conversation import Conversation, name_of

__all__ = ["protect"]

T = TypeVar("T")

_conversation: ContextVar[Conversation | None] = ContextVar("subgrant_talk", default=None)
_call_id: ContextVar[str | None] = ContextVar("subgrant_call_id", default=None)


def protect(
    target: T,
    gate: Gate,
    *,
    on_deny: OnDeny | None = None,
    unguarded: Iterable[str] = (),
    agents: Iterable[Any] = (),
    pause: bool = False,
) -> T:
    """Guard a workflow or an agent in place, and return it.

    `agents` lists the agents and workflows that tools run. With `pause`, a held call emits an
    `InputRequiredEvent` and waits for a `HumanResponseEvent` that has the same `approval_id`.
    """
    options: dict[str, Any] = {"on_deny": on_deny, "unguarded": unguarded, "agents": agents}
    kit = Kit(__name__, gate, hook="_call_tool", pauses=(WaitingForEvent,), **options)
    workflows: list[Any] = [target, *kit.agents]
    for each in workflows:
        if not isinstance(each, AgentWorkflow | BaseWorkflowAgent):
            raise TypeError(f"expected an AgentWorkflow or an agent, not {type(each).__name__}")
        require(type(each), "_call_tool")
        kit.cannot_guard(_called_from_code(each))
    for each in workflows:
        extend(each, _Guarded, kit)
        vars(each)["_subgrant_pauses"] = pause
        for step in {"init_run", "call_tool"} - vars(type(each)).keys():
            type.__setattr__(type(each), step, _prepared(getattr(type(each), step)))
    return target


class _Guarded(Guarded):
    def run(self, *args: Any, **kwargs: Any) -> Any:
        kit, name = self._subgrant, name_of(self)
        message = kwargs.get("user_msg", args[0] if args else None)
        task = message if isinstance(message, str) else getattr(message, "content", None)
        agent = None if name == DEFAULT_AGENT_NAME else name
        if kit.start_would_wait(agent):
            talk = Conversation(self, turn := Turn(kit, None))
            talk.hand_off = functools.partial(
                kit.spawn, kit.gate.current, agent or UNNAMED, task or ""
            )
        else:
            talk = Conversation(self, turn := Turn.begun(kit, kit.start(agent, task or "")))
        talk.may_continue = any(isinstance(each, Context) for each in (*args, kwargs.get("ctx")))
        token = _conversation.set(talk)
        try:
            with turn.closing(if_failed=True), turn.scope():
                handler = inherited(self).run(*args, **kwargs)
                require(handler, "_result_task")
                handler._result_task.add_done_callback(lambda _: talk.end())
        finally:
            _conversation.reset(token)
        return handler

    async def take_step(self, *args: Any, **kwargs: Any) -> Any:
        """An `AgentWorkflow` calls its agents' tools itself, past their own `_call_tool`."""
        running = talk.workflow if (talk := _conversation.get()) else None
        members = running.agents.values() if isinstance(running, AgentWorkflow) else [running]
        if not any(each is self for each in members):
            why = "its tools would run unchecked, so protect the AgentWorkflow that holds it"
            raise AuthorityError(f"{name_of(self)!r} cannot act: {why}.", "no_authority")
        return await inherited(self).take_step(*args, **kwargs)

    async def _call_tool(self, ctx: Context, tool: Any, tool_input: dict[str, Any]) -> Any:
        kit, name, call_id = self._subgrant, tool.metadata.get_name(), _call_id.get()

        def refuse(text: str) -> Any:
            return ToolOutput(tool_name=name, content=text, raw_input=tool_input, is_error=True)

        async def body() -> Any:
            output = await inherited(self)._call_tool(ctx, tool, tool_input)
            if kit.raises and isinstance(output.exception, AuthorityDenied | AuthorityError):
                raise output.exception
            return output

        talk = _conversation.get()
        if talk is None or talk.workflow is not self:
            return refuse(kit.refusal(kit.admit(None, name, tool_input)))
        try:
            guard = await talk.acting_agent(ctx)
            if isinstance(tool, FunctionTool) and tool.real_fn is handoff:
                await talk.offer(ctx, guard, tool_input)
                return await body()
        except AuthorityError as error:
            return refuse(kit.refusal(error))

        is_listed = name in map(name_of, kit.agents) and name not in kit.gate._kernel.tools
        if is_listed or kit.names_agent(name):
            task = " ".join(each for each in tool_input.values() if isinstance(each, str))
            return await kit.delegate_async(
                guard, name, body, refuse, task=task, call_id=call_id, expects_report=True
            )

        permit = await kit.admit_async(guard, name, tool_input, call_id, defaults=_defaults(tool))
        # Nobody reads the events of an agent that a tool runs, so pausing it would hang.
        if permit.approval_id and vars(self)["_subgrant_pauses"] and talk.turn.is_top:
            talk.may_continue = True
            await _wait_for_answer(ctx, permit.approval_id, permit.message)
        if not permit:
            return refuse(kit.refusal(permit))
        with kit.running(permit), kit.acting(guard):
            output = await body()
            if output.is_error:
                kit.finish(permit, output.exception or "ToolError")
            return output


async def _wait_for_answer(ctx: Context, approval_id: str, message: str) -> None:
    """Pause the step. It starts again at each response, and so the call is decided again."""
    asking: Any = InputRequiredEvent(**{"prefix": message, "approval_id": approval_id})
    # Not by `requirements`, with which a restored context runs the step twice.
    for attempt in itertools.count():
        waiter = f"subgrant {approval_id} {_call_id.get()} {attempt}"
        response = await ctx.wait_for_event(HumanResponseEvent, asking, waiter, timeout=None)
        if response.get("approval_id", approval_id) == approval_id:
            return
        asking = None


def _prepared(step: Any) -> Any:
    """A step, with its settings, that first starts the agent and notes a tool call's id."""

    @functools.wraps(step)
    async def prepared(self: Any, ctx: Context, ev: Any) -> Any:
        if (talk := _conversation.get()) and talk.workflow is self:
            await talk.begin()
        _call_id.set(getattr(ev, "tool_id", None))
        return await step(self, ctx, ev)

    return prepared


def _defaults(tool: Any) -> dict[str, Any]:
    if not isinstance(tool, FunctionTool):
        return {}
    return {**validated_defaults(tool.real_fn), **tool.partial_params}


def _called_from_code(target: Any) -> dict[str, str]:
    members = target.agents.values() if isinstance(target, AgentWorkflow) else [target]
    coders: list[Any] = [each for each in members if isinstance(each, CodeActAgent)]
    names = {tool.metadata.get_name() for each in coders for tool in each.tools or []}
    return dict.fromkeys(sorted(names - {"execute"}), "a CodeActAgent's code calls it directly")
