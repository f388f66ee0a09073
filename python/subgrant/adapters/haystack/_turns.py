"""Where Haystack's agents start and end, and what they are called."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, NamedTuple

from haystack.components.agents import Agent

from subgrant.adapters._kit import Kit, Turn
from subgrant.adapters._kit.classes import (
    excused,
    has_started,
    keeping_mark,
    wrap_subclasses,
)
from subgrant.adapters._kit.extend import require, wrap_once
from subgrant.adapters._kit.marks import kit_of
from subgrant.adapters.haystack._words import MODULE, answered, said_in


class Place(NamedTuple):
    """An agent has no name, so it takes one from where it is used."""

    name: str | None
    # Whether it is a tool or a component, and so cannot stand for the policy's root.
    is_nested: bool


def install() -> None:
    require(Agent, "run", "run_async")
    wrap_subclasses(Agent, "run", _starting)
    wrap_subclasses(Agent, "run_async", _starting_async)
    wrap_once(Agent, "clone", _cloning)


def places_of(agent: Any) -> tuple[Place, ...]:
    """Where `protect` found it."""
    places: tuple[Place, ...] = vars(agent).get("_subgrant_places", ())
    return places


def add_place(agent: Any, place: Place) -> None:
    if place not in places_of(agent):
        vars(agent)["_subgrant_places"] = (*places_of(agent), place)


def hosted_tools(generator: Any, given: Any = None) -> dict[str, str]:
    """`given` is the `generation_kwargs` of one run."""
    settings = getattr(generator, "generation_kwargs", None) or {}
    lists = [getattr(generator, "tools", None), settings.get("tools"), (given or {}).get("tools")]
    specs = [each for tools in lists if isinstance(tools, list) for each in tools]
    hosted = [s for s in specs if isinstance(s, dict) and s.get("type", "function") != "function"]
    return {str(s.get("name", s["type"])): "the model's provider runs it" for s in hosted}


def _starting(run: Callable[..., Any]) -> Callable[..., Any]:
    def starting(agent: Any, *args: Any, **options: Any) -> Any:
        kit = _kit_to_start(agent)
        with _start(kit, agent, args, options).running() if kit else nullcontext() as turn:
            return answered(turn, run(agent, *args, **options))

    return starting


def _starting_async(run: Callable[..., Any]) -> Callable[..., Any]:
    async def starting(agent: Any, *args: Any, **options: Any) -> Any:
        kit = _kit_to_start(agent)
        turn = await kit.off_loop(_start, kit, agent, args, options) if kit else None
        with turn.running() if turn else nullcontext():
            return answered(turn, await run(agent, *args, **options))

    return starting


def _kit_to_start(agent: Any) -> Kit | None:
    return None if has_started(agent) else kit_of(agent, MODULE)


def _start(kit: Kit, agent: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Turn:
    here = kit.here()
    name, is_nested = _place(here, agent)
    hosted = hosted_tools(agent.chat_generator, options.get("generation_kwargs"))
    kit.refuse_unguardable(hosted, name)
    only_talks = not (agent.tools or options.get("tools") or hosted)
    if only_talks and (turn := excused(kit, agent, name)):
        return turn
    inputs = {**options, "messages": args[0]} if args else options
    said = kit.input_for(said_in(inputs), only_talks=only_talks)
    return here.start(name, said, owner=agent, nested=is_nested)


def _place(here: Turn, agent: Any) -> Place:
    if places := places_of(agent):
        awaited = (each for each in places if each.name and here.is_called(each.name))
        return next(awaited, places[0])
    require(agent, "__haystack_added_to_pipeline__")
    if pipeline := agent.__haystack_added_to_pipeline__:
        return Place(pipeline.get_component_name(agent), is_nested=True)
    return Place(None, is_nested=False)


def _cloning(clone: Callable[..., Any]) -> Callable[..., Any]:
    def cloning(agent: Any, **overrides: Any) -> Any:
        made = keeping_mark(clone)(agent, **overrides)
        for place in places_of(agent):
            add_place(made, place)
        return made

    return cloning
