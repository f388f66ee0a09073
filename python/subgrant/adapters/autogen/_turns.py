"""Where AutoGen's agents and teams start and end."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable
from contextlib import AbstractContextManager, aclosing, nullcontext
from typing import Any
from weakref import WeakKeyDictionary

from autogen_agentchat.agents import (
    AssistantAgent,
    MessageFilterAgent,
    SocietyOfMindAgent,
    UserProxyAgent,
)
from autogen_agentchat.base import ChatAgent, Response, TaskResult
from autogen_agentchat.messages import BaseChatMessage, ToolCallSummaryMessage
from autogen_agentchat.teams import BaseGroupChat, Swarm
from autogen_core import AgentId, CancellationToken, MessageHandlerContext
from autogen_core.tools import StaticWorkbench

from subgrant.adapters._kit import Messages, Team, Turn
from subgrant.adapters._kit.classes import excused, has_started, wrap_subclasses
from subgrant.adapters._kit.extend import require, wrap_once
from subgrant.adapters._kit.marks import kit_of

MODULE = "subgrant.adapters.autogen"

# These call no tools. Any agent that they run starts in their place.
_TOOLLESS = (MessageFilterAgent, SocietyOfMindAgent, UserProxyAgent)
# The Core agent in whose handler each turn began, which for a team's member is its container.
handlers: WeakKeyDictionary[Turn, AgentId | None] = WeakKeyDictionary()


def install() -> None:
    require(ChatAgent, "on_messages", "on_messages_stream")
    wrap_subclasses(ChatAgent, "on_messages", _starting)
    wrap_subclasses(ChatAgent, "on_messages_stream", _starting_stream)
    wrap_once(BaseGroupChat, "run_stream", _starting_team)
    wrap_once(UserProxyAgent, "_get_input", _asking_a_person)


def unguardable(agent: Any) -> dict[str, str]:
    if isinstance(agent, (AssistantAgent, *_TOOLLESS)):
        return {}
    return {agent.name: f"a {type(agent).__name__} acts without a workbench"}


def current_handler() -> AgentId | None:
    """The Core agent whose message handler this code runs in."""
    try:
        return MessageHandlerContext.agent_id()
    except RuntimeError:
        return None


class _TeamToken(CancellationToken):
    """Carries a team to its members, since a shared runtime runs them in a context of its own."""

    def __init__(self, team: Team, plain: CancellationToken) -> None:
        super().__init__()
        self.team, self.plain = team, plain
        plain.add_callback(self.cancel)


def _scope_of(token: CancellationToken | None) -> AbstractContextManager[None]:
    return token.team.scope() if isinstance(token, _TeamToken) else nullcontext()


def _plain(value: Any) -> Any:
    return value.plain if isinstance(value, _TeamToken) else value


def _starting_team(run_stream: Callable[..., Any]) -> Callable[..., Any]:
    async def starting(chat: Any, **options: Any) -> AsyncIterator[Any]:
        token = options.get("cancellation_token")
        with _scope_of(token):
            team = _team(chat, options.get("task"))
        if team is None:
            events = run_stream(chat, **options)
        else:
            options["cancellation_token"] = _TeamToken(team, _plain(token) or CancellationToken())
            events = team.stream_async(run_stream(chat, **options))
        async with aclosing(events):
            async for event in events:
                if team and isinstance(event, TaskResult):
                    team.close()
                yield event

    return starting


def _team(chat: Any, task: Any) -> Team | None:
    if (kit := kit_of(chat, MODULE)) is None:
        return None
    names = [member.name for member in chat._participants]
    peers = names if isinstance(chat, Swarm) else ()
    team = kit.team(names[0], peers, chat._team_id, _said_in(task))
    # However a swarm stops, its next run starts at the same speaker, who must keep its chain.
    team.is_paused = bool(peers)
    return team


def _starting(on_messages: Callable[..., Any]) -> Callable[..., Any]:
    async def starting(agent: Any, *args: Any, **options: Any) -> Any:
        if (turn := await _start(agent, [*args, *options.values()])) is None:
            return await on_messages(agent, *args, **options)
        with turn.running():
            return _answered(turn, await _call_with_plain_token(on_messages, agent, args, options))

    return starting


def _starting_stream(stream: Callable[..., Any]) -> Callable[..., Any]:
    async def starting(agent: Any, *args: Any, **options: Any) -> AsyncIterator[Any]:
        if (turn := await _start(agent, [*args, *options.values()])) is None:
            events = stream(agent, *args, **options)
        else:
            events = turn.stream_async(_call_with_plain_token(stream, agent, args, options))
        async with aclosing(events):
            async for event in events:
                # Callers stop reading at the response.
                if turn and isinstance(event, Response):
                    _answered(turn, event)
                    turn.close()
                yield event

    return starting


def _call_with_plain_token(method: Any, agent: Any, args: Any, options: dict[str, Any]) -> Any:
    """An agent passes its token on to its sub-agents, which are not members of its team."""
    plain_options = {name: _plain(value) for name, value in options.items()}
    return method(agent, *map(_plain, args), **plain_options)


async def _start(agent: Any, given: list[Any]) -> Turn | None:
    """The arguments are told by their types, since a subclass may have a signature of its own."""
    if isinstance(agent, _TOOLLESS) or has_started(agent):
        return None
    token = next((each for each in given if isinstance(each, CancellationToken)), None)
    messages = next((each for each in given if isinstance(each, list | tuple)), None)
    with _scope_of(token):
        if (kit := kit_of(agent, MODULE)) is None:
            return None
        kit.refuse_unguardable(unguardable(agent), agent.name)
        only_talks = _only_talks(agent)
        said = kit.input_for(_said_in(messages), only_talks=only_talks)
        turn = excused(kit, agent, agent.name) if only_talks else None
        turn = turn or await kit.start_async(agent.name, said, owner=agent)
    handlers[turn] = current_handler()
    return turn


def _only_talks(agent: Any) -> bool:
    if not isinstance(agent, AssistantAgent) or agent._handoffs:
        return False
    return all(isinstance(each, StaticWorkbench) and not each._tools for each in agent._workbench)


def _said_in(task: Any) -> Messages:
    """What the user said in a task, which is text, a message or a list of messages."""
    if isinstance(task, str):
        return Messages([task])
    messages = task if isinstance(task, list | tuple) else [task]
    return Messages(each.to_text() for each in messages if _is_users(each))


def _is_users(message: Any) -> bool:
    """A message has no role but its source, and an agent too can be called "user"."""
    if not isinstance(message, BaseChatMessage) or isinstance(message, ToolCallSummaryMessage):
        return False
    return message.source.lower() == "user" and message.models_usage is None


def _answered(turn: Turn, response: Any) -> Any:
    top = turn.team or turn
    if top.hears_user and isinstance(response, Response):
        top.answered(response.chat_message.to_text())
    return response


def _asking_a_person(get_input: Callable[..., Any]) -> Callable[..., Any]:
    async def asking(proxy: Any, prompt: str, cancellation_token: Any) -> Any:
        answer = await get_input(proxy, prompt, cancellation_token)
        if isinstance(cancellation_token, _TeamToken):
            cancellation_token.team.told(answer)
        return answer

    return asking
