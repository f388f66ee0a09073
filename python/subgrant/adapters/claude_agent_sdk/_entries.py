"""Wrappers for the two ways to start the CLI, and for the way that it calls an in-process tool."""

from __future__ import annotations

from collections.abc import AsyncGenerator, AsyncIterable, Callable
from contextlib import aclosing, closing
from typing import Any

from claude_agent_sdk import ClaudeAgentOptions, ClaudeSDKClient, HookMatcher
from claude_agent_sdk._internal.client import InternalClient
from claude_agent_sdk._internal.query import Query

from subgrant.adapters._kit import Kit, Turn, adopt, iterate_async
from subgrant.adapters._kit.extend import require, wrap_once
from subgrant.adapters.claude_agent_sdk._calls import calls_of
from subgrant.adapters.claude_agent_sdk._hooks import kit_of, with_hooks
from subgrant.adapters.claude_agent_sdk._session import Session, current

Method = Callable[..., Any]

_MODULE = "subgrant.adapters.claude_agent_sdk"
_SESSION = "_subgrant_session"


def install() -> None:
    require(ClaudeAgentOptions, "cli_path", "can_use_tool", "verbatim_prompts")
    require(HookMatcher, "on_failure")
    wrap_once(InternalClient, "process_query", _query)
    wrap_once(ClaudeSDKClient, "connect", _connect)
    wrap_once(ClaudeSDKClient, "query", _client_query)
    wrap_once(ClaudeSDKClient, "disconnect", _disconnect)
    wrap_once(Query, "_handle_sdk_mcp_request", _serve)


async def _begin(
    options: ClaudeAgentOptions, prompt: object
) -> tuple[Session | None, ClaudeAgentOptions]:
    """The session, if it is guarded, and the options to start it with."""
    kit = kit_of(options)
    if kit is None and (kit := adopt(_MODULE)) is not None:
        options = with_hooks(options, kit)
    if kit is None:
        return None, options
    return await kit.off_loop(Session, kit, options.extra_args.get("agent"), prompt), options


def _query(process: Method) -> Method:
    async def guarded(
        client: Any, prompt: Any, options: ClaudeAgentOptions, *args: Any, **kwargs: Any
    ) -> AsyncGenerator[Any, None]:
        session, options = await _begin(options, prompt)
        if session is None:
            async with aclosing(process(client, prompt, options, *args, **kwargs)) as messages:
                async for message in messages:
                    yield message
            return
        messages = process(client, _heard(session.turn, prompt), options, *args, **kwargs)
        with session.turn.closing(), closing(session):
            async with aclosing(iterate_async(messages, session.scope)) as scoped:
                async for message in scoped:
                    yield message

    return guarded


def _connect(connect: Method) -> Method:
    async def guarded(client: ClaudeSDKClient, prompt: Any = None) -> None:
        given = client.options
        session, client.options = await _begin(given, prompt)
        if session is None:
            await connect(client, prompt)
            return
        vars(client)[_SESSION] = session
        try:
            with session.turn.closing(if_failed=True), session.scope():
                await connect(client, _heard(session.turn, prompt))
        finally:
            # The same client may connect again later, outside the run.
            client.options = given

    return guarded


def _client_query(query: Method) -> Method:
    async def telling(client: ClaudeSDKClient, prompt: Any, *args: Any, **kwargs: Any) -> None:
        if session := vars(client).get(_SESSION):
            session.turn.told(prompt)
            prompt = _heard(session.turn, prompt)
        elif (kit := adopt(_MODULE)) is not None:
            _refuse_earlier_connection(kit, client.options)
        await query(client, prompt, *args, **kwargs)

    return telling


def _refuse_earlier_connection(kit: Kit, options: ClaudeAgentOptions) -> None:
    """The CLI takes hooks only as it connects, which this client did outside the run."""
    why = "it connected outside the run with unprotected options; connect it inside the run"
    kit.refuse_unguardable({options.extra_args.get("agent") or "unnamed": why})


def _disconnect(disconnect: Method) -> Method:
    async def ending(client: ClaudeSDKClient) -> None:
        try:
            await disconnect(client)
        finally:
            if session := vars(client).pop(_SESSION, None):
                session.close()

    return ending


def _serve(handle: Method) -> Method:
    """Run an in-process tool as its call's body, so that what it starts is below its caller."""

    async def scoped(query: Query, server: str, message: dict[str, Any]) -> Any:
        if (session := current.get()) is None:
            return await handle(query, server, message)
        params = message.get("params") or {}
        call = calls_of(session.kit).get((params.get("_meta") or {}).get("claudecode/toolUseId"))
        step = call.step_for(params.get("arguments")) if call else None
        # With mcp 1, every tool runs in the context of the first message, which is nobody's call.
        with step.scope() if step else session.kit.nobody().scope():
            response = await handle(query, server, message)
        if message.get("method") == "tools/list" and session.turn.actor.wants_descriptions:
            session.note_tools(server, ((response or {}).get("result") or {}).get("tools", []))
        return response

    return scoped


def _heard(turn: Turn, prompt: Any) -> Any:
    """The same prompt. If it is a stream, the turn is told each user's message as it passes."""
    return _hearing(turn, prompt) if isinstance(prompt, AsyncIterable) else prompt


async def _hearing(turn: Turn, prompt: AsyncIterable[Any]) -> AsyncGenerator[Any, None]:
    async for item in prompt:
        turn.told(_users_text(item))
        yield item


def _users_text(item: dict[str, Any]) -> object:
    """A stream also carries a peer's words, notices and tools' results, in the user's role."""
    is_human = (item.get("origin") or {}).get("kind", "human") == "human"
    is_relayed = item.get("parent_tool_use_id") or item.get("isSynthetic")
    message = item.get("message") or {}
    is_users = item.get("type") == "user" and message.get("role", "user") == "user"
    if not is_users or not is_human or is_relayed:
        return None
    content = message.get("content")
    if isinstance(content, list):
        return "\n".join(each["text"] for each in content if each.get("type") == "text")
    return content
