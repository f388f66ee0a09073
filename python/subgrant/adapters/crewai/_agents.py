"""Wraps the methods by which a CrewAI agent or flow begins its work."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from crewai import Agent, Crew
from crewai.flow.runtime import Flow
from crewai.hooks.dispatch import HookAborted
from crewai.lite_agent import LiteAgent

from subgrant._errors import AuthorityDenied, AuthorityError
from subgrant.adapters._kit.extend import require_own, wrap_once
from subgrant.adapters.crewai._calls import current_call
from subgrant.adapters.crewai._marks import marked_flow
from subgrant.adapters.crewai._work import (
    RunningFlow,
    Work,
    current_work,
    kit_for,
    running_flow,
    work_of,
)


def install() -> None:
    for owner, names, wrap in (
        (Agent, ("execute_task", "aexecute_task"), _working_on_a_task),
        (Agent, ("kickoff", "kickoff_async"), _working_on_messages),
        (LiteAgent, ("kickoff",), _working_on_messages),
        (Flow, ("kickoff_async", "resume_async"), _flowing),
    ):
        require_own(owner, *names)
        for name in names:
            wrap_once(owner, name, wrap)


def _working_on_a_task(original: Any) -> Any:
    return _inside(_on_a_task, original)


def _working_on_messages(original: Any) -> Any:
    return _inside(_on_messages, original)


def _flowing(original: Any) -> Any:
    return _inside(_in_a_flow, original)


def _inside(block: Callable[..., Any], original: Any) -> Any:
    """`original`, sync or async, inside `block` of the same arguments."""

    def call(*args: Any, **kwargs: Any) -> Any:
        with block(*args, **kwargs):
            return original(*args, **kwargs)

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        with block(*args, **kwargs):
            return await original(*args, **kwargs)

    return call_async if inspect.iscoroutinefunction(original) else call


def _on_a_task(agent: Any, task: Any, *args: Any, **kwargs: Any) -> Any:
    # An agent that was restored from a checkpoint may have only its crew's id.
    crew = agent.crew if isinstance(agent.crew, Crew) else None
    is_crews = crew is not None and any(each is task for each in crew.tasks)
    return _working(agent, crew, _asked_of(crew) if is_crews else task.description)


def _on_messages(agent: Any, messages: Any = None, *args: Any, **kwargs: Any) -> Any:
    if isinstance(messages, list):
        last = messages[-1] if messages else {}
        messages = last.get("content") if last.get("role") == "user" else None
    agent = getattr(agent, "original_agent", None) or agent
    return _working(agent, None, messages if isinstance(messages, str) else None)


@contextmanager
def _working(agent: Any, crew: Any, input: str | None) -> Iterator[None]:
    kit = kit_for(agent, crew)
    # CrewAI retries a task by calling `execute_task` again, inside the first call.
    is_retry = work_of(agent) is not None and current_call.get() is None
    if kit is None or is_retry:
        yield
        return
    work = Work(kit, agent, crew, input)
    work_token, call_token = current_work.set(work), current_call.set(None)
    try:
        if kit.gate.mode == "observe":
            # Observing records even an agent that only talks. A refusal waits for its first call.
            with suppress(AuthorityError):
                work.turn()
        yield
    except Exception:
        _close(work)
        raise
    else:
        _close(work)
    finally:
        work.end()
        current_call.reset(call_token)
        current_work.reset(work_token)


def _close(work: Work) -> None:
    try:
        work.close()
    except (AuthorityDenied, AuthorityError) as stop:
        # CrewAI retries on any other exception.
        raise HookAborted(str(stop)) from stop


@contextmanager
def _in_a_flow(flow: Any, inputs: Any = None, *args: Any, **kwargs: Any) -> Iterator[None]:
    kit, outer = marked_flow(flow), running_flow.get()
    if kit is None:
        yield
        return
    token = running_flow.set(RunningFlow(kit, outer.user_input if outer else _texts(inputs)))
    try:
        yield
    finally:
        running_flow.reset(token)


def _asked_of(crew: Any) -> str | None:
    """A crew's tasks, with its inputs filled in. Planning adds a model's words to them."""
    if crew.planning:
        return _texts(getattr(crew, "_inputs", None))
    return "\n".join(task.description for task in crew.tasks)


def _texts(inputs: object) -> str | None:
    values = inputs.values() if isinstance(inputs, dict) else [inputs]
    return "\n".join(each for each in values if isinstance(each, str)) or None
