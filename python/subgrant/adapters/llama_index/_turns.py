"""Where LlamaIndex's agents start and end, and which of them each step runs as."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from llama_index.core.agent.workflow import AgentWorkflow, BaseWorkflowAgent, CodeActAgent, ToolCall
from llama_index.core.workflow import Context, Workflow

from subgrant.adapters._kit import Kit, adopt
from subgrant.adapters._kit.classes import wrap_subclasses
from subgrant.adapters._kit.extend import require, wrap_once
from subgrant.adapters._kit.marks import marked
from subgrant.adapters._kit.workflows import asked_in, listener, unheard
from subgrant.adapters.llama_index._conversation import Conversation
from subgrant.adapters.llama_index._models import hosted_tools
from subgrant.adapters.llama_index._places import MODULE, OwnWorkflow, Steps, inside
from subgrant.adapters.llama_index._words import inputs_of, listen_to, said_to_agent

_conversation: ContextVar[Conversation | None] = ContextVar("subgrant conversation", default=None)
# The model's id for the tool call of this step.
call_id: ContextVar[str | None] = ContextVar("subgrant call id", default=None)


class PausingKit(Kit):
    # Whether a held call waits for a `HumanResponseEvent`.
    pause: bool


def install(base: type) -> None:
    require(base, "init_run", "run_agent_step", "call_tool")
    wrap_once(base, "run", _starting)
    wrap_subclasses(base, "init_run", _as_first_agent)
    wrap_subclasses(base, "run_agent_step", _as_acting_agent)
    wrap_subclasses(base, "call_tool", _noting_call_id)


def install_for_own_workflows() -> None:
    wrap_once(Workflow, "run", _starting_own)


def kit_of(workflow: Any) -> Kit | None:
    """An `AgentWorkflow` calls its agents' tools itself, so it is protected if any of them is."""
    marks = map(marked, [workflow, *_members(workflow)])
    return next(filter(None, marks), None) or adopt(MODULE)


def conversation_of(workflow: Any) -> Conversation | None:
    talk = _conversation.get()
    return talk if talk and talk.workflow is workflow else None


def unguardable(workflow: Any) -> dict[str, str]:
    coders: list[Any] = [each for each in _members(workflow) if isinstance(each, CodeActAgent)]
    names = {tool.metadata.get_name() for each in coders for tool in each.tools or []}
    found = dict.fromkeys(sorted(names - {"execute"}), "a CodeActAgent's code calls it directly")
    for each in _members(workflow):
        if isinstance(each, BaseWorkflowAgent):
            found |= hosted_tools(each.llm, {})
    return found


def _members(workflow: Any) -> list[Any]:
    return list(workflow.agents.values()) if isinstance(workflow, AgentWorkflow) else [workflow]


def _starting(run: Callable[..., Any]) -> Callable[..., Any]:
    def starting(workflow: Any, *args: Any, **options: Any) -> Any:
        if (kit := kit_of(workflow)) is None:
            return run(workflow, *args, **options)
        talk = Conversation(kit, workflow, said_to_agent(args, options))
        talk.may_continue = any(isinstance(each, Context) for each in (*args, options.get("ctx")))
        kit.refuse_unguardable(unguardable(workflow), talk.name)
        # `run` is a plain function on the loop, so a start that must wait is left to a step.
        turn = kit.nobody() if kit.start_would_wait(talk.name) else talk.begin()
        token = _conversation.set(talk)
        try:
            with turn.closing(if_failed=True), turn.scope(), inside(Steps(kit, talk.name)):
                handler = run(workflow, *args, **options)
                require(handler, "_result_task")
        finally:
            _conversation.reset(token)
        handler._result_task.add_done_callback(lambda _: talk.end())
        listen_to(handler, listener(kit, talk.name))
        return handler

    return starting


def _starting_own(run: Callable[..., Any]) -> Callable[..., Any]:
    def starting(workflow: Any, *args: Any, **options: Any) -> Any:
        is_agent = isinstance(workflow, AgentWorkflow | BaseWorkflowAgent)
        if is_agent or (kit := kit_of(workflow)) is None:
            return run(workflow, *args, **options)
        steps, scope = OwnWorkflow(kit, workflow), kit.carry()
        top = listener(kit, steps.name, asked_in(inputs_of(args, options)))
        # What a step gives to an agent may be an earlier step's output.
        with scope(), unheard(top)(), inside(steps):
            handler = run(workflow, *args, **options)
        require(handler, "_result_task")
        handler._result_task.add_done_callback(lambda _: steps.end())
        listen_to(handler, top)
        return handler

    return starting


def _as_first_agent(step: Callable[..., Any]) -> Callable[..., Any]:
    async def scoped(workflow: Any, *args: Any, **kwargs: Any) -> Any:
        if (talk := conversation_of(workflow)) is None:
            return await step(workflow, *args, **kwargs)
        with (await talk.first_agent()).scope():
            return await step(workflow, *args, **kwargs)

    return scoped


def _as_acting_agent(step: Callable[..., Any]) -> Callable[..., Any]:
    """An agent that a retriever or a model wrapper starts is a sub-agent of the one in control."""

    async def scoped(workflow: Any, *args: Any, **kwargs: Any) -> Any:
        if (talk := conversation_of(workflow)) is None:
            return await step(workflow, *args, **kwargs)
        with (await talk.acting_agent(_argument(Context, args, kwargs))).scope():
            return await step(workflow, *args, **kwargs)

    return scoped


def _noting_call_id(step: Callable[..., Any]) -> Callable[..., Any]:
    scoped = _as_acting_agent(step)

    async def noting(workflow: Any, *args: Any, **kwargs: Any) -> Any:
        call_id.set(_argument(ToolCall, args, kwargs).tool_id)
        return await scoped(workflow, *args, **kwargs)

    return noting


def _argument(kind: type, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """A step's parameters are told by their types, and a subclass may name them as it likes."""
    return next(each for each in (*args, *kwargs.values()) if isinstance(each, kind))
