"""The turn of each Strands agent, swarm and graph."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing
from contextvars import ContextVar
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from strands import Agent
from strands.agent import AgentResult
from strands.agent import agent as agent_module
from strands.multiagent import MultiAgentBase, Swarm
from strands.multiagent.graph import Graph

from subgrant._frames import frames, note_agent
from subgrant.adapters._kit import Kit, Messages, Turn, adopt
from subgrant.adapters._kit.extend import require, require_own, wrap_once
from subgrant.adapters._kit.marks import kit_of
from subgrant.adapters._kit.workflows import listener

MODULE = "subgrant.adapters.strands"
PAUSES = "_subgrant_pauses"

Events = AsyncGenerator[Any, None]


@dataclass(frozen=True)
class Caller:
    """The tool call whose body is running."""

    turn: Turn
    tool: str
    # Whether the tool is Strands' own way to run one agent, whose hand-off is already made.
    is_agent_tool: bool


caller: ContextVar[Caller | None] = ContextVar("subgrant strands caller", default=None)


def install() -> None:
    require(agent_module, "_DEFAULT_AGENT_NAME")
    for runner in (Agent, Swarm, Graph):
        require_own(runner, "stream_async")
    wrap_once(Agent, "stream_async", _taking_a_turn)
    wrap_once(Swarm, "stream_async", _hosting_a_team)
    wrap_once(Graph, "stream_async", _hosting_a_team)
    try:
        remote = import_module("strands.agent.a2a_agent")
    except Exception:
        # The A2A package is missing, or is not one that Strands can use. So neither can the app.
        return
    wrap_once(remote.A2AAgent, "_send_message", _refusing)


def unguardable(runners: Iterable[Any]) -> dict[str, str]:
    remote = (each for each in runners if not isinstance(each, Agent | MultiAgentBase))
    names = (name_of(each) or type(each).__name__ for each in remote)
    return dict.fromkeys(names, "it has no tool middleware")


def name_of(agent: Any) -> str | None:
    name = getattr(agent, "name", None)
    return None if name == agent_module._DEFAULT_AGENT_NAME else name


async def start(kit: Kit, agent: Any, prompt: object = None) -> Turn:
    here, call = kit.here(), _caller(kit)
    name, may_pause = name_of(agent), vars(agent).get(PAUSES, False)
    named_by_model = False
    if call and call.is_agent_tool:
        # With no name, it takes the child that was made for the call.
        name, may_pause = None, call.turn.may_pause
    elif call and _lets_through(kit, call):
        name = call.tool
    elif here.team:
        name = name or _node_id(here.team.owner, agent)
        # Strands' `swarm` and `graph` tools build a team as the model describes it.
        named_by_model = not here.team.is_top
    said = kit.input_for(_said_in(prompt), only_talks=not agent.tool_names)
    turn = await here.start_async(name, said, owner=agent, named_by_model=named_by_model)
    turn.may_pause = may_pause
    return turn


def _taking_a_turn(original: Any) -> Any:
    async def stream_async(agent: Any, prompt: Any = None, *args: Any, **kwargs: Any) -> Events:
        kit, events = kit_of(agent, MODULE), original(agent, prompt, *args, **kwargs)
        top = None
        if kit and not _only_talks(kit, agent):
            turn = await start(kit, agent, prompt)
            events, top = turn.stream_async(_noting_the_result(turn, events)), turn.team or turn
        elif kit:
            top = listener(kit, name_of(agent))
        async with aclosing(events):
            async for event in events:
                if top and top.hears_user and isinstance(event.get("result"), AgentResult):
                    _answered(top, event["result"])
                yield event

    return stream_async


def _hosting_a_team(original: Any) -> Any:
    async def stream_async(runner: Any, task: Any, *args: Any, **kwargs: Any) -> Events:
        kit, events = kit_of(runner, MODULE), original(runner, task, *args, **kwargs)
        if kit and not _lets_through(kit, _caller(kit)):
            kit.refuse_unguardable(unguardable(node.executor for node in runner.nodes.values()))
            peers = list(runner.nodes) if isinstance(runner, Swarm) else []
            team = kit.team(_first_member(runner), peers, id(runner), _said_in(task))
            team.owner = runner
            events = team.stream_async(_noting_the_result(team, events))
        async with aclosing(events):
            async for event in events:
                yield event

    return stream_async


def _refusing(original: Any) -> Any:
    def send_message(agent: Any, *args: Any, **kwargs: Any) -> Any:
        # A remote agent's answer is a model's text, as any other's is.
        note_agent(frames.get().values())
        if (kit := adopt(MODULE)) and not _lets_through(kit, _caller(kit)):
            kit.refuse_unguardable(unguardable([agent]))
        return original(agent, *args, **kwargs)

    return send_message


async def _noting_the_result(turn: Turn, events: Events) -> Events:
    async with aclosing(events):
        async for event in events:
            if "result" in event:
                turn.raise_if_stopped()
                turn.is_paused = bool(event["result"].interrupts)
            yield event


def _answered(top: Turn, result: AgentResult) -> None:
    texts = [block.get("text") for block in result.message.get("content", ())]
    top.answered([*texts, result.structured_output])


def _caller(kit: Kit) -> Caller | None:
    """The call that this code is the body of, unless another agent has started in between."""
    call = caller.get()
    return call if call and call.turn is kit.turn() else None


def _lets_through(kit: Kit, call: Caller | None) -> bool:
    """Whether `unguarded` names this tool, and so accepts the agents that it builds."""
    return call is not None and kit.is_adopter and call.tool in kit.unguarded


def _only_talks(kit: Kit, agent: Any) -> bool:
    """Whether this is a helper with no tools, such as a steering judge, which needs no policy.

    If it is given a tool later, each call is a turn of its own.
    """
    call = _caller(kit)
    return not agent.tool_names and kit.excuses(name_of(agent) or (call.tool if call else None))


def _first_member(runner: Any) -> str | None:
    if isinstance(runner, Swarm):
        return str(runner.entry_point.name if runner.entry_point else next(iter(runner.nodes)))
    if len(runner.entry_points) != 1:
        return None
    (entry,) = runner.entry_points
    return name_of(entry.executor) or str(entry.node_id)


def _node_id(runner: Any, agent: Any) -> str | None:
    """With no name at all, each node would act as the team's host."""
    nodes = runner.nodes if isinstance(runner, Swarm | Graph) else {}
    return next((node_id for node_id, node in nodes.items() if node.executor is agent), None)


def _said_in(prompt: object) -> Messages:
    """The words of a prompt: a string, content blocks, responses to interrupts, or messages.

    Of messages only the last counts, since Strands keeps its summaries in the user's role.
    """
    if not isinstance(prompt, list):
        return Messages([prompt] if isinstance(prompt, str) else [])
    blocks = [each for each in prompt if isinstance(each, dict)]
    if blocks and "role" in blocks[-1]:
        return _said_in(blocks[-1].get("content") if blocks[-1]["role"] == "user" else None)
    # Such a message is the agent's own, with whatever text stands beside the result.
    if any("toolResult" in block for block in blocks):
        return Messages()
    return Messages(text for text in map(_text_of, blocks) if isinstance(text, str))


def _text_of(block: dict[str, Any]) -> object:
    if response := block.get("interruptResponse"):
        return response.get("response")
    if guarded := block.get("guardContent", {}).get("text"):
        return None if "grounding_source" in guarded.get("qualifiers", ()) else guarded.get("text")
    return block.get("text")
