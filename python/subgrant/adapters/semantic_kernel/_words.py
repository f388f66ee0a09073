"""The user's words in Semantic Kernel: messages in that role, and a person's responses."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any
from weakref import WeakValueDictionary

from semantic_kernel.agents.orchestration.group_chat import GroupChatManagerActor
from semantic_kernel.agents.orchestration.handoffs import HandoffAgentActor
from semantic_kernel.contents import AuthorRole, ChatHistory, ChatMessageContent, TextContent

from subgrant.adapters._kit import Messages, Team
from subgrant.adapters._kit.extend import wrap_once

_RENDERED = "_subgrant_is_rendered"
# By the topic that the actors of one invocation of an orchestration share.
_teams: WeakValueDictionary[str, Team] = WeakValueDictionary()


def install() -> None:
    wrap_once(ChatHistory, "from_rendered_prompt", _marking_rendered)
    for actor in (GroupChatManagerActor, HandoffAgentActor):
        wrap_once(actor, "_call_human_response_function", _hearing_responses)


def said_in(given: Any) -> Messages:
    """`given` is text, a message, a list of those or a `ChatHistory`."""
    return Messages(filter(None, _texts(given)))


def listen_to(orchestration: Any, team: Team) -> None:
    """Have the team told of a person's responses. `orchestration` is a copy for one invocation."""
    prepare = orchestration._prepare

    def preparing(*args: Any, internal_topic_type: str, **options: Any) -> Any:
        _teams[internal_topic_type] = team
        return prepare(*args, internal_topic_type=internal_topic_type, **options)

    orchestration._prepare = preparing


def _texts(given: Any) -> Iterator[str]:
    if isinstance(given, str):
        yield given
    elif isinstance(given, list | tuple):
        for each in given:
            yield from _texts(each)
    elif isinstance(given, ChatHistory) and _RENDERED not in vars(given):
        yield from _texts(given.messages)
    elif isinstance(given, ChatMessageContent) and given.role == AuthorRole.USER:
        yield "\n".join(each.text for each in given.items if isinstance(each, TextContent))


def _marking_rendered(parse: Callable[..., Any]) -> Callable[..., Any]:
    """A rendered template is in the user's role, with whatever its functions have fetched."""

    def marking(*args: Any, **kwargs: Any) -> Any:
        history = parse(*args, **kwargs)
        vars(history)[_RENDERED] = True
        return history

    return marking


def _hearing_responses(ask: Callable[..., Any]) -> Callable[..., Any]:
    async def hearing(actor: Any) -> Any:
        response = await ask(actor)
        if team := _teams.get(actor._internal_topic_type):
            team.told(said_in(response))
        return response

    return hearing
