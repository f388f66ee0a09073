"""LlamaIndex: guards an `AgentWorkflow` with its hand-offs, or one agent. See `protect`."""

from __future__ import annotations

import functools
import inspect
import itertools
from collections.abc import Iterable
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, ClassVar, TypeVar

from llama_index.core.agent.workflow import AgentWorkflow, BaseWorkflowAgent, CodeActAgent
from llama_index.core.agent.workflow.base_agent import DEFAULT_AGENT_NAME
from llama_index.core.tools import FunctionTool, ToolOutput
from llama_index.core.workflow import Context, HumanResponseEvent, InputRequiredEvent
from pydantic.fields import FieldInfo
from workflows.runtime.types.results import WaitingForEvent

from subgrant._errors import AuthorityDenied, AuthorityError
from subgrant._gate import Gate
from subgrant._native import Guard
from subgrant._tool import defaults_of
from subgrant.adapters._kit import Kit, OnDeny
from subgrant.adapters._subclass import Turn, extend, require

__all__ = ["protect"]

T = TypeVar("T")

_SAVED = "subgrant_chain"
_conversation: ContextVar[_Conversation | None] = ContextVar("subgrant_talk", default=None)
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
        extend(each, _Guarded, kit, call_tool=_noting_id(type(each).call_tool), _may_pause=pause)
    return target


class _Guarded:
    _subgrant: ClassVar[Kit]
    _may_pause: ClassVar[bool]

    def run(self, *args: Any, **kwargs: Any) -> Any:
        kit, name = self._subgrant, _name_of(self)
        message = kwargs.get("user_msg", args[0] if args else None)
        task = message if isinstance(message, str) else getattr(message, "content", None)
        turn = Turn(kit, kit.start(None if name == DEFAULT_AGENT_NAME else name, task or ""))
        talk = _Conversation(self, turn)
        talk.may_continue = any(isinstance(each, Context) for each in (*args, kwargs.get("ctx")))
        token = _conversation.set(talk)
        try:
            with turn.ending(if_failed=True), turn.scope():
                handler = super().run(*args, **kwargs)  # type: ignore[misc]
                handler._result_task.add_done_callback(lambda _: talk.end())
        finally:
            _conversation.reset(token)
        return handler

    async def _call_tool(self, ctx: Context, tool: Any, tool_input: dict[str, Any]) -> Any:
        kit, name, call_id = self._subgrant, tool.metadata.get_name(), _call_id.get()

        def refuse(text: str) -> Any:
            return ToolOutput(tool_name=name, content=text, raw_input=tool_input, is_error=True)

        async def body() -> Any:
            output = await super(_Guarded, self)._call_tool(ctx, tool, tool_input)  # type: ignore[misc]
            if kit.raises and isinstance(output.exception, AuthorityDenied | AuthorityError):
                raise output.exception
            return output

        talk = _conversation.get()
        if talk is None or talk.workflow is not self:
            return refuse(kit.refusal(kit.admit(None, name, tool_input)))
        try:
            guard = await talk.acting_agent(ctx)
            if name == "handoff" and isinstance(self, AgentWorkflow):
                await talk.offer(ctx, guard, tool_input)
                return await body()
        except AuthorityError as error:
            return refuse(kit.refusal(error))

        is_listed = name in map(_name_of, kit.agents) and name not in kit.gate._kernel.tools
        if is_listed or kit.names_agent(name):
            task = " ".join(each for each in tool_input.values() if isinstance(each, str))
            return await kit.delegate_async(
                guard, name, body, refuse, task=task, call_id=call_id, expects_report=True
            )

        permit = await kit.admit_async(guard, name, tool_input, call_id, defaults=_defaults(tool))
        # Nobody reads the events of an agent that a tool runs, so pausing it would hang.
        if permit.approval_id and self._may_pause and talk.turn.is_top:
            talk.may_continue = True
            await _wait_for_answer(ctx, permit.approval_id, permit.message)
        if not permit:
            return refuse(kit.refusal(permit))
        with kit.running(permit), kit.acting(guard):
            output = await body()
            if output.is_error:
                kit.finish(permit, output.exception or "ToolError")
            return output


class _Conversation:
    """The chain of hand-offs in one workflow run. Its `Context` keeps a copy, to resume from."""

    def __init__(self, workflow: Any, turn: Turn) -> None:
        self.workflow = workflow
        self.turn = turn
        self.may_continue = False
        self._kit: Kit = workflow._subgrant
        self._chain: dict[str, Guard] = {}
        # A hand-off takes effect after its turn's other calls, and only the last one does.
        self._offers: dict[str, Guard] = {}

    async def acting_agent(self, ctx: Context) -> Guard | None:
        top, first = self.turn.guard, _name_of(self.workflow)
        if top is None or not isinstance(self.workflow, AgentWorkflow):
            return top
        saved = await ctx.store.get(_SAVED, default=[])
        name = await ctx.store.get("current_agent_name")
        self._chain = self._chain or self._restored(top, first, saved)
        names = list(self._chain)
        if name != names[-1]:
            if name in names:
                ended = [self._chain.pop(each) for each in names[: names.index(name) : -1]]
                self._complete(ended)
            else:
                offered = self._offers.pop(name, None)
                self._chain[name] = offered or self._kit.spawn(self._chain[names[-1]], name)
            self._complete(self._offers.values())
            self._offers.clear()
        guard = self._chain[name]
        await ctx.store.set(_SAVED, [[each, node.node_id] for each, node in self._chain.items()])
        return guard

    async def offer(self, ctx: Context, sender: Guard | None, args: dict[str, Any]) -> None:
        """Decide a `handoff` call. Raises `AuthorityError`."""
        to, task = args.get("to_agent"), str(args.get("reason", ""))
        routes = self.workflow.agents[await ctx.store.get("current_agent_name")].can_handoff_to
        if to not in list(self.workflow.agents) or (routes is not None and to not in routes):
            return  # The framework refuses these itself.
        if sender is not None and to in self._chain:
            if sender.is_revoked:
                self._kit.transfer(sender, self._chain[to].agent_id)
        elif to not in self._offers:
            self._offers[str(to)] = self._kit.spawn(sender, str(to), task)

    def end(self) -> None:
        self._complete(self._offers.values())
        if not (self.may_continue and self.turn.is_top):
            self._complete(list(self._chain.values())[:0:-1])
            self.turn.complete()

    def _restored(self, top: Guard, first: str, saved: list[list[str]]) -> dict[str, Guard]:
        """The same nodes where they are live in this run, and else the same hand-offs anew."""
        chain, sender = {first: top}, top
        for name, node_id in saved[1:]:
            known = None
            with suppress(KeyError):
                known = self._kit.at(sender, node_id)
            is_live = known and known.agent_id == name and not self._kit.is_complete(known)
            chain[name] = sender = known if known and is_live else self._kit.spawn(sender, name)
        return chain

    def _complete(self, guards: Iterable[Guard]) -> None:
        for guard in guards:
            self._kit.complete(guard)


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


def _noting_id(step: Any) -> Any:
    """The `call_tool` step, with its settings, telling `_call_tool` the call's id."""

    @functools.wraps(step)
    async def call_tool(self: Any, ctx: Context, ev: Any) -> Any:
        _call_id.set(ev.tool_id)
        return await step(self, ctx, ev)

    return call_tool


def _name_of(target: Any) -> str:
    return str(target.root_agent if isinstance(target, AgentWorkflow) else target.name)


def _defaults(tool: Any) -> dict[str, Any]:
    if not isinstance(tool, FunctionTool):
        return {}
    defaults = defaults_of(inspect.signature(tool.real_fn))
    for name, value in defaults.items():
        if isinstance(value, FieldInfo):
            defaults[name] = None if value.is_required() or value.default_factory else value.default
    return {**defaults, **tool.partial_params}


def _called_from_code(target: Any) -> dict[str, str]:
    members = target.agents.values() if isinstance(target, AgentWorkflow) else [target]
    coders: list[Any] = [each for each in members if isinstance(each, CodeActAgent)]
    names = {tool.metadata.get_name() for each in coders for tool in each.tools or []}
    return dict.fromkeys(sorted(names - {"execute"}), "a CodeActAgent's code calls it directly")
