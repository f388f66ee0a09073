"""The proxies that stand for an agent's tools and managed agents."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, KeysView, MutableMapping
from functools import partial
from operator import attrgetter
from typing import Any

from smolagents import CodeAgent, FinalAnswerTool, MultiStepAgent
from smolagents.agent_types import AgentText, handle_agent_input_types
from smolagents.tools import BaseTool

from subgrant._defaults import function_defaults
from subgrant._errors import AuthorityError
from subgrant.adapters._kit import Kit, Turn, marks, schema_defaults

MODULE = "subgrant.adapters.smolagents"
# The call id of an agent that the app drives without `run`, so that all its steps are one agent's.
_BY_HAND = "run"


def kit_of(agent: MultiStepAgent) -> Kit | None:
    """None for an agent that nobody protected, outside a run."""
    return marks.kit_of(agent, MODULE)


def turn_of(kit: Kit, agent: MultiStepAgent) -> Turn | None:
    """The turn that this code runs in, if it is that of `agent` or of a copy with its tools."""
    turn = kit.turn()
    return turn if turn and turn.owner and turn.owner.tools is agent.tools else None


def start_by_hand(kit: Kit, agent: MultiStepAgent) -> Turn:
    turn = kit.start(agent.name, owner=agent, call_id=_BY_HAND)
    turn.is_paused = True
    return turn


class Roster(MutableMapping[str, Any]):
    """An agent's `tools` or `managed_agents`, which guards whatever is added to it later too."""

    def __init__(self, owner: MultiStepAgent, members: MutableMapping[str, Any]) -> None:
        self._owner = owner
        self._members: dict[str, Any] = {}
        self.update(members)

    def __setitem__(self, name: str, member: Any) -> None:
        member = bare(member)
        # The built-in final answer only returns its argument. A subclass may do anything.
        is_inert = type(member) is FinalAnswerTool
        self._members[name] = member if is_inert else _Member(self._owner, member)

    def __getitem__(self, name: str) -> Any:
        member = self._members[name]
        # Where nothing is checked, the app gets back the very tool that it gave.
        return member if marks.kit_of(self._owner, MODULE) else bare(member)

    def __delitem__(self, name: str) -> None:
        del self._members[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)

    # The agent uses these two for each call, and those of `Mapping` are slow.
    def __contains__(self, name: object) -> bool:
        return name in self._members

    def keys(self) -> KeysView[str]:
        return self._members.keys()

    def copy(self) -> dict[str, Any]:
        return dict(self)

    def __or__(self, other: dict[str, Any]) -> dict[str, Any]:
        return self.copy() | other


class _Member(BaseTool):  # type: ignore[misc]
    """One agent's tool or managed agent."""

    def __init__(self, owner: MultiStepAgent, inner: Any) -> None:
        self.inner, self._owner = inner, owner

    # The agent reads this several times for each call, and `__getattr__` is slow.
    inputs = property(attrgetter("inner.inputs"))

    def __getattr__(self, name: str) -> Any:
        # Special names are left out so that copying a proxy does not copy what is inside instead.
        if name == "inner" or name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.inner, name)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if (kit := kit_of(self._owner)) is None:
            return self.inner(*args, **kwargs)
        if turn := turn_of(kit, self._owner):
            return self._call(turn, args, kwargs)
        try:
            turn = start_by_hand(kit, self._owner)
        except AuthorityError as error:
            return self._refuse(kit.here().refuse(error))
        with turn.running():
            return self._call(turn, args, kwargs)

    def _call(self, turn: Turn, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        inner, options = self.inner, {}
        if kwargs.pop("sanitize_inputs_outputs", False):
            options["sanitize_inputs_outputs"] = True
            args, kwargs = handle_agent_input_types(*args, **kwargs)
        named = _by_name(inner.inputs, args, kwargs)
        if not isinstance(inner, BaseTool):
            step = turn.delegate(inner.name, str(named.get("task", "")))
            return step.run(partial(inner, **named), self._refuse)
        # An MCP tool takes any keyword, and has its server's defaults among its inputs.
        defaults = schema_defaults({"properties": inner.inputs})
        defaults |= function_defaults(getattr(inner, "forward", inner))
        step = turn.call(inner.name, named, defaults=defaults, about=self._about)
        return step.run(partial(inner, **named, **options), self._refuse, self._value)

    def _value(self, output: Any) -> Any:
        value = own_value(output)
        # This package gives an MCP server's error as if it were the tool's text.
        is_mcp = type(self.inner).__module__.startswith("mcpadapt")
        return None if is_mcp and isinstance(value, str) else value

    def _about(self) -> dict[str, Any]:
        schema = {"type": "object", "properties": self.inner.inputs}
        return {"description": self.inner.description, "schema": schema}

    def _refuse(self, refusal: Exception) -> str:
        # Code would take a returned denial for data, whereas among parallel tool calls an
        # exception loses the results of the others.
        if isinstance(self._owner, CodeAgent):
            raise PermissionError(str(refusal))
        return f"Error: {refusal}"


def own_value(output: Any) -> Any:
    return output.to_raw() if isinstance(output, AgentText) else output


def bare(member: Any) -> Any:
    return member.inner if isinstance(member, _Member) else member


def _by_name(
    inputs: Collection[str], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> dict[str, Any]:
    """The arguments as keywords, which is how the body then gets them."""
    if not args:
        return dict(kwargs)
    if len(args) == 1 and not kwargs and isinstance(args[0], dict) and set(args[0]) <= set(inputs):
        return dict(args[0])
    if len(args) > len(inputs):
        raise TypeError(f"expected at most {len(inputs)} arguments, got {len(args)}")
    return dict(**dict(zip(inputs, args, strict=False)), **kwargs)


def opaque(tool: Callable[..., Any]) -> Callable[..., Any]:
    """Generated code can read any attribute but a special one, so it gets a bare function."""
    if not isinstance(tool, _Member):
        return tool
    return lambda *args, **kwargs: tool(*args, **kwargs)
