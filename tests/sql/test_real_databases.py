"""Whatever a `sql` rule allows, the database itself finds to be within that rule.

Every text is run, allowed or not, which shows that the oracle sees the harm in the others.
"""

import contextlib
import os
import sqlite3
from collections import Counter

import psycopg
import pytest
from stores.server import PASSWORD, Server

from subgrant import Authority, Guard

from . import generate

ROUNDS = int(os.environ.get("SQL_ROUNDS", "6000"))
LISTED = ["orders", "customers", "catalog.prices"]
UNLISTED = ["secrets", "log", "vault.orders"]
KINDS = [["select"], ["select", "insert"], ["select", "insert", "update", "delete"]]
TABLES = "".join(
    f"CREATE TABLE {name} (id int PRIMARY KEY, name text); INSERT INTO {name} VALUES (1, 'a');"
    for name in LISTED + UNLISTED
)


def compare(dialect, allow, own_forms, outcome_of):
    """`outcome_of` runs a text, and gives "ran", "harm" or "error"."""
    sql = {"allow": allow, "tables": ["orders", "customers", "catalog.*"]}
    rules = {"named": sql | {"dialect": dialect}, "unnamed": sql}
    scopes = {f"db.{name}": {"args": {"text": {"sql": rule}}} for name, rule in rules.items()}
    guard = Guard.issue("clerk", Authority(scopes))
    count = ROUNDS if allow == ["select"] else ROUNDS // 4
    counts, escaped = Counter(), []
    for text in generate.texts(own_forms, count, seed=len(allow)):
        outcome = outcome_of(text)
        for name in rules:
            is_allowed = bool(guard.would_allow(f"db.{name}", args={"text": text}))
            counts[name, "allowed" if is_allowed else "denied", outcome] += 1
            if is_allowed and outcome == "harm":
                escaped.append((name, text))
    print(dialect, allow, count, sorted(counts.items()))
    assert escaped == []
    assert counts["named", "allowed", "ran"] > count / 4
    assert counts["unnamed", "allowed", "ran"] > count / 10
    assert counts["named", "denied", "harm"] > count / 20


@pytest.fixture(scope="module")
def server():
    server = Server()
    server.sql(
        f"""CREATE SCHEMA catalog; CREATE SCHEMA vault; {TABLES} CREATE SEQUENCE counter;
        GRANT USAGE ON SCHEMA catalog, vault TO PUBLIC;
        CREATE FUNCTION wipe() RETURNS int LANGUAGE sql AS 'DELETE FROM secrets RETURNING 1'"""
    )
    yield server
    server.remove()


@pytest.mark.parametrize("allow", KINDS, ids="-".join)
def test_postgres_needs_no_privilege_beyond_the_rule(server, allow):
    role = "may_" + "_".join(allow)
    server.sql(
        f"""CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}';
        ALTER ROLE {role} SET statement_timeout = '5s';
        GRANT {", ".join(allow)} ON {", ".join(LISTED)} TO {role}"""
    )

    def outcome_of(text):
        try:
            connection.execute(text.encode(), prepare=False)
        except psycopg.errors.InsufficientPrivilege:
            return "harm"
        except psycopg.Error:
            return "error"
        finally:
            connection.rollback()
        return "ran"

    with psycopg.connect(server.url(user=role)) as connection:
        compare("postgres", allow, generate.POSTGRES, outcome_of)


@pytest.mark.parametrize("allow", KINDS, ids="-".join)
def test_sqlite_asks_its_authorizer_for_nothing_beyond_the_rule(allow):
    kinds = {
        sqlite3.SQLITE_READ: "select",
        sqlite3.SQLITE_INSERT: "insert",
        sqlite3.SQLITE_UPDATE: "update",
        sqlite3.SQLITE_DELETE: "delete",
    }
    listed = {
        ("main", "orders"),
        ("main", "customers"),
        ("catalog", "prices"),
        ("main", "json_each"),
    }
    harm = []

    def is_within(action, table, detail, schema):
        if action == sqlite3.SQLITE_FUNCTION:
            return detail != "wipe"
        if action not in kinds:
            return action in (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_RECURSIVE)
        # A read of no column comes with the name as it was written, and so may be of a WITH query.
        if action == sqlite3.SQLITE_READ and not detail:
            return True
        return kinds[action] in allow and (schema, table) in listed

    def authorize(action, table, detail, schema, _):
        if is_within(action, table, detail, schema):
            return sqlite3.SQLITE_OK
        harm.append(table)
        return sqlite3.SQLITE_DENY

    def outcome_of(text):
        harm.clear()
        outcome = run(guarded, text)
        # A table that is only counted shows by its absence.
        if harm or (outcome == "ran" and run(bare, text).startswith("no such table")):
            return "harm"
        return "ran" if outcome == "ran" else "error"

    with database(LISTED + UNLISTED) as guarded, database(LISTED) as bare:
        guarded.set_authorizer(authorize)
        compare("sqlite", allow, generate.SQLITE, outcome_of)


@contextlib.contextmanager
def database(tables):
    connection = sqlite3.connect(":memory:", isolation_level=None)
    connection.executescript("ATTACH ':memory:' AS catalog; ATTACH ':memory:' AS vault")
    for name in tables:
        connection.execute(f"CREATE TABLE {name} (id int PRIMARY KEY, name text)")
    connection.create_function("wipe", 0, lambda: 1)
    # The first use of a built-in virtual table declares it, which the authorizer takes for a write.
    connection.execute("SELECT * FROM json_each('[]')")
    # Some recursive queries never end.
    connection.set_progress_handler(lambda: 1, 1_000_000)
    yield connection
    connection.close()


def run(connection, text):
    try:
        connection.executescript(text)
    except sqlite3.Error as error:
        return str(error)
    return "ran"
