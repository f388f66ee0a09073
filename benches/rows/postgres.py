"""An allow on PostgreSQL, beside one committed INSERT, in wall time on a server on loopback."""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
from harness import Row, Sample, cpu

from subgrant import Gate, Guard
from tests.stores.server import Server

POLICY = {
    "version": 1,
    "root": "clerk",
    "tools": {"query": {"scope": "crm.read", "context": {"rows": {"arg": "limit"}}}},
    "agents": {"clerk": {"scopes": ["crm.read"], "budgets": {"rows": 10**12}}},
}
ALLOW = "assert next(agents).admit('query', {'limit': 4200})"
THREADS = 8


def rows(scratch: Path) -> Iterator[Row]:
    server = Server(durable=True)
    try:
        yield from on(server, server.new_database())
    finally:
        server.remove()


def on(server: Server, url: str) -> Iterator[Row]:
    gate = Gate(POLICY, store=url)
    agents = [gate.run().root for _ in range(1_000)]

    def allows(runs: int) -> Sample:
        names = {"agents": itertools.cycle(agents[:runs])}
        return cpu(ALLOW, lambda: names, 1_000, time.perf_counter)

    def in_threads(runs: int) -> Sample:
        def call(agent: Guard) -> bool:
            return bool(agent.admit("query", {"limit": 4200}))

        def sample() -> float:
            with ThreadPoolExecutor(THREADS) as pool:
                started = time.perf_counter()
                assert all(pool.map(call, agents[:runs] * (2_000 // runs)))
                return (time.perf_counter() - started) / 2_000

        return sample

    def one(query: str) -> float:
        return float(server.sql(query, url)[0][0])

    allows(1)()
    line = server.sql("SELECT line FROM subgrant_entries ORDER BY seq DESC LIMIT 1", url)[0][0]
    with psycopg.connect(url, autocommit=True) as plain:
        plain.execute("CREATE TABLE plain (id bigserial PRIMARY KEY, line text)")
        statement = "cursor.execute('INSERT INTO plain (line) VALUES (%s)', [line], prepare=True)"
        names = {"cursor": plain.cursor(), "line": line}
        insert = cpu(statement, lambda: names, 1_000, time.perf_counter)
        yield Row("PostgreSQL: an allow", allows(1), {"one committed INSERT, by psycopg": insert})
    yield Row("PostgreSQL: an allow, among 1,000 live runs", allows(1_000), {"in 1 run": allows(1)})
    yield Row(
        f"PostgreSQL: time per allow, {THREADS} threads on 1,000 runs",
        in_threads(1_000),
        {f"on {THREADS} runs": in_threads(THREADS), "on 1 run": in_threads(1)},
        rounds=5,
    )
    ours = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'subgrant'"
    yield Row("PostgreSQL: connections for those runs", lambda: one(ours), unit="", rounds=1)
    size = "SELECT pg_total_relation_size('subgrant_entries') / count(*) FROM subgrant_entries"
    yield Row("PostgreSQL: disk per entry, with indexes", lambda: one(size), unit="B", rounds=1)
