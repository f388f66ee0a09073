"""A call under argument rules, and loading a large policy."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import attenu_guard
from harness import Row, Sample, cpu

import subgrant

ARGS = {"limit": 4200, "region": "eu"}
RULES = {"limit": {"max": 5000}, "region": {"one_of": ["eu", "us"]}}

# attenu-guard has no argument rules, so two ceilings bound the same two values.
THEIR_CALL = """
decision = guard.check(
    "crm.read", context={"rows": 4200, "region": "eu"}, tool="query",
    authorized_params=args, capture="wrapper_sync", adapter=adapter,
)
guard.record_outcome(decision.call_id, "returned", invoked_params=args, duration_ms=0)
"""


def call_row(scratch: Path) -> Row:
    """Both sides hash the arguments, and append an allow and an outcome to a file."""
    policy = {
        "version": 1,
        "root": "lead",
        "tools": {"query": "crm.read"},
        "agents": {
            "lead": {"scopes": ["crm.read"], "delegates": ["worker"]},
            "worker": {"scopes": {"crm.read": {"args": RULES}}},
        },
    }
    paths = (scratch / f"{number}.jsonl" for number in itertools.count())

    def ours() -> dict[str, Any]:
        guard = subgrant.Gate(policy, store=scratch / "store").run().root.handoff("worker")
        assert guard.admit("query", ARGS) and not guard.admit("query", {**ARGS, "region": "x"})
        return {"guard": guard, "args": ARGS}

    def theirs() -> dict[str, Any]:
        ceilings = [attenu_guard.RowLimit(5000), attenu_guard.Allow("region", {"eu", "us"})]
        authority = attenu_guard.Authority(scopes={"crm.read"}, ceilings=ceilings)
        root = attenu_guard.Guard.issue("lead", authority, audit_path=next(paths), schema_version=2)
        guard = root.delegate("worker", authority, "task")
        assert guard.check("crm.read", context={"rows": 4200, "region": "eu"})
        assert not guard.check("crm.read", context={"rows": 4200, "region": "x"})
        adapter = {"module": "bench", "version": "1", "hook_path": "call"}
        return {"guard": guard, "args": ARGS, "adapter": adapter}

    return Row(
        "`admit` and `finish`, two argument rules, file store",
        cpu("guard.admit('query', args).finish()", ours, 20_000),
        {"attenu-guard": cpu(THEIR_CALL, theirs, 500)},
    )


def command_row(scratch: Path) -> Row:
    """One line under every key of `shell`, beside the same line under patterns alone."""
    (scratch / "src").mkdir(exist_ok=True)
    (scratch / "src" / "app.py").write_text("")
    # Two in turn, since the engine remembers how it read the last one.
    lines = [{"command": f"cd src && grep -n main *.py | head -{most}"} for most in (5, 6)]

    def guarded(rule: dict[str, Any]) -> dict[str, Any]:
        files = {"args": {"path": {"under": [str(scratch / "src")], "except": ["**/.env*"]}}}
        scopes = {"shell.run": {"args": {"command": rule}}, "fs.read": files, "fs.write": files}
        policy = {
            "version": 1,
            "root": "lead",
            "tools": {"bash": {"scope": "shell.run", "cwd": str(scratch)}},
            "agents": {"lead": {"scopes": scopes}},
        }
        guard = subgrant.Gate(policy, store=scratch / "store").run().root
        assert guard.admit("bash", lines[0]) and not guard.admit("bash", {"command": "git push"})
        return {"guard": guard, "lines": itertools.cycle(lines)}

    full = {
        "shell": ["@read-only"],
        "except": ["git push *"],
        "reads": "fs.read",
        "writes": "fs.write",
    }
    plain = {"shell": ["cd *", "grep *", "head *"]}
    call = "guard.admit('bash', next(lines)).finish()"
    return Row(
        "A command line under `@read-only`, `except`, `reads` and `writes`",
        cpu(call, lambda: guarded(full), 2_000),
        {"under patterns alone": cpu(call, lambda: guarded(plain), 2_000)},
    )


QUERY = """
SELECT c.name, count(*), sum(o.total) FROM orders o JOIN customers c ON c.id = o.customer_id
WHERE o.created_at > now() - interval '7 days' GROUP BY c.name ORDER BY 3 DESC LIMIT 10
"""


def sql_row() -> Row:
    """No peer reads SQL, so the other side is the same call under a rule on its length."""

    def under(rule: dict[str, Any]) -> Sample:
        policy = {
            "version": 1,
            "root": "clerk",
            "tools": {"query": "db.query"},
            "agents": {"clerk": {"scopes": {"db.query": {"args": {"sql": rule}}}}},
        }

        def setup() -> dict[str, Any]:
            guard = subgrant.Gate(policy, store=":memory:").run().root
            assert guard.admit("query", {"sql": QUERY})
            assert not guard.admit("query", {"sql": f"{QUERY}; DELETE FROM orders"})
            return {"guard": guard, "args": {"sql": QUERY}}

        return cpu("guard.admit('query', args).finish()", setup, 2_000)

    sql = {"allow": ["select"], "tables": ["orders", "customers"], "dialect": "postgres"}
    return Row(
        "`admit` and `finish`, a `sql` rule on a join, memory ledger",
        under({"sql": sql}),
        {"subgrant with `max_length`": under({"max_length": len(QUERY)})},
    )


def fields_row(scratch: Path) -> Row:
    """No peer reads a field inside an argument."""
    rules = {
        "order.items[].qty": {"min": 1, "max": 20},
        "order.to": {"any_of": [{"one_of": ["home"]}, {"prefix": "shop-"}]},
    }
    policy = {
        "version": 1,
        "root": "clerk",
        "tools": {"place_*": "shop.order"},
        "agents": {"clerk": {"scopes": {"shop.order": {"args": [{"id": "any"}, rules]}}}},
    }
    args = {"order": {"items": [{"qty": qty} for qty in range(1, 6)], "to": "shop-7"}}

    def ours() -> dict[str, Any]:
        guard = subgrant.Gate(policy, store=scratch / "store").run().root
        assert guard.admit("place_order", args) and not guard.admit("place_order", {"order": 1})
        return {"guard": guard, "args": args}

    return Row(
        "`admit` and `finish`, a tool pattern, nested fields and alternatives, file store",
        cpu("guard.admit('place_order', args).finish()", ours, 20_000),
    )


def large_policy() -> str:
    lines = ["version: 1", "root: agent0", "tools:"]
    for n in range(1000):
        lines.append(f"  tool{n}: {{scope: app{n // 10}.op{n}, context: {{rows: {{arg: limit}}}}}}")
    lines += ["agents:", "  agent0:", "    hands_down:"]
    lines += [f"      - app{n}.*" for n in range(100)]
    lines.append(f"    delegates: [{', '.join(f'agent{n}' for n in range(1, 100))}]")
    for n in range(1, 100):
        lines += [f"  agent{n}:", "    ttl: 90m", "    budgets: {rows: 10000}", "    scopes:"]
        for op in range(n * 10, n * 10 + 10):
            rules = f"limit: {{max: {op}}}, id: {{matches: '[A-Z]+-{op}'}}, '*': any"
            lines += [f"      app{n}.op{op}:", f"        args: {{{rules}}}"]
    return "\n".join(lines)


def rows(scratch: Path) -> Iterator[Row]:
    yield call_row(scratch)
    yield command_row(scratch)
    yield sql_row()
    yield fields_row(scratch)
    path = scratch / "large.yaml"
    path.write_text(large_policy())
    load = cpu("Gate(path, store=':memory:')", lambda: {"Gate": subgrant.Gate, "path": path}, 5)
    yield Row("Load a policy of 1,000 tools and 100 agents", load)
