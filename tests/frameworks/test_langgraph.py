"""What is particular to LangGraph: hand-built graphs, interrupts, transfers and middleware."""

import functools
import os
import pickle
import subprocess
import sys
from collections import defaultdict
from contextlib import closing, suppress
from unittest.mock import Mock

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware, ToolRetryMiddleware, hook_config
from langchain_core.messages import AIMessage, RemoveMessage
from langchain_core.tools import StructuredTool, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.prebuilt import ToolNode, create_react_agent
from langgraph.pregel.remote import RemoteGraph
from langgraph.types import Command, interrupt
from scripted import Script, call
from scripted.langgraph import ScriptedModel

import subgrant
from subgrant.adapters.langgraph import protect

from .drivers.langgraph import Editor
from .stage import Ledger, policy
from .team import Hand, World
from .test_conformance import EXPORT, QUERY, WORKER, pair, reader_policy, refund_policy

pytestmark = pytest.mark.filterwarnings("ignore:create_react_agent has been moved")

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


@pytest.mark.parametrize("create", [create_agent, create_react_agent])
@pytest.mark.parametrize("what", ["factory", "graph", "copy"])
def test_any_prebuilt_agent_is_guarded(world, gate, create, what):
    parts = model("worker", QUERY, EXPORT), world.tools
    if what == "factory":
        agent = protect(create, gate)(*parts, name="worker")
    else:
        agent = protect(create(*parts, name="worker"), gate)
    agent = agent.with_config(tags=["copy"]) if what == "copy" else agent
    assert "gate.run" in agent.invoke(GO)["messages"][2].text
    with gate.run() as run:
        agent.invoke(GO)
    assert world.effects == [("crm_query", 4200)]
    assert Ledger(run.path).denied == [(WORKER, "crm_export", "scope_not_granted")]


def test_protect_takes_no_plain_function(world, gate):
    with pytest.raises(TypeError, match=r"gate\.tool"):
        protect(world.tools[0], gate)


@pytest.mark.each("path")
def test_unlisted_agent_that_a_tool_runs_or_awaits(stage):
    stage.build(pair(stage, QUERY, EXPORT), reader_policy(), late_children=True)
    ledger = stage.play()
    assert stage.world.effects == [("crm_query", 4200)]
    assert ledger.denied == [(WORKER, "crm_export", "scope_not_granted")]


@pytest.mark.each("path")
def test_parent_is_told_of_a_refused_agent(stage):
    team = stage.agent("lead", Hand("stranger"), QUERY, children=[stage.agent("stranger", EXPORT)])
    stage.build(team, reader_policy(), late_children=True)
    stage.play()
    assert stage.world.effects == [("crm_query", 4200)]
    assert team.was_told("delegation_refused")


def lead_that_runs(gate, work, **options):
    def checkpoint():
        """Hand work over."""
        return str(work())

    lead = model("lead", call("checkpoint"))
    return protect(create_agent(lead, [checkpoint], name="lead"), gate, **options)


@pytest.mark.parametrize("is_prebuilt", [False, True])
def test_graph_with_no_tools_is_part_of_its_tools_body(gate, is_prebuilt):
    chat = ScriptedModel(script=Script("writer", answer="summarised"))
    steps = create_agent(chat) if is_prebuilt else graph_of(lambda _: {"messages": "summarised"})
    with gate.run() as run:
        answer = lead_that_runs(gate, lambda: steps.invoke(GO)).invoke(GO)
    assert "summarised" in answer["messages"][2].text
    assert not Ledger(run.path).events("spawn", "spawn_denied")


@pytest.mark.parametrize("kind", ["ToolNode", "by hand"])
def test_unnamed_graph_in_a_tool_does_not_act_as_the_caller(world, gate, kind):
    export = tool(world.tools[1])
    node = ToolNode([export]) if kind == "ToolNode" else lambda _: export.invoke(EXPORT.args) and {}
    graph = graph_of(node)
    with gate.run() as run:
        lead_that_runs(gate, lambda: graph.invoke(asking_for(EXPORT))).invoke(GO)
    assert world.effects == []
    assert [each["agent"] for each in Ledger(run.path).events("spawn_denied")] == ["unnamed"]


def test_two_runs_of_one_agent_in_one_tool_are_siblings(world, gate):
    worker = create_agent(model("worker", QUERY), world.tools, name="worker")
    lead = lead_that_runs(gate, lambda: worker.batch([GO, GO]))
    lead.checkpointer = InMemorySaver()
    with gate.run() as run:
        lead.invoke(GO, THREAD)
    assert len({allow["node"] for allow in Ledger(run.path).calls("allow")[1:]}) == 2
    assert world.ran("crm_query") == [4200, 4200]


def test_named_graphs_built_by_hand_stay_apart(world, tmp_path):
    gate = subgrant.Gate(None, store=tmp_path, mode="observe")
    builder = StateGraph(MessagesState).add_node(ToolNode(world.tools)).add_edge(START, "tools")
    reader, payer = protect(builder, gate).compile(name="reader"), builder.compile(name="payer")
    with gate.run() as run:
        reader.invoke(asking_for(QUERY))
        payer.invoke(asking_for(REFUND))
    allowed = Ledger(run.path, "--allow-unenforced").allowed
    assert allowed == [("root/reader", "crm_query"), ("root/payer", "refund")]


def test_remote_graph_is_refused_unless_accepted(gate):
    client = Mock()
    client.runs.stream.return_value = []
    remote = RemoteGraph("billing", sync_client=client)
    with pytest.raises(ValueError, match="cannot guard 'billing'"):
        protect(graph_of(remote), gate)
    with gate.run():
        answer = lead_that_runs(gate, lambda: remote.invoke(GO)).invoke(GO)
    assert "unguarded=['billing']" in answer["messages"][2].text
    assert not client.runs.stream.called
    with gate.run():
        lead_that_runs(gate, lambda: remote.invoke(GO), unguarded=["billing"]).invoke(GO)
    assert client.runs.stream.called


def test_unlisted_agent_with_a_providers_tool_is_refused(world, gate):
    script = Script("worker", QUERY)
    worker = create_agent(ScriptedModel(script=script), [{"type": "web_search"}], name="worker")
    with gate.run():
        answer = lead_that_runs(gate, lambda: worker.invoke(GO)).invoke(GO)
    assert "cannot guard 'web_search'" in answer["messages"][2].text
    assert script.seen == []


def test_abandoned_holds_do_not_use_up_places(stage):
    """Each new message on the thread leaves the paused worker behind."""
    stage.build(pair(stage, REFUND), {**refund_policy(), "limits": {"max_fanout": 2}}, pause=True)
    with stage.gate.run("ticket") as stage.run:
        for number in range(4):
            stage.app.update_state(THREAD, {"messages": [RemoveMessage(REMOVE_ALL_MESSAGES)]})
            assert "__interrupt__" in stage.app.invoke({"messages": f"request {number}"}, THREAD)
        stage.run.approve(stage.run.approvals()[-1].id, by="ana")
        stage.app.invoke(Command(resume=True), THREAD)
    assert stage.ran("refund") == [900]
    assert not stage.ledger().events("spawn_denied")


def test_each_paused_thread_keeps_its_own_agent(world, tmp_path):
    gate = subgrant.Gate(refund_policy(), store=tmp_path)
    parts = model("worker", REFUND), world.tools
    agent = protect(create_agent(*parts, name="worker", checkpointer=InMemorySaver()), gate)
    threads = [{"configurable": {"thread_id": each}} for each in "ab"]
    with gate.run("ticket") as run:
        first, _ = (agent.invoke(GO, thread)["__interrupt__"][0].value for thread in threads)
        run.approve(first["subgrant_approval"]["id"], by="ana")
        assert "__interrupt__" in agent.invoke(Command(resume=True), threads[1])
        assert world.effects == []
        agent.invoke(Command(resume=True), threads[0])
    assert world.ran("refund") == [900]


def test_resume_finds_a_hand_off_by_the_first_releases_call_id(world, gate):
    parts = model("worker", QUERY), world.tools
    agent = create_agent(*parts, name="worker", checkpointer=InMemorySaver())
    agent.invoke(GO, THREAD, interrupt_before=["tools"])
    with gate.run() as run:
        run.root.handoff("worker", "", "subgrant.before_agent:0f3c")
        protect(agent, gate).invoke(None, THREAD)
    assert (world.ran("crm_query"), Ledger(run.path).spawned) == ([4200], [WORKER])


def test_new_message_replaces_a_paused_agent_that_was_revoked(world, gate):
    parts = model("worker", QUERY), world.tools
    agent = protect(create_agent(*parts, name="worker", checkpointer=InMemorySaver()), gate)
    with gate.run() as run:
        agent.invoke(GO, THREAD, interrupt_before=["model"])
        run.root.at(Ledger(run.path, "--open").events("spawn")[0]["node"]).revoke()
        with pytest.raises(subgrant.AuthorityError):
            agent.invoke(None, THREAD)
        agent.invoke(GO, THREAD)
    assert world.ran("crm_query") == [4200]


def test_the_apps_own_interrupt_keeps_the_agent(stage):
    stage.build(stage.agent("worker", QUERY), reader_policy(), pause=True, review=("crm_query",))
    with stage.gate.run() as stage.run:
        stage.converse()
        stage.driver.review(stage.app, stage.setup, {"limit": 7})
    assert (stage.ran("crm_query"), stage.ledger().spawned) == ([7], [WORKER])


def test_stream_that_is_dropped_ends_its_agent(world, gate):
    agent = protect(create_agent(model("worker", QUERY), world.tools, name="worker"), gate)
    with gate.run() as run:
        with closing(agent.stream(GO)) as steps:
            next(steps)
            assert gate.current.agent_id == "lead"
        assert [entry["agent"] for entry in Ledger(run.path, "--open").events("done")] == ["worker"]


def test_unguarded_agent_is_accepted_by_name(stage):
    rules, accepted = reader_policy(), {"unguarded": ["worker"]}
    stage.build(pair(stage, EXPORT), rules, late_children=True, options=accepted)
    assert {flag["kind"] for flag in stage.play().events("flag")} == {"unguarded"}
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
