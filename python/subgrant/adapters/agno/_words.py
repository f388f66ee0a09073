"""Which of an Agno input is its user's words, and which of an output is a model's."""

from __future__ import annotations

import inspect
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import aclosing, closing, contextmanager
from typing import Any

from agno.models.message import Message
from pydantic import BaseModel

from subgrant._results import copy_of, texts_in
from subgrant.adapters._kit import Messages, Turn


def said_in(input: object) -> Messages:
    """Of several messages only the last, since Agno adds retrieved text to those that it keeps."""
    if isinstance(input, list) and input and _is_message(input[0]):
        input = input[-1]
    if _is_message(input):
        fields: Any = vars(input) if isinstance(input, Message) else input
        return said_in(fields.get("content")) if fields["role"] == "user" else Messages()
    if isinstance(input, list):
        parts = (each.get("text") if _is_text_part(each) else each for each in input)
        return Messages(each for each in parts if isinstance(each, str))
    if isinstance(input, BaseModel | dict):
        return Messages(texts_in(copy_of(input)))
    return Messages([input] if isinstance(input, str) else [])


def note_questions(turn: Turn, paused: Any) -> None:
    """Remember which fields a pause leaves blank. The model has filled in the others."""
    blank = {key for key, field in _fields(paused, {}) if field.value is None}
    _questions(turn).update(blank)


def answers_in(turn: Turn, paused: Any, options: Mapping[str, Any]) -> Messages:
    """What a person filled in before `continue_run`."""
    asked = _questions(turn)
    answers = [field.value for key, field in _fields(paused, options) if key in asked]
    steps = options.get("step_requirements") or getattr(paused, "step_requirements", None)
    answers += [each.user_input for each in steps or ()]
    return Messages(texts_in(copy_of(answers)))


def noting_answer(top: Turn, result: Any) -> Any:
    """`result`, which is an output, a stream, or an awaitable of either."""
    if not top.hears_user:
        return result
    if inspect.isawaitable(result):
        return _awaited(top, result)
    if isinstance(result, AsyncIterator):
        return _async_stream(top, result)
    if isinstance(result, Iterator):
        return _stream(top, result)
    top.answered(getattr(result, "content", None))
    return result


async def _awaited(top: Turn, pending: Any) -> Any:
    return noting_answer(top, await pending)


def _stream(top: Turn, events: Any) -> Iterator[Any]:
    with closing(events), _gathering(top) as seen:
        for event in events:
            seen.append(event)
            yield event


async def _async_stream(top: Turn, events: Any) -> AsyncIterator[Any]:
    async with aclosing(events):
        with _gathering(top) as seen:
            async for event in events:
                seen.append(event)
                yield event


@contextmanager
def _gathering(top: Turn) -> Iterator[list[Any]]:
    """A stream has its answer in pieces, and need not end with the whole of it."""
    seen: list[Any] = []
    try:
        yield seen
    finally:
        pieces = [e.content for e in seen if str(getattr(e, "event", "")).endswith("RunContent")]
        text = "".join(each for each in pieces if isinstance(each, str))
        top.answered([text, *(each for each in pieces if not isinstance(each, str))])


def _questions(turn: Turn) -> set[tuple[str, str]]:
    with turn.scope():
        table = turn.kit.table()
    questions: set[tuple[str, str]] = table.setdefault(_questions, set())
    return questions


def _fields(paused: Any, options: Mapping[str, Any]) -> Iterator[tuple[tuple[str, str], Any]]:
    for requirement in options.get("requirements") or getattr(paused, "requirements", None) or ():
        for field in requirement.user_input_schema or ():
            yield (requirement.tool_execution.tool_call_id, field.name), field


def _is_message(given: object) -> bool:
    return isinstance(given, Message) or (isinstance(given, dict) and "role" in given)


def _is_text_part(part: object) -> bool:
    return isinstance(part, dict) and part.get("type") in ("text", "input_text")
