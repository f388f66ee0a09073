"""The MCP Python SDK: `protect` checks each call's chain on a server, and `attach` sends one."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Mapping
from functools import partial
from typing import Any, TypeVar

from anyio.to_thread import run_sync
from mcp import MCPError
from mcp.client import ClientMiddleware, MCPMessage, SendNext
from mcp.server import Server
from mcp.server.context import CallNext, HandlerResult, ServerRequestContext
from mcp.server.mcpserver import MCPServer
from mcp.types import INVALID_PARAMS, CallToolResult, TextContent

from subgrant._errors import AuthorityError, TokenError
from subgrant._gate import Gate, Run
from subgrant._native import MCP_META_KEY, mcp_deny_uri, mcp_is_open, mcp_tool_call
from subgrant._protocols import PublicKey, Signer
from subgrant.adapters._kit import About, Args, Kit, mcp_annotations, mcp_value
from subgrant.adapters._tokens import Sender, refusing
from subgrant.wire import Chain, Request, Verifier

__all__ = ["attach", "protect"]

S = TypeVar("S", bound=MCPServer[Any] | Server[Any])

_CALL = "tools/call"
# Outside the range that JSON-RPC reserves.
_REFUSED = 403
# The retry of a call that asked for input has a new request id, so all calls share one.
_CALL_ID = "mcp"


def protect(server: S, gate: Gate, *, verifier: Verifier, unguarded: Iterable[str] = ()) -> S:
    """Run each request under the chain that it carries, within the policy's root agent.

    A method other than `tools/call`, such as `resources/read`, is judged as the tool of that name.
    `unguarded` names the methods that need only a valid chain.
    """
    kit = Kit(__name__, gate, hook="middleware", on_deny="return", unguarded=unguarded)
    if _CALL in kit.unguarded:
        raise ValueError("`tools/call` cannot be unguarded")

    def receive(method: str, params: Mapping[str, Any]) -> Run:
        meta = params.get("_meta")
        presented = meta.get(MCP_META_KEY) if isinstance(meta, Mapping) else None
        with refusing():
            return verifier.run(gate, presented, Request.mcp(method, params))

    async def check(ctx: ServerRequestContext[Any, Any], call_next: CallNext) -> HandlerResult:
        method, params = ctx.method, dict(ctx.params or {})
        if mcp_is_open(method):
            return await call_next(ctx)
        try:
            run = await run_sync(receive, method, params)
        except TokenError as error:
            return _refuse(method, f"The request was refused: {error}.")
        try:
            tool, args = mcp_tool_call(method, params)
        except ValueError as error:
            raise MCPError(code=INVALID_PARAMS, message=str(error)) from None
        with gate._within(run, run.root):
            if method in kit.unguarded or (method == _CALL and isinstance(server, MCPServer)):
                kit.flag_unguarded(run.root)
                return await call_next(ctx)
            if denial := await run_sync(mcp_deny_uri, run.root, method, args):
                return _refuse(method, denial)
            result: HandlerResult = await _guarded(kit, method, tool, args, lambda: call_next(ctx))
            return result

    server.middleware.append(check)
    if isinstance(server, MCPServer):
        _guard_tools(server, kit)
    return server


def attach(
    source: Gate | Chain,
    key: Signer,
    *,
    audience: str | None = None,
    agent: str | None = None,
    holder: PublicKey | None = None,
    ttl: float | None = None,
    budgets: dict[str, float] | None = None,
    status_url: str | None = None,
) -> ClientMiddleware:
    """Middleware that sends a chain, and a proof by `key`, with each request. List it last.

    From a gate, it mints one token for each agent that calls, or for its hand-off to `agent`.
    """
    terms = {"holder": holder, "ttl": ttl, "budgets": budgets, "status_url": status_url}
    sender = Sender(source, key, agent, {"audience": audience, **terms})

    async def present(message: MCPMessage[Any], call_next: SendNext) -> Any:
        if mcp_is_open(message.method):
            return await call_next(message)
        try:
            request = Request.mcp(message.method, dict(message.params))
            presented = (await sender.chain("mcp", renews=True)).present(key, request)
        except (AuthorityError, ValueError) as error:
            return _refuse(message.method, str(error))
        return await call_next(message.with_meta({MCP_META_KEY: presented}))

    return present


def _guard_tools(server: MCPServer[Any], kit: Kit) -> None:
    """Check in `call_tool`, which comes after every middleware and extension, and may be called."""
    call_tool = server.call_tool

    async def guarded(name: str, arguments: dict[str, Any], context: Any = None) -> Any:
        args, defaults = arguments, {}
        if tool := server._tool_manager.get_tool(name):
            # The body is given a list or a mapping where the caller sent one as JSON text.
            args = tool.fn_metadata.pre_parse_json(arguments)
            schemas = tool.parameters.get("properties", {}).items()
            defaults = {arg: schema["default"] for arg, schema in schemas if "default" in schema}
        body = partial(call_tool, name, arguments, context)
        return await _guarded(kit, _CALL, name, args, body, defaults, partial(_about, tool))

    server.call_tool = guarded  # type: ignore[method-assign]


def _about(tool: Any) -> dict[str, Any]:
    about = {"description": tool.description, "schema": tool.parameters}
    return about | mcp_annotations(tool.annotations)


async def _guarded(
    kit: Kit,
    method: str,
    tool: str,
    args: Args,
    body: Callable[[], Awaitable[Any]],
    defaults: Args = None,
    about: About = None,
) -> Any:
    step = await kit.here().call_async(tool, args, _CALL_ID, defaults, about=about)
    if not step:
        return _refuse(method, str(step.error()))
    with step.running():
        result = await body()
        if _member(result, "resultType", "result_type") == "input_required":
            step.pause()
        elif _member(result, "isError", "is_error"):
            step.failed()
        return step.returned(result, mcp_value if method == _CALL else None)


def _member(result: Any, on_wire: str, in_model: str) -> Any:
    return result.get(on_wire) if isinstance(result, dict) else getattr(result, in_model, None)


def _refuse(method: str, message: str) -> CallToolResult:
    """A tool's failed result, which a model can read. Other methods have only errors."""
    if method != _CALL:
        raise MCPError(code=_REFUSED, message=message)
    return CallToolResult(content=[TextContent(type="text", text=message)], is_error=True)
