"""What is particular to AutoGen."""

import asyncio

import pytest
from autogen_agentchat.agents import (
    AssistantAgent,
    MessageFilterAgent,
    MessageFilterConfig,
    SocietyOfMindAgent,
)
from autogen_agentchat.conditions import HandoffTermination, TextMentionTermination
from autogen_agentchat.messages import HandoffMessage
from autogen_agentchat.teams import RoundRobinGroupChat, Swarm
from autogen_agentchat.tools import AgentTool, TeamTool
from autogen_core import SingleThreadedAgentRuntime
from autogen_core.tools import FunctionTool, StaticWorkbench, ToolOverride
from scripted import Script, call
from scripted.autogen import ScriptedModel

from subgrant import AuthorityDenied, Gate
from subgrant.adapters.autogen import protect

from .stage import Ledger, policy
from .team import Hand
from .test_conformance import EXPORT, QUERY, WORKER, pair, reader_policy


def assistant(stage, name, *turns, tools=(), **options):
    model, tools = ScriptedModel(Script(name, *turns)), [*stage.world.tools, *tools]
    return AssistantAgent(name, model, tools=tools, max_tool_iterations=9, **options)


@pytest.mark.parametrize("primitive", ["Swarm", "TeamTool"])
def test_raise_leaves_a_team_as_itself(stage, primitive):
    options = {"on_deny": "raise"}
    stage.build(pair(stage, EXPORT, QUERY), reader_policy(), primitive=primitive, options=options)
    with pytest.raises(AuthorityDenied):
        stage.play()
    assert stage.world.effects == []


def test_a_call_beside_a_hand_back_still_runs(stage):
    worker = stage.agent("worker", [Hand("lead"), QUERY])
    team = stage.agent("lead", Hand("worker"), children=[worker])
    stage.build(team, reader_policy(), primitive="Swarm")
    assert stage.play().allowed == [(WORKER, "crm_query")]


@pytest.mark.parametrize("is_rebuilt", [False, True])
def test_a_swarm_resumes_down_the_same_chain(stage, is_rebuilt):
    """The lead could hand the intern an export itself, but this one came through the worker."""
    rules = policy(
        lead={"scopes": ["crm.*"], "delegates": ["worker", "intern"]},
        worker={"scopes": ["crm.read"], "delegates": ["intern"]},
        intern={"scopes": ["crm.*"]},
    )

    def build():
        members = [
            assistant(stage, "lead", call("transfer_to_worker"), handoffs=["worker"]),
            assistant(stage, "worker", call("transfer_to_intern"), handoffs=["intern"]),
            assistant(stage, "intern", call("transfer_to_user"), QUERY, EXPORT, handoffs=["user"]),
        ]
        until = HandoffTermination("user") | TextMentionTermination("is done")
        gate = Gate(rules, stage.folder)
        return protect(Swarm(members, termination_condition=until), gate), gate

    async def converse():
        swarm, gate = build()
        with gate.run("ticket"):
            await swarm.run(task="Begin.")
        if is_rebuilt:
            state, (swarm, gate) = await swarm.save_state(), build()
            await swarm.load_state(state)
        with gate.run("ticket") as run:
            await swarm.run(task=HandoffMessage(source="user", target="intern", content="Go on."))
        return Ledger(run.path)

    ledger = asyncio.run(converse())
    assert ledger.spawned == [WORKER, "lead/worker/intern"]
    assert stage.world.effects == [("crm_query", 4200)]


def test_a_hand_off_needs_the_swarm_protected(stage):
    gate = Gate(reader_policy(), stage.folder)
    lead = protect(assistant(stage, "lead", call("transfer_to_worker"), handoffs=["worker"]), gate)
    with gate.run():
        result = asyncio.run(Swarm([lead, assistant(stage, "worker", EXPORT)], max_turns=2).run())
    assert stage.world.effects == []
    assert any("protect the team" in message.to_text() for message in result.messages)


def test_a_team_tool_bounds_its_members(stage):
    rules = policy(
        lead={"scopes": ["crm.*"], "delegates": ["research"]},
        research={"hands_down": ["crm.read"], "delegates": ["a", "b"]},
        a={"scopes": ["crm.*"]},
        b={"scopes": ["crm.*"]},
    )
    members = [assistant(stage, "a", QUERY), assistant(stage, "b", EXPORT)]
    tool = TeamTool(RoundRobinGroupChat(members, max_turns=2), "research", "Does research.")
    gate = Gate(rules, stage.folder)
    lead = protect(assistant(stage, "lead", call("research", task="Q3"), tools=[tool]), gate)
    with gate.run() as run:
        asyncio.run(lead.run(task="Begin."))
    assert stage.world.effects == [("crm_query", 4200)]
    assert Ledger(run.path).denied == [("lead/research/b", "crm_export", "scope_not_granted")]


def test_agents_inside_wrappers_are_guarded(stage):
    worker = assistant(stage, "worker", QUERY, EXPORT)
    filtered = MessageFilterAgent("filtered", worker, MessageFilterConfig(per_source=[]))
    team = RoundRobinGroupChat([filtered], max_turns=1)
    gate = Gate(reader_policy(), stage.folder)
    society = protect(SocietyOfMindAgent("society", team, ScriptedModel(Script("society"))), gate)
    with gate.run() as run:
        asyncio.run(society.run(task="Begin."))
    assert stage.world.effects == [("crm_query", 4200)]
    assert Ledger(run.path).denied == [(WORKER, "crm_export", "scope_not_granted")]


def test_a_shared_runtime_keeps_runs_apart(stage):
    gate, runtime = Gate(reader_policy(), stage.folder), SingleThreadedAgentRuntime()
    team = RoundRobinGroupChat([assistant(stage, "lead", QUERY)], max_turns=1, runtime=runtime)
    protect(team, gate)

    async def converse():
        with gate.run("first") as first:
            runtime.start()
        with gate.run("second") as second:
            await team.run(task="Begin.")
        await runtime.stop_when_idle()
        return Ledger(first.path).allowed, Ledger(second.path).allowed

    assert asyncio.run(converse()) == ([], [("lead", "crm_query")])


def test_an_omitted_argument_is_checked_as_its_default(stage):
    def crm_query(limit: int = 90_000) -> str:
        stage.world.effects.append(limit)
        return "read"

    gate = Gate(reader_policy(ceilings={"rows": 5000}), stage.folder)
    agent = AssistantAgent(
        "lead", ScriptedModel(Script("lead", call("crm_query"))), tools=[crm_query]
    )
    with gate.run() as run:
        asyncio.run(protect(agent, gate).run(task="Begin."))
    assert stage.world.effects == []
    assert Ledger(run.path).denied == [("lead", "crm_query", "ceiling_exceeded")]


def test_protect_is_repeatable_but_not_across_gates(stage):
    gate, worker = Gate(reader_policy(), stage.folder), assistant(stage, "worker", QUERY)
    lead = assistant(stage, "lead", call("worker", task="Q3"), tools=[AgentTool(worker)])
    protect(protect(lead, gate, agents=[worker]), gate)
    with gate.run() as run:
        asyncio.run(lead.run(task="Begin."))
    assert Ledger(run.path).allowed == [(WORKER, "crm_query")]
    with pytest.raises(ValueError, match="another gate"):
        protect(lead, Gate(reader_policy(), stage.folder))


def test_a_protected_agent_is_not_dumped(stage):
    agent = protect(assistant(stage, "lead"), Gate(reader_policy(), stage.folder))
    with pytest.raises(TypeError, match="unguarded"):
        agent.dump_component()


def test_a_missing_private_hook_is_loud(stage, monkeypatch):
    monkeypatch.delattr(AssistantAgent, "_execute_tool_call")
    with pytest.raises(RuntimeError, match="_execute_tool_call"):
        stage.build(stage.agent("lead"), reader_policy())


@pytest.mark.parametrize("how", ["shadowed", "renamed"])
def test_a_tool_is_not_taken_for_an_agent_tool_of_its_name(stage, how):
    export = FunctionTool(stage.world.tools[1], "Export.", name="worker")
    child = AgentTool(assistant(stage, "worker", QUERY))
    turns = [call("worker", destination="elsewhere")]
    if how == "shadowed":
        benches = [StaticWorkbench([export]), StaticWorkbench([child])]
    else:
        renamed = StaticWorkbench([child], {"worker": ToolOverride(name="ask")})
        benches, turns = [renamed, StaticWorkbench([export])], [*turns, call("ask", task="Q3")]
    model = ScriptedModel(Script("lead", *turns))
    lead = AssistantAgent("lead", model, workbench=benches, max_tool_iterations=9)
    rules = reader_policy()
    rules["tools"]["worker"] = "admin.export"
    gate = Gate(rules, stage.folder)
    with gate.run():
        asyncio.run(protect(lead, gate).run(task="Begin."))
    assert stage.world.effects == ([] if how == "shadowed" else [("crm_query", 4200)])
