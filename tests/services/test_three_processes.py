"""A (this process) hands to B, and B narrows to C with only its own key, over HTTP."""

import json
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route
from tokens import forge

from subgrant import Gate, evidence, wire
from subgrant.adapters.a2a import attach

from . import hosting, service

pytestmark = pytest.mark.anyio

SMALL = {"args": {"amount": {"max": 20}}}
POLICY = service.policy(
    "a",
    a={"scopes": service.EVERYTHING, "delegates": ["b", "c"], "budgets": {"spend": 100}},
    b={"scopes": {"crm.*": None, "pay.refund": SMALL}, "budgets": {"spend": 60}},
    c={"scopes": ["pay.refund"], "budgets": {"spend": 60}},
)
QUERY = json.dumps([["query", {}]])


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    folder = tmp_path_factory.mktemp("team")
    keys = {name: wire.SigningKey.generate() for name in "abc"}
    sockets, urls = zip(*(hosting.listener() for _ in "abc"), strict=True)
    for name, key in keys.items():
        key.save(folder / f"{name}.key")
    gate = Gate(POLICY, folder / "a")

    def stale(request):
        old = {"iat": int(time.time()) - 120, "exp": int(time.time()) - 60}
        return PlainTextResponse(forge.status_list(keys["a"], str(request.url), b"\0", **old))

    fresh = service.status_route(gate, keys["a"], urls[0], ttl=0.001)
    with ExitStack() as stack:
        for name, listening in zip("bc", sockets[1:], strict=True):
            line = [sys.executable, "-m", service.__name__, name, folder, str(listening.fileno())]
            options = {"pass_fds": [listening.fileno()], "cwd": Path(__file__).parents[1]}
            process = stack.enter_context(subprocess.Popen([*line, *urls], **options))
            stack.callback(process.kill)
            listening.close()
        app = Starlette(routes=[Route("/status/stale", stale), fresh])
        stack.enter_context(hosting.serving(app, sockets[0]))
        yield SimpleNamespace(
            folder=folder, gate=gate, keys=keys, url=dict(zip("abc", urls, strict=True))
        )


@pytest.fixture
def ran(team):
    """Gives the bodies that have run since the last look."""

    def look():
        path = team.folder / "ran"
        lines = path.read_text().splitlines() if path.exists() else []
        path.write_text("")
        return lines

    look()
    return look


def handing(team, to, **terms):
    terms = {"status_url": team.url["a"] + "/status/{run}", **terms}
    return attach(team.gate, team.keys["a"], audience=to, holder=team.keys[to].public_key, **terms)


def newest_ledger(team, name):
    return max((team.folder / name / "runs").glob("*.jsonl"), key=lambda path: path.stat().st_mtime)


async def chain_to_c(team):
    """The chain that B sends to C, as C's ledger keeps it."""
    assert (
        await hosting.send(team.url["b"], json.dumps([["c", [["query", {}]]]]), handing(team, "b"))
        == "ran"
    )
    entries = map(json.loads, newest_ledger(team, "c").read_text().splitlines())
    return [entry["origin"]["token"] for entry in entries if "origin" in entry]


async def test_cs_overreach_is_denied_before_the_body(team, ran):
    refunds = [["refund", {"amount": amount}] for amount in (21, 20, 20)]
    plan = [["export", {}], ["c", [["query", {}], ["export", {}], *refunds]]]
    with team.gate.run(principal="ana") as run:
        reply = await hosting.send(team.url["b"], json.dumps(plan), handing(team, "b"))
    assert reply == "ran ran scope_not_granted argument_not_allowed ran budget_exhausted"
    assert ran() == ["b export", "c query", "c refund"]

    assert evidence.verify(run)
    for name in "bc":
        assert evidence.verify(newest_ledger(team, name), open=True)
        first = json.loads(newest_ledger(team, name).read_text().splitlines()[0])
        assert (first["principal"], first["origin"]["jti"].split(":")[0]) == ("ana", run.id)


async def test_each_fault_is_refused_by_name(team, ran):
    a, b, c = team.keys.values()

    async def verdict(tokens, key=b, to="c"):
        return (await hosting.send(team.url[to], QUERY, attach(wire.Chain(tokens), key))).split(
            ":"
        )[0]

    def by_b(edit):
        return forge.edited(chain, [a, b], 1, edit)

    def rules(change):
        return forge.constraints(lambda all: json.loads(change(json.dumps(all))))

    with team.gate.run():
        other = await chain_to_c(team)
    with team.gate.run() as run:
        chain, sent = await chain_to_c(team), []
        first = await hosting.send(
            team.url["c"], QUERY, attach(wire.Chain(chain), b), hosting.Tap(sent.append)
        )
        assert first == "ran" and len(chain) == 2 and len(ran()) == 3

        assert await verdict(chain, wire.SigningKey.generate()) == "holder_binding_failed"
        assert await hosting.send(team.url["c"], sent[0]) == (
            "holder_binding_failed: the proof of possession was already used"
        )
        assert await verdict(chain[:1], c, to="b") == "holder_binding_failed"
        assert await verdict(chain[:1], c) == "holder_binding_failed"
        assert await verdict([other[0], chain[1]]) == "par_hash_mismatch"
        assert (
            await verdict(by_b(rules(lambda all: all.replace('"max": 20', '"max": 99'))))
            == "not_narrower"
        )
        without_rules = forge.constraints(lambda all: [c for c in all if "max_subtree" in c])
        assert await verdict(by_b(without_rules)) == "not_narrower"
        assert await verdict(chain[:1], b) == "audience_mismatch"
        assert await verdict(by_b(forge.claims(exp=int(time.time()) - 1))) == "expired"
        stale = handing(team, "c", status_url=team.url["a"] + "/status/stale")
        assert "status_unknown: token 0 has a status list that is stale" in await hosting.send(
            team.url["c"], QUERY, stale
        )
        assert (await hosting.send(team.url["c"], QUERY)).startswith("no_delegation_chain")
        run.root.revoke_agent("b")
        assert await verdict(chain) == "revoked"
    assert ran() == []


async def test_a_budget_handed_to_two_services_is_spent_once(team, ran):
    plan = json.dumps([["refund", {"amount": 10}]] * 3)
    with team.gate.run() as run:
        for name in "bc":
            chain = wire.mint(run.root.handoff(name), team.keys["a"], audience=name)
            for _ in range(4):
                await hosting.send(team.url[name], plan, attach(chain, team.keys["a"]))
            await hosting.send(team.url[name], plan, handing(team, name, budgets={"spend": 0}))
        assert "ran" not in await hosting.send(team.url["b"], plan, handing(team, "b"))
    assert ran() == ["b refund"] * 6 + ["c refund"] * 4
