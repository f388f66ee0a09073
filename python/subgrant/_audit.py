"""`AuditLog`: a ledger's entries as dicts, and their hash chain."""

from __future__ import annotations

import _thread
import os

from subgrant._errors import CommittedAuditError
from subgrant._native import Guard, canonical, check_chain, hash_entry, parse_entry

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Mapping
    from typing import Any

    Entry = dict[str, Any]

_BEFORE_FIRST = "0" * 64
_UNSIGNED = ("kid", "sig", "verified")


class AuditLog:
    """A hash chain of entries. `guard.audit_log()` gives a run's; one made directly is your own."""

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        sinks: Iterable[Any] = (),
        overwrite: bool = False,
        schema_version: int = 1,
    ) -> None:
        self.path = path
        self._sinks = list(sinks)
        self._version = schema_version
        self._entries: list[Entry] = []
        self._lock = _thread.allocate_lock()
        if path is not None:
            if not overwrite and os.path.isfile(path) and os.path.getsize(path):
                raise FileExistsError(f"{os.fspath(path)} already holds a ledger")
            os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600))

    @property
    def entries(self) -> list[Entry]:
        return list(self._entries)

    def append(self, event: str, ts: Any, **fields: Any) -> Entry:
        with self._lock:
            previous = self._entries[-1]["hash"] if self._entries else _BEFORE_FIRST
            entry = {**fields, "v": self._version, "c14n": "JCS", "event": event, "ts": ts}
            entry |= {"seq": len(self._entries), "prev_hash": previous}
            line = canonical({**entry, "hash": hash_entry(previous, entry)}, stored=True)
            if self.path is not None:
                with open(self.path, "ab") as file:
                    file.write(f"{line}\n".encode())
            entry = parse_entry(line)
            self._entries.append(entry)
        try:
            for sink in self._sinks:
                sink.write(entry)
        except Exception as error:
            raise CommittedAuditError(
                "the entry is in the log, but a sink failed", entry
            ) from error
        return entry

    def head(self) -> tuple[int, str]:
        """The last entry's position and hash."""
        return _head(self.entries)

    def anchor(self, signer: Any, ts: Any = 0) -> dict[str, Any]:
        """The head, signed by anything that has `sign(bytes)`."""
        entries = self.entries
        seq, head = _head(entries)
        body = {"v": entries[0]["v"] if entries else self._version, "c14n": "JCS", "ts": ts}
        body |= {"chain_id": _chain_id(entries), "seq": seq, "head": head}
        signature = signer.sign(canonical(body).encode())
        return {**body, "kid": getattr(signer, "kid", None), "sig": signature.hex()}

    @staticmethod
    def verify(entries: Iterable[Mapping[str, Any]]) -> tuple[bool, str | None]:
        """Check the hash chain alone. `subgrant.evidence.verify` also decides each entry again."""
        fault = check_chain(entries)
        return fault is None, fault

    @staticmethod
    def verify_anchor(
        entries: Iterable[Entry], anchor: Mapping[str, Any], signer: Any
    ) -> tuple[bool, str | None]:
        entries = list(entries)
        try:
            body = canonical({name: anchor[name] for name in anchor if name not in _UNSIGNED})
            signature = bytes.fromhex(anchor["sig"])
            claimed = anchor["seq"], anchor["head"], anchor["chain_id"]
        except (KeyError, TypeError, ValueError):
            return False, "the anchor is malformed"
        if not signer.verify(body.encode(), signature, anchor.get("kid")):
            return False, "the anchor's signature does not verify"
        if fault := check_chain(entries):
            return False, fault
        if claimed != (*_head(entries), _chain_id(entries)):
            return False, "the ledger does not end where its anchor says"
        return True, None

    @staticmethod
    def load(path: str | os.PathLike[str]) -> list[Entry]:
        with open(path, encoding="utf-8-sig") as file:
            return _parse(file.read())

    def __iter__(self) -> Iterator[Entry]:
        return iter(self.entries)

    def __len__(self) -> int:
        return len(self.entries)


class RunLog(AuditLog):
    """A run's ledger, as it stands whenever it is read."""

    def __init__(self, guard: Guard) -> None:
        super().__init__()
        self._guard = guard

    @property
    def entries(self) -> list[Entry]:
        return _parse(self._guard._ledger_text().removeprefix("\ufeff"))

    def append(self, event: str, ts: Any, **fields: Any) -> Entry:
        raise ValueError("a run's ledger is its state, so only its guards write to it")


def _parse(text: str) -> list[Entry]:
    entries = []
    for number, line in enumerate(text.split("\n"), 1):
        try:
            entries += [parse_entry(line)] if line.strip() else []
        except ValueError as error:
            raise ValueError(f"line {number} is not an entry: {error}") from None
    return entries


def _head(entries: list[Entry]) -> tuple[int, str]:
    return (entries[-1]["seq"], entries[-1]["hash"]) if entries else (-1, _BEFORE_FIRST)


def _chain_id(entries: list[Entry]) -> str:
    return next((str(entry["chain_id"]) for entry in entries if entry.get("chain_id")), "chain")
