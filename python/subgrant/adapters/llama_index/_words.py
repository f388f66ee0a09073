"""The user's words in LlamaIndex: a workflow's input, and a person's responses to it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

from llama_index.core.agent.workflow import AgentOutput
from llama_index.core.llms import ChatMessage
from llama_index.core.workflow import HumanResponseEvent, StartEvent
from workflows.context.external_context import ExternalContext

from subgrant.adapters._kit import Turn
from subgrant.adapters._kit.extend import wrap_once

# By the part of a `Context` through which the app, and no step, sends events.
_listeners: WeakKeyDictionary[Any, Turn] = WeakKeyDictionary()


def install() -> None:
    wrap_once(ExternalContext, "send_event", _hearing_responses)


def inputs_of(args: tuple[Any, ...], options: dict[str, Any]) -> dict[str, Any]:
    """The keywords of `run`, with the fields of its start event."""
    events = [each for each in (*args, *options.values()) if isinstance(each, StartEvent)]
    started = {**vars(events[0]), **dict(events[0].items())} if events else {}
    return {**started, **options}


def said_to_agent(args: tuple[Any, ...], options: dict[str, Any]) -> str | None:
    """The new message. LlamaIndex writes state and memories into the user's earlier ones."""
    positional = dict(zip(("user_msg", "chat_history"), args, strict=False))
    given = {**positional, **inputs_of(args, options)}
    message, history = given.get("user_msg"), given.get("chat_history")
    if not isinstance(message, str | ChatMessage) and isinstance(history, list) and history:
        message = history[-1]
    if isinstance(message, ChatMessage):
        return message.content if message.role == "user" else None
    return message if isinstance(message, str) else None


def listen_to(handler: Any, top: Turn) -> None:
    """Pass on the responses that this run of a workflow is sent, and take note of its answer."""

    def note_answer(done: Any) -> None:
        if not done.cancelled() and done.exception() is None:
            top.answered(_answer_in(done.result().result))

    if top.hears_user:
        _listeners[handler.ctx._face] = top
        handler._result_task.add_done_callback(note_answer)


def _answer_in(result: Any) -> Any:
    if isinstance(result, AgentOutput):
        return [result.response.content, result.structured_response]
    return result


def _hearing_responses(send: Callable[..., None]) -> Callable[..., None]:
    def hearing(context: Any, message: Any, *args: Any, **kwargs: Any) -> None:
        if isinstance(message, HumanResponseEvent) and (top := _listeners.get(context)):
            top.told(getattr(message, "response", None))
        send(context, message, *args, **kwargs)

    return hearing
