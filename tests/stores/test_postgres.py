"""One run across hosts, and what becomes of it when the server fails."""

import asyncio
import json
import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from subgrant import Gate, StoreError

from .policy import POLICY
from .server import PASSWORD

GUIDE = Path(__file__).parents[2] / "docs/postgresql.md"


def hosts(count, url, program):
    """Processes that each run `program` with a `gate`, all starting at the same moment."""
    preamble = f"""
import json, sys, subgrant
gate = subgrant.Gate({POLICY!r}, store=sys.argv[1])
print(flush=True), input()
"""
    command = [sys.executable, "-c", preamble + program, url]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    processes = [subprocess.Popen(command, **pipes) for _ in range(count)]
    hear(processes)
    tell(processes)
    return processes


def hear(processes):
    return [process.stdout.readline().strip() for process in processes]


def tell(processes):
    for process in processes:
        print(file=process.stdin, flush=True)


def code(permit):
    return permit.decision.reasons[0].code


def rows(server, url, event):
    found = server.sql("SELECT line FROM subgrant_entries ORDER BY run, seq", url)
    return [entry for (line,) in found if (entry := json.loads(line))["event"] == event]


def eventually(holds):
    deadline = time.monotonic() + 30
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_eight_hosts_start_on_an_empty_database_and_share_a_budget_and_a_revoke(database, command):
    program = """
finance = gate.run("r").root.handoff("finance")
permits = [finance.admit("refund", {"amount": 0.25}) for _ in range(80)]
codes = {permit.decision.reasons[0].code for permit in permits if not permit}
print(json.dumps([sum(map(bool, permits)), sorted(codes)]), flush=True), input()
print(finance.admit("refund", {"amount": 0}).decision.reasons[0].code)
"""
    processes = hosts(8, database, program)
    allowed, codes = zip(*map(json.loads, hear(processes)), strict=True)
    assert sum(allowed) == 400
    assert {code for each in codes for code in each} == {"budget_exhausted"}
    command(database, "revoke", "r", "--agent", "finance")
    tell(processes)
    assert hear(processes) == ["revoked"] * 8
    assert [process.wait() for process in processes] == [0] * 8
    command(database, "verify", "r")


def test_a_denial_reaches_the_ledger_though_its_process_exits_at_once(server, database):
    [process] = hosts(1, database, 'gate.run("r").root.admit("read_doc", {})')
    assert process.wait() == 0
    assert [entry["decided_at"] for entry in rows(server, database, "deny")] == [1]


def test_forks_use_connections_of_their_own(database):
    finance = Gate(POLICY, store=database).run("r").root.handoff("finance")
    children = []
    for _ in range(3):
        if (pid := os.fork()) == 0:
            os._exit(sum(bool(finance.admit("refund", {"amount": 1})) for _ in range(40)))
        children.append(pid)
    own = sum(bool(finance.admit("refund", {"amount": 1})) for _ in range(40))
    assert own + sum(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) for pid in children) == 100


def test_a_server_killed_in_mid_commit_loses_and_doubles_nothing(server, database, command):
    run = Gate(POLICY, store=database).run("r")
    agents = [run.root.handoff("support") for _ in range(4)]
    acknowledged, failures, stop = [], set(), threading.Event()

    def keep_calling(support):
        while not stop.is_set():
            if permit := support.admit("read_doc", {}):
                acknowledged.append(permit.decision.call_id)
            else:
                failures.add(code(permit))
                time.sleep(0.01)

    with ThreadPoolExecutor(4) as pool:
        calling = [pool.submit(keep_calling, support) for support in agents]
        try:
            for round in range(3):
                enough = len(acknowledged) + 20
                eventually(lambda enough=enough: len(acknowledged) > enough)
                server.send(signal.SIGKILL)
                assert code(agents[0].admit("refund", {"amount": round})) == "scope_not_granted"
                eventually(lambda: failures)
                server.start()
            eventually(lambda: len(rows(server, database, "deny")) >= 3)
        finally:
            stop.set()
    assert [each.result() for each in calling] == [None] * 4
    assert failures == {"store_unavailable"}
    recorded = [entry["call_id"] for entry in rows(server, database, "allow")]
    assert len(set(acknowledged)) == len(acknowledged) and set(acknowledged) <= set(recorded)
    # A commit that was cut off may stand, though its call was denied.
    assert len(recorded) <= len(acknowledged) + 3
    assert [entry["context"]["spend"] for entry in rows(server, database, "deny")] == [0, 1, 2]
    command(database, "verify", "r")


def test_the_first_call_after_a_restart_is_allowed(server, database):
    support = Gate(POLICY, store=database).run("r").root.handoff("support")
    server.send(signal.SIGKILL)
    server.start()
    assert support.admit("read_doc", {})


def test_a_stalled_server_denies_in_time_and_the_spool_drains_afterwards(server, database, command):
    run = Gate(POLICY, store=f"{database}?connect_timeout=1").run("r")
    support = run.root.handoff("support")
    server.send(signal.SIGSTOP)
    try:
        with ThreadPoolExecutor(12) as pool:
            waiting = [pool.submit(support.admit, "read_doc", {}) for _ in range(12)]
            # That this runs at all shows that the waits have released the GIL.
            time.sleep(0.2)
            assert code(support.admit("refund", {"amount": 1})) == "scope_not_granted"
            assert not any(each.done() for each in waiting)
            # One after another, they would take 12 seconds.
            time.sleep(3)
            assert {code(each.result(timeout=0)) for each in waiting} == {"store_unavailable"}
    finally:
        server.send(signal.SIGCONT)
    eventually(lambda: rows(server, database, "deny"))
    assert support.admit("read_doc", {})
    assert len(rows(server, database, "deny")) == len(rows(server, database, "allow")) == 1
    command(database, "verify", "r")


def test_a_spool_outlives_its_process_and_is_appended_once(server, database, tmp_path, monkeypatch):
    monkeypatch.setenv("SUBGRANT_STATE", str(tmp_path))
    program = """
root = gate.run("r").root
print(flush=True), input()
print(root.admit("read_doc", {}).decision.reasons[0].code)
"""
    processes = hosts(1, database, program)
    hear(processes)
    server.send(signal.SIGKILL)
    tell(processes)
    assert hear(processes) == ["scope_not_granted"] and processes[0].wait() == 0
    server.start()
    [spooled] = tmp_path.glob("spool/*/*.json")
    kept = spooled.read_bytes()
    for _ in range(2):
        Gate(POLICY, store=database).run("r")
        assert len(rows(server, database, "deny")) == 1 and not spooled.exists()
        # As if the process had died between the commit and removing the file.
        spooled.write_bytes(kept)


def test_closing_a_run_first_appends_what_another_process_spooled(
    server, database, tmp_path, monkeypatch
):
    monkeypatch.setenv("SUBGRANT_STATE", str(tmp_path))
    run = Gate(POLICY, store=database).run("r")
    program = 'root = gate.run("r").root; print(flush=True), input(); root.admit("read_doc", {})'
    processes = hosts(1, database, program)
    hear(processes)
    server.send(signal.SIGKILL)
    tell(processes)
    assert processes[0].wait() == 0
    server.start()
    run.close()
    assert len(rows(server, database, "deny")) == 1 and not any(tmp_path.glob("spool/*"))


def test_a_database_that_cannot_hold_every_character_is_refused(server):
    server.sql("CREATE DATABASE latin ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0")
    with pytest.raises(StoreError, match="LATIN1, and must be UTF8"):
        Gate(POLICY, store=server.url("latin")).run()


def test_a_silent_first_host_leaves_time_for_the_second(database):
    # A listener whose queue is full answers no further connection.
    with socket.create_server(("127.0.0.1", 0), backlog=0) as silent:
        address = silent.getsockname()
        with socket.create_connection(address):
            both = database.replace("@", f"@127.0.0.1:{address[1]},")
            assert Gate(POLICY, store=f"{both}?connect_timeout=3").run().root.handoff("support")


def test_long_lines_are_read_a_few_at_a_time(server, database, command):
    root = Gate(POLICY, store=database).run("r").root
    for size in 5 << 20, 1, 1:
        root.check("fs.read", context={"note": "x" * size})
    assert root.handoff("support").admit("read_doc", {})
    [(count, most)] = server.sql(
        "SELECT count(*), max(length(line)) FROM subgrant_entries", database
    )
    assert most > 5 << 20 and json.loads(command(database, "runs", "--json"))[0]["entries"] == count
    command(database, "verify", "r")

    # Fetched together, these would outlast the timeout before the first was looked at.
    copies = f"""INSERT INTO subgrant_entries SELECT run, {count} + n, line
        FROM subgrant_entries, generate_series(0, 199) n WHERE seq = 1"""
    server.sql(copies, database)
    with pytest.raises(StoreError, match="does not verify"):
        Gate(POLICY, store=f"{database}?connect_timeout=1").run("r")


def test_an_async_tool_leaves_its_event_loop_running(server, database):
    gate = Gate(POLICY, store=database)

    @gate.tool
    async def read_doc():
        return "text"

    async def main():
        with gate.run(), gate.handoff("support"):
            server.send(signal.SIGSTOP)
            # Only a loop that still runs can wake the server before the call gives up.
            asyncio.get_running_loop().call_later(0.2, server.send, signal.SIGCONT)
            return await read_doc()

    try:
        assert asyncio.run(main()) == "text"
    finally:
        server.send(signal.SIGCONT)


def test_ten_async_calls_wait_for_a_stalled_server_together(server, database):
    gate, ran = Gate(POLICY, store=f"{database}?connect_timeout=1"), []

    @gate.tool
    async def read_doc():
        ran.append(True)

    async def main():
        with gate.run(), gate.handoff("support"):
            server.send(signal.SIGSTOP)
            # One after another, the later calls would find the server awake, and run.
            waking = asyncio.get_running_loop().call_later(4, server.send, signal.SIGCONT)
            denials = await asyncio.gather(*[read_doc() for _ in range(10)], return_exceptions=True)
            assert not ran
            assert {it.decision.reasons[0].code for it in denials} == {"store_unavailable"}
            waking.cancel()
            server.send(signal.SIGCONT)
            await read_doc()

    try:
        asyncio.run(main())
    finally:
        server.send(signal.SIGCONT)
    assert ran == [True]


def test_a_queue_longer_than_the_timeout_denies_nothing_while_the_server_answers(database):
    slowly = {"read_doc": lambda args: time.sleep(0.15) or {}}
    gate = Gate(POLICY, store=f"{database}?connect_timeout=1", context_fns=slowly)

    @gate.tool
    async def read_doc():
        return "text"

    async def main():
        with gate.run(), gate.handoff("support"):
            return await asyncio.gather(*[read_doc() for _ in range(10)])

    assert asyncio.run(main()) == ["text"] * 10


def test_rows_lost_under_a_writer_deny(server, database):
    support = Gate(POLICY, store=database).run("r").root.handoff("support")
    assert support.admit("read_doc", {})
    server.sql("DELETE FROM subgrant_entries WHERE seq > 1", database)
    assert code(support.admit("read_doc", {})) == "store_unavailable"
    assert rows(server, database, "allow") == []


def test_a_thousand_live_runs_share_a_few_connections(server, database):
    gate = Gate(POLICY, store=database)
    with ThreadPoolExecutor(32) as pool:
        agents = list(pool.map(lambda _: gate.run().root.handoff("support"), range(1_000)))
        assert all(pool.map(lambda support: support.admit("read_doc", {}), agents))
    ours = "application_name = 'subgrant' AND datname = current_database()"
    assert server.sql(f"SELECT count(*) FROM pg_stat_activity WHERE {ours}", database)[0][0] <= 8


def test_the_documented_least_privileges_are_enough_and_cannot_rewrite(server, database):
    Gate(POLICY, store=database).run("first")
    grants = re.search(r"(?s)```sql\n(.*?)```", GUIDE.read_text(encoding="utf-8"))[1]
    server.sql(f"CREATE ROLE agents LOGIN PASSWORD '{PASSWORD}'; {grants}", database)
    limited = database.replace("admin:", "agents:")
    with Gate(POLICY, store=limited).run() as run:
        assert run.root.handoff("support").admit("read_doc", {})
    with pytest.raises(Exception, match="permission denied"):
        server.sql("DELETE FROM subgrant_entries", limited)


@pytest.fixture
def app(server, database):
    """The URL of a role with a schema of its own, and the option that names that schema."""
    role = f"app_{database.rpartition('/')[2]}"
    made = f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'; CREATE SCHEMA AUTHORIZATION {role}"
    server.sql(made, database)
    return database.replace("admin:", f"{role}:"), f"?options=-csearch_path%3D{role}"


def test_a_role_that_misses_the_store_is_told_where_it_is(server, database, app, command):
    url, schema = app
    support = Gate(POLICY, store=url).run("r").root.handoff("support")
    for words in "revoke --all-runs --agent support", "revoke r", "runs", "verify r":
        assert 'the store in the schema "app_db' in command(database, *words.split(), code=1)
    with pytest.raises(StoreError, match="search_path"):
        Gate(POLICY, store=database).run("r")
    assert len(server.sql("SELECT 1 FROM pg_tables WHERE tablename ~ '^subgrant'", database)) == 2
    assert support.admit("read_doc", {})
    command(database + schema, "revoke", "--all-runs", "--agent", "support")
    assert code(support.admit("read_doc", {})) == "revoked"


def test_a_revoke_in_one_of_two_stores_names_the_other(server, database, app, command):
    url, schema = app
    revoke = "revoke", "--all-runs", "--agent", "support"
    Gate(POLICY, store=url).run("r")
    Gate(POLICY, store=f"{database}?options=-csearch_path%3Dpublic").run("second")
    in_public = Gate(POLICY, store=database).run("second").root.handoff("support")
    assert 'another store, in the schema "app_db' in command(database, *revoke, code=2)
    assert code(in_public.admit("read_doc", {})) == "revoked"

    server.sql("DELETE FROM public.subgrant_entries", database)
    for words in revoke, ["runs"], ["approvals"]:
        assert 'another store, in the schema "app_db' in command(database, *words, code=1)
    support = Gate(POLICY, store=url).run("r").root.handoff("support")
    assert support.admit("read_doc", {})
    command(database + schema, *revoke)
    assert code(support.admit("read_doc", {})) == "revoked"


def test_a_newer_schema_is_refused(server, database):
    Gate(POLICY, store=database).run()
    server.sql("UPDATE subgrant_schema SET version = 99", database)
    with pytest.raises(StoreError, match="newer subgrant"):
        Gate(POLICY, store=database).run()


def test_tls_checks_what_libpq_would(server, database):
    def start(mode, issuer, host="127.0.0.1"):
        url = database.replace("@127.0.0.1", f"@{host}")
        options = f"hostaddr=127.0.0.1&sslmode={mode}&sslrootcert={server.folder}/{issuer}.crt"
        return Gate(POLICY, store=f"{url}?{options}").run()

    runs = [start("verify-full", "server"), start("verify-ca", "server", host="localhost")]
    ours = "JOIN pg_stat_activity USING (pid) WHERE datname = current_database()"
    assert server.sql(f"SELECT bool_and(ssl) FROM pg_stat_ssl {ours}", database) == [(True,)]
    assert all(run.root.handoff("support") for run in runs)
    for refused in [("verify-full", "server", "localhost"), ("verify-ca", "stranger")]:
        with pytest.raises(StoreError, match="certificate"):
            start(*refused)


@pytest.mark.parametrize(
    "url",
    [
        "postgres://admin:{secret}@127.0.0.1:{port}/postgres",
        "postgres://admin:x@{secret}@127.0.0.1:{port}/postgres",
        "postgres://admin@127.0.0.1:{port}/postgres?password={secret}",
        "postgres://admin:{secret}@127.0.0.1:{port}/postgres?nonsense={secret}",
        "postgres://admin:{secret}/postgres",
        "postgres:///postgres?password=x@127.0.0.1:{port}/{secret}",
        "host=127.0.0.1 port={port} user=admin password={secret}",
        "postgress://admin:{secret}@127.0.0.1:{port}/postgres",
    ],
)
def test_no_error_holds_the_password(server, command, url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    url = url.format(secret="hunter2", port=server.port)
    with pytest.raises((ValueError, StoreError)) as refused:
        Gate(POLICY, store=url).run()
    assert "hunter2" not in repr(refused.value)
    for args in (["runs"], ["verify", "r"], ["revoke", "r"], ["tail", "r"], ["approvals"]):
        assert "hunter2" not in command(url, *args, code=1)


def test_a_slow_commit_does_not_date_a_runs_next_call_before_an_earlier_one(server, database):
    asks = {"scopes": {"pay.refund": {"ask_unless": {"amount": {"max": 100}}}}}
    gate = Gate(POLICY | {"root": "finance", "agents": {"finance": asks}}, store=database)
    finance = [gate.run(name).root for name in ("first", "second")]
    slow_commit = """
        CREATE FUNCTION nap() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN PERFORM pg_sleep(0.3); RETURN NULL; END';
        CREATE CONSTRAINT TRIGGER nap AFTER INSERT ON subgrant_entries INITIALLY DEFERRED
            FOR EACH ROW WHEN (NEW.run = 'second') EXECUTE FUNCTION nap()"""
    server.sql(slow_commit, database)
    assert finance[1].admit("refund", {"amount": 1})
    for agent in finance:
        agent.admit("refund", {"amount": 101})
    assert [held.run_id for held in gate.approvals()] == ["first", "second"]
