"""`Turn`: one agent at work, from its start to its end."""

from __future__ import annotations

from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    Callable,
    Collection,
    Generator,
    Hashable,
    Iterable,
)
from typing import TYPE_CHECKING, Any, TypeVar

from subgrant._errors import AuthorityError
from subgrant._frames import Frame, Within, frames, note_agent
from subgrant._gate import Json, Run
from subgrant._hearing import Hearing
from subgrant._native import Actor
from subgrant._remote import off_loop, record_soon, settle
from subgrant._tool import description
from subgrant.adapters._kit.endings import Closing, Running
from subgrant.adapters._kit.schemas import note_schema
from subgrant.adapters._kit.steps import About, Args, Step, first_text
from subgrant.adapters._kit.streams import iterate, iterate_async
from subgrant.adapters._kit.words import is_in_a_call, places_here, tell, texts_of

if TYPE_CHECKING:
    from subgrant.adapters._kit.kit import Kit
    from subgrant.adapters._kit.teams import Team

T = TypeVar("T")


class Turn:
    """One agent at work. Outside a run, or with its identity lost, it is refused every step."""

    # The framework's own object for the agent, if the adapter gave one.
    owner: Any = None
    team: Team | None = None
    # Whether a held call can pause the framework, so that `Step.held` is worth looking up.
    may_pause = False
    # Set by `pause`, and by an adapter that learns of a pause before the turn is over.
    is_paused = False
    # Whether this object's `end` has been called.
    is_over = False
    # Whether someone else began the turn, and will end it.
    is_borrowed = False
    # Whether the run wants the user's words, and the app may be giving them to this agent.
    hears_user = False
    # The framework's name for the agent, if it started as such or took over by a transfer.
    name: str | None = None
    # For a borrowed turn, where it was borrowed.
    frame: Frame | None = None
    _is_flagged = False

    def __init__(self, kit: Kit, run: Run | None, actor: Actor) -> None:
        self.kit, self.run, self.actor = kit, run, actor
        self.guard = guard = actor.guard
        self.is_remote = guard is not None and guard._is_remote

    @property
    def is_top(self) -> bool:
        """Whether the app itself started this agent, at the top of the run."""
        return self.actor.is_top

    # Start

    def start(
        self,
        name: str | None,
        input: object = None,
        *,
        owner: object = None,
        call_id: str | None = None,
        is_guess: bool = False,
        nested: bool = False,
        named_by_model: bool = False,
    ) -> Turn:
        """The turn of an agent that starts under this one. Raises `AuthorityError` if refused.

        `input` is what it was asked, as text or `Messages`: the user's on top, and else its task.
        `is_guess` marks a name that the framework made up, such as a variable's. `nested` marks an
        agent that is known to be one part of something larger. A hook that fires more than once
        for one start passes a `call_id`. `unguarded` lets no agent through that is
        `named_by_model`, since a model could pick any name on that list.
        """
        kit, text = self.kit, "\n".join(texts_of(input))
        is_unguarded = kit.is_adopter and name in kit.unguarded and not named_by_model
        # An agent that only takes over this node uses no store, and may be starting on the loop.
        if nested or is_unguarded or self.actor.start_needs_store(name, is_guess):
            settle(self.guard)
        try:
            actor = self.actor.start(
                name, is_guess, text, call_id, nested, kit.is_adopter, is_unguarded
            )
        except AuthorityError as error:
            self.actor.stop_team(error)
            if kit.raises and self.actor.is_in_conversation:
                self.actor.stop(error)
            raise
        turn = Turn(kit, self.run, actor)
        turn.owner, turn.team = owner, self.team if self.is_borrowed else None
        turn.name = name
        turn.begin_under(self)
        turn.told(input)
        turn._flag_unguarded()
        turn.record_members()
        return turn

    async def start_async(self, name: str | None, input: object = None, **options: Any) -> Turn:
        return await self.off_loop(self.start, name, input, **options)

    def told(self, input: object) -> None:
        """Where the user's words pass. `start` calls it, or an adapter that sees them later.

        Give it text or `Messages`, and nothing that has another author.
        """
        if self.hears_user and self.run:
            tell(self.run, self.actor, self._names(), input)

    def answered(self, output: object) -> None:
        """Where a top agent's answer passes, as text or data, on its way to the app.

        If the app puts it into a later input, it is not taken for the user's words.
        """
        if self.hears_user and self.run:
            Hearing.of(self.run).remember(output)

    def begin_under(self, host: Turn) -> None:
        """Take note of the calls and agents that this one begins inside. `start` calls it."""
        places = places_here(self.kit.gate, host.frame)
        note_agent(places)
        self.hears_user = self.actor.hears_user and not is_in_a_call(places)

    def record_members(self) -> None:
        """Record what `Kit.note_members` was told, if this run observes. `start` calls it."""
        if members := self.kit.gate._members:
            record_soon(self.guard, self.actor.note_team, sorted(members))

    def _names(self) -> Collection[str | None]:
        return [self.name]

    # Call

    def call(
        self,
        tool: str,
        args: Args,
        call_id: str | None = None,
        defaults: Args = None,
        *,
        capture: str = "wrapper_sync",
        about: About = None,
    ) -> Step:
        """Decide a tool call, which is a hand-off where the tool `names_agent`.

        Under the capture `framework_post_hook`, calls that share an id share a charge. `about`
        gives the tool's `description`, `schema` and MCP `annotations`. It is called once, and
        whenever a run observes.
        """
        kit = self.kit
        if kit.tools_name_agents and self.names_agent(tool):
            return self.delegate(tool, first_text(args), call_id, must_start=True)
        described = self._before_call(tool, about, defaults)
        if self.is_remote:
            settle(self.guard)
        permit = self.actor.admit(
            tool, args, call_id, defaults, capture, kit.adapter, True, described
        )
        step = Step(self, permit)
        if self.may_pause and not step:
            step.look_up_hold()
        return step

    async def call_async(
        self,
        tool: str,
        args: Args,
        call_id: str | None = None,
        defaults: Args = None,
        *,
        capture: str = "wrapper_async",
        about: About = None,
    ) -> Step:
        kit = self.kit
        if kit.tools_name_agents and self.names_agent(tool):
            return await self.delegate_async(tool, first_text(args), call_id, must_start=True)
        described = self._before_call(tool, about, defaults)
        call = tool, args, call_id, defaults, capture, kit.adapter
        if self.is_remote or kit.gate._asker:
            permit = await kit.gate._admit_async(self.actor, call, described)
        else:
            permit = self.actor.admit(*call, False, described)
        step = Step(self, permit)
        if self.may_pause and not step:
            await self.off_loop(step.look_up_hold)
        return step

    def holds(self, tool: str, args: Args, call_id: str | None, **options: Any) -> bool:
        """Whether the call now waits for a person, for a framework that pauses before its hooks.

        Any other call is left undecided. Give `call` the same `call_id` when its time comes.
        """
        return self._would_hold(tool, args, options) and _waits(
            self.call(tool, args, call_id, **options)
        )

    async def holds_async(self, tool: str, args: Args, call_id: str | None, **options: Any) -> bool:
        return await self.off_loop(self._would_hold, tool, args, options) and _waits(
            await self.call_async(tool, args, call_id, **options)
        )

    def _would_hold(self, tool: str, args: Args, options: dict[str, Any]) -> bool:
        if not self.actor.may_hold(tool):
            return False
        settle(self.guard)
        return self.actor.would_hold(tool, args, options.get("defaults"))

    def names_agent(self, tool: str) -> bool:
        """Whether the policy knows this name as an agent's, and not as a tool's."""
        actor = self.actor
        return self.kit.tools_name_agents and actor.lists_agent(tool) and not actor.lists_tool(tool)

    def delegate(
        self,
        agent: str,
        task: str | Args = "",
        call_id: str | None = None,
        *,
        known_as: str | None = None,
        must_start: bool = False,
    ) -> Step:
        """Decide a call whose body runs a sub-agent, which then starts as `step.child`.

        Of arguments, the first text is the task. `known_as` is another name that the sub-agent
        may start under. With `must_start`, the ledger flags a child that no guarded agent took.
        """
        text = task if isinstance(task, str) else first_text(task)
        settle(self.guard)
        try:
            child = self.actor.delegate(agent, text, call_id, known_as, must_start)
        except AuthorityError as error:
            return Step(self, refused=error)
        note_agent(frames.get().values())
        return Step(self, child=Turn(self.kit, self.run, child))

    async def delegate_async(self, agent: str, *args: Any, **options: Any) -> Step:
        return await self.off_loop(self.delegate, agent, *args, **options)

    def offer(self, agent: str, call_id: str | None = None) -> Step:
        """Decide a call that asks to pass control, while this agent's model can still be told.

        Control moves when a team's member starts, or else by `transfer` with the same `call_id`.
        """
        settle(self.guard)
        try:
            self.actor.offer(agent, call_id)
        except AuthorityError as error:
            return Step(self, refused=error)
        return Step(self)

    async def offer_async(self, agent: str, call_id: str | None = None) -> Step:
        return await self.off_loop(self.offer, agent, call_id)

    def transfer(self, agent: str, task: str = "", call_id: str | None = None) -> Turn:
        """The turn of the agent that takes over: a peer, or one above. Raises `AuthorityError`."""
        settle(self.guard)
        turn = Turn(self.kit, self.run, self.actor.transfer(agent, task, call_id))
        turn.may_pause = self.may_pause
        return self._pass_on(turn, agent)

    def transfer_shared(self, agent: str, call_id: str, others: int) -> Turn:
        """`transfer`, where `others` conversations under way may be using the same nodes."""
        settle(self.guard)
        taker = self.actor.transfer_shared(agent, call_id, others)
        return self._pass_on(Turn(self.kit, self.run, taker), agent)

    def _pass_on(self, taker: Turn, agent: str) -> Turn:
        taker.name = agent
        if self.run and self.name is not None:
            Hearing.of(self.run).pass_on(self.name, agent)
        return taker

    # Identity

    def is_called(self, name: str) -> bool:
        """Whether this is the agent that the framework calls `name`."""
        return self.actor.is_called(name)

    def is_below(self, agent: str) -> bool:
        """Whether a transfer to `agent` would be a hand-back."""
        return self.actor.is_below(agent)

    def has_ended(self) -> bool:
        """Whether the ledger has it as completed."""
        settle(self.guard)
        return self.actor.has_ended()

    def remember(self, key: Hashable) -> None:
        """Bind a key of texts and numbers to this agent, for `recall`."""
        self.actor.remember(repr(key))

    def recall(self, key: Hashable) -> Turn | None:
        """The agent that `remember` bound to `key` in this turn's run. This never waits."""
        actor = self.actor.recall(repr(key))
        return Turn(self.kit, self.run, actor) if actor else None

    def scope(self) -> Within:
        """A block that runs as this agent: any agent that starts in it is a sub-agent."""
        return Within(self.kit.gate, self.run, self.actor, self)

    async def off_loop(self, work: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
        return await off_loop(self.run.root if self.run else self.guard, work, *args, **kwargs)

    # Stop

    def refuse(self, error: Exception) -> Exception:
        """Take note of a refusal, and return it. Under `on_deny="raise"` it stops the run."""
        if self.kit.raises:
            self.actor.stop(error)
        return self.stop or error

    @property
    def stop(self) -> Exception | None:
        """The refusal that has stopped this conversation."""
        return self.actor.stopped()

    def raise_if_stopped(self) -> None:
        if stop := self.stop:
            raise stop

    # End

    def pause(self) -> None:
        """Keep the agent for its resumption, in place of ending it."""
        self.is_paused = True
        self.end()

    def end(self) -> None:
        """End the agent's part, unless it is paused. Only the first call counts."""
        if self.is_over or self.is_borrowed:
            return
        self.is_over = True
        if self.is_paused:
            self.actor.pause()
        else:
            record_soon(self.guard, self.actor.end)

    def close(self) -> None:
        """`end`, and then raise a stop. Once the top agent has raised it, the app may go on."""
        self.end()
        if stop := self.stop if self.is_borrowed else self.actor.take_stop():
            raise stop from None

    def closing(self, *, if_failed: bool = False) -> Closing:
        """Close the turn with the block or, for a block that only starts it, `if_failed`.

        A stop leaves as itself, whatever the framework wrapped it in.
        """
        return Closing(self, if_failed)

    def running(self) -> Running:
        """Run the block as this agent, and then close its turn."""
        return Running(self)

    def stream(self, items: Iterable[T]) -> Generator[T, None, None]:
        """`running`, for a stream. Its consumer never runs as this agent."""
        with self.closing():
            yield from iterate(items, self.scope)

    def stream_async(self, items: AsyncIterable[T]) -> AsyncGenerator[T, None]:
        return iterate_async(items, self.scope, self.closing())

    def _before_call(self, tool: str, about: About, defaults: Args) -> Json:
        """Do what only a first call needs. Gives the tool's description, if the run wants one."""
        kit = self.kit
        if kit.unguarded:
            self._flag_unguarded()
        if about is None:
            return None
        if tool not in kit.gate._noted_schemas:
            note_schema(kit.gate, tool, about, defaults)
        return description(about) if self.actor.wants_descriptions else None

    def _flag_unguarded(self) -> None:
        if self.kit.unguarded and not self.kit.is_adopter and not self._is_flagged:
            self._is_flagged = True
            self.kit.flag_unguarded(self.guard)

    def __copy__(self) -> Turn:
        return self

    def __deepcopy__(self, memo: object) -> Turn:
        return self


def _waits(step: Step) -> bool:
    # `on_ask` may have approved it. It is then admitted again before its body, at no second charge.
    step.pause()
    return step.approval_id is not None
