"""Control that passes among the agents that are nodes of one graph."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from langgraph.types import Command, Send

from subgrant._errors import AuthorityError, StoreError
from subgrant.adapters._kit import Kit, Turn


def targets(result: object) -> Iterator[str]:
    """The nodes of the outer graph that a tool's result goes to."""
    for command in result if isinstance(result, list) else [result]:
        if isinstance(command, Command) and command.graph == Command.PARENT:
            goto = command.goto
            for target in [goto] if isinstance(goto, str | Send) else goto:
                yield target.node if isinstance(target, Send) else target


class Transfers:
    """The transfers of one invocation of a graph.

    A receiver stays live after its node is done, since the thread's next turn may start in it. The
    ledger has its hand-off under `call_id`, so any process can find it.
    """

    def __init__(self, kit: Kit, call_id: str) -> None:
        self.kit, self.call_id = kit, call_id
        # The agents that started by themselves and then passed control on, by name.
        self._senders: dict[str, Turn] = {}
        self._finished: list[Turn] = []

    def transfer(self, sender: Turn, agent: str) -> None:
        """Raises `AuthorityError` if it is refused."""
        sender.transfer(agent, "", self.call_id).remember((self.call_id, agent))

    def note_sender(self, name: str, turn: Turn) -> None:
        if earlier := self._senders.get(name):
            # Two ran at once. Ending either would end the agent that it passed control to.
            earlier.pause()
        self._senders[name] = turn

    def note_finished(self, receiver: Turn) -> None:
        self._finished.append(receiver)

    def take(self, name: str) -> Turn | None:
        """The live agent of this name that control has come to, if there is one."""
        self._hand_back(name)
        sender = self._senders.pop(name, None)
        if sender is not None and not sender.has_ended():
            return sender
        turn = self.kit.recall((self.call_id, name))
        if turn is None or turn.has_ended():
            turn = self.kit.reclaim(name, self.call_id)
        if turn is not None:
            turn.is_borrowed = True
        return turn

    def end(self, *, may_continue: bool) -> None:
        for sender in self._senders.values():
            sender.is_paused = may_continue
            sender.end()

    def _hand_back(self, name: str) -> None:
        """An edge that leads from a receiver to an agent above it, as to a supervisor."""
        for receiver in list(self._finished):
            if receiver.is_called(name) or not receiver.is_below(name):
                continue
            # A revoked receiver cannot hand back. It did not choose this edge, so the agent starts.
            with suppress(AuthorityError, StoreError, ValueError):
                self._finished.remove(receiver)
                if not receiver.has_ended() and not _has_open_hold(receiver):
                    self.transfer(receiver, name)


def _has_open_hold(turn: Turn) -> bool:
    """An approval binds a node, so that node must be there when control next comes to it."""
    if turn.run is None or turn.guard is None:
        return False
    own = (each for each in turn.run.approval_history() if each.node_id == turn.guard.node_id)
    return any(each.status in ("pending", "approved") for each in own)
