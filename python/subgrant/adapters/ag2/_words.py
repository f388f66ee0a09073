"""Which of an AG2 agent's inputs are its user's words."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ag2 import AgentReply, Context
from ag2.events import ModelRequest, TextInput
from ag2.middleware import BaseMiddleware

from subgrant.adapters._kit import Messages, Turn, adopt
from subgrant.adapters._kit.extend import wrap_once
from subgrant.adapters._kit.workflows import listener, unheard

MODULE = "subgrant.adapters.ag2"

# The dependency that a network gives an agent when it passes on another member's message.
_CHANNEL = "ag2.network.channel"


def install() -> None:
    wrap_once(AgentReply, "content", _retrying_unheard)


def said_in(event: Any, context: Context) -> Messages:
    # The subclass is for queued messages, among which are the answers of background agents.
    if type(event) is not ModelRequest or _CHANNEL in context.dependencies:
        return Messages()
    return Messages(part.content for part in event.parts if isinstance(part, TextInput))


class Listening(BaseMiddleware):
    """Passes on a person's answer to `context.input`."""

    def __init__(self, turn: Turn, event: Any, context: Context) -> None:
        super().__init__(event, context)
        self._turn = turn

    async def on_human_input(self, call_next: Any, event: Any, context: Context) -> Any:
        answer = await call_next(event, context)
        self._turn.told(getattr(answer, "content", None))
        return answer


def _retrying_unheard(content: Callable[..., Any]) -> Callable[..., Any]:
    """A retry quotes the model's invalid answer back to it, as a message from the user."""

    async def retrying(reply: Any, **options: Any) -> Any:
        if (kit := adopt(MODULE)) is None:
            return await content(reply, **options)
        top = listener(kit, None)
        with unheard(top)():
            answer = await content(reply, **options)
        top.answered(answer)
        return answer

    return retrying
