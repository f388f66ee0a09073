"""Which agent is acting, and the hand-offs that change it."""

from __future__ import annotations

import functools
from collections.abc import (
    Awaitable,
    Callable,
    Iterator,
)
from contextlib import AbstractContextManager, contextmanager
from typing import TypeVar

from subgrant._errors import AuthorityError
from subgrant._gate import NO_RUN
from subgrant._native import Guard
from subgrant._remote import off_loop, record_soon, settle
from subgrant.adapters._kit.memory import Memory
from subgrant.adapters._kit.streams import Scope

T = TypeVar("T")

# The root of a run with no policy, and so of a learned policy: whichever agent is on top.
ANY_ROOT = "root"
UNNAMED = "unnamed"


class Agents(Memory):
    def start(
        self, name: str | None, task: str = "", call_id: str | None = None, *, nested: bool = False
    ) -> Guard | None:
        """The guard of an agent that starts here: None outside a run, `AuthorityError` if refused.

        It is the current guard where that is the agent's own, and else a hand-off from it. A hook
        that asks more than once passes a `call_id`. Pass None for a name that the framework made
        up, and `nested` for an agent that is known not to be on top.
        """
        if (current := self.gate.current) is None:
            return None
        return self.own_guard(name, nested=nested) or self.spawn(
            current, name or UNNAMED, task, call_id
        )

    def own_guard(self, name: str | None, *, nested: bool = False) -> Guard | None:
        """The current guard, if an agent that starts here takes it. This never waits."""
        frame = self.gate._frame.get()
        if frame is None or (guard := frame.guard) is None or frame.busy:
            return None
        is_root = frame.run is not None and guard.node_id == frame.run.root.node_id
        if is_root and not nested and name and self._stands_for_root(guard, name):
            self.table(guard)["top", name] = guard.agent_id
        if name is not None and self.policy_name(guard, name) != guard.agent_id:
            return None
        self._flag_unguarded(guard)
        self.report()
        return guard

    def start_would_wait(self, name: str | None) -> bool:
        """Whether `start` needs a remote store, for a hook on the loop that cannot await."""
        current = self.gate.current
        return current is not None and current._is_remote and self.own_guard(name) is None

    def report(self) -> None:
        """Note that the child of the current hand-off is guarded, and so not silent."""
        frame = self.gate._frame.get()
        if frame is not None and frame.guard is not None and frame.reports is not None:
            frame.reports.append(frame.guard.agent_id)

    def acting(self, guard: Guard | None) -> AbstractContextManager[None]:
        """Run the block as the work of `guard`: an agent that starts in it is a sub-agent."""
        return self.gate._within(self.gate.current_run, guard, busy=True)

    def carry(self) -> Scope:
        """The current run and agent, to enter again where the framework drops context variables."""
        frame = self.gate._frame.get()
        if frame is None:
            return functools.partial(self.gate._within, None, None)
        return functools.partial(
            self.gate._within, frame.run, frame.guard, busy=frame.busy, reports=frame.reports
        )

    def delegate(
        self,
        parent: Guard | None,
        agent: str,
        body: Callable[[], T],
        refuse: Callable[[str], T],
        *,
        task: str = "",
        call_id: str | None = None,
        expects_report: bool = False,
    ) -> T:
        """Run `body` as a new child of `parent`. The keywords are those of `spawn` and `child`."""
        try:
            child = self.spawn(parent, agent, task, call_id)
        except AuthorityError as error:
            return refuse(self.refusal(error))
        with self.child(child, expects_report=expects_report):
            return body()

    async def delegate_async(
        self,
        parent: Guard | None,
        agent: str,
        body: Callable[[], Awaitable[T]],
        refuse: Callable[[str], T],
        *,
        task: str = "",
        call_id: str | None = None,
        expects_report: bool = False,
    ) -> T:
        try:
            child = await self.spawn_async(parent, agent, task, call_id)
        except AuthorityError as error:
            return refuse(self.refusal(error))
        with self.child(child, expects_report=expects_report):
            return await body()

    def spawn(
        self, parent: Guard | None, agent: str, task: str = "", call_id: str | None = None
    ) -> Guard:
        """A new child of `parent`, or the live one of this `call_id`. Raises `AuthorityError`."""
        sender = self._sender(parent, agent)
        return sender.handoff(self.policy_name(sender, agent), task, call_id)

    async def spawn_async(
        self, parent: Guard | None, agent: str, task: str = "", call_id: str | None = None
    ) -> Guard:
        return await off_loop(parent, self.spawn, parent, agent, task, call_id)

    def transfer(
        self, sender: Guard | None, agent: str, task: str = "", call_id: str | None = None
    ) -> Guard:
        """Pass control for good: back to an ancestor, or to a new child. Raises as `spawn`."""
        sender = self._sender(sender, agent)
        return sender.transfer(self.policy_name(sender, agent), task, call_id)

    @contextmanager
    def child(self, child: Guard, *, expects_report: bool = False) -> Iterator[Guard]:
        """Run the block as `child`, then complete it, unless the framework paused it.

        With `expects_report`, the child is flagged as silent if it never reaches `start`.
        """
        reports: list[str] = []
        paused = False
        try:
            with self.gate._within(self.gate.current_run, child, reports=reports):
                yield child
        except BaseException as error:
            paused = self.is_pause(error)
            raise
        finally:
            if expects_report and not reports:
                self.flag_silent(child)
            if not paused:
                self.complete(child)

    @staticmethod
    def complete(guard: Guard) -> None:
        """End a sub-agent's part."""
        record_soon(guard, guard.complete)

    @staticmethod
    def flag_silent(child: Guard, name: str | None = None) -> None:
        """Put on the record that a child never reported in, so its calls may have gone unseen."""
        record_soon(child, child.flag, "silent_child", [name or child.agent_id])

    def _stands_for_root(self, root: Guard, name: str) -> bool:
        kernel = self.gate._kernel
        takes_any = kernel.root_agent is None or root.agent_id == ANY_ROOT
        return takes_any and name not in kernel.agents

    def _sender(self, guard: Guard | None, agent: str) -> Guard:
        if guard is None:
            message = f"The hand-off to {agent!r} was refused: {NO_RUN}."
            raise AuthorityError(message, "no_authority")
        self._flag_unguarded(guard)
        settle(guard)
        return guard
