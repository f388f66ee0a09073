"""A tool's own value, where the framework has turned it into text before the call's hook ends."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from importlib import import_module
from typing import Any

from subgrant._frames import frames
from subgrant.adapters._kit import Step, mcp_value, text_value
from subgrant.adapters._kit.extend import wrap_once
from subgrant.adapters._kit.threads import inherited


def note_value(source: Hashable, value: object) -> None:
    """Keep `value` for the call whose body this is, if the run reads its result.

    A body may call other tools, so `source` says which tool gave it.
    """
    for frame in (frames.get() or inherited.get()).values():
        if frame.watch is not None:
            frame.watch.values[source] = value


def noted_value(step: Step, source: Hashable, otherwise: object = None) -> Any:
    """What `note_value` last kept from this source."""
    return step.watch.values.get(source, otherwise) if step.watch else otherwise


def without_mcp(value: Any) -> Any:
    """`value`, or what it holds if it is an MCP result or the content of one."""
    if type(value).__name__ == "CallToolResult":
        return mcp_value(value)
    is_content = isinstance(value, list) and value and type(value[0]).__module__.startswith("mcp.")
    return text_value(value) if is_content else value


def texts_value(texts: Iterable[str]) -> Any:
    """`text_value`, for blocks that are bare text."""
    return text_value([{"type": "text", "text": text} for text in texts])


def follow_mcp(step: Step) -> None:
    """Call it before the body of an MCP tool whose framework drops part of the server's reply."""
    if step.watch is not None:
        wrap_once(import_module("mcp").ClientSession, "call_tool", _noting_reply)


def mcp_reply(step: Step) -> Any:
    """The value in the reply that `follow_mcp` saw. An error, or a reply not seen, has none."""
    return without_mcp(noted_value(step, _noting_reply))


def _noting_reply(call_tool: Callable[..., Any]) -> Callable[..., Any]:
    async def noting(*args: Any, **kwargs: Any) -> Any:
        reply = await call_tool(*args, **kwargs)
        note_value(_noting_reply, reply)
        return reply

    return noting
