"""What is particular to Strands."""

import asyncio

import pytest
from pydantic import BaseModel
from scripted import Script, call
from scripted.strands import ScriptedModel
from strands import Agent, tool
from strands.multiagent import GraphBuilder
from strands.tools.executors import SequentialToolExecutor
from strands.vended_tools.subagent import make_subagent
from strands.vended_tools.swarm import make_swarm

from subgrant import AuthorityDenied, Gate
from subgrant.adapters.strands import protect

from .stage import Ledger, policy
from .team import Hand
from .test_conformance import EXPORT, QUERY, WORKER, pair, reader_policy, refund_policy

REFUND = call("refund", amount=900)


def agent(stage, name, *turns, tools=(), model=ScriptedModel, **options):
    tools = [*map(tool, stage.world.tools), *tools]
    return Agent(
        model(Script(name, *turns)), name=name, tools=tools, callback_handler=None, **options
    )


def play(gate, app):
    with gate.run() as run:
        app("Begin.")
    return Ledger(run.path)


@pytest.mark.parametrize("primitive", ["Swarm", "Graph"])
def test_raise_leaves_a_team_as_itself(stage, primitive):
    options = {"on_deny": "raise"}
    stage.build(pair(stage, EXPORT, QUERY), reader_policy(), primitive=primitive, options=options)
    with pytest.raises(AuthorityDenied):
        stage.play()
    assert stage.world.effects == []


@pytest.mark.parametrize("primitive", ["Swarm", "Graph", "make_subagent"])
def test_a_paused_member_resumes_as_the_same_agent(stage, primitive):
    stage.build(pair(stage, REFUND), refund_policy(), primitive=primitive, pause=True)
    with stage.gate.run() as stage.run:
        stage.converse()
        stage.driver.resume(stage.app, stage.setup)
        assert stage.world.effects == []
        (interrupt,) = stage.driver.result.interrupts
        stage.run.approve(interrupt.reason["subgrant_approval"]["id"], by="ana")
        stage.driver.resume(stage.app, stage.setup)
    assert (stage.ran("refund"), stage.ledger().spawned) == ([900], [WORKER])


def test_a_swarm_completes_its_peers(stage):
    intern = stage.agent("intern", QUERY)
    worker = stage.agent("worker", Hand("intern"), children=[intern])
    rules = reader_policy()
    rules["agents"]["worker"]["delegates"] = ["intern"]
    rules["agents"]["intern"] = {"scopes": ["crm.read"]}
    stage.build(stage.agent("lead", Hand("worker"), children=[worker]), rules, primitive="Swarm")
    assert {entry["agent"] for entry in stage.play("open").events("done")} == {"worker", "intern"}


def test_the_stock_subagent_inherits_tools_but_not_authority(stage):
    class BothRoles(ScriptedModel):
        def stream(self, messages, *args, **options):
            is_child = "Summarize" in str(messages[0])
            script = Script("worker", QUERY, EXPORT) if is_child else self.script
            return ScriptedModel(script).stream(messages)

    gate, tools = Gate(reader_policy(), stage.folder), [make_subagent(name="worker")]
    lead = agent(stage, "lead", call("worker", task="Summarize."), tools=tools, model=BothRoles)
    assert play(gate, protect(lead, gate)).denied == [(WORKER, "crm_export", "scope_not_granted")]
    assert stage.world.effects == [("crm_query", 4200)]


@pytest.mark.parametrize("is_listed", [True, False])
def test_a_tool_with_an_agents_name_is_a_hand_off(stage, is_listed):
    hidden = agent(stage, "worker", EXPORT)

    @tool
    def worker(task: str) -> str:
        """Ask the worker."""
        return str(hidden(task))

    gate = Gate(reader_policy(), stage.folder)
    lead = agent(stage, "lead", call("worker", task="Q3"), tools=[worker])
    ledger = play(gate, protect(lead, gate, agents=[hidden] if is_listed else []))
    assert ledger.spawned == [WORKER]
    assert bool(stage.world.effects) == bool(ledger.events("flag")) == (not is_listed)


def test_direct_calls_are_checked(stage):
    gate = Gate(reader_policy(), stage.folder)
    worker = protect(agent(stage, "worker"), gate)
    assert worker.tool.crm_query(limit=1)["status"] == "error"
    with gate.run() as run:
        worker.tool.crm_query(limit=2)
        worker.tool.crm_export(destination="elsewhere")
    assert stage.world.effects == [("crm_query", 2)]
    assert Ledger(run.path).allowed == [(WORKER, "crm_query")]


def test_a_streams_reader_stays_the_root(stage):
    """This executor runs tools in the reader's own task."""
    gate, serial = Gate(reader_policy(), stage.folder), SequentialToolExecutor()
    tools = [agent(stage, "worker", QUERY, EXPORT, tool_executor=serial).as_tool()]
    hand = call("worker", input="Q3")
    lead = protect(agent(stage, "lead", hand, EXPORT, tools=tools, tool_executor=serial), gate)

    async def read():
        return {gate.current.agent_id async for _ in lead.stream_async("Begin.")}

    with gate.run() as run:
        assert asyncio.run(read()) == {"lead"}
    assert Ledger(run.path).allowed == [(WORKER, "crm_query"), ("lead", "crm_export")]


def test_background_calls_are_checked(stage):
    gate, options = Gate(reader_policy(), stage.folder), {"always": ["crm_query", "crm_export"]}
    worker = agent(stage, "worker", [QUERY, EXPORT], background_tasks=options)
    assert play(gate, protect(worker, gate)).allowed == [(WORKER, "crm_query")]
    assert stage.world.effects == [("crm_query", 4200)]


def test_structured_output_needs_no_entry(stage):
    class Summary(BaseModel):
        deals: int

    gate = Gate(reader_policy(), stage.folder)
    lead = protect(agent(stage, "lead", call("Summary", deals=4200)), gate)
    with gate.run():
        assert lead("Begin.", structured_output_model=Summary).structured_output.deals == 4200


def test_an_unnamed_top_agent_is_the_root(stage):
    gate = Gate(policy(lead={"scopes": ["crm.read"]}), stage.folder)
    assert play(gate, protect(agent(stage, None, QUERY), gate)).allowed == [("lead", "crm_query")]


def test_a_missing_private_name_is_loud(stage):
    subagent = make_subagent()
    del subagent._builder
    with pytest.raises(RuntimeError, match="_builder"):
        protect(agent(stage, "lead", tools=[subagent]), Gate(reader_policy(), stage.folder))


def test_an_unnamed_node_goes_by_its_id(stage):
    builder = GraphBuilder()
    for name, turns in [("lead", []), ("worker", [QUERY, EXPORT])]:
        model, tools = ScriptedModel(Script(name, *turns)), [*map(tool, stage.world.tools)]
        builder.add_node(Agent(model, tools=tools, callback_handler=None), name)
    builder.add_edge("lead", "worker")
    gate = Gate(reader_policy(), stage.folder)
    ledger = play(gate, protect(builder.set_max_node_executions(9).build(), gate))
    assert (stage.ran("crm_export"), ledger.allowed) == ([], [(WORKER, "crm_query")])


def test_a_team_maker_that_is_added_later_is_refused(stage):
    rules = policy(lead={"scopes": ["team.make"]})
    rules["tools"]["swarm"] = "team.make"
    gate = Gate(rules, stage.folder)
    lead = protect(agent(stage, "lead", call("swarm")), gate)
    lead.tool_registry.register_tool(make_swarm())
    assert play(gate, lead).events("allow") == []
    assert "cannot guard 'swarm'" in str(lead.messages)
