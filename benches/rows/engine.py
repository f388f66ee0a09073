"""Checks and hand-offs from Python, at depth 3 with two ceilings."""

from __future__ import annotations

import compileall
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import attenu_guard
import tenuo
from harness import Row, cpu, printed

import subgrant

CHECK = "guard.check('crm.read', context={'rows': 4200, 'egress': 'none'})"


def at_depth_3(library: Any, scopes: int = 2, **options: Any) -> dict[str, Any]:
    names = {"crm.read", *(f"app{number}.write" for number in range(scopes - 1))}

    def authority(rows: int) -> Any:
        ceilings = [library.RowLimit(rows), library.EgressRank("internal")]
        return library.Authority(scopes=names, ceilings=ceilings, ttl=3600)

    guard = library.Guard.issue("root", authority(100_000), max_fanout=10**6, **options)
    for depth in (1, 2, 3):
        guard = guard.delegate(f"agent{depth}", authority(100_000 // (depth + 1)), "task")
    assert guard.check("crm.read", context={"rows": 4200, "egress": "none"})
    return {"guard": guard, "request": authority(1000)}


def tenuo_at_depth_3() -> dict[str, Any]:
    key = tenuo.SigningKey.generate()

    def bounds(rows: int) -> dict[str, Any]:
        return {"rows": tenuo.Range.max_value(rows), "egress": tenuo.OneOf(["none", "internal"])}

    builder = tenuo.Warrant.mint_builder().capability("crm_read", **bounds(100_000))
    warrant = builder.holder(key.public_key).ttl(3600).mint(key)
    for depth in (1, 2, 3):
        holder = tenuo.SigningKey.generate()
        grant = warrant.grant_builder().capability("crm_read", **bounds(100_000 // (depth + 1)))
        warrant, key = grant.holder(holder.public_key).grant(key), holder
    assert warrant.check_constraints("crm_read", {"rows": 4200, "egress": "none"}) is None
    return {"warrant": warrant}


GROWTH = """
import os, sys
from subgrant import Authority, EgressRank, Guard, RowLimit
authority = Authority({"crm.read"}, [RowLimit(5000), EgressRank("none")])
guard = Guard.issue("root", authority, audit_path=sys.argv[1] or None, audit_overwrite=True)
def resident(calls):
    for _ in range(calls):
        guard.check("crm.read", context={"rows": 4200, "egress": "none"})
    # Without the pages of mapped files, which are code that is read in as it is first run.
    pages, of_files = map(int, open("/proc/self/statm").read().split()[1:3])
    return (pages - of_files) * os.sysconf("SC_PAGESIZE")
before = resident(1000)
print((resident(10**6) - before) / int(sys.argv[2]))
"""

IMPORT = "import time; t = time.process_time(); import {}; print(time.process_time() - t)"


def rows(scratch: Path) -> Iterator[Row]:
    paths = (scratch / f"{number}.jsonl" for number in itertools.count())

    def beside_attenu(name: str, statement: str, number: int, setup: Callable[[Any], Any]) -> Row:
        theirs = cpu(statement, lambda: setup(attenu_guard), number // 40)
        return Row(name, cpu(statement, lambda: setup(subgrant), number), {"attenu-guard": theirs})

    dry = beside_attenu("`would_allow`", CHECK.replace("check", "would_allow"), 200_000, at_depth_3)
    theirs = "warrant.check_constraints('crm_read', {'rows': 4200, 'egress': 'none'})"
    dry.peers = {**dry.peers, "tenuo": cpu(theirs, tenuo_at_depth_3, 200_000)}
    yield dry
    yield beside_attenu("`check`, memory ledger", CHECK, 80_000, at_depth_3)
    yield beside_attenu(
        "`check`, file ledger", CHECK, 20_000, lambda it: at_depth_3(it, audit_path=next(paths))
    )
    yield beside_attenu(
        "`delegate`", "guard.delegate('worker', request, 'task')", 20_000, at_depth_3
    )
    wide = beside_attenu("`check`, 1,000 scopes", CHECK, 20_000, lambda it: at_depth_3(it, 1000))
    wide.peers = {**wide.peers, "subgrant with 2": cpu(CHECK, lambda: at_depth_3(subgrant), 20_000)}
    yield wide

    yield Row(
        "Memory kept per entry, memory ledger", printed(GROWTH, "", "1000000"), unit="B", rounds=1
    )
    grown = printed(GROWTH, next(paths), "1")
    yield Row("Memory growth over a million calls, file ledger", grown, unit="B", rounds=1)
    # As pip leaves them. uv writes no bytecode, and neither may Python.
    for library in (subgrant, attenu_guard, tenuo):
        compileall.compile_dir(Path(library.__file__ or "").parent, quiet=2)
    imports = {
        name: printed(IMPORT.format(name.replace("-", "_"))) for name in ("attenu-guard", "tenuo")
    }
    yield Row("`import`", printed(IMPORT.format("subgrant")), imports)
