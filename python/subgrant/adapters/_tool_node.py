"""The check around each call that a LangGraph `ToolNode` makes, in an agent or on its own."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tracers.context import register_configure_hook
from langgraph.errors import GraphBubbleUp, ParentCommand
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command, Send, interrupt

from subgrant._errors import AuthorityDenied, AuthorityError
from subgrant._native import Guard, Permit
from subgrant.adapters._kit import UNNAMED, Kit, schema_defaults

Result = ToolMessage | Command[Any]
Handler = Callable[[ToolCallRequest], Result]
AsyncHandler = Callable[[ToolCallRequest], Awaitable[Result]]
RETURNS = (ParentCommand,)


# Retries and `handle_tool_errors` swallow every other kind of exception.
class _CallDenied(AuthorityDenied, GraphBubbleUp):
    pass


class _HandoffRefused(AuthorityError, GraphBubbleUp):
    pass


class Checks:
    """Guards the calls of a `ToolNode` as those of the current agent."""

    def __init__(self, kit: Kit) -> None:
        self.kit = kit

    def wrap_tool_call(self, request: ToolCallRequest, handler: Handler) -> Result:
        guard, call = self.caller(request), request.tool_call
        try:
            if handoff := self.handoff_of(request):
                with self._handing_off(self.spawn(guard, request, *handoff), request):
                    return handler(request)
            defaults = _defaults(request)
            permit = self.kit.admit(
                guard, _name(request), call["args"], call["id"], defaults=defaults
            )
            if permit.approval_id:
                self._pause(request, permit)
            with self._running(guard, request, permit):
                result = self._noting_failure(permit, handler(request))
            return self._transferring(guard, request, result)
        except (AuthorityDenied, AuthorityError) as error:
            return self._refusal(request, error)

    async def awrap_tool_call(self, request: ToolCallRequest, handler: AsyncHandler) -> Result:
        off_loop = self.kit.off_loop
        guard, call = await off_loop(self.caller, request), request.tool_call
        try:
            if handoff := self.handoff_of(request):
                child = await off_loop(self.spawn, guard, request, *handoff)
                with self._handing_off(child, request):
                    return await handler(request)
            permit = await self.kit.admit_async(
                guard, _name(request), call["args"], call["id"], defaults=_defaults(request)
            )
            if permit.approval_id:
                await off_loop(self._pause, request, permit)
            with self._running(guard, request, permit):
                result = self._noting_failure(permit, await handler(request))
            if isinstance(result, ToolMessage):
                return result
            return await off_loop(self._transferring, guard, request, result)
        except (AuthorityDenied, AuthorityError) as error:
            return self._refusal(request, error)

    def caller(self, request: ToolCallRequest) -> Guard | None:
        self.kit.report()
        return self.kit.gate.current

    def handoff_of(self, request: ToolCallRequest) -> tuple[str, str] | None:
        """The agent and task, if this call is a hand-off and not a tool's."""
        name = _name(request)
        return (name, "") if self.kit.names_agent(name) else None

    def spawn(self, guard: Guard | None, request: ToolCallRequest, agent: str, task: str) -> Guard:
        return self.kit.spawn(guard, agent, task, request.tool_call["id"])

    @contextmanager
    def _handing_off(self, child: Guard, request: ToolCallRequest) -> Iterator[None]:
        expects_report = self.kit.names_agent(_name(request))
        with self.kit.child(child, expects_report=expects_report), self._watching(child, request):
            yield

    def can_pause(self, request: ToolCallRequest) -> bool:
        """On resume the whole node runs again, so a pause would repeat its other calls."""
        state = request.state
        if not isinstance(state, list):
            is_mapping = isinstance(state, Mapping)
            state = state.get("messages", []) if is_mapping else getattr(state, "messages", [])
        asked = next((each for each in reversed(state) if isinstance(each, AIMessage)), None)
        return asked is not None and len(asked.tool_calls) == 1

    def _pause(self, request: ToolCallRequest, permit: Permit) -> None:
        resumable = request.runtime.config.get("configurable", {}).get("__pregel_checkpointer")
        if not permit and resumable and self.can_pause(request):
            # A resume value carries no authority: only an answer in the ledger ends the wait.
            held = self.kit.pending(permit)
            while held:
                interrupt(held)

    @contextmanager
    def _running(
        self, guard: Guard | None, request: ToolCallRequest, permit: Permit
    ) -> Iterator[None]:
        with self.kit.running(permit), self.kit.acting(guard), self._watching(guard, request):
            yield

    @contextmanager
    def _watching(self, guard: Guard | None, request: ToolCallRequest) -> Iterator[None]:
        body = Body(self.kit, guard, namespace(request.runtime.config), [])
        tokens = BODY.set(body), _WATCHER.set(_Watcher.shared)
        try:
            yield
        except BaseException as error:
            if not self.kit.is_pause(error):
                for child in body.started:
                    self.kit.complete(child)
            raise
        finally:
            BODY.reset(tokens[0])
            _WATCHER.reset(tokens[1])

    def _noting_failure(self, permit: Permit, result: Result) -> Result:
        if isinstance(result, ToolMessage) and result.status == "error":
            self.kit.finish(permit, "ToolError")
        return result

    def _transferring(
        self, guard: Guard | None, request: ToolCallRequest, result: Result
    ) -> Result:
        """A tool that sends the outer graph to another agent's node hands control to that agent."""
        for command in result if isinstance(result, list) else [result]:
            if not isinstance(command, Command) or command.graph != Command.PARENT:
                continue
            goto = command.goto
            for target in [goto] if isinstance(goto, str | Send) else goto:
                name = target.node if isinstance(target, Send) else target
                if self.kit.is_agent(name):
                    place = transfer_id(request.runtime.config)
                    self.kit.remember((place, name), self.kit.transfer(guard, name, "", place))
        return result

    def _refusal(self, request: ToolCallRequest, error: AuthorityDenied | AuthorityError) -> Result:
        if isinstance(error, GraphBubbleUp):
            raise error
        if not self.kit.raises:
            name, call_id = request.tool_call["name"], request.tool_call["id"]
            return ToolMessage(str(error), name=name, tool_call_id=call_id, status="error")
        if isinstance(error, AuthorityDenied):
            raise _CallDenied(error.decision, str(error)) from None
        raise _HandoffRefused(str(error), error.reason, error.detail) from None


class Body(NamedTuple):
    """The guarded tool call that this code runs in, and the sub-agents that it has started."""

    kit: Kit
    guard: Guard | None
    namespace: str
    started: list[Guard]


class _Watcher(BaseCallbackHandler):
    """Stops the tools of a graph that a guarded tool runs, if that graph was never protected."""

    shared: _Watcher
    raise_error = run_inline = True
    ignore_llm = ignore_chat_model = ignore_chain = ignore_retriever = ignore_retry = True

    def on_tool_start(self, serialized: dict[str, Any], input_str: str, **kwargs: Any) -> None:
        body, metadata = BODY.get(), kwargs.get("metadata") or {}
        where = metadata.get("langgraph_checkpoint_ns")
        is_models_call = kwargs.get("tool_call_id") is not None and where is not None
        if body is None or body.guard is None or not is_models_call or where == body.namespace:
            return
        agent = metadata.get("lc_agent_name") or UNNAMED
        if body.kit.unguarded & {agent, body.guard.agent_id}:
            return
        body.kit.flag_silent(body.guard, agent)
        if body.kit.gate.mode == "enforce":
            advice = "build it with protect(create_agent, gate) or protect(ToolNode, gate)"
            message = f"The agent {agent!r} was stopped, since it is not guarded: {advice}."
            raise AuthorityError(message, "no_authority")


_Watcher.shared = _Watcher()
BODY: ContextVar[Body | None] = ContextVar("subgrant_body", default=None)
_WATCHER: ContextVar[BaseCallbackHandler | None] = ContextVar("subgrant_watcher", default=None)
register_configure_hook(_WATCHER, inheritable=True)


def namespace(config: RunnableConfig) -> str:
    """The path of graph steps to this one, joined by "|"."""
    return str(config.get("metadata", {}).get("langgraph_checkpoint_ns", ""))


def transfer_id(config: RunnableConfig) -> str:
    """Names the thread and the graph that has the current agent as a node."""
    thread = config.get("configurable", {}).get("thread_id", "")
    return "|".join([f"transfer:{thread}", *namespace(config).split("|")[:-2]])


def _name(request: ToolCallRequest) -> str:
    """That of the tool which will run. Middleware can replace it, or the call's name, alone."""
    return request.tool.name if request.tool else request.tool_call["name"]


def _defaults(request: ToolCallRequest) -> dict[str, Any]:
    if (tool := request.tool) is None:
        return {}
    # `args` raises for a JSON Schema that lists no properties.
    given = tool.args_schema
    return schema_defaults(given if isinstance(given, dict) else {"properties": tool.args})
