"""LangGraph and LangChain: `protect(create_agent, gate)` and `protect(ToolNode, gate)`."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Annotated, Any, TypeVar, cast
from weakref import WeakSet

from langchain.agents.middleware import AgentMiddleware, AgentState
from langchain.agents.middleware.types import PrivateStateAttr
from langgraph.config import get_config
from langgraph.prebuilt import ToolNode
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.pregel import Pregel
from typing_extensions import NotRequired

from subgrant._errors import AuthorityError
from subgrant._gate import Gate
from subgrant._native import Guard
from subgrant._tool import by_name
from subgrant.adapters._kit import Kit, OnDeny
from subgrant.adapters._tool_node import (
    BODY,
    RETURNS,
    AsyncHandler,
    Checks,
    Handler,
    Result,
    namespace,
    transfer_id,
)

__all__ = ["protect"]

_T = TypeVar("_T")
_UNPROTECTED = "it was built without protect(create_agent, gate) or protect(ToolNode, gate)"
_guarded: WeakSet[ToolNode] = WeakSet()


def protect(
    target: _T,
    gate: Gate,
    *,
    on_deny: OnDeny | None = None,
    unguarded: Iterable[str] = (),
    agents: Iterable[Any] = (),
) -> _T:
    """Return `create_agent` or `ToolNode` as a factory whose products are guarded.

    A graph, as `target` or in `agents`, is only checked to have been built that way.
    """
    options: dict[str, Any] = {"on_deny": on_deny, "unguarded": unguarded, "agents": agents}
    kit = Kit(__name__, gate, hook="wrap_tool_call", returns=RETURNS, **options)
    is_built = isinstance(target, Pregel | ToolNode)
    built: list[Any] = [*kit.agents, target] if is_built else kit.agents
    kit.cannot_guard({each.name: _UNPROTECTED for each in built if not _is_guarded(each)})
    if is_built:
        return target
    if isinstance(target, type) and issubclass(target, ToolNode):
        return cast(_T, kit.factory(target, before=lambda kw: _chain(kit, kw), after=_mark))
    if not callable(target) or "middleware" not in inspect.signature(target).parameters:
        advice = "For a hand-written node, use @gate.tool and gate.handoff()"
        raise TypeError(f"protect takes create_agent or ToolNode, not {target!r}. {advice}.")
    if "subagents" in inspect.signature(target).parameters:
        raise TypeError("create_deep_agent needs subgrant.adapters.deepagents.protect")
    return cast(_T, _agent_factory(target, lambda kw: _guard_agent(_AgentChecks, kit, kw)))


class _State(AgentState[Any]):
    # In the state, so that it is checkpointed: the node's id, and whether this agent began it.
    subgrant_node: NotRequired[Annotated[tuple[str, bool] | None, PrivateStateAttr]]


class _Lifecycle(AgentMiddleware[_State, Any, Any]):
    """Listed first: gives each run of an agent its node, and completes it."""

    state_schema = _State
    name = "subgrant"

    def __init__(self, kit: Kit, agent: str | None) -> None:
        self._kit = kit
        self._agent = agent

    def before_agent(self, state: _State, runtime: Any) -> dict[str, Any]:
        if (receiver := self._receiver()) is not None:
            return {"subgrant_node": (receiver.node_id, False)}
        guard = self._start(namespace(get_config()))
        if guard is None:
            return {"subgrant_node": None}
        began = guard is not self._kit.gate.current
        if began and (body := BODY.get()):
            body.started.append(guard)
        return {"subgrant_node": (guard.node_id, began)}

    async def abefore_agent(self, state: _State, runtime: Any) -> dict[str, Any]:
        return await self._kit.off_loop(self.before_agent, state, runtime)

    def after_agent(self, state: _State, runtime: Any) -> None:
        _, began = state.get("subgrant_node") or ("", False)
        if began and (guard := self.guard(state)) is not None:
            self._kit.complete(guard)

    async def aafter_agent(self, state: _State, runtime: Any) -> None:
        await self._kit.off_loop(self.after_agent, state, runtime)

    def guard(self, state: Mapping[str, Any]) -> Guard | None:
        current = self._kit.gate.current
        if current is None:
            return None
        self._kit.report()
        node_id, _ = state.get("subgrant_node") or ("", False)
        with suppress(KeyError):
            return self._kit.at(current, node_id)
        # The thread was paused in another run, so the agent starts afresh in this one, once.
        with suppress(AuthorityError):
            return self._start(node_id or namespace(get_config()).rpartition("|")[0] or "top")
        return None

    def _receiver(self) -> Guard | None:
        """The live node that a transfer gave this agent, in this process or an earlier one."""
        if self._agent is None or "|" not in namespace(get_config()):
            return None
        place = transfer_id(get_config())
        guard = self._kit.recall((place, self._agent)) or self._kit.reclaim(self._agent, place)
        return None if guard is None or self._kit.is_complete(guard) else guard

    def _start(self, call_id: str) -> Guard | None:
        current, name = self._kit.gate.current, self._agent
        if current is not None and self._kit.table().get(("known as", current.node_id)) == name:
            name = None
        return self._kit.start(name, call_id=call_id, nested="|" in namespace(get_config()))


class _AgentChecks(Checks, AgentMiddleware[_State, Any, Any]):
    """Listed last, so that it sees each edit and each retry by other middleware."""

    name = "subgrant_checks"

    def __init__(self, kit: Kit, lifecycle: _Lifecycle) -> None:
        super().__init__(kit)
        self._lifecycle = lifecycle

    def caller(self, request: ToolCallRequest) -> Guard | None:
        return self._lifecycle.guard(request.state)

    def can_pause(self, request: ToolCallRequest) -> bool:
        # An agent makes each call in a step of its own.
        return True


def _agent_factory(
    make: Callable[..., Any], guard: Callable[[dict[str, Any]], None]
) -> Callable[..., Any]:
    if isinstance(make, functools.partial):
        return functools.partial(_agent_factory(make.func, guard), *make.args, **make.keywords)

    @functools.wraps(make)
    def by_keyword(*args: Any, **kwargs: Any) -> Any:
        kwargs = by_name(inspect.signature(make), args, kwargs)
        guard(kwargs)
        return _mark(make(**kwargs))

    return by_keyword


def _guard_agent(
    checks: Callable[[Kit, _Lifecycle], _AgentChecks], kit: Kit, spec: dict[str, Any]
) -> None:
    """Add our middleware to an agent's keywords, refusing the tools that it would never see."""
    hosted = (tool for tool in spec.get("tools") or () if isinstance(tool, Mapping))
    names = (tool.get("name") or tool.get("type") or next(iter(tool), "") for tool in hosted)
    kit.cannot_guard({name: "the model's provider runs it" for name in names})
    kit.declare_agent(spec.get("name"))
    lifecycle = _Lifecycle(kit, spec.get("name"))
    others = (m for m in spec.get("middleware") or () if not isinstance(m, _Lifecycle | Checks))
    spec["middleware"] = [lifecycle, *others, checks(kit, lifecycle)]


def _chain(kit: Kit, options: dict[str, Any]) -> None:
    """Put the checks inside a `ToolNode`'s own wrappers, on both its paths."""
    checks = Checks(kit)
    outer, outer_async = options.get("wrap_tool_call"), options.get("awrap_tool_call")

    def wrap(request: ToolCallRequest, run: Handler) -> Result:
        def checked(request: ToolCallRequest) -> Result:
            return checks.wrap_tool_call(request, run)

        return cast(Result, outer(request, checked)) if outer else checked(request)

    async def wrap_async(request: ToolCallRequest, run: AsyncHandler) -> Result:
        async def checked(request: ToolCallRequest) -> Result:
            return await checks.awrap_tool_call(request, run)

        return await (outer_async(request, checked) if outer_async else checked(request))

    options["wrap_tool_call"] = wrap
    # A node that has only a sync wrapper uses it on both paths.
    if outer_async or not outer:
        options["awrap_tool_call"] = wrap_async


def _tool_nodes(built: object) -> list[ToolNode]:
    if isinstance(built, ToolNode):
        return [built]
    nodes = built.nodes.values() if isinstance(built, Pregel) else ()
    inner = (part for node in nodes for part in (node.bound, *node.subgraphs))
    return [tool_node for part in inner for tool_node in _tool_nodes(part)]


def _mark(built: _T) -> _T:
    _guarded.add(built.nodes["tools"].bound if isinstance(built, Pregel) else built)  # type: ignore[arg-type]
    return built


def _is_guarded(built: object) -> bool:
    """Whether it runs tools, and only through nodes that `protect` made."""
    nodes = _tool_nodes(built)
    return bool(nodes) and all(node in _guarded for node in nodes)
