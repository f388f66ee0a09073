"""The user's words in a graph's input, and the graph's own in its output."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage, convert_to_messages
from langgraph.types import Command

from subgrant.adapters._kit import Kit, Messages

# Middleware marks the human messages that it writes: summaries, skills, grades and files.
_MIDDLEWARE_MARKS = frozenset(("lc_source", "read_file_path"))
_INTERRUPT_ID_LENGTH = 32


def said(kit: Kit, input: object) -> Messages:
    if isinstance(input, Command):
        return Messages([*_answers(input.resume), *said(kit, input.update)])
    messages = _messages(input)

    def is_users(message: BaseMessage) -> bool:
        if not isinstance(message, HumanMessage) or _MIDDLEWARE_MARKS & {
            *message.additional_kwargs
        }:
            return False
        # Teams pass an agent's answer on as a human message under that agent's name.
        return message.name is None or (message is messages[-1] and not kit.is_agent(message.name))

    return Messages(str(each.text) for each in messages if is_users(each))


def written(output: object, heard: Messages) -> list[Any]:
    """What the app may pass back in: the answer, other state, and nodes' human messages."""
    if not isinstance(output, Mapping):
        output = {"messages": output} if isinstance(output, list) else {"output": output}
    messages = _messages(output)
    kept = [each for each in messages[:-1] if isinstance(each, HumanMessage)] + messages[-1:]
    texts = [str(each.text) for each in kept if each.text not in heard]
    return [*texts, *(value for name, value in output.items() if name != "messages")]


def _messages(state: object) -> list[BaseMessage]:
    given: Any = getattr(state, "messages", state)
    if isinstance(state, Mapping):
        given = state.get("messages")
    try:
        return convert_to_messages(given if isinstance(given, list) else [given])
    except (ValueError, NotImplementedError, TypeError):
        return []


def _answers(resume: object) -> Iterator[str]:
    """What a person typed in answer to a pause. Edited arguments began as a model's."""
    if isinstance(resume, str):
        yield resume
    elif isinstance(resume, Mapping):
        if resume.get("type") in ("respond", "reject"):
            yield from _answers(resume.get("message"))
        decisions = resume.get("decisions")
        by_id = (value for key, value in resume.items() if len(str(key)) == _INTERRUPT_ID_LENGTH)
        for answer in decisions if isinstance(decisions, list) else by_id:
            yield from _answers(answer)
