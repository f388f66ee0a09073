"""Where values came from, and marks, between two hosts that share a database."""

import signal

import pytest

from subgrant import Gate

from .test_postgres import code, eventually, rows

GIVEN = {"from": ["user", "book"]}
POLICY = {
    "version": 1,
    "root": "clerk",
    "tools": {
        "look_up": {"scope": "book.read", "vouches": {"book": ["."]}},
        "payroll": {"scope": "hr.read", "marks": ["private"]},
        "send": "mail.send",
        "invite": "calendar.invite",
        "post": "chat.post",
        "fetch": "web.fetch",
    },
    "agents": {
        "clerk": {
            "scopes": {
                "book.read": None,
                "hr.read": None,
                "mail.send": {"args": {"to": GIVEN, "copies": {"max": 1, "optional": True}}},
                "calendar.invite": {"args": [{"to": {"any_of": [GIVEN]}}, {"room": "any"}]},
                "chat.post": {"args": {"to": {"links": GIVEN}}},
                "web.fetch": {"after": [{"read": ["private"], "deny": True}]},
            }
        }
    },
}


@pytest.fixture
def hosts(database):
    return [Gate(POLICY, store=f"{database}?connect_timeout=1").run("r") for _ in range(2)]


def test_a_value_that_one_host_was_given_passes_at_once_on_the_other(hosts, database, command):
    here, there = hosts
    for tool, form in ("send", "{}@example.net"), ("invite", "{}@example.org"), ("post", "{}.com"):
        said, found = form.format("said"), form.format("found")
        assert code(here.root.admit(tool, {"to": said})) == "argument_not_allowed"
        there.told(f"Use {said}")
        assert here.root.admit(tool, {"to": said})
        there.root.admit("look_up").finish(result=found)
        assert here.root.admit(tool, {"to": found})
    command(database, "verify", "r")


def test_a_mark_that_one_host_set_binds_the_others_next_call(hosts, database, command):
    here, there = hosts
    assert here.root.admit("fetch")
    assert there.root.admit("payroll")
    assert "marked `private`" in here.root.admit("fetch").message
    command(database, "verify", "r")


def test_words_and_results_from_a_host_that_is_behind_are_recorded_once(hosts, server, database):
    first, second = (host.root.admit("look_up") for host in hosts)
    for host, permit in zip(hosts, (first, second), strict=True):
        host.told("Mail bo@example.net")
        permit.finish(result="ana@example.net")
    assert len(rows(server, database, "told")) == 1
    assert ["vouched" in entry for entry in rows(server, database, "outcome")] == [True, False]


def test_only_a_denial_that_no_value_could_reverse_is_given_without_the_server(
    hosts, server, database, command
):
    stranger = {"to": "eve@evil.example"}
    server.send(signal.SIGSTOP)
    try:
        assert code(hosts[0].root.admit("send", stranger)) == "store_unavailable"
        certain = hosts[1].root.admit("send", {**stranger, "copies": 2})
    finally:
        server.send(signal.SIGCONT)
    assert [reason.constraint for reason in certain.decision.reasons] == ["args.copies.max"]
    eventually(lambda: any("spool_id" in entry for entry in rows(server, database, "deny")))
    command(database, "verify", "r")
