"""Tool calls that no agent's `_call_tool` makes: by a step, `predict_and_call` or a plain loop."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any

from llama_index.core.program import function_program
from llama_index.core.tools import FunctionTool, calling
from llama_index.core.tools.types import AsyncBaseTool, BaseTool
from llama_index.core.workflow import Context

from subgrant._tool import CHECKED_BY
from subgrant.adapters._kit import Step, adopt
from subgrant.adapters._kit.classes import wrap_subclasses
from subgrant.adapters._kit.extend import require, wrap_once
from subgrant.adapters.llama_index._calls import about, defaults_of, finish, refusal_of
from subgrant.adapters.llama_index._places import (
    MODULE,
    Body,
    Steps,
    in_starters_place,
    inside,
    offered_here,
    place,
)

Method = Callable[..., Any]


def install() -> None:
    require(AsyncBaseTool, "call", "acall")
    wrap_subclasses(BaseTool, "__call__", _deciding)
    wrap_subclasses(BaseTool, "call", _deciding)
    wrap_subclasses(BaseTool, "acall", _deciding_async)
    wrap_once(calling, "call_tool", _chosen_by_a_model)
    wrap_once(calling, "acall_tool", _chosen_by_a_model_async)


def _chosen_by_a_model(call: Method) -> Method:
    def chosen(*args: Any, **kwargs: Any) -> Any:
        with in_starters_place(), _as_steps():
            return call(*args, **kwargs)

    return chosen


def _chosen_by_a_model_async(call: Method) -> Method:
    async def chosen(*args: Any, **kwargs: Any) -> Any:
        with in_starters_place(), _as_steps():
            return await call(*args, **kwargs)

    return chosen


def _as_steps() -> AbstractContextManager[None]:
    kit = None if isinstance(place.get(), Steps) else adopt(MODULE)
    return inside(Steps(kit)) if kit else nullcontext()


def _deciding(call: Method) -> Method:
    def deciding(tool: Any, /, *args: Any, **kwargs: Any) -> Any:
        with in_starters_place():
            if (steps := _steps_that_call(tool)) is None:
                return call(tool, *args, **kwargs)
            given = _arguments(tool, args, kwargs)
            step = _decide(steps, tool, given)
            if not step:
                return refusal_of(step, tool, given)
            with _running(step):
                return finish(step, call(tool, *args, **kwargs))

    return deciding


def _deciding_async(call: Method) -> Method:
    async def deciding(tool: Any, /, *args: Any, **kwargs: Any) -> Any:
        with in_starters_place():
            if (steps := _steps_that_call(tool)) is None:
                return await call(tool, *args, **kwargs)
            given = _arguments(tool, args, kwargs)
            step = await _decide_async(steps, tool, given)
            if not step:
                return refusal_of(step, tool, given)
            with _running(step):
                return finish(step, await call(tool, *args, **kwargs))

    return deciding


def _steps_that_call(tool: Any) -> Steps | None:
    """None for a call that is checked elsewhere, or is no agent's."""
    steps = place.get()
    if not isinstance(steps, Steps):
        offered = offered_here()
        kit = adopt(MODULE) if offered and tool.metadata.name in offered else None
        if kit is None:
            return None
        steps = Steps(kit)
    function = tool.real_fn if isinstance(tool, FunctionTool) else None
    # Structured output is asked for as a tool, which only builds the answer.
    is_answer = getattr(function, "__module__", None) == function_program.__name__
    return None if is_answer or getattr(function, CHECKED_BY, None) is steps.kit.gate else steps


def _decide(steps: Steps, tool: Any, args: dict[str, Any]) -> Step:
    turn, name = steps.caller(), tool.metadata.get_name()
    return turn.call(name, args, None, defaults_of(tool), about=lambda: about(tool))


async def _decide_async(steps: Steps, tool: Any, args: dict[str, Any]) -> Step:
    turn, name = await steps.kit.off_loop(steps.caller), tool.metadata.get_name()
    return await turn.call_async(name, args, None, defaults_of(tool), about=lambda: about(tool))


@contextmanager
def _running(step: Step) -> Iterator[None]:
    with step.running(), inside(Body()):
        yield


def _arguments(tool: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """By name, without the `Context`. One that no name fits goes by its position."""
    names: list[str] = []
    if args and isinstance(tool, FunctionTool):
        with suppress(TypeError, ValueError):
            parameters = inspect.signature(tool.real_fn).parameters.values()
            names = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    if args and not names:
        names = list(tool.metadata.get_parameters_dict()["properties"])
    names = [name for name in names if name not in kwargs]
    names += [str(position) for position in range(len(names), len(args))]
    given = dict(zip(names, args, strict=False)) | kwargs
    return {name: value for name, value in given.items() if not isinstance(value, Context)}
