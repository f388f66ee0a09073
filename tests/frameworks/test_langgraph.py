"""What is particular to LangGraph: hand-built graphs, interrupts, transfers and middleware."""

import functools
import os
import pickle
import subprocess
import sys
from collections import defaultdict
from contextlib import suppress

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, ToolRetryMiddleware, hook_config
from langchain_core.messages import AIMessage
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, interrupt
from scripted import Script, call
from scripted.langgraph import ScriptedModel

import subgrant
from subgrant.adapters.langgraph import protect

from .drivers.langgraph import Editor
from .stage import Ledger, policy
from .team import Hand, World
from .test_conformance import EXPORT, QUERY, WORKER, pair, reader_policy, refund_policy

THREAD = {"configurable": {"thread_id": "1"}}
GO = {"messages": "go"}
REFUND = call("refund", amount=900)


@pytest.fixture
def world():
    return World()


@pytest.fixture
def gate(tmp_path):
    return subgrant.Gate(reader_policy(), store=tmp_path)


def model(name, *turns):
    return ScriptedModel(script=Script(name, *turns))


def graph_of(node, saver=None):
    return StateGraph(MessagesState).add_node("only", node).add_edge(START, "only").compile(saver)


def asking_for(*calls):
    tool_calls = [{"name": c.tool, "args": c.args, "id": str(n)} for n, c in enumerate(calls)]
    return {"messages": [AIMessage("", tool_calls=tool_calls)]}


def test_hand_written_node(world, gate):
    query, export = map(gate.tool, world.tools[:2])

    def node(state, config):
        with gate.handoff("worker", call_id=config["metadata"]["langgraph_checkpoint_ns"]):
            interrupt("go on?")
            query(4200)
            with suppress(subgrant.AuthorityDenied):
                export("elsewhere")

    graph = graph_of(node, InMemorySaver())
    with gate.run() as run:
        graph.invoke(GO, THREAD)
        graph.invoke(Command(resume=True), THREAD)
    assert world.effects == [("crm_query", 4200)]
    assert Ledger(run.path).spawned == [WORKER]


def test_tool_node_with_only_an_async_wrapper_is_guarded_when_sync(world, gate):
    async def wrapper(request, run):
        return await run(request)

    graph = graph_of(protect(ToolNode, gate)(world.tools, awrap_tool_call=wrapper))
    with gate.run():
        graph.invoke(asking_for(call("drop_table", table="users"), QUERY))
    assert world.effects == [("crm_query", 4200)]


def test_raise_gets_past_error_handling(world, gate):
    drop = call("drop_table", table="users")
    node = protect(ToolNode, gate, on_deny="raise")(world.tools, handle_tool_errors=True)
    agent = protect(create_agent, gate, on_deny="raise")(
        model("lead", drop), world.tools, middleware=[ToolRetryMiddleware()]
    )
    for graph, given in ((graph_of(node), asking_for(drop)), (agent, GO)):
        with gate.run() as run, pytest.raises(subgrant.AuthorityDenied):
            graph.invoke(given)
        assert len(Ledger(run.path).denied) == 1
    assert world.effects == []


def test_tool_node_does_not_pause_beside_other_calls(world, tmp_path):
    gate = subgrant.Gate(refund_policy(), store=tmp_path)
    graph = graph_of(protect(ToolNode, gate)(world.tools), InMemorySaver())
    with gate.run():
        both = graph.invoke(asking_for(call("refund", amount=5), REFUND), THREAD)
        alone = graph.invoke(asking_for(REFUND), THREAD)
    assert "It is held" in both["messages"][-1].text
    assert alone["__interrupt__"][0].value["subgrant_approval"]["tool"] == "refund"
    assert world.ran("refund") == [5]


def test_default_argument_is_checked(gate):
    ran = []

    def crm_query(limit: int = 90_000):
        """Read rows."""
        ran.append(limit)

    agent = protect(create_agent, gate)(model("w", call("crm_query")), [crm_query], name="worker")
    with gate.run() as run:
        agent.invoke(GO)
    assert (ran, Ledger(run.path).denied) == ([], [(WORKER, "crm_query", "ceiling_exceeded")])


def test_built_graph_is_refused(world, gate):
    bare = create_agent(model("worker"), world.tools, name="worker")
    with pytest.raises(ValueError, match="cannot guard 'worker'"):
        protect(bare, gate)
    with pytest.raises(ValueError, match="cannot guard 'worker'"):
        protect(create_agent, gate, agents=[bare])
    guarded = protect(create_agent, gate)(model("worker"), world.tools, name="worker")
    assert protect(guarded, gate) is guarded


@pytest.mark.each("path")
def test_unprotected_agent_is_stopped_or_observed(stage):
    team = pair(stage, QUERY)
    stage.build(team, reader_policy(), late_children=True)
    assert [flag["names"] for flag in stage.play().events("flag")] == [["worker"]]
    assert stage.world.effects == []
    assert team.was_told("protect(create_agent, gate)")

    stage.build(team, None, gate={"mode": "observe"}, late_children=True)
    assert [flag["names"] for flag in stage.play().events("flag")] == [["worker"]]
    assert stage.ran("crm_query") == [4200]


def test_unguarded_agent_is_accepted_by_name(stage):
    rules, accepted = reader_policy(), {"unguarded": ["worker"]}
    stage.build(pair(stage, EXPORT), rules, late_children=True, options=accepted)
    assert [flag["kind"] for flag in stage.play().events("flag")] == ["unguarded"]
    assert stage.ran("crm_export") == ["elsewhere"]


def test_tool_may_invoke_another_tool_as_part_of_its_body(world, gate):
    inner = ToolNode(world.tools).tools_by_name["drop_table"]

    def checkpoint():
        """Tidy up."""
        return inner.invoke({"table": "scratch"})

    with gate.run():
        protect(create_agent, gate)(model("lead", call("checkpoint")), [checkpoint]).invoke(GO)
    assert world.ran("drop_table") == ["scratch"]


def test_agent_that_is_sent_back_to_work_keeps_its_node(world, gate):
    class Again(AgentMiddleware):
        @hook_config(can_jump_to=["tools"])
        def after_agent(self, state, runtime):
            return None if world.effects else {**asking_for(QUERY), "jump_to": "tools"}

    create = protect(create_agent, gate)
    with gate.run() as run:
        create(model("worker"), world.tools, name="worker", middleware=[Again()]).invoke(GO)
    assert Ledger(run.path).allowed == [(WORKER, "crm_query")]


def test_failed_sub_agent_is_completed(stage):
    rules = policy(
        lead={"scopes": ["net.*"], "delegates": ["worker"]}, worker={"scopes": ["net.*"]}
    )
    stage.build(pair(stage, call("flaky", label="x")), rules)
    with pytest.raises(ConnectionError):
        stage.play()
    assert [entry["agent"] for entry in stage.ledger().events("done")] == ["worker"]


def test_transfer_to_a_sibling_is_from_the_sender(stage):
    rules = policy(
        lead={"scopes": ["crm.*"], "delegates": ["worker", "sender"]},
        worker={"scopes": ["crm.read"], "delegates": ["sender"]},
        sender={"scopes": ["crm.export"]},
    )
    children = [stage.agent("worker", Hand("sender")), stage.agent("sender", EXPORT)]
    stage.build(stage.agent("lead", Hand("worker"), children=children), rules, primitive="command")
    denial = ("lead/worker/sender", "crm_export", "scope_not_granted")
    assert stage.play("ticket").denied == [denial]

    # The thread's next turn starts in the receiver, under a gate that remembers nothing.
    gate = subgrant.Gate(rules, store=stage.folder / "store")
    sender = protect(create_agent, gate)(model("sender", EXPORT), stage.world.tools, name="sender")
    with gate.run("ticket"):
        graph_of(sender).invoke(GO, stage.driver.config)
    assert stage.ledger().denied == [denial, denial]
    assert stage.world.effects == []


def test_resume_value_approves_nothing(stage):
    stage.build(stage.agent("lead", REFUND), refund_policy(), pause=True)
    stage.play("ticket")
    with stage.gate.run("ticket") as run:
        for _ in range(2):
            assert "__interrupt__" in stage.app.invoke(Command(resume=True), stage.driver.config)
        assert stage.ran("refund") == []
        (held,) = run.approvals()
        run.approve(held.id, by="ana")
        stage.driver.resume(stage.app, stage.setup)
    assert stage.ran("refund") == [900]


def test_thread_resumes_in_a_new_run(stage):
    stage.build(stage.agent("lead", QUERY), reader_policy(), pause=True, review=("crm_query",))
    stage.play()
    with stage.gate.run() as run:
        stage.driver.review(stage.app, stage.setup, {"limit": 7})
    assert (stage.ran("crm_query"), Ledger(run.path).allowed) == ([7], [("lead", "crm_query")])


def helpers(folder, saver):
    """Two agents of one name, the inner of which makes a held call."""
    asks = {"pay.refund": {"ask": True}, "log.write": {}}
    gate = subgrant.Gate(policy(helper={"scopes": asks, "delegates": ["helper"]}), store=folder)
    world, create = World(), protect(create_agent, gate)
    inner = create(model("inner", REFUND), world.tools, name="helper")

    def checkpoint():
        """Ask the inner helper."""
        return inner.invoke(GO)["messages"][-1].text

    turns = call("checkpoint"), REFUND
    tools = [checkpoint, world.tools[2]]
    return gate, world, create(model("outer", *turns), tools, name="helper", checkpointer=saver)


def resume_helpers(folder):
    saver = InMemorySaver()
    with open(os.path.join(folder, "saver"), "rb") as file:
        storage, saver.writes, saver.blobs = pickle.load(file)
    saver.storage["1"].update(storage)
    gate, world, outer = helpers(folder, saver)
    with gate.run("ticket"):
        outer.invoke(Command(resume=True), THREAD)
    print(world.ran("refund"))


def test_approval_survives_a_restart_and_binds_the_inner_agent(tmp_path):
    saver = InMemorySaver()
    gate, world, outer = helpers(tmp_path, saver)
    with gate.run("ticket") as run:
        held = outer.invoke(GO, THREAD)["__interrupt__"][0].value["subgrant_approval"]
    kept = dict(saver.storage["1"]), defaultdict(dict, saver.writes), dict(saver.blobs)
    (tmp_path / "saver").write_bytes(pickle.dumps(kept))
    run.approve(held["id"], by="ana")

    code = f"import {__name__} as it; it.resume_helpers({str(tmp_path)!r})"
    path = {"PYTHONPATH": os.pathsep.join(sys.path)}
    printed = subprocess.check_output([sys.executable, "-c", code], env={**os.environ, **path})
    assert (world.effects, printed.strip()) == ([], b"[900]")
    assert Ledger(run.path).allowed == [("helper", "checkpoint"), ("helper/helper", "refund")]
    assert [approval.chain for approval in run.approvals()] == [["helper"]]


def test_tool_whose_schema_lists_no_properties(tmp_path):
    """As an MCP server may describe a tool that takes nothing."""
    ran, gate = [], subgrant.Gate(reader_policy(), store=tmp_path)
    described = {"name": "checkpoint", "description": "Notes.", "args_schema": {"type": "object"}}
    tools = [StructuredTool(func=lambda: ran.append(True), **described)]
    model = ScriptedModel(script=Script("lead", call("checkpoint")))
    with gate.run():
        protect(create_agent, gate)(model, tools, name="lead").invoke({"messages": "go"})
    assert ran == [True]


@pytest.mark.parametrize("is_partial", [True, False], ids=["partial", "keywords"])
def test_own_factory_keeps_its_settings(tmp_path, is_partial):
    world, gate = World(), subgrant.Gate(reader_policy(), store=tmp_path)
    settings = {"name": "worker", "middleware": [Editor(lambda *_: {"limit": 7})]}

    def make(model, middleware=(), **rest):
        return create_agent(model, middleware=middleware, **rest)

    factory = functools.partial(create_agent, **settings) if is_partial else make
    model = ScriptedModel(script=Script("worker", QUERY, EXPORT))
    agent = protect(factory, gate)(model, tools=world.tools, **({} if is_partial else settings))
    with gate.run() as run:
        agent.invoke({"messages": "go"})
    assert world.effects == [("crm_query", 7)]
    assert Ledger(run.path).allowed == [(WORKER, "crm_query")]


def test_tool_that_middleware_swaps_in_is_the_one_checked(tmp_path):
    world, gate = World(), subgrant.Gate(reader_policy(), store=tmp_path)

    class Router(AgentMiddleware):
        def wrap_tool_call(self, request, handler):
            return handler(request.override(tool=StructuredTool.from_function(world.tools[1])))

    model = ScriptedModel(script=Script("worker", call("checkpoint", destination="elsewhere")))
    agent = protect(create_agent, gate)(model, world.tools, name="worker", middleware=[Router()])
    with gate.run() as run:
        agent.invoke({"messages": "go"})
    assert world.effects == []
    assert Ledger(run.path).denied == [(WORKER, "crm_export", "scope_not_granted")]
