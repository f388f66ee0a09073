"""smolagents: each tool and managed agent is replaced by a proxy that checks the call."""

from __future__ import annotations

import contextvars
import inspect
from collections.abc import Callable, Iterable, Iterator, MutableMapping
from typing import Any, TypeVar

from smolagents import (
    ActionStep,
    CodeAgent,
    FinalAnswerTool,
    LocalPythonExecutor,
    MultiStepAgent,
)
from smolagents.agent_types import handle_agent_input_types
from smolagents.local_python_executor import timeout
from smolagents.tools import BaseTool

from subgrant._errors import AuthorityError
from subgrant._gate import Gate
from subgrant._tool import defaults_of
from subgrant.adapters._kit import Kit, OnDeny, schema_defaults

__all__ = ["protect"]

AgentT = TypeVar("AgentT", bound=MultiStepAgent)


def protect(
    agent: AgentT,
    /,
    gate: Gate,
    *,
    on_deny: OnDeny | None = None,
    unguarded: Iterable[str] = (),
    agents: Iterable[MultiStepAgent] = (),
) -> AgentT:
    """Guard `agent` and every agent that it manages, in place, and return it."""
    if not isinstance(agent, MultiStepAgent):
        raise TypeError(f"protect needs a smolagents agent, not {type(agent).__name__}")
    options: dict[str, Any] = {"on_deny": on_deny, "unguarded": unguarded, "agents": agents}
    _guard(Kit(__name__, gate, hook="Tool.__call__", halts=True, **options), agent, hidden=True)
    return agent


def _guard(kit: Kit, agent: MultiStepAgent, *, hidden: bool = False) -> None:
    if isinstance(agent.tools, _Roster) and agent.tools.kit is kit:
        return
    executor = getattr(agent, "python_executor", None)
    executor = executor.inner if isinstance(executor, _Executor) else executor
    if isinstance(executor, LocalPythonExecutor):
        why = "generated code calls an additional function directly"
        kit.cannot_guard(dict.fromkeys(executor.additional_functions, why))
        agent.python_executor = _Executor(executor)
    elif executor is not None:
        kit.cannot_guard({agent.name or "agent": "its code and tools run in a remote executor"})
        return
    agent.tools = _Roster(kit, agent, agent.tools)
    agent.managed_agents = _Roster(kit, agent, agent.managed_agents)
    # The agent turns a tool's exception into an observation, but not a callback's.
    agent.step_callbacks.register(ActionStep, lambda step: kit.stop_if_halted())
    for each in kit.agents if hidden else ():
        _guard(kit, each)


class _Roster(MutableMapping[str, Any]):
    """An agent's `tools` or `managed_agents`, which guards whatever is added to it later too."""

    def __init__(self, kit: Kit, owner: MultiStepAgent, members: MutableMapping[str, Any]) -> None:
        self.kit, self._owner = kit, owner
        self._members: dict[str, Any] = {}
        self.update(members)

    def __setitem__(self, name: str, member: Any) -> None:
        member = member.inner if isinstance(member, _Member) else member
        if isinstance(member, MultiStepAgent):
            _guard(self.kit, member)
        # The built-in final answer only returns its argument. A subclass may do anything.
        if type(member) is not FinalAnswerTool:
            member = _Member(self.kit, self._owner, member)
        self._members[name] = member

    def __getitem__(self, name: str) -> Any:
        return self._members[name]

    def __delitem__(self, name: str) -> None:
        del self._members[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)


class _Proxy:
    inner: Any

    def __getattr__(self, name: str) -> Any:
        # Special names are left out so that copying a proxy does not copy what is inside instead.
        if name == "inner" or name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.inner, name)


class _Member(_Proxy, BaseTool):  # type: ignore[misc]
    """One agent's tool or managed agent."""

    def __init__(self, kit: Kit, owner: MultiStepAgent, inner: Any) -> None:
        self.inner, self._kit, self._owner = inner, kit, owner

    def __call__(self, *args: Any, sanitize_inputs_outputs: bool = False, **kwargs: Any) -> Any:
        kit, inner = self._kit, self.inner
        if kit.halted:
            return self._refuse(str(kit.halted))
        try:
            guard = kit.start(self._owner.name, call_id="run")
        except AuthorityError as error:
            return self._refuse(kit.refusal(error))
        if sanitize_inputs_outputs:
            args, kwargs = handle_agent_input_types(*args, **kwargs)
        named = _by_name(list(inner.inputs), args, kwargs)
        if not isinstance(inner, BaseTool):
            task = str(named.get("task", ""))
            return kit.delegate(guard, inner.name, lambda: inner(**named), self._refuse, task=task)
        options = {"sanitize_inputs_outputs": True} if sanitize_inputs_outputs else {}
        # An MCP tool takes any keyword, and has its server's defaults among its inputs.
        defaults = schema_defaults({"properties": inner.inputs})
        defaults |= defaults_of(inspect.signature(getattr(inner, "forward", inner)))
        return kit.call(
            guard,
            inner.name,
            named,
            lambda: inner(**named, **options),
            self._refuse,
            defaults=defaults,
        )

    def _refuse(self, message: str) -> str:
        # Code would take a returned denial for data, whereas among parallel tool calls an
        # exception loses the results of the others.
        if isinstance(self._owner, CodeAgent):
            raise PermissionError(message)
        return f"Error: {message}"


def _by_name(inputs: list[str], args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """The arguments as keywords, which is how the body then gets them."""
    if len(args) == 1 and not kwargs and isinstance(args[0], dict) and set(args[0]) <= set(inputs):
        return dict(args[0])
    if len(args) > len(inputs):
        raise TypeError(f"expected at most {len(inputs)} arguments, got {len(args)}")
    return dict(**dict(zip(inputs, args, strict=False)), **kwargs)


class _Executor(_Proxy):
    """A `CodeAgent`'s interpreter."""

    def __init__(self, inner: LocalPythonExecutor) -> None:
        self.inner = inner
        # Its time limit runs the code on a thread that has no context variables, and so no run.
        if inner.timeout_seconds is not None:
            inner.time_limit, inner.timeout_seconds = inner.timeout_seconds, None

    def __call__(self, code: str) -> Any:
        run, seconds = contextvars.copy_context().run, getattr(self.inner, "time_limit", None)
        return (run if seconds is None else timeout(seconds)(run))(self.inner, code)

    def send_tools(self, tools: dict[str, Any]) -> None:
        self.inner.send_tools({name: _opaque(tool) for name, tool in tools.items()})


def _opaque(member: Callable[..., Any]) -> Callable[..., Any]:
    """Generated code can read any attribute but a special one, so it gets a bare function."""
    return lambda *args, **kwargs: member(*args, **kwargs)
