"""Asking where a value came from, and reading a result. No peer does either."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness import Row, cpu

import subgrant

FROM = {"from": ["user", "contacts"]}


def address(number: int) -> str:
    return f"person{number}@example.org"


def root(rule: object) -> subgrant.Guard:
    """An agent with a memory ledger, whose `send` has this rule on its recipient."""
    policy = {
        "version": 1,
        "root": "assistant",
        "tools": {
            "search": {"scope": "contacts.read", "vouches": {"contacts": ["[].email"]}},
            "send": "mail.send",
        },
        "agents": {
            "assistant": {"scopes": ["contacts.read", {"mail.send": {"args": {"to": rule}}}]}
        },
    }
    return subgrant.Gate(policy, store=":memory:").run().root


def check_row(vouched: int) -> Row:
    """The other side has a plain rule on the same argument, so both record its value."""
    args = {"to": address(vouched // 2)}

    def under(rule: object) -> dict[str, Any]:
        guard = root(rule)
        guard.admit("search", {}).finish(result=[{"email": address(n)} for n in range(vouched)])
        assert guard.admit("send", args) and not guard.admit("send", {"to": "eve@evil.example"})
        return {"guard": guard, "args": args}

    call = "guard.check('mail.send', args=args)"
    return Row(
        f"A check with `from`, {vouched:,} values vouched, memory ledger",
        cpu(call, lambda: under(FROM), 20_000),
        {"with `prefix` instead": cpu(call, lambda: under({"prefix": "person"}), 20_000)},
    )


def result_row(*, are_new: bool) -> Row:
    """Only `finish` is timed. A value that is new to the run is also written to the ledger."""
    number = 200

    def records(page: int) -> list[dict[str, Any]]:
        return [
            {
                "id": n,
                "name": f"Person {n}",
                "email": address(n),
                "team": "Accounts payable",
                "note": "Prefers to be called in the morning, and is away on Fridays.",
            }
            for n in range(page * 100, page * 100 + 100)
        ]

    def setup() -> dict[str, Any]:
        guard = root(FROM)
        guard.admit("search", {"team": "accounts"}).finish(result=records(0))
        assert guard.admit("send", {"to": address(99)})
        # The harness warms up on a twentieth more.
        pages = [records(n + 1 if are_new else 0) for n in range(number + number // 20)]
        calls = [(guard.admit("search", {"team": "accounts"}), page) for page in pages]
        return {"calls": iter(calls), "kept": calls, "dumps": json.dumps}

    take = "permit, result = next(calls); "
    return Row(
        f"`finish(result=)` on 100 records that are {'new to' if are_new else 'known in'} the run",
        cpu(take + "permit.finish(result=result)", setup, number),
        {"`json.dumps` of them": cpu(take + "dumps(result)", setup, number)},
    )


def rows(_: Path) -> Iterator[Row]:
    yield check_row(10)
    yield check_row(100_000)
    yield result_row(are_new=True)
    yield result_row(are_new=False)
