"""What adapters remember about each run between one hook and the next."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Hashable
from typing import Any

# A named run may never be closed here. Forgetting one loses identities, which denies.
_MOST_RUNS = 10_000


class Tables:
    """One table for each run, kept until the run closes or is the least recently used."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._tables: OrderedDict[str, dict[Hashable, Any]] = OrderedDict()

    def of(self, run_id: str) -> dict[Hashable, Any]:
        with self._lock:
            table = self._tables.setdefault(run_id, {})
            self._tables.move_to_end(run_id)
            if len(self._tables) > _MOST_RUNS:
                self._tables.popitem(last=False)
            return table

    def drop(self, run_id: str) -> None:
        with self._lock:
            self._tables.pop(run_id, None)
