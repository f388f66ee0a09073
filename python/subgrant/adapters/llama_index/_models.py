"""The tools that a model is offered: those that the app runs, and those that its provider does."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from llama_index.core.base.llms.base import BaseLLM
from llama_index.core.llms.function_calling import FunctionCallingLLM

from subgrant.adapters._kit.classes import wrap_subclasses
from subgrant.adapters._kit.extend import require
from subgrant.adapters._kit.hosted import hosted_in
from subgrant.adapters.llama_index._places import Steps, in_starters_place, offered_here, place

Method = Callable[..., Any]

_REQUESTS = ("chat", "stream_chat", "complete", "stream_complete")


def install() -> None:
    require(FunctionCallingLLM, "_prepare_chat_with_tools")
    wrap_subclasses(FunctionCallingLLM, "_prepare_chat_with_tools", _noting_tools)
    for name in (*_REQUESTS, *(f"a{each}" for each in _REQUESTS)):
        require(BaseLLM, name)
        wrap_subclasses(BaseLLM, name, _refusing_hosted_tools)


def hosted_tools(llm: Any, request: Mapping[str, Any]) -> dict[str, str]:
    """Each provider's package has a field of its own: Anthropic's, then OpenAI's and Google's."""
    fields = getattr(llm, "__dict__", {})
    built_in = [*(fields.get("built_in_tools") or ()), fields.get("built_in_tool")]
    sources = [fields, {"tools": built_in}, fields.get("additional_kwargs") or {}, request]
    return {name: why for settings in sources for name, why in hosted_in(settings).items()}


def _noting_tools(prepare: Method) -> Method:
    def noting(llm: Any, /, *args: Any, **kwargs: Any) -> Any:
        tools = args[0] if args else kwargs.get("tools")
        with in_starters_place():
            offered_here().update(tool.metadata.name for tool in tools or ())
        return prepare(llm, *args, **kwargs)

    return noting


def _refusing_hosted_tools(send: Method) -> Method:
    def refusing(llm: Any, /, *args: Any, **kwargs: Any) -> Any:
        _refuse_hosted_tools(llm, kwargs)
        return send(llm, *args, **kwargs)

    async def refusing_async(llm: Any, /, *args: Any, **kwargs: Any) -> Any:
        _refuse_hosted_tools(llm, kwargs)
        return await send(llm, *args, **kwargs)

    return refusing_async if inspect.iscoroutinefunction(send) else refusing


def _refuse_hosted_tools(llm: Any, request: Mapping[str, Any]) -> None:
    """In a tool's body a provider's tool is left alone, as part of a call that was allowed."""
    with in_starters_place():
        if isinstance(steps := place.get(), Steps):
            steps.kit.refuse_unguardable(hosted_tools(llm, request), steps.name)
