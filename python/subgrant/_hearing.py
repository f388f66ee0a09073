"""Tells the user's words from text that the app only passes on from a model or a tool."""

from __future__ import annotations

import re
import threading
from collections import deque
from collections.abc import Iterable
from typing import TYPE_CHECKING

from subgrant._results import copy_of, texts_in

if TYPE_CHECKING:
    from subgrant._gate import Run

# How many characters of earlier output a run remembers, besides the latest.
_MOST_REMEMBERED = 256 << 10


class Hearing:
    """What this process knows of one run's conversations."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._listeners: set[str | None] = set()
        self._outputs: deque[tuple[int, set[str]]] = deque()

    @staticmethod
    def of(run: Run) -> Hearing:
        hearing: Hearing = run._gate._tables.of(run.id).setdefault(Hearing, Hearing())
        return hearing

    def admits(self, names: Iterable[str | None]) -> bool:
        """Whether a top agent, or a team with these members, is the one that the user talks to.

        That is the first to be given any words. What a later one is given may be the first one's
        answer, reworded by the app.
        """
        with self._lock:
            if self._listeners and self._listeners.isdisjoint(names):
                return False
            self._listeners.update(names)
            return True

    def pass_on(self, giver: str | None, taker: str) -> None:
        """Note a transfer, after which the user's next turn may begin at `taker`."""
        with self._lock:
            if giver in self._listeners:
                self._listeners.add(taker)

    def remember(self, output: object) -> None:
        """Note an answer or a result that has reached the app's code."""
        pieces: set[str] = set()
        for text in texts_in(copy_of(output)):
            # A line of one word may be a choice that the user is meant to type back.
            pieces.update(line.strip() for line in text.splitlines() if " " in line.strip())
            pieces.add(text.strip())
        pieces.discard("")
        with self._lock:
            while sum(size for size, _ in self._outputs) > _MOST_REMEMBERED:
                self._outputs.popleft()
            if pieces:
                self._outputs.append((sum(map(len, pieces)), pieces))

    def own_words(self, text: str) -> str:
        """`text`, without the words that quote something remembered."""
        with self._lock:
            quoted = {piece for _, pieces in self._outputs for piece in pieces if piece in text}
        is_quoted = bytearray(len(text))
        for piece in quoted:
            # "no" is not quoted by "piano", nor "Ask Bo" by "Ask Bo@example.net".
            start = "" if " " in piece else r"(?<![\w@.-])"
            end = r"(?![\w@]|[.-]\w)" if piece[-1].isalnum() else ""
            for found in re.finditer(start + re.escape(piece) + end, text, re.ASCII):
                is_quoted[found.start() : found.end()] = b"\1" * len(found[0])
        if not any(is_quoted):
            return text
        # Whole words go, since what was left of one could read as another address.
        return re.sub(r"\S+", lambda w: "…" if any(is_quoted[w.start() : w.end()]) else w[0], text)
