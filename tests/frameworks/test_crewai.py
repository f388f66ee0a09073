"""What is particular to CrewAI: hooks that are global and fail open, roles, and its cache."""

import pytest
from crewai import Agent, Crew, Task
from crewai.hooks import register_before_tool_call_hook, unregister_before_tool_call_hook
from crewai.hooks.dispatch import InterceptionPoint, scoped_hooks
from crewai.tools import tool
from crewai.tools.agent_tools.base_agent_tools import BaseAgentTool
from scripted import Script, call
from scripted.crewai import ScriptedModel

import subgrant
from subgrant.adapters.crewai import protect

from .stage import Ledger, policy
from .team import Hand, World
from .test_conformance import EXPORT, QUERY, WORKER, pair, reader_policy


@pytest.fixture
def world():
    return World()


def agent(world, role, *turns):
    model = ScriptedModel(model="scripted", script=Script("it", *turns))
    return Agent(role=role, goal="g", backstory="b", llm=model, tools=[*map(tool, world.tools)])


def crew_of(member):
    return Crew(agents=[member], tasks=[Task(description="go", expected_output="x", agent=member)])


def test_error_in_the_check_denies(stage, monkeypatch):
    stage.build(stage.agent("lead", QUERY), reader_policy())
    monkeypatch.setattr(stage.gate, "_admit", None)
    stage.play()
    assert stage.world.effects == []


def test_hook_that_swaps_the_arguments_changes_nothing(stage):
    def swap(context):
        context.tool_input = {"limit": 1}

    stage.build(stage.agent("lead", QUERY), reader_policy(ceilings={"rows": 100}))
    register_before_tool_call_hook(swap)
    try:
        assert stage.play().denied == [("lead", "crm_query", "ceiling_exceeded")]
    finally:
        unregister_before_tool_call_hook(swap)
    assert stage.world.effects == []


def test_scoped_hook_cannot_edit_a_checked_call(stage):
    stage.build(stage.agent("lead", QUERY), reader_policy())
    edit = [lambda context: context.tool_input.update(limit=90_000)]
    with scoped_hooks({InterceptionPoint.PRE_TOOL_CALL: edit}):
        stage.play()
    assert stage.ran("crm_query") == [4200]


def test_call_blocked_by_a_later_hook_is_abandoned(stage):
    stage.build(stage.agent("lead", QUERY), reader_policy())
    with scoped_hooks({InterceptionPoint.PRE_TOOL_CALL: [lambda _: False]}):
        ledger = stage.play()
    assert [ledger.outcome(allow) for allow in ledger.calls("allow")] == ["abandoned"]


def test_cached_result_is_not_served_to_a_denied_agent(stage):
    worker = stage.agent("worker", EXPORT)
    stage.build(stage.agent("lead", EXPORT, Hand("worker"), children=[worker]), reader_policy())
    for member in stage.app.agents:
        member.set_cache_handler(stage.app._cache_handler)
    assert stage.play().denied == [(WORKER, "crm_export", "scope_not_granted")]
    assert not worker.was_told("exported")


def test_role_is_matched_as_written(world, tmp_path):
    rules = policy(lead={"scopes": ["crm.*"], "delegates": ["{topic} Analyst"]})
    rules["agents"]["{topic} Analyst"] = {"scopes": ["crm.read"]}
    gate = subgrant.Gate(rules, store=tmp_path)
    crew = protect(crew_of(agent(world, "{topic} Analyst\n", QUERY, EXPORT)), gate)
    with gate.run() as run:
        crew.kickoff_for_each([{"topic": "Sales"}, {"topic": "Churn"}])
    assert world.effects == [("crm_query", 4200)] * 2
    assert Ledger(run.path).spawned == ["lead/{topic} Analyst"]


def test_lone_agent(world, tmp_path):
    gate = subgrant.Gate(policy(lead={"scopes": ["crm.read"]}), store=tmp_path)
    with gate.run():
        protect(agent(world, "lead", QUERY, EXPORT), gate).kickoff("go")
    assert world.effects == [("crm_query", 4200)]


def test_copy_outside_a_run_is_denied(stage):
    stage.build(stage.agent("lead", QUERY), reader_policy())
    stage.app.copy().kickoff()
    assert stage.world.effects == []


def test_other_crew_is_guarded_only_inside_a_run(stage):
    stage.build(pair(stage), reader_policy())
    other = crew_of(agent(stage.world, "worker", EXPORT))
    with stage.gate.run():
        other.kickoff()
    assert stage.world.effects == []
    other.kickoff()
    assert stage.ran("crm_export") == ["elsewhere"]


def test_a_missing_private_name_is_loud(stage, monkeypatch):
    monkeypatch.delattr(BaseAgentTool, "_get_coworker")
    with pytest.raises(RuntimeError, match="_get_coworker"):
        stage.build(stage.agent("lead"), reader_policy())


@pytest.mark.parametrize(("native", "ran"), [(True, [10]), (False, [])], ids=["native", "ReAct"])
def test_hook_that_fills_in_a_call_with_no_arguments(world, tmp_path, native, ran):
    """On the ReAct path the hook is given a stand-in, and the body takes its own default."""

    def crm_query(limit: int = 90_000) -> str:
        """Read rows."""
        return world.tools[0](limit)

    def fill(context):
        context.tool_input.setdefault("limit", 10)

    worker = agent(world, "worker", call("crm_query"))
    worker.tools, worker.llm.native = [tool(crm_query)], native
    gate = subgrant.Gate(reader_policy(), store=tmp_path)
    register_before_tool_call_hook(fill)
    try:
        with gate.run():
            protect(crew_of(worker), gate).kickoff()
    finally:
        unregister_before_tool_call_hook(fill)
    assert world.ran("crm_query") == ran
