"""Haystack: guards an `Agent` and its `AgentTool`s, or a pipeline's agents. See `protect`."""

from __future__ import annotations

import copy
import functools
import inspect
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn, TypeVar

from haystack import Pipeline
from haystack.components.agents import Agent, State
from haystack.components.generators.chat import MockChatGenerator
from haystack.core.errors import SerializationError
from haystack.dataclasses import ChatMessage, ToolCall
from haystack.hooks import hook
from haystack.tools import ComponentTool
from haystack.tools.errors import ToolInvocationError
from haystack.tools.tool import Tool

from subgrant._errors import AuthorityDenied, AuthorityError
from subgrant._gate import Gate
from subgrant._tool import defaults_of
from subgrant.adapters._kit import Kit, OnDeny
from subgrant.adapters._kit.extend import require, require_same_gate
from subgrant.adapters._kit.turns import Turn

__all__ = ["protect"]

T = TypeVar("T")


def protect(
    target: T,
    gate: Gate,
    *,
    name: str | None = None,
    on_deny: OnDeny | None = None,
    unguarded: Iterable[str] = (),
    agents: Iterable[Any] = (),
) -> T:
    """Guard an agent or a pipeline in place, and return it.

    A sub-agent has the name of its `AgentTool`, or its name in a pipeline. `name` names the
    target, which is otherwise the policy's root. `agents` lists, as `AgentTool`s, the agents that
    function tools run.
    """
    kit = Kit(
        __name__, gate, hook="before_tool", on_deny=on_deny, unguarded=unguarded, agents=agents
    )
    if not isinstance(target, Agent) and _pipeline_of(target) is None:
        raise TypeError(f"expected an Agent or a Pipeline, not {type(target).__name__}")
    _require_live_tools()
    _guard(kit, target, name, nested=False)
    for tool in kit.agents:
        if not isinstance(tool, ComponentTool):
            raise TypeError("an Agent has no name, so list it as AgentTool(agent, name=...)")
        _guard(kit, _component_of(tool), tool.name)
    return target


def _guard(kit: Kit, component: Any, name: str | None, *, nested: bool = True) -> None:
    if pipeline := _pipeline_of(component):
        for inner_name, inner in pipeline.walk():
            _guard(kit, inner, inner_name)
    if not isinstance(component, Agent):
        return
    hooks = component.hooks
    if ours := next((h for h in hooks.get("before_tool", ()) if isinstance(h, _Hook)), None):
        require_same_gate(ours.agent.kit, kit)
        ours.agent.names.add(name)
        return
    kit.cannot_guard(_hosted_tools(component.chat_generator))
    agent = _GuardedAgent(kit, name, nested)
    # A new dict, since clones made earlier share the old one.
    component.hooks = {
        **hooks,
        "before_run": [_Hook(agent, "start"), *hooks.get("before_run", ())],
        "before_tool": [*hooks.get("before_tool", ()), _Hook(agent, "swap_tools")],
        "after_run": [*hooks.get("after_run", ()), _Hook(agent, "end")],
    }
    # Iterating a toolset may connect to its server, so those are left until they are used.
    for tool in component.tools if isinstance(component.tools, list) else ():
        if isinstance(tool, Tool):
            _guard(kit, _component_of(tool), tool.name)


def _component_of(tool: Any) -> Any:
    if not isinstance(tool, ComponentTool):
        return None
    require(tool, "_component")
    return tool._component


class _Hook:
    def __init__(self, agent: _GuardedAgent, method: str) -> None:
        self.agent = agent
        self.run = getattr(agent, method)

    def to_dict(self) -> NoReturn:
        raise SerializationError("Serialize an agent before `protect`, and protect it once loaded.")

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> NoReturn:
        raise SerializationError("A guard cannot be loaded: call `protect` on the loaded agent.")

    def __deepcopy__(self, memo: object) -> _Hook:
        return self


class _GuardedAgent:
    """One agent's hooks. Each of its runs has its own `State`, which identifies that run."""

    def __init__(self, kit: Kit, name: str | None, nested: bool) -> None:
        self.kit = kit
        self.names = {name}
        self._name = name
        self._nested = nested
        self._turns: weakref.WeakKeyDictionary[Any, Turn] = weakref.WeakKeyDictionary()

    def start(self, state: State) -> None:
        current = self.kit.gate.current
        name = current.agent_id if current and current.agent_id in self.names else self._name
        messages = state.data.get("messages") or [None]
        guard = self.kit.start(name, getattr(messages[-1], "text", "") or "", nested=self._nested)
        self._turns[state] = Turn.begun(self.kit, guard)

    def swap_tools(self, state: State) -> None:
        """The list is this step's own, so tools given to `run` or found later are in it too."""
        turn = self._turns.get(state) or Turn(self.kit, None)
        tools = state.data["tools"]
        tools[:] = [_checked(self.kit, turn, tool) for tool in tools]

    def end(self, state: State) -> None:
        if turn := self._turns.pop(state, None):
            turn.end()


def _checked(kit: Kit, turn: Turn, tool: Any) -> Any:
    """A copy of `tool` whose calls are decided as the agent of `turn`."""
    inner = _component_of(tool)
    _guard(kit, inner, tool.name)
    delegates = isinstance(inner, Agent) or kit.names_agent(tool.name)

    def refuse(text: str) -> NoReturn:
        raise ToolInvocationError(text, tool_name=tool.name)

    def invoke(**args: Any) -> Any:
        body = functools.partial(tool.invoke, **args)
        with _letting_refusals_out(kit):
            if delegates:
                return kit.delegate(turn.guard, tool.name, body, refuse, **_hand_off(args))
            return kit.call(
                turn.guard, tool.name, _plain(args), body, refuse, defaults=_defaults(tool, inner)
            )

    async def invoke_async(**args: Any) -> Any:
        body = functools.partial(tool.invoke_async, **args)
        with _letting_refusals_out(kit):
            if delegates:
                options = _hand_off(args)
                return await kit.delegate_async(turn.guard, tool.name, body, refuse, **options)
            return await kit.call_async(
                turn.guard, tool.name, _plain(args), body, refuse, defaults=_defaults(tool, inner)
            )

    checked = copy.copy(tool)
    checked.invoke, checked.invoke_async = invoke, invoke_async
    return checked


@contextmanager
def _letting_refusals_out(kit: Kit) -> Iterator[None]:
    """Under `on_deny="raise"`, a sub-agent's refusal must not become its parent's tool result."""
    try:
        yield
    except ToolInvocationError as error:
        cause: BaseException | None = error
        while kit.raises and (cause := cause and cause.__cause__):
            if isinstance(cause, AuthorityDenied | AuthorityError):
                raise cause from None
        raise


def _plain(args: dict[str, Any]) -> dict[str, Any]:
    """The arguments without the objects that Haystack injects."""
    return {k: v for k, v in args.items() if not (isinstance(v, State) or callable(v))}


def _hand_off(args: dict[str, Any]) -> dict[str, Any]:
    return {"task": " ".join(_texts(args)), "expects_report": True}


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _texts([each for key, each in value.items() if key != "role"])
    elif isinstance(value, list):
        for each in value:
            yield from _texts(each)


def _defaults(tool: Any, component: Any) -> dict[str, Any]:
    function = tool.function or tool.async_function if component is None else component.run
    return defaults_of(inspect.signature(function))


def _pipeline_of(component: Any) -> Any:
    """A pipeline, or the one inside a `SuperComponent`."""
    pipeline = getattr(component, "pipeline", component)
    return pipeline if isinstance(pipeline, Pipeline) else None


def _hosted_tools(generator: Any) -> dict[str, str]:
    settings = getattr(generator, "generation_kwargs", None) or {}
    given = [getattr(generator, "tools", None), settings.get("tools")]
    specs = [each for tools in given if isinstance(tools, list) for each in tools]
    hosted = [s for s in specs if isinstance(s, dict) and s.get("type", "function") != "function"]
    return {str(s.get("name", s["type"])): "the model's provider runs it" for s in hosted}


@functools.cache
def _require_live_tools() -> None:
    """Haystack does not promise to run the state's own list of tools, so see that it does."""
    ran: list[str] = []

    def probe(label: str) -> Any:
        schema = {"type": "object", "properties": {}}
        return Tool("probe", "A start-up check.", schema, lambda: ran.append(label))

    def swap(state: State) -> None:
        state.data["tools"][:] = [probe("swapped")]

    model = MockChatGenerator(ChatMessage.from_assistant(tool_calls=[ToolCall("probe", {})]))
    agent = Agent(
        chat_generator=model,
        tools=[probe("original")],
        exit_conditions=["probe"],
        hooks={"before_tool": [hook(swap)]},
    )
    agent.run([ChatMessage.from_user("probe")])
    if ran != ["swapped"]:
        raise RuntimeError("subgrant cannot guard this Haystack: hooks cannot replace its tools")
