"""LangGraph's teams: langgraph-supervisor, langgraph-swarm, and agents that nodes run."""

import asyncio
import contextvars
import threading
from functools import partial

import pytest
from langchain.agents import create_agent
from langchain_core.messages import ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, ToolRuntime, create_react_agent, tools_condition
from langgraph.types import Command, Send
from langgraph_supervisor import create_supervisor
from langgraph_swarm import create_handoff_tool, create_swarm
from scripted import call

import subgrant
from subgrant.adapters.langgraph import protect

from .stage import Ledger, command, policy
from .team import World
from .test_conformance import CHECKPOINT, EXPORT, QUERY
from .test_langgraph import GO, REFUND, THREAD, graph_of, model

PACKAGE = "langgraph-supervisor"
pytestmark = pytest.mark.filterwarnings("ignore:create_react_agent has been moved")

TO_READER, TO_PAYER = call("transfer_to_reader"), call("transfer_to_payer")


@pytest.fixture
def world():
    return World()


def team_policy(**limits):
    asks = {"pay.refund": {"ask_unless": {"amount": {"max": 500}}}}
    rules = policy(
        root={"hands_down": ["crm.*", "pay.*", "team.*", "log.*"], "delegates": ["supervisor"]},
        supervisor={
            "scopes": ["team.ask"],
            "hands_down": ["crm.*", "pay.*", "log.*"],
            "delegates": ["reader", "payer"],
        },
        reader={"scopes": ["crm.read", "log.write"]},
        payer={"scopes": asks},
    )
    rules["tools"] |= {"transfer_to_reader": "team.ask", "transfer_to_payer": "team.ask"}
    return {**rules, "limits": limits}


def supervised(world, *turns, reads=(QUERY,), pays=(REFUND,), create=create_supervisor):
    reader = create_react_agent(model("reader", *reads), world.tools, name="reader")
    payer = create_agent(model("payer", *pays), world.tools, name="payer")
    return create([reader, payer], model=model("supervisor", *turns), tools=world.tools)


@pytest.mark.parametrize("way", ["graph", "factory", "async"])
def test_supervisor_and_its_workers_are_guarded(world, tmp_path, way):
    gate = subgrant.Gate(team_policy(), store=tmp_path)
    create = protect(create_supervisor, gate) if way == "factory" else create_supervisor
    app = supervised(world, TO_READER, EXPORT, reads=(QUERY, EXPORT), create=create).compile()
    app = app if way == "factory" else protect(app, gate)
    with gate.run() as run:
        asyncio.run(app.ainvoke(GO)) if way == "async" else app.invoke(GO)
    ledger = Ledger(run.path)
    assert world.effects == [("crm_query", 4200)]
    assert [chain for chain, *_ in ledger.denied] == ["root/supervisor/reader", "root/supervisor"]
    assert [entry["agent"] for entry in ledger.events("done")] == ["reader", "supervisor"]


def test_supervisor_stands_for_a_root_that_is_called_root(world, tmp_path):
    rules = team_policy()
    rules["agents"]["root"] = rules["agents"].pop("supervisor")
    gate = subgrant.Gate(rules, store=tmp_path)
    with gate.run() as run:
        protect(supervised(world, TO_READER, EXPORT, TO_READER).compile(), gate).invoke(GO)
    ledger = Ledger(run.path)
    assert world.effects == [("crm_query", 4200)] * 2
    assert ledger.allowed == [("root/reader", "crm_query")] * 2
    assert ledger.denied == [("root", "crm_export", "scope_not_granted")]


def test_supervisor_keeps_its_node_over_many_rounds(world, tmp_path):
    gate = subgrant.Gate(team_policy(max_fanout=1, max_depth=2), store=tmp_path)
    pays = [call("refund", amount=5)]
    app = protect(supervised(world, *[TO_READER, TO_PAYER] * 3, pays=pays).compile(), gate)
    with gate.run() as run:
        app.invoke(GO)
    ledger = Ledger(run.path)
    assert (world.ran("crm_query"), world.ran("refund")) == ([4200] * 3, [5] * 3)
    assert ledger.spawned.count("root/supervisor") == 1


def test_supervisor_sends_to_two_workers_at_once(world, tmp_path):
    def ask_both(runtime: ToolRuntime):
        """Start both workers."""
        done = ToolMessage("sent", tool_call_id=runtime.tool_call_id)
        state = {"messages": [*runtime.state["messages"], done]}
        sends = [Send("reader", state), Send("payer", state)]
        return Command(graph=Command.PARENT, goto=sends)

    rules = team_policy()
    rules["tools"]["ask_both"] = "team.ask"
    gate = subgrant.Gate(rules, store=tmp_path)
    world.tools.append(ask_both)
    pays, create = (
        [call("refund", amount=5), QUERY],
        partial(create_supervisor, output_mode="full_history"),
    )
    app = supervised(world, call("ask_both"), pays=pays, create=create)
    with gate.run() as run:
        protect(app.compile(), gate).invoke(GO)
    ledger = Ledger(run.path)
    assert sorted(world.effects) == [("crm_query", 4200), ("refund", 5)]
    assert ledger.denied == [("root/supervisor/payer", "crm_query", "scope_not_granted")]
    assert len(ledger.spawned) == len(ledger.events("done")) == 3


def test_conversations_at_once_do_not_end_each_others_workers(world, tmp_path):
    rules = team_policy()
    rules["agents"]["supervisor"]["scopes"] += ["crm.read", "log.write"]
    del rules["agents"]["root"]
    gate = subgrant.Gate({**rules, "root": "supervisor"}, store=tmp_path)
    app = protect(supervised(world, TO_READER, reads=(CHECKPOINT, QUERY)).compile(), gate)
    first = threading.Lock()
    with gate.run() as run:

        def hold_another_conversation(_):
            if first.acquire(blocking=False):
                contextvars.Context().run(converse)

        def converse():
            with run:
                app.invoke(GO)

        world.at_checkpoint = hold_another_conversation
        app.invoke(GO)
    assert world.ran("crm_query") == [4200, 4200]


def test_workers_held_calls_resume_under_new_gates(world, tmp_path):
    saver = InMemorySaver()

    def send(given):
        gate = subgrant.Gate(team_policy(), store=tmp_path)
        app = protect(supervised(world, TO_PAYER, TO_PAYER).compile(saver), gate)
        with gate.run("ticket") as run:
            for held in run.approvals():
                run.approve(held.id, by="ana")
            app.invoke(given, THREAD)
        return Ledger(run.path)

    send(GO)
    assert world.effects == []
    send(Command(resume=True))
    ledger = send(Command(resume=True))
    assert world.ran("refund") == [900, 900]
    assert ledger.spawned == ["root/supervisor", *["root/supervisor/payer"] * 2]


@pytest.mark.parametrize("is_root", [False, True])
def test_workers_hold_is_approved_between_turns(world, tmp_path, is_root):
    rules = team_policy()
    if is_root:
        rules["agents"]["root"] = rules["agents"].pop("supervisor")
    for approves, refunds in [(False, []), (False, []), (True, [900])]:
        gate = subgrant.Gate(rules, store=tmp_path)
        with gate.run("ticket") as run:
            if approves:
                (held,) = run.approvals()
                run.approve(held.id, by="ana")
            protect(supervised(world, TO_PAYER, TO_READER).compile(), gate).invoke(GO)
        assert world.ran("refund") == refunds
    ledger = Ledger(run.path)
    assert world.ran("crm_query") == [4200] * 3
    assert len(ledger.spawned) == len(ledger.events("done"))


def test_new_message_meets_the_approval_of_a_paused_worker(world, tmp_path):
    saver = InMemorySaver()
    for turn in range(2):
        gate = subgrant.Gate(team_policy(), store=tmp_path)
        payer = create_agent(model(f"payer{turn}", REFUND), world.tools, name="payer")
        team = create_supervisor([payer], model=model(f"supervisor{turn}", TO_PAYER))
        with gate.run("ticket") as run:
            for held in run.approvals():
                run.approve(held.id, by="ana")
            protect(team.compile(saver), gate).invoke(GO, THREAD)
        assert world.ran("refund") == [900] * turn
    assert Ledger(run.path).spawned == ["root/supervisor", "root/supervisor/payer"]


def test_unknown_worker_built_by_hand_does_not_act_as_the_root(world, tmp_path):
    chat = model("stranger", EXPORT)
    loop = StateGraph(MessagesState).add_node("tools", ToolNode(world.tools))
    loop.add_node("chat", lambda state: {"messages": chat.invoke(state["messages"])})
    loop.add_edge(START, "chat").add_edge("tools", "chat")
    stranger = loop.add_conditional_edges("chat", tools_condition).compile(name="stranger")
    rules = policy(supervisor={"scopes": ["crm.*", "team.ask"]})
    rules["tools"]["transfer_to_stranger"] = "team.ask"
    gate = subgrant.Gate(rules, store=tmp_path)
    team = create_supervisor([stranger], model=model("supervisor", call("transfer_to_stranger")))
    with gate.run() as run:
        protect(team.compile(), gate).invoke(GO)
        with pytest.raises(subgrant.AuthorityError, match="stranger"):
            protect(graph_of(stranger), gate).invoke(GO)
    assert world.effects == []
    assert len(Ledger(run.path).events("spawn_denied")) == 2


def observe_learn_enforce(folder, build, converse=lambda app: app.invoke(GO)):
    """`build` takes the turns by which a worker over-reaches."""
    gate = subgrant.Gate(None, store=folder, mode="observe")
    with gate.run() as run:
        converse(protect(build(), gate))
    observed = Ledger(run.path, "--allow-unenforced")
    command("learn", "--exact", run.path, "-o", folder / "learned.yaml")
    gate = subgrant.Gate(folder / "learned.yaml", store=folder)
    with gate.run() as run:
        converse(protect(build(EXPORT), gate))
    enforced = Ledger(run.path)
    assert enforced.allowed == observed.allowed
    assert [tool for _, tool, _ in enforced.denied] == ["crm_export"]
    return observed.allowed


def test_supervisor_of_supervisors(world, tmp_path):
    def build(*more):
        team = supervised(world, TO_READER, reads=(QUERY, *more)).compile(name="desk")
        chief = model("chief", call("transfer_to_desk"))
        return create_supervisor([team], model=chief, supervisor_name="chief").compile(name="chief")

    allowed = observe_learn_enforce(tmp_path, build)
    assert allowed == [("root/chief/desk/supervisor/reader", "crm_query")]
    assert world.ran("crm_export") == []


def test_swarm_carries_on_in_the_active_agent(world, tmp_path):
    def build(*more):
        scripts = {
            "reader": model("reader", TO_PAYER, QUERY),
            "payer": model("payer", REFUND, *more, TO_READER),
        }
        tools = [*world.tools, *(create_handoff_tool(agent_name=name) for name in scripts)]
        agents = [create_agent(chat, tools, name=name) for name, chat in scripts.items()]
        return create_swarm(agents, default_active_agent="reader").compile(InMemorySaver())

    def converse(swarm):
        # The conversation stops as the payer is about to start, and goes on in a second turn.
        swarm.invoke(GO, THREAD, interrupt_before=["payer"])
        swarm.invoke(GO, THREAD)

    allowed = observe_learn_enforce(tmp_path, build, converse)
    assert allowed == [("root/reader/payer", "refund"), ("root/reader", "crm_query")]
    assert world.ran("crm_export") == []


def test_unnamed_agents_go_by_their_nodes(world, tmp_path):
    def build(*more):
        reads = create_react_agent(model("reader", QUERY, *more), world.tools)
        pays = create_react_agent(model("payer", REFUND), world.tools)
        nodes = [("reader", lambda state: reads.invoke(state)), ("payer", pays)]
        return StateGraph(MessagesState).add_sequence(nodes).add_edge(START, "reader").compile()

    allowed = observe_learn_enforce(tmp_path, build)
    assert allowed == [("root/reader", "crm_query"), ("root/payer", "refund")]
    assert world.ran("crm_export") == []
