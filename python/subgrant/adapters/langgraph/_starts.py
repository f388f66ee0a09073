"""Wrappers for the methods through which every agent's work passes."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import aclosing
from functools import partial
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphInterrupt

from subgrant._frames import frames, note_agent
from subgrant.adapters._kit import Kit, iterate, iterate_async
from subgrant.adapters.langgraph._invocation import (
    Body,
    Invocation,
    LeftAlone,
    inside,
    kit_for,
    place,
)
from subgrant.adapters.langgraph._positions import Position
from subgrant.adapters.langgraph._shapes import ON_A_SERVER, Shape
from subgrant.adapters.langgraph._words import said

Method = Callable[..., Any]
Begin = Callable[[], Invocation]


def graph_stream(stream: Method) -> Method:
    """A stream starts when it is first read. One that was made in a run is guarded even so."""

    def guarded(graph: Any, input: Any, config: Any = None, **options: Any) -> Iterator[Any]:
        return read(kit_for(graph), graph, input, config, options)

    def read(
        made_under: Kit | None, graph: Any, input: Any, config: Any, options: dict[str, Any]
    ) -> Iterator[Any]:
        items = stream(graph, input, config, **options)
        if (kit := kit_for(graph) or made_under) is not None:
            shape = Shape.of(graph)
            items = _guard(
                kit, shape, partial(_begin_graph, kit, shape, graph, input, config), items
            )
        yield from items

    return guarded


def graph_stream_async(stream: Method) -> Method:
    def guarded(
        graph: Any, input: Any, config: Any = None, **options: Any
    ) -> AsyncGenerator[Any, None]:
        return read(kit_for(graph), graph, input, config, options)

    async def read(
        made_under: Kit | None, graph: Any, input: Any, config: Any, options: dict[str, Any]
    ) -> AsyncGenerator[Any, None]:
        items = stream(graph, input, config, **options)
        if (kit := kit_for(graph) or made_under) is not None:
            shape = Shape.of(graph)
            begin = partial(_begin_graph, kit, shape, graph, input, config)
            items = _guard_async(kit, shape, begin, items)
        async with aclosing(items):
            async for item in items:
                yield item

    return guarded


def noting_ends(suppress_interrupt: Method) -> Method:
    """Only some stream modes report a graph's output, or the interrupt that it swallows."""

    def noting(loop: Any, kind: Any, error: Any, traceback: Any) -> Any:
        if isinstance(error, GraphInterrupt) and isinstance(here := place.get(), Invocation):
            here.is_paused = True
        is_swallowed = suppress_interrupt(loop, kind, error, traceback)
        _noting_answer(loop.output)
        return is_swallowed

    return noting


def _noting_answer(output: Any) -> Any:
    if isinstance(here := place.get(), Invocation):
        here.answered(output)
    return output


def remote_graph(start: Method) -> Method:
    def refusing(graph: Any, *args: Any, **kwargs: Any) -> Any:
        if (kit := kit_for(graph)) is not None:
            body = place.get()
            name = (body.agent if isinstance(body, Body) else None) or graph.get_name()
            kit.refuse_unguardable({name: ON_A_SERVER})
        return start(graph, *args, **kwargs)

    return refusing


def executor_call(call: Method) -> Method:
    def guarded(executor: Any, inputs: Any, run_manager: Any = None) -> Any:
        def once() -> Iterator[Any]:
            yield _noting_answer(call(executor, inputs, run_manager))

        (result,) = _executor_items(executor, inputs, once(), _guard)
        return result

    return guarded


def executor_call_async(call: Method) -> Method:
    async def guarded(executor: Any, inputs: Any, run_manager: Any = None) -> Any:
        async def once() -> AsyncGenerator[Any, None]:
            yield _noting_answer(await call(executor, inputs, run_manager))

        (result,) = [each async for each in _executor_items(executor, inputs, once(), _guard_async)]
        return result

    return guarded


def executor_steps(steps: Method) -> Method:
    return lambda it: _executor_items(it.agent_executor, it.inputs, steps(it), _guard)


def executor_steps_async(steps: Method) -> Method:
    return lambda it: _executor_items(it.agent_executor, it.inputs, steps(it), _guard_async)


def _executor_items(executor: Any, inputs: Any, items: Any, guard: Method) -> Any:
    if (kit := kit_for(executor)) is None:
        return items
    shape = Shape(executor.name, is_prebuilt=True, tools=list(executor.tools))
    text = said(kit, inputs.get("input"))
    begin = partial(Invocation, kit, shape, Position.here(), text)
    return guard(kit, shape, begin, items)


def _begin_graph(
    kit: Kit, shape: Shape, graph: Any, input: Any, given: RunnableConfig | None
) -> Invocation:
    return Invocation(kit, shape, Position.of(graph, input, given), said(kit, input))


def _is_left_to_langflow(kit: Kit, shape: Shape) -> bool:
    if not (kit.is_adopter and shape.has_langflow_guard):
        return False
    # It takes no turn here, but a tool that runs it still returns a model's text.
    note_agent(frames.get().values())
    return True


def _guard(kit: Kit, shape: Shape, begin: Begin, items: Iterator[Any]) -> Iterator[Any]:
    if _is_left_to_langflow(kit, shape):
        yield from iterate(items, partial(inside, LeftAlone()))
        return
    invocation = begin()
    with invocation.closing():
        yield from iterate(items, invocation.scope)


async def _guard_async(
    kit: Kit, shape: Shape, begin: Begin, items: AsyncGenerator[Any, None]
) -> AsyncGenerator[Any, None]:
    if _is_left_to_langflow(kit, shape):
        async with aclosing(iterate_async(items, partial(inside, LeftAlone()))) as scoped:
            async for item in scoped:
                yield item
        return
    invocation = await kit.off_loop(begin)
    with invocation.closing():
        async with aclosing(iterate_async(items, invocation.scope)) as scoped:
            async for item in scoped:
                yield item
