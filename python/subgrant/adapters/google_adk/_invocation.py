"""One message's way through ADK's agents. ADK names no parent, so the session's events tell it.

A session's branch has one line of control, in which an agent is live at most once. So each
hand-off within a branch carries the branch as its call id, and is found again after a restart.
"""

from __future__ import annotations

import json
from collections.abc import AsyncGenerator, Iterable
from contextlib import AbstractContextManager, ExitStack, aclosing
from contextvars import ContextVar
from typing import Any

from google.adk.agents import BaseAgent, InvocationContext, LlmAgent
from google.adk.agents.context import Context
from google.adk.events import Event
from google.adk.plugins import PluginManager

from subgrant._errors import AuthorityDenied, AuthorityError
from subgrant.adapters._kit import Kit, Step, Team, Turn, iterate_async
from subgrant.adapters._kit.streams import Setting
from subgrant.adapters.google_adk._origin import answer_in, said_in

_current: ContextVar[Invocation | None] = ContextVar("subgrant invocation", default=None)


class Invocation:
    # Set by `run`.
    team: Team

    def __init__(self, kit: Kit, manager: PluginManager, top: Any) -> None:
        self.kit, self._manager, self._top = kit, manager, top
        # An inner runner's session is not the app's, so nothing could resume a pause in it.
        self.can_pause = not kit.here().actor.is_in_conversation
        # The task delegations that were refused, by call id, until the model is told.
        self.refused: dict[str | None, Step] = {}
        self._task: str | None = None
        self._started: dict[tuple[str | None, str], Turn] = {}

    @staticmethod
    def of(context: InvocationContext) -> Invocation | None:
        found = _current.get()
        return found if found and found._manager is context.plugin_manager else None

    async def run(
        self, events: AsyncGenerator[Any, None], message: Any, session_id: str | None
    ) -> AsyncGenerator[Any, None]:
        """Take ADK's events with this as the current invocation, then free its agents' places."""
        try:
            with ExitStack() as stack:
                said = self.kit.input_for(said_in(message), only_talks=_only_talks(self._top))
                outermost = await self._begin(stack, said, f"{session_id}/")
                async with aclosing(iterate_async(events, self._scope)) as scoped:
                    async for event in scoped:
                        if outermost.hears_user:
                            outermost.answered(answer_in(event))
                        yield event
        except (AuthorityDenied, AuthorityError) as error:
            if self.kit.raises and self.can_pause:
                # As ADK reports anything else that a plugin raises.
                raise RuntimeError(f"subgrant stopped the run: {error}") from error
            raise

    async def _begin(self, stack: ExitStack, said: str | None, place: str) -> Team:
        kit, name = self.kit, self._top.name
        self.team = outermost = kit.team(name, input=said)
        # The user's words are no task, and stay out of the ledger.
        self._task = None if self.team.is_top else said
        if self.team.is_top and isinstance(self._top, BaseAgent):
            kit.name_top(name)
        elif self.team.is_top:
            # A workflow is no agent, so its name counts only where the policy lists it.
            workflow = await kit.start_async(name, call_id=place, is_guess=True)
            if workflow.guard != self.team.guard:
                workflow.is_paused = True
                stack.enter_context(workflow.closing())
                with workflow.scope():
                    self.team = kit.team(None)
        stack.enter_context(self.team.closing())
        stack.callback(self._leave)
        return outermost

    def _leave(self) -> None:
        """Those still live are in a chat, await an answer, or were cut short and may resume."""
        for turn in reversed(self._started.values()):
            turn.is_paused = self.can_pause
            turn.end()

    def _scope(self) -> AbstractContextManager[None]:
        return Setting(_current, self, self.team.scope())

    def start(self, context: Context, agent: BaseAgent) -> Turn:
        """The turn of a starting agent. ADK starts it again on each message and each resume."""
        name, branch = agent.name, context.branch
        if name == self._top.name and _only_talks(agent) and self.kit.excuses(name):
            return self.kit.nobody()
        place = _place(context, branch)
        spoken = (e for e in reversed(context.session.events) if e.branch == branch)
        last = next((e for e in spoken if e.content or e.actions.transfer_to_agent), None)
        if self.team.guard is None:
            turn = self.kit.nobody()
        elif last and last.actions.transfer_to_agent == name:
            turn = self._find(context, branch, last.author).transfer(name, call_id=place)
        elif (found := self._find(context, branch, name)).guard and not found.has_ended():
            turn = found
        else:
            turn = self._enter(context, agent, place)
        turn.remember((place, name))
        self._started[branch, name] = turn
        return turn

    def started(self, branch: str | None, name: str) -> Turn | None:
        return self._started.get((branch, name))

    def end(self, context: Context, agent: BaseAgent) -> None:
        """Complete an agent whose part is over. This may wait for the store.

        A sub-agent in a chat may be spoken to again. The top agent starts afresh for each message,
        which another process may get, so it must not keep its place.
        """
        if (turn := self.started(context.branch, agent.name)) is None:
            return
        events = reversed(context.session.events)
        own = (e for e in events if (e.author, e.branch) == (agent.name, context.branch))
        last = next((event for event in own if event.content), None)
        if agent.name == self._top.name and self.team.is_top:
            others = (each for each in self._started.values() if each is not turn)
            if not (last and _goes_on(last)) and all(each.has_ended() for each in others):
                turn.end()
            return
        if last is None:
            return
        in_chat = isinstance(agent.parent_agent, LlmAgent | None)
        is_step = not in_chat or getattr(agent, "mode", None) == "single_turn"
        answered = [response.name for response in last.get_function_responses()]
        if "finish_task" in answered or (is_step and not _goes_on(last)):
            turn.end()

    def acting(self, context: Context) -> Turn:
        """Who makes a tool call. This may wait for the store."""
        if context.node:
            return self.kit.here()
        return self._find(context, context.branch, context.agent_name)

    def delegate(self, context: Context, agent: str, args: Any, call_id: str | None) -> Step:
        task = args.get("request") if isinstance(args, dict) else None
        task = task if isinstance(task, str) else json.dumps(args, default=str)
        return self.acting(context).delegate(agent, task, call_id)

    def offer(self, context: Context, agent: str) -> Step:
        return self.acting(context).offer(agent, _place(context, context.branch))

    def _enter(self, context: Context, agent: BaseAgent, place: str) -> Turn:
        name, branch = agent.name, context.branch
        if caller := _caller(context, branch, name):
            return self._find(context, *caller[:2]).start(name, call_id=caller[2])
        # A parent that is no LlmAgent starts its children itself, on its branch or below it.
        above = agent.parent_agent
        for outer in _outward(branch) if above and not isinstance(above, LlmAgent) else ():
            if above and (parent := self._find(context, outer, above.name)).guard:
                return parent.start(name, call_id=place)
        first, *rest = _transfers_to(context, name)
        host = self.team if rest else self.kit.here()
        # With no call id, the top agent gets back a node whose call was held in another session.
        is_top = self.team.is_top and first == self._top.name
        turn = host.start(first, self._task, call_id=None if is_top else place)
        for each in rest:
            turn.remember((place, first))
            self._started[branch, first] = turn
            turn, first = turn.transfer(each, call_id=place), each
        return turn

    def _find(self, context: Context, branch: str | None, name: str) -> Turn:
        """Nobody, if this agent has not started on this branch."""
        kit, place = self.kit, _place(context, branch)
        if turn := self.team.recall((place, name)):
            return turn
        with self.team.scope():
            turn = kit.reclaim(name, place)
            # After a restart, only the ledger knows the agents of a resumed conversation.
            if turn is None and (caller := _caller(context, branch, name)):
                turn = kit.reclaim(name, caller[2])
            if turn is None and self.team.is_top and self.team.is_called(name):
                turn = self.team.start(name)
            return turn or kit.nobody()


def _goes_on(last: Event) -> bool:
    """Whether the agent whose last event this is awaits an answer, or has passed control on."""
    actions = last.actions
    waits = actions.requested_tool_confirmations or actions.requested_auth_configs
    return bool(last.long_running_tool_ids or waits or actions.transfer_to_agent)


def _only_talks(agent: BaseAgent) -> bool:
    """As a judge in a callback or a plugin does. With a parent, it could transfer."""
    if type(agent) is not LlmAgent:
        return False
    return not (agent.tools or agent.sub_agents or agent.parent_agent or agent.code_executor)


def _place(context: Context, branch: str | None) -> str:
    return f"{context.session.id}/{branch or ''}"


def _outward(branch: str | None) -> Iterable[str | None]:
    parts = branch.split(".") if branch else []
    return (".".join(parts[:length]) or None for length in range(len(parts), -1, -1))


def _transfers_to(context: Context, name: str) -> list[str]:
    """The agents through which control came to `name`, for a session that a new run carries on."""
    chain: list[str] = []
    for event in context.session.events:
        if event.branch == context.branch and (receiver := event.actions.transfer_to_agent):
            chain = chain[: chain.index(event.author)] if event.author in chain else []
            chain = [*chain, event.author, receiver]
            chain = chain[: chain.index(receiver) + 1]
    return chain if chain[-1:] == [name] else [name]


def _caller(context: Context, branch: str | None, name: str) -> tuple[str | None, str, str] | None:
    """The branch, agent and call that started `name`, whose own branch ends in `name@<call id>`."""
    for event in reversed(context.session.events) if branch and f"{name}@" in branch else ():
        for call in event.get_function_calls():
            if call.id and f".{branch}".endswith(f".{name}@{call.id}"):
                return event.branch, event.author, call.id
    return None
