"""`Kit`: where an adapter's hook finds out who is acting."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Hashable, Mapping
from typing import Any, TypeVar

from subgrant._errors import AuthorityError
from subgrant._frames import NOBODY, Frame, Within, frames, note_agent, stray
from subgrant._remote import off_loop, record_soon, settle
from subgrant.adapters._kit.options import Options
from subgrant.adapters._kit.teams import Team
from subgrant.adapters._kit.threads import follow_threads, inherited
from subgrant.adapters._kit.turns import Turn

T = TypeVar("T")


class Unguardable(AuthorityError, ValueError):
    """A refusal, which a parent's model is told of. It is also what `protect` would have raised."""


def adopt(module: str) -> Kit | None:
    """The kit for an agent that nobody protected, which a process-wide hook sees starting.

    It is None outside a run, and in the run of a gate that has not protected this framework. What a
    guarded agent starts outside a run still gets a kit, and so is denied as that agent is.
    """
    for seen in (frames.get(), inherited.get()):
        for gate, frame in reversed(seen.items()):
            if module in gate._kits and (frame.run is not None or frame.turn is not None):
                acting = frame.turn.kit if frame.turn else None
                kit = acting if acting and acting.module == module else gate._kits[module]
                return kit.adopter
    return None


class Kit(Options):
    # Whether this is the twin that `adopt` gives.
    is_adopter = False

    def guard_unlisted(self) -> None:
        """Have `adopt` answer in this gate's runs. Call it at the end of `protect`."""
        follow_threads()
        # An agent that the app starts by itself belongs to no one `protect`, so all of them count.
        earlier = self.gate._kits.get(self.module)
        merged = self._twin()
        merged.unguarded |= earlier.unguarded if earlier else frozenset()
        self.gate._kits[self.module] = merged

    @functools.cached_property
    def adopter(self) -> Kit:
        twin = self._twin()
        twin.is_adopter = True
        return twin

    def start(
        self,
        name: str | None,
        input: object = None,
        *,
        owner: object = None,
        call_id: str | None = None,
        is_guess: bool = False,
        nested: bool = False,
    ) -> Turn:
        """The turn of an agent that starts here. See `Turn.start`."""
        return self.here().start(
            name, input, owner=owner, call_id=call_id, is_guess=is_guess, nested=nested
        )

    async def start_async(self, name: str | None, input: object = None, **options: Any) -> Turn:
        return await self.here().start_async(name, input, **options)

    def start_would_wait(self, name: str | None, *, is_guess: bool = False) -> bool:
        """Whether `start` needs a remote store, for a hook on the loop that cannot await."""
        actor = self._frame().actor
        is_remote = actor.guard is not None and actor.guard._is_remote
        is_unguarded = self.is_adopter and name in self.unguarded
        return is_remote and (is_unguarded or actor.start_needs_store(name, is_guess))

    def excuses(self, name: str | None, *, is_guess: bool = False) -> bool:
        """Whether an agent of this name may work with no turn, if it has no tools.

        A judge or a summariser can do nothing that a policy limits, so one that nobody protected
        needs no entry. Observing still records it.
        """
        if not self.is_adopter or self.gate.mode == "observe":
            return False
        frame = self._frame()
        note_agent([frame])
        actor = frame.actor
        # A delegating call has made a child for it, which must not be left untaken.
        is_awaited = actor.is_in_conversation and not actor.start_needs_store(name, is_guess)
        return not (is_awaited or (name and self.lists_agent(name)))

    def input_for(self, input: T, *, only_talks: bool) -> T | None:
        """None for a helper that the app starts: what it judges or sums up is no user's."""
        is_helper = only_talks and self.is_adopter and not self._frame().actor.is_in_conversation
        return None if is_helper else input

    def answered(self, output: object) -> None:
        """`Turn.answered`, for an agent that was excused a turn."""
        self.team(None).answered(output)

    def team(
        self,
        first: str | None,
        peers: Collection[str] = (),
        key: Hashable = None,
        input: object = None,
    ) -> Team:
        """One conversation of a team that starts here. An agent that starts in it is a member.

        Only `first` may stand for the policy's root. Members that are `peers` transfer control to
        each other. With a `key`, a later conversation of peers carries on from this one.
        """
        frame = self._acting()
        actor = frame.actor.team(first, list(peers), None if key is None else repr(key))
        team = Team(self, frame.run, actor, first, peers)
        team.begin_under(self.here())
        team.told(input)
        return team

    def here(self) -> Turn:
        """Whoever is acting here, to make calls as. Its `end` and `pause` do nothing."""
        frame = self._acting()
        turn = Turn(self, frame.run, frame.actor)
        turn.is_borrowed, turn.frame = True, frame
        if isinstance(frame.turn, Team) and frame.turn.actor is frame.actor:
            turn.team = frame.turn
        return turn

    def turn(self) -> Turn | None:
        """The innermost turn that this code runs in, if it is of this framework."""
        turn = self._frame().turn
        is_ours = turn is not None and turn.kit.module == self.module
        return turn if is_ours and not isinstance(turn, Team) else None

    def nobody(self) -> Turn:
        """A turn that is refused everything, for an agent whose identity is lost."""
        frame = self._frame()
        return Turn(self, frame.run, frame.actor.acting_as(None))

    def recall(self, key: Hashable) -> Turn | None:
        """`Turn.recall`, in the current run."""
        return self.here().recall(key)

    def reclaim(self, agent: str, call_id: str) -> Turn | None:
        """The live agent that a hand-off with this `call_id` started, from the ledger itself.

        It finds who had control after a restart. It raises `AuthorityError` rather than guess.
        """
        frame = self._acting()
        settle(frame.actor.guard)
        actor = frame.actor.reclaim(agent, call_id)
        return Turn(self, frame.run, actor) if actor else None

    def at(self, node_id: str) -> Turn:
        """The agent at the current node or one below it. Raises `KeyError` for any other node."""
        frame = self._acting()
        return Turn(self, frame.run, frame.actor.at(node_id))

    def refuse_unguardable(self, found: Mapping[str, str], agent: str | None = None) -> None:
        """`cannot_guard`, for what is first seen as `agent` starts. Observing only records it."""
        if not found:
            return
        guard, accepted = self.here().guard, found.keys() & self.unguarded
        if accepted:
            self.flag_unguarded(guard)
        if self.is_adopter and agent in self.unguarded:
            return
        try:
            self.cannot_guard(found)
        except ValueError as error:
            if guard is not None:
                record_soon(guard, guard.flag, "silent_child", sorted(found.keys() - accepted))
            if self.gate.mode == "enforce":
                raise Unguardable(str(error), "no_authority") from None

    def name_top(self, name: str) -> None:
        """Say which agent is on top, so that one that starts a later turn can hand back to it."""
        self._acting().actor.name_top(name)

    def carry(self) -> Callable[[], Within]:
        """The current run and agent, to enter again where the framework drops context variables."""
        frame = self._acting()
        return functools.partial(Within, self.gate, frame.run, frame.actor, frame.turn, frame.watch)

    def table(self) -> dict[Hashable, Any]:
        """A dict for the current run, which the gate's adapters share. Outside a run it is empty.

        It outlives the `with` block of a named run, so keep no turn there for longer than it lasts.
        """
        run = self._acting().run
        return self.gate._tables.of(run.id) if run else {}

    async def off_loop(self, work: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
        """Call `work`, which may use the current run's store, and sets no context variable."""
        run = self._frame().run
        return await off_loop(run.root if run else None, work, *args, **kwargs)

    def lists_tool(self, name: str) -> bool:
        """Whether the policy has this tool. A run under way answers from the one that it pinned."""
        frame = self._frame()
        return (frame.actor if frame.run else self.gate._kernel).lists_tool(name)

    def tool_entry(self, name: str) -> str | None:
        """The name or pattern in `tools` by which a call of this tool is judged."""
        frame = self._frame()
        return (frame.actor if frame.run else self.gate._kernel).tool_entry(name)

    def lists_agent(self, name: str) -> bool:
        frame = self._frame()
        return frame.actor.lists_agent(name) if frame.run else name in self.gate._kernel.agents

    def may_hold(self, tool: str) -> bool:
        """Whether the policy can hold a call of this tool for a person."""
        frame = self._frame()
        return (frame.actor if frame.run else self.gate._kernel).may_hold(tool)

    def declare_agent(self, name: str | None) -> None:
        """Tell the gate's adapters that a guarded agent has this name."""
        if name:
            self.gate._agent_names.add(name)

    def is_agent(self, name: str) -> bool:
        return name in self.gate._agent_names or self.lists_agent(name)

    def _acting(self) -> Frame:
        """`_frame`, for an agent or a call that starts here. Observing gives it a run."""
        frame = self._frame()
        return stray(self.gate) if frame is NOBODY else frame

    def _frame(self) -> Frame:
        frame = frames.get().get(self.gate)
        if not self.is_adopter:
            return frame or NOBODY
        if frame is None:
            frame = inherited.get().get(self.gate, NOBODY)
            # A thread that outlives the block may be serving anybody by now.
            if frame.actor.has_left():
                return NOBODY
        return frame if frame.body is None else frame._replace(actor=frame.body)

    def _twin(self) -> Kit:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        vars(twin).pop("adopter", None)
        return twin
