"""The user's words in Haystack: the input of an agent or a pipeline that the app itself runs."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import aclosing
from typing import Any

from haystack import Pipeline
from haystack.components.agents import Agent
from haystack.dataclasses import ChatMessage

from subgrant.adapters._kit import Messages, Turn, adopt, iterate_async
from subgrant.adapters._kit.extend import wrap_once
from subgrant.adapters._kit.marks import marked
from subgrant.adapters._kit.workflows import asked_in, listener, unheard

MODULE = "subgrant.adapters.haystack"


def install() -> None:
    wrap_once(Pipeline, "run", _listening)
    wrap_once(Pipeline, "run_async_generator", _listening_async)


def said_in(inputs: Mapping[str, Any]) -> Messages:
    """The new message, and the question that a prompt's template is filled in with.

    Earlier messages do not count, since Haystack keeps rendered prompts in the user's role.
    """
    given = inputs.get("messages")
    messages = [each for each in given if _is_spoken(each)] if isinstance(given, list) else []
    texts = messages[-1].texts if messages and messages[-1].is_from("user") else []
    variables = inputs.get("template_variables")
    asked = asked_in({**inputs, **variables} if isinstance(variables, dict) else inputs)
    return Messages([*texts, *asked])


def answered(turn: Turn | None, outputs: Any) -> Any:
    """Take note of what models wrote in the outputs of an agent or a pipeline."""
    if turn is not None and turn.hears_user:
        turn.answered(list(_replies(outputs)))
    return outputs


def pipeline_of(component: Any) -> Any:
    """A pipeline, or the one inside a `SuperComponent`."""
    pipeline = getattr(component, "pipeline", component)
    return pipeline if isinstance(pipeline, Pipeline) else None


def _is_spoken(message: Any) -> bool:
    return isinstance(message, ChatMessage) and not message.is_from("system")


def _replies(outputs: Any) -> Iterator[str]:
    if isinstance(outputs, ChatMessage) and outputs.is_from("assistant"):
        yield from outputs.texts
    elif isinstance(outputs, dict | list):
        for each in outputs.values() if isinstance(outputs, dict) else outputs:
            yield from _replies(each)


def _listening(run: Callable[..., Any]) -> Callable[..., Any]:
    def listening(pipeline: Any, data: Any, *args: Any, **options: Any) -> Any:
        if (top := _listener(pipeline, data)) is None:
            return run(pipeline, data, *args, **options)
        with unheard(top)():
            return answered(top, run(pipeline, data, *args, **options))

    return listening


def _listening_async(run: Callable[..., Any]) -> Callable[..., Any]:
    async def listening(pipeline: Any, data: Any, *args: Any, **options: Any) -> AsyncIterator[Any]:
        steps = run(pipeline, data, *args, **options)
        if top := _listener(pipeline, data):
            steps = iterate_async(steps, unheard(top))
        async with aclosing(steps):
            async for outputs in steps:
                yield answered(top, outputs)

    return listening


def _listener(pipeline: Any, data: Any) -> Turn | None:
    if (kit := adopt(MODULE)) is None:
        return None
    first = next(_agents_in(pipeline), None)
    top = listener(kit, first)
    # A pipeline with no agent, such as one that indexes, is not what the user talks to.
    if top.hears_user and first and isinstance(data, dict):
        by_component = (data[name] for name, _ in pipeline.walk() if name in data)
        for inputs in (data, *by_component):
            top.told(said_in(inputs) if isinstance(inputs, dict) else None)
    return top


def _agents_in(pipeline: Any) -> Iterator[str]:
    """The names of its agents, apart from helpers that only talk."""
    for name, component in pipeline.walk():
        if isinstance(component, Agent) and (component.tools or marked(component)):
            yield name
        elif inner := pipeline_of(component):
            yield from _agents_in(inner)
