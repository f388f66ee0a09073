"""Which guard has control of a LlamaIndex workflow's run."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from llama_index.core.agent.workflow import AgentWorkflow
from llama_index.core.workflow import Context

from subgrant._native import Guard
from subgrant.adapters._kit import Kit
from subgrant.adapters._kit.turns import Turn

_SAVED = "subgrant_chain"


class Conversation:
    """The chain of hand-offs in one workflow run. Its `Context` keeps a copy, to resume from."""

    def __init__(self, workflow: Any, turn: Turn) -> None:
        self.workflow = workflow
        self.turn = turn
        self.may_continue = False
        # A hand-off that `run`, a plain function, left for the first step to wait for.
        self.hand_off: Callable[[], Guard | None] | None = None
        self._kit: Kit = workflow._subgrant
        self._chain: dict[str, Guard] = {}
        # A hand-off takes effect after its turn's other calls, and only the last one does.
        self._offers: dict[str, Guard] = {}

    async def acting_agent(self, ctx: Context) -> Guard | None:
        await self.begin()
        top = self.turn.guard
        if top is None or not isinstance(self.workflow, AgentWorkflow):
            return top
        saved = await ctx.store.get(_SAVED, default=[])
        name = await ctx.store.get("current_agent_name")
        guard, chain = await self._kit.off_loop(self._follow, top, name, saved)
        await ctx.store.set(_SAVED, chain)
        return guard

    async def begin(self) -> None:
        if self.hand_off:
            await self._kit.off_loop(self._begin)

    def _begin(self) -> None:
        hand_off, self.hand_off = self.hand_off, None
        if hand_off:
            self.turn.guard, self.turn.owns_guard = hand_off(), True

    def _follow(self, top: Guard, name: str, saved: Any) -> tuple[Guard, list[list[str]]]:
        """Bring the chain up to the agent that now has control."""
        self._chain = self._chain or self._restored(top, name_of(self.workflow), saved)
        names = list(self._chain)
        if name != names[-1]:
            if name in names:
                ended = [self._chain.pop(each) for each in names[: names.index(name) : -1]]
                self._complete(ended)
            else:
                offered = self._offers.pop(name, None)
                self._chain[name] = offered or self._kit.spawn(self._chain[names[-1]], name)
            self._complete(self._offers.values())
            self._offers.clear()
        return self._chain[name], [[each, node.node_id] for each, node in self._chain.items()]

    async def offer(self, ctx: Context, sender: Guard | None, args: dict[str, Any]) -> None:
        """Decide a `handoff` call. Raises `AuthorityError`."""
        to, task = args.get("to_agent"), str(args.get("reason", ""))
        routes = self.workflow.agents[await ctx.store.get("current_agent_name")].can_handoff_to
        if to not in list(self.workflow.agents) or (routes is not None and to not in routes):
            return  # The framework refuses these itself.
        await self._kit.off_loop(self._offer, sender, str(to), task)

    def _offer(self, sender: Guard | None, to: str, task: str) -> None:
        if sender is not None and to in self._chain:
            if sender.is_revoked:
                self._kit.transfer(sender, self._chain[to].agent_id)
        elif to not in self._offers:
            self._offers[to] = self._kit.spawn(sender, to, task)

    def end(self) -> None:
        self._complete(self._offers.values())
        if not (self.may_continue and self.turn.is_top):
            self._complete(list(self._chain.values())[:0:-1])
            self.turn.end()

    def _restored(self, top: Guard, first: str, saved: list[list[str]]) -> dict[str, Guard]:
        """The same nodes where they are live in this run, and else the same hand-offs anew."""
        chain, sender = {first: top}, top
        for name, node_id in saved[1:]:
            known = None
            with suppress(KeyError):
                known = self._kit.at(sender, node_id)
            is_live = known and known.agent_id == name and not self._kit.is_complete(known)
            chain[name] = sender = known if known and is_live else self._kit.spawn(sender, name)
        return chain

    def _complete(self, guards: Iterable[Guard]) -> None:
        for guard in guards:
            self._kit.complete(guard)


def name_of(target: Any) -> str:
    return str(target.root_agent if isinstance(target, AgentWorkflow) else target.name)
