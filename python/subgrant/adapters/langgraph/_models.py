"""The tools that a chat model is offered, and those that it asks for."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, LLMResult

from subgrant.adapters._kit import adopt
from subgrant.adapters._kit.hosted import hosted_in
from subgrant.adapters.langgraph._invocation import Body, Invocation, in_starters_place, place
from subgrant.adapters.langgraph._marks import MODULE

Method = Callable[..., Any]


def asked_here() -> set[str]:
    """The tools that a model has asked for in this tool's body or, outside any graph, this run.

    A loop that was written with no graph runs them with plain arguments, just as the app's own code
    would. Only the model's reply tells the two apart.
    """
    outer = place.get()
    if isinstance(outer, Body):
        return outer.asked
    kit = adopt(MODULE) if outer is None else None
    asked: set[str] = kit.table().setdefault(asked_here, set()) if kit else set()
    return asked


def refusing_hosted_tools(start: Method) -> Method:
    def refusing(*args: Any, **options: Any) -> Any:
        _refuse_hosted_tools(options.get("invocation_params") or {})
        return start(*args, **options)

    return refusing


def refusing_hosted_tools_async(start: Method) -> Method:
    async def refusing(*args: Any, **options: Any) -> Any:
        _refuse_hosted_tools(options.get("invocation_params") or {})
        return await start(*args, **options)

    return refusing


def refusing_own_hosted_tools(describe: Method) -> Method:
    """A request's parameters leave out some of the model's own fields, such as `mcp_servers`."""

    def refusing(model: Any, *args: Any, **options: Any) -> Any:
        _refuse_hosted_tools(vars(model))
        return describe(model, *args, **options)

    return refusing


def noting_reply(end: Method) -> Method:
    def noting(manager: Any, response: LLMResult, **options: Any) -> Any:
        _note_reply(response)
        return end(manager, response, **options)

    return noting


def noting_reply_async(end: Method) -> Method:
    async def noting(manager: Any, response: LLMResult, **options: Any) -> Any:
        _note_reply(response)
        return await end(manager, response, **options)

    return noting


def _refuse_hosted_tools(request: Mapping[str, Any]) -> None:
    """In a tool's body a provider's tool is left alone, as part of a call that was allowed."""
    with in_starters_place():
        outer = place.get()
        if isinstance(outer, Invocation):
            found = hosted_in(request) | hosted_in(request.get("model_kwargs") or {})
            outer.refuse_unguardable(found)


def _note_reply(response: LLMResult) -> None:
    replies = (each for generations in response.generations for each in generations)
    messages = [each.message for each in replies if isinstance(each, ChatGeneration)]
    calls = [call for each in messages if isinstance(each, AIMessage) for call in each.tool_calls]
    if calls:
        with in_starters_place():
            asked_here().update(call["name"] for call in calls)
