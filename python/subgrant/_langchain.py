"""`@gate.tool` on LangChain's tools and on the functions that become them.

Import this only once `langchain_core` is loaded.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, get_type_hints

from langchain_core.callbacks.base import BaseCallbackManager
from langchain_core.callbacks.manager import BaseRunManager
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, InjectedToolArg

from subgrant._langchain_results import Returned, note_returned_values
from subgrant._tool import CHECKED_BY, Arguments, check, check_async

if TYPE_CHECKING:
    from subgrant._gate import Gate

# By package and class name, since LangGraph need not be installed.
_RUNTIME = ("langgraph", "ToolRuntime")
_SCALARS = (str, int, float, bool)


def guard_tool(gate: Gate, tool: BaseTool, name: str) -> BaseTool:
    """A copy of the tool, of a subclass that checks each call."""
    require_standard_invoke(tool)
    note_returned_values()
    base: Any = type(tool)
    # A schema that cannot be made here costs only the warning. Rules read injected arguments too.
    with suppress(Exception):
        hidden: dict[str, Any] = {each: {} for each in _hints_of_tool(tool)}
        gate._kernel.note_schema(name, {"properties": hidden | dict(_properties(tool))})

    def arguments(self: BaseTool, tool_input: Any) -> Arguments:
        given, injected = split_input(self, tool_input)
        return Arguments(given, tool_defaults(self), injected)

    def run(self: BaseTool, tool_input: Any, *args: Any, **options: Any) -> Any:
        running = check(gate, name, arguments(self, tool_input), partial(describe, self))
        with running, running.scope(), Returned(self, running.watch) as returned:
            result = base.run(self, tool_input, *args, **options)
            running.keep(running.watch and returned.value(result))
            return result

    async def arun(self: BaseTool, tool_input: Any, *args: Any, **options: Any) -> Any:
        given = arguments(self, tool_input)
        running = await check_async(gate, name, given, partial(describe, self))
        with running, running.scope(), Returned(self, running.watch) as returned:
            result = await base.arun(self, tool_input, *args, **options)
            running.keep(running.watch and returned.value(result))
            return result

    setattr(run, CHECKED_BY, gate)
    body = {"run": run, "arun": arun, "__module__": base.__module__}
    guarded = copy.copy(tool)
    object.__setattr__(guarded, "__class__", type(base)(base.__name__, (base,), body))
    return guarded


def require_standard_invoke(tool: BaseTool) -> None:
    """The check is in `run` and `arun`, which a tool's own `invoke` might never reach."""
    for name in ("invoke", "ainvoke"):
        if not getattr(type(tool), name).__module__.startswith("langchain_core."):
            advice = "Call it from a function under @gate.tool, or give it to a protected agent"
            raise TypeError(f"subgrant cannot guard {tool.name!r}: it overrides {name}. {advice}.")


def checks_itself(tool: BaseTool, gate: Gate) -> bool:
    """Whether `@gate.tool` is on the tool, or on every function that it may run."""
    functions = functions_of(tool)
    on_each = all(getattr(each, CHECKED_BY, None) is gate for each in functions)
    return getattr(type(tool).run, CHECKED_BY, None) is gate or (bool(functions) and on_each)


def functions_of(tool: BaseTool) -> list[Callable[..., Any]]:
    found = (getattr(tool, "func", None), getattr(tool, "coroutine", None))
    return [each for each in found if each is not None]


def describe(tool: BaseTool) -> dict[str, Any]:
    schema: Any = tool.tool_call_schema
    schema = schema if isinstance(schema, dict) else schema.model_json_schema()
    about = {"description": tool.description, "schema": schema}
    # An MCP tool's annotations are kept as its metadata.
    hints = {name: hint for name, hint in (tool.metadata or {}).items() if name.endswith("Hint")}
    return about | ({"annotations": hints} if hints else {})


def tool_defaults(tool: BaseTool) -> dict[str, Any]:
    return {
        name: each["default"]
        for name, each in _properties(tool).items()
        if isinstance(each, dict) and "default" in each
    }


def split_input(tool: BaseTool, tool_input: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """As `split_injected`, for what a tool's `run` is given."""
    if not isinstance(tool_input, Mapping):
        return {next(iter(_properties(tool)), "tool_input"): tool_input}, {}
    return split_injected(_hints_of_tool(tool), tool_input)


def _hints_of_tool(tool: BaseTool) -> dict[str, Any]:
    hints: dict[str, Any] = {}
    for function in functions_of(tool) or [tool._run]:
        hints |= hints_of(function)
    if isinstance(tool.args_schema, type):
        hints |= hints_of(tool.args_schema)
    return hints


def hints_of(function: Callable[..., Any]) -> dict[str, Any]:
    # LangChain injects nothing into a function whose annotations it cannot resolve.
    with suppress(Exception):
        return get_type_hints(function, include_extras=True)
    return {}


def split_injected(
    hints: Mapping[str, Any], given: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The model's arguments, and the plain values that the app injected, which a rule may name.

    What the framework injects, such as a config, a state, a store or a runtime, is in neither.
    """
    args, injected = {}, {}
    for name, value in given.items():
        hint = hints.get(name)
        if hint is RunnableConfig or _is_frameworks(value):
            continue
        markers = _markers(hint)
        if not markers:
            args[name] = value
        elif markers == {InjectedToolArg} and _is_plain(value):
            # The framework's own markers are subclasses of this one.
            injected[name] = value
    return args, injected


def _is_frameworks(value: object) -> bool:
    kinds = type(value).__mro__
    is_runtime = any((k.__module__.partition(".")[0], k.__name__) == _RUNTIME for k in kinds)
    return is_runtime or isinstance(value, BaseCallbackManager | BaseRunManager)


def _markers(hint: Any) -> set[type]:
    """The classes of the `Annotated` notes which say that a parameter is injected."""
    notes = getattr(hint, "__metadata__", ())
    kinds = (each if isinstance(each, type) else type(each) for each in notes)
    return {kind for kind in kinds if issubclass(kind, InjectedToolArg)}


def _is_plain(value: object) -> bool:
    items = value if isinstance(value, list) else [value]
    return all(isinstance(item, _SCALARS) for item in items)


def _properties(tool: BaseTool) -> Mapping[str, Any]:
    # `args` raises for a JSON Schema that lists no properties.
    schema = tool.args_schema
    return (schema.get("properties") or {}) if isinstance(schema, dict) else tool.args
