"""What every adapter needs, so that an adapter is only hooks. Make one `Kit` in `protect`.

Methods take the acting guard, and treat None (no run, or a lost identity) as a denial. There are
two levels: `call` and `delegate` do everything around a body; `admit`, `running`, `refusal`,
`spawn` and `transfer` are their parts, for frameworks that have a hook before and a hook after.
"""

from __future__ import annotations

import functools
from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    Awaitable,
    Callable,
    Hashable,
    Iterable,
    Iterator,
    Mapping,
)
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any, Literal, TypeVar

from subgrant._errors import AuthorityDenied, AuthorityError, StoreError
from subgrant._gate import NO_RUN, Gate
from subgrant._native import Guard, Permit, __version__
from subgrant._tool import Errors, record, running

T = TypeVar("T")
OnDeny = Literal["return", "raise"]
Args = Mapping[str, Any] | None
Scope = Callable[[], AbstractContextManager[None]]

# The root of a run with no policy, and so of a learned policy: whichever agent is on top.
ANY_ROOT = "root"
UNNAMED = "unnamed"


class Kit:
    """A gate, with the options of one `protect`.

    `pauses` are the exceptions by which the framework pauses a call, and `returns` those by which
    a call that succeeded passes control on. `halts` is for a framework that swallows a tool's or a
    hook's exception: a refusal that should raise halts the run instead, for `stop_if_halted`.
    """

    def __init__(
        self,
        module: str,
        gate: Gate,
        *,
        hook: str,
        on_deny: OnDeny | None = None,
        unguarded: Iterable[str] = (),
        agents: Iterable[Any] = (),
        pauses: Errors = (),
        returns: Errors = (),
        halts: bool = False,
    ) -> None:
        if not isinstance(gate, Gate):
            raise TypeError(f"protect(target, gate) needs a Gate, not {type(gate).__name__}")
        if on_deny not in (None, "return", "raise"):
            raise ValueError(f"on_deny is 'return' or 'raise', not {on_deny!r}")
        if isinstance(unguarded, str) or isinstance(agents, str):
            raise TypeError("`unguarded` and `agents` are lists, not strings")
        self.gate = gate
        self.raises = (on_deny or gate.on_deny) == "raise"
        self.unguarded = frozenset(unguarded)
        self.agents = list(agents)
        self._adapter = {"module": module, "version": __version__, "hook_path": hook}
        self._pauses = pauses
        self._returns = returns
        self._halts = halts

    # Start-up

    def cannot_guard(self, found: Mapping[str, str]) -> None:
        """Refuse to start unless `unguarded` accepts each name. `found` maps a name to why."""
        refused = {name: why for name, why in found.items() if name not in self.unguarded}
        if refused:
            listed = "; ".join(f"{name!r} ({why})" for name, why in refused.items())
            advice = f"To let that run unchecked, on the record, pass unguarded={list(refused)!r}"
            raise ValueError(f"subgrant cannot guard {listed}. {advice}.")

    @staticmethod
    def factory(
        make: Callable[..., T],
        *,
        before: Callable[[dict[str, Any]], None] | None = None,
        after: Callable[[T], T] | None = None,
    ) -> Callable[..., T]:
        """Wrap a factory or class. `before` edits its keywords, and `after` guards its product."""

        @functools.wraps(make, updated=())
        def guarded(*args: Any, **kwargs: Any) -> T:
            if before:
                before(kwargs)
            made = make(*args, **kwargs)
            return after(made) if after else made

        return guarded

    # Tool calls

    def call(
        self,
        guard: Guard | None,
        tool: str,
        args: Args,
        body: Callable[[], T],
        refuse: Callable[[str], T],
        *,
        call_id: str | None = None,
        defaults: Args = None,
    ) -> T:
        """Admit, run and finish one call. `refuse` makes, or raises, the failed tool result."""
        permit = self.admit(guard, tool, args, call_id, defaults=defaults)
        if not permit:
            return refuse(self.refusal(permit))
        with self.running(permit), self.acting(guard):
            return body()

    async def call_async(
        self,
        guard: Guard | None,
        tool: str,
        args: Args,
        body: Callable[[], Awaitable[T]],
        refuse: Callable[[str], T],
        *,
        call_id: str | None = None,
        defaults: Args = None,
    ) -> T:
        permit = await self.admit_async(guard, tool, args, call_id, defaults=defaults)
        if not permit:
            return refuse(self.refusal(permit))
        with self.running(permit), self.acting(guard):
            return await body()

    def admit(
        self,
        guard: Guard | None,
        tool: str,
        args: Args,
        call_id: str | None = None,
        *,
        defaults: Args = None,
        capture: str = "wrapper_sync",
    ) -> Permit:
        """Decide a call. Split hooks pass `framework_post_hook` or `pre_hook_only` capture."""
        self._flag_unguarded(guard)
        options = {"defaults": defaults, "capture": capture, "adapter": self._adapter}
        return self.gate._admit(guard, tool, args, call_id=call_id, **options)

    async def admit_async(
        self,
        guard: Guard | None,
        tool: str,
        args: Args,
        call_id: str | None = None,
        *,
        defaults: Args = None,
        capture: str = "wrapper_async",
    ) -> Permit:
        self._flag_unguarded(guard)
        options = {"defaults": defaults, "capture": capture, "adapter": self._adapter}
        return await self.gate._admit_async(guard, tool, args, call_id=call_id, **options)

    def running(self, permit: Permit) -> AbstractContextManager[None]:
        """Bracket an allowed body, and record how it ends."""
        return running(self.gate, permit, self._pauses, self._returns)

    @staticmethod
    def finish(
        permit: Permit, error: BaseException | str | None = None, *, state: str | None = None
    ) -> None:
        """Record a body's end from an after hook. A failing store is logged, not raised."""
        record(permit.finish, error, state=state)

    @staticmethod
    def pause(permit: Permit) -> None:
        """Let an allowed call be admitted again, nearer to its body, without a second charge."""
        record(permit.pause)

    def may_hold(self, tool: str) -> bool:
        """Whether the policy can hold a call of this tool for a person."""
        return tool in self.gate._kernel.asking_tools

    def refusal(self, refused: Permit | AuthorityError) -> str:
        """What to tell the model. Under `on_deny="raise"` it raises instead."""
        error = self.error(refused)
        if self.raises and not self._halts:
            raise error
        if self.raises and (run := self.gate.current_run):
            run._halt = run._halt or error
        return str(error)

    @property
    def halted(self) -> Exception | None:
        """The refusal that halted the current run. If nothing raises it, the run's block does."""
        run = self.gate.current_run
        return run._halt if run else None

    def stop_if_halted(self) -> None:
        """Raise it, from a hook that can. A sub-agent leaves it for its parent to raise again."""
        frame = self.gate._frame.get()
        if frame is None or frame.run is None or (error := frame.run._halt) is None:
            return
        if frame.guard is frame.run.root and not frame.busy:
            frame.run._halt = None
        raise error

    @staticmethod
    def error(refused: Permit | AuthorityError) -> AuthorityDenied | AuthorityError:
        """A refusal as an exception, for a hook that may not raise it where it stands."""
        if isinstance(refused, AuthorityError):
            return refused
        return AuthorityDenied(refused.decision, refused.message)

    # Hand-offs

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
            child = self.spawn(parent, agent, task, call_id)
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
        record(guard.complete)

    @staticmethod
    def flag_silent(child: Guard, name: str | None = None) -> None:
        """Put on the record that a child never reported in, so its calls may have gone unseen."""
        record(child.flag, "silent_child", [name or child.agent_id])

    def is_pause(self, error: BaseException) -> bool:
        return isinstance(error, self._pauses) or self.gate._is_pause(error)

    # Identity

    def start(
        self, name: str | None, task: str = "", call_id: str | None = None, *, nested: bool = False
    ) -> Guard | None:
        """The guard of an agent that starts here: None outside a run, `AuthorityError` if refused.

        It is the current guard where that is the agent's own, and else a hand-off from it. A hook
        that asks more than once passes a `call_id`. Pass None for a name that the framework made
        up, and `nested` for an agent that is known not to be on top.
        """
        frame = self.gate._frame.get()
        if frame is None or frame.guard is None:
            return None
        guard = frame.guard
        self._flag_unguarded(guard)
        if not frame.busy:
            is_root = frame.run is not None and guard.node_id == frame.run.root.node_id
            if is_root and not nested and name and self._stands_for_root(guard, name):
                self.table(guard)["top", name] = guard.agent_id
            if name is None or self.policy_name(guard, name) == guard.agent_id:
                self.report()
                return guard
        return self.spawn(guard, name or UNNAMED, task, call_id)

    @contextmanager
    def agent(
        self, name: str | None, task: str = "", call_id: str | None = None
    ) -> Iterator[Guard | None]:
        """`start`, for a hook that surrounds the agent's whole run."""
        outer = self.gate.current
        guard = self.start(name, task, call_id)
        with ExitStack() as stack:
            if guard is not None and guard is not outer:
                stack.enter_context(self.child(guard))
            stack.enter_context(self.acting(guard))
            yield guard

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

    def policy_name(self, guard: Guard, agent: str) -> str:
        """The policy's name for an agent: the root's, for the one that started on top."""
        name: str = self.table(guard).get(("top", agent), agent)
        return name

    @staticmethod
    def is_complete(guard: Guard) -> bool:
        """`guard.is_complete`, which leaves a failing store for the call to deny."""
        try:
            return guard.is_complete
        except StoreError:
            return False

    def is_above(self, agent: str, guard: Guard) -> bool:
        """Whether a transfer from `guard` to `agent` would be a hand-back."""
        try:
            return self.policy_name(guard, agent) in guard._lineage()
        except StoreError:
            return False

    def names_agent(self, tool: str) -> bool:
        """Whether the policy knows this name as an agent's, and not as a tool's."""
        return tool not in self.gate._kernel.tools and tool in self.gate._kernel.agents

    def declare_agent(self, name: str | None) -> None:
        """Tell the gate's adapters that a guarded agent has this name."""
        if name:
            self.gate._agent_names.add(name)

    def is_agent(self, name: str) -> bool:
        return name in self.gate._agent_names or name in self.gate._kernel.agents

    # The run's table

    def table(self, guard: Guard | None = None) -> dict[Hashable, Any]:
        """A dict for the run of `guard`, or the current run, that the gate's adapters share.

        It outlives the `with` block of a named run, but not the process. Outside a run it is empty.
        """
        run = self.gate.current_run
        run_id = guard.chain_id if guard is not None else run.id if run else None
        return self.gate._tables.of(run_id) if run_id else {}

    def remember(self, key: Hashable, guard: Guard) -> None:
        """Bind a framework's instance id or call id to a guard, within that guard's run."""
        # By node id, since a guard would hold its ledger open for as long as the table lives.
        self.table(guard)["node", key] = guard.node_id
        self._keep(guard)

    def recall(self, key: Hashable) -> Guard | None:
        """The guard bound to `key` in the current run, or None."""
        run, node_id = self.gate.current_run, self.table().get(("node", key))
        return self.at(run.root, node_id) if run and node_id else None

    def at(self, above: Guard, node_id: str) -> Guard | None:
        """`above.at`, which raises `KeyError` but leaves a failing store for the call to deny."""
        try:
            return self._keep(above.at(node_id))
        except StoreError:
            run = self.gate.current_run
            return run._seen.get(node_id) if run else None

    def _keep(self, guard: Guard) -> Guard:
        run = self.gate.current_run
        if run is not None and run.id == guard.chain_id:
            run._seen[guard.node_id] = guard
        return guard

    def reclaim(self, agent: str, call_id: str) -> Guard | None:
        """The live guard that a transfer with this `call_id` gave `agent`, from the ledger itself.

        It finds who had control after a restart. It raises `AuthorityError` rather than guess.
        """
        if (run := self.gate.current_run) is None:
            return None
        try:
            found = run.root._handed_off(agent, call_id)
        except StoreError as error:
            raise AuthorityError(f"{agent!r} cannot act: {error}", "store_unavailable") from error
        if len(found) > 1:
            message = f"{agent!r} cannot act: it is unclear which of its hand-offs this continues."
            raise AuthorityError(message, "no_authority")
        return self.at(run.root, found[0]) if found else None

    def _stands_for_root(self, root: Guard, name: str) -> bool:
        kernel = self.gate._kernel
        takes_any = kernel.root_agent is None or root.agent_id == ANY_ROOT
        return takes_any and name not in kernel.agents

    def _sender(self, guard: Guard | None, agent: str) -> Guard:
        if guard is None:
            message = f"The hand-off to {agent!r} was refused: {NO_RUN}."
            raise AuthorityError(message, "no_authority")
        self._flag_unguarded(guard)
        return guard

    def _flag_unguarded(self, guard: Guard | None) -> None:
        if self.unguarded and guard is not None:
            record(guard.flag, "unguarded", sorted(self.unguarded))

    def __copy__(self) -> Kit:
        return self

    def __deepcopy__(self, memo: object) -> Kit:
        return self


def iterate(items: Iterable[T], scope: Scope) -> Iterator[T]:
    """Take each item inside `scope()`, so that the consumer never runs as the producer's agent."""
    iterator = iter(items)
    try:
        while True:
            with scope():
                try:
                    item = next(iterator)
                except StopIteration:
                    return
            yield item
    finally:
        if close := getattr(iterator, "close", None):
            with scope():
                close()


async def iterate_async(items: AsyncIterable[T], scope: Scope) -> AsyncGenerator[T, None]:
    iterator = aiter(items)
    try:
        while True:
            with scope():
                try:
                    item = await anext(iterator)
                except StopAsyncIteration:
                    return
            yield item
    finally:
        if close := getattr(iterator, "aclose", None):
            with scope():
                await close()
