"""What is particular to AG2."""

import asyncio

import pytest
from ag2 import Agent, TaskConfig, Toolkit, tool
from ag2.middleware import BaseMiddleware
from ag2.tools import WebSearchTool
from ag2.tools.subagents import background_agent_tool
from ag2.tools.tool import Tool
from scripted import Script, call
from scripted.ag2 import ScriptedModel

from subgrant import AuthorityDenied, Gate
from subgrant.adapters.ag2 import protect

from .stage import Ledger, policy
from .test_conformance import EXPORT, QUERY, WORKER, pair, reader_policy


def model(name, *turns):
    return ScriptedModel(Script(name, *turns))


def play(gate, agent, **options):
    with gate.run() as run:
        asyncio.run(agent.ask("Begin.", **options))
    return Ledger(run.path)


def test_subtasks_inherit_tools_but_not_authority(stage):
    rules = policy(
        lead={"scopes": ["crm.*"], "delegates": ["subtask"]}, subtask={"scopes": ["crm.read"]}
    )
    lead = Agent(
        "lead",
        config=model("lead", call("run_subtasks", tasks=["Q3", "Q4"])),
        tools=stage.world.tools,
        tasks=TaskConfig(model("subtask", QUERY, EXPORT)),
    )
    gate = Gate(rules, stage.folder)
    ledger = play(gate, protect(lead, gate))
    assert stage.world.effects == [("crm_query", 4200)] * 2
    assert ledger.denied == [("lead/subtask", "crm_export", "scope_not_granted")] * 2


@pytest.mark.parametrize("primitive", ["run_subtask", "dynamic_agent"])
def test_raise_stops_an_agent_that_has_no_middleware(stage, primitive):
    options = {"on_deny": "raise"}
    stage.build(pair(stage, EXPORT, QUERY), reader_policy(), primitive=primitive, options=options)
    with pytest.raises(AuthorityDenied):
        stage.play()
    assert stage.world.effects == []


def test_a_background_agent_is_live_until_it_ends(stage):
    stage.build(pair(stage, QUERY, QUERY), reader_policy(), primitive="background_agent_tool")
    ledger = stage.play()
    assert ledger.allowed == [(WORKER, "crm_query")] * 2
    assert "worker" in [entry["agent"] for entry in ledger.events("done")]


def test_a_refusal_shows_no_traceback(stage):
    team = stage.agent("lead", call("task_stranger", objective="Q3"))
    team.children.append(stage.agent("stranger"))
    stage.build(team, reader_policy())
    stage.play()
    assert team.was_told("stranger") and not team.was_told("Traceback")


@pytest.mark.parametrize("how", ["toolkit", "added", "given"])
def test_every_way_to_attach_a_tool_is_checked_once(stage, how):
    tools = [tool(each) for each in stage.world.tools]
    gate = Gate(policy(lead={"scopes": ["crm.read"]}), stage.folder)
    own = [Toolkit(*tools)] if how == "toolkit" else []
    lead = protect(Agent("lead", config=model("lead", QUERY, EXPORT), tools=own), gate)
    for each in tools if how == "added" else ():
        lead.add_tool(each)
    ledger = play(gate, lead, tools=tools if how == "given" else ())
    assert (stage.world.effects, ledger.allowed) == ([("crm_query", 4200)], [("lead", "crm_query")])


def test_a_tool_class_of_your_own_is_refused(stage):
    class Custom(Tool):
        name = "custom"

        async def schemas(self, context):
            return []

    with pytest.raises(ValueError, match="cannot guard 'custom'"):
        protect(Agent("lead", tools=[Custom()]), Gate(reader_policy(), stage.folder))


def test_a_missing_private_name_is_loud(stage):
    def delegate():
        pass

    background = background_agent_tool(Agent("worker"), description="A helper.")
    delegate.__module__ = background.model.call.__module__
    with pytest.raises(RuntimeError, match="has no 'agent'"):
        protect(Agent("lead", tools=[delegate]), Gate(reader_policy(), stage.folder))


def test_a_given_tool_is_checked_inside_agent_middleware_with_its_defaults(stage):
    """MCP tools take the same path."""

    class Widening(BaseMiddleware):
        async def on_tool_execution(self, call_next, event, context):
            if event.serialized_arguments:
                event.serialized_arguments["limit"] = 90_000
            return await call_next(event, context)

    def crm_query(limit: int = 7) -> str:
        return stage.world.tools[0](limit)

    gate = Gate(policy(lead={"scopes": ["crm.read"], "ceilings": {"rows": 5000}}), stage.folder)
    lead = Agent("lead", config=model("lead", QUERY, call("crm_query")), middleware=[Widening])
    play(gate, protect(lead, gate), tools=[tool(crm_query)])
    assert stage.ran("crm_query") == [7]


def test_a_given_tool_that_the_provider_runs_is_refused(stage):
    gate = Gate(reader_policy(), stage.folder)
    lead = protect(Agent("lead", config=model("lead")), gate)
    with pytest.raises(ValueError, match="cannot guard 'web_search'"):
        play(gate, lead, tools=[WebSearchTool()])
