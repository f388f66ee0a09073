"""Which of an Agent Framework input is its user's words."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from agent_framework import Content, Message
from agent_framework_orchestrations import AgentRequestInfoResponse

from subgrant.adapters._kit import Messages

# How the messages begin in which `AgentLoopMiddleware` repeats a model's text, in the user's role.
_FROM_A_LOOP = ("Progress so far:\n", "An evaluator reviewed your previous response")


def said_in(given: Any) -> Messages:
    """`given` is text, content, a message or a list of those."""
    return Messages(filter(None, _texts(given)))


def said_to_workflow(args: tuple[Any, ...], options: Mapping[str, Any]) -> Messages:
    """Its first message, and a person's responses to its requests."""
    return said_in([*args[:1], options.get("message"), *(options.get("responses") or {}).values()])


def _texts(given: Any) -> Iterator[str | None]:
    if isinstance(given, str):
        yield given
    elif isinstance(given, list | tuple):
        for each in given:
            yield from _texts(each)
    elif isinstance(given, Content) and given.type == "text":
        yield given.text
    elif isinstance(given, AgentRequestInfoResponse):
        yield from _texts(given.messages)
    elif isinstance(given, Message) and given.role == "user":
        # Context providers add memories and to-do lists in the user's role, and sign them.
        is_signed = "_attribution" in given.additional_properties
        yield None if is_signed or given.text.startswith(_FROM_A_LOOP) else given.text
