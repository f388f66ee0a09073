"""An agent's run from start to end, for frameworks that swallow errors and drop context.

A `Turn` is one agent at work, a `Step` is one of its tool calls, and a `Team` is the conversation
that several agents take turns in. A denial that must stop the run is noted where it is made, since
a tool hook cannot raise it, and each turn above raises it at its next safe point.
"""

from __future__ import annotations

from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    Collection,
    Generator,
    Hashable,
    Iterable,
    Iterator,
)
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar

from subgrant._errors import AuthorityError
from subgrant._native import Guard, Permit
from subgrant._remote import record_soon
from subgrant.adapters._kit import Args, Kit, Scope, iterate, iterate_async

T = TypeVar("T")

_current: ContextVar[_Part | None] = ContextVar("subgrant turn", default=None)


class _Part:
    def __init__(self, kit: Kit, frame: Scope) -> None:
        outer = _current.get()
        self.kit = kit
        self._frame = frame
        self._stops: list[Exception] = outer._stops if outer else []

    @property
    def stop(self) -> Exception | None:
        """The denial that ends the run, under `on_deny="raise"`."""
        return self._stops[0] if self._stops else None

    def raise_if_stopped(self) -> None:
        if self.stop:
            raise self.stop

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Run the block as this. A stop leaves as itself, whatever the framework wrapped it in."""
        outer = _current.get()
        _current.set(self)
        try:
            with self._frame():
                yield
        except Exception as error:
            if self.stop and self.stop is not error:
                raise self.stop from None
            raise
        finally:
            # A generator may be closed in a context that never entered it.
            if _current.get() is self:
                _current.set(outer)


@dataclass
class _Control:
    """By node id, who holds a team's control, and who was offered it (None for a hand-back)."""

    holder: str | None = None
    offers: dict[str, str | None] = field(default_factory=dict)


class Team(_Part):
    """One conversation of a team, under its host: whoever is acting where it is made.

    A member's turn is a hand-off from the host, and only `first` may stand for the policy's root.
    Members that are `peers` transfer control to each other instead. With a `key`, a later
    conversation carries on from this one, by the run's table or, in a rebuilt team, by its ledger.
    """

    def __init__(
        self, kit: Kit, first: str | None, peers: Collection[str] = (), key: Hashable = None
    ) -> None:
        super().__init__(kit, kit.carry())
        self.first = first
        self.peers = peers
        self.refused: AuthorityError | None = None
        self._host = host = kit.gate.current
        self._control = _Control()
        self._call_id = None
        if host and peers and key:
            self._control = kit.table().setdefault(("team", key, host.node_id), self._control)
            self._call_id = f"transfer:{host.node_id}:{first}"

    @property
    def stop(self) -> Exception | None:
        return super().stop or self.refused

    def offer(self, sender: Guard | None, agent: str) -> None:
        """Accept a transfer, or raise. The framework decides which of several takes effect."""
        offers = self._control.offers
        if sender is None or not self._is_hand_back(sender, agent):
            if agent not in offers or sender is None:
                offers[agent] = self.kit.spawn(sender, agent, call_id=self._call_id).node_id
            return
        # A hand-back completes the sender, so it waits until the sender's other calls are done.
        if sender.is_revoked:
            self.kit.transfer(sender, agent)
        offers[agent] = None

    def take(self, agent: str) -> Guard | None:
        """The guard of the peer whose turn begins."""
        kit, control = self.kit, self._control
        guard = self._at(control.holder)
        if agent in control.offers:
            node_id = control.offers.pop(agent)
            guard = self._at(node_id) if node_id else kit.transfer(guard, agent)
        elif guard is None or guard.agent_id != kit.policy_name(guard, agent):
            self._end()
            is_first = agent == self.first
            guard = kit.reclaim(agent, self._call_id) if self._call_id and not is_first else None
            guard = guard or kit.start(agent, call_id=self._call_id, nested=not is_first)
        control.holder = guard.node_id if guard else None
        self._withdraw_offers()
        return guard

    def end(self) -> None:
        """Complete the peers that control has passed through."""
        record_soon(self._host, self._end)

    def _end(self) -> None:
        self._withdraw_offers()
        holder, self._control.holder = self._at(self._control.holder), None
        if holder and self._host and holder.node_id != self._host.node_id:
            # Refused only where the peers can no longer act anyway.
            with suppress(AuthorityError):
                if holder.agent_id != self._host.agent_id:
                    holder.transfer(self._host.agent_id)
            self.kit.complete(holder)

    def _is_hand_back(self, sender: Guard, agent: str) -> bool:
        """Only as far as the host, since a team holds nothing of the agents above that."""
        line = sender._lineage()
        above = len(self._host._lineage()) - 1 if self._host else len(line)
        return self.kit.policy_name(sender, agent) in line[: len(line) - above]

    def _withdraw_offers(self) -> None:
        while self._control.offers:
            if offered := self._at(self._control.offers.popitem()[1]):
                self.kit.complete(offered)

    def _at(self, node_id: str | None) -> Guard | None:
        return self.kit.at(self._host, node_id) if self._host and node_id else None


class Turn(_Part):
    """One agent at work. With no guard, it refuses every step."""

    def __init__(
        self, kit: Kit, guard: Guard | None, owner: object = None, *, busy: bool = True
    ) -> None:
        """An agent that starts inside a `busy` turn is a sub-agent, whatever its name."""
        self._run = run = kit.gate.current_run
        super().__init__(kit, lambda: kit.gate._within(run, self.guard, busy=busy))
        self.guard = guard
        self.owner = owner
        self.team: Team | None = None
        self.is_top = Turn.of(kit) is None
        self.may_pause = False
        self.is_paused = False
        self.has_ended = False
        # Whether the guard was made for this turn, and so ends with it.
        self.owns_guard = False
        # The key that finds the guard again after a pause.
        self._seat: Hashable = None

    @classmethod
    def begun(
        cls, kit: Kit, guard: Guard | None, owner: object = None, *, busy: bool = True
    ) -> Turn:
        """The turn of an agent that has just got `guard` from `kit.start` or `kit.spawn`."""
        turn = cls(kit, guard, owner, busy=busy)
        turn.owns_guard = guard is not kit.gate.current
        return turn

    @classmethod
    async def start(cls, kit: Kit, owner: object, name: str | None, task: str = "") -> Turn:
        """The turn of an agent that starts here. Raises `AuthorityError` if it is refused."""
        return await kit.off_loop(cls._start, kit, owner, name, task)

    @classmethod
    def _start(cls, kit: Kit, owner: object, name: str | None, task: str) -> Turn:
        outer, host = _current.get(), kit.gate.current
        team = outer if isinstance(outer, Team) else None
        seat = ("paused", host.node_id if host else None, name)
        try:
            if team and name is not None and name in team.peers:
                guard, is_own = team.take(name), False
            else:
                paused = kit.table().pop(seat, None)
                nested = team is not None and name != team.first
                guard = host.at(paused) if host and paused else kit.start(name, task, nested=nested)
                is_own = guard is not host
        except AuthorityError as error:
            if team:
                team.refused = error
            raise
        turn = cls(kit, guard, owner)
        turn.team, turn._seat = team, seat if is_own else None
        turn.owns_guard = is_own
        return turn

    @staticmethod
    def current() -> Turn | None:
        """The turn that this code runs in."""
        turn = _current.get()
        return turn if isinstance(turn, Turn) else None

    @staticmethod
    def of(kit: Kit) -> Turn | None:
        """The same, if it belongs to this framework and the current run."""
        turn = Turn.current()
        is_ours = turn and turn.kit._adapter == kit._adapter and turn._run is kit.gate.current_run
        return turn if is_ours else None

    def end(self) -> None:
        """Complete an agent that started by itself, or keep it for its resumption."""
        guard = self.guard if self.owns_guard else None
        self.owns_guard, self.has_ended = False, True
        if guard and not self.is_paused:
            self.kit.complete(guard)
        elif guard and self._seat:
            self.kit.table(guard)[self._seat] = guard.node_id

    def close(self) -> None:
        """`end`, after which the top agent raises the refusal that halted the run, if any."""
        self.end()
        if self.is_top:
            self.kit.stop_if_halted()

    @contextmanager
    def closing(self, *, if_failed: bool = False) -> Iterator[None]:
        """Close the turn with the block or, for a block that only starts it, `if_failed`."""
        try:
            yield
        except Exception:
            self.close()
            raise
        except BaseException:
            self.end()
            raise
        if not if_failed:
            self.close()

    def stream(self, items: Iterable[T]) -> Generator[T, None, None]:
        with self.closing():
            yield from iterate(items, self.scope)

    async def stream_async(self, items: AsyncIterable[T]) -> AsyncGenerator[T, None]:
        with self.closing():
            async for item in iterate_async(items, self.scope):
                yield item

    async def call(self, tool: str, args: Args, call_id: str | None, defaults: Args = None) -> Step:
        """Admit a tool call. One that the policy lists as an agent is a hand-off to that agent."""
        if self.kit.names_agent(tool):
            return await self.delegate(tool, args, call_id, is_hidden=True)
        if self.stop:
            return Step(self, refused=AuthorityError(str(self.stop)))
        permit = await self.kit.admit_async(self.guard, tool, args, call_id, defaults=defaults)
        if permit:
            return Step(self, permit=permit)
        held = await self.kit.off_loop(self.kit.pending, permit) if self.may_pause else None
        return Step(self, refused=permit, held=held)

    async def delegate(
        self, agent: str, args: Args, call_id: str | None, *, is_hidden: bool = False
    ) -> Step:
        """Admit a call that runs a sub-agent, whose task is the call's first text."""
        if self.stop:
            return Step(self, refused=AuthorityError(str(self.stop)))
        task = next((each for each in (args or {}).values() if isinstance(each, str)), "")
        try:
            child = await self.kit.spawn_async(self.guard, agent, task, call_id)
        except AuthorityError as error:
            return Step(self, refused=error)
        return Step(self, child=child, is_hidden=is_hidden)

    async def transfer(self, agent: str) -> Step:
        """Admit a call that asks the team to pass control to a peer."""
        if self.team is None:
            why = f"The hand-off to {agent!r} was refused: protect the team, not only its members."
            return Step(self, refused=AuthorityError(why, "no_authority"))
        try:
            await self.kit.off_loop(self.team.offer, self.guard, agent)
        except AuthorityError as error:
            return Step(self, refused=error)
        return Step(self)


@dataclass
class Step:
    """A decided tool call: truthy when its body may run."""

    turn: Turn
    permit: Permit | None = None
    child: Guard | None = None
    refused: Permit | AuthorityError | None = None
    is_hidden: bool = False
    # What to show in the framework's own pause, if the call awaits a person and may pause.
    held: dict[str, Any] | None = None

    def __bool__(self) -> bool:
        return self.refused is None

    def refusal(self) -> Exception:
        """Why it was refused. Under `on_deny="raise"`, asking also stops the run."""
        assert self.refused is not None
        error = self.turn.kit.error(self.refused)
        if self.turn.kit.raises:
            self.turn._stops.append(error)
        return error

    @contextmanager
    def running(self) -> Iterator[None]:
        """Bracket the body."""
        kit = self.turn.kit
        if self.refused is not None:
            raise self.refusal()
        if self.child is not None:
            with kit.child(self.child, expects_report=self.is_hidden):
                yield
        elif self.permit is not None:
            with kit.running(self.permit), kit.acting(self.turn.guard):
                yield
        else:
            yield

    def finish(self, error: BaseException | str | None = None, *, state: str | None = None) -> None:
        """Record an end that the framework reports as a value."""
        if self.permit is not None:
            self.turn.kit.finish(self.permit, error, state=state)
