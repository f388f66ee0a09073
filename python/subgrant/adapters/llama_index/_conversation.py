"""Which agent has control of one run of a LlamaIndex workflow."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from llama_index.core.agent.workflow import AgentWorkflow
from llama_index.core.agent.workflow.base_agent import DEFAULT_AGENT_NAME
from llama_index.core.workflow import Context

from subgrant._errors import AuthorityDenied, AuthorityError
from subgrant.adapters._kit import Kit, Step, Turn
from subgrant.adapters._kit.classes import excused

_SAVED = "subgrant_chain"


class Conversation:
    """The chain of hand-offs in one workflow run. Its `Context` keeps a copy, to resume from."""

    def __init__(self, kit: Kit, workflow: Any, user_text: str | None) -> None:
        self.kit, self.workflow = kit, workflow
        # Whether the app holds the `Context`, and so may run the same agents again.
        self.may_continue = False
        # Nobody reads the events of an agent that a tool runs, so pausing it would hang.
        self.is_outermost = kit.turn() is None
        only_talks = _only_talks(workflow)
        self.top = excused(kit, workflow, self.name) if only_talks else None
        self._host, self._user_text = kit.here(), kit.input_for(user_text, only_talks=only_talks)
        self._chain: dict[str, Turn] = {}
        # A hand-off takes effect after its turn's other calls, and only the last one does.
        self._offers: dict[str, Turn] = {}

    @property
    def name(self) -> str | None:
        """The first agent's, unless that is the default which all agents share."""
        name = name_of(self.workflow)
        return None if name == DEFAULT_AGENT_NAME else name

    def begin(self) -> Turn:
        """The first agent's turn. Raises `AuthorityError`."""
        self.top = self.top or self._host.start(self.name, self._user_text, owner=self.workflow)
        return self.top

    async def first_agent(self) -> Turn:
        return self.top or await self._host.off_loop(self.begin)

    async def acting_agent(self, ctx: Context) -> Turn:
        """Raises `AuthorityError` if a saved chain can no longer be followed."""
        top = await self.first_agent()
        if top.guard is None or not isinstance(self.workflow, AgentWorkflow):
            return top
        saved = await ctx.store.get(_SAVED, default=[])
        name = await ctx.store.get("current_agent_name")
        turn, chain = await top.off_loop(self._follow, top, name, saved)
        if chain != saved:
            await ctx.store.set(_SAVED, chain)
        return turn

    def _follow(self, top: Turn, name: str, saved: Any) -> tuple[Turn, list[list[str]]]:
        """Bring the chain up to the agent that now has control."""
        self._chain = self._chain or self._restored(top, saved)
        names = list(self._chain)
        if name != names[-1]:
            if name in names:
                for each in names[: names.index(name) : -1]:
                    self._chain.pop(each).end()
            else:
                offered = self._offers.pop(name, None)
                self._chain[name] = offered or self._receiver(self._chain[names[-1]], name)
            self._withdraw_offers()
        nodes = [[each, turn.guard.node_id] for each, turn in self._chain.items() if turn.guard]
        return self._chain[name], nodes

    async def offer(self, ctx: Context, sender: Turn, args: dict[str, Any]) -> Step:
        """Decide a `handoff` call."""
        to, task = args.get("to_agent"), str(args.get("reason", ""))
        routes = self.workflow.agents[await ctx.store.get("current_agent_name")].can_handoff_to
        if to not in list(self.workflow.agents) or (routes is not None and to not in routes):
            return Step(sender)  # The framework refuses these itself.
        return await sender.off_loop(self._offer, sender, str(to), task)

    def _offer(self, sender: Turn, to: str, task: str) -> Step:
        if to in self._chain:
            receiver = self._chain[to].guard
            return sender.offer(receiver.agent_id if receiver else to)
        try:
            self._offers[to] = self._offers.get(to) or self._receiver(sender, to, task)
        except AuthorityError as error:
            return Step(sender, refused=error)
        return Step(sender)

    def _receiver(self, sender: Turn, name: str, task: str = "") -> Turn:
        """A new peer below `sender`. Raises `AuthorityError`."""
        # An agent of this name above the workflow is not the workflow's to hand back to.
        if sender.is_below(name):
            return sender.start(name, task)
        receiver = sender.transfer(name, task)
        return self._below(sender, receiver.guard.node_id) if receiver.guard else receiver

    def _below(self, sender: Turn, node_id: str) -> Turn:
        """A turn that ends and pauses this node alone. Raises `KeyError` if it is not below."""
        with sender.scope():
            return self.kit.at(node_id)

    def _restored(self, top: Turn, saved: list[list[str]]) -> dict[str, Turn]:
        """The same nodes where they are live in this run, and else the same hand-offs anew."""
        chain, sender = {name_of(self.workflow): top}, top
        for name, node_id in saved[1:]:
            known = None
            with suppress(KeyError):
                known = self._below(sender, node_id)
            if known is None or not known.is_called(name) or known.has_ended():
                known = self._receiver(sender, name)
            chain[name] = sender = known
        return chain

    def end(self) -> None:
        self._withdraw_offers()
        if self.top is None:
            return
        is_kept = self.may_continue and self.is_outermost
        for peer in list(self._chain.values())[:0:-1]:
            peer.is_paused = is_kept
            peer.end()
        self.top.is_paused = is_kept
        # The step that met a stop has raised it already, through the handler.
        with suppress(AuthorityDenied, AuthorityError):
            self.top.close()

    def _withdraw_offers(self) -> None:
        while self._offers:
            self._offers.popitem()[1].end()


def _only_talks(target: Any) -> bool:
    return not (isinstance(target, AgentWorkflow) or target.tools or target.tool_retriever)


def name_of(target: Any) -> str:
    return str(target.root_agent if isinstance(target, AgentWorkflow) else target.name)
