"""One `Runner.run`: who has control of it, from its first agent through each handoff."""

from __future__ import annotations

import copy
import inspect
from collections.abc import AsyncIterator, Callable, Hashable
from contextlib import asynccontextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from typing import Any

from agents import Agent, Handoff, RunState

from subgrant._errors import AuthorityError
from subgrant.adapters._kit import Kit, Messages, Step, Team, Turn
from subgrant.adapters._kit.marks import kit_of, marked

MODULE = "subgrant.adapters.openai_agents"
# On a protected agent: the names of those that were passed to `protect`, and that reach it.
TOPS = "_subgrant_tops"

_current: ContextVar[Conversation | None] = ContextVar("subgrant conversation", default=None)


def turn_of(agent: Any) -> Turn | None:
    """Who makes this agent's calls. None for one that nobody protected, outside a run."""
    conversation, kit = _current.get(), marked(agent)
    if kit and (conversation is None or conversation.kit.gate is not kit.gate):
        return kit.nobody()
    if conversation is None:
        return None
    return conversation.holder if conversation.name == agent.name else conversation.kit.nobody()


def current() -> Conversation | None:
    return _current.get()


@asynccontextmanager
async def conversing(agent: Agent[Any], input: Any) -> AsyncIterator[Conversation | None]:
    """Run the block as a conversation that starts at `agent`, or that resumes a `RunState`."""
    if isinstance(input, RunState):
        agent = input._current_agent or agent
    kit = kit_of(agent, MODULE)
    conversation = Conversation(kit, agent, input) if kit else None
    token = _current.set(conversation)
    try:
        if conversation is None:
            yield None
            return
        if _only_talks(agent) and conversation.kit.excuses(agent.name):
            # Nobody has control, so a tool that a hook adds later is denied.
            with conversation.team.running():
                yield conversation
            return
        with conversation.team.closing():
            conversation.under_way.add(conversation)
            try:
                await conversation.team.off_loop(conversation.begin)
                with conversation.first.scope():
                    yield conversation
            finally:
                conversation.under_way.discard(conversation)
                conversation.end()
    finally:
        _current.reset(token)


def _only_talks(agent: Agent[Any]) -> bool:
    """As a guardrail's agent does. A subclass, such as a sandbox's, may have tools elsewhere."""
    return type(agent) is Agent and not (agent.tools or agent.mcp_servers or agent.handoffs)


class Conversation:
    def __init__(self, kit: Kit, agent: Agent[Any], input: Any) -> None:
        self.kit, self.name, self._input = kit, agent.name, input
        self._said = kit.input_for(_said(input), only_talks=_only_talks(agent))
        self.team = _team(kit, agent, self._said)
        # The call id of its transfers, by which a later turn finds who had control.
        self.place = f"handoff below {self.team.guard.node_id if self.team.guard else None}"
        # Conversations with one place share the nodes that their transfers lead to.
        self.under_way: set[Conversation] = kit.table().setdefault(
            (Conversation, self.place), set()
        )
        self.first = self.holder = kit.nobody()
        self.is_paused = False
        # The calls that were refused ahead of their bodies, to be recorded only once.
        self.refused: dict[Hashable, Step] = {}
        self._continues_a_chain = False

    def begin(self) -> None:
        """Find the first agent's turn. This may wait for the store."""
        with self.team.scope():
            found = self._find_paused() or self.kit.reclaim(self.name, self.place)
        self._continues_a_chain = found is not None
        self.first = self.holder = found or self.team.start(self.name, self._said)
        self.first.name = self.name

    def note_hold(self, call_id: str) -> None:
        """Two live agents can have one name, so a resumed call says which of them made it."""
        self.holder.remember((self.place, self.name, call_id))

    def _find_paused(self) -> Turn | None:
        waiting = self._input.get_interruptions() if isinstance(self._input, RunState) else ()
        found = (self.kit.recall((self.place, self.name, each.call_id)) for each in waiting)
        return next((turn for turn in found if turn and not turn.has_ended()), None)

    def note_result(self, result: Any) -> None:
        self.is_paused = bool(result.interruptions)
        self.team.answered(result.final_output)

    def end(self) -> None:
        """After a handoff, the app's next turn starts from `last_agent`, which so stays live."""
        is_with_a_peer = self.holder.guard != self.first.guard
        if self.is_paused or is_with_a_peer or self._continues_a_chain:
            self.first.pause()
            self.holder.pause()
        else:
            self.first.end()


def _team(kit: Kit, agent: Agent[Any], said: Messages | None) -> Team:
    # A guardrail or a hook runs in the scope of the first agent, even after a handoff.
    outer = _current.get()
    is_in_a_hook = outer is not None and kit.here().actor is outer.first.actor
    with outer.holder.scope() if outer and is_in_a_hook else nullcontext():
        team = kit.team(agent.name, input=said)
    if team.is_top:
        for name in vars(agent).get(TOPS, ()):
            kit.name_top(name)
    return team


def _said(input: Any) -> Messages:
    """The text with the user's role. A hand-off's summary of the history has the assistant's."""
    if isinstance(input, RunState):
        input = input.pending_input
    if not isinstance(input, list):
        return Messages([input] if isinstance(input, str) else [])
    said = Messages()
    for item in input:
        if isinstance(item, dict) and item.get("role") == "user":
            content = item.get("content") or ""
            parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
            texts = (part["text"] for part in parts if part.get("type") in ("input_text", "text"))
            said.append("\n".join(texts))
    return said


def guarding_handoffs(execute: Callable[..., Any]) -> Callable[..., Any]:
    async def guarding(*, public_agent: Any, run_handoffs: list[Any], **options: Any) -> Any:
        if sender := turn_of(public_agent):
            run_handoffs = [
                replace(each, handoff=_guarded(sender, each.handoff)) for each in run_handoffs
            ]
        return await execute(public_agent=public_agent, run_handoffs=run_handoffs, **options)

    return guarding


def _guarded(sender: Turn, handoff: Handoff[Any, Any]) -> Handoff[Any, Any]:
    guarded = copy.copy(handoff)
    guarded.on_invoke_handoff = partial(_transfer, sender, handoff)
    guarded.failure_error_function = partial(_explain, sender, handoff)
    return guarded


async def _transfer(sender: Turn, handoff: Handoff[Any, Any], context: Any, arguments: str) -> Any:
    conversation = _current.get()
    place = conversation.place if conversation else None
    # A refusal comes before the user's `on_handoff`, but the sender ends only after it.
    if not (offer := await sender.offer_async(handoff.agent_name, place)):
        raise offer.error()
    with sender.scope():
        receiver = await handoff.on_invoke_handoff(context, arguments)
    # With no conversation the sender is nobody, whose offer was refused above.
    assert conversation is not None
    others = len(conversation.under_way) - 1
    holder = await sender.off_loop(
        sender.transfer_shared, receiver.name, conversation.place, others
    )
    conversation.holder, conversation.name = holder, receiver.name
    return receiver


async def _explain(sender: Turn, handoff: Handoff[Any, Any], context: Any, error: Exception) -> str:
    if isinstance(error, AuthorityError):
        return str(sender.refuse(error))
    if handoff.failure_error_function is None:
        raise error
    message = handoff.failure_error_function(context, error)
    return str(await message if inspect.isawaitable(message) else message)
