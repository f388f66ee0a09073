"""The `sql` rule in a gate, the schema, a token, the verifier and a run of the first format."""

import json
import shutil
import sqlite3
import sys
from pathlib import Path

import jsonschema
import pytest

from subgrant import (
    Authority,
    AuthorityDenied,
    AuthorityError,
    Gate,
    Guard,
    PolicyError,
    evidence,
    wire,
)

REPO = Path(__file__).parents[2]
sys.path.insert(0, str(REPO / "examples" / "bundles"))

import forge  # noqa: E402

READER = {"allow": ["select"], "tables": ["pets"], "dialect": "sqlite"}
REQUEST = wire.Request.http("POST", "https://db.example/query")


def scopes(sql, scope="db.query"):
    return {scope: {"args": {"text": {"sql": sql}}}}


def policy(sql):
    agents = {"clerk": {"scopes": scopes(sql)}}
    return {"version": 1, "root": "clerk", "tools": {"query": "db.query"}, "agents": agents}


def test_a_denied_statement_never_reaches_the_database_and_the_model_is_told_why():
    database = sqlite3.connect(":memory:")
    database.executescript("CREATE TABLE pets (name); INSERT INTO pets VALUES ('Rex')")
    gate = Gate(policy(READER), ":memory:")

    @gate.tool
    def query(text):
        return database.execute(text).fetchall()

    with gate.run():
        with pytest.raises(AuthorityDenied, match="it holds DELETE, which needs `delete`"):
            query("WITH n AS (SELECT 1) DELETE FROM pets")
        with pytest.raises(
            AuthorityDenied, match='"pets", but it touches the table "sqlite_master"'
        ):
            query("SELECT (SELECT sql FROM sqlite_master) FROM pets")
        assert query("SELECT name || ';' FROM pets") == [("Rex;",)]


def test_the_schema_and_the_loader_agree():
    schema = jsonschema.Draft7Validator(
        json.loads((REPO / "schema/policy.schema.json").read_text())
    )
    for sound in READER, {"allow": "select", "functions": "f"}:
        schema.validate(policy(sound))
        Gate(policy(sound), ":memory:")
    for faulty in (
        None,
        {},
        {"allow": ["drop"]},
        READER | {"dialect": "db2"},
        READER | {"table": []},
    ):
        assert not schema.is_valid(policy(faulty))
        with pytest.raises(PolicyError):
            Gate(policy(faulty), ":memory:")


def test_verify_judges_the_statement_again(ledger):
    with Gate(policy(READER), ":memory:").run() as run:
        run.root.admit("query", {"text": "SELECT * FROM pets"}).finish()
    root, allow = [json.loads(line) for line in run.root._ledger_text().splitlines()[:2]]

    def failures(text):
        chain = forge.rechained([root, allow | {"args": {"text": text}}])
        ledger.write_bytes(b"".join(forge.canonical(entry) + b"\n" for entry in chain))
        return [failure.reason for failure in evidence.verify(ledger).failures]

    assert failures("SELECT * FROM pets") == []
    assert failures("SELECT * FROM owners") == ["containment"]


def test_a_token_carries_the_rule_and_can_only_narrow_it():
    key = wire.SigningKey.generate()
    sender = Guard.issue("a", Authority(scopes(READER | {"tables": ["pets", "vets"]})))
    asked = Authority(scopes(READER | {"allow": ["select", "delete"]}))
    chain = wire.mint(sender, key, audience="db").narrow(key, asked)
    verifier = wire.Verifier(key.public_key, audience="db", store=":memory:")
    guard = verifier.accept(chain.present(key, REQUEST), REQUEST)
    texts = ["SELECT * FROM pets", "SELECT * FROM vets", "DELETE FROM pets"]
    assert [bool(guard.check("db.query", args={"text": it})) for it in texts] == [
        True,
        False,
        False,
    ]


def test_a_hand_off_in_the_first_format_records_no_rule_that_its_readers_lack(ledger, clock):
    stored = REPO / "tests/compatibility/format-1"
    shutil.copy(stored / "sender.jsonl", ledger)
    clock.time = json.loads((stored / "facts.json").read_text())["made_at"]
    root = Guard.open(ledger, "sender:n0", clock=clock)
    with pytest.raises(AuthorityError, match="the rule `sql` takes a new run"):
        root.delegate("clerk", Authority(scopes(READER, "pay.status")))
    root.delegate("clerk", Authority({"pay.status"}))
    assert '"sql":' not in ledger.read_text()
    assert evidence.verify(ledger, open=True).ok


def test_a_token_that_joins_a_run_of_the_first_format_brings_no_such_rule(tmp_path):
    key = wire.SigningKey.generate()
    first = wire.mint(Guard.issue("a", Authority({"db.query"})), key, audience="db")

    def accept(chain, store):
        verifier = wire.Verifier(key.public_key, audience="db", store=tmp_path / store)
        return verifier.accept(chain.present(key, REQUEST), REQUEST)

    guard = accept(first, "new")
    root = json.loads(guard._ledger_text().splitlines()[0])
    (older,) = forge.rechained([root | {"v": "subgrant/1"}])
    (tmp_path / "old/runs").mkdir(parents=True)
    (tmp_path / f"old/runs/{guard.chain_id}.jsonl").write_bytes(forge.canonical(older) + b"\n")

    narrowed = first.narrow(key, Authority(scopes(READER)))
    with pytest.raises(wire.TokenError, match="the rule `sql` takes a new run"):
        accept(narrowed, "old")
    assert accept(first.narrow(key, Authority({"db.query"})), "old").check("db.query")
    assert accept(narrowed, "new").check("db.query", args={"text": "SELECT 1"})
