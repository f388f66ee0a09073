"""The user's words in CrewAI: the inputs of the outermost kickoff, and a person's feedback.

A task's description is the developer's or a model's, and so is never told.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from crewai import Crew
from crewai.agents.agent_executor import AgentExecutor
from crewai.flow.runtime import Flow

from subgrant.adapters._kit import Kit, Messages, Turn, adopt
from subgrant.adapters._kit.extend import wrap_once
from subgrant.adapters._kit.workflows import listener, unheard
from subgrant.adapters.crewai._marks import marked
from subgrant.adapters.crewai._work import MODULE, role_of

# A flow's saved state, and an event from outside such as a mail.
_NOT_SAID = ("id", "crewai_trigger_payload")

_top: ContextVar[Turn | None] = ContextVar("subgrant crewai listener", default=None)


def install() -> None:
    for name in ("kickoff", "akickoff"):
        wrap_once(Crew, name, _kicking_off)
    wrap_once(Flow, "ask", _asking)
    wrap_once(Flow, "_finalize_human_feedback", _taking_flow_feedback)
    wrap_once(AgentExecutor, "_format_feedback_message", _taking_task_feedback)


@contextmanager
def listening(kit: Kit | None, name: str | None, said: Messages | None) -> Iterator[None]:
    """A block of work. If it is the outermost, `said` is the user's, and no input inside it is."""
    top = listener(kit, name, said) if kit else None
    if top is None or not top.hears_user:
        yield
        return
    token = _top.set(top)
    try:
        with unheard(top)():
            yield
    finally:
        _top.reset(token)


def answered(output: Any) -> Any:
    """Take note of an agent's answer: its text, or an output that has it as `raw`."""
    if top := _top.get():
        top.answered(getattr(output, "raw", output))
    return output


def has_tools(agent_or_task: Any) -> bool:
    return any(getattr(agent_or_task, name, None) for name in ("tools", "mcps", "apps"))


def said_to_agent(messages: Any) -> Messages:
    """Of several only the last, since CrewAI keeps its own prompts in the user's role."""
    if isinstance(messages, list):
        last = messages[-1] if messages else {}
        messages = last.get("content") if last.get("role") == "user" else None
    if isinstance(messages, list):
        parts = (part for part in messages if isinstance(part, dict))
        return _texts([part.get("text") for part in parts if part.get("type") == "text"])
    return _texts([messages])


def said_to_flow(flow: Any, inputs: Any) -> Messages:
    module = type(flow).__module__
    # CrewAI's executor and its memory are flows too.
    if module.startswith("crewai.") and not module.startswith("crewai.flow"):
        return Messages()
    # `handle_turn` leaves its message here.
    return _texts([getattr(flow, "_pending_user_message", None), *_said_in(inputs)])


def _said_in(inputs: Any) -> Messages:
    """Text and numbers, alone or in a list. Anything deeper is taken for a document."""
    # In `crewai chat`, a model fills in the inputs.
    if not isinstance(inputs, Mapping) or "crew_chat_messages" in inputs:
        return Messages()
    values = (value for name, value in inputs.items() if name not in _NOT_SAID)
    items = (item for each in values for item in (each if isinstance(each, list) else [each]))
    return _texts([str(item) if type(item) is int else item for item in items])


def _texts(values: list[Any]) -> Messages:
    return Messages(each for each in values if isinstance(each, str))


def _kicking_off(kickoff: Callable[..., Any]) -> Callable[..., Any]:
    """The inputs are read here, before a callback can add what it has fetched."""

    def block(crew: Any, inputs: Any = None, *args: Any, **kwargs: Any) -> Any:
        # A stream kicks off again, once it is read.
        kit = None if crew.stream else adopt(MODULE)
        first = next(iter(crew.agents), None)
        parts = [*crew.agents, *crew.tasks, *(task.agent for task in crew.tasks if task.agent)]
        is_helper = not (marked(crew, *crew.agents) or any(map(has_tools, parts)))
        said = None if is_helper else _said_in(inputs)
        return listening(kit, role_of(first) if first else None, said)

    def call(*args: Any, **kwargs: Any) -> Any:
        with block(*args, **kwargs):
            return kickoff(*args, **kwargs)

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        with block(*args, **kwargs):
            return await kickoff(*args, **kwargs)

    return call_async if inspect.iscoroutinefunction(kickoff) else call


def _asking(ask: Callable[..., Any]) -> Callable[..., Any]:
    def asking(*args: Any, **kwargs: Any) -> Any:
        return _heard(ask(*args, **kwargs))

    return asking


def _taking_flow_feedback(finalize: Callable[..., Any]) -> Callable[..., Any]:
    async def taking(*args: Any, **kwargs: Any) -> Any:
        _heard(kwargs.get("raw_feedback"))
        return await finalize(*args, **kwargs)

    return taking


def _taking_task_feedback(format_message: Callable[..., Any]) -> Callable[..., Any]:
    def taking(executor: Any, feedback: str) -> Any:
        return format_message(executor, _heard(feedback))

    return taking


def _heard(answer: Any) -> Any:
    if top := _top.get():
        top.told(answer)
    return answer
