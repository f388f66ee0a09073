"""What the A2A and MCP adapters share: a sender's chains, and a receiver's refusals."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from subgrant._errors import AuthorityError, TokenError
from subgrant._gate import Gate
from subgrant._native import Chain, Guard, mint, with_marks
from subgrant._protocols import Signer
from subgrant._remote import off_loop, record

# A token with less life than this might end on its way.
_MARGIN = 5


class _Minted(NamedTuple):
    chain: Chain
    node_id: str
    renew_at: float


class Sender:
    """The chain to send: a given one, or one minted for the current agent of a gate."""

    def __init__(
        self, source: Gate | Chain, key: Signer, agent: str | None, terms: dict[str, Any]
    ) -> None:
        if not isinstance(source, Gate | Chain):
            raise TypeError(f"expected a Gate or a Chain, not {type(source).__name__}")
        if isinstance(source, Gate) and not terms.get("audience"):
            raise TypeError("to mint from a gate, name the service's `audience`")
        if isinstance(source, Chain) and (agent or any(terms.values())):
            raise TypeError("a chain is sent as it is: narrow it first, with `chain.narrow`")
        self.key = key
        self._source = source
        self._agent = agent
        self._terms = terms
        # Two calls at once must not mint twice, since the first takes the budget.
        self._minting = threading.Lock()

    async def chain(self, name: Hashable, *, renews: bool = False) -> Chain:
        """The current agent's chain of this name, minted on first use. Raises `AuthorityError`."""
        if isinstance(self._source, Chain):
            return self._source
        guard, table = self._current(self._source)
        return await off_loop(guard, self._chain, guard, table, name, renews)

    def _chain(
        self, guard: Guard, table: dict[Hashable, Any], name: Hashable, renews: bool
    ) -> Chain:
        with self._minting:
            known: _Minted | None = table.get((self, guard.node_id, name))
            if known is None or (renews and time.time() >= known.renew_at):
                known = self._mint(guard)
            else:
                known = self._with_marks(guard, known)
            table[self, guard.node_id, name] = known
        # The receiver hears of these late, or never.
        if guard.at(known.node_id).is_revoked:
            raise AuthorityError("This agent's authority was revoked.", "chain_revoked")
        if guard.is_complete:
            raise AuthorityError("This agent has completed.", "node_finalized")
        if guard._is_run_closed:
            raise AuthorityError("This run has been closed.", "run_closed")
        return known.chain

    def rename(self, old: Hashable, new: Hashable) -> None:
        """Know a chain of the current agent's by another name."""
        if isinstance(self._source, Gate) and self._source.current is not None:
            guard, table = self._current(self._source)
            if known := table.pop((self, guard.node_id, old), None):
                table[self, guard.node_id, new] = known

    def _with_marks(self, guard: Guard, known: _Minted) -> _Minted:
        """What the run has read since the chain was minted must bind at the receiver too."""
        try:
            return known._replace(chain=with_marks(guard, known.chain, self.key))
        except (TokenError, ValueError):
            # The chain has no room for another token, or this key may not sign one.
            return self._mint(guard)

    def _mint(self, guard: Guard) -> _Minted:
        holder = guard.handoff(self._agent) if self._agent else guard
        try:
            chain = mint(holder, self.key, **self._terms)
        finally:
            # The child works elsewhere, and must not keep a place among the live ones here.
            if holder is not guard:
                record(holder.complete)
        claims = chain.inspect()[-1]["claims"]
        margin = min(_MARGIN, (claims["exp"] - time.time()) / 2)
        return _Minted(chain, holder.node_id, claims["exp"] - margin)

    @staticmethod
    def _current(gate: Gate) -> tuple[Guard, dict[Hashable, Any]]:
        if (guard := gate.current) is None:
            message = "The request was not sent: it was made outside `with gate.run(...)`."
            raise AuthorityError(message, "no_authority")
        return guard, gate._tables.of(guard.chain_id)


@contextmanager
def refusing() -> Iterator[None]:
    """Make every failure a `TokenError`, which tells the caller nothing about this host."""
    try:
        yield
    except TokenError:
        raise
    except (OSError, ValueError, AuthorityError) as error:
        logging.getLogger("subgrant").error("a token's run cannot be opened: %s", error)
        message = "store_unavailable: this service cannot open the token's run"
        raise TokenError(message, "store_unavailable") from error
