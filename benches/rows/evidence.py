"""Whole-process `verify`, with each library reading its own record of the same run."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import attenu_guard
from attenu_guard import evidence as their_evidence
from attenu_guard import wire
from harness import Row, cpu, process_cpu, process_memory

import subgrant
from rows.engine import CHECK, at_depth_3
from subgrant import evidence

OURS = Path(sys.executable).with_name("subgrant")
THEIRS = Path(sys.executable).with_name("attenu-guard")
SEED = bytes(range(32))
SIGNER = wire.Ed25519Signer.from_private_bytes(SEED)
KEYED = ("--pubkey", SIGNER.public_bytes_raw().hex())


def record(library: Any, ledger: Path, entries: int) -> Any:
    """Allowed calls at depth 3 with two ceilings, after the five entries that set them up."""
    guard = at_depth_3(library, audit_path=ledger)["guard"]
    for number in range(entries - 5):
        assert guard.check("crm.read", context={"rows": number % 5000, "egress": "none"})
    return guard


def our_files(scratch: Path, entries: int) -> tuple[Path, Path]:
    ledger, bundle, key = (scratch / f"{entries}.{kind}" for kind in ("jsonl", "json", "key"))
    record(subgrant, ledger, entries)
    key.write_text(SEED.hex())
    assert evidence.export(ledger, bundle, key=key).entries == entries
    return ledger, bundle


def their_files(scratch: Path, entries: int) -> tuple[Path, Path]:
    ledger, bundle = scratch / "theirs.jsonl", scratch / "theirs.json"
    log = record(attenu_guard, ledger, entries).audit_log()
    bundle.write_text(json.dumps(their_evidence.export_bundle(log, SIGNER)))
    return ledger, bundle


def signing(scratch: Path) -> Row:
    """A store folder signs every thousandth entry, and `Guard.issue` signs nothing."""
    agents = {"root": {"scopes": ["crm.read"]}}
    gate = subgrant.Gate({"version": 1, "root": "root", "tools": {}, "agents": agents}, scratch)

    def unsigned() -> dict[str, Any]:
        held, path = subgrant.Authority({"crm.read"}), scratch / "unsigned.jsonl"
        guard = subgrant.Guard.issue(
            "root", held, chain_id=gate.run().id, audit_path=path, audit_overwrite=True
        )
        return {"guard": guard}

    signed = cpu(CHECK, lambda: {"guard": gate.run().root}, 20_000)
    peers = {"subgrant without them": cpu(CHECK, unsigned, 20_000)}
    return Row("`check`, file ledger with signed checkpoints", signed, peers)


def rows(scratch: Path) -> Iterator[Row]:
    yield signing(scratch)
    files = our_files(scratch, 10**5), their_files(scratch, 10**5), our_files(scratch, 10**6)
    for (kind, options), ours, theirs, million in zip(
        (("ledger", ()), ("signed bundle", KEYED)), *files, strict=True
    ):
        name = f"`verify`, {kind} of 100,000 entries"
        own, peer = [OURS, "verify", ours, *options], [THEIRS, "verify", theirs, *options]
        on_theirs = process_cpu([OURS, "verify", theirs, *options])
        sides = {"attenu-guard": process_cpu(peer), "subgrant on attenu-guard's file": on_theirs}
        yield Row(name, process_cpu(own), sides, rounds=5)
        peak = {"attenu-guard": process_memory(peer)}
        yield Row(f"{name}, peak memory", process_memory(own), peak, unit="B", rounds=1)
        yield Row(
            f"`verify`, {kind} of a million entries, peak memory",
            process_memory([OURS, "verify", million, *options]),
            unit="B",
            rounds=1,
        )
