"""What adapters look up between one hook and the next: in a run's table, or in its ledger."""

from __future__ import annotations

from collections.abc import (
    Callable,
    Hashable,
)
from typing import Any, TypeVar

from subgrant._errors import AuthorityError, StoreError
from subgrant._native import Guard
from subgrant._remote import off_loop, settle
from subgrant.adapters._kit.options import Options

T = TypeVar("T")


class Memory(Options):
    async def off_loop(self, work: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
        """Call `work`, which may use the current run's store, and sets no context variable."""
        return await off_loop(self.gate._root, work, *args, **kwargs)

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

    def reclaim(self, agent: str, call_id: str) -> Guard | None:
        """The live guard that a transfer with this `call_id` gave `agent`, from the ledger itself.

        It finds who had control after a restart. It raises `AuthorityError` rather than guess.
        """
        if (run := self.gate.current_run) is None:
            return None
        settle(run.root)
        try:
            found = run.root._handed_off(agent, call_id)
        except StoreError as error:
            raise AuthorityError(f"{agent!r} cannot act: {error}", "store_unavailable") from error
        if len(found) > 1:
            message = f"{agent!r} cannot act: it is unclear which of its hand-offs this continues."
            raise AuthorityError(message, "no_authority")
        return self.at(run.root, found[0]) if found else None

    @staticmethod
    def is_complete(guard: Guard) -> bool:
        """`guard.is_complete`, which leaves a failing store for the call to deny."""
        settle(guard)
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

    def policy_name(self, guard: Guard, agent: str) -> str:
        """The policy's name for an agent: the root's, for the one that started on top."""
        name: str = self.table(guard).get(("top", agent), agent)
        return name

    def names_agent(self, tool: str) -> bool:
        """Whether the policy knows this name as an agent's, and not as a tool's."""
        return tool not in self.gate._kernel.tools and tool in self.gate._kernel.agents

    def declare_agent(self, name: str | None) -> None:
        """Tell the gate's adapters that a guarded agent has this name."""
        if name:
            self.gate._agent_names.add(name)

    def is_agent(self, name: str) -> bool:
        return name in self.gate._agent_names or name in self.gate._kernel.agents

    def _keep(self, guard: Guard) -> Guard:
        run = self.gate.current_run
        if run is not None and run.id == guard.chain_id:
            run._seen[guard.node_id] = guard
        return guard
