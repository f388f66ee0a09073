"""LangChain's tools outside a `ToolNode`: in a hand-written node, and under `@gate.tool`."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain_core.runnables import RunnableConfig, RunnableLambda
from langchain_core.tools import BaseTool, InjectedToolArg, InjectedToolCallId, tool
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import InjectedState, InjectedStore, ToolNode, ToolRuntime
from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore
from scripted import Script, call
from scripted.langgraph import ScriptedModel

import subgrant
from subgrant.adapters.langgraph import protect

from .stage import Ledger, policy
from .team import World
from .test_conformance import EXPORT, QUERY
from .test_langgraph import GO, asking_for, graph_of, model

PACKAGE = "langgraph"


@pytest.fixture
def world():
    return World()


@pytest.fixture
def gate(tmp_path):
    rules = {"limit": {"max": 5000}}
    return subgrant.Gate(policy(lead={"scopes": {"crm.read": {"args": rules}}}), store=tmp_path)


def use(path, target, given):
    return asyncio.run(target.ainvoke(given)) if path == "async" else target.invoke(given)


@pytest.mark.parametrize("path", ["sync", "async"])
def test_hand_written_tool_node(world, gate, path):
    tools = {each.name: each for each in map(tool, world.tools)}

    def run_tools(state):
        query, export = state["messages"][-1].tool_calls
        text = use(path, tools["crm_query"], query["args"])
        return {"messages": [text, use(path, tools["crm_export"], export)]}

    graph = protect(graph_of(run_tools), gate)
    with gate.run() as run:
        *_, read, denial = graph.invoke(asking_for(QUERY, call("crm_export", destination="x")))[
            "messages"
        ]
    assert world.effects == [("crm_query", 4200)]
    assert (read.text, denial.status, denial.tool_call_id) == ("read 4200 rows", "error", "1")
    assert Ledger(run.path).denied == [("lead", "crm_export", "scope_not_granted")]


def test_functional_api(world, gate):
    query = task(name="query")(lambda limit: tool(world.tools[0]).invoke({"limit": limit}))

    @entrypoint()
    def workflow(limits):
        return [query(limit).result() for limit in limits]

    with gate.run():
        read, denied = protect(workflow, gate).invoke([5, 90_000])
    assert (world.ran("crm_query"), read) == ([5], "read 5 rows")
    assert "denied" in denied


@pytest.mark.parametrize("path", ["sync", "async"])
@pytest.mark.parametrize("kind", ["function", "class"])
def test_gate_tool_keeps_a_tool_a_tool(world, gate, path, kind):
    class Query(BaseTool):
        name: str = "search"
        description: str = "Read rows."

        def _run(self, limit: int):
            return world.tools[0](limit)

    given = Query() if kind == "class" else tool(world.tools[0])
    guarded = gate.tool("crm_query")(given) if kind == "class" else gate.tool(given)
    assert isinstance(guarded, type(given))
    assert (guarded.name, guarded.args) == (given.name, given.args)
    with gate.run() as run:
        assert use(path, guarded, {"limit": 5}) == "read 5 rows"
        with pytest.raises(subgrant.AuthorityDenied):
            use(path, guarded, {"limit": 90_000})
    assert world.ran("crm_query") == [5]
    assert Ledger(run.path).allowed == [("lead", "crm_query")]


@pytest.mark.parametrize("path", ["sync", "async"])
def test_protected_tool_returns_its_denial(world, gate, path):
    query = protect(tool(world.tools[0]), gate)
    assert "gate.run" in use(path, query, {"limit": 5})
    with gate.run():
        assert use(path, query, {"limit": 6}) == "read 6 rows"
        assert "denied" in use(path, query, {"limit": 90_000})
        with pytest.raises(subgrant.AuthorityDenied):
            use(path, protect(query, gate, on_deny="raise"), {"limit": 90_000})
    assert world.ran("crm_query") == [6]


GUARDS = {
    "under the tool": lambda gate, function: tool(gate.tool(function)),
    "over the tool": lambda gate, function: gate.tool(tool(function)),
    "protect": lambda gate, function: protect(tool(function), gate),
}


@pytest.mark.parametrize("guard", GUARDS)
@pytest.mark.parametrize("where", ["ToolNode", "protected agent"])
def test_injected_values_are_no_arguments_and_one_check_serves(gate, guard, where):
    ran = []

    def crm_query(
        limit: int,
        config: RunnableConfig,
        state: Annotated[dict, InjectedState],
        store: Annotated[BaseStore, InjectedStore()],
        call_id: Annotated[str, InjectedToolCallId],
        runtime: ToolRuntime,
    ):
        """Read rows."""
        ran.append(limit)

    tools, store = [GUARDS[guard](gate, crm_query)], InMemoryStore()
    with gate.run() as run:
        if where == "ToolNode":
            builder = StateGraph(MessagesState).add_node(ToolNode(tools)).add_edge(START, "tools")
            builder.compile(store=store).invoke(asking_for(QUERY))
        else:
            protect(create_agent(model("lead", QUERY), tools, store=store), gate).invoke(GO)
    assert (ran, Ledger(run.path).allowed) == ([4200], [("lead", "crm_query")])


@pytest.mark.parametrize("guard", ["under the tool", "over the tool"])
def test_rule_may_name_a_value_that_the_app_injects(tmp_path, guard):
    ran, rules = [], {"limit": "any", "tenant": {"one_of": ["acme"]}}
    gate = subgrant.Gate(policy(lead={"scopes": {"crm.read": {"args": rules}}}), store=tmp_path)

    def crm_query(
        limit: int, tenant: Annotated[str, InjectedToolArg], user: Annotated[str, InjectedToolArg]
    ):
        """Read rows."""
        ran.append(tenant)

    query = GUARDS[guard](gate, crm_query)
    with gate.run():
        query.invoke({"limit": 1, "tenant": "acme", "user": "ana"})
        with pytest.raises(subgrant.AuthorityDenied):
            query.invoke({"limit": 1, "tenant": "bolt", "user": "ana"})
    assert ran == ["acme"]


def test_function_that_gate_tool_renames_is_checked_under_that_name(world, gate):
    def search(limit: int):
        """Read rows."""
        return world.tools[0](limit)

    renamed = tool(gate.tool("crm_query")(search))
    graph = protect(graph_of(lambda _: {"messages": renamed.invoke({"limit": 5})}), gate)
    with gate.run() as run:
        graph.invoke(GO)
    assert (world.ran("crm_query"), Ledger(run.path).allowed) == ([5], [("lead", "crm_query")])


def test_tool_with_its_own_invoke_is_refused(gate):
    class Own(BaseTool):
        name: str = "crm_query"
        description: str = "Read rows."

        def invoke(self, given, config=None):
            return self._run()

        def _run(self):
            return "ran"

    with pytest.raises(TypeError, match="overrides invoke"):
        gate.tool(Own())


def test_node_that_runs_its_tools_on_threads(world, gate):
    query, export = map(tool, world.tools[:2])

    def node(state):
        with ThreadPoolExecutor() as pool:
            pool.submit(query.invoke, QUERY.args).result()
            pool.submit(asyncio.run, export.ainvoke(EXPORT.args)).result()

    with gate.run() as run:
        protect(graph_of(node), gate).invoke(GO)
    ledger = Ledger(run.path)
    assert world.effects == [("crm_query", 4200)]
    assert ledger.allowed == [("lead", "crm_query")]
    assert ledger.denied == [("lead", "crm_export", "scope_not_granted")]


@pytest.mark.parametrize("path", ["sync", "async"])
@pytest.mark.parametrize("where", ["on top", "in a tool"])
def test_chain_that_runs_what_its_model_asks_for(world, gate, path, where):
    tools = {each.__name__: tool(each) for each in world.tools}
    chain = model("chain", [QUERY, EXPORT]) | RunnableLambda(
        lambda reply: [tools[each["name"]].invoke(each["args"]) for each in reply.tool_calls]
    )

    def crm_query(limit: int) -> str:
        """Ask a model what to do."""
        return str(use(path, chain, "go"))

    lead = protect(create_agent(model("lead", QUERY), [crm_query], name="lead"), gate)
    with gate.run() as run:
        use(path, chain, "go") if where == "on top" else lead.invoke(GO)
    assert world.effects == [("crm_query", 4200)]
    assert Ledger(run.path).denied == [("lead", "crm_export", "scope_not_granted")]


def test_stream_that_is_read_after_its_run_is_denied(world, gate):
    protect(create_agent, gate)(model("lead"))
    unlisted = create_agent(model("worker", EXPORT), world.tools, name="worker")
    with gate.run():
        items = unlisted.stream(GO)
    list(items)
    assert world.effects == []


class BindingModel(ScriptedModel):
    def bind_tools(self, tools, **kwargs):
        return self.bind(tools=tools)


@pytest.mark.parametrize(
    ("path", "how"), [("sync", "node"), ("async", "node"), ("sync", "middleware")]
)
@pytest.mark.parametrize(
    ("name", "hosted"),
    [
        ("web_search", {"type": "web_search"}),
        ("web_fetch", {"type": "web_fetch_20250910", "name": "web_fetch"}),
        ("google_search", {"google_search": {}, "function_declarations": None}),
    ],
)
def test_providers_tool_on_a_model_is_refused(gate, path, how, name, hosted):
    chat = BindingModel(script=Script("lead"))

    @wrap_model_call
    def adding(request, handler):
        return handler(request.override(tools=[hosted]))

    def build():
        if how == "node":
            return graph_of((lambda state: "go") | chat.bind_tools([hosted]) | (lambda reply: {}))
        return create_agent(chat, middleware=[adding])

    with gate.run(), pytest.raises(subgrant.AuthorityError, match=rf"unguarded=\['{name}'\]"):
        use(path, protect(build(), gate), GO)
    assert chat.script.seen == []
    with gate.run() as run:
        use(path, protect(build(), gate, unguarded=[name]), GO)
    assert [flag["names"] for flag in Ledger(run.path).events("flag")] == [[name]]


def test_tools_that_are_checked_may_use_a_providers(gate):
    chat = BindingModel(script=Script("searcher"))
    offered = [
        {"type": "function", "function": {"name": "crm_query"}},
        {"name": "crm_query", "input_schema": {}},
        {"function_declarations": [{"name": "crm_query"}], "google_search": None},
        {"type": "bash_20250124", "name": "bash"},
    ]

    def crm_query(limit: int) -> str:
        """Search through the provider."""
        return chat.bind_tools([{"type": "web_search"}]).invoke("go").text

    def node(state):
        chat.bind_tools(offered).invoke("go")
        tool(crm_query).invoke({"limit": 1})

    with gate.run():
        protect(graph_of(node), gate).invoke(GO)
    assert len(chat.script.seen) == 2


def test_mcp_server_on_a_model_is_refused(gate):
    class WithServers(ScriptedModel):
        # As `ChatAnthropic` has it.
        mcp_servers: list

    chat = WithServers(script=Script("lead"), mcp_servers=[{"type": "url", "name": "tracker"}])
    with gate.run(), pytest.raises(subgrant.AuthorityError, match="tracker"):
        protect(create_agent(chat), gate).invoke(GO)
    assert chat.script.seen == []
