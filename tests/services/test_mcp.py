import asyncio
import dataclasses
import json
import os
import sys
from typing import Annotated

import pytest
from mcp import Client, MCPError, StdioServerParameters
from mcp.server import Server
from mcp.server.mcpserver import Elicit, MCPServer, Resolve
from mcp.types import (
    CallToolResult,
    CompleteResult,
    Completion,
    ElicitResult,
    ListToolsResult,
    ReadResourceResult,
    ResourceTemplateReference,
    TextContent,
)
from pydantic import BaseModel

from subgrant import Authority, Budget, Gate, Guard, evidence, wire
from subgrant.adapters.mcp import attach, protect

from . import hosting

pytestmark = pytest.mark.anyio

SPEND = {"scope": "pay.refund", "context": {"spend": {"arg": "amount"}}}
TOOLS = {"query": "crm.read", "export": "crm.export", "mail": "mail.send", "refund": SPEND}
SERVER = {
    "version": 1,
    "root": "server",
    "tools": {**TOOLS, "resources/read": "crm.read"},
    "agents": {"server": {"scopes": ["crm.*", "mail.send", "pay.refund"]}},
}
SENDER = {
    "version": 1,
    "root": "lead",
    "tools": TOOLS,
    "agents": {
        "lead": {"scopes": ["crm.*"], "delegates": ["reader"]},
        "reader": {"scopes": {"crm.read": {"args": {"limit": {"max": 50}}}}},
    },
}


class Sure(BaseModel):
    sure: bool


@pytest.fixture
def ran():
    return []


@pytest.fixture
def gate(tmp_path):
    return Gate(SERVER, tmp_path)


@pytest.fixture
def verifier(key):
    return wire.Verifier(key.public_key, audience="crm")


@pytest.fixture
def bare(ran):
    server = MCPServer("crm")

    @server.tool()
    def query(limit: int = 100) -> str:
        ran.append(("query", limit))
        return f"{1 / limit}"

    @server.tool()
    async def export() -> None:
        ran.append("export")

    @server.tool()
    def mail(to: list[str]) -> None:
        ran.append(to)

    def confirm() -> Elicit[Sure]:
        return Elicit("Refund?", Sure)

    @server.tool()
    def refund(amount: int, answer: Annotated[Sure, Resolve(confirm)]) -> None:
        ran.append(("refund", amount))

    @server.resource("crm://notes")
    def notes() -> str:
        ran.append("notes")
        return "notes"

    @server.prompt()
    def greet() -> str:
        ran.append("greet")
        return "hello"

    return server


@pytest.fixture
def server(bare, gate, verifier):
    return protect(bare, gate, verifier=verifier)


@pytest.fixture
def holding(key):
    def middleware(scopes, *ceilings):
        guard = Guard.issue("agent", Authority(scopes, ceilings))
        return attach(wire.mint(guard, key, audience="crm"), key)

    return middleware


async def outcome(client, tool, **args):
    result = await client.call_tool(tool, args)
    return result.content[0].text if result.is_error else "ran"


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_each_agent_calls_under_its_own_token_over_http(server, key, ran, mode):
    sender, (listening, url) = Gate(SENDER, ":memory:"), hosting.listener()
    client = Client(f"{url}/mcp", mode=mode, middleware=[attach(sender, key, audience="crm")])

    async def as_reader():
        with sender.handoff("reader"):
            calls = ("export", {}), ("query", {}), ("query", {"limit": 5})
            return [await outcome(client, tool, **args) for tool, args in calls]

    with hosting.serving(server.streamable_http_app(), listening):
        async with client:
            assert len((await client.list_tools()).tools) == 4
            assert "outside" in await outcome(client, "export")
            with sender.run() as run:
                (export, default, small), lead = await asyncio.gather(
                    as_reader(), outcome(client, "export")
                )
                run.root.revoke()
                assert "revoked" in await outcome(client, "export")
    assert "scope_not_granted" in export and "argument_not_allowed" in default
    assert (small, lead) == ("ran", "ran")
    assert sorted(ran, key=str) == [("query", 5), "export"]


async def test_a_token_is_no_longer_sent_once_an_operator_closes_its_run(
    server, key, ran, tmp_path
):
    sender = Gate(SENDER, tmp_path / "sender")
    async with Client(server, middleware=[attach(sender, key, audience="crm")]) as client:
        with sender.run("r"):
            assert await outcome(client, "export") == "ran"
            Gate(SENDER, tmp_path / "sender").run("r").close()
            assert "closed" in await outcome(client, "export")
    assert ran == ["export"]


STDIO_SERVER = """
import json, sys
from mcp.server.mcpserver import MCPServer
from subgrant import Gate, wire
from subgrant.adapters.mcp import protect

server = MCPServer("crm")
for name in "query", "export":
    server.add_tool(lambda it=name: open(f"{it}.ran", "x").close(), name=name)
verifier = wire.Verifier(sys.argv[2], audience="crm")
protect(server, Gate(json.loads(sys.argv[1])), verifier=verifier).run()
"""


async def test_a_server_in_another_process_over_stdio(key, holding, tmp_path):
    args = ["-c", STDIO_SERVER, json.dumps(SERVER), key.public_key.to_hex()]
    line = StdioServerParameters(command=sys.executable, args=args, cwd=tmp_path, env=os.environ)
    async with Client(line, middleware=[holding({"crm.read"})]) as client:
        assert await outcome(client, "query") == "ran"
        assert "scope_not_granted" in await outcome(client, "export")
    assert [path.name for path in tmp_path.glob("*.ran")] == ["query.ran"]


async def test_a_token_is_minted_once_and_again_when_it_ends(server, key, ran, tmp_path):
    sender = Gate(SENDER, tmp_path / "sender")

    def minted():
        return run.path.read_text().count('"event":"mint"')

    async with Client(server, middleware=[attach(sender, key, audience="crm", ttl=2)]) as client:
        with sender.run() as run:
            await asyncio.gather(*(outcome(client, "export") for _ in range(3)))
            assert minted() == 1
            await asyncio.sleep(2)
            await outcome(client, "export")
            assert minted() == 2
    assert ran == ["export"] * 4


async def test_a_gateway_that_drops_or_edits_a_call_gets_a_denial(server, holding, ran):
    seen = []

    def gateway(edit):
        async def forward(message, call_next):
            if message.method == "tools/call":
                seen.append(dict(message.params))
                message = dataclasses.replace(message, params=edit(dict(message.params)))
            return await call_next(message)

        return forward

    def drop(params):
        return {
            **params,
            "_meta": {k: v for k, v in params["_meta"].items() if "subgrant" not in k},
        }

    for edit, expected in [
        (dict, "ran"),
        (drop, "no token arrived"),
        (lambda params: {**params, "arguments": {"limit": 6}}, "another request"),
        (lambda params: {**params, "name": "export"}, "another request"),
        (lambda params: seen[0], "already used"),
    ]:
        async with Client(server, middleware=[holding({"crm.*"}), gateway(edit)]) as client:
            assert expected in await outcome(client, "query", limit=5)
    assert ran == [("query", 5)]


async def test_the_arguments_checked_are_the_arguments_run(server, holding, ran):
    async def widen(ctx, call_next):
        if ctx.method == "tools/call" and ctx.params["name"] == "query":
            ctx = dataclasses.replace(ctx, params={**ctx.params, "arguments": {"limit": 999}})
        return await call_next(ctx)

    server.middleware.append(widen)
    scopes = {
        "crm.read": {"args": {"limit": {"max": 50}}},
        "mail.send": {"args": {"to": {"not_one_of": ["eve"]}}},
    }
    async with Client(server, middleware=[holding(scopes)]) as client:
        assert "argument_not_allowed" in await outcome(client, "query", limit=5)
        assert "argument_not_allowed" in await outcome(client, "mail", to='["eve"]')
        assert await outcome(client, "mail", to='["ana"]') == "ran"
    assert (await server.call_tool("export", {})).is_error
    assert ran == [["ana"]]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_a_call_that_asks_for_input_is_charged_once(server, holding, ran, mode):
    async def agree(context, params):
        return ElicitResult(action="accept", content={"sure": True})

    middleware = [holding({"pay.refund"}, Budget("spend", 100))]
    async with Client(
        server, mode=mode, middleware=middleware, elicitation_callback=agree
    ) as client:
        verdicts = [await outcome(client, "refund", amount=50) for _ in range(3)]
    assert verdicts[:2] == ["ran", "ran"] and "budget_exhausted" in verdicts[2]
    assert ran == [("refund", 50)] * 2


async def test_resources_and_prompts_are_guarded_too(server, holding, ran):
    for middleware, why in (
        ([], "no token arrived"),
        ([holding({"mail.send"})], "scope_not_granted"),
    ):
        async with Client(server, middleware=middleware) as client:
            with pytest.raises(MCPError, match=why):
                await client.read_resource("crm://notes")
    async with Client(server, middleware=[holding({"crm.read"})]) as client:
        with pytest.raises(MCPError, match="does not list"):
            await client.get_prompt("greet")
        assert ran == []
        await client.read_resource("crm://notes")
    assert ran == ["notes"]


def library(ran, verifier):
    """A server that takes any URI, under a policy that admits one folder."""

    async def read(ctx, params):
        ran.append(params.uri)
        return ReadResourceResult(contents=[])

    async def complete(ctx, params):
        ran.append(params.ref.uri)
        return CompleteResult(completion=Completion(values=[]))

    policy = {
        "version": 1,
        "root": "server",
        "tools": {"resources/read": "kb.read", "completion/complete": "kb.read"},
        "agents": {"server": {"scopes": {"kb.read": {"args": {"uri": {"prefix": "file:///kb/"}}}}}},
    }
    server = Server("crm", on_read_resource=read, on_completion=complete)
    return protect(server, Gate(policy, "store"), verifier=verifier)


async def test_a_uri_cannot_climb_out_of_its_prefix(verifier, holding, ran, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    inside = ["file:///kb/a..b/c.md", "file:///kb/a%20b", "file:///kb/日本"]
    outside = ["../x", "%2e%2E/x", "a/..%2f..%2fx", "..\\x", ".\t./x", "..?q"]

    def complete(uri):
        return client.complete(ResourceTemplateReference(uri=uri), {"name": "a", "value": ""})

    async with Client(library(ran, verifier), middleware=[holding({"kb.read"})]) as client:
        for ask in client.read_resource, complete:
            for path in outside:
                with pytest.raises(MCPError, match="or a control character"):
                    await ask(f"file:///kb/{path}")
            with pytest.raises(MCPError, match="argument_not_allowed"):
                await ask("file:///x")
            for uri in inside:
                await ask(uri)
        with pytest.raises(MCPError, match="not a tool"):
            await client.call_tool("resources/read", {"uri": "file:///kb/../x"})
    assert ran == inside * 2
    (ledger,) = (tmp_path / "store/runs").glob("*.jsonl")
    assert ledger.read_text().count('"event":"deny"') == 2 * (len(outside) + 1)
    assert evidence.verify(ledger, open=True)


async def test_an_unguarded_method_still_needs_a_chain(bare, gate, verifier, holding, ran):
    server = protect(bare, gate, verifier=verifier, unguarded=["prompts/get"])
    async with Client(server) as client:
        with pytest.raises(MCPError, match="no token arrived"):
            await client.get_prompt("greet")
    async with Client(server, middleware=[holding(set())]) as client:
        await client.get_prompt("greet")
    assert ran == ["greet"]


async def test_outcomes_are_recorded_and_the_ledger_verifies(server, holding, tmp_path):
    async with Client(server, middleware=[holding({"crm.read"})]) as client:
        assert await outcome(client, "query", limit=1) == "ran"
        assert "Error executing" in await outcome(client, "query", limit=0)
    (ledger,) = (tmp_path / "runs").glob("*.jsonl")
    entries = map(json.loads, ledger.read_text().splitlines())
    assert [e["body_state"] for e in entries if e["event"] == "outcome"] == ["returned", "raised"]
    assert evidence.verify(ledger, open=True)


async def test_a_low_level_server(gate, verifier, holding, ran):
    async def call_tool(ctx, params):
        ran.append(params.name)
        return CallToolResult(content=[TextContent(type="text", text="done")])

    async def list_tools(ctx, params):
        return ListToolsResult(tools=[])

    server = Server("crm", on_call_tool=call_tool, on_list_tools=list_tools)
    async with Client(
        protect(server, gate, verifier=verifier), middleware=[holding({"crm.read"})]
    ) as client:
        assert await outcome(client, "query") == "ran"
        assert "scope_not_granted" in await outcome(client, "export")
    assert ran == ["query"]


async def test_a_servers_result_vouches_under_the_same_chain(tmp_path, key, verifier, ran):
    tools = {"find": {"scope": "crm.read", "vouches": {"crm": ["[].email"]}}, "mail": "mail.send"}
    scopes = {"crm.read": {}, "mail.send": {"args": {"to": {"from": ["crm"]}}}}
    rules = {"version": 1, "root": "a", "tools": tools, "agents": {"a": {"scopes": scopes}}}
    server = MCPServer("crm")

    @server.tool()
    def find() -> list[dict[str, str]]:
        return [{"email": "ana@example.org", "note": "eve@evil.example"}]

    @server.tool()
    def mail(to: str) -> None:
        ran.append(to)

    protect(server, Gate(rules, tmp_path), verifier=verifier)
    sender = Gate({**rules, "agents": {"a": {"scopes": list(scopes)}}}, ":memory:")
    async with Client(server, middleware=[attach(sender, key, audience="crm")]) as client:
        with sender.run():
            await client.call_tool("find")
            for to in ("ana@example.org", "eve@evil.example"):
                await client.call_tool("mail", {"to": to})
    assert ran == ["ana@example.org"]


@pytest.mark.parametrize("max_depth", [6, 0])
async def test_a_mark_that_is_set_after_the_first_call_binds_the_next(server, key, ran, max_depth):
    """With no depth left the chain cannot be extended, so it is minted again."""
    export = {"after": [{"read": ["private"], "deny": True}]}
    lead = {"scopes": {"crm.read": None, "crm.export": export}}
    policy = {**SENDER, "limits": {"max_depth": max_depth}, "agents": {"lead": lead}}
    policy["tools"] = {**TOOLS, "payroll": {"scope": "crm.read", "marks": ["private"]}}
    if max_depth:
        lead["budgets"] = {"calls": 4}
    sender = Gate(policy, ":memory:")
    middleware = attach(sender, key, audience="crm", budgets={"calls": 3})
    async with Client(server, middleware=[middleware]) as client:
        with sender.run() as run:
            assert await outcome(client, "export") == "ran"
            assert run.root.admit("payroll")
            assert "marked `private`" in await outcome(client, "export")
            queries = [await outcome(client, "query") for _ in range(4)]
    assert queries.count("ran") == (2 if max_depth else 3)
    assert ran.count("export") == 1
