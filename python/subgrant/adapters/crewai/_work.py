"""One CrewAI agent at work on a task or a message."""

from __future__ import annotations

import threading
from collections.abc import Iterable
from contextvars import ContextVar
from typing import Any

from crewai import Agent
from crewai.lite_agent import LiteAgent

from subgrant._errors import AuthorityError
from subgrant.adapters._kit import Kit, Turn, adopt
from subgrant.adapters.crewai._marks import marked

MODULE = "subgrant.adapters.crewai"


class Work:
    """Its turn starts at its first tool call, so an agent that only talks needs no policy.

    CrewAI makes such agents by itself, to plan and to judge a guardrail.
    """

    def __init__(self, kit: Kit, agent: Any, crew: Any, task: str | None) -> None:
        self.kit, self.agent, self._task = kit, agent, task
        self.host = kit.here()
        self.is_sub_agent = self.host.actor.is_in_conversation
        self._is_nested = running_flow.get() is not None or _takes_turns(crew)
        self._turn: Turn | None = None
        self._refusal: AuthorityError | None = None
        # Parallel calls ask for the turn from several threads.
        self._lock = threading.Lock()

    def turn(self) -> Turn:
        """Raises `AuthorityError` if the agent is refused."""
        with self._lock:
            if self._turn is None:
                self._turn = self._start()
            return self._turn

    @property
    def stop(self) -> Exception | None:
        """Why it must not go on. A refused sub-agent stops, so that its parent is told."""
        if self._turn is not None:
            return self._turn.stop
        is_stopped = self.kit.raises or self.is_sub_agent
        return self._refusal if self._refusal and is_stopped else self.host.stop

    def end(self) -> None:
        if self._turn is not None:
            # The same agent may take a later task, and its budgets and approvals carry over.
            self._turn.is_paused = not self.is_sub_agent
            self._turn.end()

    def close(self) -> None:
        """`end`, and then raise a stop."""
        self.end()
        if self._turn is not None:
            self._turn.close()
        elif stop := self.stop:
            raise stop

    def _start(self) -> Turn:
        call_id = None if self.is_sub_agent else "crew"
        name = role_of(self.agent)
        try:
            return self.host.start(name, self._task, call_id=call_id, nested=self._is_nested)
        except AuthorityError as error:
            self._refusal = error
            raise


# The kit of the protected flow that this code runs in.
running_flow: ContextVar[Kit | None] = ContextVar("subgrant flow", default=None)
current_work: ContextVar[Work | None] = ContextVar("subgrant work", default=None)


def work_of(agent: Any) -> Work | None:
    work = current_work.get()
    return work if work and work.agent is agent else None


def kit_for(agent: Any, crew: Any) -> Kit | None:
    flow = running_flow.get()
    return marked(agent, crew) or (flow.adopter if flow else adopt(MODULE))


def role_of(agent: Any) -> str:
    """The role as written, since a kickoff's inputs must not choose an agent's permissions."""
    return " ".join((getattr(agent, "_original_role", None) or agent.role).split())


def unguardable(agents: Iterable[Any]) -> dict[str, str]:
    foreign = (each for each in agents if not isinstance(each, Agent | LiteAgent) or each.a2a)
    return {role_of(each): "it works outside CrewAI's tool hooks" for each in foreign}


def _takes_turns(crew: Any) -> bool:
    """Where several agents take tasks in turn, the crew itself is their parent."""
    return bool(crew) and not crew.manager_agent and len({id(t.agent) for t in crew.tasks}) > 1
